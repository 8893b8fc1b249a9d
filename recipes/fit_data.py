"""The parts that the point network of `fit` learns from, and the domains that its search is judged by.

    python recipes/fit_data.py --data DIR -o FOLDER

As in the AutoGPart paper, k-means++ puts the training parts into seven clusters by their mix of surface types, and two
clusters are kept out. This writes the other five to FOLDER, for `partwise search fit FOLDER`.
"""

import argparse
from collections.abc import Container, Sequence
from pathlib import Path

import numpy as np
from convert_data import load_examples, write_example

from partwise.autogpart.cross_validation import cluster_examples
from partwise.fitting.point_network import type_fractions
from partwise.parts import PRIMITIVE_TYPES, Example
from partwise.shape import Bools
from partwise.synth.machined import make_machined

CLUSTERS = 7
GENERATED = range(1000, 1300)


def training_examples(data: Path, only: Container[str] | None = None) -> list[Example]:
    """The real parts, or `only` those with these ids, and the generated ones."""
    real = [example for example in load_examples(data, "cad", "train") if only is None or example.origin in only]
    return [*real, *map(make_machined, GENERATED)]


def is_kept_out(examples: Sequence[Example], training: Sequence[Example]) -> Bools:
    """Whether each falls in one of the two clusters of the `training` parts that have the most cone and cylinder."""
    clusters = cluster_examples(np.array([*map(type_fractions, training)]), CLUSTERS)
    columns = [PRIMITIVE_TYPES.index("cone"), PRIMITIVE_TYPES.index("cylinder")]
    kept_out = clusters.cluster_centers_[:, columns].argmax(axis=0)
    return np.isin(clusters.predict(np.array([*map(type_fractions, examples)])), kept_out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    examples = training_examples(options.data)
    for example, is_out in zip(examples, is_kept_out(examples, examples), strict=True):
        if not is_out:
            write_example(example, options.output)


if __name__ == "__main__":
    main()
