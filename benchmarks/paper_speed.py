"""Time labelling with the default preset beside the paper's, at the sizes that it learnt at and at the published ones.

    python benchmarks/paper_speed.py --data DIR --work FOLDER [--shapes N]

FOLDER is that of `naming_rivals.py`. The networks take clouds of any size. At the published sizes they all run, but on
the proposals that the guide makes at its training size: at another it would make more varied ones, which
cost more to score. Prints a Markdown table of CPU seconds on one core, for the first test chairs upright.
"""

import sys
import time
from copy import deepcopy
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from keeping import work_parser
from reporting import print_table

import partwise
from partwise.defaults import DEFAULT_PROPOSALS
from partwise.labelling.paper.clouds import PointNetSizes
from partwise.parallel.workers import single_threaded

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples


def seconds(job, *arguments):
    start = time.process_time()
    job(*arguments)
    return time.process_time() - start


def seconds_as_published(model, shape):
    log_probs, published = model.run_guide(shape).log_probs, deepcopy(model)
    for net in (
        published.guide,
        published.region_encoder,
        published.pair_encoder,
        *published.geometry,
        *published.layout,
    ):
        net.sizes = PointNetSizes()
    return seconds(lambda: published.run_guide(shape).best(log_probs, DEFAULT_PROPOSALS))


def main():
    parser = work_parser(__doc__)
    parser.add_argument("--shapes", type=int, default=5)
    options = parser.parse_args()
    shapes = [
        example.shape for example in islice(load_examples(options.data, "box-chairs/chair", "test"), options.shapes)
    ]
    default, paper = (partwise.load_model(options.work / f"{name}-10.model") for name in ("partwise", "paper"))
    for model in default, paper:
        model.label(shapes[0], 1)  # Loads the compiled loops.

    timers = {
        "The default": lambda shape: seconds(default.label, shape, DEFAULT_PROPOSALS),
        "The default, finding the pose too": lambda shape: seconds(partwise.label, shape, default),
        f"`paper`, at {paper.guide.sizes.points:,} points": lambda shape: seconds(
            paper.label, shape, DEFAULT_PROPOSALS
        ),
        "`paper`, at the published sizes": partial(seconds_as_published, paper),
    }
    times = np.array([[timer(shape) for shape in shapes] for timer in timers.values()])
    rows = [
        [title, f"{row.mean():.3g} s", f"{row.min():.3g} to {row.max():.3g} s", f"{row.sum() / times[0].sum():,.0f}"]
        for title, row in zip(timers, times, strict=True)
    ]
    print_table(["A shape", "Mean", "Range", "Times the default"], rows)


if __name__ == "__main__":
    with single_threaded():
        main()
