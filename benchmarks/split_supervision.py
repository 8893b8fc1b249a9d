"""Does intermediate supervision make the point network of `split` generalise?

    python benchmarks/split_supervision.py --data DIR --work FOLDER controls --trees search/trees.txt
    python benchmarks/split_supervision.py --data DIR --work FOLDER causes --trees search/trees.txt

`controls` trains on the shapes of the search, and scores on the test shapes, over three seeds. `causes` varies the
training, one seed a row, and scores on training shapes that it leaves out: without → with the searched trees. Each
prints a Markdown table of the mIoU on 8,192 points. Finished runs are kept in FOLDER.
"""

import itertools
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from archives import find_archives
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
from reporting import print_table

from partwise.autogpart.network import PartNetwork
from partwise.autogpart.training import CloudPool
from partwise.parallel.workers import WorkerPool
from partwise.segmentation.point_network import SplitTask, split_by_network

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples
from split_quality import score_splitter

HAND_WRITTEN = ("mean(square(N))",)
LEFT_OUT = "table", "faucet", "airplane", "vase"
FORMS = {"partnet": ["cloud"], "princeton": ["cloud"]}


class BareTask(SplitTask):
    """Positions alone, as the paper's network has for this task."""

    channels = 3

    def inputs(self, clouds):
        return clouds.points


class NetworkSplitter(NamedTuple):
    network: PartNetwork

    def split(self, shape):
        return split_by_network(self.network, shape)


def untrained(run):
    return untrained_network(BareTask() if run.bare else SplitTask(), run.seed)


def train_and_score(run, pool, columns, kept, rng, report):
    """The mean mIoU in each of the `columns` of archives. A run that is `kept` already is not repeated."""
    if not kept.exists():
        train_with_trees(network := untrained(run), run, pool, report)
        score = partial(score_splitter, NetworkSplitter(network))
        results = [score(archives, FORMS, np.random.default_rng(0), report) for archives in columns.values()]
        joblib.dump([np.mean([figures[0] for *_, figures in rows]) for rows in results], kept)
    return joblib.load(kept)


def run_all(runs, training, columns, options):
    """(runs, columns) the mIoU of networks that learn from the `training` archives."""
    work, names = options.work / options.table, {archive.path.stem for archive in training}
    work.mkdir(parents=True, exist_ok=True)
    with WorkerPool(options.jobs) as workers:
        if not (work / "pool").exists():
            loaded = (example for name in FORMS for example in load_examples(options.data, name, "train"))
            examples = [example for example in loaded if example.origin in names]
            pool = CloudPool.build(
                work / "clouds", untrained(Run()), examples, VIEWS, 0, workers.map, lambda done: None
            )
            joblib.dump(pool, work / "pool")
        pool = joblib.load(work / "pool")
        jobs = [partial(train_and_score, run, pool, columns, work / joblib.hash(tuple(run))) for run in runs]
        return np.array(workers.run(jobs, np.random.default_rng(0), lambda done: None))


def header_of(columns):
    return ["", *(f"{name} ({len(archives)})" for name, archives in columns.items())]


def controls(archives, searched, options):
    rows = control_trees(HAND_WRITTEN, searched)
    seen, columns = {(archive.set, archive.category) for archive in archives}, defaultdict(list)
    for archive in find_archives(options.data, "test"):
        columns[f"{archive.set}, {'seen' if (archive.set, archive.category) in seen else 'unseen'}"].append(archive)
    runs = [Run(trees, seed=seed) for seed in range(SEEDS) for trees in rows.values()]
    figures = run_all(runs, archives, dict(columns), options).reshape(SEEDS, len(rows), -1)
    print_table(header_of(columns), rows_over_seeds(rows, figures))


def causes(archives, searched, options):
    unseen = [archive for archive in archives if archive.category in LEFT_OUT]
    seen = [archive for archive in archives if archive not in unseen][::5]
    variants = {
        "As in the controls": Run(),
        "A fifth of the side weight": Run(weight=Run().weight / 5),
        "Five times the side weight": Run(weight=Run().weight * 5),
        "Three times as long": Run(steps=3 * Run().steps),
        "Positions as the only input": Run(bare=True),
        "The same, with a second seed": Run(bare=True, seed=1),
        "The same, with a third": Run(bare=True, seed=2),
    }
    pairs = [(run._replace(weight=Run().weight), run._replace(trees=searched)) for run in variants.values()]
    runs, columns = list(dict.fromkeys(itertools.chain(*pairs))), {"Seen": seen, "Unseen": unseen}
    training = [archive for archive in archives if archive not in unseen + seen]
    figures = dict(zip(runs, run_all(runs, training, columns, options), strict=True))
    cells = [map("{:.1f} → {:.1f}".format, figures[plain], figures[supervised]) for plain, supervised in pairs]
    print_table(header_of(columns), ([title, *row] for title, row in zip(variants, cells, strict=True)))


def main():
    parser = supervision_parser(__doc__)
    parser.add_argument("table", choices=["controls", "causes"])
    options = parser.parse_args()
    table = controls if options.table == "controls" else causes
    table(find_archives(options.data, "train"), options.trees, options)


if __name__ == "__main__":
    main()
