"""How well `split` does on categories that it has seen, and on those that it has not.

    python benchmarks/split_quality.py --data DIR                 the bundled model, on the test shapes
    python benchmarks/split_quality.py --data DIR --work FOLDER   cross-validation, on the training shapes

FOLDER is that of `recipes/split.py`. Cross-validation divides the categories into three folds, and trains merge
networks on the samples of the other two. Prints a Markdown table of mIoU / Rand error (predicted : true parts).
"""

import argparse
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from reporting import print_table

from partwise.geometry.triangles import element_weights
from partwise.metrics import score_splits
from partwise.parallel.workers import WorkerPool
from partwise.segmentation.model import bundled_splitter

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from split import CLOUDS, MESHES, Recipe, merge_net
from split_data import find_archives, in_form
from split_training import GroundTruth

FORMS = {
    "princeton": ["mesh", "rough", "cloud", "scan"],
    "partnet": ["groups", "mesh", "oriented", "cloud", "noisy", "scan"],
}
FOLDS, FOLD_STEPS = 3, 4000


def score_splitter(splitter, archives, forms, rng, report):
    """For each archive and form: the mIoU, the Rand error and the numbers of parts, as means over the annotators."""
    rows = []
    for archive in archives:
        for form in forms.get(archive.set, []):
            case = in_form(archive.load(), form, rng)
            parts = splitter.split(case.shape)
            truth = GroundTruth.from_labels(case.truths, parts.part_of, element_weights(case.shape), len(parts.parts))
            score = score_splits(truth.tables())
            rows.append((archive, form, [100 * score.miou, 100 * score.rand_error, score.parts, score.true_parts]))
    return rows


def on_test_shapes(data, workers, rng):
    seen, tests = (
        {(archive.set, archive.category) for archive in find_archives(data, "train")},
        find_archives(data, "test"),
    )
    jobs = [partial(score_splitter, bundled_splitter(), tests[start::8], FORMS) for start in range(8)]
    for archive, form, figures in (row for job in workers.run(jobs, rng, lambda done: None) for row in job):
        yield archive.set, form, "Seen" if (archive.set, archive.category) in seen else "Unseen", figures


def category_folds(archives):
    sizes = Counter(archive.category for archive in archives if archive.set in FORMS)
    return [[category for category, _ in sizes.most_common()[start::FOLDS]] for start in range(FOLDS)]


def by_cross_validation(data, work, workers, rng):
    archives, bundled = find_archives(data, "train"), bundled_splitter()
    folds = category_folds(archives)
    recipe, nets = Recipe(archives, work, workers, lambda step, done: None), []
    for schedule in MESHES, CLOUDS:
        sets = recipe.samples(schedule, bundled.neighbour_net)
        jobs = [partial(merge_net, files, fold, FOLD_STEPS) for files in sets for fold in folds]
        trained = [joblib.load(path) for path in recipe.run(f"{schedule.name} folds", jobs)]
        nets.append([trained[start::FOLDS] for start in range(FOLDS)])

    jobs, forms = [], {"princeton": ["mesh"], "partnet": ["mesh", "cloud", "noisy", "scan"]}
    for fold, mesh_nets, cloud_nets in zip(folds, *nets, strict=True):
        splitter = replace(bundled, mesh_nets=mesh_nets, cloud_nets=cloud_nets)
        held_out = [archive for archive in archives if archive.category in fold]
        jobs += [partial(score_splitter, splitter, held_out[start::2], forms) for start in range(2)]
    for archive, form, figures in (row for job in workers.run(jobs, rng, lambda done: None) for row in job):
        yield archive.set, form, "Unseen", figures


def print_scores(scores):
    cells = defaultdict(lambda: defaultdict(list))
    for name, form, column, figures in scores:
        cells[name, form][column].append(figures)
    columns = sorted({column for row in cells.values() for column in row})
    rows = []
    for name, form in ((name, form) for name, forms in FORMS.items() for form in forms if (name, form) in cells):
        means = [np.mean(figures, axis=0) if (figures := cells[name, form][column]) else None for column in columns]
        texts = ["" if mean is None else "{:.1f} / {:.1f} ({:.0f} : {:.0f})".format(*mean) for mean in means]
        rows.append([f"{name}, {form}", *texts])
    print_table(["Shapes", *columns], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path)
    parser.add_argument("--jobs", type=int)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    with WorkerPool(options.jobs) as workers:
        if options.work:
            print_scores(by_cross_validation(options.data, options.work, workers, rng))
        else:
            print_scores(on_test_shapes(options.data, workers, rng))


if __name__ == "__main__":
    main()
