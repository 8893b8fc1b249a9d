"""NGSP's paper preset at its published sizes, with several seeds side by side. It is meant for a GPU.

    python recipes/convert_data.py --data DIR box-chairs/chair --split train --limit 40 -o examples
    python recipes/convert_data.py --data DIR box-chairs/chair --split test --limit 40 -o tests
    python benchmarks/paper_published.py examples tests --grammar chair --work FOLDER --minutes 10

All progress is kept in FOLDER, so the same command goes on after `--minutes` or a kill. Prints a Markdown table.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from keeping import Deadline, add_minutes
from reporting import mean_and_spread, print_table

import partwise


def learn(seed, options, deadline):
    if not (path := options.work / f"seed-{seed}.model").exists():
        settings = {
            "grammar": options.grammar,
            "points": options.points,
            "epochs": options.epochs,
            "jobs": options.jobs,
        }
        partwise.learn(options.examples, path, preset="paper", seed=seed, progress=deadline.check, **settings)
    return path


def score(model, options, deadline):
    """Files that are labelled already are skipped."""
    for _ in partwise.label_files(options.tests, model.with_suffix(""), model=model):
        deadline.check()
    return partwise.evaluate(model.with_suffix(""), options.tests, grammar=options.grammar)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("examples", type=Path)
    parser.add_argument("tests", type=Path)
    parser.add_argument("--grammar")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=4, help="processes for each seed (default: %(default)s)")
    parser.add_argument("--points", type=int, help="fewer, for a trial")
    parser.add_argument("--epochs", type=int)
    add_minutes(parser)
    options = parser.parse_args()
    with Deadline.after(options.minutes) as deadline, ThreadPoolExecutor(options.seeds) as threads:
        models = list(threads.map(partial(learn, options=options, deadline=deadline), range(options.seeds)))
        scores = [score(model, options, deadline) for model in models]
    columns = [100 * score.miou for score in scores], [100 * score.accuracy for score in scores]
    print_table(["mIoU", "Accuracy"], [map(mean_and_spread, columns)])


if __name__ == "__main__":
    main()
