"""One closed surface around a mesh, as a generative model or a reconstruction gives, to train on."""

import math

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from partwise.geometry.grouping import mean_by, sum_by
from partwise.geometry.jit import axpy3, cross3, dot3, get_row3, jit_cached, jit_inline, sub3, unit3
from partwise.geometry.reconstruction import grid_surface_nets
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import unit
from partwise.shape import Bools, Floats, Ints, Shape, Vector

_BAND, _MARGIN = 2.0, 3
"""In cells: how far from the mesh distances are exact, and the space around it."""
_OFFSET_RANGE = 0.55, 1.0  # In cells. With under a half, the outside would leak through a sheet.
_SWELLING_BLUR_RANGE, _SWELLING_GROWTH_RANGE = (1.2, 2.5), (1, 10)  # In cells.
_MAX_CELLS_SQUARED = 4
"""A surface of more area than this, in units of its longest side, gets larger cells."""


def remesh(mesh: Shape, cells: int, rng: Generator, views: int = 0) -> tuple[Shape, Ints]:
    """An offset surface with about `cells` quads along its longest side, and (F,) the mesh's face under each triangle.

    The offset, and how far the surface is then shrunk and smoothed, are drawn at random. Closed cavities are filled.
    With some `views`, the surface also swells into the hollows that none of them sees, as in a Poisson reconstruction.
    """
    corners, face = triangulate(mesh)
    triangles = mesh.vertices[mesh.corners[corners]]
    sides = np.ptp(triangles, axis=(0, 1))
    cell = max(sides.max(), np.sqrt(2 * sides @ np.roll(sides, 1) / _MAX_CELLS_SQUARED)) / cells
    origin = triangles.min(axis=(0, 1)) - cell * (_MARGIN + rng.random(3))
    distances = np.full((sides / cell).astype(int) + 2 * _MARGIN + 3, _BAND, np.float32)
    nearest = np.zeros(distances.shape, np.int32)
    _fill_distances((triangles - origin) / cell, distances, nearest)

    field = distances - np.float32(offset := rng.uniform(*_OFFSET_RANGE))
    if views:
        field = np.minimum(field, _swellings(_outside(field), views, rng))
        nearest = nearest[*ndimage.distance_transform_edt(distances >= _BAND, None, False, return_indices=True)]
    vertices, faces = grid_surface_nets(np.where(_outside(field), field, -np.abs(field) - 1e-6))
    normals = unit(sum_by(faces.ravel(), np.repeat(area_vectors(vertices[faces]), 3, axis=0), len(vertices)))
    under = nearest[*np.rint((vertices - 0.3 * offset * normals)[faces].mean(axis=1)).astype(int).T]
    vertices = vertices - normals * offset * rng.choice([0, 0, 0.6])
    for _ in range(rng.choice([0, 0, 0, 1, 3])):
        centroids = np.repeat(vertices[faces].mean(axis=1), 3, axis=0)
        vertices = mean_by(faces.ravel(), centroids, np.ones(faces.size), len(vertices))
    return Shape.from_arrays(vertices * cell + origin, faces), face[under]


def _outside(field: Floats) -> Bools:
    space = ndimage.label(field > 0)[0]
    return space == space[0, 0, 0]


def _swellings(is_outside: Bools, views: int, rng: Generator) -> Floats:
    """A field in cells that is negative inside rounded lumps, one over each hollow that no view sees."""
    blur, growth = rng.uniform(*_SWELLING_BLUR_RANGE), int(rng.integers(*_SWELLING_GROWTH_RANGE))
    is_hidden = is_outside & ~_carve(is_outside, rng.normal(size=(views, 3)))
    is_deep = is_hidden & (ndimage.uniform_filter(is_hidden.astype(np.float32), 5) > 0.35)
    lumps = ndimage.binary_dilation(is_deep, iterations=growth, mask=is_outside)
    field = 4 * blur * (0.4 - ndimage.gaussian_filter(lumps.astype(np.float32), blur))
    return np.pad(field[1:-1, 1:-1, 1:-1], 1, constant_values=_BAND)


def _carve(is_empty: Bools, directions: Floats) -> Bools:
    """Space carving: the grid's nodes that parallel rays along any of (n, 3) directions reach from outside."""
    is_seen = np.zeros_like(is_empty)
    for direction in directions:
        axis = int(np.abs(direction).argmax())
        empty, seen = (np.moveaxis(grid, axis, 0)[:: int(np.sign(direction[axis]))] for grid in (is_empty, is_seen))
        slopes = np.delete(direction, axis) / abs(direction[axis])
        steps = np.diff(np.rint(np.outer(np.arange(len(empty) + 1), slopes)).astype(int), axis=0)
        rays = np.ones(empty.shape[1:], bool)
        for layer, step in enumerate(steps):
            rays = np.roll(rays, step, (0, 1)) & empty[layer]
            rays[[0, -1]] = rays[:, [0, -1]] = True
            seen[layer] |= rays
    return is_seen


@jit_cached
def _fill_distances(triangles: Floats, distances: Floats, nearest: Ints) -> None:
    """Lower each grid node's distance to that of the nearest of (T, 3, 3) triangles, and record which that is."""
    for index in range(len(triangles)):
        corners = triangles[index]
        a, b, c = get_row3(corners, 0), get_row3(corners, 1), get_row3(corners, 2)
        normal = unit3(cross3(sub3(b, a), sub3(c, a)))
        if not dot3(normal, normal) > 0.5:
            continue
        out_ab, out_bc = unit3(cross3(sub3(b, a), normal)), unit3(cross3(sub3(c, b), normal))
        out_ca = unit3(cross3(sub3(a, c), normal))
        for x in _nodes_near(a[0], b[0], c[0]):
            for y in _nodes_near(a[1], b[1], c[1]):
                for z in _nodes_near(a[2], b[2], c[2]):
                    node = float(x), float(y), float(z)
                    from_a = sub3(node, a)
                    distance = abs(dot3(from_a, normal))
                    if distance >= distances[x, y, z]:
                        continue
                    beyond = max(dot3(from_a, out_ab), dot3(sub3(node, b), out_bc), dot3(from_a, out_ca))
                    if beyond >= distances[x, y, z]:
                        continue
                    if beyond > 0:
                        distance = min(_to_segment(node, a, b), _to_segment(node, b, c), _to_segment(node, c, a))
                    if distance < distances[x, y, z]:
                        distances[x, y, z], nearest[x, y, z] = distance, index


@jit_inline
def _nodes_near(a: float, b: float, c: float) -> range:
    return range(int(min(a, b, c) - _BAND) + 1, int(max(a, b, c) + _BAND) + 1)


@jit_inline
def _to_segment(point: Vector, start: Vector, end: Vector) -> float:
    along, offset = sub3(end, start), sub3(point, start)
    offset = axpy3(offset, along, -min(max(dot3(offset, along) / dot3(along, along), 0.0), 1.0))
    return math.sqrt(dot3(offset, offset))
