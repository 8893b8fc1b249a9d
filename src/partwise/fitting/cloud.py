"""Find a cloud's faces: segment its working copy, and carry the answer over to all its points."""

import itertools
from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.spatial import KDTree

from partwise.fitting.assignment import SurfaceAdjacency, SurfaceAssignment
from partwise.fitting.preprocessing import MAX_CLOUD_POINTS, PreparedCloud, prepare_cloud
from partwise.fitting.primitives import AXIS, PLANE, SPHERE, FitResult, FittedFace, assigned_distances, signed_distances
from partwise.fitting.region_growing import grow_regions, merge_surfaces, prune_surfaces, split_thin_walls
from partwise.geometry.grouping import component_labels, mean_by
from partwise.geometry.ragged import group_indices
from partwise.geometry.vectors import dot, norm
from partwise.shape import Bools, Floats, Ints, Shape, remap_indices

_MIN_FREEFORM_POINTS = 30
_STDS_PER_TOLERANCE = 3
"""In a tolerance."""

CloudSegmenter = Callable[[SurfaceAssignment], Bools]
"""Fills an empty mosaic, and says which of its (S,) surfaces are freeform."""


def fit_cloud(
    shape: Shape,
    tolerance: float | None,
    segment: CloudSegmenter,
    most: int = MAX_CLOUD_POINTS,
    guests: Floats | None = None,
) -> FitResult:
    """Faces are found among at most `most` points, and then take in the rest.

    They also take in (M, 3) `guests`, which come last in `face_of` and do not bear on the fits.
    """
    cloud, kept, placing = prepare_cloud(shape, tolerance and tolerance / _STDS_PER_TOLERANCE, most)
    mosaic = SurfaceAssignment(cloud, is_noise_given=tolerance is not None)
    is_forced = segment(mosaic)
    exact = np.flatnonzero(~is_forced)
    number = np.full(len(is_forced), -1)
    number[exact] = np.arange(len(exact))
    found = remap_indices(number, mosaic.label)
    blob = _freeform_components(cloud, found < 0)
    found = np.where(blob < 0, found, len(exact) + blob)

    points = placing.apply(shape.vertices if guests is None else np.vstack([shape.vertices, guests]))
    face_of, is_other = np.full(len(points), -1), np.isfinite(points.sum(axis=1))
    face_of[kept], is_other[kept] = found, False
    if is_other.any():
        own, nearest = mosaic.assign_queries(points[is_other].clip(-1e6, 1e6))
        own, beside = remap_indices(number, own), remap_indices(found, nearest)
        face_of[is_other] = np.where((own < 0) & (beside >= len(exact)), beside, own)

    members = group_indices(face_of[: len(shape.vertices)], found.max() + 1)
    spreads, signs = mosaic.stds(measured=True), orient_surfaces(mosaic)
    faces = [
        FittedFace(mosaic.refit_surface(own, points[its], spreads[own]), points[its], spreads[own], signs[own])
        for own, its in zip(exact.tolist(), members, strict=False)
    ]
    faces += [FittedFace(None, points[its]) for its in members[len(exact) :]]
    return FitResult(faces, face_of, placing, cloud.spacing + 2 * mosaic.noise.std)


def _freeform_components(cloud: PreparedCloud, is_free: Bools) -> Ints:
    """(N,) the connected free forms, and -1 for other points and for crumbs."""
    near = cloud.neighbours[:, :10]
    first, rank = np.nonzero(is_free[:, None] & is_free[near])
    is_close = norm(cloud.points[first] - cloud.points[near[first, rank]]) < 5 * cloud.spacing
    first, rank = first[is_close], rank[is_close]
    piece = component_labels(len(near), first, near[first, rank])
    is_blob = np.bincount(piece, is_free) >= min(_MIN_FREEFORM_POINTS, len(near) / 2)
    return np.where(is_blob, np.cumsum(is_blob) - 1, -1)[piece]


# MERGED: Propose surfaces for a cloud, let them compete for its points, and propose again for what is left.

_GROWTH_SCHEDULE = (40, 0.8), (20, 0.0), (10, 0.0)
"""The fewest points that a proposal needs, and the least cosine between their normals and its own."""


def segment_cloud(mosaic: SurfaceAssignment) -> Bools:
    """Go on from any surfaces that the mosaic has. Returns (S,) which of its surfaces are freeform."""
    for _ in range(3):
        expected = mosaic.noise.std
        _grow_and_refine(mosaic, *_GROWTH_SCHEDULE[0])
        if mosaic.noise.std < 1.3 * expected + mosaic.noise.faceting / 2:
            break
        mosaic.clear()  # With too fine a tolerance, each face has come out as several layers.
    for least, gate in _GROWTH_SCHEDULE[1:]:
        _grow_and_refine(mosaic, least, gate)
    for _ in range(3):
        mosaic.refit(measured=True)
        mosaic.reassign(measured=True)
    is_forced = _find_freeform_surfaces(mosaic)
    is_forced = is_forced[mosaic.reassign(2, measured=True, is_last=True)]
    return is_forced[_split_into_faces(mosaic)]


def _grow_and_refine(mosaic: SurfaceAssignment, least: int, gate: float) -> None:
    if len(free := mosaic.unexplained()) >= least:
        found = grow_regions(mosaic.subcloud(free), mosaic.hints(), mosaic.noise._replace(power=2), least, gate)
        mosaic.add([(surface, free[members]) for surface, members in found])
    mosaic.reassign(2)
    mosaic.refit()
    prune_surfaces(mosaic)
    merge_surfaces(mosaic)
    mosaic.reassign(2)
    mosaic.reselect_kinds()
    mosaic.update_noise()
    if split_thin_walls(mosaic):
        mosaic.update_noise()
    mosaic.reassign()


# MERGED: Tell true faces from the patches with which any smooth shape can be tiled.

_MIN_TREND_POINTS, _TREND_SAMPLE_SIZE = 40, 500
_QUARTIC_TERMS = np.array(list(itertools.combinations_with_replacement(range(4), 4)))


def _find_freeform_surfaces(mosaic: SurfaceAssignment) -> Bools:
    """(S,) which surfaces only approximate a free form.

    Such a patch ended because the shape drifted away from it. So its residuals have a trend, and it meets other such
    patches with no crease. A true face may be warped too, but it has real edges, and shares its axis with others.
    """
    count, meetings, sizes = len(mosaic.surfaces), mosaic.adjacency(), mosaic.sizes()
    residuals, normals = assigned_distances(mosaic.surfaces, mosaic.label, mosaic.cloud.points)
    feet, is_on = mosaic.cloud.points - normals * residuals[:, None], mosaic.label >= 0
    trends = [_trend_variance(feet[own], residuals[own]) for own in mosaic.members()] / mosaic.stds() ** 2
    warp = np.where(sizes < _MIN_TREND_POINTS, 0.3, np.clip(trends / 0.15, 0, 1))
    is_loose = np.isin(np.arange(len(is_on)), mosaic.unexplained())
    loose = np.bincount(mosaic.label[is_on], is_loose[mosaic.cloud.neighbours[is_on]].mean(axis=1), count)
    own, other = meetings.source, meetings.target
    border = np.maximum(np.bincount(own, meetings.links, count) + loose, np.sqrt(sizes))  # An open rim is a real edge.
    is_layer = (np.abs(meetings.cosine) > 0.99) & (np.abs(meetings.side) > 0.6) & (meetings.links > 0.12 * sizes[own])
    smooth = meetings.links * (np.abs(meetings.cosine) > 0.85) * ~is_layer / border[own]

    # Smooth neighbours count, unless they are much smaller.
    # The weights are rounded from a logistic regression, on clouds of CAD parts and of animals and figures.
    beside = np.bincount(own, smooth * np.sqrt(np.minimum(1, 3 * sizes[other] / sizes[own])) * warp[other], count)
    openness = np.minimum(1, 3 * (np.bincount(own, smooth, count) + loose / border))
    odds = 4 * warp * openness + 5 * beside - 4 * _shares_axis(mosaic) - (mosaic.kinds() == PLANE) - 2.3
    is_forced = odds > 0
    for _ in range(3):  # Some patches of a free form fit well by chance.
        is_forced |= (odds > -2.5) & (np.bincount(own, smooth * is_forced[other], count) + loose / border > 0.6)
    return is_forced


def _shares_axis(mosaic: SurfaceAssignment) -> Bools:
    """(S,) with another of the larger surfaces."""
    axes, sizes = mosaic.surfaces[:, AXIS] * (mosaic.kinds() != SPHERE)[:, None], mosaic.sizes()
    leaders = np.argsort(-sizes, kind="stable")[:12]
    is_parallel = np.abs(axes @ axes[leaders].T) > np.cos(np.radians(1.5))
    return (is_parallel & (np.arange(len(axes))[:, None] != leaders)).any(axis=1)


def _trend_variance(points: Floats, residuals: Floats) -> float:
    """The variance of (N,) residuals that a polynomial in their (N, 3) places explains, beyond what chance would."""
    if len(points) < _MIN_TREND_POINTS:
        return 0.0
    step = len(points) // _TREND_SAMPLE_SIZE + 1
    offsets, residuals = points[::step] - points.mean(axis=0), residuals[::step]
    terms = _QUARTIC_TERMS if len(offsets) > 100 else _QUARTIC_TERMS[_QUARTIC_TERMS[:, 0] == 0]
    table = np.column_stack([np.ones(len(offsets)), offsets / offsets.std()])[:, terms].prod(axis=2)
    inverse = np.linalg.inv(table.T @ table + 1e-3 * len(table) * np.eye(len(terms)))
    freedoms = np.sum(inverse * (table.T @ table))
    rest = np.square(residuals - table @ (inverse @ (table.T @ residuals))).sum() / (len(table) - freedoms)
    return float(np.mean(residuals**2) - rest)


# MERGED: One surface may carry several faces, as the plane of a wall carries both sides of a slot.

_COMPONENT_NEIGHBOURS, _MIN_COMPONENT_POINTS = 10, 8


def _split_into_faces(mosaic: SurfaceAssignment) -> Ints:
    """Give each face a copy of its surface. Returns (faces,) which surface that was."""
    meetings, spreads, found, origins = mosaic.adjacency(), mosaic.stds(), [], []
    residuals, normals = assigned_distances(mosaic.surfaces, mosaic.label, mosaic.cloud.points)
    for own, members in enumerate(mosaic.members()):
        feet = mosaic.cloud.points[members] - normals[members] * residuals[members, None]
        # Its own nearest points, as on a narrow rim most of the cloud's nearest are on other faces.
        lengths, near = KDTree(feet, balanced_tree=False).query(
            feet, range(1, 2 + min(_COMPONENT_NEIGHBOURS, len(feet) - 1))
        )
        is_linked = (lengths < 3 * lengths[near, -1]) & ~_crosses_boundary(mosaic, meetings, own, members, feet, near)
        here, rank = np.nonzero(is_linked & (lengths > 1.4 * mosaic.cloud.spacing))
        if len(floor := _groove_points(mosaic, own, members, normals, spreads[own])):
            reach = KDTree(floor).query((feet[here] + feet[near[here, rank]]) / 2)[0]
            is_linked[here, rank] = reach > 0.4 * lengths[here, rank]
        piece = component_labels(len(feet), np.nonzero(is_linked)[0], near[is_linked])
        piece = _absorb_small_components(piece, feet, lengths[:, -1])
        for number in np.unique(piece[piece >= 0]):
            found.append((mosaic.surfaces[own], members[piece == number]))
            origins.append(own)
    mosaic.clear()
    mosaic.add(found)
    return np.array(origins, np.int64)


def _crosses_boundary(
    mosaic: SurfaceAssignment, meetings: SurfaceAdjacency, own: int, members: Ints, feet: Floats, near: Ints
) -> Bools:
    """(N, K) which links pass through a face that bounds this one."""
    crosses, around = np.zeros(near.shape, bool), mosaic.label[mosaic.cloud.neighbours[members]]
    for entry in range(meetings.starts[own], meetings.starts[own + 1]):
        if abs(meetings.side[entry]) > 0.6 and not meetings.is_tangent[entry]:
            is_past = signed_distances(mosaic.surfaces[meetings.target[entry]], feet)[0] * meetings.side[entry] < 0
            is_at_wall = (around == meetings.target[entry]).any(axis=1)
            crosses |= (is_past[:, None] != is_past[near]) & is_at_wall[:, None] & is_at_wall[near]
    return crosses


def _groove_points(mosaic: SurfaceAssignment, own: int, members: Ints, normals: Floats, spread: float) -> Floats:
    """(M, 3) where the floors of grooves lie on this surface. The far side of a thin wall is no groove."""
    around = mosaic.cloud.neighbours[members]
    others = np.flatnonzero(np.bincount(around.ravel(), minlength=len(normals)) * (mosaic.label != own))
    label = mosaic.label[others] + 1
    distances, upward = signed_distances(mosaic.surfaces[own], mosaic.cloud.points[others])
    is_floor = (np.abs(distances) > 2 * spread) & ((np.abs(dot(upward, normals[others])) > 0.7) | (label == 0))
    is_floor &= np.bincount(label)[label] < 0.25 * len(members)
    return (mosaic.cloud.points[others] - upward * distances[:, None])[is_floor]


def _absorb_small_components(piece: Ints, feet: Floats, reach: Floats) -> Ints:
    """A few points on their own join a piece that is within twice its (N,) `reach`, or else are -1."""
    sizes = np.bincount(piece)
    is_crumb, joined = sizes[piece] < min(_MIN_COMPONENT_POINTS, sizes.max()), piece.copy()
    if is_crumb.any():
        gaps, nearest = KDTree(feet[~is_crumb], balanced_tree=False).query(feet[is_crumb])
        joined[is_crumb] = np.where(gaps < 2 * reach[~is_crumb][nearest], piece[~is_crumb][nearest], -1)
    return joined


# MERGED: Which side of each of a cloud's surfaces is outside, so that a hole can be told from a boss.


def orient_surfaces(mosaic: SurfaceAssignment) -> Ints:
    """(S,) 1 where a surface's own normal points out of the material, and else -1."""
    count, is_on = len(mosaic.surfaces), mosaic.label >= 0
    points, label = mosaic.cloud.points[is_on], mosaic.label[is_on]
    normals = assigned_distances(mosaic.surfaces, label, points)[1]
    agreements = _orientation_affinity(mosaic)
    if mosaic.cloud.has_normals:
        votes = np.bincount(label, np.sign(dot(normals, mosaic.cloud.normals[is_on])), count)
        given = np.where(votes < 0, -1, 1)
        # Estimated normals often have no sign, or all face one viewpoint, even on the far side.
        if np.abs(votes).sum() > 0.9 * len(label) and given @ agreements @ given >= 0.6 * abs(agreements).sum():
            return given
    signs, shell = _propagate_signs(agreements, mosaic.sizes())
    middles = mean_by(shell[label], points, np.ones(len(points)), shell.max(initial=-1) + 1)
    volumes = np.bincount(shell[label], signs[label] * dot(normals, points - middles[shell[label]]))
    return np.where(volumes[shell] < 0, -signs, signs)


def _orientation_affinity(mosaic: SurfaceAssignment) -> csr_array:
    """(S, S) positive where two surfaces' normals are both outward or both inward, by how sure that is.

    At a convex edge each face lies behind the other, and at a concave one in front. Tangent faces face the same way,
    and the two sides of a thin wall do not.
    """
    meetings, count = mosaic.adjacency(), len(mosaic.surfaces)

    def table(values: Floats) -> csr_array:
        return coo_array((values, (meetings.source, meetings.target)), (count, count)).tocsr()

    is_wall = mosaic.is_thin_wall(meetings)
    sides = table(meetings.side * np.sqrt(meetings.links) * ~meetings.is_tangent)
    smooth = table(meetings.cosine * meetings.links * meetings.is_tangent * np.where(is_wall, -0.02, 0.25))
    return csr_array(sides.multiply(sides.T) + smooth + smooth.T)


def _propagate_signs(agreements: csr_array, sizes: Ints) -> tuple[Ints, Ints]:
    """(S,) signs that agree, surest first, and (S,) the connected shell of each."""
    signs, shell, pulls, shells = np.zeros_like(sizes), np.zeros_like(sizes), np.zeros(len(sizes)), 0
    for _ in sizes:
        own = np.argmax(np.abs(pulls) * (signs == 0))
        if signs[own] or not pulls[own]:
            own, shells = np.argmax(sizes * (signs == 0)), shells + 1
        signs[own], shell[own] = -1 if pulls[own] < 0 else 1, shells - 1
        row = slice(*agreements.indptr[own : own + 2])
        pulls[agreements.indices[row]] += signs[own] * agreements.data[row]
    return signs, shell
