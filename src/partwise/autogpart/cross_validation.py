"""What a search has finished so far, in one file that is replaced whole after every round."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.cluster import KMeans

from partwise.autogpart.network import PartNetwork
from partwise.autogpart.presets import Preset
from partwise.autogpart.search import Candidate
from partwise.autogpart.training import CloudPool, score_network, train_network
from partwise.autogpart.trees import SupervisionTarget, Tree
from partwise.errors import PartwiseError
from partwise.io.writing import write_atomically
from partwise.nn.store import (
    SEARCH,
    decoding,
    encode_model,
)
from partwise.parallel.workers import MapFunction, single_threaded
from partwise.shape import Bools, Floats, Ints

Weights = Mapping[str, np.ndarray]


@dataclass
class SearchCheckpoint:
    """`settings` is all that the result depends on, as JSON.

    Attributes:
        weights: the fresh ones, and then each fold's as the last round left them.
        stages: for each round or step of the final choice, its candidates as text, and their rewards.
    """

    path: Path
    settings: dict[str, Any]
    weights: list[Weights]
    stages: list[tuple[list[str], list[float]]] = field(default_factory=list)

    def resume(self) -> Self:
        """The journal at this path if there is one, which must be of the same search."""
        if not self.path.exists():
            return self
        advice = "choose another folder with -o, or start again with --force"
        try:
            with decoding(self.path, SEARCH) as (header, arrays):
                changed = [name for name, value in self.settings.items() if header["settings"].get(name) != value]
                stages = [(list(names), list(map(float, rewards))) for names, rewards in header["stages"]]
                if not changed:
                    weights = [{name: arrays[f"{i}/{name}"] for name in own} for i, own in enumerate(self.weights)]
                    return type(self)(self.path, self.settings, list(weights), stages)
        except PartwiseError as error:
            raise PartwiseError(f"{self.path}: is not a saved search; {advice}") from error
        raise PartwiseError(f"{self.path}: is of a search that differs in its {changed[0].replace('_', ' ')}; {advice}")

    def saved_rewards(self, stage: int, names: Sequence[str]) -> list[float] | None:
        """The rewards of a stage that is done."""
        if stage >= len(self.stages):
            return None
        if self.stages[stage][0] != list(names):
            raise PartwiseError(f"{self.path}: was saved by a search that drew other trees; start again with --force")
        return self.stages[stage][1]

    def record(self, names: Sequence[str], rewards: Sequence[float]) -> None:
        self.stages.append((list(names), list(rewards)))
        arrays = {f"{index}/{name}": array for index, own in enumerate(self.weights) for name, array in own.items()}
        header = {"settings": self.settings, "stages": self.stages}
        write_atomically(self.path, encode_model(SEARCH, header, arrays))


# MERGED: Algorithm 1: reward a candidate by training on all domains but one, and scoring on that one, for each in turn.


class _Trial(NamedTuple):
    """One training, of a copy of `network` that starts from `weights`. `held_out` is (clouds,)."""

    network: PartNetwork
    weights: Weights
    targets: Sequence[SupervisionTarget]
    pool: CloudPool
    held_out: Bools
    length: float
    preset: Preset
    seed: int


@single_threaded()
def run_trial(trial: _Trial) -> tuple[float, Weights]:
    """The reward, and the trained weights."""
    network, clouds, preset = copy.deepcopy(trial.network), trial.pool.open(), trial.preset
    seen, unseen = np.flatnonzero(~trial.held_out), np.flatnonzero(trial.held_out)
    steps = preset.steps(trial.length, len(np.unique(trial.pool.example[seen])))
    network.load(trial.weights)
    train_network(network, trial.targets, clouds, seen, steps, preset, trial.seed)

    def score(among: Ints) -> float:
        return score_network(network, clouds, among[:: -(-len(among) // preset.scored)])

    return score(unseen) - (score(seen) if preset.reward == "gap" else 0), network.weights()


class CrossValidation:
    """The search's judge. Each fold has a network that goes on learning, from where a round's best trial left it.

    `fold` is (examples,). `progress` hears a stage's name, and the share of it that is done.
    """

    def __init__(
        self,
        network: PartNetwork,
        pool: CloudPool,
        fold: Ints,
        preset: Preset,
        seed: int,
        journal: SearchCheckpoint,
        map_jobs: MapFunction,
        progress: Callable[[str, float], None],
    ) -> None:
        self._network, self._pool, self._preset, self._seed = network, pool, preset, seed
        self._journal, self._map, self._progress = journal, map_jobs, progress
        self._held_out = [fold[pool.example] == own for own in range(fold.max() + 1)]
        sample = pool.calibration_sample(network.task)
        self._target = cache(lambda tree: SupervisionTarget.fit(tree, sample))
        self._stage = 0

    def is_constant(self, tree: Tree) -> bool:
        return self._target(tree).is_constant

    def try_briefly(self, candidates: Sequence[Candidate]) -> list[float]:
        return self._rewards(candidates, in_full=False)

    def try_in_full(self, candidates: Sequence[Candidate]) -> list[float]:
        return self._rewards(candidates, in_full=True)

    def _rewards(self, candidates: Sequence[Candidate], in_full: bool) -> list[float]:
        names = ["; ".join(map(str, candidate)) for candidate in candidates]
        if (rewards := self._journal.saved_rewards(self._stage, names)) is None:
            outcomes = self._run(candidates, in_full)
            rewards = [float(np.mean([reward for reward, _ in folds])) for folds in outcomes]
            if not in_full:
                self._journal.weights[1:] = [weights for _, weights in outcomes[int(np.argmax(rewards))]]
            self._journal.record(names, rewards)
        self._stage += 1
        return rewards

    def _run(self, candidates: Sequence[Candidate], in_full: bool) -> list[list[tuple[float, Weights]]]:
        """The outcome of each candidate in each fold."""
        preset, folds = self._preset, len(self._held_out)
        fresh, *carried = self._journal.weights
        starts, length = ([fresh] * folds, preset.final) if in_full else (carried, preset.trial)
        rng = np.random.default_rng([self._seed, 0 if in_full else self._stage + 1])
        seeds = rng.integers(1 << 62, size=folds).tolist()
        trials = [
            _Trial(self._network, start, [*map(self._target, candidate)], self._pool, held_out, length, preset, seed)
            for candidate in candidates
            for start, held_out, seed in zip(starts, self._held_out, seeds, strict=True)
        ]
        outcomes = []
        for outcome in self._map(run_trial, trials):
            outcomes.append(outcome)
            done = len(outcomes) / len(trials)
            if in_full:
                self._progress(f"Choosing among {('trees', 'pairs', 'triples')[len(candidates[-1]) - 1]}", done)
            else:
                self._progress(f"Searching, in {preset.rounds} rounds", (self._stage + done) / preset.rounds)
        return [outcomes[start : start + folds] for start in range(0, len(outcomes), folds)]


# MERGED: Domains for examples that come without any: clusters of what each is made of, by k-means++.

_MIN_CLUSTERS = 5


def cluster_examples(mixes: Floats, count: int) -> KMeans:
    """Of (examples, M) shares. There are fewer than `count` clusters if fewer mixes differ."""
    return KMeans(min(count, len(np.unique(mixes, axis=0))), n_init=10, random_state=0).fit(mixes)


def assign_domains(mixes: Floats, count: int) -> Ints:
    """(examples,) at most `count` domains. Each cluster, largest first, goes whole to the smallest domain so far."""
    cluster = cluster_examples(mixes, max(count, _MIN_CLUSTERS)).labels_
    if not cluster.any():
        raise PartwiseError("a search needs examples that differ in their mix of surfaces, or a folder for each domain")
    sizes, filled = np.bincount(cluster), np.zeros(count)
    domain = np.zeros_like(sizes)
    for own in np.argsort(-sizes, kind="stable"):
        domain[own] = filled.argmin()
        filled[domain[own]] += sizes[own]
    return domain[cluster]
