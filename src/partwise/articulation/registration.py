"""Global registration by multi-start ICP: motions that align some large body of two poses, from any orientation."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.articulation.icp import UNCONSTRAINED, IcpOptions, IndexPair, icp
from partwise.articulation.surfels import SurfelPair, Surfels, coarse_alignment_scores, inlier_scores
from partwise.geometry.transforms import CUBE_SYMMETRIES, axis_angle_matrix, make_transform, rotation_angle
from partwise.shape import Floats, Ints

_CUBE_ROTATIONS = CUBE_SYMMETRIES[np.linalg.det(CUBE_SYMMETRIES) > 0]
_MAX_SMALL_ANGLE = 0.8  # People seldom rotate an object more between poses, and a symmetric one gives no other clue.
_RANDOM_ROTATIONS, _SMALL_ROTATION_CANDIDATES, _LARGE_ROTATION_CANDIDATES, _MAX_LARGE_ROTATIONS = 60, 5, 12, 3
_MIN_STATIONARY_FITNESS, _MAX_STATIONARY_DRIFT, _FITNESS_MARGIN = 0.1, 0.015, 0.06
_LINE_SEARCH_OFFSETS = np.array([-16, -12, -9, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 9, 12, 16]) / 100
_COARSE_ICP, _MEDIUM_ICP, _FINE_ICP = IcpOptions(0.35, 10, 0.15, neighbours=1), IcpOptions(0.07, 7), IcpOptions(0.02, 6)


class Alignment(NamedTuple):
    """A (4, 4) motion, and its fraction of inliers."""

    motion: Floats
    fitness: float


def global_registration(pair: SurfelPair, stationary: Floats, rng: Generator) -> Iterator[Alignment]:
    """The best alignment with a small rotation, and then a few with large rotations that fit about as well.

    `stationary` is the motion of a body that has the same coordinates in both files. If it fits, it is the only one:
    a frame that stayed put is a safer start than its door, though it is smaller.
    """
    probes = _random_indices(pair[0], 2000, rng)

    def evaluate(motion: Floats) -> Alignment:
        return Alignment(motion, float(inlier_scores(*pair, motion, probes).mean()))

    if evaluate(stationary).fitness > _MIN_STATIONARY_FITNESS:
        refined = _refine_alignment(pair, stationary, rng)
        if np.abs(refined - stationary).max() < _MAX_STATIONARY_DRIFT:
            yield evaluate(refined)
            return
    coarse, indices = _coarse_alignments(pair, rng), _random_index_pair(pair, 200, rng)
    is_small = rotation_angle(coarse) < _MAX_SMALL_ANGLE

    def rank(motions: Floats, count: int) -> list[Alignment]:
        motions = icp(pair, _suppress_duplicates(motions, 0.08, count), UNCONSTRAINED, indices, _MEDIUM_ICP)
        finalists = map(evaluate, _suppress_duplicates(motions, 0.03, count))
        return sorted(finalists, key=lambda finalist: 0.02 * rotation_angle(finalist.motion) - finalist.fitness)

    small = rank(np.concatenate([coarse[is_small], stationary[None]]), _SMALL_ROTATION_CANDIDATES)[0]
    yield (small := evaluate(_refine_alignment(pair, small.motion, rng)))
    for large in rank(coarse[~is_small], _LARGE_ROTATION_CANDIDATES)[:_MAX_LARGE_ROTATIONS]:
        if large.fitness > small.fitness - _FITNESS_MARGIN:
            yield evaluate(_refine_alignment(pair, large.motion, rng))


def _coarse_alignments(pair: SurfelPair, rng: Generator) -> Floats:
    """(H, 4, 4) the best first, by ICP from rotations that match the Manhattan or PCA frames, and from random ones."""
    first, second = pair
    frames = (first.frame, second.frame), [np.linalg.eigh(pose.points.T @ pose.points)[1].T for pose in pair]
    manhattan, pca = (after.T @ _CUBE_ROTATIONS * np.linalg.det(after @ before) @ before for before, after in frames)
    small = rng.uniform(0, _MAX_SMALL_ANGLE, _RANDOM_ROTATIONS)
    angles = np.r_[np.zeros(10), small, rng.uniform(_MAX_SMALL_ANGLE, np.pi, _RANDOM_ROTATIONS)]
    random = axis_angle_matrix(rng.normal(size=(len(angles), 3)), angles)
    rotations = np.concatenate([manhattan, pca, manhattan, random])
    # A large link that moves displaces the centroid, so the later starts are translated at random too.
    offsets = rng.normal(0, 0.1, (len(rotations), 3)) * (np.arange(len(rotations)) >= 2 * len(pca))[:, None]
    indices, probes = _random_index_pair(pair, 48, rng), _random_indices(first, 200, rng)[None]
    motions = icp(pair, make_transform(rotations, offsets), UNCONSTRAINED, indices, _COARSE_ICP)
    groups, weights = np.zeros(len(motions), np.int64), np.ones(len(second.points))
    scores = coarse_alignment_scores(first.points[probes], first.normals[probes], groups, motions, second, weights)
    return motions[np.argsort(-scores)]


def _refine_alignment(pair: SurfelPair, motion: Floats, rng: Generator) -> Floats:
    """A line search along each Manhattan axis, and then ICP, which alone may match the wrong faces of a panel."""
    probes, indices = _random_indices(pair[0], 300, rng), _random_index_pair(pair, 1000, rng)
    for axis in pair[0].frame:
        trials = motion @ make_transform(np.eye(3), np.outer(_LINE_SEARCH_OFFSETS, axis))
        fitness = [inlier_scores(*pair, trial, probes).mean() for trial in trials]
        motion = trials[np.argmax(fitness - 0.05 * np.abs(_LINE_SEARCH_OFFSETS))]
    return icp(pair, motion, UNCONSTRAINED, indices, _FINE_ICP)


def _random_indices(surfels: Surfels, count: int, rng: Generator) -> Ints:
    return rng.choice(len(surfels.points), min(count, len(surfels.points)), replace=False)


def _random_index_pair(pair: SurfelPair, count: int, rng: Generator) -> IndexPair:
    return _random_indices(pair[0], count, rng), _random_indices(pair[1], count, rng)


def _suppress_duplicates(motions: Floats, min_distance: float, count: int) -> Floats:
    """Non-maximum suppression: the first `count` motions that differ by about `min_distance` on the unit ball."""
    kept: list[Floats] = []
    while len(motions) and len(kept) < count:
        kept.append(motions[0])
        motions = motions[np.linalg.norm((motions - motions[0]) * [0.4, 0.4, 0.4, 1], axis=(1, 2)) > min_distance]
    return np.array(kept).reshape(-1, 4, 4)
