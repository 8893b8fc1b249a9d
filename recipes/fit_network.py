"""Remake the bundled point network of `partwise fit --method network`.

    python recipes/fit_network.py --data DIR

DIR is laid out as `convert_data.py` describes, with the set `cad` and its `credits.csv`. Only its open parts are read.
TREES are what `partwise search fit` chose in the run that docs/results.md describes.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from fit_data import GENERATED, training_examples
from open_data import TERMS, describe, open_models

import partwise
from partwise.autogpart.network import encode_network
from partwise.cli import console
from partwise.io.writing import write_atomically
from partwise.nn.store import bundled_path

TREES = "inverse(svd(square(P - N) * square(P - N)))", "negate(svd(inverse(P * N) * inverse(N)))"
PRESET = partwise.Preset(backbone="pointnet++", size="small", rate=3e-3, training=10_000, train_views=1800)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("-o", "--output", type=Path, default=bundled_path("fit-network"))
    options = parser.parse_args()

    models = open_models(options.data, "cad")
    examples = training_examples(options.data, {model.path.stem for model in models})
    data = f"{len(GENERATED)} generated parts, and {describe(models)}"
    with console.progress_display() as progress:
        network = partwise.train("fit", examples, supervise=TREES, preset=PRESET, jobs=options.jobs, progress=progress)
    network.card = replace(network.card, name="fit-network", data=data, terms=TERMS)
    write_atomically(options.output, encode_network(network))


if __name__ == "__main__":
    main()
