"""Searched trees against other ways to generalise, and against AutoGPart's ablations, on the paper's mobility task.

    python benchmarks/generalising_rivals.py --data DIR --work FOLDER [--plot FILE]

As in the paper, networks learn from two domains whose parts are given joints by rule: box chairs and COSEG vases. They
are scored on test shapes of those, and on test shapes of other kinds with real joints. Every row has the same clouds,
batches, steps and seeds. Prints Markdown tables of the mIoU. Finished searches and runs are kept in FOLDER.
"""

import sys
import time
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from keeping import kept, work_parser
from reporting import mean_and_spread, new_figure, print_table
from rivals import generalising
from rivals.mobility import CLOUDS_PER_MOVE, MobilityTask, can_move, mean_iou, untrained

from partwise.autogpart.cross_validation import CrossValidation, SearchCheckpoint
from partwise.autogpart.data import CloudBatch
from partwise.autogpart.network import PartNetwork
from partwise.autogpart.presets import Preset
from partwise.autogpart.search import TreeDistribution, search_trees
from partwise.autogpart.training import CloudPool, train_network
from partwise.autogpart.trees import SupervisionTarget
from partwise.nn.store import to_record
from partwise.parallel.workers import single_threaded

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples, load_jointed

PRESET = Preset(backbone="dgcnn", head="masks", training=400, trial=12, final=80, train_views=700, folds=2, rounds=12)
DOMAINS = "box-chairs/chair", "coseg/vase"
SEEDS, SCORED_MOVES = 3, 220
MAX_SHAPES = {"train": 200, "test": 100}


class Search(NamedTuple):
    space: str = "whole"
    rounds: int = PRESET.rounds


class Run(NamedTuple):
    """One row. With a `search`, its trees are the intermediate supervision, on the `task`'s neighbourhoods."""

    search: Search | None = None
    kind: type[PartNetwork] = PartNetwork
    task: type[MobilityTask] = MobilityTask
    backbone: str = PRESET.backbone
    head: str = PRESET.head

    @property
    def name(self):
        names = (*(self.search or ["none"]), self.kind.__name__, self.task.__name__, self.backbone, self.head)
        return "-".join(map(str, names))


SPACES = {
    "whole": TreeDistribution,
    "fewer operands": generalising.FewerOperands,
    "fewer operators": generalising.FewerOperators,
    "shorter trees": generalising.ShorterTrees,
}
PLAIN, SEARCHED = Run(), Run(Search())
TABLES = {
    "Method": {
        "No auxiliary loss": PLAIN,
        "Searched trees": SEARCHED,
        "MixStyle": Run(kind=generalising.MixStyle),
        "Meta-learning": Run(kind=generalising.MetaLearning),
        "Gradient surgery": Run(kind=generalising.GradientSurgery),
        "A target made by a network": Run(kind=generalising.LearntTarget),
    },
    "Ablation": {
        "No part labels": SEARCHED._replace(task=generalising.WithoutPartLabels),
        "No geometry": SEARCHED._replace(task=generalising.WithoutGeometry),
        **{space.capitalize(): Run(Search(space)) for space in list(SPACES)[1:]},
    },
    "Network": {
        "DGCNN, embeddings": Run(head="embeddings"),
        "PointNet++, masks": Run(backbone="pointnet++"),
        "PointNet++, masks, searched trees": SEARCHED._replace(backbone="pointnet++"),
        "PointNet++, embeddings": Run(backbone="pointnet++", head="embeddings"),
        "PointNet++, embeddings, searched trees": SEARCHED._replace(backbone="pointnet++", head="embeddings"),
    },
    "Rounds of search": {rounds: Run(Search(rounds=rounds)) for rounds in (1, 6, PRESET.rounds)},
}


class Setting(NamedTuple):
    """`domain` is (examples,) for the `training` pool. `tests` are the clouds of seen kinds, and of unseen ones."""

    training: CloudPool
    domain: np.ndarray
    tests: list[CloudBatch]


def prepare(data, work):
    def movable(split):
        domains = (islice(load_examples(data, name, split), MAX_SHAPES[split]) for name in DOMAINS)
        return [list(filter(can_move, examples)) for examples in domains]

    def draw(name, examples, moves):
        return CloudPool.build(
            work / name, untrained(PRESET.backbone, PRESET.head, 0), examples, moves, 0, map, _ignore
        )

    chairs, vases = movable("train")
    jointed = [example for example in load_jointed(data, "partnet", "test") if "chair" not in example.origin]
    tests = []
    for name, examples in ("seen", list(chain(*movable("test")))), ("unseen", list(filter(can_move, jointed))):
        pool = draw(name, examples, SCORED_MOVES)
        tests.append(pool.open().take(torch.arange(0, len(pool.example), CLOUDS_PER_MOVE)))
    domain = np.repeat([0, 1], [len(chairs), len(vases)])
    return Setting(draw("training", chairs + vases, PRESET.train_views), domain, tests)


def run_search(search, setting, work):
    """A search of fewer rounds replays the first rounds of the longest, and then makes its selection."""

    def resume(space, rounds):
        return SearchCheckpoint(work / f"{space}-{rounds}.search", to_record(PRESET), [network.weights()] * 3).resume()

    network, preset = untrained(PRESET.backbone, PRESET.head, 0), replace(PRESET, rounds=search.rounds)
    checkpoint = resume(*search)
    checkpoint.stages = checkpoint.stages or resume(*Search(search.space)).stages[: search.rounds]
    evaluator = CrossValidation(network, setting.training, setting.domain, preset, 0, checkpoint, map, _ignore)
    return search_trees(evaluator, preset, np.random.default_rng(0), SPACES[search.space])


def train_and_score(run, seed, setting, work):
    """The mIoU on seen and on unseen kinds, and the CPU seconds of training."""
    network, pool = untrained(run.backbone, run.head, seed, run.kind, run.task), setting.training
    trees = run_search(run.search, setting, work).finalists[0].trees if run.search else ()
    targets = [SupervisionTarget.fit(tree, pool.calibration_sample(network.task)) for tree in trees]
    clouds = pool.open()._replace(features=torch.from_numpy(setting.domain[pool.example]).view(-1, 1, 1))
    tests = setting.tests
    if run.backbone != PRESET.backbone:
        clouds, *tests = (network.with_neighbours(data.take(torch.arange(len(data.part)))) for data in (clouds, *tests))
    start, index = time.process_time(), np.arange(len(pool.example))
    train_network(network, targets, clouds, index, PRESET.training, PRESET, seed)
    seconds = time.process_time() - start
    return *(mean_iou(network, test) for test in tests), seconds


def plot(path, figures, rounds):
    """Every seed's mIoU on unseen kinds, and each round's gains in the search itself."""
    figure, (by_row, by_round) = new_figure(2, 4.6)
    rows = {title: run for heading in list(TABLES)[:-1] for title, run in TABLES[heading].items()}
    rows |= {f"Stopped after round {n}": run for n, run in TABLES["Rounds of search"].items() if run != SEARCHED}
    for title, run in rows.items():
        by_row.plot(figures[run][:, 1], [title] * SEEDS, "o-", color="#2a6fbb" if run == SEARCHED else "#7d858f", ms=4)
    by_row.axvline(figures[PLAIN][:, 1].mean(), color="#b4bac2", zorder=0)
    by_row.set(xlabel="mIoU on unseen kinds, by seed")
    by_row.invert_yaxis()
    gains, numbers = 100 * np.array([[scored.gain for scored in row] for row in rounds]), np.arange(len(rounds)) + 1
    by_round.plot(numbers, gains, "o", color="#b4bac2", ms=4)
    by_round.plot(numbers, gains.mean(axis=1), color="#2a6fbb")
    by_round.axhline(0, color="black", linewidth=0.8)
    by_round.locator_params(axis="x", integer=True)
    by_round.set(xlabel="Round of the search", ylabel="Each tree's gain on the domain left out, and the mean")
    figure.savefig(path, dpi=100)


def _ignore(*progress):
    pass


@single_threaded()
def main():
    options = work_parser(__doc__, "rivals-generalising.png").parse_args()
    work, figures = options.work, {}
    setting = kept(work / "setting", partial(prepare, options.data, work))
    for heading, rows in TABLES.items():
        cells = []
        for title, run in rows.items():
            jobs = {f"{run.name}-{seed}": partial(train_and_score, run, seed, setting, work) for seed in range(SEEDS)}
            figures[run] = np.array([kept(work / name, job) for name, job in jobs.items()])
            seen, unseen, seconds = figures[run].T
            gain = "" if run == PLAIN else mean_and_spread(unseen - figures[PLAIN][:, 1])
            cells.append([title, mean_and_spread(seen), mean_and_spread(unseen), gain, f"{seconds.mean():.0f} s"])
        print_table([heading, "Seen kinds", "Unseen kinds", "Gain on unseen, seed by seed", "Training"], cells)
    searches = {run.search: run_search(run.search, setting, work) for run in figures if run.search}
    chosen = (
        [*key, "<br>".join(map("`{}`".format, result.trees)), f"{100 * result.gain:+.1f}"]
        for key, result in searches.items()
    )
    print_table(["Space", "Rounds", "Trees chosen", "Their gain in the search"], chosen)
    plot(options.plot, figures, searches[Search()].rounds)


if __name__ == "__main__":
    main()
