"""The motions that carry some large body of one pose onto the other, however the whole was turned."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.articulation.icp import UNCONSTRAINED, IcpOptions, icp
from partwise.articulation.surfels import Surfels, coarse_alignment_scores, inlier_scores
from partwise.geometry.transforms import axis_angle_matrix, make_transform, rotation_angle
from partwise.shape import Floats, Ints

_SIGNED_PERMUTATIONS = np.array(
    [np.diag(s)[list(o)] for o in itertools.permutations(range(3)) for s in itertools.product((1, -1), repeat=3)]
)
_CUBE_ROTATIONS = _SIGNED_PERMUTATIONS[np.linalg.det(_SIGNED_PERMUTATIONS) > 0]
_RANDOM_ROTATIONS, _SMALL_ROTATION_CANDIDATES, _LARGE_ROTATION_CANDIDATES, _MAX_LARGE_ROTATIONS = 60, 5, 12, 3
_LINE_SEARCH_OFFSETS = np.array([-16, -12, -9, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 9, 12, 16]) / 100
_MAX_SMALL_ANGLE = 0.8
"""People seldom turn an object farther than this between poses, and a symmetric one gives no other clue."""


class Alignment(NamedTuple):
    """A (4, 4) motion, and the share of the points that it lands."""

    motion: Floats
    fitness: float


def global_registration(pair: tuple[Surfels, Surfels], unmoved: Floats, rng: Generator) -> Iterator[Alignment]:
    """First the best that turns only slightly, and then a few that turn more and land about as much.

    `unmoved` is the motion of whatever is at one place in both files. If that holds, it is the only start.
    """
    probes = _random_indices(pair[0], 2000, rng)

    def start(motion: Floats) -> Alignment:
        return Alignment(motion, float(inlier_scores(*pair, motion, probes).mean()))

    # A frame that stayed put is a surer start than its door, though it is smaller.
    if (
        start(unmoved).fitness > 0.1
        and np.abs((stayed := _refine_alignment(pair, unmoved, rng)) - unmoved).max() < 0.015
    ):
        yield start(stayed)
        return
    rough, chosen = (
        _coarse_alignments(pair, rng),
        (_random_indices(pair[0], 200, rng), _random_indices(pair[1], 200, rng)),
    )
    is_slight = rotation_angle(rough) < _MAX_SMALL_ANGLE

    def best_of(motions: Floats, count: int) -> list[Alignment]:
        finalists = _suppress_duplicates(
            icp(pair, _suppress_duplicates(motions, 0.08, count), UNCONSTRAINED, chosen, IcpOptions(0.07, 7)),
            0.03,
            count,
        )
        return sorted(map(start, finalists), key=lambda own: 0.02 * rotation_angle(own.motion) - own.fitness)

    slight = best_of(np.concatenate([rough[is_slight], unmoved[None]]), _SMALL_ROTATION_CANDIDATES)[0]
    yield (slight := start(_refine_alignment(pair, slight.motion, rng)))
    for turned in best_of(rough[~is_slight], _LARGE_ROTATION_CANDIDATES)[:_MAX_LARGE_ROTATIONS]:
        if turned.fitness > slight.fitness - 0.06:
            yield start(_refine_alignment(pair, turned.motion, rng))


def _coarse_alignments(pair: tuple[Surfels, Surfels], rng: Generator) -> Floats:
    """(H, 4, 4) the best first, from turns that match the poses' walls or their spreads, and from random ones."""
    first, second = pair
    spreads = [np.linalg.eigh(own.points.T @ own.points)[1].T for own in pair]
    frames = (first.frame, second.frame), spreads
    matched = [after.T @ _CUBE_ROTATIONS * np.linalg.det(after @ before) @ before for before, after in frames]
    angles = np.r_[
        np.zeros(10),
        rng.uniform(0, _MAX_SMALL_ANGLE, _RANDOM_ROTATIONS),
        rng.uniform(_MAX_SMALL_ANGLE, np.pi, _RANDOM_ROTATIONS),
    ]
    turns = np.concatenate([*matched, matched[0], axis_angle_matrix(rng.normal(size=(len(angles), 3)), angles)])
    # A large part that moves shifts the middle.
    shifts = rng.normal(0, 0.1, (len(turns), 3)) * (np.arange(len(turns)) >= 2 * len(_CUBE_ROTATIONS))[:, None]
    chosen, probes = (
        (_random_indices(first, 48, rng), _random_indices(second, 48, rng)),
        _random_indices(first, 200, rng)[None],
    )
    motions = icp(pair, make_transform(turns, shifts), UNCONSTRAINED, chosen, IcpOptions(0.35, 10, 0.15, neighbours=1))
    group, worth = np.zeros(len(motions), np.int64), np.ones(len(second.points))
    return motions[
        np.argsort(-coarse_alignment_scores(first.points[probes], first.normals[probes], group, motions, second, worth))
    ]


def _refine_alignment(pair: tuple[Surfels, Surfels], motion: Floats, rng: Generator) -> Floats:
    """ICP may stop with one face of a board on the other, so shifts across and along the walls are tried too."""
    first, second = pair
    probes, chosen = (
        _random_indices(first, 300, rng),
        (_random_indices(first, 1000, rng), _random_indices(second, 1000, rng)),
    )
    for axis in first.frame:
        tries = motion @ make_transform(np.eye(3), np.outer(_LINE_SEARCH_OFFSETS, axis))
        motion = tries[
            np.argmax(
                [inlier_scores(first, second, own, probes).mean() for own in tries]
                - 0.05 * np.abs(_LINE_SEARCH_OFFSETS)
            )
        ]
    return icp(pair, motion, UNCONSTRAINED, chosen, IcpOptions(0.02, 6))


def _random_indices(surfels: Surfels, count: int, rng: Generator) -> Ints:
    return rng.choice(len(surfels.points), min(count, len(surfels.points)), replace=False)


def _suppress_duplicates(motions: Floats, apart: float, most: int) -> Floats:
    """The first `most` that each carry the unit ball about so far from where those before them do."""
    kept: list[Floats] = []
    while len(motions) and len(kept) < most:
        kept.append(motions[0])
        motions = motions[np.linalg.norm((motions - motions[0]) * [0.4, 0.4, 0.4, 1], axis=(1, 2)) > apart]
    return np.array(kept).reshape(-1, 4, 4)
