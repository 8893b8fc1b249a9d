"""Remake the bundled recogniser, which finds a shape's category and orientation.

    python recipes/recogniser.py --data DIR [--furniture DIR]

The first DIR is laid out as `convert_data.py` describes, and the second holds the .sh3f files of
`sweethome3d-furniture`. Test shapes and the furniture that is kept aside are never read.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from convert_data import load_shapes
from furniture import CREDIT, INSTALLED, OTHER, UNCLEAR, load_furniture
from lookalikes import TOOLS, make_lookalike
from recogniser_data import augmented_descriptor

from partwise.cli import console
from partwise.defaults import CATEGORIES
from partwise.io.writing import write_atomically
from partwise.labelling.orientation import Recogniser, ShapeDescriptor
from partwise.labelling.orientation_training import OrientationDataset, train_orientation_net
from partwise.nn.store import RECOGNISER, ModelCard, bundled_path, encode_model, to_record
from partwise.parallel.workers import WorkerPool
from partwise.parts import Example
from partwise.shape import Shape
from partwise.synth.assemblies import make_assembly
from partwise.synth.categories import GENERATORS

NETS, WIDTH, STEPS = 6, 64, 3000
SPARE_KINDS = 6
"""Outputs for real objects that are like no generated one."""
FIRST_SEED = 10_000
GENERATED = {"chair": 1100, "table": 2400, "lamp": 1500, "storage": 2400, "vase": 1400, "knife": 350, OTHER: 3800}
ASSEMBLIES = 400
PERCENTAGES = {
    "generated": {"chair": 7, "table": 13, "lamp": 9, "storage": 15, "vase": 7, "knife": 2.5, OTHER: 18},
    "furniture": {"chair": 2, "table": 2, "lamp": 1.5, "storage": 2, "vase": 1.5, "knife": 0.1, OTHER: 11},
    "partnet": {"chair": 0.7, "table": 1.5, "storage": 2, OTHER: 4},
    "box-chairs": {"chair": 2.5},
    "princeton": {OTHER: 1},
    "cad": {OTHER: 1},
    "assemblies": {OTHER: 1.5},
}
"""Of the training, about in percent."""
IDENTITY_LOG_ODDS = 0.5


class Item(NamedTuple):
    """`kind` is the category, or what a generated look-alike is, or None for a real object of no category."""

    source: str
    category: str
    kind: str | None
    descriptor: ShapeDescriptor


def shapes(data: Path, furniture: Path) -> Iterator[tuple[str, str, Shape, int]]:
    """Each one's source and category, and how many variations of it to make."""
    for category, shape in load_furniture(furniture, kept_aside=False):
        if category != UNCLEAR:
            yield "furniture", category, shape, 4 if category == OTHER else 10
    for category, shape in load_shapes(data, "partnet", "train"):
        yield ("partnet", category, shape, 12) if category in CATEGORIES else ("partnet", OTHER, shape, 3)
    yield from (("box-chairs", "chair", shape, 1) for _, shape in load_shapes(data, "box-chairs", "train"))
    for source, step in ("princeton", 1), ("cad", 3):
        others = [shape for category, shape in load_shapes(data, source, "train") if category not in CATEGORIES]
        yield from ((source, OTHER, shape, 1) for shape in others[::step])
    yield from (("assemblies", OTHER, make_assembly(FIRST_SEED + seed, 32)[0], 1) for seed in range(ASSEMBLIES))
    yield from (("generated", OTHER, make_lookalike(FIRST_SEED + number), 1) for number in range(GENERATED[OTHER]))
    for category, generate in GENERATORS.items():
        examples = map(generate, range(FIRST_SEED, FIRST_SEED + GENERATED[category]))
        yield from (("generated", category, item.shape, 1) for item in examples if not _passes_for_a_table(item))


def _passes_for_a_table(example: Example) -> bool:
    """A bedside chest, or a small cabinet on feet under a counter. PartNet mostly calls those tables."""
    words = {part.label.rpartition("/")[2] for part in example.parts.parts}
    width, height, _ = np.ptp(example.shape.vertices, axis=0)
    has_top_and_base = "countertop" in words or ("top_panel" in words and words & {"foot_base", "panel_base"})
    is_bedside = width < 0.75 and height < 0.8 and "drawer_front" in words and has_top_and_base
    return bool(is_bedside or (words >= {"countertop", "foot_base"} and height < 1.1 and width < 1.3))


def make_items(numbered: tuple[int, tuple[str, str, Shape, int]]) -> list[Item]:
    seed, (source, category, shape, count) = numbered
    kind = category if category != OTHER else shape.name.rpartition("-")[0] if source == "generated" else None
    rng = np.random.default_rng(seed)
    return [Item(source, category, kind, augmented_descriptor(shape, rng)) for _ in range(count)]


def make_dataset(items: Sequence[Item]) -> tuple[OrientationDataset, list[int]]:
    """And the outputs of things that lie any way up."""
    kinds = [*CATEGORIES, *sorted({item.kind for item in items if item.kind} - set(CATEGORIES)), *[""] * SPARE_KINDS]
    is_other = ~np.isin(kinds, CATEGORIES)
    counts = Counter(item[:2] for item in items)
    dataset = OrientationDataset(
        descriptors=[item.descriptor for item in items],
        categories=np.array([np.equal(kinds, item.kind) if item.kind else is_other for item in items]),
        weights=np.array([PERCENTAGES[item.source][item.category] / counts[item[:2]] for item in items]),
        is_upright=np.array([item.kind is not None for item in items]),
        mirrors=True,
    )
    return dataset, [index for index, kind in enumerate(kinds) if kind == "knife" or kind in TOOLS]


def encode(recogniser: Recogniser) -> bytes:
    data = (
        f"About {round(sum(GENERATED.values()), -3):,} generated shapes; PartNet's (Mo et al. 2019); the Princeton "
        f"benchmark's (Chen et al. 2009); open-hardware parts; and, with model-labelled categories, {CREDIT}"
    )
    card = ModelCard(
        "recogniser", [*CATEGORIES, "other objects"], data, "Non-commercial research only, as PartNet's are"
    )
    header, arrays = recogniser.encode()
    return encode_model(RECOGNISER, {"card": to_record(card), "recogniser": header}, arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--furniture", type=Path, default=INSTALLED)
    parser.add_argument("-o", "--output", type=Path, default=bundled_path("recogniser"))
    options = parser.parse_args()
    with WorkerPool() as workers, console.progress_display() as progress:
        items = [
            item
            for batch in workers.map(make_items, enumerate(shapes(options.data, options.furniture)))
            for item in batch
        ]
        dataset, unoriented = make_dataset(items)
        jobs = [partial(train_orientation_net, dataset, WIDTH, STEPS)] * NETS
        nets = workers.run(jobs, np.random.default_rng(0), partial(progress, "recogniser"))
    write_atomically(options.output, encode(Recogniser(CATEGORIES, nets, "y", "z", IDENTITY_LOG_ODDS, unoriented)))


if __name__ == "__main__":
    main()
