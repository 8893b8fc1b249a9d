"""Far outliers: the few vertices or points that are so distant that they would set the scale and swamp the areas.

The *core* is a ball about the median that holds most of the shape, with empty space around it. What lies far outside
it is an outlier only if nothing out there looks like real geometry: a pole, a floor, an apex or a second object.
SciPy is imported only for a shape that may have outliers.
"""

import zlib
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from partwise.geometry import grouping
from partwise.geometry.grouping import component_labels, first_indices, mean_by, row_ids, unique_row_indices
from partwise.geometry.sampling import subsample
from partwise.geometry.triangles import area_vectors, triangle_areas, triangle_indices
from partwise.geometry.vectors import dot, norm, packed_outer, unit, unpack_symmetric
from partwise.shape import Bools, Floats, Ints, Shape

_GAP_RADII, _OUTLIER_RADII, _MAX_POLE_RADII = 2, 4, 500
"""In radii of the core: how far the space around it is empty, where outliers begin, and how long a pole may be."""
_MAX_OUTLIER_AREA_FRACTION, _MAX_OUTLIER_POINT_FRACTION = 0.02, 0.05
"""Distant islands with a larger fraction of the core's area, or distant clumps of its points, are other objects."""
_MAX_CONE_HEIGHT, _MAX_APEX_OFFSET = 200, 0.3  # In radii of the cone's base. The offset is from its axis.
_MAX_SCATTERED_VERTICES, _PARALLEL_TOLERANCE, _MIN_DEPTH_RATIO = 16, 0.01, 0.02
"""Of random vertices: their greatest number, the least angle between edges, and their least depth over width."""
_MEDIAN_SAMPLES, _MAX_VALENCE = 20_000, 64
_MAX_COORDINATE = 1e60  # Coordinates are clipped to this, so that squared areas do not overflow.
_PREDICTION_TOLERANCE = 1e-3  # Predictions agree within this fraction of the distance to the tip's neighbours.

_known_outliers: WeakKeyDictionary[Shape, tuple[int, Bools]] = WeakKeyDictionary()


def find_outliers(shape: Shape) -> Bools:
    """(V,) whether each vertex or point is a far outlier. In an ordinary shape none is, nor is any that is NaN.

    A task and its exports all ask, so the answer is kept while the shape lives and its vertices are not edited.
    """
    checksum = zlib.crc32(np.ascontiguousarray(shape.vertices).data)
    if shape not in _known_outliers or _known_outliers[shape][0] != checksum:
        distances, radius = _find_core(shape)
        _known_outliers[shape] = checksum, shape.is_finite & (distances > _OUTLIER_RADII * radius)
    return _known_outliers[shape][1].copy()


def retract_outliers(shape: Shape) -> Shape:
    """The same faces or points in the same order, with outliers moved onto the rest. With none, `shape` itself.

    A spike's tip goes back among its neighbours. Any other outlier goes to the nearest inlier, so that an outlying face
    has no area and an outlying point is a repeat.
    """
    if not (is_outlier := find_outliers(shape)).any():
        return shape
    source, inliers = np.arange(len(is_outlier)), np.flatnonzero(_is_used(shape) & ~is_outlier)
    source[is_outlier] = inliers[nearest_inliers(shape.vertices[inliers], shape.vertices[is_outlier])]
    moved = replace(shape, vertices=shape.vertices[source])
    if shape.is_cloud:
        return replace(moved, normals=None if shape.normals is None else shape.normals[source])
    position = row_ids(shape.vertices)
    return replace(shape, vertices=_retract_spikes(moved.vertices, triangle_indices(moved), position, is_outlier))


def nearest_inliers(inliers: Floats, outliers: Floats) -> Ints:
    """(n,) for each of (n, 3) outliers, the nearest of (N, 3) inliers to its projection onto their bounding box."""
    from partwise.geometry.points import knn_query

    return knn_query(inliers, outliers.clip(inliers.min(axis=0), inliers.max(axis=0)))[1]


def _is_used(shape: Shape) -> Bools:
    return shape.is_finite if shape.is_cloud else np.bincount(shape.corners, minlength=len(shape.vertices)) > 0


def _find_core(shape: Shape) -> tuple[Floats, float]:
    """The (V,) distances from the core's centre, and its radius: the least that has only outliers beyond it."""
    vertices, used = shape.vertices.clip(-_MAX_COORDINATE, _MAX_COORDINATE), np.flatnonzero(_is_used(shape))
    sample = vertices[subsample(used, _MEDIAN_SAMPLES)]
    sample = sample[unique_row_indices(sample)]  # Most of a scan may be (0, 0, 0).
    centre = np.quantile(sample, 0.5, axis=0, method="lower")
    distances = norm(vertices - centre)
    radii = _gap_radii(distances[used], float(np.median(norm(sample - centre))))
    if shape.is_cloud:
        for radius in radii:
            outside = vertices[used[distances[used] > radius]]
            if len(unique_row_indices(outside)) <= _MAX_OUTLIER_POINT_FRACTION * (len(used) - len(outside)):
                return distances, radius
    elif radii:
        triangles = triangle_indices(replace(shape, vertices=vertices))
        if core := _mesh_core(vertices - centre, triangles, radii) or _mesh_core_by_area(vertices, triangles):
            return core
    return distances, distances[used].max()


def _gap_radii(distances: Floats, min_radius: float) -> list[float]:
    """Those of (n,) distances, ascending from `min_radius`, with a gap beyond them and something far beyond that."""
    if not 0 < _OUTLIER_RADII * min_radius < distances.max():
        return []
    ascending = np.sort(np.append(distances[distances > min_radius], min_radius))
    radii = ascending[:-1][ascending[1:] > _GAP_RADII * ascending[:-1]]
    return [float(radius) for radius in radii if _OUTLIER_RADII * radius < ascending[-1]]


def _mesh_core(vertices: Floats, triangles: Ints, radii: list[float]) -> tuple[Floats, float] | None:
    """The (V,) distances from the origin, and the least of the radii that has only outliers beyond it."""
    return next(((norm(vertices), core) for core in radii if _are_outliers_beyond(vertices, triangles, core)), None)


def _mesh_core_by_area(vertices: Floats, triangles: Ints) -> tuple[Floats, float] | None:
    """As `_mesh_core`, about the median by area, since a tiny island may have most of the vertices."""
    if not (areas := triangle_areas(vertices[triangles])).any():
        return None
    vertices = vertices - np.quantile(vertices[triangles[:, 0]], 0.5, axis=0, weights=areas, method="inverted_cdf")
    distances = norm(vertices)[triangles]
    median = np.quantile(distances.max(axis=1), 0.5, weights=areas, method="inverted_cdf")
    return _mesh_core(vertices, triangles, _gap_radii(distances.ravel(), float(median)))


def _are_outliers_beyond(vertices: Floats, triangles: Ints, radius: float) -> bool:
    """Whether all of a mesh that is over `radius` from the origin is spikes, lone triangles and tiny islands."""
    corners_inside = (norm(vertices) <= radius)[triangles].sum(axis=1)
    core = triangles[corners_inside == 3]
    if 2 * len(core) < np.count_nonzero(corners_inside) or not (core_area := triangle_areas(vertices[core]).sum()):
        return False
    corners = vertices[triangles[corners_inside < 3]].reshape(-1, 3)
    welded = row_ids(corners)
    points, outer = corners[first_indices(welded)], welded.reshape(-1, 3)
    is_outside = norm(points) > radius
    among, inwards = _edges_from(outer, is_outside)

    # A cluster is a connected set of outside vertices, and its base is their neighbours in the core.
    cluster = component_labels(len(points), *among.T).astype(np.int64)
    sizes = np.bincount(cluster)
    edge_counts = np.bincount(cluster[among[:, 0]], minlength=len(sizes)) // 2
    bases = grouping.RaggedArray.from_pairs(cluster[inwards[:, 0]], inwards[:, 1], len(sizes))
    tips, covariances = _means_and_covariances(cluster, points, len(sizes))
    # The end of a pole has as many vertices as its base, and the boundary of a plate is a loop.
    is_spike = (sizes < bases.sizes) & (edge_counts < np.maximum(sizes, 4))
    is_spike &= ~_is_apex(tips, *_means_and_covariances(bases.owners, points[bases.items], len(sizes)))
    is_spike |= norm(tips) > _MAX_POLE_RADII * np.maximum(radius, np.sqrt(np.einsum("nii->n", covariances)))
    is_scattered = _is_scattered(points, among, cluster, covariances, radius)
    if not (is_spike | is_scattered)[bases.sizes > 0].all():
        return False

    islands = outer[(is_outside & ((bases.sizes == 0) & ~is_scattered)[cluster])[outer[:, 0]]]
    area = triangle_areas(points[islands[sizes[cluster[islands[:, 0]]] > 3]]).sum()
    # A triangle is no nearer to the origin than its box or its plane.
    soup = points[islands]
    to_box, to_plane = norm(np.clip(0, soup.min(axis=1), soup.max(axis=1))), dot(unit(area_vectors(soup)), soup[:, 0])
    is_distant = np.maximum(to_box, np.abs(to_plane)) > _GAP_RADII * radius
    return bool(area <= _MAX_OUTLIER_AREA_FRACTION * core_area and is_distant.all())


def _means_and_covariances(group: Ints, points: Floats, count: int) -> tuple[Floats, Floats]:
    means = mean_by(group, points, ones := np.ones(len(group)), count)
    return means, unpack_symmetric(mean_by(group, packed_outer(points - means[group]), ones, count))


def _is_apex(tips: Floats, centres: Floats, covariances: Floats) -> Bools:
    """(n,) whether each tip stands straight over the centre of its base, as on a cone or a blade."""
    variances, axes = np.linalg.eigh(covariances)
    radii, heights = np.sqrt(np.abs(variances.sum(axis=1))), tips - centres
    offsets = norm(np.cross(heights, axes[:, :, 0]))
    return (offsets < _MAX_APEX_OFFSET * radii) & (norm(heights) < _MAX_CONE_HEIGHT * radii)


def _is_scattered(points: Floats, edges: Ints, cluster: Ints, covariances: Floats, radius: float) -> Bools:
    """(clusters,) whether each is a few random vertices, as in a corrupt file: wide, deep, with no parallel edges."""
    tails, heads = edges[edges[:, 0] < edges[:, 1]].T
    directions = np.round(packed_outer(unit(points[heads] - points[tails])) / _PARALLEL_TOLERANCE).astype(np.int64)
    direction = row_ids(np.column_stack([cluster[tails], directions]))
    has_parallels = np.bincount(cluster[tails], np.bincount(direction)[direction] > 1, len(covariances)) > 0
    smallest, _, largest = np.linalg.eigvalsh(covariances).T
    is_wide_and_deep = (largest > radius**2) & (smallest > _MIN_DEPTH_RATIO**2 * largest)
    return (np.bincount(cluster) <= _MAX_SCATTERED_VERTICES) & is_wide_and_deep & ~has_parallels


def _retract_spikes(vertices: Floats, triangles: Ints, position: Ints, is_outlier: Bools) -> Floats:
    """The (V, 3) vertices with each spike's tip back among its neighbours, and each island of outliers at one point.

    `position` is (V,) ids from 0, equal for vertices that had equal coordinates in the file.
    """
    from scipy.sparse import coo_array, csgraph

    among, inwards = _edges_from(triangles, is_outlier)
    count, vertices = len(vertices), vertices.copy()
    tips, tip = np.unique(inwards[:, 0], return_inverse=True)
    vertices[tips] = mean_by(tip, vertices[inwards[:, 1]], np.ones(len(tip)), len(tips))

    # Weld triangle soup. Tips that a tool set to one value are copies of one vertex only if they have a common edge.
    spoke = row_ids(position[inwards])
    copy = component_labels(count, inwards[:, 0], inwards[first_indices(spoke)[spoke], 0])
    welded = np.where(is_outlier, first_indices(copy)[copy], first_indices(position)[position])
    predicted, predictions = _parallelogram_predictions(vertices, welded[triangles], is_outlier)
    copies = np.flatnonzero(np.isin(welded, predicted))
    vertices[copies] = predictions[np.searchsorted(predicted, welded[copies])]

    # An outlier with no inlier beside it follows the tip that is fewest edges away, or else its island's first vertex.
    island = component_labels(count, *among.T)
    graph = coo_array((np.ones(len(among)), tuple(among.T.astype(np.int32))), shape=(count, count))
    nearest_tip = csgraph.dijkstra(graph, indices=tips, return_predecessors=True, min_only=True)[2]
    return vertices[np.where(nearest_tip < 0, first_indices(island)[island], nearest_tip)]


def _parallelogram_predictions(vertices: Floats, triangles: Ints, is_outlier: Bools) -> tuple[Ints, Floats]:
    """The (n,) ascending outliers on whose position two or more parallelograms agree, and those (n, 3) positions.

    Two neighbours a and b of a tip, and a neighbour c of both, predict a + b - c. That is exact on boxes, extrusions
    and grids, where the mean of the neighbours would cut a corner off.
    """
    is_near = np.zeros(len(vertices), bool)
    is_near[triangles[is_outlier[triangles].any(axis=1)]] = True
    edges = _directed_edges(triangles, is_near)
    edges = edges[~is_outlier[edges[:, 1]] & (np.bincount(edges[:, 0])[edges[:, 0]] <= _MAX_VALENCE)]
    neighbours = grouping.RaggedArray.from_pairs(edges[:, 0], edges[:, 1], len(vertices))
    spokes = edges[is_outlier[edges[:, 0]]]
    paths = np.repeat(spokes, neighbours.sizes_of(spokes[:, 1]), axis=0)
    tip, adjacent, opposite = *paths.T, neighbours.gather(spokes[:, 1])
    order = np.lexsort([opposite, tip])
    is_pair = (np.diff(tip[order]) == 0) & (np.diff(opposite[order]) == 0)
    first, second = order[:-1][is_pair], order[1:][is_pair]
    predictions = vertices[adjacent[first]] + vertices[adjacent[second]] - vertices[opposite[first]]

    # The neighbours are candidates too, only to rule out the predictions that fall on one of them.
    owner, candidates = np.r_[tip[first], spokes[:, 0]], np.r_[predictions, vertices[spokes[:, 1]]]
    centres = mean_by(spokes[:, 0], vertices[spokes[:, 1]], np.ones(len(spokes)), len(vertices))
    offsets, radii = candidates - centres[owner], np.zeros(len(vertices))
    np.maximum.at(radii, owner, norm(offsets))
    cells = np.round(offsets / np.maximum(_PREDICTION_TOLERANCE * radii[owner, None], 1e-300)).astype(np.int64)
    cell = row_ids(np.column_stack([owner, cells]))
    votes = np.bincount(cell)
    votes[cell[len(predictions) :]] = 0
    ranked = np.lexsort([norm(offsets), -votes[cell]])
    ranked = ranked[votes[cell[ranked]] >= 2]
    predicted, best = np.unique(owner[ranked], return_index=True)
    return predicted, candidates[ranked[best]]


def _edges_from(triangles: Ints, is_chosen: Bools) -> tuple[Ints, Ints]:
    """The (E, 2) directed edges from (V,) chosen vertices: those to chosen ones, and those to the others."""
    edges = _directed_edges(triangles, is_chosen)
    return edges[is_chosen[edges[:, 1]]], edges[~is_chosen[edges[:, 1]]]


def _directed_edges(triangles: Ints, is_chosen: Bools) -> Ints:
    """(E, 2) the distinct edges of (T, 3) triangles from each of the (V,) chosen vertices to another vertex."""
    edges = triangles[is_chosen[triangles].any(axis=1)][:, [0, 1, 1, 0, 1, 2, 2, 1, 2, 0, 0, 2]].reshape(-1, 2)
    edges = edges[is_chosen[edges[:, 0]] & (edges[:, 0] != edges[:, 1])]
    return edges[unique_row_indices(edges)]
