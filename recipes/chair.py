"""Remake the bundled chair model.

    python recipes/chair.py --data DIR

DIR is laid out as `convert_data.py` describes, with the sets `box-chairs` and `partnet`. Test shapes are never read.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from convert_data import load_examples

import partwise
from partwise.cli import printing, reports
from partwise.files.atomic import write_atomically
from partwise.naming.model_file import encode_naming_model
from partwise.nets.store import BUNDLED
from partwise.synth.chairs import make_chair

EFFORT = 2
MESH_WEIGHT = 4
"""Modelled meshes are few, and are what users bring."""
GENERATED_SEEDS = range(1000, 1040)
"""Clear of the seeds that the demo and the tests use."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path, default=BUNDLED / "chair.safetensors")
    options = parser.parse_args()

    boxes = list(load_examples(options.data, "box-chairs/chair", "train", "val"))
    meshes = [replace(mesh, weight=MESH_WEIGHT) for mesh in load_examples(options.data, "partnet/chair", "train")]
    generated = [make_chair(seed) for seed in GENERATED_SEEDS]
    examples = [*meshes, *generated, *boxes]  # The first are also learnt fused and sampled.
    with printing.progress_display() as progress:
        model = partwise.learn(examples, grammar="chair", seed=options.seed, effort=EFFORT, progress=progress)

    card = replace(
        model.card,
        name="chair",
        data=f"{len(meshes)} chair meshes labelled by PartNet's annotators (Mo et al. 2019), {len(boxes)} more as "
        f"StructureNet's boxes, and {len(generated)} from partwise's generator",
        terms="Non-commercial research only, as PartNet's are",
    )
    write_atomically(options.output, encode_naming_model(replace(model, card=card)))
    printing.show(reports.learning_report(card, model.grammar))


if __name__ == "__main__":
    main()
