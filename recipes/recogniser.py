"""Remake the bundled recogniser, which finds a shape's category and orientation.

    python recipes/recogniser.py --data DIR

DIR is laid out as `convert_data.py` describes, with the sets `artist` and `cad`.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from furniture import OTHER, UNCLEAR, category_of
from lookalikes import TOOLS, make_lookalike
from open_data import TERMS, Model, describe, open_models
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
    "generated": {"chair": 8.5, "table": 13, "lamp": 9, "storage": 15, "vase": 7, "knife": 2.5, OTHER: 17},
    "artist": {"chair": 3.5, "table": 3, "lamp": 2, "storage": 3, "vase": 1.5, "knife": 0.2, OTHER: 15},
    "cad": {OTHER: 1},
    "assemblies": {OTHER: 1},
}
"""Of the training, about in percent."""
IDENTITY_LOG_ODDS = 0.5


class Item(NamedTuple):
    """`kind` is the category, or what a generated look-alike is, or None for a real object of no category."""

    source: str
    category: str
    kind: str | None
    descriptor: ShapeDescriptor


def shapes(artists: Sequence[Model], parts: Sequence[Model]) -> Iterator[tuple[str, str, Shape, int]]:
    """Each one's source and category, and how many variations of it to make."""
    for model in artists:
        if (category := category_of(model)) != UNCLEAR:
            is_household = model.collection.startswith("sh3d")  # These are the likeliest to be taken for furniture.
            yield "artist", category, model.shape(), 12 if category != OTHER else 4 if is_household else 1
    yield from (("cad", OTHER, model.shape(), 1) for model in parts)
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


def encode(recogniser: Recogniser, models: Sequence[Model]) -> bytes:
    generated = round(sum(GENERATED.values()), -3)
    data = f"About {generated:,} generated shapes, and {describe(models)}, whose categories are model-labelled"
    card = ModelCard("recogniser", [*CATEGORIES, "other objects"], data, TERMS)
    header, arrays = recogniser.encode()
    return encode_model(RECOGNISER, {"card": to_record(card), "recogniser": header}, arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("-o", "--output", type=Path, default=bundled_path("recogniser"))
    options = parser.parse_args()
    artists, parts = (open_models(options.data, name) for name in ("artist", "cad"))
    with WorkerPool(options.jobs) as workers, console.progress_display() as progress:
        items = [item for batch in workers.map(make_items, enumerate(shapes(artists, parts))) for item in batch]
        dataset, unoriented = make_dataset(items)
        jobs = [partial(train_orientation_net, dataset, WIDTH, STEPS)] * NETS
        nets = workers.run(jobs, np.random.default_rng(0), partial(progress, "recogniser"))
    recogniser = Recogniser(CATEGORIES, nets, "y", "z", IDENTITY_LOG_ODDS, unoriented)
    write_atomically(options.output, encode(recogniser, artists + parts))


if __name__ == "__main__":
    main()
