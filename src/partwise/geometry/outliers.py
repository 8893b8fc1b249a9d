"""Far outliers: the few vertices or points that lie so far off that they would set the scale and swamp the areas.

The *core* is a ball about the median that holds most of the shape, with empty space around it. What lies far outside
it is an outlier only if nothing out there looks like real geometry: a pole, a floor, an apex or a second object.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from partwise.geometry.grouping import component_labels, first_indices, mean_by, row_ids
from partwise.geometry.points import knn_query
from partwise.geometry.ragged import RaggedArray
from partwise.geometry.triangles import area_vectors, triangle_areas, triangle_indices
from partwise.geometry.vectors import dot, norm, packed_outer, unit, unpack_symmetric
from partwise.shape import Bools, Floats, Ints, Shape

_GAP_RADII, _OUTLIER_RADII, _MAX_POLE_RADII = 2, 4, 500
"""In radii of the core: how far the space around it is empty, where outliers begin, and how long a pole may be."""
_MAX_OUTLIER_AREA_FRACTION, _MAX_OUTLIER_POINT_FRACTION = 0.02, 0.05
"""Far islands with a larger fraction of the core's area, or far clumps of its points, are other objects."""
_MAX_CONE_HEIGHT, _MAX_APEX_OFFSET = 200, 0.3
"""The greatest height of a cone, and the greatest offset of its apex from its axis, in radii of its base."""
_MAX_SCATTERED_VERTICES, _PARALLEL_TOLERANCE, _MIN_DEPTH_RATIO = 16, 0.01, 0.02
"""Of random vertices: their greatest number, the least angle between edges, and their least depth over width."""
_MEDIAN_SAMPLES = 20_000
_MAX_COORDINATE = 1e60
"""Coordinates are clipped to this, so that squared areas do not overflow."""


def find_outliers(shape: Shape) -> Bools:
    """(V,) whether each vertex or point is a far outlier. In an ordinary shape none is, nor is any that is NaN."""
    vertices, used = shape.vertices.clip(-_MAX_COORDINATE, _MAX_COORDINATE), np.flatnonzero(_is_used(shape))
    # Each position counts once, since most of a scan may be (0, 0, 0).
    sample = _unique_points(vertices[used[:: len(used) // _MEDIAN_SAMPLES + 1]])
    centre = np.quantile(sample, 0.5, axis=0, method="lower")
    distances = norm(vertices - centre)
    radius = distances[used].max()
    radii = _core_radii(distances[used], float(np.median(norm(sample - centre))))
    if shape.is_cloud:
        radius = next((core for core in radii if _are_few_beyond(vertices[used], distances[used], core)), radius)
    elif radii:
        triangles = triangle_indices(replace(shape, vertices=vertices))
        found = _mesh_core(vertices - centre, triangles, radii) or _mesh_core_by_area(vertices, triangles)
        distances, radius = found or (distances, radius)
    return shape.is_finite & (distances > _OUTLIER_RADII * radius)


def retract_outliers(shape: Shape) -> Shape:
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
    return replace(shape, vertices=_retract_spikes(moved.vertices, triangle_indices(moved), place, is_outlier))


def nearest_inliers(inliers: Floats, outliers: Floats) -> Ints:
    """(n,) for each of (n, 3) outliers, the nearest of (N, 3) inliers to its projection onto their bounding box."""
    return knn_query(inliers, outliers.clip(inliers.min(axis=0), inliers.max(axis=0)))[1]


def _is_used(shape: Shape) -> Bools:
    return shape.is_finite if shape.is_cloud else np.bincount(shape.corners, minlength=len(shape.vertices)) > 0


def _unique_points(points: Floats) -> Floats:
    return points[first_indices(row_ids(points))]


def _core_radii(distances: Floats, least: float) -> list[float]:
    """Those of (n,) distances, ascending from `least`, that have a gap beyond them and something far beyond that."""
    if not 0 < _OUTLIER_RADII * least < distances.max():
        return []
    ascending = np.sort(np.append(distances[distances > least], least))
    radii = ascending[:-1][ascending[1:] > _GAP_RADII * ascending[:-1]]
    return [float(radius) for radius in radii if _OUTLIER_RADII * radius < ascending[-1]]


def _are_few_beyond(points: Floats, distances: Floats, radius: float) -> bool:
    is_outside = distances > radius
    return len(_unique_points(points[is_outside])) <= _MAX_OUTLIER_POINT_FRACTION * int(np.count_nonzero(~is_outside))


def _mesh_core(vertices: Floats, triangles: Ints, radii: list[float]) -> tuple[Floats, float] | None:
    """The (V,) distances from the origin, and the least of the radii that has only outliers beyond it."""
    return next(((norm(vertices), core) for core in radii if _are_outliers_beyond(vertices, triangles, core)), None)


def _mesh_core_by_area(vertices: Floats, triangles: Ints) -> tuple[Floats, float] | None:
    """Likewise about the median by area, since a tiny island may have most of the vertices."""
    if not (areas := triangle_areas(vertices[triangles])).any():
        return None
    vertices = vertices - np.quantile(vertices[triangles[:, 0]], 0.5, axis=0, weights=areas, method="inverted_cdf")
    distances = norm(vertices)[triangles]
    least = np.quantile(distances.max(axis=1), 0.5, weights=areas, method="inverted_cdf")
    return _mesh_core(vertices, triangles, _core_radii(distances.ravel(), float(least)))


def _are_outliers_beyond(vertices: Floats, triangles: Ints, radius: float) -> bool:
    """Whether all of a mesh that is over `radius` from the origin is spikes, lone triangles and tiny islands."""
    corners_inside = (norm(vertices) <= radius)[triangles].sum(axis=1)
    core = triangles[corners_inside == 3]
    if 2 * len(core) < np.count_nonzero(corners_inside) or not (core_area := triangle_areas(vertices[core]).sum()):
        return False
    corners = vertices[triangles[corners_inside < 3]].reshape(-1, 3)
    welded = row_ids(corners)
    points, outer = corners[first_indices(welded)], welded.reshape(-1, 3)
    is_outside, edges = norm(points) > radius, _directed_edges(outer)
    edges = edges[is_outside[edges[:, 0]]]
    among, inwards = edges[is_outside[edges[:, 1]]], edges[~is_outside[edges[:, 1]]]

    # A cluster is a connected set of outside vertices, and its base is their neighbours in the core.
    cluster = component_labels(len(points), among[:, 0], among[:, 1]).astype(np.int64)
    sizes = np.bincount(cluster)
    edge_counts = np.bincount(cluster[among[:, 0]], minlength=len(sizes)) // 2
    owner, base = np.divmod(np.unique(cluster[inwards[:, 0]] * len(points) + inwards[:, 1]), len(points))
    base_sizes = np.bincount(owner, minlength=len(sizes))
    tips, covariances = _means_and_covariances(cluster, points, len(sizes))
    # The end of a pole has as many vertices as its base, and the rim of a plate is a loop.
    is_spike = (sizes < base_sizes) & (edge_counts < np.maximum(sizes, 4))
    is_spike &= ~_is_apex(tips, *_means_and_covariances(owner, points[base], len(sizes)))
    is_spike |= norm(tips) > _MAX_POLE_RADII * np.maximum(radius, np.sqrt(np.einsum("nii->n", covariances)))
    is_scattered = _is_scattered(points, among, cluster, covariances, radius)
    if not (is_spike | is_scattered)[base_sizes > 0].all():
        return False

    islands = outer[(is_outside & ((base_sizes == 0) & ~is_scattered)[cluster])[outer[:, 0]]]
    area = triangle_areas(points[islands[sizes[cluster[islands[:, 0]]] > 3]]).sum()
    return bool(
        area <= _MAX_OUTLIER_AREA_FRACTION * core_area
        and (_distance_lower_bounds(points[islands]) > _GAP_RADII * radius).all()
    )


def _means_and_covariances(index: Ints, points: Floats, count: int) -> tuple[Floats, Floats]:
    """(count, 3) and (count, 3, 3), of the (n, 3) points with each index."""
    means = mean_by(index, points, ones := np.ones(len(index)), count)
    return means, unpack_symmetric(mean_by(index, packed_outer(points - means[index]), ones, count))


def _is_apex(tips: Floats, centres: Floats, covariances: Floats) -> Bools:
    """(n,) whether each tip stands squarely over the centre of its base, as on a cone or a blade."""
    variances, axes = np.linalg.eigh(covariances)
    radii, heights = np.sqrt(np.abs(variances.sum(axis=1))), tips - centres
    return (norm(np.cross(heights, axes[:, :, 0])) < _MAX_APEX_OFFSET * radii) & (
        norm(heights) < _MAX_CONE_HEIGHT * radii
    )


def _is_scattered(points: Floats, edges: Ints, cluster: Ints, covariances: Floats, radius: float) -> Bools:
    """(clusters,) whether each is a few random vertices, as in a corrupt file: wide, deep, with no parallel edges."""
    edges = edges[edges[:, 0] < edges[:, 1]]
    owner, directions = cluster[edges[:, 0]], packed_outer(unit(points[edges[:, 1]] - points[edges[:, 0]]))
    bearing = row_ids(np.column_stack([owner, np.round(directions / _PARALLEL_TOLERANCE).astype(np.int64)]))
    has_parallels = np.bincount(owner, np.bincount(bearing)[bearing] > 1, len(covariances)) > 0
    least, _, most = np.linalg.eigvalsh(covariances).T
    is_wide_and_deep = (most > radius**2) & (least > _MIN_DEPTH_RATIO**2 * most)
    return (np.bincount(cluster) <= _MAX_SCATTERED_VERTICES) & is_wide_and_deep & ~has_parallels


def _distance_lower_bounds(triangles: Floats) -> Floats:
    """(T,) a lower bound on each of (T, 3, 3) triangles' distance from the origin: that of its box, or of its plane."""
    to_box = norm(np.clip(0, triangles.min(axis=1), triangles.max(axis=1)))
    return np.maximum(to_box, np.abs(dot(unit(area_vectors(triangles)), triangles[:, 0])))


# MERGED: Estimate where a mesh's outlying vertices belong, from the vertices that they are joined to.

_MAX_VALENCE = 64
_PREDICTION_TOLERANCE = 1e-3
"""Predictions agree within this fraction of the distance to the tip's neighbours."""


def _retract_spikes(vertices: Floats, triangles: Ints, place: Ints, is_outlier: Bools) -> Floats:
    """The (V, 3) vertices with each spike's tip back among its neighbours, and each island of outliers at one point.

    `place` is (V,) ids from 0, equal for vertices that had equal coordinates in the file.
    """
    edges = _directed_edges(triangles[is_outlier[triangles].any(axis=1)])
    edges = edges[is_outlier[edges[:, 0]]]
    among, inwards = edges[is_outlier[edges[:, 1]]], edges[~is_outlier[edges[:, 1]]]
    count, vertices = len(vertices), vertices.copy()
    tips, tip = np.unique(inwards[:, 0], return_inverse=True)
    vertices[tips] = mean_by(tip, vertices[inwards[:, 1]], np.ones(len(tip)), len(tips))

    # Weld triangle soup. Tips that a tool set to one value are copies of one vertex only if they share an edge too.
    spoke = row_ids(place[inwards])
    copy = component_labels(count, inwards[:, 0], inwards[first_indices(spoke)[spoke], 0])
    welded = np.where(is_outlier, first_indices(copy)[copy], first_indices(place)[place])
    predicted, positions = _parallelogram_predictions(vertices, welded[triangles], is_outlier)
    copies = np.flatnonzero(np.isin(welded, predicted))
    vertices[copies] = positions[np.searchsorted(predicted, welded[copies])]

    # An outlier with no inlier beside it follows the tip that is fewest edges away, or else its island's first vertex.
    island = component_labels(count, among[:, 0], among[:, 1])
    graph = coo_array((np.ones(len(among)), tuple(among.T.astype(np.int32))), shape=(count, count))
    nearest_tip = dijkstra(graph, indices=tips, return_predecessors=True, min_only=True)[2]
    return vertices[np.where(nearest_tip < 0, first_indices(island)[island], nearest_tip)]


def _directed_edges(triangles: Ints) -> Ints:
    """(E, 2) each edge between two vertices of (T, 3) triangles, once in each direction."""
    pairs = triangles[:, [0, 1, 1, 0, 1, 2, 2, 1, 2, 0, 0, 2]].reshape(-1, 2)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return pairs[first_indices(row_ids(pairs))]


def _parallelogram_predictions(vertices: Floats, triangles: Ints, is_outlier: Bools) -> tuple[Ints, Floats]:
    """The (n,) ascending outliers on whose position two or more parallelograms agree, and those (n, 3) positions.

    Two neighbours a and b of a tip, and a neighbour c of both, predict a + b - c. That is exact on boxes, extrusions
    and grids, where the mean of the neighbours would cut a corner off.
    """
    is_near = np.zeros(len(vertices), bool)
    is_near[triangles[is_outlier[triangles].any(axis=1)]] = True
    edges = _directed_edges(triangles[is_near[triangles].any(axis=1)])
    edges = edges[~is_outlier[edges[:, 1]] & (np.bincount(edges[:, 0])[edges[:, 0]] <= _MAX_VALENCE)]
    neighbours = RaggedArray.from_pairs(edges[:, 0], edges[:, 1], len(vertices))
    spokes = edges[is_outlier[edges[:, 0]]]
    paths = np.repeat(spokes, neighbours.sizes_of(spokes[:, 1]), axis=0)
    tip, side, opposite = *paths.T, neighbours.gather(spokes[:, 1])
    order = np.lexsort([opposite, tip])
    is_pair = (np.diff(tip[order]) == 0) & (np.diff(opposite[order]) == 0)
    first, second = order[:-1][is_pair], order[1:][is_pair]
    predictions = vertices[side[first]] + vertices[side[second]] - vertices[opposite[first]]

    # The neighbours go in the ballot too, to rule out the predictions that fall on one of them.
    voter, places = np.r_[tip[first], spokes[:, 0]], np.r_[predictions, vertices[spokes[:, 1]]]
    centres = mean_by(spokes[:, 0], vertices[spokes[:, 1]], np.ones(len(spokes)), len(vertices))
    offsets, reach = places - centres[voter], np.zeros(len(vertices))
    np.maximum.at(reach, voter, norm(offsets))
    cells = np.round(offsets / np.maximum(_PREDICTION_TOLERANCE * reach[voter, None], 1e-300)).astype(np.int64)
    cell = row_ids(np.column_stack([voter, cells]))
    votes = np.bincount(cell)
    votes[cell[len(predictions) :]] = 0
    ranked = np.lexsort([norm(offsets), -votes[cell]])
    ranked = ranked[votes[cell[ranked]] >= 2]
    predicted, best = np.unique(voter[ranked], return_index=True)
    return predicted, places[ranked[best]]
