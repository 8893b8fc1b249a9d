"""Remake the bundled labelling models, from generated shapes alone. They use the bundled `split` and encoder.

python recipes/naming.py [CATEGORY ...]
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from open_data import TERMS
from split_forms import in_forms

from partwise.axes import AxisHints
from partwise.cli import console
from partwise.geometry.triangles import element_weights
from partwise.io.labels import bundled_grammars, read_grammar
from partwise.io.writing import write_atomically
from partwise.labelling.dataset import PreparedExample, assemble_training_set, prepare_example, region_overlaps
from partwise.labelling.likelihoods import DEFAULT_TERM_WEIGHTS
from partwise.labelling.model import DEFAULT_CALIBRATION, FastModel, encode_labelling_model
from partwise.labelling.regions import oversegment_by_split
from partwise.labelling.training import train_fast_model
from partwise.nn.store import BUNDLED
from partwise.parallel.workers import WorkerPool
from partwise.synth.categories import GENERATORS
from partwise.synth.forms import Segmented


class Plan(NamedTuple):
    """How many shapes are generated, and the length of the training."""

    shapes: int
    effort: float


PLANS = {
    "chair": Plan(800, 1.7),
    "table": Plan(320, 0.7),
    "lamp": Plan(260, 0.5),
    "storage": Plan(400, 0.9),
    "vase": Plan(160, 0.3),
    "knife": Plan(160, 0.25),
}
FIRST_SEED = 100_000
"""Clear of the seeds that the demo and the tests use."""
FORMS = {"welded": 0.18, "cracked": 0.2, "united": 0.2, "remeshed": 0.14, "cloud": 0.17, "noisy": 0.04, "scan": 0.07}
FORM_WEIGHT = 2.2
"""Each shape is learnt in its pieces, and this much more often in one of FORMS. Most files have no regions to trust."""


def prepare(request: tuple[str, int]) -> PreparedExample:
    category, number = request
    example, rng = GENERATORS[category](FIRST_SEED + number), np.random.default_rng(number)
    prepared, form = prepare_example(example, in_other_forms=False), rng.choice(list(FORMS), p=list(FORMS.values()))
    shape, (part_of,), *_ = in_forms(Segmented(example.shape, example.parts.part_of[None]), form, rng)
    areas, parts = element_weights(shape) * (part_of >= 0), len(prepared.labels)
    prepared.variants.extend(region_overlaps(oversegment_by_split(shape), areas, part_of.clip(0), parts, FORM_WEIGHT))
    return prepared


def learn_category(category: str, prepared: Sequence[PreparedExample], jobs: int | None = None) -> FastModel:
    training = assemble_training_set(prepared, read_grammar(bundled_grammars()[category]), print)
    with console.progress_display() as progress:
        model = train_fast_model(training, category, AxisHints(), 0, PLANS[category].effort, jobs, progress)
    # Held-out shapes were generated ones, so what was measured on them would flatter real ones.
    card = replace(model.card, expected=None, data=f"{len(prepared)} shapes from partwise's generator", terms=TERMS)
    return replace(model, card=card, term_weights=DEFAULT_TERM_WEIGHTS, calibration=DEFAULT_CALIBRATION)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("categories", metavar="CATEGORY", nargs="*", default=list(PLANS))
    parser.add_argument("--jobs", type=int)
    parser.add_argument("-o", "--output", type=Path, default=BUNDLED, help="a folder")
    options = parser.parse_args()
    for category in options.categories:
        with WorkerPool(options.jobs) as workers:
            prepared = list(workers.map(prepare, ((category, number) for number in range(PLANS[category].shapes))))
        model = learn_category(category, prepared, options.jobs)
        write_atomically(options.output / f"{category}.safetensors", encode_labelling_model(model))


if __name__ == "__main__":
    main()
