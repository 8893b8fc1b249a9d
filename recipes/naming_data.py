"""Examples for the naming models, cut into regions in each of the forms in which users bring shapes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial import KDTree

from partwise.geometry.mesh import fuse_mesh
from partwise.geometry.reconstruction import surface_nets
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import element_weights
from partwise.labelling.dataset import PreparedExample, RegionOverlap, prepare_example
from partwise.labelling.regions import oversegment_by_split
from partwise.parts import Example
from partwise.shape import Ints, Shape
from partwise.synth.scans import simulate_scan


class Lesson(NamedTuple):
    """Each form is "fused", "sampled", "scanned" or "remeshed", with its odds against the example as it came."""

    example: Example
    forms: Sequence[tuple[str, float]]
    seed: int


def cut_in_forms(lesson: Lesson) -> PreparedExample:
    example, forms, seed = lesson
    cut, rng = prepare_example(example, in_other_forms=False), np.random.default_rng(seed)
    for form, odds in forms:
        shape, face = _in_form(example.shape, form, rng)
        cutting = oversegment_by_split(shape)
        overlap = RegionOverlap.of(element_weights(shape), cutting, example.parts.part_of[face], len(cut.labels))
        cut.variants.extend(overlap.at_levels(cutting.levels, odds))
    return cut


def _in_form(mesh: Shape, form: str, rng: Generator) -> tuple[Shape, Ints]:
    """The shape, and the mesh's face that each of its faces or points stands for."""
    if form == "fused":
        return fuse_mesh(mesh), np.arange(mesh.face_count)
    if form == "remeshed":
        return _remeshed(mesh, rng)
    if (
        form == "scanned"
        and len((seen := simulate_scan(mesh, rng, int(rng.integers(3, 7)), 110, outliers=0)).points) > 500
    ):
        return Shape.from_points(seen.points), seen.face
    points, _, face = sample_surface(mesh, rng.choice([2048, 4096, 8192, 8192]), rng, rng.choice([0, 0, 0, 0.004]))
    return Shape.from_points(points), face


def _remeshed(mesh: Shape, rng: Generator) -> tuple[Shape, Ints]:
    """One smooth skin over the whole, as a generative model or a reconstruction gives."""
    points, _, face = sample_surface(mesh, 150_000, rng)
    sides = np.ptp(points, axis=0)
    cell = max(sides.max() / 150, (sides.prod() / 150_000) ** (1 / 3))
    points = (points - points.min(axis=0)) / cell + 4
    filled = np.zeros(points.max(axis=0).astype(int) + 6, bool)
    filled[*points.round().astype(int).T] = True
    depth = ndimage.gaussian_filter(ndimage.binary_fill_holes(filled).astype(np.float32), 0.8)

    def field(places: np.ndarray) -> np.ndarray:
        return 4 * (0.2 - ndimage.map_coordinates(depth, places.T, order=1))

    vertices, triangles = surface_nets(field, np.zeros(3), np.array(filled.shape) - 1.0, 1.0)
    return Shape.from_arrays(vertices, triangles), face[KDTree(points).query(vertices[triangles].mean(axis=1))[1]]
