"""Remake the bundled point network of `partwise split --method network`.

    python recipes/split_network.py --data DIR

DIR is laid out as `convert_data.py` describes, with the sets `princeton`, `partnet` and `box-chairs`. Test shapes are
never read. TREES are what `partwise search split` chose in the run that docs/results.md describes.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from split_data import GENERATED_SEEDS, JOINTED, TERMS, Archive, credits_of, draw_chances, find_archives

import partwise
from partwise.autogpart.network import encode_network
from partwise.cli import console
from partwise.io.writing import write_atomically
from partwise.nn.store import bundled_path
from partwise.parts import Example, Part, Parts, Source
from partwise.shape import Ints, Shape
from partwise.synth.assemblies import make_assembly

TREES = "mean(orth(P - N) + double(mean(cross(orth(cross(P, N)), orth(P - N)))))", "square(max(inverse(P)))"
PRESET = partwise.Preset(training=12_000, train_views=2000)
FRACTIONS = {"partnet": 0.58, JOINTED: 0.1, "princeton": 0.14, "box-chairs": 0.12}
"""Of the training clouds. The rest are of generated objects."""
GENERATED, PEOPLE = 80, 3


def gather_examples(archives: Sequence[Archive]) -> list[Example]:
    """Each has its category for its origin."""
    examples = []
    for name, fraction in FRACTIONS.items():
        members = [archive for archive in archives if archive.set == name]
        for archive, weight in zip(members, fraction * draw_chances(members), strict=True):
            shape, truths, _ = archive.load()
            examples += [
                _example(shape, truth, archive.category, weight / len(truths[:PEOPLE])) for truth in truths[:PEOPLE]
            ]
    weight = (1 - sum(FRACTIONS.values())) / GENERATED
    return examples + [
        _example(*make_assembly(GENERATED_SEEDS[0] + seed, 80), "generated", weight) for seed in range(GENERATED)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("-o", "--output", type=Path, default=bundled_path("split-network"))
    options = parser.parse_args()

    archives = find_archives(options.data, "train")
    with console.progress_display() as progress:
        network = partwise.train(
            "split", gather_examples(archives), supervise=TREES, preset=PRESET, jobs=options.jobs, progress=progress
        )
    network.card = replace(network.card, name="split-network", data=credits_of(archives), terms=TERMS)
    write_atomically(options.output, encode_network(network))


def _example(shape: Shape, truth: Ints, origin: str, weight: float) -> Example:
    part_of = np.unique(truth, return_inverse=True)[1]
    return Example(shape, Parts((Part(),) * (part_of.max() + 1), part_of, Source.from_shape(shape)), origin, weight)


if __name__ == "__main__":
    main()
