"""Fitting a point cloud: segment it into surfaces, find the free forms, split surfaces into faces, and orient them."""

import itertools
from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.spatial import KDTree

from partwise.fitting import region_growing
from partwise.fitting.assignment import SurfaceAdjacency, SurfaceAssignment, compact_labels
from partwise.fitting.preprocessing import PreparedCloud, prepare_cloud
from partwise.fitting.primitives import AXIS, KIND, PLANE, SPHERE, FitResult, FittedFace, signed_distances
from partwise.geometry.grouping import component_labels, group_indices, mean_by
from partwise.geometry.sampling import subsample
from partwise.geometry.vectors import dot, norm
from partwise.shape import Bools, Floats, Ints, Shape, remap_indices

_STDS_PER_TOLERANCE = 3
_MAX_NOISE_RISE = 1.3  # If the first round finds the noise so much greater than expected, it is repeated.
_GROWTH_SCHEDULE = (40, 0.8), (20, 0.0), (10, 0.0)  # Each round's `min_points` and `min_cosine`.
_COMPONENT_NEIGHBOURS, _MIN_COMPONENT_POINTS, _MIN_FREEFORM_POINTS = 10, 8, 30
_ONE_SIDED = 0.6  # With a greater `side`, a surface's points lie on one side of its neighbour.
_MIN_TREND_POINTS, _TREND_SAMPLE_SIZE = 40, 500
_QUARTIC_TERMS = np.array(list(itertools.combinations_with_replacement(range(4), 4)))
_SHARED_AXIS_COSINE, _THIN_WALL_COSINE = np.cos(np.radians(1.5)), 0.995
_MIN_FACE_AGREEMENT, _MIN_EDGE_AGREEMENT = 0.9, 0.6  # For the signs of the file's normals to be believed.

CloudSegmenter = Callable[[SurfaceAssignment], Bools]
"""Fills an empty assignment, and returns (S,) which of its surfaces are freeform."""


def fit_cloud(
    shape: Shape, tolerance: float | None, segment: CloudSegmenter, max_points: int, queries: Floats | None = None
) -> FitResult:
    """Find faces among at most `max_points` points, and then label the rest.

    The (M, 3) `queries` are labelled too. They come last in `face_of`, and do not affect the fits.
    """
    cloud, kept, normalisation = prepare_cloud(shape, tolerance and tolerance / _STDS_PER_TOLERANCE, max_points)
    assignment = SurfaceAssignment(cloud, is_noise_given=tolerance is not None)
    is_analytic = ~segment(assignment)
    analytic, labels = np.flatnonzero(is_analytic).tolist(), compact_labels(assignment.labels, is_analytic)
    freeform = _freeform_components(cloud, labels < 0)
    labels = np.where(freeform < 0, labels, len(analytic) + freeform)

    points = normalisation.apply(shape.vertices if queries is None else np.vstack([shape.vertices, queries]))
    face_of, is_query = np.full(len(points), -1), np.isfinite(points.sum(axis=1))
    face_of[kept], is_query[kept] = labels, False
    if is_query.any():
        surface_of, nearest = assignment.assign_queries(points[is_query].clip(-1e6, 1e6))
        by_surface, by_nearest = compact_labels(surface_of, is_analytic), remap_indices(labels, nearest)
        face_of[is_query] = np.where((by_surface < 0) & (by_nearest >= len(analytic)), by_nearest, by_surface)

    face_points = [points[members] for members in group_indices(face_of[: len(shape.vertices)], labels.max() + 1)]
    stds, signs = assignment.stds(measured=True), _orient_surfaces(assignment)
    faces = [
        FittedFace(assignment.refit_surface(label, inliers, stds[label]), inliers, stds[label], signs[label])
        for label, inliers in zip(analytic, face_points, strict=False)
    ]
    faces += [FittedFace(None, rest) for rest in face_points[len(analytic) :]]
    return FitResult(faces, face_of, normalisation, cloud.spacing + 2 * assignment.noise.std)


def segment_cloud(assignment: SurfaceAssignment) -> Bools:
    """The default `CloudSegmenter`: rounds of region growing and relabelling, from any surfaces that are given."""
    for _ in range(3):
        expected_std = assignment.noise.std
        _grow_and_refine(assignment, *_GROWTH_SCHEDULE[0])
        if assignment.noise.std < _MAX_NOISE_RISE * expected_std + assignment.noise.faceting / 2:
            break
        assignment.reset([])  # With the noise underestimated, each face has come out as several layers.
    for min_points, min_cosine in _GROWTH_SCHEDULE[1:]:
        _grow_and_refine(assignment, min_points, min_cosine)
    for _ in range(3):
        assignment.refit(measured=True)
        assignment.reassign(measured=True)
    is_freeform = _find_freeform_surfaces(assignment)
    is_kept = assignment.reassign(2, measured=True, is_final=True)
    return is_freeform[is_kept][_split_into_faces(assignment)]


def _grow_and_refine(assignment: SurfaceAssignment, min_points: int, min_cosine: float) -> None:
    region_growing.grow_regions(assignment, min_points, min_cosine)
    assignment.reassign(2)
    assignment.refit()
    region_growing.prune_surfaces(assignment)
    region_growing.merge_surfaces(assignment)
    assignment.reassign(2)
    assignment.reselect_kinds()
    assignment.update_noise()
    if region_growing.split_thin_walls(assignment):
        assignment.update_noise()
    assignment.reassign()


def _find_freeform_surfaces(assignment: SurfaceAssignment) -> Bools:
    """(S,) which surfaces only approximate a free form, by a logistic model.

    Such a patch ended because the shape drifted away from it. So its residuals have a trend, and it meets other such
    patches with no crease. A true face may be warped too, but it has real edges, and shares its axis with others.
    """
    cloud, labels, edges, sizes = assignment.cloud, assignment.labels, assignment.adjacency(), assignment.sizes()
    residuals, normals = assignment.residuals()
    projections = cloud.points - normals * residuals[:, None]
    trends = [_trend_variance(projections[members], residuals[members]) for members in assignment.members()]
    warp = np.where(sizes < _MIN_TREND_POINTS, 0.3, np.clip(trends / assignment.stds() ** 2 / 0.15, 0, 1))

    # The fractions of each surface's border that are smooth, or face unexplained points. An open rim is a real edge.
    source, target, count = edges.source, edges.target, len(sizes)
    is_unexplained, is_assigned = np.isin(np.arange(len(labels)), assignment.unexplained()), labels >= 0
    unexplained = np.bincount(labels[is_assigned], is_unexplained[cloud.neighbours[is_assigned]].mean(axis=1), count)
    border = np.maximum(np.bincount(source, edges.links, count) + unexplained, np.sqrt(sizes))
    is_layer = (np.abs(edges.cosine) > 0.99) & (np.abs(edges.side) > _ONE_SIDED) & (edges.links > 0.12 * sizes[source])
    smooth = edges.links * (np.abs(edges.cosine) > region_growing.SMOOTH_COSINE) * ~is_layer / border[source]
    smoothness = np.minimum(1, 3 * (np.bincount(source, smooth, count) + unexplained / border))
    size_weights = np.sqrt(np.minimum(1, 3 * sizes[target] / sizes[source]))  # Much smaller neighbours count less.
    neighbour_warp = np.bincount(source, smooth * size_weights * warp[target], count)

    # The weights are rounded from a logistic regression on clouds of CAD parts, animals and figures.
    is_plane = assignment.surfaces[:, KIND] == PLANE
    logits = 4 * warp * smoothness + 5 * neighbour_warp - 4 * _shares_axis(assignment.surfaces, sizes) - is_plane - 2.3
    is_freeform = logits > 0
    for _ in range(3):  # A patch of a free form may fit well by accident, but is surrounded by others that do not.
        freeform_border = np.bincount(source, smooth * is_freeform[target], count) + unexplained / border
        is_freeform |= (logits > -2.5) & (freeform_border > 0.6)
    return is_freeform


def _shares_axis(surfaces: Floats, sizes: Ints) -> Bools:
    """(S,) whether each surface's axis is parallel to that of another among the largest."""
    axes, largest = surfaces[:, AXIS] * (surfaces[:, [KIND]] != SPHERE), np.argsort(-sizes, kind="stable")[:12]
    is_parallel = np.abs(axes @ axes[largest].T) > _SHARED_AXIS_COSINE
    return (is_parallel & (np.arange(len(axes))[:, None] != largest)).any(axis=1)


def _trend_variance(points: Floats, residuals: Floats) -> float:
    """The unbiased variance of (N,) residuals that a ridge regression on a polynomial in (N, 3) points explains."""
    if len(points) < _MIN_TREND_POINTS:
        return 0.0
    offsets = subsample(points, _TREND_SAMPLE_SIZE) - points.mean(axis=0)
    residuals = subsample(residuals, _TREND_SAMPLE_SIZE)
    terms = _QUARTIC_TERMS if len(offsets) > 100 else _QUARTIC_TERMS[_QUARTIC_TERMS[:, 0] == 0]  # Or else cubic.
    design = np.column_stack([np.ones(len(offsets)), offsets / offsets.std()])[:, terms].prod(axis=2)
    inverse = np.linalg.inv(design.T @ design + 1e-3 * len(design) * np.eye(len(terms)))
    degrees = len(design) - np.sum(inverse * (design.T @ design))
    unexplained = np.square(residuals - design @ (inverse @ (design.T @ residuals))).sum() / degrees
    return float(np.mean(residuals**2) - unexplained)


def _freeform_components(cloud: PreparedCloud, is_freeform: Bools) -> Ints:
    """(N,) the connected component of each freeform point, and -1 for other points and for small components."""
    neighbours = cloud.neighbours[:, :_COMPONENT_NEIGHBOURS]
    first, rank = np.nonzero(is_freeform[:, None] & is_freeform[neighbours])
    second = neighbours[first, rank]
    is_close = norm(cloud.points[first] - cloud.points[second]) < 5 * cloud.spacing
    component = component_labels(len(neighbours), first[is_close], second[is_close])
    is_large = np.bincount(component, is_freeform) >= min(_MIN_FREEFORM_POINTS, len(neighbours) / 2)
    return compact_labels(component, is_large)


def _split_into_faces(assignment: SurfaceAssignment) -> Ints:
    """Make a face of each connected component of a surface, such as each side of a slot. Returns their old labels."""
    edges, stds, faces, old_labels = assignment.adjacency(), assignment.stds(), [], []
    residuals, normals = assignment.residuals()
    for label, members in enumerate(assignment.members()):
        points = assignment.cloud.points[members] - normals[members] * residuals[members, None]
        # Neighbours within the surface, as on a narrow rim most of those in the cloud are on other faces.
        ranks = range(1, 2 + min(_COMPONENT_NEIGHBOURS, len(points) - 1))
        lengths, neighbours = KDTree(points, balanced_tree=False).query(points, ranks)
        is_linked = lengths < 3 * lengths[neighbours, -1]
        is_linked &= ~_crosses_boundary(assignment, edges, members, points, neighbours)
        if len(grooves := _groove_points(assignment, members, normals, stds[label])):
            first, rank = np.nonzero(is_linked & (lengths > 1.4 * assignment.cloud.spacing))
            midpoints = (points[first] + points[neighbours[first, rank]]) / 2
            is_linked[first, rank] = KDTree(grooves).query(midpoints)[0] > 0.4 * lengths[first, rank]
        component = component_labels(len(points), np.nonzero(is_linked)[0], neighbours[is_linked])
        component = _absorb_small_components(component, points, lengths[:, -1])
        for index in np.unique(component[component >= 0]):
            faces.append((assignment.surfaces[label], members[component == index]))
            old_labels.append(label)
    assignment.reset(faces)
    return np.array(old_labels, np.int64)


def _crosses_boundary(
    assignment: SurfaceAssignment, edges: SurfaceAdjacency, members: Ints, points: Floats, neighbours: Ints
) -> Bools:
    """(N, K) which links between one surface's members pass through a face that bounds it."""
    label, around = assignment.labels[members[0]], assignment.labels[assignment.cloud.neighbours[members]]
    crosses = np.zeros(neighbours.shape, bool)
    for edge in range(edges.starts[label], edges.starts[label + 1]):
        if abs(edges.side[edge]) > _ONE_SIDED and not edges.is_tangent[edge]:
            is_past = signed_distances(assignment.surfaces[edges.target[edge]], points)[0] * edges.side[edge] < 0
            is_near = (around == edges.target[edge]).any(axis=1)
            crosses |= (is_past[:, None] != is_past[neighbours]) & is_near[:, None] & is_near[neighbours]
    return crosses


def _groove_points(assignment: SurfaceAssignment, members: Ints, normals: Floats, std: float) -> Floats:
    """(M, 3) the floors of the grooves in one surface, projected onto it. The far side of a thin wall is no groove."""
    cloud, labels, label = assignment.cloud, assignment.labels, assignment.labels[members[0]]
    nearby = np.flatnonzero(np.bincount(cloud.neighbours[members].ravel(), minlength=len(labels)) * (labels != label))
    distances, up = signed_distances(assignment.surfaces[label], cloud.points[nearby])
    is_floor = (np.abs(distances) > 2 * std) & ((np.abs(dot(up, normals[nearby])) > 0.7) | (labels[nearby] < 0))
    is_floor &= np.bincount(labels[nearby] + 1)[labels[nearby] + 1] < 0.25 * len(members)
    return (cloud.points[nearby] - up * distances[:, None])[is_floor]


def _absorb_small_components(component: Ints, points: Floats, radii: Floats) -> Ints:
    """Join a small component's points to the nearest point of a large one, within twice its (N,) radius, or to -1."""
    sizes = np.bincount(component)
    is_small, joined = sizes[component] < min(_MIN_COMPONENT_POINTS, sizes.max()), component.copy()
    if is_small.any():
        distances, nearest = KDTree(points[~is_small], balanced_tree=False).query(points[is_small])
        joined[is_small] = np.where(distances < 2 * radii[~is_small][nearest], component[~is_small][nearest], -1)
    return joined


def _orient_surfaces(assignment: SurfaceAssignment) -> Ints:
    """(S,) 1 where a surface's normal points out of the material, and else -1. That tells a boss from a hole."""
    cloud, is_assigned = assignment.cloud, assignment.labels >= 0
    points, labels = cloud.points[is_assigned], assignment.labels[is_assigned]
    normals, affinity = assignment.residuals()[1][is_assigned], _orientation_affinity(assignment)
    if cloud.has_normals:
        votes = np.bincount(labels, np.sign(dot(normals, cloud.normals[is_assigned])), len(assignment.surfaces))
        given = np.where(votes < 0, -1, 1)
        # A file's normals are often unoriented, or all face one viewpoint, even on the far side.
        is_oriented = np.abs(votes).sum() > _MIN_FACE_AGREEMENT * len(labels)
        if is_oriented and given @ affinity @ given >= _MIN_EDGE_AGREEMENT * abs(affinity).sum():
            return given
    signs, shell = _propagate_signs(affinity, assignment.sizes())
    centroids = mean_by(shell[labels], points, np.ones(len(points)), shell.max(initial=-1) + 1)
    volumes = np.bincount(shell[labels], signs[labels] * dot(normals, points - centroids[shell[labels]]))
    return np.where(volumes[shell] < 0, -signs, signs)


def _orientation_affinity(assignment: SurfaceAssignment) -> csr_array:
    """(S, S) the confidence that two surfaces' normals are both outward or both inward. Negative if they differ.

    At a convex edge each face lies behind the other, and at a concave one in front. Tangent faces face the same way,
    and the two sides of a thin wall, which are parallel and never touch, do not.
    """
    edges, count = assignment.adjacency(), len(assignment.surfaces)
    is_apart = (np.abs(edges.side) > 0.9) & (edges.distance > 2 * assignment.stds()[edges.source])
    is_thin_wall = is_apart & (np.abs(edges.cosine) > _THIN_WALL_COSINE)

    def matrix(values: Floats) -> csr_array:
        return coo_array((values, (edges.source, edges.target)), (count, count)).tocsr()

    sides = matrix(edges.side * np.sqrt(edges.links) * ~edges.is_tangent)
    smooth = matrix(edges.cosine * edges.links * edges.is_tangent * np.where(is_thin_wall, -0.02, 0.25))
    return csr_array(sides.multiply(sides.T) + smooth + smooth.T)


def _propagate_signs(affinity: csr_array, sizes: Ints) -> tuple[Ints, Ints]:
    """(S,) consistent signs, fixed greedily from the most confident, and (S,) the connected shell of each surface."""
    signs, shell, votes, shell_count = np.zeros_like(sizes), np.zeros_like(sizes), np.zeros(len(sizes)), 0
    for _ in sizes:
        label = np.argmax(np.abs(votes) * (signs == 0))
        if signs[label] or not votes[label]:  # A new shell starts at its largest surface.
            label, shell_count = np.argmax(sizes * (signs == 0)), shell_count + 1
        signs[label], shell[label] = -1 if votes[label] < 0 else 1, shell_count - 1
        row = slice(*affinity.indptr[label : label + 2])
        votes[affinity.indices[row]] += signs[label] * affinity.data[row]
    return signs, shell
