"""The rigid bodies of poses whose vertices correspond. Then motions are exact, and so are the bodies' borders."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation.bodies import Bodies
from partwise.geometry.pieces import components
from partwise.geometry.ragged import members_of
from partwise.geometry.rigid import best_motion, carried, motion_of
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import norm, squared_distances
from partwise.shape import Bools, Floats, Ints, Shape

MOST_BODIES = 256
_PROBES, _TRIES = 600, 48
_FINEST, _ROUNDING, _NOISIEST = 1e-4, 0.002, 0.02
_LEAST_SHARE, _LEAST_WELDED = 5e-5, 0.003
"""The least share of the area that a body has, and the least if it is only some of a connected piece."""


def track(shapes: Sequence[Shape], rng: Generator) -> Bodies | None:
    """None if the vertices turn out not to correspond."""
    first = shapes[0]
    if any(not np.array_equal(own.is_finite, first.is_finite) for own in shapes) or first.is_finite.sum() < 3:
        return None
    triangles, weights = _triangles(first)
    if not weights.any():
        return None
    weights = weights / weights.sum()
    probes = triangles[rng.choice(len(triangles), 4 * _PROBES, p=weights)]
    corners = np.array([own.vertices[probes] for own in shapes])
    if (inward := _frames(corners)) is None:
        return None
    places = np.array([carried(to, np.nan_to_num(own.vertices)) for own, to in zip(shapes, inward, strict=True)])
    # What stayed put may have been saved bit for bit, and says nothing of how the rest was rounded.
    noise = _noise(places, probes[(corners != corners[0]).any(axis=(0, 2, 3))])
    if noise > _NOISIEST / (2 if first.is_cloud else 1):
        return None
    piece = components(len(first.vertices), triangles[:, [0, 0]].ravel(), triangles[:, 1:].ravel())
    members, strays = _rigid_sets(places, triangles, weights, piece, _tolerance(noise), rng)
    # A slide may leave rounded lengths as they were, where a turn does not.
    if _tolerance(noise) < _tolerance(theirs := _noise(places, triangles[strays])) < _tolerance(_ROUNDING):
        members, strays = _rigid_sets(places, triangles, weights, piece, _tolerance(noise := theirs), rng)
    motions = np.array([_fitted(places, triangles[own]) for own in members])
    if first.is_cloud:  # Its triangles may span two bodies.
        strays = strays[
            _owners(places, motions, triangles[strays, :1], piece, _tolerance(noise))[1] > _tolerance(noise)
        ]
    # Two depth images from one camera seem to correspond wherever nothing moved.
    if (unexplained := float(weights[strays].sum())) > (0.01 if first.is_cloud else 0.2):
        return None
    body_of = [_element_owners(own, places, motions, piece, _tolerance(noise)) for own in shapes]
    points = [_sample(places[0][triangles[own]], weights[own], rng) for own in members]
    return Bodies(inward, motions, points, body_of, max(_FINEST, 2 * noise), unexplained, True)


def _tolerance(noise: float) -> float:
    return max(_FINEST, 8 * noise)


def _triangles(shape: Shape) -> tuple[Ints, Floats]:
    """(T, 3) vertices that are likely to move as one, and (T,) their areas. A cloud's are a point and two near it."""
    if not shape.is_cloud:
        triangles = shape.corners[triangulate(shape).corners]
        return triangles, norm(area_vectors(shape.vertices[triangles]))
    finite = np.flatnonzero(shape.is_finite)
    ranks = np.minimum([2, 3], len(finite)).tolist()
    near = KDTree(shape.vertices[finite], balanced_tree=False).query(shape.vertices[finite], ranks)[1]
    return np.column_stack([finite, finite[near]]), np.ones(len(finite))


def _frames(corners: Floats) -> Floats | None:
    """(P, 4, 4) each pose's map to its working frame, from (P, n, 3, 3) triangles. None if they have no size."""
    middles, lengths = corners.mean(axis=(1, 2)), _edge_lengths(corners)
    if not (sized := (lengths > 0).all(axis=0)).any():
        return None
    scales = np.median(lengths[:, sized] / lengths[0, sized], axis=1)
    scales[np.abs(scales - 1) < 0.03] = 1  # Noise, and not other units.
    sizes = 1.5 * np.sqrt(corners[0].reshape(-1, 3).var(axis=0).sum()) * scales[:, None]
    return motion_of(np.eye(3) / sizes[..., None], -middles / sizes)


def _edge_lengths(corners: Floats) -> Floats:
    return norm(corners - np.roll(corners, 1, axis=2)).reshape(len(corners), -1)


def _noise(places: Floats, triangles: Ints) -> float:
    """The deviation of a coordinate, from how the triangles' edges change in length."""
    lengths = _edge_lengths(places[:, triangles[:: len(triangles) // 5000 + 1]])
    return float(np.quantile(np.abs(lengths[1:] - lengths[0]), 0.75, axis=1).max()) / 1.6 if len(triangles) else 0.0


def _rigid_sets(
    places: Floats, triangles: Ints, weights: Floats, piece: Ints, tolerance: float, rng: Generator
) -> tuple[list[Ints], Ints]:
    """The triangles of each body, and those of none."""
    motions, members = _rigid_motions(places, triangles, weights, piece[triangles[:, 0]], tolerance, rng), list[Ints]()
    for _ in range(2):  # Beside a hinge, the first body found took in some of the second.
        body, misses = _owners(places, motions, triangles, piece, tolerance)
        members = members_of(np.where(misses < tolerance, body, -1), len(motions))
        members = [own for own in members if weights[own].sum() >= _LEAST_SHARE]
        motions = np.array([_fitted(places, triangles[own]) for own in members])
    return members, np.flatnonzero((misses >= tolerance) & (weights > 0))


def _rigid_motions(
    places: Floats, triangles: Ints, weights: Floats, piece: Ints, tolerance: float, rng: Generator
) -> Floats:
    """(L, P, 4, 4) of the (P, V, 3) vertices. Each round takes the motion of the most area that is left."""
    motions, left, failures, areas = list[Floats](), weights.copy(), 0, np.bincount(piece, weights)
    while len(motions) < MOST_BODIES and failures < 3 and left.sum() > _LEAST_SHARE:
        probes = triangles[rng.choice(len(triangles), _PROBES, p=left / left.sum())]
        # A triangle alone is enough if it is exact. With noise it takes many, near enough to be of one body.
        order = np.argsort(squared_distances(places[0, probes[:_TRIES, 0]], places[0, probes[:, 0]]))
        ranks = (rng.random((_TRIES, 8)) * np.geomspace(0.1, _PROBES / 2, _TRIES)[:, None]).astype(int)
        groups = places[:, probes[np.take_along_axis(order, ranks, axis=1)].reshape(_TRIES, -1)]
        tries = best_motion(groups[:1], groups).swapaxes(0, 1)
        motion = max(tries, key=lambda own: _follow(places, own, probes[:200], 2 * tolerance).sum())
        for slack in 4, 2, 1:
            if (follows := _follow(places, motion, probes, slack * tolerance)).any():
                motion = _fitted(places, probes[follows])
        members = np.flatnonzero(left)
        members = members[_follow(places, motion, triangles[members], tolerance)]
        share = left[members].sum()
        # A bit of something that bends is all but rigid too.
        if share >= _LEAST_WELDED or share >= max(_LEAST_SHARE, 0.8 * areas[np.unique(piece[members])].sum()):
            motions.append(_fitted(places, triangles[members]))
        else:
            failures += 1
        left[members] = 0
    return np.array(motions)


def _misses(places: Floats, motion: Floats) -> Floats:
    """How far the (P, 4, 4) motion is, at worst, from carrying each of (P, ..., 3) vertices to its later places."""
    flat = places.reshape(len(places), -1, 3)
    return (
        norm(flat[0] @ motion[1:, :3, :3].mT + motion[1:, None, :3, 3] - flat[1:])
        .max(axis=0)
        .reshape(places.shape[1:-1])
    )


def _follow(places: Floats, motion: Floats, triangles: Ints, tolerance: float) -> Bools:
    return _misses(places[:, triangles], motion).max(axis=1) < tolerance


def _fitted(places: Floats, triangles: Ints) -> Floats:
    own = places[:, np.flatnonzero(np.bincount(triangles.ravel()))]
    return best_motion(own[:1], own)


def _owners(places: Floats, motions: Floats, groups: Ints, piece: Ints, tolerance: float) -> tuple[Ints, Floats]:
    """The body that carries each of (G, n) groups of vertices best, and its worst miss.

    Where several are within the tolerance, the one that suits the rest of the connected piece is taken.
    """
    best, worst, least = np.zeros(len(groups), np.int64), np.full(len(groups), np.inf), np.full(len(groups), np.inf)
    for body, motion in enumerate(motions):
        misses = _misses(places, motion)
        strays = (np.bincount(piece, misses > tolerance) > 0.01 * np.bincount(piece))[piece[groups[:, 0]]]
        own = misses[groups.T]
        cost = own.mean(axis=0) + tolerance / 2 * strays
        is_better = cost < least
        best[is_better], worst[is_better], least[is_better] = body, own.max(axis=0)[is_better], cost[is_better]
    return best, worst


def _element_owners(shape: Shape, places: Floats, motions: Floats, piece: Ints, tolerance: float) -> Ints:
    if shape.is_cloud:
        alone = np.arange(len(shape.vertices))[:, None]
        return np.where(shape.is_finite, _owners(places, motions, alone, piece, tolerance)[0], -1)
    spread = shape.face_starts[:-1, None] + shape.face_sizes[:, None] * np.arange(3) // 3
    return _owners(places, motions, shape.corners[spread], piece, tolerance)[0]


def _sample(corners: Floats, weights: Floats, rng: Generator) -> Floats:
    count = 100 + round(8000 * weights.sum())
    chosen = rng.choice(len(corners), count, p=weights / weights.sum())
    return np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), corners[chosen])
