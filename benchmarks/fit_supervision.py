"""Does intermediate supervision make the point network of `fit` generalise, and which head suits it?

    python benchmarks/fit_supervision.py --data DIR --work FOLDER --trees search/trees.txt

Trains on five clusters of `recipes/fit_data.py`, over three seeds. Scores the network alone on noisy clouds without
normals: of test parts whose mix of surfaces it saw, and of the parts in the two clusters that were kept out. Prints a
Markdown table. Finished runs are kept in FOLDER.
"""

import sys
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from auxiliary_losses import (
    SEEDS,
    VIEWS,
    Run,
    control_trees,
    rows_over_seeds,
    supervision_parser,
    train_with_trees,
    untrained_network,
)
from fit_quality import in_form, matches
from reporting import print_table

from partwise.autogpart.presets import Preset
from partwise.autogpart.training import CloudPool
from partwise.fitting.point_network import FitTask, predict_surfaces
from partwise.fitting.preprocessing import prepare_cloud
from partwise.parallel.workers import WorkerPool
from partwise.parts import PRIMITIVE_TYPES

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples
from fit_data import is_kept_out, training_examples

HAND_WRITTEN = "svd(centre(P))", "svd(centre(N))"
SCORED = 60


def prepare_case(example):
    """A prepared noisy cloud, and its ground truth."""
    case = in_form(example, "noisy", np.random.default_rng(0))
    cloud, kept, _ = prepare_cloud(case.shape)
    return cloud, case._replace(part_of=case.part_of[kept], weights=case.weights[kept])


def score(network, cloud, case):
    """The mIoU of the segments, and the fraction of the points whose type is right."""
    prediction = predict_surfaces(network, cloud)
    types = np.array([PRIMITIVE_TYPES.index(primitive.type) for primitive in case.primitives])
    ious = [iou for _, _, iou in matches(case, prediction.segment)]
    return np.mean(ious) if ious else np.nan, np.mean(prediction.type_logits.argmax(axis=1) == types[case.part_of])


def train_and_score(run, head, work, rng, report):
    if not (kept := work / joblib.hash((*run, head))).exists():
        (pool, columns), network = joblib.load(work / "setting"), untrained_network(FitTask(), run.seed, head)
        train_with_trees(network, run, pool, report)
        joblib.dump([100 * np.nanmean([score(network, *case) for case in cases], axis=0) for cases in columns], kept)
    return joblib.load(kept)


def prepare(data, work, workers):
    training, tests = training_examples(data), list(load_examples(data, "cad", "test"))
    is_out = is_kept_out(training + tests, training)
    inside, outside = np.flatnonzero(~is_out), np.flatnonzero(is_out)
    examples, everything = [training[n] for n in inside if n < len(training)], training + tests
    pool = CloudPool.build(
        work / "clouds", untrained_network(FitTask()), examples, VIEWS, 0, workers.map, lambda done: None
    )
    columns = [n for n in inside if n >= len(training)], outside
    chosen = (np.random.default_rng(0).permutation(column)[:SCORED] for column in columns)
    joblib.dump((pool, [[prepare_case(everything[n]) for n in column] for column in chosen]), work / "setting")


def main():
    options = supervision_parser(__doc__).parse_args()
    controls = control_trees(HAND_WRITTEN, options.trees)
    rows = {title: (trees, Preset.head) for title, trees in controls.items()}
    rows["Masks, with no auxiliary loss"] = (), "masks"
    options.work.mkdir(parents=True, exist_ok=True)
    with WorkerPool(options.jobs) as workers:
        if not (options.work / "setting").exists():
            prepare(options.data, options.work, workers)
        runs = [(Run(trees, seed=seed), head) for seed in range(SEEDS) for trees, head in rows.values()]
        jobs = [partial(train_and_score, run, head, options.work) for run, head in runs]
        figures = np.reshape(workers.run(jobs, np.random.default_rng(0), lambda done: None), (SEEDS, len(rows), 2, 2))
    figures = figures.swapaxes(2, 3).reshape(SEEDS, len(rows), 4)
    titles = [f"{figure}, {mixes} ({SCORED})" for figure in ("mIoU", "Types") for mixes in ("seen", "unseen")]
    print_table(["", *titles], rows_over_seeds(rows, figures))


if __name__ == "__main__":
    main()
