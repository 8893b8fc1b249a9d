"""Remake the bundled point network of `partwise split --method network`.

    python recipes/split_network.py --data DIR

DIR is laid out as `convert_data.py` describes, with the sets `artist` and `cad`.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from open_data import TERMS, describe
from split_data import Sources

import partwise
from partwise.autogpart.network import encode_network
from partwise.cli import console
from partwise.io.writing import write_atomically
from partwise.nn.store import bundled_path
from partwise.parts import Example, Part, Parts, Source

PRESET = partwise.Preset(training=11_000, train_views=2200)
FRACTIONS = {"artist": 0.45, "characters": 0.05, "furniture": 0.3, "lookalikes": 0.05, "assemblies": 0.15}
"""Of the training clouds, each of which is of a shape drawn anew."""


def draw_examples(sources: Sources) -> list[Example]:
    rng, examples = np.random.default_rng(0), []
    for source, fraction in FRACTIONS.items():
        for _ in range(round(fraction * PRESET.train_views)):
            shape, truths, *_ = sources.draw_mesh(source, rng)
            part_of = np.unique(truths[0], return_inverse=True)[1]
            examples.append(Example(shape, Parts((Part(),) * (part_of.max() + 1), part_of, Source(source)), source))
    return examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("-o", "--output", type=Path, default=bundled_path("split-network"))
    options = parser.parse_args()

    sources = Sources.read(options.data)
    models = [model for source in FRACTIONS for model in sources.members.get(source, ())]
    examples, data = draw_examples(sources), f"Generated shapes, and {describe(models)}"
    with console.progress_display() as progress:
        network = partwise.train(
            "split", examples, method="network", preset=PRESET, jobs=options.jobs, progress=progress
        )
    network.card = replace(network.card, name="split-network", data=data, terms=TERMS)
    write_atomically(options.output, encode_network(network))


if __name__ == "__main__":
    main()
