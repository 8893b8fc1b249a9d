"""The search's reward: cross-validation over domains, and the checkpoint that saves its results."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np

from partwise.autogpart.network import PartNetwork
from partwise.autogpart.presets import Preset
from partwise.autogpart.search import Candidate
from partwise.autogpart.training import CloudPool, score_network, train_network
from partwise.autogpart.trees import SupervisionTarget, Tree
from partwise.errors import OnStage, PartwiseError
from partwise.io.writing import write_atomically
from partwise.nn.store import SEARCH, encode_model, open_model, strip_prefix
from partwise.parallel.workers import MapFunction, single_threaded
from partwise.shape import Bools, Floats, Ints

if TYPE_CHECKING:
    from sklearn.cluster import KMeans

MIN_CLUSTERS = 5

Weights: TypeAlias = Mapping[str, np.ndarray]


@dataclass
class SearchCheckpoint:
    """What a search has finished so far, in one file that is replaced after every stage.

    Attributes:
        settings: all that the result depends on, as JSON.
        weights: the initial ones, and then each fold's as the last round left them.
        stages: for each round, or step of the final selection, its candidates as text and their rewards.
    """

    path: Path
    settings: dict[str, Any]
    weights: list[Weights]
    stages: list[tuple[list[str], list[float]]] = field(default_factory=list)

    def resume(self) -> Self:
        """The checkpoint at this path if there is one, which must be of the same search."""
        if not self.path.exists():
            return self
        advice = "choose another folder with -o, or start again with --force"
        try:
            with open_model(self.path, SEARCH) as (header, arrays):
                changed = [key for key, value in self.settings.items() if header["settings"].get(key) != value]
                if _shapes(strip_prefix("0", arrays)) != _shapes(self.weights[0]):
                    changed.append("layers")
                stages = [(list(names), list(map(float, rewards))) for names, rewards in header["stages"]]
                if not changed:
                    weights = [{key: arrays[f"{i}/{key}"] for key in keys} for i, keys in enumerate(self.weights)]
                    return replace(self, weights=list(weights), stages=stages)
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
        arrays = {f"{i}/{key}": array for i, weights in enumerate(self.weights) for key, array in weights.items()}
        write_atomically(self.path, encode_model(SEARCH, {"settings": self.settings, "stages": self.stages}, arrays))


class Trial(NamedTuple):
    """One training, of a copy of `network` that starts from `weights`. `held_out` is (clouds,)."""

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

    Each fold's network goes on from where the last round's best candidate left it. `fold` is (examples,), and
    `progress` is given a stage's name and the fraction done.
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
        self._target = cache(partial(SupervisionTarget.fit, sample=self.pool.calibration_sample(self.network.task)))
        self._stage = 0

    def is_constant(self, tree: Tree) -> bool:
        return self._target(tree).is_constant

    def evaluate(self, candidates: Sequence[Candidate], final: bool) -> list[float]:
        names = ["; ".join(map(str, candidate)) for candidate in candidates]
        if (rewards := self.checkpoint.saved_rewards(self._stage, names)) is None:
            outcomes = self._run_trials(candidates, final)
            rewards = [float(np.mean([reward for reward, _ in folds])) for folds in outcomes]
            if not final:
                self.checkpoint.weights[1:] = [weights for _, weights in outcomes[int(np.argmax(rewards))]]
            self.checkpoint.record(names, rewards)
        self._stage += 1
        return rewards

    def _run_trials(self, candidates: Sequence[Candidate], final: bool) -> list[list[tuple[float, Weights]]]:
        """The outcome of each candidate in each fold."""
        preset, folds = self.preset, len(self._held_out)
        initial, *latest = self.checkpoint.weights
        starts, length = ([initial] * folds, preset.final) if final else (latest, preset.trial)
        rng = np.random.default_rng([self.seed, 0 if final else self._stage + 1])
        seeds = rng.integers(1 << 62, size=folds).tolist()
        trials = [
            Trial(self.network, start, [*map(self._target, candidate)], self.pool, held_out, length, preset, seed)
            for candidate in candidates
            for start, held_out, seed in zip(starts, self._held_out, seeds, strict=True)
        ]
        outcomes = []
        for outcome in self.map_jobs(run_trial, trials):
            outcomes.append(outcome)
            done = len(outcomes) / len(trials)
            if final:
                self.progress(f"Choosing among {('trees', 'pairs', 'triples')[len(candidates[-1]) - 1]}", done)
            else:
                self.progress(f"Searching, in {preset.rounds} rounds", (self._stage + done) / preset.rounds)
        return [outcomes[start : start + folds] for start in range(0, len(outcomes), folds)]


@single_threaded()
def run_trial(trial: Trial) -> tuple[float, Weights]:
    """The paper's TrainValidation: the held-out score or the generalisation gap, and the trained weights."""
    network, clouds, preset = copy.deepcopy(trial.network), trial.pool.open(), trial.preset
    seen, unseen = np.flatnonzero(~trial.held_out), np.flatnonzero(trial.held_out)
    steps = preset.steps(trial.length, len(np.unique(trial.pool.example[seen])))
    network.load(trial.weights)
    train_network(network, trial.targets, clouds, seen, steps, preset, trial.seed)

    def score(index: Ints) -> float:
        return score_network(network, clouds, index[:: -(-len(index) // preset.scored)])

    return score(unseen) - (score(seen) if preset.reward == "gap" else 0), network.weights()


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
