"""Examples for the labelling models, oversegmented in each of the forms in which users bring shapes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial import KDTree

from partwise.geometry.mesh import weld_and_ungroup
from partwise.geometry.reconstruction import surface_nets
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import element_weights
from partwise.labelling.dataset import PreparedExample, prepare_example, region_overlaps
from partwise.labelling.regions import oversegment_by_split
from partwise.parts import Example
from partwise.shape import Ints, Shape
from partwise.synth.scans import simulate_scan


class ExampleForms(NamedTuple):
    """Each form is "fused", "sampled", "scanned" or "remeshed", with its weight against the example as it came."""

    example: Example
    forms: Sequence[tuple[str, float]]
    seed: int


def prepare_in_forms(request: ExampleForms) -> PreparedExample:
    example, forms, seed = request
    prepared, rng = prepare_example(example, in_other_forms=False), np.random.default_rng(seed)
    for form, weight in forms:
        shape, face = _in_form(example.shape, form, rng)
        segments, part_of = oversegment_by_split(shape), example.parts.part_of[face]
        prepared.variants.extend(
            region_overlaps(segments, element_weights(shape), part_of, len(prepared.labels), weight)
        )
    return prepared


def _in_form(mesh: Shape, form: str, rng: Generator) -> tuple[Shape, Ints]:
    """The shape, and the mesh's face that each of its faces or points stands for."""
    if form == "fused":
        return weld_and_ungroup(mesh), np.arange(mesh.face_count)
    if form == "remeshed":
        return _remesh(mesh, rng)
    if form == "scanned":
        scan = simulate_scan(mesh, rng, int(rng.integers(3, 7)), 110, outliers=0)
        if len(scan.points) > 500:
            return Shape.from_points(scan.points), scan.face
    points, _, face = sample_surface(mesh, rng.choice([2048, 4096, 8192, 8192]), rng, rng.choice([0, 0, 0, 0.004]))
    return Shape.from_points(points), face


def _remesh(mesh: Shape, rng: Generator) -> tuple[Shape, Ints]:
    """One smooth surface around the whole, as a generative model or a reconstruction gives."""
    points, _, face = sample_surface(mesh, 150_000, rng)
    sides = np.ptp(points, axis=0)
    cell = max(sides.max() / 150, (sides.prod() / 150_000) ** (1 / 3))
    points = (points - points.min(axis=0)) / cell + 4
    filled = np.zeros(points.max(axis=0).astype(int) + 6, bool)
    filled[*points.round().astype(int).T] = True
    depth = ndimage.gaussian_filter(ndimage.binary_fill_holes(filled).astype(np.float32), 0.8)

    def field(positions: np.ndarray) -> np.ndarray:
        return 4 * (0.2 - ndimage.map_coordinates(depth, positions.T, order=1))

    vertices, triangles = surface_nets(field, np.zeros(3), np.array(filled.shape) - 1.0, 1.0)
    return Shape.from_arrays(vertices, triangles), face[KDTree(points).query(vertices[triangles].mean(axis=1))[1]]
