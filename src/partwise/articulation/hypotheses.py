"""Joint hypotheses for unexplained points: prismatic by Hough voting, and of both kinds from oriented point pairs."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation.icp import PRISMATIC_MOTION, REVOLUTE_MOTION, IcpOptions, IndexPair, JointConstraint
from partwise.articulation.surfels import SurfelPair, Surfels, approximate_nearest, coarse_alignment_scores
from partwise.geometry.sampling import subsample
from partwise.geometry.transforms import make_transform, rotation_about_line, transform_distances, transform_points
from partwise.geometry.vectors import dot, norm, squared_distances, unit
from partwise.shape import Floats, Ints

_MIN_JOINT_ANGLE, MAX_JOINT_ANGLE, _MIN_TRANSLATION = 0.06, 2.7, 0.03
_MAX_POINTS, _MAX_VOTERS, _SEED_POINTS, _PARTNER_POINTS, _PROBE_POINTS = 800, 400, 24, 200, 64
_MIN_UNEXPLAINED, _MIN_COARSE_SCORE, _DUPLICATE_DISTANCE, _MAX_AXIS_DISTANCE = 0.4, 0.12, 0.04, 1.5
_FACING_COSINE, _PARALLEL_COSINE = 0.7, 0.85  # Of a voter's normal with the axis, and with its partner's.
_COARSE_ICP = IcpOptions(initial_band=0.06, iterations=6, boundary_weight=0.5)
_ANCHORED_ICP = IcpOptions(initial_band=0.03, iterations=4, boundary_weight=0.0)
"""For a joint that planes have located. Its link may be one of two that meet edge to edge, and must not drift."""


class JointHypothesis(NamedTuple):
    """A (4, 4) motion on a joint, with the points of each pose and the options with which `icp` is to refine it."""

    motion: Floats
    constraint: JointConstraint
    indices: IndexPair
    icp_options: IcpOptions


class _OrientedPoints(NamedTuple):
    """(n,) points of one pose, in the frame of the second."""

    indices: Ints
    points: Floats
    normals: Floats

    def take(self, rows: Ints) -> "_OrientedPoints":
        return _OrientedPoints(self.indices[rows], self.points[rows], self.normals[rows])


class _JointBatch(NamedTuple):
    """H joints of one kind: the seeds, with their (H, 3) points, the (H, 4, 4) motions, and the constraints' axes."""

    kind: int
    seeds: Ints
    points: Floats
    motions: Floats
    axes: Floats
    icp_options: IcpOptions


def generate_hypotheses(
    pair: SurfelPair, unexplained: list[Floats], parent: Floats, axes: Floats, count: int, rng: Generator
) -> list[JointHypothesis]:
    """About `count` joints on a parent with this (4, 4) motion. `unexplained` is (N,) from 0 to 1 for each pose."""
    source, target = (_OrientedPoints(np.arange(len(pose.points)), pose.points, pose.normals) for pose in pair)
    source = source._replace(points=transform_points(parent, source.points), normals=source.normals @ parent[:3, :3].T)
    second, axes = pair[1], axes @ parent[:3, :3].T
    starts, ends = (rng.permutation(np.flatnonzero(pose > _MIN_UNEXPLAINED))[:_MAX_POINTS] for pose in unexplained)
    peaks = [peak for axis in axes[:4] for peak in _hough_prismatic(source, second, (starts, ends), axis, parent)]
    hypotheses = [hypothesis for _, hypothesis in sorted(peaks, key=lambda peak: -peak[0])[: count // 2]]
    if min(len(starts), len(ends)) < 5:
        return hypotheses

    source, seeds = source.take(starts), source.take(starts[np.arange(_SEED_POINTS) % len(starts)])
    # A seed's probes are mostly near it, so that a small link is not outvoted by a large one.
    remoteness = squared_distances(seeds.points, source.points) / rng.uniform(0.15, 0.5, (_SEED_POINTS, 1)) ** 2
    nearest_first = np.argsort(rng.exponential(size=remoteness.shape) * (1 + remoteness) ** 2)
    probes = source.take(rng.permuted(nearest_first[:, np.arange(_PROBE_POINTS) % len(starts)], axis=1))
    joints = _point_pair_joints(seeds, target.take(ends[:_PARTNER_POINTS]), axes, max(0.06, 2 * second.spacing), rng)
    return hypotheses + _select_joints(joints, probes, second, unexplained[1], parent, count)


def _hough_prismatic(
    source: _OrientedPoints, target: Surfels, unexplained: IndexPair, axis: Floats, parent: Floats
) -> list[tuple[float, JointHypothesis]]:
    """Translations along one axis by 1-D Hough voting, each with its votes.

    An unexplained point votes for the distance to each point that is in line with it and has a parallel normal. That
    one need not be unexplained: the front of a shut drawer is coplanar with the panels around it.
    """
    across, hypotheses = np.linalg.svd(axis[None])[2][1:].T, []

    def in_line(starts: Ints, ends: Ints) -> Ints:
        trees = [KDTree(rows @ across, balanced_tree=False) for rows in (source.points[starts], target.points[ends])]
        close = trees[0].sparse_distance_matrix(trees[1], target.spacing, output_type="ndarray")
        starts, ends = starts[close["i"]], ends[close["j"]]
        return np.array([starts, ends])[:, np.abs(dot(source.normals[starts], target.normals[ends])) > _PARALLEL_COSINE]

    is_facing = [np.abs(normals @ axis) > _FACING_COSINE for normals in (source.normals, target.normals)]
    voters = [indices[mask[indices]][:_MAX_VOTERS] for indices, mask in zip(unexplained, is_facing, strict=True)]
    facing = [np.flatnonzero(mask) for mask in is_facing]
    exact = np.hstack([in_line(voters[0], facing[1]), in_line(facing[0], voters[1]), in_line(*voters)])
    # A pane that slides in its own plane has no face to give its translation exactly.
    rough = in_line(*(indices[: _MAX_VOTERS // 2] for indices in unexplained))
    rounds = (exact, max(target.inlier_band, 0.004), 8, 0.0, 1), (rough, 0.03, 2, 0.5, 3)
    for (starts, ends), width, count, boundary_weight, vote_weight in rounds:
        distances = (target.points[ends] - source.points[starts]) @ axis
        for distance, votes in _histogram_peaks(distances[np.abs(distances) > _MIN_TRANSLATION], width)[:count]:
            is_inlier = np.abs(distances - distance) < 2 * width
            indices = subsample(np.unique(starts[is_inlier]), 60), subsample(np.unique(ends[is_inlier]), 60)
            motion, options = make_transform(np.eye(3), distance * axis) @ parent, IcpOptions(width, 3, boundary_weight)
            hypothesis = JointHypothesis(motion, JointConstraint(PRISMATIC_MOTION, parent, axis), indices, options)
            hypotheses.append((votes / (1 + abs(distance)) * vote_weight, hypothesis))
    return hypotheses


def _histogram_peaks(values: Floats, width: float) -> list[tuple[float, float]]:
    """The positions and heights of the modes of a smoothed histogram over [-2, 2], highest first."""
    bins = np.bincount(np.round((values.clip(-2, 2) + 2) * 3 / width).astype(int), minlength=9)
    smooth = np.convolve(bins, [0.25, 0.6, 0.9, 1, 0.9, 0.6, 0.25], "same")
    padded = np.pad(smooth, 1)
    peaks = np.flatnonzero((smooth > padded[:-2]) & (smooth >= padded[2:]) & (smooth > 8))
    return [(peak * width / 3 - 2, smooth[peak]) for peak in peaks[np.argsort(-smooth[peaks])]]


def _point_pair_joints(
    seeds: _OrientedPoints, partners: _OrientedPoints, axes: Floats, tolerance: float, rng: Generator
) -> list[_JointBatch]:
    """Joints that take a seed to a partner. A rotation keeps the components of a point and a normal along its axis."""
    seed, partner = np.indices((len(seeds.indices), len(partners.indices))).reshape(2, -1)
    (_, start, before), (_, end, after) = seeds.take(seed), partners.take(partner)
    cosines = dot(before, after)
    is_flipped = (cosines < 0) ^ (rng.random(len(seed)) < 0.45 - 0.4 * np.abs(cosines))  # Normals have either sign.
    after, offsets = np.where(is_flipped[:, None], -after, after), end - start

    def revolute(pairs: Ints, axis: Floats, is_fixed: bool = False, is_anchored: bool = False) -> _JointBatch:
        old, new = (normals[pairs] - axis * dot(normals[pairs], axis)[:, None] for normals in (before, after))
        angle = np.arctan2(dot(np.cross(old, new), axis), dot(old, new))
        angle = np.where(dot(old, old) < 0.1, rng.uniform(-2, 2, len(pairs)), angle)  # A normal along the axis.
        kept = (np.abs(angle) > _MIN_JOINT_ANGLE) & (np.abs(angle) < MAX_JOINT_ANGLE)
        pairs, axis, angle = pairs[kept], axis[kept], angle[kept]
        origin = (start[pairs] + end[pairs]) / 2 + np.cross(axis, offsets[pairs]) / (2 * np.tan(angle / 2))[:, None]
        if is_anchored:  # Most doors are hinged where their tangent planes in the two poses intersect.
            tangent = np.cross(axis, before[pairs])
            origin = start[pairs] + tangent * (dot(offsets[pairs], after[pairs]) / dot(tangent, after[pairs]))[:, None]
        kept = norm(np.cross(origin, axis)) < _MAX_AXIS_DISTANCE
        motions = rotation_about_line(origin[kept], axis[kept], angle[kept])
        pairs, options = pairs[kept], _ANCHORED_ICP if is_anchored else _COARSE_ICP
        return _JointBatch(REVOLUTE_MOTION, seed[pairs], start[pairs], motions, axis[kept] * is_fixed, options)

    on_axis, axis = np.nonzero((np.abs(offsets @ axes.T) < tolerance) & (np.abs((after - before) @ axes.T) < 0.15))
    intersections = unit(np.cross(before, after))
    tilted = np.flatnonzero((np.abs(cosines) < 0.995) & (partner < _PARTNER_POINTS // 3))
    level, alternate = np.flatnonzero(np.abs(dot(intersections, offsets)) < tolerance), np.arange(0, len(seed), 2)
    free_axes = np.vstack([intersections[level], unit(np.cross(offsets[::2], after[::2] - before[::2]))])
    parallel = np.flatnonzero(np.abs(cosines) > 0.9)[::2]
    translations = make_transform(np.eye(3), offsets[parallel])
    return [
        revolute(tilted, intersections[tilted], is_anchored=True),
        revolute(on_axis, axes[axis], is_fixed=True),
        revolute(np.r_[level, alternate], free_axes),
        _JointBatch(PRISMATIC_MOTION, seed[parallel], start[parallel], translations, 0 * start[parallel], _COARSE_ICP),
    ]


def _select_joints(
    joints: list[_JointBatch], probes: _OrientedPoints, target: Surfels, unexplained: Floats, parent: Floats, count: int
) -> list[JointHypothesis]:
    """Up to `count` distinct joints, from the best of each batch for each seed, as scored on that seed's probes."""
    finalists, best_of_seed = [], np.zeros(_SEED_POINTS)
    for kind, seed, points, motions, axes, options in joints:
        scores = coarse_alignment_scores(probes.points, probes.normals, seed, motions, target, 0.4 + 0.6 * unexplained)
        scores *= 1 - 0.2 * norm(transform_points(motions, points) - points)
        scores *= 1.3 if options is _ANCHORED_ICP else 1
        order = np.lexsort((-scores, seed))
        for row in order[np.flatnonzero(np.diff(seed[order], prepend=-1))]:
            finalists.append((seed[row], scores[row], motions[row], JointConstraint(kind, parent, axes[row]), options))
            best_of_seed[seed[row]] = max(best_of_seed[seed[row]], scores[row])
    # Relative to its seed's best, so that every unexplained region has a hypothesis before any has a second.
    finalists.sort(key=lambda finalist: -finalist[1] / (best_of_seed[finalist[0]] + 0.1))
    hypotheses, selected = list[JointHypothesis](), np.zeros((0, 4, 4))
    for seed, score, motion, constraint, options in finalists:
        if score <= _MIN_COARSE_SCORE or len(hypotheses) == count:
            continue
        if (transform_distances(selected, motion, probes.points[seed, :8]) > _DUPLICATE_DISTANCE).all():
            matches = approximate_nearest(target, transform_points(motion, probes.points[seed]))
            indices = np.unique(probes.indices[seed]), np.unique(matches[unexplained[matches] > 0.2])
            hypotheses.append(JointHypothesis(motion @ parent, constraint, indices, options))
            selected = np.concatenate([selected, motion[None]])
    return hypotheses
