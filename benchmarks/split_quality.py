"""How well `split` does on the test shapes, in each of the forms in which people bring them.

    python benchmarks/split_quality.py --data DIR

Prints a Markdown table of mIoU / Rand error, and the numbers of predicted and true parts.
"""

import argparse
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from archives import find_archives
from reporting import print_table

from partwise.geometry.triangles import element_weights
from partwise.metrics import score_splits
from partwise.parallel.workers import WorkerPool
from partwise.segmentation.model import bundled_splitter
from partwise.segmentation.training import GroundTruth
from partwise.synth.forms import in_form

FORMS = {
    "princeton": ["welded", "rough", "cloud", "scan"],
    "partnet": ["given", "welded", "oriented", "noisy", "scan"],
}
JOBS = 8


def score_splitter(splitter, archives, forms, rng, report):
    """For each archive and form: the mIoU, the Rand error and the numbers of parts, as means over the annotators."""
    rows = []
    for archive in archives:
        for form in forms[archive.set]:
            shape, truths, *_ = in_form(archive.load(), form, rng)
            parts = splitter.split(shape)
            truth = GroundTruth.from_labels(truths, parts.part_of, element_weights(shape), len(parts.parts))
            score = score_splits(truth.tables())
            rows.append((archive, form, [100 * score.miou, 100 * score.rand_error, score.parts, score.true_parts]))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    options, figures = parser.parse_args(), defaultdict(list)
    tests = find_archives(options.data, "test")
    jobs = [partial(score_splitter, bundled_splitter(), tests[start::JOBS], FORMS) for start in range(JOBS)]
    with WorkerPool(options.jobs) as workers:
        for rows in workers.run(jobs, np.random.default_rng(0), lambda done: None):
            for archive, form, scores in rows:
                figures[archive.set, form].append(scores)
    means = {f"{name}, {form}": np.mean(figures[name, form], axis=0) for name in FORMS for form in FORMS[name]}
    rows = (
        [title, "{:.1f} / {:.1f}".format(*mean), "{:.0f} : {:.0f}".format(*mean[2:])] for title, mean in means.items()
    )
    print_table(["Shapes", "mIoU / Rand error", "Parts, predicted : true"], rows)


if __name__ == "__main__":
    main()
