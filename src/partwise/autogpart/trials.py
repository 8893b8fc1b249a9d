"""Algorithm 1: reward a candidate by training on all domains but one, and scoring on that one, for each in turn."""

import copy
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from partwise.autogpart.journal import Journal, Weights
from partwise.autogpart.network import PartNetwork
from partwise.autogpart.pool import Pool
from partwise.autogpart.presets import Preset
from partwise.autogpart.search import Candidate
from partwise.autogpart.targets import Target
from partwise.autogpart.training import score_network, train_network
from partwise.autogpart.trees import Tree
from partwise.nets.threads import one_thread
from partwise.nets.workers import Map
from partwise.shape import Bools, Ints


class Trial(NamedTuple):
    """One training, of a copy of `network` that starts from `weights`. `held_out` is (clouds,)."""

    network: PartNetwork
    weights: Weights
    targets: Sequence[Target]
    pool: Pool
    held_out: Bools
    length: float
    preset: Preset
    seed: int


@one_thread()
def run_trial(trial: Trial) -> tuple[float, Weights]:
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
        pool: Pool,
        fold: Ints,
        preset: Preset,
        seed: int,
        journal: Journal,
        map_jobs: Map,
        progress: Callable[[str, float], None],
    ) -> None:
        self._network, self._pool, self._preset, self._seed = network, pool, preset, seed
        self._journal, self._map, self._progress = journal, map_jobs, progress
        self._held_out = [fold[pool.example] == own for own in range(fold.max() + 1)]
        sample = pool.sample(network.task)
        self._target = cache(lambda tree: Target.fit(tree, sample))
        self._stage = 0

    def is_constant(self, tree: Tree) -> bool:
        return self._target(tree).is_constant

    def try_briefly(self, candidates: Sequence[Candidate]) -> list[float]:
        return self._rewards(candidates, in_full=False)

    def try_in_full(self, candidates: Sequence[Candidate]) -> list[float]:
        return self._rewards(candidates, in_full=True)

    def _rewards(self, candidates: Sequence[Candidate], in_full: bool) -> list[float]:
        names = ["; ".join(map(str, candidate)) for candidate in candidates]
        if (rewards := self._journal.recall(self._stage, names)) is None:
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
            Trial(self._network, start, [*map(self._target, candidate)], self._pool, held_out, length, preset, seed)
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
