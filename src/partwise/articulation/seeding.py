"""Joints that carry one oriented point onto another, tried on the points around it."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.articulation.proposals import Oriented, Proposal
from partwise.articulation.settling import HINGE, SLIDE, Hold, Pull
from partwise.articulation.surfels import Surfels, nearest, rough_scores
from partwise.geometry.rigid import carried, gaps, motion_of, turn_about
from partwise.geometry.vectors import dot, norm, squared_distances, unit
from partwise.shape import Floats, Ints

_SEEDS, _PARTNERS, _PROBES = 24, 200, 64
WIDEST_TURN = 2.7
_ROUGH = Pull(widest=0.06, steps=6, overhang=0.5)
_PLACED = Pull(widest=0.03, steps=4, overhang=0.0)
"""For a joint that is placed already. Its part may be one of two that meet edge to edge, and must not drift."""


class _Batch(NamedTuple):
    """H joints: each one's seed, its (H, 4, 4) motion, and its (H, 3) axis, or zero if that is free."""

    kind: int
    seed: Ints
    motions: Floats
    axes: Floats
    pull: Pull = _ROUGH


def from_seeds(
    ours: Oriented,
    theirs: Oriented,
    second: Surfels,
    changed: Floats,
    axes: Floats,
    parent: Floats,
    most: int,
    rng: Generator,
) -> list[Proposal]:
    """The best joints that carry each of some seeds to any of some partners, judged on probes around the seed."""
    seeds = ours.take(np.arange(_SEEDS) % len(ours.among))
    partners = theirs.take(np.arange(len(theirs.among))[:_PARTNERS])
    # Probes are mostly around their seed, so that a small part is not drowned by a large one.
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


def _joints(seeds: Oriented, partners: Oriented, axes: Floats, level: float, rng: Generator) -> list[_Batch]:
    """From each seed to each partner. A turn keeps the heights along its axis of a point and of its normal."""
    seed, partner = (own.ravel() for own in np.indices((len(seeds.among), len(partners.among))))
    (_, start, before), (_, end, after) = seeds.take(seed), partners.take(partner)
    cosines = dot(before, after)
    is_flipped = (cosines < 0) ^ (rng.random(len(seed)) < 0.45 - 0.4 * np.abs(cosines))
    after, steps = np.where(is_flipped[:, None], -after, after), end - start

    def turns(pair: Ints, axis: Floats, is_fixed: bool, is_crease: bool = False) -> _Batch:
        was, now = (own[pair] - axis * dot(own[pair], axis)[:, None] for own in (before, after))
        angle = np.arctan2(dot(np.cross(was, now), axis), dot(was, now))
        shows_none = dot(was, was) < 0.1  # A face that is square to the axis.
        angle = np.where(shows_none, rng.uniform(-2, 2, len(pair)), angle)
        kept = (np.abs(angle) > 0.06) & (np.abs(angle) < WIDEST_TURN)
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
