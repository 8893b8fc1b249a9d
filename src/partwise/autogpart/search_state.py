"""The file from which a search resumes: its settings, its weights, and each stage's rewards and timings."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from partwise.errors import PartwiseError
from partwise.io.writing import write_atomically
from partwise.nn.store import SEARCH, encode_model, open_model, strip_prefix

Weights: TypeAlias = Mapping[str, np.ndarray]


@dataclass
class StageTiming:
    """Of one stage of successive halving, whose trials are of this `length`.

    Attributes:
        elapsed: the wall-clock seconds so far.
        trial_seconds, step_seconds: for each trial that is done, in all and for one step.
    """

    length: float
    elapsed: float = 0
    trial_seconds: list[float] = field(default_factory=list)
    step_seconds: list[float] = field(default_factory=list)


@dataclass
class SearchCheckpoint:
    """What a search has finished so far, in one file that is replaced as it goes.

    Attributes:
        settings: all that the result depends on, as JSON.
        weights: the initial ones, and then each fold's as the last round left them.
        stages: for each round, or step of the final selection, its candidates as text and their rewards.
        timings: for each stage, under a time limit.
    """

    path: Path
    settings: dict[str, Any]
    weights: list[Weights]
    stages: list[tuple[list[str], list[float]]] = field(default_factory=list)
    timings: list[StageTiming] = field(default_factory=list)

    def resume(self) -> Self:
        """The checkpoint at this path if there is one, which must be of the same search."""
        if not self.path.exists():
            return self
        advice = "choose another folder with -o, or start again with --force"
        try:
            with open_model(self.path, SEARCH) as (header, arrays):
                saved = self.settings | header["settings"]  # An earlier version had fewer.
                changed = [key for key, value in self.settings.items() if saved[key] != value]
                if _shapes(strip_prefix("0", arrays)) != _shapes(self.weights[0]):
                    changed.append("layers")
                stages = [(list(names), list(map(float, rewards))) for names, rewards in header["stages"]]
                if not changed:
                    weights = [{key: arrays[f"{i}/{key}"] for key in keys} for i, keys in enumerate(self.weights)]
                    timings = [StageTiming(**timing) for timing in header.get("timings", [])]
                    return type(self)(self.path, header["settings"], list(weights), stages, timings)
        except PartwiseError as error:
            raise PartwiseError(f"{self.path}: is not a saved search; {advice}") from error
        raise PartwiseError(f"{self.path}: is of a search that differs in its {changed[0].replace('_', ' ')}; {advice}")

    def saved_rewards(self, stage: int, names: list[str]) -> list[float] | None:
        if stage >= len(self.stages):
            return None
        if self.stages[stage][0] != names:
            raise PartwiseError(f"{self.path}: was saved by a search that drew other trees; start again with --force")
        return self.stages[stage][1]

    def record(self, names: list[str], rewards: list[float]) -> None:
        self.stages.append((names, rewards))
        self.save()

    def save(self) -> None:
        arrays = {f"{i}/{key}": array for i, weights in enumerate(self.weights) for key, array in weights.items()}
        header = {"settings": self.settings, "stages": self.stages, "timings": [*map(asdict, self.timings)]}
        write_atomically(self.path, encode_model(SEARCH, header, arrays))


def earlier_defaults(path: Path) -> dict[str, Any]:
    """If a search from before successive halving is saved there: its settings whose defaults have changed since."""
    with suppress(PartwiseError), open_model(path, SEARCH) as (header, _):
        if "strategy" not in (saved := header["settings"]):
            changed = "backbone", "size", "rate", "training", "train_views"
            return {name: saved[name] for name in changed} | {"strategy": "reinforce"}
    return {}


def _shapes(weights: Weights) -> dict[str, tuple[int, ...]]:
    return {key: array.shape or (1,) for key, array in weights.items()}  # A file holds a scalar as (1,).
