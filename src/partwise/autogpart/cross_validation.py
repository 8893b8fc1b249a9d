"""The search's reward: cross-validation over domains, for the published search and for successive halving."""

import copy
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle, product
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from partwise.autogpart.network import DivergenceError, PartNetwork
from partwise.autogpart.presets import Preset
from partwise.autogpart.search import CONTROL, Candidate, Setup
from partwise.autogpart.search_state import SearchCheckpoint, StageTiming, Weights
from partwise.autogpart.training import CloudPool, score_network, train_network
from partwise.autogpart.trees import SupervisionTarget, Tree
from partwise.defaults import SEED_LIMIT
from partwise.errors import OnStage, PartwiseError
from partwise.parallel.workers import MapFunction, ProgressCallback, single_threaded
from partwise.shape import Bools, Floats, Ints

if TYPE_CHECKING:
    from sklearn.cluster import KMeans

MIN_CLUSTERS = 5
_PILOT_STEPS, _PILOT_TRIALS = 20, 4
"""Of the first stage under a time limit, which only measures the speed. No trial is shorter."""


class Trial(NamedTuple):
    """One training, of a copy of `network` that starts from `weights`, if there are any. `held_out` is (clouds,)."""

    network: PartNetwork
    weights: Weights | None
    targets: Sequence[SupervisionTarget]
    pool: CloudPool
    held_out: Bools
    length: float
    preset: Preset
    seed: int
    is_control: bool = False
    report: ProgressCallback | None = None


@dataclass
class CrossValidation:
    """Algorithm 1, Cross_Val: a candidate's reward is the mean, over the folds, of a trial that holds that fold out.

    Attributes:
        fold: (examples,).
        progress: is given a stage's name and the fraction done.
    """

    network: PartNetwork
    pool: CloudPool
    fold: Ints
    preset: Preset
    seed: int
    checkpoint: SearchCheckpoint
    map_jobs: MapFunction
    progress: OnStage

    def __post_init__(self) -> None:
        self._held_out = [self.fold[self.pool.example] == fold for fold in range(self.fold.max() + 1)]
        sample = cache(partial(self.pool.calibration_sample, self.network.task))
        self._target = cache(lambda tree, augmentation: SupervisionTarget.fit(tree, sample(augmentation)))
        self._stage = 0

    def is_constant(self, tree: Tree) -> bool:
        return self._target(tree, self.preset.augmentation).is_constant

    def _targets(self, trees: Candidate, preset: Preset) -> list[SupervisionTarget]:
        return [self._target(tree, preset.augmentation) for tree in trees]


class ContinuedTrials(CrossValidation):
    """For the published search: each fold's network goes on from where the last round's best candidate left it."""

    def evaluate(self, candidates: Sequence[Candidate], final: bool) -> list[float]:
        names, checkpoint = ["; ".join(map(str, candidate)) for candidate in candidates], self.checkpoint
        rewards = checkpoint.saved_rewards(self._stage, names)
        if final:  # These trials are long, so each candidate's reward is saved as it comes.
            if rewards is None:
                checkpoint.record(names, rewards := [])
            for folds in self._run_trials(candidates, len(rewards), final):
                rewards.append(float(np.mean([reward for reward, _ in folds])))
                checkpoint.save()
        elif rewards is None:
            outcomes = list(self._run_trials(candidates, 0, final))
            rewards = [float(np.mean([reward for reward, _ in folds])) for folds in outcomes]
            checkpoint.weights[1:] = [weights for _, weights in outcomes[int(np.argmax(rewards))]]
            checkpoint.record(names, rewards)
        self._stage += 1
        return rewards

    def _run_trials(
        self, candidates: Sequence[Candidate], first: int, final: bool
    ) -> Iterator[list[tuple[float, Weights]]]:
        """For each candidate from the `first` on, its outcome in each fold."""
        preset, folds = self.preset, len(self._held_out)
        initial, *latest = self.checkpoint.weights
        starts, length = ([initial] * folds, preset.final) if final else (latest, preset.trial)
        rng = np.random.default_rng([self.seed, 0 if final else self._stage + 1])
        seeds = rng.integers(SEED_LIMIT, size=folds).tolist()
        trials = [
            Trial(self.network, start, self._targets(candidate, preset), self.pool, held_out, length, preset, seed)
            for candidate in candidates[first:]
            for start, held_out, seed in zip(starts, self._held_out, seeds, strict=True)
        ]
        outcomes = []
        for count, outcome in enumerate(self.map_jobs(run_trial, trials), first * folds + 1):
            outcomes.append(outcome)
            if count % folds == 0:
                yield outcomes[-folds:]
            done = count / folds / len(candidates)
            if final:
                self.progress(f"Choosing among {('trees', 'pairs', 'triples')[len(candidates[-1]) - 1]}", done)
            else:
                self.progress(f"Searching, in {preset.rounds} rounds", (self._stage + done) / preset.rounds)


@dataclass
class FreshTrials(CrossValidation):
    """For successive halving: each trial starts from new weights. Their lengths are fitted to any `seconds` in all."""

    seconds: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._pools, self._round = {self.network.card.backbone: self.pool}, 0

    def compare(self, setups: Sequence[Setup], length: float, time_fraction: float, min_trials: int) -> Floats:
        """(setups, trials) rewards: in every fold, as often as makes `min_trials`."""
        self._round += 1
        stage = "Confirming the best" if min_trials > 1 else f"Searching, round {self._round}"
        if self.seconds is not None:
            if not self._stage:
                self._run_stage("Timing a few steps", [CONTROL], _PILOT_STEPS, _PILOT_TRIALS)
            length = self._fitted_length(self.seconds, time_fraction, setups, self._trial_count(min_trials))
        return self._run_stage(stage, setups, length, min_trials)

    def _fresh_trial(self, setup: Setup, held_out: Bools, length: float, seed: int) -> Trial:
        preset = replace(self.preset, **cast(dict[str, Any], dict(setup.settings)))
        network = self.network.variant(preset, seed)
        if (name := network.card.backbone) not in self._pools:
            path = self.pool.path.with_name(f"{self.pool.path.name}-{name}")
            self._pools[name] = self.pool.with_neighbours(path, network, self.map_jobs)
        targets, pool = self._targets(setup.trees, preset), self._pools[name]
        return Trial(network, None, targets, pool, held_out, length, preset, seed, setup == CONTROL)

    def _trial_count(self, min_trials: int) -> int:
        return -(-min_trials // len(self._held_out)) * len(self._held_out)

    def _run_stage(self, stage: str, setups: Sequence[Setup], length: float, min_trials: int) -> Floats:
        names, checkpoint, count = [*map(str, setups)], self.checkpoint, self._trial_count(min_trials)
        if (rewards := checkpoint.saved_rewards(self._stage, names)) is None:
            if self.seconds is not None:
                checkpoint.timings.append(StageTiming(length))
            checkpoint.record(names, rewards := [])
        timing = StageTiming(length) if self.seconds is None else checkpoint.timings[self._stage]
        seeds = np.random.default_rng([self.seed, self._stage]).integers(SEED_LIMIT, size=count).tolist()
        start, wanted = time.monotonic() - timing.elapsed, list(product(setups, zip(cycle(self._held_out), seeds)))
        # All are made before any runs, since a trial in a thread would disturb the seeding of their weights.
        trials = [self._fresh_trial(setup, mask, timing.length, seed) for setup, (mask, seed) in wanted[len(rewards) :]]
        for reward, trial_seconds, step_seconds in self.map_jobs(_timed_trial, trials):
            rewards.append(reward)
            timing.elapsed = time.monotonic() - start
            timing.trial_seconds.append(trial_seconds)
            timing.step_seconds.append(step_seconds)
            checkpoint.save()
            self.progress(stage, len(rewards) / len(wanted))
        self._stage += 1
        return np.reshape(rewards, (len(setups), count))

    def _fitted_length(self, seconds: float, fraction: float, setups: Sequence[Setup], count: int) -> float:
        """The steps with which `count` trials of each setup take this fraction of the seconds that are left.

        It goes by the stage before, and takes a new setup to be as slow as the slowest there. It is no less than half
        of that stage's, and no more than a whole training.
        """
        timings, (names, _) = self.checkpoint.timings[: self._stage], self.checkpoint.stages[self._stage - 1]
        last = timings[-1]
        totals, steps = np.reshape([last.trial_seconds, last.step_seconds], (2, len(names), -1)).mean(axis=2)
        speed_up, step_of = sum(last.trial_seconds) / last.elapsed, dict(zip(names, steps.tolist(), strict=True))
        per_step = count * sum(step_of.get(str(setup), steps.max()) for setup in setups) / speed_up
        overhead = count * len(setups) * np.median(totals - steps * last.length) / speed_up
        available = fraction * (seconds - sum(timing.elapsed for timing in timings))
        shortfall = overhead + per_step * _PILOT_STEPS - available
        if self._stage == len(self.checkpoint.stages) == 1 and shortfall > 0:
            self.checkpoint.path.unlink()
            minutes = math.ceil(shortfall / fraction / 60)
            raise PartwiseError(f"this search needs about {minutes} minutes more, or more cores")
        return float(max(_PILOT_STEPS, last.length / 2, min((available - overhead) / per_step, self.preset.training)))


@single_threaded()
def run_trial(trial: Trial) -> tuple[float, Weights]:
    """The paper's TrainValidation: the held-out score or the generalisation gap, and the trained weights."""
    network, clouds, preset = copy.deepcopy(trial.network), trial.pool.open(), trial.preset
    seen, unseen = np.flatnonzero(~trial.held_out), np.flatnonzero(trial.held_out)
    steps = preset.steps(trial.length, len(np.unique(trial.pool.example[seen])))
    if trial.weights is not None:
        network.load(trial.weights)
    train_network(network, trial.targets, clouds, seen, steps, preset, trial.seed, trial.report or (lambda done: None))

    def score(index: Ints) -> float:
        if preset.chosen_strategy == "reinforce":
            return score_network(network, clouds, index[:: -(-len(index) // preset.scored)], is_soft=True)
        chosen = np.random.default_rng(trial.seed).permutation(index)[: preset.scored]  # Fresh seeds get other clouds.
        return score_network(network, clouds, chosen, is_soft=False)

    return score(unseen) - (score(seen) if preset.reward == "gap" else 0), network.weights()


def _timed_trial(trial: Trial) -> tuple[float, float, float]:
    """The reward, which is the least possible if a candidate diverges; the seconds in all; and those of a step."""
    start, times = time.monotonic(), []
    try:
        reward, _ = run_trial(trial._replace(report=lambda done: times.append(time.monotonic())))
    except DivergenceError:
        if trial.is_control:
            raise
        reward = -1.0 if trial.preset.reward == "gap" else 0.0
    return reward, time.monotonic() - start, float(np.median(np.diff(times))) if len(times) > 1 else 0.0


def assign_domains(features: Floats, count: int) -> Ints:
    """(examples,) up to `count` domains. Each k-means cluster, largest first, goes to the smallest domain so far."""
    cluster = cluster_examples(features, max(count, MIN_CLUSTERS)).labels_
    if not cluster.any():
        raise PartwiseError("a search needs examples that differ in their mix of surfaces, or a folder for each domain")
    sizes, totals = np.bincount(cluster), np.zeros(count)
    domain = np.zeros_like(sizes)
    for index in np.argsort(-sizes, kind="stable"):
        domain[index] = totals.argmin()
        totals[domain[index]] += sizes[index]
    return domain[cluster]


def cluster_examples(features: Floats, count: int) -> "KMeans":
    """k-means++ on (examples, F) features. There are fewer than `count` clusters if fewer rows differ."""
    from sklearn.cluster import KMeans  # Every worker of a search imports this module, and none clusters.

    return KMeans(min(count, len(np.unique(features, axis=0))), n_init=10, random_state=0).fit(features)
