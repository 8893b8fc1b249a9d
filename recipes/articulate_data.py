"""The shapes that the models of `articulate` learn from, and the domains that its search is judged by.

    python recipes/articulate_data.py --data DIR -o FOLDER

Writes a folder for each of three domains, for `partwise search articulate FOLDER/*`. The categories in KEPT_OUT are
in none, so that a network from these can be scored out of domain.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from convert_data import load_examples, load_jointed, write_example

from partwise.parts import Example
from partwise.synth.mechanisms import make_arm, make_cabinet, make_carton
from partwise.synth.poses import draw_pose_change

KEPT_OUT = "oven", "faucet", "door", "window"
DATA = (
    "PartNet-Mobility shapes with their annotators' joints (Xiang et al. 2020), PartNet chairs whose parts were given "
    "joints by rule (Mo et al. 2019), and generated mechanisms"
)
TERMS = "Non-commercial research only, as PartNet's are"
_DOMAINS = {"storage": "furniture", "table": "furniture", "cabinet": "furniture", "chair": "given-joints"}


def category_of(example: Example) -> str:
    return example.origin.split("-")[0]


def jointed_examples(data: Path, split: str) -> list[Example]:
    """Those that have a joint whose move shows."""
    shapes = load_jointed(data, "partnet", split)
    return [shape for shape in shapes if len(draw_pose_change(shape, np.random.default_rng(0)).joints) > 1]


def training_examples(data: Path) -> list[Example]:
    """Real jointed shapes, chairs whose parts are given joints, and generated mechanisms."""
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    for example in training_examples(options.data):
        if category_of(example) not in KEPT_OUT:
            write_example(example, options.output / _DOMAINS.get(category_of(example), "others"))


if __name__ == "__main__":
    main()
