"""The trees that a search can draw, as a tree of conditional distributions, and how REINFORCE moves them.

    leaf = unary(operand)
    mid  = unary(group(leaf | binary(leaf, leaf)))
    root = unary(group(leaf | binary(leaf, leaf) | binary(mid, leaf) | binary(leaf, mid)))

Every choice has a table of its own for each history of choices above it. Only what has the right type is offered.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from partwise.autogpart.presets import Preset
from partwise.autogpart.trees import (
    BINARY_OPERATORS,
    GROUPING_OPERATORS,
    MATRIX,
    UNARY_OPERATORS,
    VECTOR,
    VECTORS,
    Tree,
    ValueType,
    apply_operator,
)
from partwise.errors import PartwiseError
from partwise.shape import Floats

P, N = Tree("P"), Tree("N")
OPERANDS = (
    P,
    N,
    apply_operator("multiply", P, N),
    apply_operator("add", P, N),
    apply_operator("subtract", P, N),
    apply_operator("subtract", N, P),
    apply_operator("cross", P, N),
)

_T = TypeVar("_T")
_History: TypeAlias = tuple[int, ...]


class SearchSpace(NamedTuple):
    """What trees are made of. Every grouping is always offered. Without `has_mids`, a root's children are leaves."""

    operands: Sequence[Tree] = OPERANDS
    unary: Sequence[str] = tuple(UNARY_OPERATORS)
    binary: Sequence[str] = tuple(BINARY_OPERATORS)
    has_mids: bool = True


FULL_SEARCH_SPACE = SearchSpace()


class _Choice(NamedTuple):
    history: _History
    taken: int
    option_count: int


class SampledTree(NamedTuple):
    tree: Tree
    choices: tuple[_Choice, ...]


class _Connection(NamedTuple):
    """How a cell gets the rows that it groups. A child that gives VECTORS is a leaf, and any other a mid cell."""

    operator: str
    children: tuple[ValueType, ...]
    type: ValueType


class TreeDistribution:
    """The tables hold logits. They start uniform, so each is made when it is first moved."""

    def __init__(self, space: SearchSpace = FULL_SEARCH_SPACE) -> None:
        self.space = space
        self._logits: dict[_History, Floats] = {}

    def sample(self, rng: Generator) -> SampledTree:
        return _TreeSampler(self, rng).root()

    def reinforce_step(self, draws: Sequence[SampledTree], advantages: Floats, rate: float) -> None:
        """One step up the mean of each draw's advantage times the gradient of its log probability."""
        steps = [
            (history, advantage * (np.eye(offered)[taken] - self.probabilities(history, offered)))
            for draw, advantage in zip(draws, advantages, strict=True)
            for history, taken, offered in draw.choices
        ]
        for history, step in steps:
            self._logits[history] = self._logits.get(history, 0) + rate * step / len(draws)

    def probabilities(self, history: _History, offered: int) -> Floats:
        return softmax(self._logits.get(history, np.zeros(offered)))


class _TreeSampler:
    """Draws one tree from the top down."""

    def __init__(self, distribution: TreeDistribution, rng: Generator) -> None:
        self._distribution, self._space, self._rng = distribution, distribution.space, rng
        self._choices: list[_Choice] = []

    def root(self) -> SampledTree:
        return SampledTree(self._cell((), (VECTOR, MATRIX), self._space.has_mids), tuple(self._choices))

    def _cell(self, history: _History, wanted: Collection[ValueType], with_mids: bool) -> Tree:
        connections = _connections(self._space.binary, with_mids)
        fitting = {
            name: [own for own in connections if operator.signatures.get((own.type,)) in wanted]
            for name, operator in GROUPING_OPERATORS.items()
        }
        group, history = self._choose(history, [name for name in GROUPING_OPERATORS if fitting[name]])
        unary, history = self._choose(
            history, [own for own in self._space.unary if (VECTOR,) in UNARY_OPERATORS[own].signatures]
        )
        connection, history = self._choose(history, fitting[group])
        children = (self._child((*history, side), own) for side, own in enumerate(connection.children))
        return apply_operator(unary, apply_operator(group, apply_operator(connection.operator, *children)))

    def _child(self, history: _History, wanted: ValueType) -> Tree:
        if wanted is not VECTORS:
            return self._cell(history, [wanted], with_mids=False)
        operand, history = self._choose(history, self._space.operands)
        return apply_operator(self._choose(history, self._space.unary)[0], operand)

    def _choose(self, history: _History, options: Sequence[_T]) -> tuple[_T, _History]:
        taken = int(self._rng.choice(len(options), p=self._distribution.probabilities(history, len(options))))
        self._choices.append(_Choice(history, taken, len(options)))
        return options[taken], (*history, taken)


def _connections(binary: Sequence[str], with_mids: bool) -> list[_Connection]:
    allowed = {VECTORS, VECTOR, MATRIX} if with_mids else {VECTORS}
    return [_Connection("identity", (VECTORS,), VECTORS)] + [
        _Connection(name, children, result)
        for name in binary
        for children, result in BINARY_OPERATORS[name].signatures.items()
        if VECTORS in children and allowed.issuperset(children)
    ]


# MERGED: The search: rounds of REINFORCE over single trees, and then the greedy choice of up to three.
# MERGED: It knows nothing of networks. Given the same rewards it takes the same course, so replaying saved rewards resumes it.

Candidate: TypeAlias = tuple[Tree, ...]
"""The trees that one network is trained with. The control has none."""
REINFORCE_STEP_SIZE = 2.5
"""Of the logits, for an advantage of one standard deviation."""
_MAX_RESAMPLES = 1000


class CandidateEvaluator(Protocol):
    """Gives each candidate its reward. Those of one call share their seeds and starting weights."""

    def is_constant(self, tree: Tree) -> bool: ...

    def try_briefly(self, candidates: Sequence[Candidate]) -> list[float]:
        """One round."""

    def try_in_full(self, candidates: Sequence[Candidate]) -> list[float]:
        """Longer trainings from fresh weights, whose rewards can be compared between calls."""


class ScoredCandidate(NamedTuple):
    """`gain` is the reward, less that of training with no side loss."""

    trees: Candidate
    gain: float


@dataclass(frozen=True)
class SearchResult:
    """Each round's trees, and the candidates of the final choice, best first."""

    rounds: list[list[ScoredCandidate]]
    finalists: list[ScoredCandidate]

    @property
    def trees(self) -> list[str]:
        """The chosen ones, as `train` takes them."""
        return [str(tree) for tree in self.finalists[0].trees]

    @property
    def gain(self) -> float:
        """Theirs. It is the best of several noisy figures, so expect less."""
        return self.finalists[0].gain


def search_trees(
    judge: CandidateEvaluator, preset: Preset, rng: Generator, space: SearchSpace = FULL_SEARCH_SPACE
) -> SearchResult:
    distribution, rounds, variances = TreeDistribution(space), [], []
    draws = _sample_non_constant(distribution, judge, rng)
    for _ in range(preset.rounds):
        drawn = list(islice(draws, preset.candidates))
        control, *rewards = judge.try_briefly([(), *((draw.tree,) for draw in drawn)])
        rounds.append(
            [ScoredCandidate((draw.tree,), reward - control) for draw, reward in zip(drawn, rewards, strict=True)]
        )
        # The baseline is the round's own mean, as all its trials share whatever luck the round had.
        variances.append(np.var(rewards, ddof=1))
        advantages = (np.array(rewards) - np.mean(rewards)) / (np.sqrt(np.mean(variances[-5:])) + 1e-12)
        distribution.reinforce_step(drawn, advantages, REINFORCE_STEP_SIZE)

    best_seen = _unique_candidates(tried.trees for tried in _sort_by_gain(tried for own in rounds for tried in own))
    fresh = ((draw.tree,) for draw in islice(draws, 5 * preset.finalists))
    singles = _unique_candidates([*best_seen[: preset.finalists // 2], *fresh])[: preset.finalists]
    return SearchResult(rounds, greedy_selection(judge, singles))


def greedy_selection(judge: CandidateEvaluator, candidates: Sequence[Candidate]) -> list[ScoredCandidate]:
    """Algorithm 3: single trees, the best 2 with each of the best half, and the best 3 pairs with the best third."""
    control, *rewards = judge.try_in_full([(), *candidates])
    singles = _sort_by_gain(
        ScoredCandidate(trees, reward - control) for trees, reward in zip(candidates, rewards, strict=True)
    )
    tried, last = list(singles), singles
    for kept, share in (2, 2), (3, 3):
        additions = [single.trees[0] for single in singles[: len(singles) // share]]
        grown = _unique_candidates(
            (*own.trees, tree) for own in last[:kept] for tree in additions if tree not in own.trees
        )
        if not grown:
            break
        last = _sort_by_gain(map(ScoredCandidate, grown, (reward - control for reward in judge.try_in_full(grown))))
        tried += last
    return _sort_by_gain(tried)


def _sample_non_constant(
    distribution: TreeDistribution, judge: CandidateEvaluator, rng: Generator
) -> Iterator[SampledTree]:
    """Without end, and without constant trees."""
    while True:
        attempts = (distribution.sample(rng) for _ in range(_MAX_RESAMPLES))
        if (draw := next((own for own in attempts if not judge.is_constant(own.tree)), None)) is None:
            raise PartwiseError("every tree that was drawn is constant on these examples")
        yield draw


def _sort_by_gain(tried: Iterable[ScoredCandidate]) -> list[ScoredCandidate]:
    return sorted(tried, key=lambda own: -own.gain)


def _unique_candidates(candidates: Iterable[Candidate]) -> list[Candidate]:
    return list({frozenset(candidate): candidate for candidate in candidates}.values())
