"""How much `fit` calls freeform: of fish and teddy bears, where nearly all is, and of CAD parts' exact faces.

    python benchmarks/fit_freeform.py --data DIR

Prints a Markdown table of the mean fraction of the area, on test shapes.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from reporting import print_table

import partwise
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import element_weights
from partwise.shape import Shape

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples

FIGURES = "fish", "teddy"
NOISES = {"Mesh": None, "8,192 points": 0, "Noise of 0.2%": 0.002, "Noise of 0.6%": 0.006}


def freeform_fraction(example, noise):
    shape, truth = example.shape, example.parts.part_of
    if noise is not None:
        points, _, face = sample_surface(shape, 8192, np.random.default_rng(0), noise)
        shape, truth = Shape.from_points(points), truth[face]
    is_counted = np.array([part.primitive is None or part.primitive.is_surface for part in example.parts.parts])[truth]
    parts = partwise.fit(shape)
    is_freeform = np.array([not part.primitive.is_surface for part in parts.parts])[parts.part_of]
    return np.average(is_freeform, weights=element_weights(shape) * is_counted)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    figures = [shape for name in FIGURES for shape in list(load_examples(data, f"princeton/{name}", "test"))[::2]]
    sets = {"fish and teddy bears": figures, "CAD parts": list(load_examples(data, "cad", "test"))[::2]}
    rows = []
    for title, examples in sets.items():
        means = [np.mean([freeform_fraction(example, noise) for example in examples]) for noise in NOISES.values()]
        rows.append([f"{len(examples)} {title}", *(f"{mean:.1%}" for mean in means)])
    print_table(["Called freeform", *NOISES], rows)


if __name__ == "__main__":
    main()
