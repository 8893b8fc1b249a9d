"""Finding the floor or table that a scanned object stands on, by RANSAC."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from partwise.axes import axis_vector
from partwise.geometry.grouping import component_labels, row_ids, unique_row_indices
from partwise.geometry.normals import principal_axes
from partwise.geometry.sampling import sample_surface, subsample
from partwise.geometry.submesh import select_elements
from partwise.geometry.triangles import area_vectors
from partwise.geometry.vectors import norm, unit
from partwise.shape import Bools, FaceTable, Floats, Shape

_SAMPLES, _TRIAL_SAMPLES, _TRIALS, _REFITS = 8192, 512, 300, 4
_MIN_FLOOR_FRACTION, _MIN_OBJECT_SAMPLES = 0.25, 30
_TOLERANCES = 1e-4, 0.03
"""The least and the most that a floor may be off its plane, over the median distance from the shape's middle."""
_TOLERANCE_IN_MEDIANS = 5.5
"""Times the median residual. For Gaussian noise that is 3.7 standard deviations."""
_MAX_MEDIAN_RATIO = 0.62
"""The median residual over the 95th percentile: 0.34 for Gaussian noise, and 1 for the two sides of a board."""
_MAX_RADIUS = 3.5
"""Of a floor, over the median distance of its points from its middle."""
_BESIDE, _MAX_BRIDGE = (0.03, 0.3), 0.02
"""What is farther than this outside the floor's edge, over its width, is background if next to nothing lies between."""
_MAX_STRAYS = 0.15
"""How much of the object may be beside the floor or under it."""
_MIN_UNCOVERED, _MIN_MARGIN = 0.55, 0.08
"""The fraction of the floor that is outside the object's hull, and how far inside its edge most of the object is."""
_MIN_CEILING_COSINE = 0.9
"""A plane that faces down is a table's top, if the shape says which way is up."""
_MIN_HEIGHT, _MAX_HEIGHT = 4, 1.5
"""What is lower than this many tolerances may be noise. What is taller than this many widths is on its own base."""


class _Plane(NamedTuple):
    """The rows of `axes` are its normal, and two directions in it."""

    origin: Floats
    axes: Floats
    tolerance: float

    def heights(self, points: Floats) -> Floats:
        with np.errstate(invalid="ignore"):  # A cloud's points may be infinite.
            return (points - self.origin) @ self.axes[0]

    def project(self, points: Floats) -> Floats:
        return (points - self.origin) @ self.axes[1:].T


def separate_floor(shape: Shape) -> tuple[Shape, Bools]:
    """The shape without any floor, and (elements,) which of its faces or points are the floor's.

    A floor is a plane of no thickness that holds a quarter of the shape or more, with the rest on one side of it and
    well inside its edge. So a table's own top, a laptop's base and a mounting plate are not floors.
    """
    is_floor = _find_floor(shape)
    if is_floor.all() or not is_floor.any():
        return shape, np.zeros_like(is_floor)
    groups = shape.groups and FaceTable(shape.groups.items, shape.groups.of_face[~is_floor])
    return replace(select_elements(shape, np.flatnonzero(~is_floor)), groups=groups), is_floor


def _find_floor(shape: Shape) -> Bools:
    rng, nothing = np.random.default_rng(0), np.zeros(shape.element_count, bool)
    if shape.is_cloud:
        samples = shape.vertices[subsample(np.flatnonzero(shape.is_finite), _SAMPLES)]
        samples = samples[np.sort(unique_row_indices(samples))]  # Scanners write (0, 0, 0) for a missed ray.
    else:
        samples = sample_surface(shape, _SAMPLES, rng).points
    if not (plane := _dominant_plane(samples, rng)):
        return nothing
    heights, flat = plane.heights(samples), plane.project(samples)
    is_on = np.abs(heights) <= plane.tolerance
    radii = norm(samples - np.median(samples[is_on], axis=0))
    floor = flat[is_on & (radii <= _MAX_RADIUS * np.median(radii[is_on]))]  # A far wall may cross the plane.
    outline, width = _hull(floor), np.sqrt(12 * floor.var(axis=0).min())
    beyond = _distances_outside(outline, flat) / width
    is_over, is_beside = ~is_on & (beyond <= _BESIDE[0]), ~is_on & (beyond > _BESIDE[0]) & (beyond < _BESIDE[1])
    if np.sign(heights[is_over]).sum() < 0:
        plane, heights = plane._replace(axes=plane.axes * [[-1], [1], [1]]), -heights
    if shape.up and plane.axes[0] @ axis_vector(shape.up) < -_MIN_CEILING_COSINE:
        return nothing
    is_standing = is_over & (heights > _MIN_HEIGHT * plane.tolerance)
    is_background = (beyond >= _BESIDE[1]) & shape.is_cloud & (is_beside.sum() < _MAX_BRIDGE * is_standing.sum())
    is_stray = ~is_on & ~is_background & (~is_over | (heights < -_MIN_HEIGHT * plane.tolerance))
    if is_standing.sum() < _MIN_OBJECT_SAMPLES or is_stray.sum() > _MAX_STRAYS * is_standing.sum():
        return nothing
    is_board = (is_over & ~is_standing).sum() > _MAX_STRAYS * len(floor)
    if is_board or np.quantile(heights[is_standing], 0.95) > _MAX_HEIGHT * width:
        return nothing
    footprint, is_inside = _hull(flat[is_standing]), np.median(beyond[is_standing]) < -_MIN_MARGIN
    if not is_inside or np.mean(_distances_outside(footprint, floor) > 0) < _MIN_UNCOVERED:
        return nothing

    # Noise lifts a few points above the tolerance, but only near the object does that make them the object's.
    heights = plane.heights(shape.vertices)
    is_low = (heights <= plane.tolerance) & (heights > -_MIN_HEIGHT * plane.tolerance)
    lifted = np.flatnonzero((heights > plane.tolerance) & (heights <= _MIN_HEIGHT * plane.tolerance))
    standing = KDTree(samples[is_standing])
    reach = 2 * _MIN_HEIGHT * plane.tolerance + 4 * np.median(standing.query(standing.data, 2)[0][:, 1])
    is_low[lifted] = np.isinf(standing.query(shape.vertices[lifted], distance_upper_bound=reach)[0])
    return is_low if shape.is_cloud else _floor_faces(shape, is_low, plane, footprint)


def _dominant_plane(points: Floats, rng: np.random.Generator) -> _Plane | None:
    """The plane with the most inliers. None if it has too few, or is a thin board."""
    least, most = np.multiply(_TOLERANCES, np.median(norm(points - np.median(points, axis=0))))
    triples = points[rng.integers(len(points), size=(_TRIALS, 3))]
    normals, trial = unit(area_vectors(triples)), subsample(points, _TRIAL_SAMPLES)
    residuals = np.abs((trial - trial[0]) @ normals.T - np.einsum("td,td->t", triples[:, 0] - trial[0], normals))
    best = (np.maximum(most - residuals, 0).sum(axis=0) * normals.any(axis=1)).argmax()
    is_inlier = np.abs((points - triples[best, 0]) @ normals[best]) <= most
    for _ in range(_REFITS):
        if is_inlier.sum() < max(_MIN_FLOOR_FRACTION * len(points), _MIN_OBJECT_SAMPLES):
            return None
        origin, axes = points[is_inlier].mean(axis=0), principal_axes(points[is_inlier])
        heights = (points - origin) @ axes[0]
        median, high = np.quantile(np.abs(heights[is_inlier]), [0.5, 0.95])
        tolerance = float(np.clip(_TOLERANCE_IN_MEDIANS * median, least, 2 * most))
        is_inlier = np.abs(heights) <= tolerance
    is_board, is_line = median > max(_MAX_MEDIAN_RATIO * high, least), np.ptp(points[is_inlier] @ axes[1]) <= 4 * most
    return None if is_board or is_line else _Plane(origin, axes, tolerance)


def _hull(points: Floats) -> Floats:
    """The equations of the convex hull of (n, 2) points, which may be collinear."""
    return ConvexHull(points, qhull_options="QJ").equations


def _distances_outside(hull: Floats, points: Floats) -> Floats:
    """(n,) about how far (n, 2) points are outside a hull with these equations. It is negative inside."""
    return (points @ hull[:, :2].T + hull[:, 2]).max(axis=1)


def _floor_faces(mesh: Shape, is_low: Bools, plane: _Plane, footprint: Floats) -> Bools:
    """(F,) the faces whose vertices are all low, but for islands within the footprint, which are the object's soles."""
    is_flat = np.logical_and.reduceat(is_low[mesh.corners], mesh.face_starts[:-1])
    position = row_ids(mesh.vertices)[mesh.corners]
    first, in_flat = np.repeat(position[mesh.face_starts[:-1]], mesh.face_sizes), np.repeat(is_flat, mesh.face_sizes)
    island = component_labels(position.max() + 1, first[in_flat], position[in_flat])[position]
    spread = subsample(np.flatnonzero(in_flat), _SAMPLES)
    reach = _distances_outside(footprint, plane.project(mesh.vertices[mesh.corners[spread]]))
    return is_flat & np.isin(island[mesh.face_starts[:-1]], island[spread[reach > reach.max(initial=0) / 4]])
