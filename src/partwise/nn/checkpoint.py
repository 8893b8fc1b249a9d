"""Checkpoints of trainings, from which they resume after a kill."""

import hashlib
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim import Optimizer

from partwise.errors import PartwiseError
from partwise.io.writing import write_atomically
from partwise.nn.store import CHECKPOINT, encode_model, open_model, strip_prefix
from partwise.version import __version__

SAVE_SECONDS = 20


@dataclass
class Checkpoint:
    """A file of one training's weights, its optimiser's moments and its random states.

    `identity` stands for all that the training depends on. A checkpoint with another is not resumed, but replaced.
    """

    path: Path
    identity: str
    _saved_at: float = field(default=0, init=False)

    def restore(self, module: nn.Module, optimiser: Optimizer, rng: Generator | None) -> int:
        """Load what was saved, if anything. Gives the number of steps that are done."""
        self._saved_at = time.monotonic()
        with suppress(PartwiseError), open_model(self.path, CHECKPOINT) as (header, arrays):
            if header["identity"] == self.identity:
                moments: dict[int, dict[str, Tensor]] = {}
                for key, array in strip_prefix("optimiser", arrays).items():
                    number, name = key.split("/")
                    moments.setdefault(int(number), {})[name] = torch.tensor(array[0] if name == "step" else array)
                optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
                weights = strip_prefix("module", arrays)
                module.load_state_dict({key: torch.tensor(array) for key, array in weights.items()})
                torch.set_rng_state(torch.tensor(arrays["random"]))
                if rng:
                    rng.bit_generator.state = header["rng"]
                return int(header["steps"])
        return 0

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= SAVE_SECONDS

    def save(self, module: nn.Module, optimiser: Optimizer | None, rng: Generator, steps: int) -> None:
        """A finished training needs no optimiser."""
        tensors = {f"module/{key}": tensor for key, tensor in module.state_dict().items()}
        for number, moments in optimiser.state_dict()["state"].items() if optimiser else ():
            tensors |= {f"optimiser/{number}/{name}": tensor for name, tensor in moments.items()}
        arrays = {key: tensor.cpu().numpy() for key, tensor in (tensors | {"random": torch.get_rng_state()}).items()}
        header = {"identity": self.identity, "steps": steps, "rng": rng.bit_generator.state}
        write_atomically(self.path, encode_model(CHECKPOINT, header, arrays))
        self._saved_at = time.monotonic()


class Checkpoints(NamedTuple):
    """Those of a run's networks, in one folder. With no folder, the run keeps none."""

    folder: Path | None = None
    identity: str = ""

    def of(self, network: str) -> Checkpoint | None:
        return Checkpoint(self.folder / network, self.identity) if self.folder else None


def digest_arrays(arrays: Iterable[np.ndarray]) -> str:
    """What stands for arrays among a run's inputs, as their reprs leave most numbers out."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()


@contextmanager
def checkpoints_beside(output: Path | None, *inputs: Any) -> Iterator[Checkpoints]:
    """In a hidden folder, which is deleted if the block ends well. The reprs of `inputs` identify the run."""
    folder = output and output.absolute().with_name(f".{output.name}.checkpoints")
    yield Checkpoints(folder, hashlib.sha256(repr((__version__, inputs)).encode()).hexdigest())
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
