"""`fit` against its point network alone, with no auxiliary loss: masks stand for SPFN, and embeddings for HPNet.

    python benchmarks/fit_rivals.py --data DIR --work FOLDER [--plot FILE]

The networks learn each point's segment, type and normal from the same clouds, with one seed. Each of their segments
then gets one surface. Prints a Markdown table of mIoU / recovered, as `fit_quality.py` does. Finished runs are kept in
FOLDER.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from auxiliary_losses import Run, train_with_trees, untrained_network
from fit_quality import in_form, is_recovered, matches
from keeping import kept, work_parser
from reporting import print_table, save_bars

import partwise
from partwise.autogpart.training import CloudPool
from partwise.fitting.point_network import FitTask
from partwise.parallel.workers import single_threaded

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples
from fit_data import training_examples

OURS, RUN, EVERY = "partwise", Run(steps=600), 3
NETWORKS = {
    "Masks, for SPFN": ("masks", "pointnet++"),
    "Embeddings, for HPNet": ("embeddings", "pointnet++"),
    "The same on DGCNN": ("embeddings", "dgcnn"),
}
FORMS = {"Points with normals": "oriented", "Noisy points": "noisy"}


def draw_pool(network, data, folder):
    examples = training_examples(data)[::EVERY]
    return CloudPool.build(folder, network, examples, len(examples), 0, map, lambda done: None)


def trained(head, backbone, data, work):
    network = untrained_network(FitTask(), RUN.seed, head, backbone)
    pool = kept(work / f"{backbone}-pool", partial(draw_pool, network, data, work / f"{backbone}-clouds"))
    train_with_trees(network, RUN, pool, lambda done: None)
    return network


def evaluate(fit, tests, form):
    """The mIoU and the fraction of surfaces recovered, in percent, as means over the parts that have a surface."""
    figures = []
    for case in (in_form(example, form, np.random.default_rng(number)) for number, example in tests):
        parts = fit(case.shape)
        if found := matches(case, parts.part_of):
            overlapping = ((true, parts.parts[match].primitive) for true, match, iou in found if iou >= 0.5)
            recovered = sum(is_recovered(*pair, case.radius) for pair in overlapping)
            figures.append([np.mean([iou for *_, iou in found]), recovered / len(found)])
    return 100 * np.mean(figures, axis=0)


@single_threaded()
def main():
    options = work_parser(__doc__, "rivals-fit.png").parse_args()
    work, fitters = options.work, {OURS: partwise.fit}
    work.mkdir(parents=True, exist_ok=True)
    for title, (head, backbone) in NETWORKS.items():
        network = kept(work / f"{backbone}-{head}", partial(trained, head, backbone, options.data, work))
        fitters[title] = partial(partwise.fit, method="network", model=network)
    tests = list(enumerate(load_examples(options.data, "cad", "test")))[::EVERY]
    figures = {
        title: [kept(work / f"{title}, {form}", partial(evaluate, fit, tests, form)) for form in FORMS.values()]
        for title, fit in fitters.items()
    }
    rows = ([title, *("{:.1f} / {:.1f}".format(*cell) for cell in cells)] for title, cells in figures.items())
    print_table([f"{len(tests)} parts", *FORMS], rows)
    panels = {
        f"mIoU, {form.lower()}": {title: cells[column][:1] for title, cells in figures.items()}
        for column, form in enumerate(FORMS)
    }
    save_bars(options.plot, panels, [OURS])


if __name__ == "__main__":
    main()
