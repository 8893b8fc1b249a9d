"""A model as one safetensors file: named arrays, and a JSON header. Loading one runs no code from it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy

from partwise.defaults import BACKBONES, CATEGORIES
from partwise.errors import PartwiseError, prefix_errors
from partwise.io.parsing import check_input_file

Arrays: TypeAlias = dict[str, np.ndarray]

FORMAT = "partwise-model/1"
BUNDLED = Path(__file__).parents[1] / "bundled"
BUNDLED_RECOGNISER = BUNDLED / "recogniser.safetensors"
BUNDLED_ENCODER = BUNDLED / "encoder.safetensors"
BUNDLED_SPLITTER = BUNDLED / "split.safetensors"
BUNDLED_SPLIT_NETWORK = BUNDLED / "split-network.safetensors"
BUNDLED_FIT_NETWORK = BUNDLED / "fit-network.safetensors"
BUNDLED_ARTICULATOR = BUNDLED / "articulate.safetensors"
BUNDLED_ARTICULATE_NETWORK = BUNDLED / "articulate-network.safetensors"


def bundled_models() -> dict[str, Path]:
    """The naming models, by category."""
    return {category: BUNDLED / f"{category}.safetensors" for category in CATEGORIES}


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(arrays: Arrays, prefix: str) -> Arrays:
    """The inverse of `prefixed`, which leaves out all other arrays."""
    return {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def encode_model(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    # One metadata key, because safetensors writes several in no fixed order.
    metadata = {"partwise": json.dumps({"format": FORMAT, **header})}
    return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()}, metadata)


def read_header(path: Path) -> dict[str, Any]:
    with prefix_errors(path):
        check_input_file(path)
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header = json.loads(file.metadata()["partwise"])
            found = " ".join(str(header["format"])[:40].split())
        except (safetensors.SafetensorError, LookupError, TypeError, ValueError, RecursionError, MemoryError) as error:
            raise PartwiseError("is not a partwise model, or is cut short") from error
        if found != FORMAT:
            raise PartwiseError(f"has the format {found}, and this partwise reads {FORMAT}; upgrade partwise")
    return header


def read_model(path: Path) -> tuple[dict[str, Any], Arrays]:
    header = read_header(path)
    try:
        return header, safetensors.numpy.load_file(path)
    except TypeError as error:
        raise PartwiseError(f"{path}: holds numbers of a type that partwise does not write") from error
    except (safetensors.SafetensorError, ValueError, MemoryError) as error:
        raise PartwiseError(f"{path}: is damaged: its arrays have impossible sizes") from error


# MERGED: What the models that name nothing say about themselves. Reading this needs no networks.


@dataclass(frozen=True)
class ModelCard:
    """Of the bundled models of `split` and `articulate`, the recogniser and the encoder.

    `categories` are the kinds of real object that it saw, `data` their source, and `terms` what binds its use.
    """

    name: str
    categories: list[str]
    data: str
    terms: str


@dataclass(frozen=True)
class NetworkCard:
    """Of a network from `train`. `backbone` is one of ours, or a class's name, and `trees` its side supervision."""

    name: str
    backbone: str
    size: str
    head: str
    trees: list[str]
    data: str = ""
    terms: str = "Those of its examples"

    @property
    def has_own_backbone(self) -> bool:
        return self.backbone not in BACKBONES
