"""Whether the vertices of some poses correspond, and if they do, their bodies. Motions and borders are then exact."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation.bodies import Bodies
from partwise.articulation.rigid_sets import MOST_SETS, Tracks
from partwise.errors import PartwiseError
from partwise.geometry.pieces import components, first_of_each, row_ids
from partwise.geometry.rigid import carried, motion_of
from partwise.geometry.triangles import areas_of, points_on, vertex_triangles
from partwise.geometry.vectors import norm
from partwise.shape import Bools, FaceTable, Floats, Ints, Shape

_PROBES, _TRIAL = 2400, 20_000
_FINEST, _ROUNDING, _NOISIEST = 1e-4, 0.002, 0.02
_DEVIATIONS, _LEAST_POINTS = 8, 4


def track(shapes: Sequence[Shape], rng: Generator) -> Bodies | None:
    """None if the vertices turn out not to correspond."""
    first = shapes[0]
    if any(len(shape.vertices) != len(first.vertices) for shape in shapes):
        return None
    if first.is_cloud and (step := len(first.vertices) // _TRIAL) > 2 and not _do_some_correspond(shapes, step):
        return None
    is_known = np.all([shape.is_finite for shape in shapes], axis=0)
    triangles, areas = local_triangles(first, is_known)
    if not areas.any():
        return None
    weights = areas / areas.sum()
    probes = triangles[rng.choice(len(triangles), _PROBES, p=weights)]
    corners = np.array([shape.vertices[probes] for shape in shapes])
    if (inward := _frames(corners)) is None:
        return None
    places = np.array(
        [carried(to, np.nan_to_num(own.vertices, posinf=0, neginf=0)) for own, to in zip(shapes, inward, strict=True)]
    )
    # What stayed put may have been saved bit for bit, and says nothing of how the rest was rounded.
    noise = _noise(places, probes[(corners != corners[0]).any(axis=(0, 2, 3))], 0.25)
    if noise > _NOISIEST / (2 if first.is_cloud else 1):
        return None

    piece = components(len(first.vertices), triangles[:, [0, 0]].ravel(), triangles[:, 1:].ravel())
    tracks = Tracks(places, triangles, weights, piece, max(_FINEST, _DEVIATIONS * noise))
    if mirrored := [shape for pose, shape in enumerate(shapes) if pose and tracks.is_mirrored(pose, probes, rng)]:
        raise PartwiseError(f"{mirrored[0].name} is a mirror image of {first.name}; export both with the same axes")
    sets = tracks.rigid_sets(rng)
    # A slide may leave rounded lengths as they were, where a turn does not.
    rounding = _noise(places, triangles[sets.strays], 0.75)
    if tracks.tolerance < _DEVIATIONS * rounding and rounding < _ROUNDING:
        tracks = tracks._replace(tolerance=_DEVIATIONS * rounding)
        sets = tracks.rigid_sets(rng)
    # Two depth images from one camera seem to correspond wherever nothing moved.
    unexplained = float(weights[sets.strays].sum())
    if unexplained > (0.01 if first.is_cloud else 0.2):
        return None
    if len(sets.motions) == MOST_SETS and unexplained > 0:
        raise PartwiseError(f"{first.name} has over {MOST_SETS} pieces that move differently; that is the most links")
    if first.is_cloud:  # Three points astride a hinge may keep their distances by chance.
        counts = np.bincount(tracks.owners(sets.motions, np.flatnonzero(is_known)[:, None])[0])
        real = np.flatnonzero(counts >= min(_LEAST_POINTS, counts.max()))
        sets = sets._replace(motions=sets.motions[real], members=[sets.members[index] for index in real])
    body_of = [_element_owners(shape, is_known, tracks, sets.motions) for shape in shapes]
    points = [_sample(places[0][triangles[members]], weights[members], rng) for members in sets.members]
    return Bodies(inward, sets.motions, points, body_of, max(_FINEST, tracks.tolerance / 4), unexplained, True)


def _do_some_correspond(clouds: Sequence[Shape], step: int) -> bool:
    """Two scans often have the same number of points, and a few of those show as well as all that they differ."""
    known = np.flatnonzero(np.all([cloud.is_finite for cloud in clouds], axis=0))[::step]
    some = (Shape.from_points(cloud.vertices[known], name=cloud.name) for cloud in clouds)
    return bool(len(known) and track(list(some), np.random.default_rng(0)))


def is_reordered(shape: Shape, first: Shape) -> bool:
    """Whether it has the same nodes or groups in another order. Two equal drawers would seem to have swapped places."""
    pairs = (shape.nodes, first.nodes), (shape.groups, first.groups)
    return any(_names(a) != _names(b) and sorted(_names(a)) == sorted(_names(b)) for a, b in pairs if a and b)


def _names(table: FaceTable[Any]) -> list[str]:
    """In the order of their first faces."""
    used, firsts = np.unique(table.of_face, return_index=True)
    items = [table.items[index] for index in used[np.argsort(firsts)] if index >= 0]
    return [item if isinstance(item, str) else item.name for item in items]


def local_triangles(shape: Shape, is_known: Bools) -> tuple[Ints, Floats]:
    """(T, 3) vertices that are likely to move as one, and (T,) their areas. A cloud's are a point and two near it."""
    if not shape.is_cloud:
        triangles = vertex_triangles(shape)
        return triangles, areas_of(shape.vertices[triangles]) * is_known[triangles].all(axis=1)
    known = np.flatnonzero(is_known)
    known = known[first_of_each(row_ids(shape.vertices[known]))]
    if len(known) < 3 or is_known.sum() < shape.is_finite.sum() / 2:
        return np.zeros((0, 3), np.int64), np.zeros(0)
    near = KDTree(shape.vertices[known], balanced_tree=False).query(shape.vertices[known], [2, 3], workers=-1)[1]
    return np.column_stack([known, known[near]]), np.ones(len(known))


def _frames(corners: Floats) -> Floats | None:
    """(P, 4, 4) each pose's map to its working frame, from (P, n, 3, 3) triangles. None if they have no size."""
    middles, lengths = corners.mean(axis=(1, 2)), edge_lengths(corners)
    if not (sized := (lengths > 0).all(axis=0)).any():
        return None
    low, scales, high = np.quantile(lengths[:, sized] / lengths[0, sized], [0.25, 0.5, 0.75], axis=1)
    scales[np.abs(scales - 1) < np.minimum(0.03, high - low) + 1e-6] = 1  # Noise, and not other units.
    sizes = 1.5 * np.sqrt(corners[0].reshape(-1, 3).var(axis=0).sum()) * scales[:, None]
    return motion_of(np.eye(3) / sizes[..., None], -middles / sizes)


def edge_lengths(corners: Floats) -> Floats:
    """(P, n, 3, 3) triangles in each pose to (P, 3 n)."""
    return norm(corners - np.roll(corners, 1, axis=2)).reshape(len(corners), -1)


def _noise(places: Floats, triangles: Ints, share: float) -> float:
    """The deviation of a coordinate, from the share of the edges that change least. Others may span two bodies."""
    if not len(triangles):
        return 0.0
    lengths = edge_lengths(places[:, triangles[:: len(triangles) // 5000 + 1]])
    change = np.quantile(np.abs(lengths[1:] - lengths[0]), share, axis=1).max()
    return float(change) / NormalDist(0, 2**0.5).inv_cdf((1 + share) / 2)


def _element_owners(shape: Shape, is_known: Bools, tracks: Tracks, motions: Floats) -> Ints:
    """A point that has no position in some other pose goes with the nearest that has."""
    if not shape.is_cloud:
        spread = shape.face_starts[:-1, None] + shape.face_sizes[:, None] * np.arange(3) // 3
        return tracks.owners(motions, shape.corners[spread])[0]
    owners = np.where(is_known, tracks.owners(motions, np.arange(len(is_known))[:, None])[0], -1)
    if (is_lone := shape.is_finite & ~is_known).any():
        owners[is_lone] = owners[is_known][KDTree(shape.vertices[is_known]).query(shape.vertices[is_lone])[1]]
    return owners


def _sample(corners: Floats, weights: Floats, rng: Generator) -> Floats:
    count = 100 + round(8000 * weights.sum())
    chosen = rng.choice(len(corners), count, p=weights / weights.sum())
    return points_on(corners[chosen], rng)
