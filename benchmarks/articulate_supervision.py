"""Does intermediate supervision make the point network of `articulate` generalise, with true and estimated flow?

    python benchmarks/articulate_supervision.py --data DIR --work FOLDER --trees search/trees.txt

Trains on the domains of `recipes/articulate_data.py`, over three seeds. Scores the network's segments alone, on noisy
pairs of test shapes: of categories that it saw, and of others. Prints a Markdown table of the mIoU, with a row for the
bundled network, which saw more. Finished runs are kept in FOLDER.
"""

import sys
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from auxiliary_losses import (
    SEEDS,
    Run,
    control_trees,
    rows_over_seeds,
    supervision_parser,
    train_with_trees,
    untrained_network,
)
from reporting import print_table
from scipy.optimize import linear_sum_assignment

from partwise.articulation.matching import match_pair
from partwise.articulation.point_network import ArticulateTask, estimate_flow, predict_segments, true_flow
from partwise.articulation.preprocessing import surfel_pair
from partwise.articulation.segmentation import bundled_articulation_model
from partwise.articulation.training import TrainingPair
from partwise.autogpart.network import as_network
from partwise.autogpart.training import CloudPool
from partwise.parallel.workers import WorkerPool

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from articulate_data import KEPT_OUT, category_of, jointed_examples, training_examples

HAND_WRITTEN = ("mean(double(orth(N)))",)
"""The tree that the paper's code trains its mobility network with."""
VIEWS, SCORED = 500, 25


def prepare_case(example):
    """A pair's first pose, its true bodies, and its true and its estimated flow. None if nothing moved."""
    rng = np.random.default_rng(0)
    if len((pair := TrainingPair.draw(example, rng, {"noisy": 1})).joints) == 1:
        return None
    motions = match_pair(pair.poses, bundled_articulation_model(), rng).motions
    estimated = estimate_flow(*surfel_pair(pair.poses), motions)
    return pair.poses[0].surfels, pair.bodies[0], (true_flow(pair), estimated)


def matched_iou(truth, segment):
    table = np.zeros((truth.max() + 1, segment.max() + 1))
    np.add.at(table, (truth, segment), 1)
    ious = table / (table.sum(axis=1, keepdims=True) + table.sum(axis=0) - table).clip(1)
    return ious[linear_sum_assignment(ious, maximize=True)].sum() / len(table)


def score(network, columns):
    """For true flow and then estimated, the mIoU of each column."""

    def iou(kind, surfels, truth, flows):
        return matched_iou(truth, predict_segments(network, surfels, [flows[kind]]))

    return [100 * np.mean([iou(kind, *case) for case in cases]) for kind in range(2) for cases in columns]


def train_and_score(run, work, rng, report):
    if not (kept := work / joblib.hash(tuple(run))).exists():
        network = untrained_network(ArticulateTask(), run.seed)
        train_with_trees(network, run, joblib.load(work / "pool"), report)
        joblib.dump(network, kept)
    return score(joblib.load(kept), joblib.load(work / "columns"))


def prepare(data, work, workers):
    examples = [example for example in training_examples(data) if category_of(example) not in KEPT_OUT]
    if not (work / "pool").exists():
        network = untrained_network(ArticulateTask())
        pool = CloudPool.build(work / "clouds", network, examples, VIEWS, 0, workers.map, lambda done: None)
        joblib.dump(pool, work / "pool")
    if not (work / "columns").exists():
        tests, seen = jointed_examples(data, "test"), set(map(category_of, examples))
        tests = [tests[index] for index in np.random.default_rng(0).permutation(len(tests))]
        columns = [[test for test in tests if (category_of(test) in seen) == wanted] for wanted in (True, False)]
        cases = [list(filter(None, map(prepare_case, column[: SCORED + 3])))[:SCORED] for column in columns]
        joblib.dump(cases, work / "columns")


def main():
    options = supervision_parser(__doc__).parse_args()
    rows = control_trees(HAND_WRITTEN, options.trees)
    options.work.mkdir(parents=True, exist_ok=True)
    with WorkerPool(options.jobs) as workers:
        prepare(options.data, options.work, workers)
        runs = [Run(trees, seed=seed) for seed in range(SEEDS) for trees in rows.values()]
        jobs = [partial(train_and_score, run, options.work) for run in runs]
        figures = np.reshape(workers.run(jobs, np.random.default_rng(0), lambda done: None), (SEEDS, len(rows), 4))
    bundled = map("{:.1f}".format, score(as_network(None, ArticulateTask()), joblib.load(options.work / "columns")))
    titles = [f"{flow} flow, {kinds} ({SCORED})" for flow in ("True", "Estimated") for kinds in ("seen", "unseen")]
    print_table(["", *titles], [*rows_over_seeds(rows, figures), ["The bundled network", *bundled]])


if __name__ == "__main__":
    main()
