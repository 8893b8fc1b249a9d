"""The search's reward: cross-validation over domains, and the checkpoint that saves its results."""

import copy
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import cycle, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias, cast

import numpy as np

from partwise.autogpart.network import PartNetwork
from partwise.autogpart.presets import Preset
from partwise.autogpart.search import Candidate, Setup
from partwise.autogpart.training import CloudPool, score_network, train_network
from partwise.autogpart.trees import SupervisionTarget, Tree
from partwise.defaults import SEED_LIMIT
from partwise.errors import OnStage, PartwiseError
from partwise.io.writing import write_atomically
from partwise.nn.store import SEARCH, encode_model, open_model, strip_prefix
from partwise.parallel.workers import MapFunction, single_threaded
from partwise.shape import Bools, Floats, Ints

if TYPE_CHECKING:
    from sklearn.cluster import KMeans

MIN_CLUSTERS = 5
_USUAL_STEP_SECONDS = 0.06

Weights: TypeAlias = Mapping[str, np.ndarray]


@dataclass
class SearchCheckpoint:
    """What a search has finished so far, in one file that is replaced as it goes.

    Attributes:
        settings: all that the result depends on, as JSON.
        weights: the initial ones, and then each fold's as the last round left them.
        stages: for each round, or step of the final selection, its candidates as text and their rewards.
        timings: under a time limit, for each stage: its trials' length, the seconds so far, and each trial's own.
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
                    return replace(self, weights=list(weights), stages=stages, timings=header.get("timings", []))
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
        self._stage = 0

    def is_constant(self, tree: Tree) -> bool:
        return self._target(tree).is_constant

    def compare(self, setups: Sequence[Setup], length: float, time_fraction: float, min_trials: int) -> Floats:
        """(setups, trials) rewards from fresh weights: in every fold, as often as makes `min_trials`."""
        names, checkpoint, folds = [*map(str, setups)], self.checkpoint, len(self._held_out)
        count = -(-min_trials // folds) * folds
        if (rewards := checkpoint.saved_rewards(self._stage, names)) is None:
            if self.seconds is not None:
                checkpoint.timings.append([self._fitted_length(names, count, time_fraction * self._time_left()), 0])
            checkpoint.record(names, rewards := [])
        timing = checkpoint.timings[self._stage] if self.seconds is not None else [length, 0]
        seeds = np.random.default_rng([self.seed, self._stage]).integers(SEED_LIMIT, size=count).tolist()
        columns = list(zip(cycle(self._held_out), seeds))
        wanted = list(product(setups, columns))[len(rewards) :]
        trials = (self._fresh_trial(setup, held_out, timing[0], seed) for setup, (held_out, seed) in wanted)
        start = time.monotonic() - timing[1]
        for reward, seconds in self.map_jobs(_timed_trial, trials):
            rewards.append(reward)
            timing[1:] = time.monotonic() - start, *timing[2:], seconds
            checkpoint.save()
            stage = "Confirming the best" if min_trials > 1 else f"Searching, round {self._stage + 1}"
            self.progress(stage, len(rewards) / count / len(setups))
        self._stage += 1
        return np.reshape(rewards, (len(setups), count))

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
        return Trial(network, {}, targets, self._pools[name], held_out, length, preset, seed)

    def _time_left(self) -> float:
        return max(0, (self.seconds or 0) - sum(seconds for _, seconds, *_ in self.checkpoint.timings))

    def _fitted_length(self, names: Sequence[str], count: int, seconds: float) -> float:
        """The length at which `count` trials of each candidate take these seconds, going by the stage before.

        A candidate that is new is taken to be as slow as the slowest. Scoring is counted as training, so the estimate
        errs on the safe side. The first stage has nothing to go by, and assumes two cores of a laptop.
        """
        if not self._stage:
            return max(1, min(seconds / (count * len(names) * _USUAL_STEP_SECONDS), self.preset.training / 9))
        last_length, elapsed, *durations = self.checkpoint.timings[-1]
        last_names = self.checkpoint.stages[-1][0]
        costs = np.reshape(durations, (len(last_names), -1)).mean(axis=1) * elapsed / sum(durations)
        cost_of = dict(zip(last_names, costs.tolist(), strict=True))
        total = count * sum(cost_of.get(name, costs.max()) for name in names)
        return max(1, min(last_length * seconds / total, self.preset.training))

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
    steps = preset.steps(trial.length, len(np.unique(trial.pool.example[seen])))
    if trial.weights:
        network.load(trial.weights)
    train_network(network, trial.targets, clouds, seen, steps, preset, trial.seed)

    def score(index: Ints) -> float:
        return score_network(network, clouds, index[:: -(-len(index) // preset.scored)], preset.strategy == "reinforce")

    return score(unseen) - (score(seen) if preset.reward == "gap" else 0), network.weights()


def _timed_trial(trial: Trial) -> tuple[float, float]:
    start = time.monotonic()
    return run_trial(trial)[0], time.monotonic() - start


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
