"""The model codec: every model is one safetensors file of named arrays and a JSON header. Loading one runs no code.

Every key in a file is spelt out in the code, as a string or in a class's `KEYS`, so renaming an attribute changes no
file. The header names the model's kind, and the version of that kind's features on which it was trained.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
import safetensors
import safetensors.numpy

from partwise.defaults import BACKBONES, INPUTS
from partwise.errors import PartwiseError, prefix_errors
from partwise.io.parsing import check_input_file

Arrays: TypeAlias = dict[str, np.ndarray]
Header: TypeAlias = dict[str, Any]

FORMAT = "partwise-model/2"
BUNDLED = Path(__file__).parents[1] / "bundled"


class Kind(NamedTuple):
    """A kind of model.

    Attributes:
        name: as files give it.
        features: the version of what its networks and forests are fed. Raise it when a feature's value or place
            changes: tests/features/ pins those of each version.
        description: for messages.
    """

    name: str
    features: int
    description: str


SPLITTER = Kind("split", 2, "a model for splitting")
LABELLER = Kind("label", 1, "a model for naming parts")
ENCODER = Kind("encode", 1, "a region encoder")
RECOGNISER = Kind("recognise", 1, "a recogniser")
ARTICULATOR = Kind("articulate", 1, "a model for finding joints")
POINT_NETWORKS = {
    "split": Kind("split network", 1, "a model that `partwise train split` wrote"),
    "fit": Kind("fit network", 1, "a model that `partwise train fit` wrote"),
    "articulate": Kind("articulate network", 1, "a model that `partwise train articulate` wrote"),
}
SEARCH = Kind("search", 1, "a saved search")
CHECKPOINT = Kind("checkpoint", 1, "an unfinished training")


class Record(Protocol):
    """An object that is stored field by field. `KEYS` gives each field's key in a file."""

    KEYS: ClassVar[Mapping[str, str]]


AnyRecord = TypeVar("AnyRecord", bound=Record)


@dataclass(frozen=True)
class ModelCard:
    """The name, training data and licence of a bundled splitter, articulator, recogniser or encoder.

    `categories` are the kinds of real object that it was trained on, `data` their source, and `terms` its licence.
    """

    name: str
    categories: list[str]
    data: str
    terms: str

    KEYS: ClassVar[Mapping[str, str]] = {"name": "name", "categories": "categories", "data": "data", "terms": "terms"}


@dataclass(frozen=True)
class NetworkCard:
    """Of a network from `train`. `backbone` is one of ours, or a class's name, and `trees` its supervision trees."""

    name: str
    backbone: str
    size: str
    head: str
    trees: list[str]
    data: str = ""
    terms: str = "Those of its examples"
    inputs: str = INPUTS[0]

    KEYS: ClassVar[Mapping[str, str]] = {
        key: key for key in ("name", "backbone", "size", "head", "trees", "data", "terms", "inputs")
    }

    @property
    def has_custom_backbone(self) -> bool:
        return self.backbone not in BACKBONES


def bundled_path(name: str) -> Path:
    """The file of a bundled model, by the name on its card."""
    return BUNDLED / f"{name}.safetensors"


def to_record(item: Record) -> dict[str, Any]:
    return {key: getattr(item, field) for field, key in item.KEYS.items()}


def from_record(kind: type[AnyRecord], record: Mapping[str, Any], **fields: Any) -> AnyRecord:
    """The inverse of `to_record`. `fields` are added to the record's or replace them. Absent keys take defaults."""
    return kind(**{field: record[key] for field, key in kind.KEYS.items() if key in record} | fields)


def add_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def strip_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """The inverse of `add_prefix`, which leaves out all other arrays."""
    return {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def encode_model(kind: Kind, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    # One metadata key, because safetensors writes several in no fixed order.
    metadata = {"partwise": json.dumps({"format": FORMAT, "kind": kind.name, "features": kind.features, **header})}
    return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()}, metadata)


def read_header(path: Path) -> Header:
    """The header of a model of any kind, migrated to today's format."""
    with prefix_errors(path):
        check_input_file(path)
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header = json.loads(file.metadata()["partwise"])
            if header["format"] == "partwise-model/1":
                header = _from_format_1(header)
            found = " ".join(str(header["format"])[:40].split())
        except (safetensors.SafetensorError, LookupError, TypeError, ValueError, RecursionError, MemoryError) as error:
            raise PartwiseError("is not a partwise model, or is cut short") from error
        if found != FORMAT:
            raise PartwiseError(f"has the format {found}, and this partwise reads {FORMAT}; upgrade partwise")
    return header


@contextmanager
def open_model(path: Path, kind: Kind) -> Iterator[tuple[Header, Arrays]]:
    """Load a model of this kind, and yield its header and arrays. An error in the block means that it is damaged."""
    header = read_header(path)
    with prefix_errors(path):
        _check_kind(header, kind)
        try:
            arrays = safetensors.numpy.load_file(path)
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise ValueError("a weight is not a finite number")
            yield header, arrays
        except (safetensors.SafetensorError, *_DECODING_ERRORS) as error:
            raise PartwiseError("is damaged") from error


_DECODING_ERRORS = LookupError, TypeError, ValueError, AttributeError, RuntimeError, MemoryError


def _check_kind(header: Header, kind: Kind) -> None:
    if header.get("kind") != kind.name:
        kinds = SPLITTER, LABELLER, ENCODER, RECOGNISER, ARTICULATOR, SEARCH, CHECKPOINT, *POINT_NETWORKS.values()
        actual = "".join(f", but {other.description}" for other in kinds if other.name == header.get("kind"))
        raise PartwiseError(f"is not {kind.description}{actual}")
    if not isinstance(version := header.get("features"), int):
        raise PartwiseError("is damaged")
    if version != kind.features:
        advice = "upgrade partwise" if version > kind.features else "train it again"
        raise PartwiseError(f"needs version {version} of its features, and this partwise has {kind.features}; {advice}")


def _from_format_1(header: Header) -> Header:
    """Format 1 named only a task, and all its models read version 1 of their features."""
    task = header.pop("task")
    if task == "search":  # Its "layers" were the classes and shapes of the whole network, not only a custom backbone's.
        layers = header["settings"]["layers"]
        backbone = layers[1 : layers.index("MaskHead" if "MaskHead" in layers else "EmbeddingHead")]
        header["settings"]["layers"] = [] if "RowNorm" in backbone else backbone  # Both of ours had that layer.
    return header | {"format": FORMAT, "kind": f"{task} network" if "network" in header else task, "features": 1}
