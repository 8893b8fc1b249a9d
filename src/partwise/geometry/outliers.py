"""Far outliers: the few vertices or points that lie so far off that they would set the scale and swamp the areas.

The *core* is a ball about the median that holds most of the shape, with empty space around it. What lies far outside
it is an outlier only if nothing out there looks like real geometry: a pole, a floor, an apex or a second object.
"""

from dataclasses import replace

import numpy as np

from partwise.geometry.grouping import mean_by
from partwise.geometry.nearest import nearest
from partwise.geometry.pieces import components, first_of_each, row_ids
from partwise.geometry.spikes import directed_edges, retract_spikes
from partwise.geometry.triangles import area_vectors, areas_of, vertex_triangles
from partwise.geometry.vectors import dot, norm, squares, unit, unpacked
from partwise.shape import Bools, Floats, Ints, Shape

_GAP, _FAR, _LONGEST_POLE = 2, 4, 500
"""In radii of the core: how far the space around it is empty, where outliers begin, and how long a pole may be."""
_MOST_AREA, _MOST_POINTS = 0.02, 0.05
"""Far islands with a larger fraction of the core's area, or far clumps of its points, are other objects."""
_TALLEST_CONE, _OFF_AXIS = 200, 0.3
"""The greatest height of a cone, and the greatest offset of its apex from its axis, in radii of its base."""
_MOST_SCATTERED, _PARALLEL, _FLAT = 16, 0.01, 0.02
"""Of random vertices: their greatest number, the least angle between edges, and their least depth over width."""
_MEDIAN_SAMPLES = 20_000
_LARGEST = 1e60
"""Coordinates are clipped to this, so that squared areas do not overflow."""


def find_outliers(shape: Shape) -> Bools:
    """(V,) whether each vertex or point is a far outlier. In an ordinary shape none is, nor is any that is NaN."""
    vertices, used = shape.vertices.clip(-_LARGEST, _LARGEST), np.flatnonzero(_is_used(shape))
    # Each position counts once, since most of a scan may be (0, 0, 0).
    sample = _distinct(vertices[used[:: len(used) // _MEDIAN_SAMPLES + 1]])
    centre = np.quantile(sample, 0.5, axis=0, method="lower")
    distances = norm(vertices - centre)
    radius = distances[used].max()
    radii = _core_radii(distances[used], float(np.median(norm(sample - centre))))
    if shape.is_cloud:
        radius = next((core for core in radii if _are_few_beyond(vertices[used], distances[used], core)), radius)
    elif radii:
        triangles = vertex_triangles(replace(shape, vertices=vertices))
        found = _mesh_core(vertices - centre, triangles, radii) or _mesh_core_by_area(vertices, triangles)
        distances, radius = found or (distances, radius)
    return shape.is_finite & (distances > _FAR * radius)


def without_outliers(shape: Shape) -> Shape:
    """The same faces or points in the same order, with outliers moved onto the rest. With none, `shape` itself.

    A spike's tip goes back among its neighbours. Any other outlier goes to the nearest inlier, so that a stray face has
    no area and a stray point is a repeat.
    """
    is_outlier = find_outliers(shape)
    if not is_outlier.any():
        return shape
    source, inliers = np.arange(len(is_outlier)), np.flatnonzero(_is_used(shape) & ~is_outlier)
    source[is_outlier] = inliers[nearest_inliers(shape.vertices[inliers], shape.vertices[is_outlier])]
    moved = replace(shape, vertices=shape.vertices[source])
    if shape.is_cloud:
        return replace(moved, normals=None if shape.normals is None else shape.normals[source])
    place = row_ids(shape.vertices)
    return replace(shape, vertices=retract_spikes(moved.vertices, vertex_triangles(moved), place, is_outlier))


def nearest_inliers(inliers: Floats, outliers: Floats) -> Ints:
    """(n,) for each of (n, 3) outliers, the nearest of (N, 3) inliers to its projection onto their bounding box."""
    return nearest(inliers, outliers.clip(inliers.min(axis=0), inliers.max(axis=0)))[1]


def _is_used(shape: Shape) -> Bools:
    return shape.is_finite if shape.is_cloud else np.bincount(shape.corners, minlength=len(shape.vertices)) > 0


def _distinct(points: Floats) -> Floats:
    return points[first_of_each(row_ids(points))]


def _core_radii(distances: Floats, least: float) -> list[float]:
    """Those of (n,) distances, ascending from `least`, that have a gap beyond them and something far beyond that."""
    if not 0 < _FAR * least < distances.max():
        return []
    ascending = np.sort(np.append(distances[distances > least], least))
    radii = ascending[:-1][ascending[1:] > _GAP * ascending[:-1]]
    return [float(radius) for radius in radii if _FAR * radius < ascending[-1]]


def _are_few_beyond(points: Floats, distances: Floats, radius: float) -> bool:
    is_outside = distances > radius
    return len(_distinct(points[is_outside])) <= _MOST_POINTS * int(np.count_nonzero(~is_outside))


def _mesh_core(vertices: Floats, triangles: Ints, radii: list[float]) -> tuple[Floats, float] | None:
    """The (V,) distances from the origin, and the least of the radii that has only outliers beyond it."""
    return next(((norm(vertices), core) for core in radii if _are_outliers_beyond(vertices, triangles, core)), None)


def _mesh_core_by_area(vertices: Floats, triangles: Ints) -> tuple[Floats, float] | None:
    """Likewise about the median by area, since a tiny island may have most of the vertices."""
    if not (areas := areas_of(vertices[triangles])).any():
        return None
    vertices = vertices - np.quantile(vertices[triangles[:, 0]], 0.5, axis=0, weights=areas, method="inverted_cdf")
    distances = norm(vertices)[triangles]
    least = np.quantile(distances.max(axis=1), 0.5, weights=areas, method="inverted_cdf")
    return _mesh_core(vertices, triangles, _core_radii(distances.ravel(), float(least)))


def _are_outliers_beyond(vertices: Floats, triangles: Ints, radius: float) -> bool:
    """Whether all of a mesh that is over `radius` from the origin is spikes, lone triangles and tiny islands."""
    corners_inside = (norm(vertices) <= radius)[triangles].sum(axis=1)
    core = triangles[corners_inside == 3]
    if 2 * len(core) < np.count_nonzero(corners_inside) or not (core_area := areas_of(vertices[core]).sum()):
        return False
    corners = vertices[triangles[corners_inside < 3]].reshape(-1, 3)
    welded = row_ids(corners)
    points, outer = corners[first_of_each(welded)], welded.reshape(-1, 3)
    is_outside, edges = norm(points) > radius, directed_edges(outer)
    edges = edges[is_outside[edges[:, 0]]]
    among, inwards = edges[is_outside[edges[:, 1]]], edges[~is_outside[edges[:, 1]]]

    # A cluster is a connected set of outside vertices, and its base is their neighbours in the core.
    cluster = components(len(points), among[:, 0], among[:, 1]).astype(np.int64)
    sizes = np.bincount(cluster)
    edge_counts = np.bincount(cluster[among[:, 0]], minlength=len(sizes)) // 2
    owner, base = np.divmod(np.unique(cluster[inwards[:, 0]] * len(points) + inwards[:, 1]), len(points))
    base_sizes = np.bincount(owner, minlength=len(sizes))
    tips, covariances = _means_and_covariances(cluster, points, len(sizes))
    # The end of a pole has as many vertices as its base, and the rim of a plate is a loop.
    is_spike = (sizes < base_sizes) & (edge_counts < np.maximum(sizes, 4))
    is_spike &= ~_is_apex(tips, *_means_and_covariances(owner, points[base], len(sizes)))
    is_spike |= norm(tips) > _LONGEST_POLE * np.maximum(radius, np.sqrt(np.einsum("nii->n", covariances)))
    is_scattered = _is_scattered(points, among, cluster, covariances, radius)
    if not (is_spike | is_scattered)[base_sizes > 0].all():
        return False

    islands = outer[(is_outside & ((base_sizes == 0) & ~is_scattered)[cluster])[outer[:, 0]]]
    area = areas_of(points[islands[sizes[cluster[islands[:, 0]]] > 3]]).sum()
    return bool(area <= _MOST_AREA * core_area and (_clearances(points[islands]) > _GAP * radius).all())


def _means_and_covariances(index: Ints, points: Floats, count: int) -> tuple[Floats, Floats]:
    """(count, 3) and (count, 3, 3), of the (n, 3) points with each index."""
    means = mean_by(index, points, ones := np.ones(len(index)), count)
    return means, unpacked(mean_by(index, squares(points - means[index]), ones, count))


def _is_apex(tips: Floats, centres: Floats, covariances: Floats) -> Bools:
    """(n,) whether each tip stands squarely over the centre of its base, as on a cone or a blade."""
    variances, axes = np.linalg.eigh(covariances)
    radii, heights = np.sqrt(np.abs(variances.sum(axis=1))), tips - centres
    return (norm(np.cross(heights, axes[:, :, 0])) < _OFF_AXIS * radii) & (norm(heights) < _TALLEST_CONE * radii)


def _is_scattered(points: Floats, edges: Ints, cluster: Ints, covariances: Floats, radius: float) -> Bools:
    """(clusters,) whether each is a few random vertices, as in a corrupt file: wide, deep, with no parallel edges."""
    edges = edges[edges[:, 0] < edges[:, 1]]
    owner, directions = cluster[edges[:, 0]], squares(unit(points[edges[:, 1]] - points[edges[:, 0]]))
    bearing = row_ids(np.column_stack([owner, np.round(directions / _PARALLEL).astype(np.int64)]))
    has_parallels = np.bincount(owner, np.bincount(bearing)[bearing] > 1, len(covariances)) > 0
    least, _, most = np.linalg.eigvalsh(covariances).T
    is_wide_and_deep = (most > radius**2) & (least > _FLAT**2 * most)
    return (np.bincount(cluster) <= _MOST_SCATTERED) & is_wide_and_deep & ~has_parallels


def _clearances(triangles: Floats) -> Floats:
    """(T,) a lower bound on each of (T, 3, 3) triangles' distance from the origin: that of its box, or of its plane."""
    to_box = norm(np.clip(0, triangles.min(axis=1), triangles.max(axis=1)))
    return np.maximum(to_box, np.abs(dot(unit(area_vectors(triangles)), triangles[:, 0])))
