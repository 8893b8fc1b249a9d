"""Remake the bundled point network of `partwise articulate --method network`.

    python recipes/articulate_network.py --data DIR

DIR is laid out as `convert_data.py` describes. Test shapes are never read. TREES are what `partwise search articulate`
chose in the run that docs/results.md describes.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from articulate_data import DATA, TERMS, training_examples

import partwise
from partwise.autogpart.network import encode_network
from partwise.cli import console
from partwise.io.writing import write_atomically
from partwise.nn.store import bundled_path

TREES = (
    "mean(centre(P + N) - orth(sum(double(P) - square(P * N))))",
    "svd(cross(double(sum(negate(cross(P, N)) - square(N))), square(cross(P, N))))",
)
PRESET = partwise.Preset(training=8000, train_views=1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("-o", "--output", type=Path, default=bundled_path("articulate-network"))
    options = parser.parse_args()

    examples, settings = training_examples(options.data), {"supervise": TREES, "preset": PRESET, "jobs": options.jobs}
    with console.progress_display() as progress:
        network = partwise.train("articulate", examples, progress=progress, **settings)
    network.card = replace(network.card, name="articulate-network", data=DATA, terms=TERMS)
    write_atomically(options.output, encode_network(network))


if __name__ == "__main__":
    main()
