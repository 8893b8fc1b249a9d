"""Does intermediate supervision generalise? AutoGPart's mobility task, by size of network, and against its rivals.

    python benchmarks/generalising_rivals.py --clouds FILE --work FOLDER [TABLE ...]
    python benchmarks/generalising_rivals.py --clouds FILE --work FOLDER --published --minutes 10

FILE is from `mobility_data.py`. With one seed, every row has the same first weights, batches and augmentations, so
gains are taken seed by seed. Prints Markdown tables of the mIoU. Trainings run side by side, on a GPU if there is one.
All progress is kept in FOLDER, so the same command goes on after `--minutes` or a kill.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import joblib
import mobility_data
import numpy as np
from auxiliary_losses import CONSTANT, RANDOM, supervision_targets
from keeping import Deadline, add_minutes, kept
from reporting import mean_and_error, new_figure, print_table
from rivals import generalising
from rivals.mobility import PUBLISHED, MobilityTask, mean_iou, untrained

from partwise.autogpart.cross_validation import ContinuedTrials, FreshTrials
from partwise.autogpart.halving import search_by_halving
from partwise.autogpart.network import PartNetwork
from partwise.autogpart.presets import PRESETS, Preset
from partwise.autogpart.search import TreeDistribution, search_trees
from partwise.autogpart.search_state import SearchCheckpoint
from partwise.autogpart.training import CloudPool, train_network
from partwise.nn.checkpoint import Checkpoint
from partwise.nn.store import to_record
from partwise.parallel.workers import WorkerPool, single_threaded

PAPERS_TREE = "mean(double(orth(N)))"
LAPTOP = Preset(
    backbone="dgcnn", head="masks", rate=6e-3, side_weight=1.0, augmentation="none", shortest=150, scored=150
)
PAPER = replace(
    PRESETS["paper"], backbone="dgcnn", batch=36, anchors=512, augmentation="none", training=400, rounds=100
)
SCORED = {
    "Seen domains": mobility_data.SEEN,
    "Validation": mobility_data.VALIDATION,
    "True flow": mobility_data.TRUE_FLOW,
    "Estimated flow": mobility_data.ESTIMATED_FLOW,
}
SIZES = (32, 1000), (32, 3000), (64, 1000), (64, 3000), (64, 9000)
"""Widths and steps."""
SPACES = {
    "whole": TreeDistribution,
    "fewer operands": generalising.FewerOperands,
    "fewer operators": generalising.FewerOperators,
    "shorter trees": generalising.ShorterTrees,
}


class Search(NamedTuple):
    reward: str = "held-out"
    space: str = "whole"


class Run(NamedTuple):
    """One row. `trees` are texts, or the `Search` that finds them. `changes` are pairs of a setting and its value."""

    width: int | str
    length: int
    trees: tuple[str, ...] | Search = ()
    changes: tuple[tuple[str, object], ...] = ()
    is_raw: bool = False
    kind: type[PartNetwork] = PartNetwork
    task: type[MobilityTask] = MobilityTask

    @property
    def preset(self):
        return replace(PAPER if self.width == PUBLISHED else LAPTOP, **dict(self.changes))

    @property
    def control(self):
        """The same with no auxiliary loss and no rival."""
        return Run(self.width, self.length, changes=tuple(pair for pair in self.changes if pair[0] == "augmentation"))

    def name(self, seed):
        fields = *self[:-2], self.kind.__name__, self.task.__name__
        return f"{self.width}-{self.length}-{joblib.hash(repr(fields))[:8]}-{seed}"


def tables(plain):
    """Each table's rows, by title."""
    known, searched = plain._replace(trees=(PAPERS_TREE,)), plain._replace(trees=Search())
    return {
        "size": {f"Width {width}, {steps:,} steps": Run(width, steps, known.trees) for width, steps in SIZES},
        "departures": {
            "The paper's tree": known,
            "Raw targets": known._replace(is_raw=True),
            "Targets at every point": known._replace(changes=(("anchors", 512),)),
            "The cube's symmetries in training": known._replace(changes=(("augmentation", "cube"),)),
        },
        "searched": {
            "No tree": plain,
            "Searched": searched,
            "A constant target": plain._replace(trees=(CONSTANT,)),
            "A random tree for each seed": plain._replace(trees=(RANDOM,)),
            "The paper's tree": known,
        },
        "gap": {"Searched, with the gap as the reward": plain._replace(trees=Search("gap"))},
        "rivals": {
            "MixStyle": plain._replace(kind=generalising.MixStyle),
            "Meta-learning, to first order": plain._replace(kind=generalising.MetaLearning),
            "Gradient surgery": plain._replace(kind=generalising.GradientSurgery),
            "A target made by a network": plain._replace(kind=generalising.LearntTarget),
        },
        "ablations": {
            "No part labels": searched._replace(task=generalising.WithoutPartLabels),
            "No geometry": searched._replace(task=generalising.WithoutGeometry),
            **{space.capitalize(): plain._replace(trees=Search(space=space)) for space in list(SPACES)[1:]},
        },
    }


class Experiment(NamedTuple):
    clouds: Path
    work: Path
    deadline: Deadline

    def pool(self, name, width):
        """The clouds with their neighbours, which are the same for every width but the published."""

        def make():
            clouds = mobility_data.read_clouds(self.clouds, name)
            bare = CloudPool.save(self.work / f"{name}.clouds", clouds.tensors(), np.arange(len(clouds.part)))
            return bare.with_neighbours(path.with_suffix(".clouds"), untrained(width, 0), map)

        return kept(path := self.work / f"{name}-{'published' if width == PUBLISHED else 'dilated'}", make)

    def searched_trees(self, run, map_jobs):
        """At the published size by REINFORCE, and otherwise by successive halving, confirmed or not."""
        preset, pool = (
            replace(run.control.preset, reward=run.trees.reward),
            self.pool(mobility_data.TRAINING, run.width),
        )
        network, domain = untrained(run.width, 0), pool.open().features.flatten().long().numpy()
        path = self.work / f"{run.width} {' '.join(run.trees)}.search"
        checkpoint = SearchCheckpoint(path, to_record(preset), [network.weights()] * (domain.max() + 2)).resume()
        trials, search = (ContinuedTrials, search_trees) if run.width == PUBLISHED else (FreshTrials, search_by_halving)
        evaluator = trials(network, pool, domain, preset, 0, checkpoint, map_jobs, self.deadline.check)
        result = search(evaluator, preset, np.random.default_rng(0), SPACES[run.trees.space])
        best = next(scored for tried in (result.finalists, *result.rounds[::-1]) for scored in tried if scored.trees)
        print(f"{run.trees} gives {best.trees} {dict(best.settings)}; {result.confirmation}\n")
        return run._replace(trees=tuple(map(str, best.trees)), changes=best.settings)

    def train_and_score(self, job):
        """The mIoU on each of SCORED, and the CPU seconds that the last stretch of training took."""
        run, seed = job
        network, pool = untrained(run.width, seed, run.kind, run.task), self.pool(mobility_data.TRAINING, run.width)
        targets = supervision_targets(run.trees, pool.calibration_sample(network.task, run.preset.augmentation), seed)
        targets = [target._replace(is_raw=run.is_raw) for target in targets]
        path, start, steps = (
            self.work / run.name(seed),
            time.process_time(),
            run.preset.steps(run.length, len(pool.example)),
        )
        checkpoint = Checkpoint(path.with_suffix(".checkpoint"), path.name)
        train_network(
            network, targets, pool.open(), pool.example, steps, run.preset, seed, self.deadline.check, checkpoint
        )
        seconds = time.process_time() - start
        kept(
            path, lambda: [*(mean_iou(network, self.pool(name, run.width).open()) for name in SCORED.values()), seconds]
        )
        checkpoint.path.unlink(missing_ok=True)

    def figures(self, runs, seeds, workers):
        """For each run and each one's control, (seeds, len(SCORED) + 1) figures."""
        runs = list(dict.fromkeys(row for run in runs for row in (run.control, run)))
        for name in mobility_data.TRAINING, *SCORED.values():
            self.pool(name, runs[0].width)
        jobs = [(run, seed) for seed in range(seeds) for run in runs if not (self.work / run.name(seed)).exists()]
        list(workers.map(self.train_and_score, jobs))
        return {run: np.array([joblib.load(self.work / run.name(seed)) for seed in range(seeds)]) for run in runs}


def print_rows(rows, figures):
    def cells(title, run):
        gains = (figures[run] - figures[run.control]).T[:-1]
        *means, seconds = figures[run].mean(axis=0)
        notes = ["" if run == run.control else f" ({mean_and_error(column)})" for column in gains]
        return title, *(f"{mean:.1f}{note}" for mean, note in zip(means, notes, strict=True)), f"{seconds:.0f} s"

    print_table(["", *SCORED, "Training"], (cells(*row) for row in rows.items()))


def plot_sizes(path, runs, figures):
    """The mIoU with no tree, and the gain of the paper's tree with its standard error, on real joints."""
    figure, (without, *with_tree) = new_figure(3, 3.2, sharex=True)
    for width in sorted({run.width for run in runs}):
        row = [run for run in runs if run.width == width]
        steps, controls = [run.length for run in row], np.array([figures[run.control] for run in row])
        without.plot(steps, controls[..., 2].mean(axis=1), "o-", label=f"Width {width}")
        gains = np.array([figures[run] for run in row]) - controls
        for panel, column in zip(with_tree, gains.T[2:4], strict=True):
            panel.errorbar(
                steps, column.mean(axis=0), column.std(axis=0, ddof=1) / len(column) ** 0.5, fmt="o-", capsize=3
            )
    lengths = sorted({run.length for run in runs})
    without.set(title="mIoU with no tree, true flow", xscale="log", xlabel="Steps")
    without.set_xticks(lengths, [f"{length:,}" for length in lengths])
    without.minorticks_off()
    without.legend(frameon=False)
    for panel, flow in zip(with_tree, ("true", "estimated"), strict=True):
        panel.axhline(0, color="black", linewidth=0.8)
        panel.set(title=f"The tree's gain, {flow} flow", xlabel="Steps")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add, names = parser.add_argument, list(tables(Run(0, 0)))
    add("tables", metavar="TABLE", nargs="*", help=f"{', '.join(names)} (default: all, or `searched` if published)")
    add("--clouds", type=Path, required=True)
    add("--work", type=Path, required=True)
    add("--width", type=int, default=64)
    add("--length", type=int, help="of a training: steps (default: 3000), or epochs if published (default: 400)")
    add("--published", action="store_true", help="the paper's DGCNN, batch, epochs and search")
    add("--seeds", type=int, default=5)
    add_minutes(parser)
    add("--jobs", type=int)
    add("--plot", type=Path, default=Path(__file__).parents[1] / "docs" / "rivals-generalising.png")
    options = parser.parse_args()
    plain = Run(PUBLISHED, options.length or 400) if options.published else Run(options.width, options.length or 3000)
    options.work.mkdir(parents=True, exist_ok=True)
    experiment = Experiment(options.clouds, options.work, Deadline.after(options.minutes))
    with experiment.deadline, WorkerPool(options.jobs) as workers, single_threaded():
        for name in options.tables or (["searched"] if options.published else names):
            rows = tables(plain)[name]
            for title, run in rows.items():
                rows[title] = experiment.searched_trees(run, workers.map) if isinstance(run.trees, Search) else run
            print_rows(rows, figures := experiment.figures(rows.values(), options.seeds, workers))
            if name == "size":
                plot_sizes(options.plot, rows.values(), figures)


if __name__ == "__main__":
    main()
