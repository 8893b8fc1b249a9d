"""The search's reward: cross-validation over domains, and the checkpoint that saves its results."""

import copy
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import cycle, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias, cast

import numpy as np

from partwise.autogpart.network import DivergenceError, PartNetwork
from partwise.autogpart.presets import Preset
from partwise.autogpart.search import CONTROL, Candidate, Setup
from partwise.autogpart.training import CloudPool, score_network, train_network
from partwise.autogpart.trees import SupervisionTarget, Tree
from partwise.defaults import SEED_LIMIT
from partwise.errors import OnStage, PartwiseError
from partwise.io.writing import write_atomically
from partwise.nn.store import SEARCH, encode_model, open_model, strip_prefix
from partwise.parallel.workers import MapFunction, ProgressCallback, single_threaded
from partwise.shape import Bools, Floats, Ints

if TYPE_CHECKING:
    from sklearn.cluster import KMeans

MIN_CLUSTERS = 5
_PILOT_STEPS, _PILOT_TRIALS = 20, 4
"""Of the first stage under a time limit, which only measures the speed. No trial is shorter."""

Weights: TypeAlias = Mapping[str, np.ndarray]


@dataclass
class SearchCheckpoint:
    """What a search has finished so far, in one file that is replaced as it goes.

    Attributes:
        settings: all that the result depends on, as JSON.
        weights: the initial ones, and then each fold's as the last round left them.
        stages: for each round, or step of the final selection, its candidates as text and their rewards.
        timings: under a time limit, for each stage: its trials' length, the seconds so far, and then each trial's
            seconds in all and for a step.
    """

    path: Path
    settings: dict[str, Any]
    weights: list[Weights]
    stages: list[tuple[list[str], list[float]]] = field(default_factory=list)
    timings: list[list[float]] = field(default_factory=list)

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
                    return type(self)(self.path, header["settings"], list(weights), stages, header.get("timings", []))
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
        header = {"settings": self.settings, "stages": self.stages, "timings": self.timings}
        write_atomically(self.path, encode_model(SEARCH, header, arrays))


def earlier_defaults(path: Path) -> dict[str, Any]:
    """If a search from before successive halving is saved there: its settings whose defaults have changed since."""
    with suppress(PartwiseError), open_model(path, SEARCH) as (header, _):
        if "strategy" not in (saved := header["settings"]):
            changed = "backbone", "size", "rate", "training", "train_views"
            return {name: saved[name] for name in changed} | {"strategy": "reinforce"}
    return {}


class Trial(NamedTuple):
    """One training, of a copy of `network` that starts from `weights`, if there are any. `held_out` is (clouds,)."""

    network: PartNetwork
    weights: Weights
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

    `evaluate` serves the published search, in which each fold's network goes on from where the last round's best
    candidate left it. `compare` serves successive halving.

    Attributes:
        fold: (examples,).
        progress: is given a stage's name and the fraction done.
        seconds: how long all the comparisons may take, if their lengths are to be fitted to that.
    """

    network: PartNetwork
    pool: CloudPool
    fold: Ints
    preset: Preset
    seed: int
    checkpoint: SearchCheckpoint
    map_jobs: MapFunction
    progress: OnStage
    seconds: float | None = None

    def __post_init__(self) -> None:
        self._held_out = [self.fold[self.pool.example] == fold for fold in range(self.fold.max() + 1)]
        self._sample = cache(lambda augmentation: self.pool.calibration_sample(self.network.task, augmentation))
        self._pools = {self.network.card.backbone: self.pool}
        self._stage = self._round = 0

    def is_constant(self, tree: Tree) -> bool:
        return self._target(tree).is_constant

    def compare(self, setups: Sequence[Setup], length: float, time_fraction: float, min_trials: int) -> Floats:
        """(setups, trials) rewards from fresh weights: in every fold, as often as makes `min_trials`."""
        self._round += 1
        stage = "Confirming the best" if min_trials > 1 else f"Searching, round {self._round}"
        if self.seconds is not None:
            if not self._stage:
                self._run_stage("Timing a few steps", [CONTROL], _PILOT_STEPS, _PILOT_TRIALS)
            length = self._fitted_length(self.seconds, time_fraction, setups, self._trial_count(min_trials))
        return self._run_stage(stage, setups, length, min_trials)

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

    def _target(self, tree: Tree, augmentation: str = "") -> SupervisionTarget:
        return SupervisionTarget.fit(tree, self._sample(augmentation or self.preset.augmentation))

    def _fresh_trial(self, setup: Setup, held_out: Bools, length: float, seed: int) -> Trial:
        preset = replace(self.preset, **cast(dict[str, Any], dict(setup.settings)))
        network = self.network.variant(preset, seed)
        if (name := network.card.backbone) not in self._pools:
            path = self.pool.path.with_name(f"{self.pool.path.name}-{name}")
            self._pools[name] = self.pool.with_neighbours(path, network, self.map_jobs)
        targets = [self._target(tree, preset.augmentation) for tree in setup.trees]
        return Trial(network, {}, targets, self._pools[name], held_out, length, preset, seed, setup == CONTROL)

    def _trial_count(self, min_trials: int) -> int:
        return -(-min_trials // len(self._held_out)) * len(self._held_out)

    def _run_stage(self, stage: str, setups: Sequence[Setup], length: float, min_trials: int) -> Floats:
        names, checkpoint, count = [*map(str, setups)], self.checkpoint, self._trial_count(min_trials)
        if (rewards := checkpoint.saved_rewards(self._stage, names)) is None:
            checkpoint.timings += [[length, 0]] * (self.seconds is not None)
            checkpoint.record(names, rewards := [])
        timing = checkpoint.timings[self._stage] if self.seconds is not None else [length, 0]
        seeds = np.random.default_rng([self.seed, self._stage]).integers(SEED_LIMIT, size=count).tolist()
        start, wanted = time.monotonic() - timing[1], list(product(setups, zip(cycle(self._held_out), seeds)))
        # All are made before any runs, since a trial in a thread would disturb the seeding of their weights.
        trials = [self._fresh_trial(setup, mask, timing[0], seed) for setup, (mask, seed) in wanted[len(rewards) :]]
        for reward, *durations in self.map_jobs(_timed_trial, trials):
            rewards.append(reward)
            timing[1:] = time.monotonic() - start, *timing[2:], *durations
            checkpoint.save()
            self.progress(stage, len(rewards) / len(wanted))
        self._stage += 1
        return np.reshape(rewards, (len(setups), count))

    def _fitted_length(self, seconds: float, fraction: float, setups: Sequence[Setup], count: int) -> float:
        """The steps with which `count` trials of each setup take this fraction of the seconds that are left.

        It goes by the stage before, and takes a new setup to be as slow as the slowest there. It is no less than half
        of that stage's, and no more than a whole training.
        """
        timings, names = self.checkpoint.timings[: self._stage], self.checkpoint.stages[self._stage - 1][0]
        last_length, elapsed, *durations = timings[-1]
        totals, steps = np.reshape(durations, (len(names), -1, 2)).mean(axis=1).T
        speed_up = totals.sum() * len(durations) / 2 / len(names) / elapsed
        step_of = dict(zip(names, steps.tolist(), strict=True))
        per_step = count * sum(step_of.get(str(setup), steps.max()) for setup in setups) / speed_up
        overhead = count * len(setups) * np.median(totals - steps * last_length) / speed_up
        available = fraction * (seconds - sum(timing[1] for timing in timings))
        if (
            self._stage == len(self.checkpoint.stages) == 1
            and (short := overhead + per_step * _PILOT_STEPS - available) > 0
        ):
            self.checkpoint.path.unlink()
            raise PartwiseError(
                f"this search needs about {math.ceil(short / fraction / 60)} minutes more, or more cores"
            )
        return float(max(_PILOT_STEPS, last_length / 2, min((available - overhead) / per_step, self.preset.training)))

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
            Trial(self.network, start, [*map(self._target, candidate)], self.pool, held_out, length, preset, seed)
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


@single_threaded()
def run_trial(trial: Trial) -> tuple[float, Weights]:
    """The paper's TrainValidation: the held-out score or the generalisation gap, and the trained weights."""
    network, clouds, preset = copy.deepcopy(trial.network), trial.pool.open(), trial.preset
    seen, unseen = np.flatnonzero(~trial.held_out), np.flatnonzero(trial.held_out)
    steps, is_published = preset.steps(trial.length, len(np.unique(trial.pool.example[seen]))), bool(trial.weights)
    if is_published:
        network.load(trial.weights)
    train_network(network, trial.targets, clouds, seen, steps, preset, trial.seed, trial.report or (lambda done: None))

    def score(index: Ints) -> float:
        if is_published:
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


def _shapes(weights: Weights) -> dict[str, tuple[int, ...]]:
    return {key: array.shape or (1,) for key, array in weights.items()}  # A file holds a scalar as (1,).
