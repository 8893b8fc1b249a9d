"""`articulate` against J-linkage and spectral clustering on the flow, on the same pairs of noisy clouds.

    python benchmarks/articulate_rivals.py --data DIR --work FOLDER [--plot FILE]

The pairs are those of the first row of `articulate_quality.py`. The rivals need a flow. They are given the one that
`articulate` estimates from the motions that it finds, and then the true one. For each they take the settings that do
best on pairs of training shapes. Prints a Markdown table of the mIoU. Finished runs are kept in FOLDER.
"""

import sys
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from articulate_quality import ROWS, draw_changes, draw_poses, score
from articulate_supervision import matched_iou
from keeping import kept, work_parser
from reporting import print_table, save_bars
from rivals.flow_clustering import j_linkage, segment_flow, spectral_clustering
from sklearn.model_selection import ParameterGrid

from partwise.articulation.matching import match_pair
from partwise.articulation.point_network import estimate_flow
from partwise.articulation.preprocessing import NormalisedPose, PoseSample, surfel_pair
from partwise.articulation.segmentation import bundled_articulation_model
from partwise.geometry.transforms import transform_points
from partwise.parallel.workers import single_threaded
from partwise.shape import Floats, Ints, Shape

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from articulate_data import jointed_examples

ROW, PAIRS, OURS = ROWS["usual"], {"train": 20, "test": 30}, "partwise"
RIVALS = {
    "J-linkage": (j_linkage, {"tolerance": [1e-4, 1e-2]}),
    "Spectral clustering": (spectral_clustering, {"scale": [1e-4, 1e-3], "threshold": [0.3, 0.7]}),
}
FLOW_WEIGHTS = {"flow_weight": [2, 10]}


class Pair(NamedTuple):
    """The first pose, with the true body of each of its points. `points` and each of `flows` are of its sample."""

    shape: Shape
    truth: Ints
    sample: PoseSample
    points: Floats
    flows: dict[str, Floats]


def choose_examples(data, split):
    """Each with its seed, in the order of `articulate_quality.py`."""
    examples = jointed_examples(data, split)
    shuffled = enumerate(examples[index] for index in np.random.default_rng(0).permutation(len(examples)))
    usable = ((shape, seed) for seed, shape in shuffled if draw_changes(shape, ROW, np.random.default_rng(seed)))
    return list(islice(usable, PAIRS[split]))


def make_pair(example, seed):
    rng = np.random.default_rng(seed)
    (change,) = draw_changes(example, ROW, rng)
    shapes, face, frame = draw_poses(example, [change], ROW, rng)
    samples = [PoseSample.from_shape(shape, number) for number, shape in enumerate(shapes)]
    first, _ = poses = [NormalisedPose.from_sample(sample, samples[0].radius) for sample in samples]
    estimated = estimate_flow(*surfel_pair(poses), match_pair(poses, bundled_articulation_model(), rng).motions)
    link, points = change.link_of[face], first.surfels.points
    before, after = first.normalisation @ frame @ change.link_transforms
    true = transform_points((after @ np.linalg.inv(before))[link[first.element]], points) - points
    return Pair(
        shapes[0], change.body_of[link], samples[0], points, {"estimated": estimated.displacements, "true": true}
    )


def ious_of(pairs, flow, method, settings):
    """(pairs,) in percent."""
    ious = []
    for pair in pairs:
        segments = segment_flow(pair.points, pair.flows[flow], method, **settings)
        ious.append(matched_iou(pair.truth, pair.sample.labels_to_elements(pair.shape, segments)))
    return 100 * np.array(ious)


def tune_and_test(pairs, flow, method, grid):
    """The best settings on the training pairs, and the mIoU of each test pair with them."""
    settings = max(ParameterGrid(grid), key=lambda trial: ious_of(pairs["train"], flow, method, trial).mean())
    return settings, ious_of(pairs["test"], flow, method, settings)


def prepare(data):
    """The pairs of each split, and the mIoU of `articulate` on each test pair."""
    examples = {split: choose_examples(data, split) for split in PAIRS}
    pairs = {split: [make_pair(*case) for case in chosen] for split, chosen in examples.items()}
    return pairs, np.array([score(example, ROW, seed)[0] for example, seed in examples["test"]])


@single_threaded()
def main():
    options = work_parser(__doc__, "rivals-articulate.png").parse_args()
    pairs, ours = kept(options.work / "pairs", partial(prepare, options.data))
    rows, bars = [[OURS, f"{ours.mean():.1f}", "", ""]], {OURS: [ours.mean()]}
    for flow in "estimated", "true":
        for name, (method, grid) in RIVALS.items():
            tune = partial(tune_and_test, pairs, flow, method, grid | FLOW_WEIGHTS)
            settings, ious = kept(options.work / f"{method.__name__}-{flow}", tune)
            title, error = f"{name}, {flow} flow", np.std(ious - ours, ddof=1) / len(ours) ** 0.5
            chosen = ", ".join(f"{key.replace('_', ' ')} {value:g}" for key, value in settings.items())
            rows.append([title, f"{ious.mean():.1f}", f"{np.mean(ious - ours):+.1f} ±{error:.1f}", chosen])
            bars[title] = [ious.mean()]
    print_table([f"{len(ours)} pairs", "mIoU", "Less ours, ± its standard error", "Settings"], rows)
    save_bars(options.plot, {"mIoU of the links": bars}, [OURS])


if __name__ == "__main__":
    main()
