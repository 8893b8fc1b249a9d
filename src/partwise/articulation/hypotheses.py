"""A proposed joint, and the points that joints are proposed from."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation.icp import PRISMATIC_MOTION, REVOLUTE_MOTION, IcpOptions, JointConstraint
from partwise.articulation.surfels import Surfels, approximate_nearest, coarse_alignment_scores
from partwise.geometry.transforms import make_transform, rotation_about_line, transform_distances, transform_points
from partwise.geometry.vectors import dot, norm, squared_distances, unit
from partwise.shape import Floats, Ints


class JointHypothesis(NamedTuple):
    """`indices` are the points of each pose that it was found from, and `icp_options` is how to refine it on them."""

    motion: Floats
    constraint: JointConstraint
    indices: tuple[Ints, Ints]
    icp_options: IcpOptions


class _OrientedPoints(NamedTuple):
    """Points in the second pose's frame, with (n,) their places among their own pose's."""

    indices: Ints
    points: Floats
    normals: Floats

    def take(self, chosen: Ints) -> "_OrientedPoints":
        return _OrientedPoints(self.indices[chosen], self.points[chosen], self.normals[chosen])


# MERGED: Slides along one axis, by the votes of points that lie one behind the other.

_MAX_VOTERS = 400


def hough_prismatic_hypotheses(
    poses: tuple[_OrientedPoints, _OrientedPoints],
    changed: tuple[Ints, Ints],
    axis: Floats,
    parent: Floats,
    second: Surfels,
) -> list[tuple[float, JointHypothesis]]:
    """A changed point votes for the step to each point that lies behind it along the axis, and faces as it does.

    Those need not have changed themselves: the front of a shut drawer hides among the walls around it.
    Each proposal comes with its votes.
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

    voters = [points[is_facing[points]][:_MAX_VOTERS] for points, is_facing in zip(changed, facing, strict=True)]
    walls = [np.flatnonzero(is_facing) for is_facing in facing]
    exact = np.hstack([votes(voters[0], walls[1]), votes(walls[0], voters[1]), votes(*voters)])
    # A pane that slides in its own plane has no face to give its step exactly.
    rough = votes(changed[0][: _MAX_VOTERS // 2], changed[1][: _MAX_VOTERS // 2])
    for (start, end), is_exact in (exact, True), (rough, False):
        width, count, overhang, worth = (max(second.inlier_band, 0.004), 8, 0.0, 1) if is_exact else (0.03, 2, 0.5, 3)
        steps = (poses[1].points[end] - poses[0].points[start]) @ axis
        for step, height in _histogram_peaks(steps[np.abs(steps) > 0.03], width)[:count]:
            near = np.abs(steps - step) < 2 * width
            ours, theirs = (own[:: len(own) // 60 + 1] for own in (np.unique(start[near]), np.unique(end[near])))
            motion, hold = (
                make_transform(np.eye(3), step * axis) @ parent,
                JointConstraint(PRISMATIC_MOTION, parent, axis),
            )
            found.append(
                (
                    height / (1 + abs(step)) * worth,
                    JointHypothesis(motion, hold, (ours, theirs), IcpOptions(width, 3, overhang)),
                )
            )
    return found


def _histogram_peaks(values: Floats, width: float) -> list[tuple[float, float]]:
    """The places and the heights of the modes of values within 2 of zero, highest first."""
    bins = np.bincount(np.round((values.clip(-2, 2) + 2) * 3 / width).astype(int), minlength=9)
    smooth = np.convolve(bins, [0.25, 0.6, 0.9, 1, 0.9, 0.6, 0.25], "same")
    padded = np.pad(smooth, 1)
    tops = np.flatnonzero((smooth > padded[:-2]) & (smooth >= padded[2:]) & (smooth > 8))
    return [(top * width / 3 - 2, smooth[top]) for top in tops[np.argsort(-smooth[tops])]]


# MERGED: Joints that carry one oriented point onto another, tried on the points around it.

_SEED_POINTS, _PARTNER_POINTS, _PROBE_POINTS = 24, 200, 64
MAX_JOINT_ANGLE = 2.7
_COARSE_ICP = IcpOptions(initial_band=0.06, iterations=6, boundary_weight=0.5)
_ANCHORED_ICP = IcpOptions(initial_band=0.03, iterations=4, boundary_weight=0.0)
"""For a joint that is placed already. Its part may be one of two that meet edge to edge, and must not drift."""


class _HypothesisBatch(NamedTuple):
    """H joints: each one's seed, its (H, 4, 4) motion, and its (H, 3) axis, or zero if that is free."""

    kind: int
    seed: Ints
    motions: Floats
    axes: Floats
    icp_options: IcpOptions = _COARSE_ICP


def point_pair_hypotheses(
    ours: _OrientedPoints,
    theirs: _OrientedPoints,
    second: Surfels,
    changed: Floats,
    axes: Floats,
    parent: Floats,
    most: int,
    rng: Generator,
) -> list[JointHypothesis]:
    """The best joints that carry each of some seeds to any of some partners, judged on probes around the seed."""
    seeds = ours.take(np.arange(_SEED_POINTS) % len(ours.indices))
    partners = theirs.take(np.arange(len(theirs.indices))[:_PARTNER_POINTS])
    # Probes are mostly around their seed, so that a small part is not drowned by a large one.
    apart = squared_distances(seeds.points, ours.points) / rng.uniform(0.15, 0.5, (_SEED_POINTS, 1)) ** 2
    nearest_first = np.argsort(rng.exponential(size=apart.shape) * (1 + apart) ** 2)
    probes = ours.take(rng.permuted(nearest_first[:, np.arange(_PROBE_POINTS) % len(ours.indices)], axis=1))
    found = []
    for kind, seed, motions, own_axes, pull in _point_pair_joints(
        seeds, partners, axes, max(0.06, 2 * second.spacing), rng
    ):
        scores = coarse_alignment_scores(probes.points, probes.normals, seed, motions, second, 0.4 + 0.6 * changed)
        scores *= 1 - 0.2 * norm(transform_points(motions, seeds.points[seed]) - seeds.points[seed])
        scores *= 1.3 if pull is _ANCHORED_ICP else 1
        order = np.lexsort((-scores, seed))
        bests = order[np.flatnonzero(np.diff(seed[order], prepend=-1))]
        found += [
            (seed[own], scores[own], motions[own], JointConstraint(kind, parent, own_axes[own]), pull) for own in bests
        ]
    tops = np.zeros(_SEED_POINTS)
    np.maximum.at(tops, np.array([own[0] for own in found], int), [own[1] for own in found])

    proposals, taken = list[JointHypothesis](), np.zeros((0, 4, 4))
    # Each seed's best comes before any seed's second, so that every changed thing has a proposal.
    for seed, score, motion, hold, pull in sorted(found, key=lambda own: -own[1] / (tops[own[0]] + 0.1)):
        if (
            score > 0.12
            and len(proposals) < most
            and (transform_distances(taken, motion, probes.points[seed, :8]) > 0.04).all()
        ):
            landed = approximate_nearest(second, transform_points(motion, probes.points[seed]))
            chosen = np.unique(probes.indices[seed]), np.unique(landed[changed[landed] > 0.2])
            proposals.append(JointHypothesis(motion @ parent, hold, chosen, pull))
            taken = np.concatenate([taken, motion[None]])
    return proposals


def _point_pair_joints(
    seeds: _OrientedPoints, partners: _OrientedPoints, axes: Floats, level: float, rng: Generator
) -> list[_HypothesisBatch]:
    """From each seed to each partner. A turn keeps the heights along its axis of a point and of its normal."""
    seed, partner = (own.ravel() for own in np.indices((len(seeds.indices), len(partners.indices))))
    (_, start, before), (_, end, after) = seeds.take(seed), partners.take(partner)
    cosines = dot(before, after)
    is_flipped = (cosines < 0) ^ (rng.random(len(seed)) < 0.45 - 0.4 * np.abs(cosines))
    after, steps = np.where(is_flipped[:, None], -after, after), end - start

    def turns(pair: Ints, axis: Floats, is_fixed: bool, is_crease: bool = False) -> _HypothesisBatch:
        was, now = (own[pair] - axis * dot(own[pair], axis)[:, None] for own in (before, after))
        angle = np.arctan2(dot(np.cross(was, now), axis), dot(was, now))
        shows_none = dot(was, was) < 0.1  # A face that is square to the axis.
        angle = np.where(shows_none, rng.uniform(-2, 2, len(pair)), angle)
        kept = (np.abs(angle) > 0.06) & (np.abs(angle) < MAX_JOINT_ANGLE)
        pair, axis, angle = pair[kept], axis[kept], angle[kept]
        origin = (start[pair] + end[pair]) / 2 + np.cross(axis, steps[pair]) / (2 * np.tan(angle / 2))[:, None]
        if is_crease:
            inward = np.cross(axis, before[pair])
            origin = start[pair] + inward * (dot(steps[pair], after[pair]) / dot(inward, after[pair]))[:, None]
        kept = norm(np.cross(origin, axis)) < 1.5
        motions = rotation_about_line(origin[kept], axis[kept], angle[kept])
        return _HypothesisBatch(
            REVOLUTE_MOTION,
            seed[pair[kept]],
            motions,
            axis[kept] * is_fixed,
            _ANCHORED_ICP if is_crease else _COARSE_ICP,
        )

    pair, axis = np.nonzero((np.abs(steps @ axes.T) < level) & (np.abs((after - before) @ axes.T) < 0.15))
    crease = unit(np.cross(before, after))
    bent = np.flatnonzero((np.abs(cosines) < 0.995) & (partner < _PARTNER_POINTS // 3))
    flat, some = np.flatnonzero(np.abs(dot(crease, steps)) < level), np.arange(0, len(seed), 2)
    anywhere = unit(np.cross(steps[some], after[some] - before[some]))
    alike = np.flatnonzero(np.abs(cosines) > 0.9)[::2]
    return [
        turns(bent, crease[bent], False, is_crease=True),  # Most doors are hinged where their two planes meet.
        turns(pair, axes[axis], True),
        turns(np.r_[flat, some], np.vstack([crease[flat], anywhere]), False),
        _HypothesisBatch(PRISMATIC_MOTION, seed[alike], make_transform(np.eye(3), steps[alike]), 0 * steps[alike]),
    ]


# MERGED: Joints that might carry the changed points of one pose onto those of the other.

_MAX_UNEXPLAINED_POINTS = 800


def generate_hypotheses(
    pair: tuple[Surfels, Surfels], changed: list[Floats], parent: Floats, axes: Floats, most: int, rng: Generator
) -> list[JointHypothesis]:
    """About `most` joints on a parent with this (4, 4) motion. `changed` is (N,) from 0 to 1 for each pose."""
    first, second = pair
    turn, axes = parent[:3, :3].T, axes @ parent[:3, :3].T
    ours = _OrientedPoints(np.arange(len(first.points)), transform_points(parent, first.points), first.normals @ turn)
    theirs = _OrientedPoints(np.arange(len(second.points)), second.points, second.normals)
    starts, ends = (rng.permutation(np.flatnonzero(own > 0.4))[:_MAX_UNEXPLAINED_POINTS] for own in changed)
    slides = [
        own
        for axis in axes[:4]
        for own in hough_prismatic_hypotheses((ours, theirs), (starts, ends), axis, parent, second)
    ]
    proposals = [proposal for _, proposal in sorted(slides, key=lambda own: -own[0])[: most // 2]]
    if min(len(starts), len(ends)) >= 5:
        proposals += point_pair_hypotheses(
            ours.take(starts), theirs.take(ends), second, changed[1], axes, parent, most, rng
        )
    return proposals
