"""The points that no body found so far explains, and the case that they make for a proposed joint."""

from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation.settling import HINGE, Hold
from partwise.articulation.surfels import landings
from partwise.articulation.views import Pair
from partwise.geometry.rigid import carried, screw_of
from partwise.geometry.vectors import dot, norm, squared_distances
from partwise.shape import Floats, Ints

_MOST, _LINKS = 400, 8


class Suspects(NamedTuple):
    """A sample of one pose's changed points.

    Attributes:
        chosen: (n,) which they are.
        weights: (n,) the share of the pose that each stands for.
        near: (n, _LINKS) the nearest among them, and `links` how surely each of those is on the same thing.
        changed: (N,) from 0 to 1, for every point of the pose.
        hidden: (n,) the other pose's cover of where each would be if it had stayed.
    """

    chosen: Ints
    weights: Floats
    near: Ints
    links: Floats
    changed: Floats
    hidden: Floats

    @classmethod
    def among(cls, pair: Pair, side: int, changed: Floats, whole: Floats, rng: Generator) -> Self:
        surfels, every = pair[side].surfels, np.flatnonzero(changed > 0.3)
        if len(every) < _LINKS:
            every = np.argpartition(-changed, _LINKS)[:_LINKS]
        chosen = rng.permutation(every)[:_MOST]
        points, normals = surfels.points[chosen], surfels.normals[chosen]
        gaps, near = KDTree(points).query(points, _LINKS)
        reach = surfels.reach[chosen, None] * np.sqrt(len(every) / len(chosen))
        links = np.exp(-np.square(gaps / (3 * reach))) * (0.2 + dot(normals[near], normals[:, None]) ** 4)
        weights = (changed[chosen] + 1e-3) * len(every) / len(chosen) / len(changed)
        hidden = pair[1 - side].cover.at(carried(np.linalg.inv(whole) if side else whole, points))
        return cls(chosen, weights, near, links / links.sum(axis=1, keepdims=True), changed, hidden)


class Case(NamedTuple):
    """For each pose, (n,) how well each suspect lands, and (n,) how much of that is on changed points.

    `support` is (m, 3): those of both poses that land, where the first pose has them.
    """

    fits: list[Floats]
    mutual: list[Floats]
    gain: float
    support: Floats

    @classmethod
    def of(cls, pair: Pair, suspects: list[Suspects], motion: Floats) -> Self:
        fits, mutual, support, back = [], [], [], np.linalg.inv(motion)
        for side, own in enumerate(suspects):
            around, overlaps, _ = landings(pair[side].surfels, pair[1 - side].surfels, (motion, back)[side], own.chosen)
            total = overlaps.sum(axis=1)
            fits.append(np.minimum(1, total / 1.5))
            mutual.append(fits[-1] * dot(overlaps, suspects[1 - side].changed[around]) / (total + 1e-6))
            support.append(pair[side].surfels.points[own.chosen[total > 0.75]])
        gain = sum(own.weights @ (fits[side] + mutual[side]) / 4 for side, own in enumerate(suspects))
        return cls(fits, mutual, float(gain), np.vstack([support[0], carried(back, support[1])]))


def describe(
    pair: Pair, suspects: list[Suspects], proposals: list[tuple[Floats, Hold, Case]], owned: list[Floats]
) -> Floats:
    """(H, features) of H proposals. `owned` is, for each, (n, 3) points of its parent in the first pose."""
    cases = [case for _, _, case in proposals]
    sides = [
        _side(
            pair, side, own, *(np.array([getattr(case, name)[side] for case in cases]) for name in ("fits", "mutual"))
        )
        for side, own in enumerate(suspects)
    ]
    joints = [_joint(pair, suspects, *proposal, points) for proposal, points in zip(proposals, owned, strict=True)]
    return np.column_stack([np.minimum(*sides), np.maximum(*sides), joints]).astype(np.float32)


def _side(pair: Pair, side: int, own: Suspects, fits: Floats, mutual: Floats) -> Floats:
    """What one pose's suspects say of each proposal, and of it beside its rivals. `fits` is (H, n)."""
    surfels, support = pair[side].surfels, fits * own.weights + 1e-12
    gains = support.sum(axis=1)
    shares, spread, whole = support / gains[:, None], fits, []
    for depth in range(8):  # A true motion explains the whole of the thing that it explains some of.
        spread = dot(spread[:, own.near], own.links)
        whole += [dot(shares, spread)] * (depth in (0, 2, 7))
    points, normals = surfels.points[own.chosen], surfels.normals[own.chosen]
    extents = np.linalg.eigvalsh(_second_moments(shares, points) - _outer(shares @ points))
    facings = np.linalg.eigvalsh(_second_moments(shares, normals))
    claimed = shares @ fits.T  # Of each one's support, how much each other explains too.
    rivals = np.where(np.eye(len(fits), dtype=bool), 0, claimed * gains)
    return np.column_stack(
        [
            np.log(gains + 1e-4) + 4,
            gains / own.weights.sum(),
            np.full(len(fits), np.log(own.weights.sum()) + 3),
            mutual @ own.weights / gains,
            dot(shares, fits),
            *whole,
            np.log(np.abs(extents) + 1e-4) / 2 + 2,
            np.sqrt(np.abs(facings[:, :2])),
            shares @ own.hidden,
            shares @ pair[side].cover.at(points),
            shares @ surfels.slope[own.chosen] * 5,
            np.log((rivals.max(axis=1) + 1e-4) / (np.diag(claimed) * gains + 1e-4)).clip(-1, 1),
            np.log((gains + 1e-4) / (gains.max() + 1e-4)),
        ]
    )


def _joint(pair: Pair, suspects: list[Suspects], motion: Floats, hold: Hold, case: Case, parent: Floats) -> Floats:
    """How much it looks like a joint that someone would build: where its axis lies, and how far it moves."""
    first, relative = pair[0].surfels, np.linalg.inv(hold.parent) @ motion
    origin, axis, angle, slide = screw_of(relative, is_turn=hold.kind == HINGE)
    second = carried(np.linalg.inv(motion), pair[1].surfels.points[suspects[1].chosen])
    weights = np.concatenate([fits * own.weights for fits, own in zip(case.fits, suspects, strict=True)]) + 1e-12
    points, weights = np.vstack([first.points[suspects[0].chosen], second]), weights / weights.sum()
    middle, sure = weights @ points, case.support
    spreads, axes = np.linalg.eigh((points - middle).T * weights @ (points - middle))
    normals = first.normals[suspects[0].chosen], pair[1].surfels.normals[suspects[1].chosen] @ motion[:3, :3]
    is_hinge, facing = hold.kind == HINGE, np.abs(np.vstack(normals) @ axis)
    pivot = origin + axis * ((middle - origin) @ axis)
    from_axis, beside = np.sort(norm(np.cross(sure - origin, axis))), np.abs((parent - middle) @ axis) < 0.5
    held = np.sort(norm(np.cross(parent[beside] - origin, axis)))[:4].max(initial=0) if beside.any() else 1.0
    touching = np.sqrt(squared_distances(sure[:: len(sure) // 40 + 1], parent).min(axis=1))
    hinge = [
        abs(angle),
        np.log(from_axis[min(2, len(sure) - 1)] + 0.02) + 2,
        np.log(from_axis[min(2, len(sure) - 1)] / (from_axis[-1] + 1e-3) + 0.02) + 2,
        np.log(held + 0.02) + 2,
        np.log(abs((pivot - middle) @ axes[:, 0]) + 0.01) + 3,
        norm(pivot - middle) / np.sqrt(spreads.sum() + 1e-4),
    ]
    slides = [abs(slide), slide * (middle @ axis), norm(np.cross(middle, axis))]
    columns = [
        is_hinge,
        *(np.array(hinge).clip(-5, 5) * is_hinge),
        *(np.array(slides) * (not is_hinge)),
        norm(carried(relative, middle[None])[0] - middle),
        _tilt(np.abs(pair[0].axes @ axis).max(initial=0)),
        _tilt(np.abs(axis @ axes).max()),
        abs(axis @ axes[:, 0]),
        abs(axis @ axes[:, 2]),
        weights @ facing,
        np.log(touching.min() + 0.02) + 2,
        np.log(np.median(touching) + 0.02) + 2,
        np.log(first.slab / first.spacing),
    ]
    return np.array(columns, np.float32)


def _tilt(cosine: float) -> float:
    return np.log(np.sqrt(max(0.0, 1 - cosine**2)) + 0.02) + 2


def _outer(rows: Floats) -> Floats:
    return rows[:, :, None] * rows[:, None]


def _second_moments(shares: Floats, rows: Floats) -> Floats:
    """(H, n) and (n, 3) to (H, 3, 3)."""
    return (shares @ _outer(rows).reshape(-1, 9)).reshape(-1, 3, 3)
