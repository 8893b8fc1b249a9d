"""Joints that might carry the changed points of one pose onto those of the other."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation.settling import HINGE, SLIDE, Hold, Pull
from partwise.articulation.surfels import Surfels, nearest, rough_scores
from partwise.geometry.rigid import carried, motion_of, turn_about
from partwise.geometry.vectors import dot, norm, squared_distances, unit
from partwise.shape import Floats, Ints

_SEEDS, _PARTNERS, _PROBES, _VOTERS = 24, 200, 64, 400
WIDEST_TURN = 2.7
_ROUGH = Pull(widest=0.06, steps=6, overhang=0.5)
_PLACED = Pull(widest=0.03, steps=4, overhang=0.0)
"""For a joint that is placed already. Its part may be one of two that meet edge to edge, and must not drift."""


class Proposal(NamedTuple):
    """`chosen` are the points of each pose that it was found from, and `pull` is how to refine it on them."""

    motion: Floats
    hold: Hold
    chosen: tuple[Ints, Ints]
    pull: Pull


class _Points(NamedTuple):
    """Points in the second pose's frame, with (n,) their places among their own pose's."""

    among: Ints
    points: Floats
    normals: Floats

    def take(self, chosen: Ints) -> "_Points":
        return _Points(self.among[chosen], self.points[chosen], self.normals[chosen])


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
    turn, axes = parent[:3, :3].T, axes @ parent[:3, :3].T
    ours = _Points(np.arange(len(first.points)), carried(parent, first.points), first.normals @ turn)
    theirs = _Points(np.arange(len(second.points)), second.points, second.normals)
    starts, ends = (rng.permutation(np.flatnonzero(own > 0.4))[: 2 * _VOTERS] for own in changed)
    slides = [own for axis in axes[:4] for own in _voted_slides((ours, theirs), (starts, ends), axis, parent, second)]
    proposals = [proposal for _, proposal in sorted(slides, key=lambda own: -own[0])[: most // 2]]
    if min(len(starts), len(ends)) >= 5:
        proposals += _from_seeds(ours.take(starts), theirs.take(ends), second, changed[1], axes, parent, most, rng)
    return proposals


def _voted_slides(
    poses: tuple[_Points, _Points], changed: tuple[Ints, Ints], axis: Floats, parent: Floats, second: Surfels
) -> list[tuple[float, Proposal]]:
    """A changed point votes for the step to each point that lies behind it along the axis, and faces as it does.

    Those need not have changed themselves: the front of a shut drawer hides among the walls around it.
    """
    across, found = np.linalg.svd(axis[None])[2][1:].T, []
    facing = [np.abs(own.normals @ axis) > 0.7 for own in poses]

    def votes(starts: Ints, ends: Ints) -> Ints:
        trees = [
            KDTree(own.points[chosen] @ across, balanced_tree=False)
            for own, chosen in zip(poses, (starts, ends), strict=True)
        ]
        pairs = trees[0].sparse_distance_matrix(trees[1], second.spacing, output_type="ndarray")
        start, end = starts[pairs["i"]], ends[pairs["j"]]
        return np.array([start, end])[:, np.abs(dot(poses[0].normals[start], poses[1].normals[end])) > 0.85]

    voters, walls = (
        [own[is_facing[own]][:_VOTERS] for own, is_facing in zip(changed, facing, strict=True)],
        [*map(np.flatnonzero, facing)],
    )
    exact = np.hstack([votes(voters[0], walls[1]), votes(walls[0], voters[1]), votes(*voters)])
    # A pane that slides in its own plane has no face to give its step exactly.
    rough = votes(changed[0][: _VOTERS // 2], changed[1][: _VOTERS // 2])
    for (start, end), width, count in (exact, max(second.slab, 0.004), 8), (rough, 0.03, 2):
        steps = (poses[1].points[end] - poses[0].points[start]) @ axis
        for step, height in _peaks(steps[np.abs(steps) > 0.03], width)[:count]:
            near = np.abs(steps - step) < 2 * width
            chosen = tuple(own[:: len(own) // 60 + 1] for own in (np.unique(start[near]), np.unique(end[near])))
            hold, pull = Hold(SLIDE, parent, axis), Pull(width, 3, 0.5 * (count == 2))
            proposal = Proposal(motion_of(np.eye(3), step * axis) @ parent, hold, (chosen[0], chosen[1]), pull)
            found.append((height / (1 + abs(step)) * (3 if count == 2 else 1), proposal))
    return found


def _peaks(values: Floats, width: float) -> list[tuple[float, float]]:
    """The places and the heights of the modes of values within 2 of zero, highest first."""
    bins = np.bincount(np.round((values.clip(-2, 2) + 2) * 3 / width).astype(int), minlength=9)
    smooth = np.convolve(bins, [0.25, 0.6, 0.9, 1, 0.9, 0.6, 0.25], "same")
    padded = np.pad(smooth, 1)
    tops = np.flatnonzero((smooth > padded[:-2]) & (smooth >= padded[2:]) & (smooth > 8))
    return [(top * width / 3 - 2, smooth[top]) for top in tops[np.argsort(-smooth[tops])]]


def _from_seeds(
    ours: _Points,
    theirs: _Points,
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


def _joints(seeds: _Points, partners: _Points, axes: Floats, level: float, rng: Generator) -> list[_Batch]:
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
