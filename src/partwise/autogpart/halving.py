"""The default search: successive halving (Jamieson and Talwalkar 2016) over a network's settings and its trees.

Each first candidate differs from the control in one thing. The best third go on to a round of three times the length,
with the combination of all that helped. The winner is recommended only if it beats the control again on fresh seeds.
Like `search`, this knows nothing of networks, and replaying saved rewards resumes it.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Protocol

from numpy.random import Generator
from scipy.special import stdtrit

from partwise.autogpart.presets import Preset
from partwise.autogpart.search import (
    CONTROL,
    Confirmation,
    ScoredCandidate,
    SearchResult,
    Setup,
    TreeDistribution,
    sample_non_constant,
    sort_by_gain,
)
from partwise.autogpart.trees import Tree
from partwise.shape import Floats

REDUCTION, MIN_SURVIVORS = 3, 3
TIME_FRACTIONS = 0.17, 0.25, 0.45
"""For each round, its fraction of the time that is left, if there is a limit. The confirmation has the rest."""
SIDE_WEIGHTS = 0.3, 1.0, 0.1
MIN_CONFIRMATIONS, CONFIDENCE = 6, 0.95
"""The least number of paired trials in the confirmation, and the level of its one-sided t-test."""


class SetupEvaluator(Protocol):
    def is_constant(self, tree: Tree) -> bool: ...

    def compare(self, setups: Sequence[Setup], length: float, time_fraction: float, min_trials: int) -> Floats:
        """(setups, trials) rewards, from trainings of this length. A column's trials have one fold and a fresh seed."""


def search_by_halving(
    evaluator: SetupEvaluator,
    preset: Preset,
    rng: Generator,
    space: type[TreeDistribution] = TreeDistribution,
    options: Mapping[str, Sequence[str | float]] = {},
) -> SearchResult:
    """`options` are the values that each of the preset's settings may take. The side weight's are for the trees."""

    def changed(name: str, value: str | float) -> tuple[tuple[str, str | float], ...]:
        return () if value == getattr(preset, name) else ((name, value),)

    samples = islice(sample_non_constant(space(), evaluator.is_constant, rng), preset.trees)
    weights = cycle(options.get("side_weight", [preset.side_weight]))
    setups = [Setup((), changed(name, value)) for name in options if name != "side_weight" for value in options[name]]
    setups += [Setup((sample.tree,), changed("side_weight", next(weights))) for sample in samples]
    rounds: list[list[ScoredCandidate]] = []
    for number, time_fraction in enumerate(TIME_FRACTIONS):
        setups = _survivors(rounds[-1]) if rounds else _distinct(setups)
        length = preset.shortest * REDUCTION**number
        control, *rewards = evaluator.compare([CONTROL, *setups], length, time_fraction, 1).mean(axis=1).tolist()
        scored = zip(setups, rewards, strict=True)
        rounds.append(
            sort_by_gain(ScoredCandidate(trees, gain - control, changes) for (trees, changes), gain in scored)
        )

    winner = rounds[-1][0]
    if winner.gain <= 0:
        return SearchResult(rounds, rounds[-1], CONTROL)
    control, rewards = evaluator.compare([CONTROL, winner.setup], length, 1, MIN_CONFIRMATIONS)
    gains = rewards - control
    confirmation = Confirmation(float(gains.mean()), float(gains.std(ddof=1)) / math.sqrt(len(gains)), len(gains))
    is_confirmed = confirmation.gain > stdtrit(len(gains) - 1, CONFIDENCE) * confirmation.standard_error
    return SearchResult(rounds, rounds[-1], winner.setup if is_confirmed else CONTROL, confirmation)


def _survivors(ranked: Sequence[ScoredCandidate]) -> list[Setup]:
    """The settings that gained, together, without and with the best tree that gained; and then the best of the rest."""
    gainers = [scored for scored in ranked if scored.gain > 0]
    # Of two values of a setting, that of the better candidate stays.
    settings = {name: value for scored in gainers[::-1] for name, value in scored.settings if name != "side_weight"}
    combined = [Setup((), tuple(sorted(settings.items())))]
    for scored in islice((scored for scored in gainers if scored.trees), 1):
        combined.append(Setup(scored.trees, tuple(sorted((settings | dict(scored.settings)).items()))))
    count = max(MIN_SURVIVORS, len(ranked) // REDUCTION)
    return _distinct([ranked[0].setup, *combined, *(scored.setup for scored in ranked)])[:count]


def _distinct(setups: Sequence[Setup]) -> list[Setup]:
    return [setup for setup in dict.fromkeys(setups) if setup != CONTROL]
