"""How often `label` finds the category and the up axis of real objects, and calls the others unknown.

    python benchmarks/recognition.py --data DIR

It takes the `artist` models by authors whom the recogniser never saw, and the files under DIR/wild.
Prints a Markdown table, and the misses.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from reporting import print_table
from scipy.spatial.transform import Rotation

from partwise.axes import AxisHints, axis_vector
from partwise.geometry.sampling import sample_surface
from partwise.io.loading import SHAPE_SUFFIXES, read_shape
from partwise.labelling.inference import MIN_CATEGORY_PROBABILITY, classify_shape
from partwise.shape import Shape
from partwise.synth.scans import simulate_scan

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from furniture import OTHER, UNCLEAR, category_of
from open_data import list_models

WILD_WORDS = {"stool": "chair", "cabinet": "storage"} | {
    word: word for word in ("chair", "table", "lamp", "vase", "knife")
}
"""A wild file's path says what it is."""
WILD_Z_UP = "manifoldplus", "freecad_library", "aws_small_house", "pcl_data"
FORMS = "as saved", "as 8,192 points", "as a simulated scan, at any heading", "turned any way"


def furniture_in_form(shape, form, rng):
    """The shape, and its up axis."""
    heading = rng.uniform(0, 360) if "heading" in form else 90 * rng.integers(4)
    rotation = Rotation.from_euler("yx", [heading, 90 * rng.integers(2)], degrees=True)
    rotation = Rotation.random(rng=rng) if "any way" in form else rotation
    shape = replace(shape, vertices=rotation.apply(shape.vertices))
    if "points" in form:
        shape = Shape.from_points(sample_surface(shape, 8192, rng).points)
    elif "scan" in form:
        shape = Shape.from_points(simulate_scan(shape, rng, 5, 160).points)
    return shape, rotation.apply([0, 1, 0])


def wild_cases(folder):
    for path in sorted(path for path in folder.rglob("*") if path.suffix.lower() in SHAPE_SUFFIXES):
        name = path.relative_to(folder)
        category = next((kind for word, kind in WILD_WORDS.items() if word in str(name).lower()), OTHER)
        yield str(name), category, read_shape(path), axis_vector("z" if name.parts[0] in WILD_Z_UP else "y")


def evaluate(title, cases):
    """One row of the table. The misses go to standard error."""
    known, others, misses = [], [], []
    for name, category, shape, up in cases:
        kind, probability, rotation = classify_shape(shape, AxisHints())
        found = kind if probability >= MIN_CATEGORY_PROBABILITY else OTHER
        is_right = found == category and (category in (OTHER, "knife") or rotation[1] @ up > np.cos(np.radians(10)))
        (others if category == OTHER else known).append(is_right)
        misses += [f"{name}: {category} as {found if found != category else 'askew'}"] * (not is_right)
    print(*misses, sep="\n", file=sys.stderr)
    return title, *(f"{sum(hits)} of {len(hits)} ({np.mean(hits):.0%})" for hits in (known, others))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    models = list_models(options.data, "artist", "val", "test")
    kept = [(category_of(model), model.shape()) for model in models if category_of(model) != UNCLEAR]
    rows = [evaluate("Wild files", wild_cases(options.data / "wild"))]
    for form in FORMS:
        rows.append(
            evaluate(f"Artists' models, {form}", ((s.name, kind, *furniture_in_form(s, form, rng)) for kind, s in kept))
        )
    print_table(["Objects", "Category and up axis right", "Others called unknown"], rows)


if __name__ == "__main__":
    main()
