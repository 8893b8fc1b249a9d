"""Joints that might carry the changed points of one pose onto those of the other."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.articulation.settling import HINGE, SLIDE, Hold, Pull
from partwise.articulation.surfels import Surfels, nearest, rough_scores
from partwise.geometry.rigid import carried, motion_of, turn_about
from partwise.geometry.vectors import dot, norm, squared_distances, unit
from partwise.shape import Floats, Ints

_SEEDS, _PARTNERS, _PROBES, _VOTERS = 24, 200, 64, 600
_WIDEST_TURN = 2.7
_ROUGH = Pull(widest=0.06, steps=6, overhang=0.5)
_PLACED = Pull(widest=0.03, steps=4, overhang=0.0)
"""For a joint that is placed already. Its part may be one of two that meet edge to edge, and must not drift."""


class Proposal(NamedTuple):
    """`chosen` are the points of each pose that it was found from, and `pull` is how to refine it on them."""

    motion: Floats
    hold: Hold
    chosen: tuple[Ints, Ints]
    pull: Pull


class _Changed(NamedTuple):
    """Changed points in the second pose's frame, with (n,) their places among their own pose's."""

    among: Ints
    points: Floats
    normals: Floats

    def take(self, chosen: Ints) -> "_Changed":
        return _Changed(self.among[chosen], self.points[chosen], self.normals[chosen])


class _Batch(NamedTuple):
    """H joints: each one's seed, its (H, 4, 4) motion, and its (H, 3) axis, or zero if that is free."""

    kind: int
    seed: Ints
    motions: Floats
    axes: Floats
    pull: Pull = _ROUGH


def propose(
    pair: tuple[Surfels, Surfels], changed: list[Floats], parent: Floats, axes: Floats, most: int, rng: Generator
) -> list[Proposal]:
    """About `most` joints on a parent with this (4, 4) motion. `changed` is (N,) from 0 to 1 for each pose."""
    first, second = pair
    starts, ends = (rng.permutation(np.flatnonzero(own > 0.4))[: 2 * _VOTERS] for own in changed)
    if min(len(starts), len(ends)) < 5:
        return []
    ours = _Changed(starts, carried(parent, first.points[starts]), first.normals[starts] @ parent[:3, :3].T)
    theirs, axes = _Changed(ends, second.points[ends], second.normals[ends]), axes @ parent[:3, :3].T
    reach = second.spacing * np.sqrt(max(1, np.sum(changed[1] > 0.4) / _VOTERS))
    voters = ours.take(np.arange(min(len(starts), _VOTERS))), theirs.take(np.arange(min(len(ends), _VOTERS)))
    slides = _voted_slides(*voters, axes, parent, reach, second.slab)[: most // 2]
    return slides + _from_seeds(ours, theirs, second, changed[1], axes, parent, most, rng)


def _voted_slides(
    ours: _Changed, theirs: _Changed, axes: Floats, parent: Floats, reach: float, slab: float
) -> list[Proposal]:
    """Two points that lie one behind the other along an axis vote for the step between them. The best come first."""
    found, is_alike = [], np.abs(ours.normals @ theirs.normals.T) > 0.85
    apart = squared_distances(ours.points, theirs.points)
    for axis in axes[:4]:
        steps = theirs.points @ axis - (ours.points @ axis)[:, None]
        start, end = np.nonzero(is_alike & (apart - steps**2 < (1.5 * reach) ** 2))
        steps, facing = steps[start, end], np.abs(ours.normals[start] @ axis) > 0.7
        # Faces across the axis give its length exactly. A pane that slides in its own plane has only its bars.
        for votes, width, count in (facing, max(slab, 0.004), 8), (np.ones(len(steps), bool), 0.03, 2):
            for step, height in _peaks(steps[votes], width)[:count]:
                near = votes & (np.abs(steps - step) < 2 * width)
                chosen = np.unique(ours.among[start[near]])[:80], np.unique(theirs.among[end[near]])[:80]
                pull = Pull(width, 3, 0.0 if votes is facing else 0.5)
                motion = motion_of(np.eye(3), step * axis) @ parent
                found.append((height / (width + 0.02), Proposal(motion, Hold(SLIDE, parent, axis), chosen, pull)))
    return [proposal for _, proposal in sorted(found, key=lambda own: -own[0])]


def _peaks(values: Floats, width: float) -> list[tuple[float, float]]:
    """The places and the heights of the modes of values within 2 of zero, highest first."""
    bins = np.bincount(np.round((values.clip(-2, 2) + 2) * 3 / width).astype(int), minlength=9)
    smooth = np.convolve(bins, [0.25, 0.6, 0.9, 1, 0.9, 0.6, 0.25], "same")
    padded = np.pad(smooth, 1)
    tops = np.flatnonzero((smooth > padded[:-2]) & (smooth >= padded[2:]) & (smooth > 6))
    return [(top * width / 3 - 2, smooth[top]) for top in tops[np.argsort(-smooth[tops])]]


def _from_seeds(
    ours: _Changed,
    theirs: _Changed,
    second: Surfels,
    changed: Floats,
    axes: Floats,
    parent: Floats,
    most: int,
    rng: Generator,
) -> list[Proposal]:
    """The best joints that carry each of some seeds to any of some partners, judged on probes around the seed."""
    seeds, partners = (
        ours.take(np.arange(_SEEDS) % len(ours.among)),
        theirs.take(np.arange(len(theirs.among))[:_PARTNERS]),
    )
    apart = squared_distances(seeds.points, ours.points) / rng.uniform(0.15, 0.5, (_SEEDS, 1)) ** 2
    nearest_first = np.argsort(rng.exponential(size=apart.shape) * (1 + apart) ** 2)
    probes = ours.take(rng.permuted(nearest_first[:, np.arange(_PROBES) % len(ours.among)], axis=1))
    found = []
    for kind, seed, motions, own_axes, pull in _joints(seeds, partners, axes, max(0.06, 2 * second.spacing), rng):
        scores = rough_scores(probes.points, probes.normals, seed, motions, second, 0.4 + 0.6 * changed)
        scores *= 1 - 0.2 * norm(carried(motions, seeds.points[seed]) - seeds.points[seed])
        scores *= 1.3 if pull is _PLACED else 1
        order = np.lexsort((-scores, seed))
        bests = order[np.flatnonzero(np.diff(seed[order], prepend=-1))]
        found += [(seed[own], scores[own], motions[own], Hold(kind, parent, own_axes[own]), pull) for own in bests]
    tops = np.zeros(_SEEDS)
    np.maximum.at(tops, np.array([own[0] for own in found], int), [own[1] for own in found])

    proposals, taken = list[Proposal](), np.zeros((0, 4, 4))
    # Each seed's best comes before any seed's second, so that every changed thing has a proposal.
    for seed, score, motion, hold, pull in sorted(found, key=lambda own: -own[1] / (tops[own[0]] + 0.1)):
        if score > 0.12 and len(proposals) < most and (gaps(taken, motion, probes.points[seed, :8]) > 0.04).all():
            landed = nearest(second, carried(motion, probes.points[seed]))
            chosen = np.unique(probes.among[seed]), np.unique(landed[changed[landed] > 0.2])
            proposals.append(Proposal(motion @ parent, hold, chosen, pull))
            taken = np.concatenate([taken, motion[None]])
    return proposals


def gaps(motions: Floats, motion: Floats, points: Floats) -> Floats:
    """(H,) how far each of (H, 4, 4) motions carries (n, 3) points from where the one does, in the mean."""
    differences = motions - motion
    return norm(points @ differences[:, :3, :3].mT + differences[:, None, :3, 3]).sum(axis=1) / len(points)


def _joints(seeds: _Changed, partners: _Changed, axes: Floats, level: float, rng: Generator) -> list[_Batch]:
    """From each seed to each partner. A turn keeps the heights along its axis of a point and of its normal."""
    seed, partner = (own.ravel() for own in np.indices((len(seeds.among), len(partners.among))))
    start, end, before, after = (
        seeds.points[seed],
        partners.points[partner],
        seeds.normals[seed],
        partners.normals[partner],
    )
    cosines = dot(before, after)
    is_flipped = (cosines < 0) ^ (rng.random(len(seed)) < 0.45 - 0.4 * np.abs(cosines))
    after, steps = np.where(is_flipped[:, None], -after, after), end - start

    def turns(pair: Ints, axis: Floats, is_fixed: bool, is_crease: bool = False) -> _Batch:
        was, now = (own[pair] - axis * dot(own[pair], axis)[:, None] for own in (before, after))
        angle = np.arctan2(dot(np.cross(was, now), axis), dot(was, now))
        angle = np.where(
            dot(was, was) < 0.1, rng.uniform(-2, 2, len(pair)), angle
        )  # A face square to the axis shows none.
        kept = (np.abs(angle) > 0.06) & (np.abs(angle) < _WIDEST_TURN)
        pair, axis, angle = pair[kept], axis[kept], angle[kept]
        origin = (start[pair] + end[pair]) / 2 + np.cross(axis, steps[pair]) / (2 * np.tan(angle / 2))[:, None]
        if is_crease:
            inward = np.cross(axis, before[pair])
            origin = start[pair] + inward * (dot(steps[pair], after[pair]) / dot(inward, after[pair]))[:, None]
        kept = norm(np.cross(origin, axis)) < 1.5
        motions = turn_about(origin[kept], axis[kept], angle[kept])
        return _Batch(HINGE, seed[pair[kept]], motions, axis[kept] * is_fixed, _PLACED if is_crease else _ROUGH)

    pair, axis = np.nonzero((np.abs(steps @ axes.T) < level) & (np.abs((after - before) @ axes.T) < 0.15))
    crease = unit(np.cross(before, after))
    bent = np.flatnonzero((np.abs(cosines) < 0.995) & (partner < _PARTNERS // 3))
    flat, some = np.flatnonzero(np.abs(dot(crease, steps)) < level), np.arange(0, len(seed), 2)
    anywhere = unit(np.cross(steps[some], after[some] - before[some]))
    alike = np.flatnonzero(np.abs(cosines) > 0.9)[::2]
    return [
        turns(bent, crease[bent], False, is_crease=True),  # Most doors are hinged where their two planes meet.
        turns(pair, axes[axis], True),
        turns(np.r_[flat, some], np.vstack([crease[flat], anywhere]), False),
        _Batch(SLIDE, seed[alike], motion_of(np.eye(3), steps[alike]), 0 * steps[alike]),
    ]
