"""The published search: REINFORCE on a distribution of supervision trees, and then the greedy selection of up to three.

It knows nothing of networks. Given the same rewards it takes the same course, so replaying saved rewards resumes it.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from partwise.autogpart import trees
from partwise.autogpart.presets import Preset
from partwise.autogpart.trees import MATRIX, VECTOR, VECTORS, Tree, ValueType, apply_operator
from partwise.errors import PartwiseError
from partwise.shape import Floats

REINFORCE_STEP_SIZE = 2.5
"""Of the logits, for an advantage of one standard deviation."""
VARIANCE_WINDOW = 5
"""That standard deviation is pooled over so many rounds."""
SAMPLES_PER_FINALIST = 5
MAX_RESAMPLES = 1000

Candidate: TypeAlias = tuple[Tree, ...]
"""The trees that one network is trained with. The control has none."""
Settings: TypeAlias = tuple[tuple[str, str | float], ...]
"""Names of a `Preset`'s fields, with their values."""
_History: TypeAlias = tuple[int, ...]
_Option = TypeVar("_Option")


class CandidateEvaluator(Protocol):
    def is_constant(self, tree: Tree) -> bool: ...

    def evaluate(self, candidates: Sequence[Candidate], final: bool) -> list[float]:
        """Each candidate's reward, from the same seeds and starting weights.

        A round's trainings are short. The `final` ones are longer and start afresh, so they compare between calls.
        """


class Setup(NamedTuple):
    """What a network is trained with: its trees, and the settings in which it differs from the preset."""

    trees: Candidate = ()
    settings: Settings = ()

    @property
    def items(self) -> list[str]:
        """Each setting and each tree, as text."""
        return [*(f"{name.replace('_', ' ')} {value}" for name, value in self.settings), *map(str, self.trees)]

    def __str__(self) -> str:
        return "; ".join(self.items)


CONTROL = Setup()


class ScoredCandidate(NamedTuple):
    """`gain` is the reward, less that of the control, which has the preset's settings and no auxiliary loss."""

    trees: Candidate
    gain: float
    settings: Settings = ()

    @property
    def setup(self) -> Setup:
        return Setup(self.trees, self.settings)


class Confirmation(NamedTuple):
    """The best finalist's mean gain in further paired trials, whose seeds had no part in choosing it."""

    gain: float
    standard_error: float
    trials: int


@dataclass(frozen=True)
class SearchResult:
    """Each round's candidates, the finalists with the best first, and what is recommended, which may be the control.

    Attributes:
        confirmation: None if no finalist beat the control, or if the search was the published one.
        given: the preset's value of each setting that a search can choose.
    """

    rounds: list[list[ScoredCandidate]]
    finalists: list[ScoredCandidate]
    recommended: Setup
    confirmation: Confirmation | None = None
    given: Settings = ()

    @property
    def trees(self) -> list[str]:
        """The recommended trees, as `train` takes them. There may be none."""
        return [str(tree) for tree in self.recommended.trees]

    @property
    def settings(self) -> dict[str, str | float]:
        """The recommended value of each setting, whether it was given or chosen."""
        return dict(self.given + self.recommended.settings)

    @property
    def gain(self) -> float:
        """That of what is recommended. With no `confirmation` it is the best of several noisy figures."""
        return 0.0 if self.recommended == CONTROL else (self.confirmation or self.finalists[0]).gain

    @property
    def verdict(self) -> str:
        """What is recommended and why, in a line."""
        if self.confirmation:
            gain, error, trials = self.confirmation
            figure = f"On fresh seeds the first gains {100 * gain:+.1f} ±{100 * error:.1f} ({trials} paired trials)"
            if self.recommended == CONTROL:
                return f"{figure}. That may be chance, so the preset is recommended as it is."
            return f"{figure}, and is recommended."
        if self.recommended == CONTROL:
            return "None did better, so the preset is recommended as it is."
        if self.gain <= 0:
            return "None did better than no auxiliary loss. The first is the least harmful."
        return f"The first is chosen. As the best of {len(self.finalists)} noisy figures, its gain is flattered."


class SampledTree(NamedTuple):
    """Each of `choices` is its history, the option taken, and the number of options."""

    tree: Tree
    choices: list[tuple[_History, int, int]]


class TreeDistribution:
    """The paper's supervision space, as a tree of conditional categorical distributions over:

        leaf = unary(operand)
        mid  = unary(group(leaf | binary(leaf, leaf)))
        root = unary(group(leaf | binary(leaf, leaf) | binary(mid, leaf) | binary(leaf, mid)))

    Every choice has a table of logits for each history of choices above it, and offers only options of the right type.
    Tables start uniform, so each is made at its first update. The order of the options fixes a seeded search.
    """

    operands = tuple(map(trees.parse_expression, ["P", "N", "P * N", "P + N", "P - N", "N - P", "cross(P, N)"]))
    unary_operators, binary_operators = tuple(trees.UNARY_OPERATORS), tuple(trees.BINARY_OPERATORS)
    root_children = frozenset({VECTORS, VECTOR, MATRIX})
    """A child that gives VECTORS is a leaf, and any other is a mid cell."""

    def __init__(self) -> None:
        self._logits: dict[_History, Floats] = {}

    def probabilities(self, history: _History, count: int) -> Floats:
        return softmax(self._logits.get(history, np.zeros(count)))

    def reinforce_step(self, samples: Sequence[SampledTree], advantages: Floats, rate: float) -> None:
        """The REINFORCE update (Williams 1992): ascend the mean of advantage times gradient of log probability."""
        steps = [
            (history, advantage * (np.eye(count)[taken] - self.probabilities(history, count)))
            for sample, advantage in zip(samples, advantages, strict=True)
            for history, taken, count in sample.choices
        ]
        for history, step in steps:
            self._logits[history] = self._logits.get(history, 0) + rate * step / len(samples)

    def sample(self, rng: Generator) -> SampledTree:
        """Ancestral sampling: a cell's grouping, its unary operator, its connection, and then each child."""
        choices = []

        def choose(history: _History, options: Sequence[_Option]) -> tuple[_Option, _History]:
            taken = int(rng.choice(len(options), p=self.probabilities(history, len(options))))
            choices.append((history, taken, len(options)))
            return options[taken], (*history, taken)

        def cell(history: _History, results: Collection[ValueType], child_types: frozenset[ValueType]) -> Tree:
            connections = {name: self._connections(name, results, child_types) for name in trees.GROUPING_OPERATORS}
            group, history = choose(history, [name for name in connections if connections[name]])
            on_one_row = [name for name in self.unary_operators if (VECTOR,) in trees.OPERATORS[name].signatures]
            unary, history = choose(history, on_one_row)
            (connection, types), history = choose(history, connections[group])
            children = (child((*history, side), result) for side, result in enumerate(types))
            return apply_operator(unary, apply_operator(group, apply_operator(connection, *children)))

        def child(history: _History, result: ValueType) -> Tree:
            if result is not VECTORS:
                return cell(history, [result], frozenset({VECTORS}))
            operand, history = choose(history, self.operands)
            return apply_operator(choose(history, self.unary_operators)[0], operand)

        return SampledTree(cell((), [VECTOR, MATRIX], self.root_children), choices)

    def _connections(
        self, group: str, results: Collection[ValueType], child_types: frozenset[ValueType]
    ) -> list[tuple[str, tuple[ValueType, ...]]]:
        """Each operator, with its children's types, whose rows this grouping takes to one of `results`."""
        return [
            (name, types)
            for name in ("identity", *self.binary_operators)
            for types, rows in trees.OPERATORS[name].signatures.items()
            if VECTORS in types and child_types.issuperset(types)
            if trees.OPERATORS[group].signatures.get((rows,)) in results
        ]


def search_trees(
    evaluator: CandidateEvaluator, preset: Preset, rng: Generator, space: type[TreeDistribution] = TreeDistribution
) -> SearchResult:
    """Rounds of REINFORCE over single trees, and then `greedy_selection` among the best seen and fresh samples."""
    distribution, rounds, variances = space(), [], []
    stream = sample_non_constant(distribution, evaluator.is_constant, rng)
    for _ in range(preset.rounds):
        samples = list(islice(stream, preset.candidates))
        candidates: list[Candidate] = [(sample.tree,) for sample in samples]
        control, *rewards = evaluator.evaluate([(), *candidates], final=False)
        rounds.append(_score(candidates, rewards, control))
        # REINFORCE's baseline is the round's mean, which cancels the noise that all its trials have in common.
        variances.append(np.var(rewards, ddof=1))
        advantages = (np.array(rewards) - np.mean(rewards)) / (np.sqrt(np.mean(variances[-VARIANCE_WINDOW:])) + 1e-12)
        distribution.reinforce_step(samples, advantages, REINFORCE_STEP_SIZE)

    best_seen = _unique(scored.trees for scored in sort_by_gain(chain.from_iterable(rounds)))
    fresh = ((sample.tree,) for sample in islice(stream, SAMPLES_PER_FINALIST * preset.finalists))
    singles = _unique([*best_seen[: preset.finalists // 2], *fresh])[: preset.finalists]
    finalists = greedy_selection(evaluator, singles)
    return SearchResult(rounds, finalists, finalists[0].setup)


def greedy_selection(evaluator: CandidateEvaluator, candidates: Sequence[Candidate]) -> list[ScoredCandidate]:
    """Algorithm 3, GreedySupervisionSelection: all that it evaluates, best first.

    It ranks single trees, then the best 2 with each of the best half, then the best 3 pairs with the best third.
    """
    control, *rewards = evaluator.evaluate([(), *candidates], final=True)
    ranked = singles = sort_by_gain(_score(candidates, rewards, control))
    evaluated = list(singles)
    for size in 2, 3:
        additions = [single.trees[0] for single in singles[: len(singles) // size]]
        grown = _unique((*best.trees, tree) for best in ranked[:size] for tree in additions if tree not in best.trees)
        if not grown:
            break
        ranked = sort_by_gain(_score(grown, evaluator.evaluate(grown, final=True), control))
        evaluated += ranked
    return sort_by_gain(evaluated)


def sort_by_gain(candidates: Iterable[ScoredCandidate]) -> list[ScoredCandidate]:
    """Algorithm 2, SortByCrossVal, for candidates that have been cross-validated: best first."""
    return sorted(candidates, key=lambda scored: -scored.gain)


def _score(candidates: Sequence[Candidate], rewards: Sequence[float], control: float) -> list[ScoredCandidate]:
    return [ScoredCandidate(candidate, reward - control) for candidate, reward in zip(candidates, rewards, strict=True)]


def _unique(candidates: Iterable[Candidate]) -> list[Candidate]:
    return list({frozenset(candidate): candidate for candidate in candidates}.values())


def sample_non_constant(
    distribution: TreeDistribution, is_constant: Callable[[Tree], bool], rng: Generator
) -> Iterator[SampledTree]:
    """An endless stream, by rejection sampling."""
    while True:
        attempts = (distribution.sample(rng) for _ in range(MAX_RESAMPLES))
        if (sample := next((attempt for attempt in attempts if not is_constant(attempt.tree)), None)) is None:
            raise PartwiseError("every tree that was drawn is constant on these examples")
        yield sample
