"""The checkpoint of one training, from which it resumes after a kill."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from partwise.errors import PartwiseError
from partwise.io.writing import write_atomically
from partwise.nn.store import CHECKPOINT, encode_model, open_model, strip_prefix

SAVE_SECONDS = 20


@dataclass
class Checkpoint:
    """A file of the weights, the optimiser's moments and PyTorch's random state. The caller deletes it at the end.

    `identity` stands for all that the training depends on. A checkpoint with another is not resumed, but replaced.
    """

    path: Path
    identity: str
    _saved_at: float = field(default=0, init=False)

    def restore(self, module: nn.Module, optimiser: Optimizer) -> int:
        """Load what was saved, if anything. Gives the number of steps that are done."""
        self._saved_at = time.monotonic()
        with suppress(PartwiseError), open_model(self.path, CHECKPOINT) as (header, arrays):
            if header["identity"] == self.identity:
                state: dict[int, dict[str, Tensor]] = {}
                for key, array in strip_prefix("optimiser", arrays).items():
                    number, name = key.split("/")
                    state.setdefault(int(number), {})[name] = torch.tensor(array[0] if name == "step" else array)
                optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
                module.load_state_dict(
                    {key: torch.tensor(array) for key, array in strip_prefix("module", arrays).items()}
                )
                torch.set_rng_state(torch.tensor(arrays["random"]))
                return int(header["steps"])
        return 0

    def save_if_due(self, module: nn.Module, optimiser: Optimizer, steps: int) -> None:
        if time.monotonic() - self._saved_at < SAVE_SECONDS:
            return
        tensors = {f"module/{key}": tensor for key, tensor in module.state_dict().items()}
        for number, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{number}/{name}": tensor for name, tensor in state.items()}
        arrays = {key: tensor.cpu().numpy() for key, tensor in (tensors | {"random": torch.get_rng_state()}).items()}
        write_atomically(self.path, encode_model(CHECKPOINT, {"identity": self.identity, "steps": steps}, arrays))
        self._saved_at = time.monotonic()


CheckpointMaker: TypeAlias = Callable[[int], Checkpoint | None]
"""Gives the checkpoint of each of a run's networks, by number, if the run keeps any."""
