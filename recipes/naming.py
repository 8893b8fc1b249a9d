"""Remake the bundled labelling models.

    python recipes/naming.py --data DIR [CATEGORY ...]

DIR is laid out as `convert_data.py` describes, with the sets `box-chairs` and `partnet`. Test shapes are never read.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from convert_data import load_examples
from naming_data import ExampleForms, prepare_in_forms

from partwise.axes import AxisHints
from partwise.cli import console
from partwise.io.labels import bundled_grammars, read_grammar
from partwise.io.writing import write_atomically
from partwise.labelling.dataset import PreparedExample, assemble_training_set
from partwise.labelling.likelihoods import DEFAULT_TERM_WEIGHTS
from partwise.labelling.model import DEFAULT_CALIBRATION, FastModel, encode_labelling_model
from partwise.labelling.training import train_fast_model
from partwise.nn.store import BUNDLED
from partwise.parallel.workers import WorkerPool
from partwise.parts import Example
from partwise.synth.categories import GENERATORS


class Plan(NamedTuple):
    """How many shapes are generated, the fractions of the training that real meshes and boxes get, and its length."""

    generated: int
    meshes: float
    boxes: float
    effort: float


PLANS = {
    "chair": Plan(480, 0.15, 0.4, 1.7),
    "table": Plan(480, 0.25, 0, 1.3),
    "lamp": Plan(480, 0, 0, 0.8),
    "storage": Plan(384, 0.3, 0, 1.1),
    "vase": Plan(256, 0, 0, 0.4),
    "knife": Plan(192, 0, 0, 0.25),
}
FIRST_SEED = 100_000
"""Clear of the seeds that the demo and the tests use."""
FORM_WEIGHTS = {"fused": 1.0, "sampled": 0.6, "scanned": 0.2, "remeshed": 0.25}
"""How often a form is drawn, for each time that an example is drawn as it came. Most files have no regions to trust."""
MESH_FORMS = ["fused", "sampled", "sampled", "scanned", "remeshed"]
GENERATED_FORMS = ["fused"] * 7 + ["sampled"] * 5 + ["scanned"] * 2 + ["remeshed"] * 2 + ["fused"] * 6 + [None] * 10
BOX_FORMS = ["fused", "fused", "sampled"] + [None] * 5
"""A form takes about a second to segment. So each real mesh takes all of its list, and other shapes take one each."""


def examples_in_forms(data: Path, category: str) -> Iterator[ExampleForms]:
    plan = PLANS[category]
    meshes = list(load_examples(data, f"partnet/{category}", "train"))
    forms = [(form, FORM_WEIGHTS[form] / MESH_FORMS.count(form)) for form in MESH_FORMS]
    yield from (ExampleForms(replace(mesh, weight=plan.meshes / len(meshes)), forms, 0) for mesh in meshes)
    yield from _with_one_form(
        list(load_examples(data, f"box-chairs/{category}", "train", "val")), plan.boxes, BOX_FORMS
    )
    generated = [GENERATORS[category](FIRST_SEED + number) for number in range(plan.generated)]
    yield from _with_one_form(generated, 1 - plan.meshes - plan.boxes, GENERATED_FORMS)


def _with_one_form(examples: Sequence[Example], fraction: float, forms: Sequence[str | None]) -> Iterator[ExampleForms]:
    for number, example in enumerate(examples):
        form = forms[7 * number % len(forms)]
        weighted = [(form, FORM_WEIGHTS[form] * len(forms) / forms.count(form))] if form else []
        yield ExampleForms(replace(example, weight=fraction / len(examples)), weighted, number)


def learn_category(category: str, prepared: Sequence[PreparedExample], jobs: int | None = None) -> FastModel:
    plan = PLANS[category]
    training = assemble_training_set(prepared, read_grammar(bundled_grammars()[category]), print)
    with console.progress_display() as progress:
        model = train_fast_model(training, category, AxisHints(), 0, plan.effort, jobs, progress)

    data = f"{plan.generated} shapes from partwise's generator"
    if real := len(prepared) - plan.generated:
        as_boxes = ", most of them as StructureNet's boxes" if plan.boxes else ""
        data += f", and {real} labelled by PartNet's annotators (Mo et al. 2019){as_boxes}"
    terms = "Non-commercial research only, as PartNet's are" + ("" if real else ": the `split` model cut its examples")
    # Held-out shapes were mostly generated ones, so what was measured on them would flatter real ones.
    card = replace(model.card, expected=None, data=data, terms=terms)
    return replace(model, card=card, term_weights=DEFAULT_TERM_WEIGHTS, calibration=DEFAULT_CALIBRATION)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("categories", metavar="CATEGORY", nargs="*", default=list(PLANS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, default=BUNDLED)
    options = parser.parse_args()
    for category in options.categories:
        with WorkerPool() as workers:
            prepared = list(workers.map(prepare_in_forms, examples_in_forms(options.data, category)))
        write_atomically(
            options.output / f"{category}.safetensors", encode_labelling_model(learn_category(category, prepared))
        )


if __name__ == "__main__":
    main()
