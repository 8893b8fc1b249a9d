"""Joints that might carry the changed points of one pose onto those of the other, from pairs of oriented points."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.articulation.settling import HINGE, SLIDE, Hold
from partwise.articulation.surfels import Surfels, rough_scores
from partwise.geometry.rigid import carried, motion_of, turn_about
from partwise.geometry.vectors import dot, norm, squared_distances, unit
from partwise.shape import Floats, Ints

_SEEDS, _PARTNERS, _PROBES = 24, 250, 48
_WIDEST_TURN = 2.7


class Proposal(NamedTuple):
    motion: Floats
    hold: Hold


class _Batch(NamedTuple):
    """H joints in the second pose: each one's seed, its (H, 4, 4) motion, and its (H, 3) axis, or zero if that is free."""

    kind: int
    seed: Ints
    motions: Floats
    axes: Floats


def propose(pair: tuple[Surfels, Surfels], changed: list[Floats], parent: Floats, rng: Generator) -> list[Proposal]:
    """The best few about each of some seeds. `changed` is (N,) from 0 to 1 for each pose."""
    first, second = pair
    starts, ends = (np.flatnonzero(own > 0.5) for own in changed)
    if min(len(starts), len(ends)) < 5:
        return []
    points, normals = carried(parent, first.points[starts]), first.normals[starts] @ parent[:3, :3].T
    seeds, partners = rng.choice(len(starts), _SEEDS), rng.permutation(ends)[:_PARTNERS]
    # A seed's probes are mostly around it, so that a small part is not drowned by a large one.
    apart = squared_distances(points[seeds], points) / rng.uniform(0.15, 0.5, (_SEEDS, 1)) ** 2
    probes = np.argsort(rng.exponential(size=apart.shape) * (1 + apart) ** 2)[:, np.arange(_PROBES) % len(starts)]
    probes = rng.permuted(probes, axis=1)
    axes = main_axes(first.directions @ parent[:3, :3].T)
    ours, theirs = (points[seeds], normals[seeds]), (second.points[partners], second.normals[partners])
    batches = [*_slides(ours, theirs, axes), *_hinges(ours, theirs, axes, second.spacing, rng)]

    proposals = []
    for kind, seed, motions, own_axes in batches:
        scores = rough_scores(points[probes], normals[probes], seed, motions, second, 0.4 + 0.6 * changed[1])
        scores *= 1 - 0.1 * norm(carried(motions, points[seeds][seed]) - points[seeds][seed])
        order = np.lexsort((-scores, seed))
        for best in order[np.flatnonzero(np.diff(seed[order], prepend=-1))]:
            proposals.append(
                (seed[best], scores[best], Proposal(motions[best] @ parent, Hold(kind, parent, own_axes[best])))
            )
    tops = np.zeros(_SEEDS)
    for seed, score, _ in proposals:
        tops[seed] = max(tops[seed], score)
    return [proposal for seed, score, proposal in proposals if score > max(0.12, 0.75 * tops[seed])]


def main_axes(directions: Floats) -> Floats:
    """(D, 3) the commonest normals, and the directions that are square to two of them."""
    axes = list(directions[:4])
    for first, second in (0, 1), (0, 2), (1, 2):
        if (
            second < len(directions)
            and np.abs(np.array(axes) @ (own := unit(np.cross(directions[first], directions[second])))).max() < 0.998
        ):
            axes.append(own)
    return np.array(axes).reshape(-1, 3)


def _slides(ours: tuple[Floats, Floats], theirs: tuple[Floats, Floats], axes: Floats) -> list[_Batch]:
    """From a seed to each partner that faces as it does: straight there, or along a main axis."""
    seed, partner = np.nonzero(np.abs(ours[1] @ theirs[1].T) > 0.9)
    steps = theirs[0][partner] - ours[0][seed]
    along = steps @ axes.T
    pair, axis = np.nonzero(dot(steps, steps)[:, None] - along**2 < 0.2**2)
    return [
        _Batch(SLIDE, seed[pair], motion_of(np.eye(3), axes[axis] * along[pair, axis, None]), axes[axis]),
        _Batch(SLIDE, seed[::2], motion_of(np.eye(3), steps[::2]), 0 * steps[::2]),
    ]


def _hinges(
    ours: tuple[Floats, Floats], theirs: tuple[Floats, Floats], axes: Floats, spacing: float, rng: Generator
) -> list[_Batch]:
    """A turn keeps a point's height along its axis, and its normal's too."""
    seed, partner = (own.ravel() for own in np.indices((len(ours[0]), len(theirs[0]))))
    start, end, before, after = ours[0][seed], theirs[0][partner], ours[1][seed], theirs[1][partner]
    is_flipped = (dot(before, after) < 0) ^ (rng.random(len(seed)) < 0.4 - 0.3 * np.abs(dot(before, after)))
    after, steps = np.where(is_flipped[:, None], -after, after), end - start

    def turns(pair: Ints, axis: Floats, is_fixed: bool) -> _Batch:
        was, now = (own[pair] - axis * dot(own[pair], axis)[:, None] for own in (before, after))
        angle = np.arctan2(dot(np.cross(was, now), axis), dot(was, now))
        # A face that is square to the axis shows no angle.
        angle = np.where(dot(was, was) < 0.1, rng.uniform(-2, 2, len(pair)), angle)
        kept = (np.abs(angle) > 0.06) & (np.abs(angle) < _WIDEST_TURN)
        pair, axis, angle = pair[kept], axis[kept], angle[kept]
        origin = (start[pair] + end[pair]) / 2 + np.cross(axis, steps[pair]) / (2 * np.tan(angle / 2))[:, None]
        kept = norm(np.cross(origin, axis)) < 1.5
        return _Batch(HINGE, seed[pair[kept]], turn_about(origin[kept], axis[kept], angle[kept]), axis[kept] * is_fixed)

    level = max(0.06, 2 * spacing)
    pair, axis = np.nonzero((np.abs(steps @ axes.T) < level) & (np.abs((after - before) @ axes.T) < 0.15))
    in_wall = unit(np.cross(before, after))
    flat, some = np.flatnonzero(np.abs(dot(in_wall, steps)) < level), np.arange(0, len(seed), 2)
    anywhere = unit(np.cross(steps[some], after[some] - before[some]))
    return [turns(pair, axes[axis], True), turns(np.r_[flat, some], np.vstack([in_wall[flat], anywhere]), False)]
