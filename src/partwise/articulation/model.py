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
        """A `Judge`. The network says how near to a true joint each is beside the others, and whether it is one at all."""
        nearness, odds = self.judge(features).T
        merits = nearness - np.logaddexp(0, -odds)
        return merits - merits.max() + odds[merits.argmax()]

    def chances(self, evidence: Evidence, stages: slice = slice(None), start: Floats | None = None) -> Floats:
        """(M, K) of each body at each point."""
        chances = evidence.first_guess() if start is None else start
        for stage in self.stages[stages]:
            chances = guess(stage, evidence.features(chances))
        return chances


def guess(stage: Perceptron, features: Floats) -> Floats:
    """(F, M, K) to (M, K) chances."""
    return softmax(stage(features.reshape(len(features), -1).T).reshape(features.shape[1:]))


@cache
def bundled_model() -> Model:
    return Model.read(BUNDLED_ARTICULATOR)
