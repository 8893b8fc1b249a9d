"""Centre and scale a working copy, so that neither a far speck nor a wide floor decides the size of the object."""

from typing import NamedTuple, Self

import numpy as np

from partwise.errors import PartwiseError
from partwise.geometry.triangles import area_vectors, triangle_areas
from partwise.geometry.vectors import dot, norm
from partwise.shape import Floats, Ints

_BOUNDS_SAMPLES, _OUTLIER_FRACTION = 4096, 0.001
_FLOOR_AREA_RATIO = 2
"""A flat piece is a floor if it has this many times the area of all the others."""


def quantile_bounds(lows: Floats, highs: Floats, share: float) -> tuple[Floats, Floats]:
    """The box that holds all but `share` of (n, 3) lows and highs on each side, widened by half its diagonal."""
    low, high = np.quantile(lows, share, axis=0, method="lower"), np.quantile(highs, 1 - share, axis=0, method="higher")
    return low - norm(high - low) / 2, high + norm(high - low) / 2


def normalise_mesh_bounds(vertices: Floats, triangles: Ints) -> Floats:
    """The vertices, centred on `robust_mesh_bounds` with half its diagonal as the unit. Strays are moved onto it."""
    low, high = robust_mesh_bounds(vertices, triangles)
    return (vertices.clip(low, high) - (low + high) / 2) / np.linalg.norm((high - low) / 2)


def robust_mesh_bounds(vertices: Floats, triangles: Ints) -> tuple[Floats, Floats]:
    """The (3,) lowest and highest corners of the box. Faces with no area and far specks do not count."""
    corners = vertices[triangles]
    areas = triangle_areas(corners)
    sides = (corners[:, corner] - corners[:, corner - 1] for corner in range(3))
    areas *= areas > 1e-9 * np.maximum.reduce([dot(side, side) for side in sides])
    if not areas.any():
        raise PartwiseError("none of its faces has any area")
    some = corners[
        np.searchsorted(np.cumsum(areas), (np.arange(_BOUNDS_SAMPLES) + 0.5) / _BOUNDS_SAMPLES * areas.sum())
    ]
    low, high = quantile_bounds(some.min(axis=1), some.max(axis=1), _OUTLIER_FRACTION)
    is_used = np.zeros(len(vertices), bool)
    is_used[triangles[areas > 0]] = True
    # Axis by axis, since NumPy is slow along rows of three.
    for column, least, most in zip(vertices.T, low, high, strict=True):
        is_used &= (column >= least) & (column <= most)
    low, high = np.transpose([(used.min(), used.max()) for used in (column[is_used] for column in vertices.T)])
    return low, high


def shrink_floor(vertices: Floats, triangles: Ints, piece: Ints) -> Floats:
    """The vertices, with any floor shrunk in its plane to half the area of what stands on it. `piece` is (T,)."""
    vectors = area_vectors(vertices[triangles])
    areas = norm(vectors)
    floor = piece == np.bincount(piece, areas).argmax()
    own, others = areas[floor].sum(), areas[~floor].sum()
    if not 0 < _FLOOR_AREA_RATIO * others < own:
        return vertices
    normal = vectors[floor][areas[floor].argmax()] / areas[floor].max()
    uses = [np.bincount(triangles[own].ravel(), minlength=len(vertices)) > 0 for own in (floor, ~floor)]
    moved = np.flatnonzero(uses[0] & ~uses[1])
    if not moved.size or np.ptp(vertices[triangles[floor]] @ normal) > 1e-3 * np.sqrt(others):
        return vertices
    above = areas[~floor] @ vertices[triangles[~floor]].mean(axis=1) / others
    below = above - normal * dot(above - vertices[moved[0]], normal)
    shrunk = vertices.copy()
    shrunk[moved] = below + (vertices[moved] - below) * np.sqrt(others / own / 2)
    return shrunk


def normalise_mesh_rms(vertices: Floats, triangles: Ints) -> Floats:
    """The vertices, moved so that the surface has its centroid at 0 and a root-mean-square radius of 1/2."""
    corners = vertices[triangles]
    areas, sums = triangle_areas(corners), corners[:, 0] + corners[:, 1] + corners[:, 2]
    centre = areas @ sums / (3 * areas.sum())
    mean_square = areas @ (np.einsum("tcd,tcd->t", corners, corners) + dot(sums, sums)) / (12 * areas.sum())
    return (vertices - centre) / (2 * np.sqrt(mean_square - centre @ centre))


class Normalisation(NamedTuple):
    """A centre to subtract and a scale to divide by, in the input's units."""

    centre: Floats
    scale: float

    @classmethod
    def from_rms(cls, points: Floats) -> Self:
        """Moves the centroid of (N, 3) points to 0 and gives them a root-mean-square radius of 1/2."""
        centre = points.mean(axis=0)
        return cls(centre, 2 * float(np.sqrt(np.square(points - centre).sum(axis=1).mean())))

    def apply(self, points: Floats) -> Floats:
        return (points - self.centre) / self.scale


def box_centre(points: Floats) -> Floats:
    """The (..., 1, 3) centre of the bounding box of (..., N, 3) points."""
    return (points.min(axis=-2, keepdims=True) + points.max(axis=-2, keepdims=True)) / 2


def bounding_ball(points: Floats) -> tuple[Floats, Floats]:
    """The (..., 3) centre and (...) radius of the ball about the box centre that holds (..., N, 3) points."""
    centre = box_centre(points)
    return centre[..., 0, :], norm(points - centre).max(axis=-1)
