"""What a search has finished so far, in one file that is replaced whole after every round."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.atomic import write_atomically
from partwise.nets.store import encode_model, read_model

Weights = Mapping[str, np.ndarray]


@dataclass
class Journal:
    """`settings` is all that the result depends on, as JSON.

    Attributes:
        weights: the fresh ones, and then each fold's as the last round left them.
        stages: for each round or step of the final choice, its candidates as text, and their rewards.
    """

    path: Path
    settings: dict[str, Any]
    weights: list[Weights]
    stages: list[tuple[list[str], list[float]]] = field(default_factory=list)

    def resumed(self) -> Self:
        """The journal at this path if there is one, which must be of the same search."""
        if not self.path.exists():
            return self
        advice = "choose another folder with -o, or start again with --force"
        try:
            header, arrays = read_model(self.path)
            changed = [name for name, value in self.settings.items() if header["settings"].get(name) != value]
            stages = [(list(names), list(map(float, rewards))) for names, rewards in header["stages"]]
            if not changed:
                weights = [{name: arrays[f"{index}/{name}"] for name in own} for index, own in enumerate(self.weights)]
                return type(self)(self.path, self.settings, list(weights), stages)
        except (PartwiseError, LookupError, TypeError, ValueError, AttributeError) as error:
            raise PartwiseError(f"{self.path}: is not a saved search; {advice}") from error
        raise PartwiseError(f"{self.path}: is of a search that differs in its {changed[0].replace('_', ' ')}; {advice}")

    def recall(self, stage: int, names: Sequence[str]) -> list[float] | None:
        """The rewards of a stage that is done."""
        if stage >= len(self.stages):
            return None
        if self.stages[stage][0] != list(names):
            raise PartwiseError(f"{self.path}: was saved by a search that drew other trees; start again with --force")
        return self.stages[stage][1]

    def record(self, names: Sequence[str], rewards: Sequence[float]) -> None:
        self.stages.append((list(names), list(rewards)))
        arrays = {f"{index}/{name}": array for index, own in enumerate(self.weights) for name, array in own.items()}
        header = {"task": "search", "settings": self.settings, "stages": self.stages}
        write_atomically(self.path, encode_model(header, arrays))
