"""How well `fit` finds the faces of CAD parts, in each form that they come in and by each method.

    python benchmarks/fit_quality.py --data DIR [--split train] [--methods geometry]

Prints a Markdown table of mIoU / recovered. docs/results.md defines both, and the forms.
"""

import argparse
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from reporting import print_table
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

import partwise
from partwise import defaults
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import element_weights
from partwise.geometry.vectors import norm
from partwise.parallel.workers import WorkerPool
from partwise.parts import Primitive
from partwise.shape import Floats, Ints, Shape
from partwise.synth.scans import simulate_scan

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples

FORMS = "mesh", "oriented", "cloud", "noisy", "one-sided"
POINTS, NOISE, SCAN_NOISE, MIN_FRACTION = 8192, 0.006, 0.002, 0.02


class Case(NamedTuple):
    """`radius` is the part's. `part_of` is -1 for a scan's outliers, whose weight is 0."""

    shape: Shape
    primitives: list[Primitive]
    part_of: Ints
    weights: Floats
    radius: float


def in_form(example, form, rng):
    """The example as a mesh or as one of the kinds of cloud, in a random orientation."""
    rotation, mesh = Rotation.random(random_state=rng), example.shape
    radius = norm(mesh.vertices - (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2).max()
    mesh = replace(mesh, vertices=rotation.apply(mesh.vertices))
    primitives = [
        replace(true, **{name: rotation.apply(value) for name in ("point", "axis") if (value := getattr(true, name))})
        for true in (part.primitive for part in example.parts.parts)
    ]
    if form == "mesh":
        return Case(mesh, primitives, example.parts.part_of, element_weights(mesh), radius)
    if form == "one-sided":
        points, normals, face = simulate_scan(mesh, rng, 1, 256, SCAN_NOISE)
    else:
        points, normals, face = sample_surface(mesh, POINTS, rng, NOISE * (form == "noisy"))
    cloud = Shape.from_points(points, normals if form == "oriented" else None)
    return Case(cloud, primitives, example.parts.part_of[face], 1.0 * (face >= 0), radius)


def matches(case, part_of):
    """Each true surface that counts, its match among the predicted parts or None, and their IoU."""
    shared = np.zeros((len(case.primitives), part_of.max() + 1))
    np.add.at(shared, (case.part_of, part_of), case.weights / case.weights.sum())
    rows = np.flatnonzero(shared.sum(axis=1) > MIN_FRACTION * case.shape.is_cloud)
    ious = shared[rows] / (shared[rows].sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared[rows])
    pairs = {row: (column, ious[row, column]) for row, column in zip(*linear_sum_assignment(-ious), strict=True)}
    found = [(case.primitives[true], *pairs.get(row, (None, 0.0))) for row, true in enumerate(rows)]
    return [(true, match, iou) for true, match, iou in found if true.is_surface]


def is_recovered(true, found, radius):
    if found.type != true.type:
        return False
    offset = np.subtract(true.point, found.point)
    if true.type != "sphere" and abs(np.dot(true.axis, found.axis)) < np.cos(np.radians(2)):
        return False
    if true.type == "plane":
        return abs(offset @ found.axis) < 0.01 * radius
    error = norm(np.cross(offset, found.axis) if true.type in ("cylinder", "cone") else offset) / radius
    if true.type == "cone":
        return error < 0.02 and abs(found.half_angle - true.half_angle) < np.radians(2)
    return error < 0.01 and abs(found.radius / true.radius - 1) < 0.02


def evaluate(examples, form, method, rng, report):
    """For each part that has a surface that counts: its mIoU, and the fraction of its surfaces that are recovered."""
    figures = []
    for number, example in examples:
        case = in_form(example, form, np.random.default_rng(number))
        parts = partwise.fit(case.shape, method=method)
        rows = [
            (iou, iou >= 0.5 and is_recovered(true, parts.parts[match].primitive, case.radius))
            for true, match, iou in matches(case, parts.part_of)
        ]
        figures += [np.mean(rows, axis=0)] if rows else []
    return figures


def table_cell(examples, form, method, workers):
    jobs = [partial(evaluate, examples[start::4], form, method) for start in range(4)]
    figures = [row for rows in workers.run(jobs, np.random.default_rng(0), lambda done: None) for row in rows]
    return "{:.1f} / {:.1f}".format(*100 * np.mean(figures, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", default="test")
    parser.add_argument("--every", metavar="N", type=int, default=1, help="take only each Nth part")
    parser.add_argument("--methods", nargs="+", choices=defaults.GEOMETRIC_METHODS, default=defaults.GEOMETRIC_METHODS)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    examples = list(enumerate(load_examples(options.data, "cad", options.split)))[:: options.every]
    with WorkerPool(options.jobs) as workers:
        cell = partial(table_cell, examples, workers=workers)
        rows = ([form, *(cell(form, method) for method in options.methods)] for form in options.forms)
        print_table([f"{len(examples)} parts", *options.methods], rows)


if __name__ == "__main__":
    main()
