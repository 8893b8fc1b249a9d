"""Centring and scaling, such that neither an outlier nor a wide floor decides the size of the object."""

from typing import NamedTuple, Self

import numpy as np

from partwise.errors import PartwiseError
from partwise.geometry.sampling import stratified_indices
from partwise.geometry.transforms import make_transform
from partwise.geometry.triangles import area_vectors, triangle_areas
from partwise.geometry.vectors import bounding_ball, dot, norm
from partwise.shape import Floats, Ints

_BOUNDS_SAMPLES, _OUTLIER_FRACTION = 4096, 0.001
_MIN_RELATIVE_AREA = 1e-9  # Of a triangle, over the square of its longest edge.
_FLOOR_AREA_RATIO, _FLOOR_THICKNESS = 2, 1e-3
"""A floor has over this many times the area of the other components, and at most this fraction of their width."""


class Normalisation(NamedTuple):
    """A centre to subtract and a scale to divide by, in the input's units."""

    centre: Floats
    scale: float

    @classmethod
    def from_rms(cls, points: Floats) -> Self:
        """Moves the centroid of (N, 3) points to 0 and gives them a root-mean-square radius of 1/2."""
        centre = points.mean(axis=0)
        return cls(centre, 2 * float(np.sqrt(np.square(points - centre).sum(axis=1).mean())))

    @classmethod
    def from_mesh_rms(cls, vertices: Floats, triangles: Ints) -> Self:
        """As `from_rms`, integrated over the surface of a mesh."""
        corners = vertices[triangles]
        areas, sums = triangle_areas(corners), corners[:, 0] + corners[:, 1] + corners[:, 2]
        centre = areas @ sums / (3 * areas.sum())
        mean_square = areas @ (np.einsum("tcd,tcd->t", corners, corners) + dot(sums, sums)) / (12 * areas.sum())
        return cls(centre, 2 * float(np.sqrt(mean_square - centre @ centre)))

    @classmethod
    def from_bounds(cls, low: Floats, high: Floats) -> Self:
        """Centres the box with these (3,) corners, and takes half its diagonal as the unit, unless that is 0."""
        return cls((low + high) / 2, float(np.linalg.norm((high - low) / 2)) or 1.0)

    @classmethod
    def from_bounding_ball(cls, points: Floats) -> Self:
        """Makes the `bounding_ball` of (N, 3) points the unit ball, unless its radius is 0."""
        centre, radius = bounding_ball(points)
        return cls(centre, float(radius) or 1.0)

    @property
    def matrix(self) -> Floats:
        """The (4, 4) transform that does what `apply` does."""
        return make_transform(np.eye(3) / self.scale, -self.centre / self.scale)

    def apply(self, points: Floats) -> Floats:
        return (points - self.centre) / self.scale


def normalise_mesh_bounds(vertices: Floats, triangles: Ints) -> Floats:
    """The vertices, clipped to `robust_mesh_bounds` and centred on it, with half its diagonal as the unit."""
    low, high = robust_mesh_bounds(vertices, triangles)
    return Normalisation.from_bounds(low, high).apply(vertices.clip(low, high))


def robust_mesh_bounds(vertices: Floats, triangles: Ints) -> tuple[Floats, Floats]:
    """The (3,) lowest and highest corners of the bounding box, without degenerate faces and tiny distant ones."""
    corners = vertices[triangles]
    areas = triangle_areas(corners)
    edges = (corners[:, corner] - corners[:, corner - 1] for corner in range(3))
    areas *= areas > _MIN_RELATIVE_AREA * np.maximum.reduce([dot(edge, edge) for edge in edges])
    if not areas.any():
        raise PartwiseError("none of its faces has any area")
    sample = corners[stratified_indices(areas, _BOUNDS_SAMPLES, areas.sum())]
    low, high = quantile_bounds(sample.min(axis=1), sample.max(axis=1), _OUTLIER_FRACTION)
    is_used = np.zeros(len(vertices), bool)
    is_used[triangles[areas > 0]] = True
    for column, lowest, highest in zip(vertices.T, low, high, strict=True):  # NumPy is slow along rows of three.
        is_used &= (column >= lowest) & (column <= highest)
    low, high = np.transpose([(used.min(), used.max()) for used in (column[is_used] for column in vertices.T)])
    return low, high


def quantile_bounds(lows: Floats, highs: Floats, tail: float) -> tuple[Floats, Floats]:
    """The box from the `tail` quantile of (n, 3) lows to the opposite one of highs, widened by half its diagonal."""
    low, high = np.quantile(lows, tail, axis=0, method="lower"), np.quantile(highs, 1 - tail, axis=0, method="higher")
    return low - norm(high - low) / 2, high + norm(high - low) / 2


def shrink_floor(vertices: Floats, triangles: Ints, component: Ints) -> Floats:
    """The vertices, with any floor shrunk in its plane to half the area of what stands on it. `component` is (T,)."""
    vectors = area_vectors(vertices[triangles])
    areas = norm(vectors)
    is_floor = component == np.bincount(component, areas).argmax()
    floor_area, object_area = areas[is_floor].sum(), areas[~is_floor].sum()
    if not 0 < _FLOOR_AREA_RATIO * object_area < floor_area:
        return vertices
    normal = vectors[is_floor][areas[is_floor].argmax()] / areas[is_floor].max()
    in_floor, in_object = (np.bincount(triangles[mask].ravel(), None, len(vertices)) for mask in (is_floor, ~is_floor))
    moved = np.flatnonzero((in_floor > 0) & (in_object == 0))
    if not moved.size or np.ptp(vertices[triangles[is_floor]] @ normal) > _FLOOR_THICKNESS * np.sqrt(object_area):
        return vertices
    above = areas[~is_floor] @ vertices[triangles[~is_floor]].mean(axis=1) / object_area
    below = above - normal * dot(above - vertices[moved[0]], normal)
    shrunk = vertices.copy()
    shrunk[moved] = below + (vertices[moved] - below) * np.sqrt(object_area / floor_area / 2)
    return shrunk
