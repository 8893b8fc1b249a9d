"""Whether an earlier result is up to date, by digests of all that it depends on. They are the same on any machine."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from partwise.api.output_files import Destination, is_unmodified_output
from partwise.errors import prefix_errors
from partwise.export.formats import part_files_folder
from partwise.io.parts_file import is_corrected
from partwise.nn.store import BUNDLED
from partwise.parts import Parts, RunRecord, Source
from partwise.version import __version__

_DIGEST_DIGITS = 32
_SAMPLES_PER_BUNDLED_MODEL = 64


def up_to_date_files(
    previous: Parts, destination: Destination, command: str, run: RunRecord, source: Source
) -> list[Path]:
    """The files of `previous`, if it can stand for this `run` on `source`. If it is corrected, only its parts file."""
    if not ((made_by := previous.made_by) and (old := made_by.run)) or made_by.command != command:
        return []
    is_same_request = old.request == run.request and set(run.formats) <= set(old.formats)
    if is_corrected(previous):
        # The options of another version, or of a script, cannot be compared with these.
        is_comparable = old.request and made_by.version == __version__
        is_current = is_same_request or (not is_comparable and previous.source.sha256 == source.sha256)
        return [destination.parts_path] if is_current else []
    files = [destination.stem.parent / name for name in old.files]
    with suppress(OSError):
        if is_same_request and old.answer and all(_is_from_recorded_run(file, destination) for file in files):
            return [destination.parts_path, *files]
    return []


def digest_values(*values: object) -> str:
    """A digest of arrays, bytes, text and numbers, within dataclasses, tuples, lists and dicts.

    That of a `Shape` is stored in parts files. It covers whatever the shape took from materials, buffers and images.
    """
    digest = hashlib.sha256()
    for chunk in _byte_chunks(values):
        digest.update(len(chunk).to_bytes(8))
        digest.update(chunk)
    return digest.hexdigest()[:_DIGEST_DIGITS]


def digest_models(model: object) -> str:
    """A digest of the bundled models, and of `model`: None, a file, a bundled model's name, or a loaded model."""
    # Hashing all the bundled weights would slow every run. Retraining changes nearly every byte, so a sample will do.
    bundled = (np.memmap(path, mode="r") for path in sorted(BUNDLED.glob("*.safetensors")))
    samples = [(len(data), data[:: len(data) // _SAMPLES_PER_BUNDLED_MODEL | 1]) for data in bundled]
    return digest_values(samples, _model_bytes(model))


def _is_from_recorded_run(file: Path, destination: Destination) -> bool:
    """A run writes its parts file last. A later file of partwise's is an export, perhaps of other parts."""
    is_later = (status := file.stat()).st_mtime_ns > destination.parts_path.stat().st_mtime_ns
    is_part_file = file.parent == part_files_folder(destination.stem)
    return status.st_size > 0 and not (is_later and is_unmodified_output(file, is_part_file))


def _model_bytes(model: object) -> bytes | str:
    if model is None or isinstance(model, str | PathLike):
        with prefix_errors(str(model)):
            return Path(model).read_bytes() if model and Path(model).is_file() else str(model)
    from partwise.labelling.model import LabellingModel, encode_labelling_model
    from partwise.segmentation.model import Splitter, encode_splitter

    if isinstance(model, Splitter):
        return encode_splitter(model)
    if isinstance(model, LabellingModel):
        return encode_labelling_model(model)
    if "torch" in sys.modules:
        from partwise.autogpart.network import PartNetwork, encode_network

        if isinstance(model, PartNetwork):
            return encode_network(model)
    return ""  # The task's loader refuses it.


def _byte_chunks(value: object) -> Iterator[bytes | memoryview]:
    if isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape}".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    elif isinstance(value, bytes):
        yield value
    elif is_dataclass(value):
        yield from _byte_chunks([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, dict):
        yield from _byte_chunks(sorted(value.items()))
    elif isinstance(value, tuple | list):
        yield f"{len(value)} items".encode()
        for item in value:
            yield from _byte_chunks(item)
    else:
        yield ascii(value).encode()
