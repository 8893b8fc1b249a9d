"""Remake the bundled point network of `partwise articulate --method network`.

    python recipes/articulate_network.py --data DIR

DIR is laid out as `convert_data.py` describes, with the set `artist`. TREES are what `partwise search articulate`
chose in the run that docs/results.md describes.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from articulate_data import open_examples
from open_data import TERMS

import partwise
from partwise.autogpart.network import encode_network
from partwise.cli import console
from partwise.geometry.sampling import stratified_indices
from partwise.io.writing import write_atomically
from partwise.nn.store import bundled_path

TREES = (
    "mean(centre(P + N) - orth(sum(double(P) - square(P * N))))",
    "svd(cross(double(sum(negate(cross(P, N)) - square(N))), square(cross(P, N))))",
)
PRESET = partwise.Preset(backbone="pointnet++", size="small", rate=3e-3, training=4500, train_views=700)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("-o", "--output", type=Path, default=bundled_path("articulate-network"))
    options = parser.parse_args()

    examples, data = open_examples(options.data)
    counts = Counter(
        stratified_indices(np.array([example.weight for example in examples]), PRESET.train_views).tolist()
    )
    drawn = [replace(examples[index], weight=count) for index, count in counts.items()]
    settings = {"supervise": TREES, "preset": PRESET, "jobs": options.jobs}
    with console.progress_display() as progress:
        network = partwise.train("articulate", drawn, progress=progress, **settings)
    network.card = replace(network.card, name="articulate-network", data=data, terms=TERMS)
    write_atomically(options.output, encode_network(network))


if __name__ == "__main__":
    main()
