"""The two learnt steps for poses that do not correspond: which proposed joints are true, and whose each point is."""

from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from partwise.articulation.evidence import Evidence, softmax
from partwise.articulation.finding import Body
from partwise.nets.perceptron import Perceptron
from partwise.nets.store import BUNDLED_ARTICULATOR, read_model
from partwise.shape import Floats

_SETTLED = 0.995


class Model(NamedTuple):
    """Each of the `stages` sees the guess of the one before."""

    judge: Perceptron
    stages: list[Perceptron]

    @classmethod
    def read(cls, path: Path) -> Self:
        header, arrays = read_model(path)
        stages = [Perceptron.read(arrays, f"stage{number}") for number in range(header["stages"])]
        return cls(Perceptron.read(arrays, "judge"), stages)

    def arrays(self) -> dict[str, Floats]:
        stages = [stage.arrays(f"stage{number}") for number, stage in enumerate(self.stages)]
        return {name: array for own in (self.judge.arrays("judge"), *stages) for name, array in own.items()}

    def odds(self, features: Floats, bodies: list[Body]) -> Floats:
        """A `Judge`. The network ranks them by how near they are to a true joint, and says if each is one at all."""
        nearness, odds = self.judge(features).T
        merits = nearness - np.logaddexp(0, -odds)
        return merits - merits.max() + odds[merits.argmax()]

    def chances(self, evidence: Evidence, stages: slice = slice(None), start: Floats | None = None) -> Floats:
        """(M, K) of each body at each point."""
        chances = evidence.first_guess() if start is None else start.copy()
        for number, stage in enumerate(self.stages[stages]):
            # Most points are soon settled, along with all the wall around them.
            is_open = (evidence.graphs.walls @ chances).max(axis=1) < _SETTLED
            chosen = np.flatnonzero(is_open) if number else np.s_[:]
            chances[chosen] = guess(stage, evidence.features(chances, chosen))
        return chances


def guess(stage: Perceptron, features: Floats) -> Floats:
    """(F, n, K) to (n, K) chances."""
    return softmax(stage(features.reshape(len(features), -1).T).reshape(features.shape[1:]))


@cache
def bundled_model() -> Model:
    return Model.read(BUNDLED_ARTICULATOR)
