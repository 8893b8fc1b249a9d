"""Digests of all that a result depends on. None holds a path, so they are the same on any machine."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from partwise.api.output_files import is_unmodified_output, location_digests, relative_path
from partwise.errors import prefix_errors
from partwise.export.formats import part_files_folder
from partwise.io.parts_file import PARTS_SUFFIX, is_corrected
from partwise.nn.store import (
    BUNDLED,
)
from partwise.parts import Parts, RunRecord, Source
from partwise.version import __version__


def digest_values(*things: object) -> str:
    """Of arrays, bytes, text and numbers, within dataclasses, tuples, lists and dicts.

    A `Shape` has its file's sha256, and whatever it took from materials, buffers and images.
    """
    hashed = hashlib.sha256()
    for piece in _byte_chunks(things):
        hashed.update(len(piece).to_bytes(8))
        hashed.update(piece)
    return hashed.hexdigest()[:32]


def digest_models(command: str, model: Any) -> str:
    """Of the bundled models that the command may use, and of `model`: a file, a bundled one's name, or an object."""
    bundled = sorted(BUNDLED.glob("*.safetensors" if command == "label" else f"{command}*.safetensors"))
    return digest_values(*(path.read_bytes() for path in bundled), _model_bytes(command, model))


def _model_bytes(command: str, model: Any) -> bytes | str:
    if model is None or isinstance(model, str | PathLike):
        with prefix_errors(str(model)):
            return Path(model).read_bytes() if model and Path(model).is_file() else str(model)
    from partwise.autogpart.network import encode_network  # Whoever has a model in memory has loaded PyTorch.
    from partwise.labelling.model import encode_labelling_model

    return encode_labelling_model(model) if command == "label" else encode_network(model)


def _byte_chunks(thing: object) -> Iterator[bytes | memoryview]:
    if isinstance(thing, np.ndarray):
        yield f"{thing.dtype} {thing.shape}".encode()
        yield np.ascontiguousarray(thing).reshape(-1).view(np.uint8).data
    elif isinstance(thing, bytes):
        yield thing
    elif is_dataclass(thing):
        yield from _byte_chunks([getattr(thing, field.name) for field in fields(thing)])
    elif isinstance(thing, dict):
        yield from _byte_chunks(sorted(thing.items()))
    elif isinstance(thing, tuple | list):
        yield f"{len(thing)} items".encode()
        for item in thing:
            yield from _byte_chunks(item)
    else:
        yield ascii(thing).encode()


# MERGED: The record that a run leaves in a parts file, and whether it shows that there is nothing to do.


class RunRequest(NamedTuple):
    """What is asked for one object.

    Attributes:
        settings: a digest of the version, the model and the options.
        content: a digest of the input's shapes.
        files: the input's file, or those of its poses that were given by name.
        options: the task's, as words of a command line, among which a file is a Path.
    """

    command: str
    settings: str
    content: str
    files: tuple[Path, ...]
    options: tuple[str | Path, ...]
    formats: list[str]
    stem: Path

    @property
    def parts_path(self) -> Path:
        return Path(f"{self.stem}{PARTS_SUFFIX}")

    @property
    def request(self) -> str:
        return digest_values(self.settings, self.content)

    @property
    def run(self) -> RunRecord:
        """Its record, so far as that is known before the work."""
        options = tuple(relative_path(word, self.stem) if isinstance(word, Path) else word for word in self.options)
        return RunRecord(
            self.request, content=self.content, locations=location_digests(self.files, self.stem), options=options
        )

    def up_to_date_files(self, earlier: Parts, source: Source, keeps_corrections: bool) -> list[Path]:
        """Those of an earlier run, if it can stand for this one."""
        if not ((made_by := earlier.made_by) and (run := made_by.run)) or made_by.command != self.command:
            return []
        # The options of another version, or of a script, cannot be compared with these.
        is_comparable = run.request and made_by.version == __version__
        if not is_comparable and earlier.source.sha256 == source.sha256 and is_corrected(earlier):
            return [self.parts_path] * keeps_corrections
        if run.request != self.request or not set(self.formats) <= set(run.formats):
            return []
        if is_corrected(earlier):
            return [self.parts_path] * keeps_corrections
        files = [self.stem.parent / name for name in run.files]
        with suppress(OSError):
            if run.answer and all(map(self._is_from_recorded_run, files)):
                return [self.parts_path, *files]
        return []

    def _is_from_recorded_run(self, file: Path) -> bool:
        """A run writes its parts file last. A later file of ours is an export, perhaps of other parts."""
        is_later = (status := file.stat()).st_mtime_ns > self.parts_path.stat().st_mtime_ns
        return status.st_size > 0 and not (
            is_later and is_unmodified_output(file, file.parent == part_files_folder(self.stem))
        )
