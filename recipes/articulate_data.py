"""The shapes that the models of `articulate` learn from, and the domains that its search is judged by.

    python recipes/articulate_data.py --data DIR -o FOLDER

Writes a folder for each of three domains, for `partwise search articulate FOLDER/*`. The categories in KEPT_OUT are
in none, so that a network from these can be scored out of domain.
"""

import argparse
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from convert_data import load_examples, load_jointed, write_example
from furniture import category_of as furniture_category
from open_data import Model, describe, open_models
from scipy.spatial import KDTree

from partwise.geometry.grouping import mean_by
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import face_areas
from partwise.parts import Example, Part, Parts, Source
from partwise.shape import Shape
from partwise.synth.mechanisms import make_arm, make_cabinet, make_carton
from partwise.synth.poses import draw_pose_change

KEPT_OUT = "oven", "faucet", "door", "window"
MIN_LINK_FRACTION = 0.025
GENERATED = {make_cabinet: (200, 0.3), make_carton: (30, 0.05), make_arm: (30, 0.06)}
"""How many of each, and their fraction of the training."""
WITH_HINGES, WITHOUT = 0.3, 0.29
"""The fractions of artists' models that do or do not have something that opens, by their titles and groups' names."""
_OPENING = re.compile(r"door|drawer|\blid|hinge|opening|laptop|scissors|plier|stapler|oven|fridge|window|toilet|faucet")
_DOMAINS = {"storage": "furniture", "table": "furniture", "cabinet": "furniture", "chair": "given-joints"}


def category_of(example: Example) -> str:
    return example.origin.split("-")[0]


def jointed_examples(data: Path, split: str) -> list[Example]:
    """Those that have a joint whose move shows."""
    shapes = load_jointed(data, "partnet", split)
    return [shape for shape in shapes if len(draw_pose_change(shape, np.random.default_rng(0)).joints) > 1]


def open_examples(data: Path) -> tuple[list[Example], str]:
    """What the bundled models learn from, and its description: artists' models, and generated mechanisms."""
    models = [model for model in open_models(data, "artist") if not model.is_skinned]
    usable = {model: example for model in models if (example := with_links(model.shape()))}
    examples = []
    for opens, fraction in (True, WITH_HINGES), (False, WITHOUT):
        chosen = [example for model, example in usable.items() if _opens(model) == opens]
        examples += [replace(example, weight=fraction / len(chosen)) for example in chosen]
    for make, (count, fraction) in GENERATED.items():
        examples += [replace(make(1000 + seed), weight=fraction / count) for seed in range(count)]
    generated = len(examples) - len(usable)
    return examples, f"{generated} generated mechanisms, and {describe(list(usable))}, whose pieces got joints by rule"


def _opens(model: Model) -> bool:
    words = " ".join([model.title, *model.arrays()["group_name"]]).lower()
    return furniture_category(model) == "storage" or bool(_OPENING.search(words))


def with_links(shape: Shape) -> Example | None:
    """Its large pieces as parts, each with the small ones nearest to it, such as handles. None if nothing can move."""
    piece, areas = shape.groups.of_face, face_areas(shape)
    is_large = np.bincount(piece, areas) > MIN_LINK_FRACTION * areas.sum()
    if np.bincount(piece, areas)[is_large].sum() < 0.6 * areas.sum() or is_large.sum() < 2:
        return None
    points, _, face = sample_surface(shape, 4000, np.random.default_rng(0))
    points, owner = points[is_large[piece[face]]], piece[face][is_large[piece[face]]]
    centres = shape.vertices[shape.corners].reshape(-1, 3, 3).mean(axis=1)
    nearest = owner[KDTree(points).query(mean_by(piece, centres, areas, len(is_large)))[1]]
    part_of = np.unique(np.where(is_large[piece], piece, nearest[piece]), return_inverse=True)[1]
    example = Example(shape, Parts((Part(),) * (part_of.max() + 1), part_of, Source.from_shape(shape)), "artist")
    return example if len(draw_pose_change(example, np.random.default_rng(0)).joints) > 1 else None


def training_examples(data: Path) -> list[Example]:
    """For searches and benchmarks only: PartNet's jointed shapes, its chairs, and generated mechanisms."""
    chairs = [
        replace(chair, origin=f"chair-{chair.origin}", weight=0.6)
        for folder in ("partnet/chair", "box-chairs/chair")
        for chair in list(load_examples(data, folder, "train"))[:13]
    ]
    generated = [
        *map(make_cabinet, range(1000, 1040)),
        *map(make_carton, range(1000, 1008)),
        *map(make_arm, range(1000, 1012)),
    ]
    return [*jointed_examples(data, "train"), *chairs, *(replace(shape, weight=0.5) for shape in generated)]


def search_domains(data: Path) -> dict[str, list[Example]]:
    domains = defaultdict(list)
    for example in training_examples(data):
        if category_of(example) not in KEPT_OUT:
            domains[_DOMAINS.get(category_of(example), "others")].append(example)
    return domains


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    for name, examples in search_domains(options.data).items():
        for example in examples:
            write_example(example, options.output / name)


if __name__ == "__main__":
    main()
