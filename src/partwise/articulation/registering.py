"""The motions that carry some large body of one pose onto the other, however the whole was turned."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.articulation.flow import fits
from partwise.articulation.settling import LOOSE, Pull, settled
from partwise.articulation.surfels import Surfels, rough_scores
from partwise.geometry.rigid import angle_of, motion_of, rotation_about
from partwise.shape import Floats, Ints

_SIGNED = np.array(
    [np.diag(s)[list(o)] for o in itertools.permutations(range(3)) for s in itertools.product((1, -1), repeat=3)]
)
_QUARTER_TURNS = _SIGNED[np.linalg.det(_SIGNED) > 0]
_RANDOM_TURNS, _SLIGHT_FINALISTS, _TURNED_FINALISTS, _MOST_TURNED = 60, 5, 12, 3
_SHIFTS = np.array([-16, -12, -9, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 9, 12, 16]) / 100
_SLIGHT = 0.8
"""People seldom turn an object farther than this between poses, and a symmetric one gives no other clue."""


class Start(NamedTuple):
    """A (4, 4) motion, and the share of the points that it lands."""

    motion: Floats
    share: float


def starts(pair: tuple[Surfels, Surfels], unmoved: Floats, rng: Generator) -> Iterator[Start]:
    """First the best that turns only slightly, and then a few that turn more and land about as much.

    `unmoved` is the motion of whatever is at one place in both files. If that holds, it is the only start.
    """
    probes = _some(pair[0], 2000, rng)

    def start(motion: Floats) -> Start:
        return Start(motion, float(fits(*pair, motion, probes).mean()))

    # A frame that stayed put is a surer start than its door, though it is smaller.
    if start(unmoved).share > 0.1 and np.abs((stayed := _polished(pair, unmoved, rng)) - unmoved).max() < 0.015:
        yield start(stayed)
        return
    rough, chosen = _rough_motions(pair, rng), (_some(pair[0], 200, rng), _some(pair[1], 200, rng))
    is_slight = angle_of(rough) < _SLIGHT

    def best_of(motions: Floats, count: int) -> list[Start]:
        finalists = _distinct(settled(pair, _distinct(motions, 0.08, count), LOOSE, chosen, Pull(0.07, 7)), 0.03, count)
        return sorted(map(start, finalists), key=lambda own: 0.02 * angle_of(own.motion) - own.share)

    slight = best_of(np.concatenate([rough[is_slight], unmoved[None]]), _SLIGHT_FINALISTS)[0]
    yield (slight := start(_polished(pair, slight.motion, rng)))
    for turned in best_of(rough[~is_slight], _TURNED_FINALISTS)[:_MOST_TURNED]:
        if turned.share > slight.share - 0.06:
            yield start(_polished(pair, turned.motion, rng))


def _rough_motions(pair: tuple[Surfels, Surfels], rng: Generator) -> Floats:
    """(H, 4, 4) the best first, from turns that match the poses' walls or their spreads, and from random ones."""
    first, second = pair
    spreads = [np.linalg.eigh(own.points.T @ own.points)[1].T for own in pair]
    frames = (first.frame, second.frame), spreads
    matched = [after.T @ _QUARTER_TURNS * np.linalg.det(after @ before) @ before for before, after in frames]
    angles = np.r_[np.zeros(10), rng.uniform(0, _SLIGHT, _RANDOM_TURNS), rng.uniform(_SLIGHT, np.pi, _RANDOM_TURNS)]
    turns = np.concatenate([*matched, matched[0], rotation_about(rng.normal(size=(len(angles), 3)), angles)])
    # A large part that moves shifts the middle.
    shifts = rng.normal(0, 0.1, (len(turns), 3)) * (np.arange(len(turns)) >= 2 * len(_QUARTER_TURNS))[:, None]
    chosen, probes = (_some(first, 48, rng), _some(second, 48, rng)), _some(first, 200, rng)[None]
    motions = settled(pair, motion_of(turns, shifts), LOOSE, chosen, Pull(0.35, 10, 0.15, looks=1))
    group, worth = np.zeros(len(motions), np.int64), np.ones(len(second.points))
    return motions[
        np.argsort(-rough_scores(first.points[probes], first.normals[probes], group, motions, second, worth))
    ]


def _polished(pair: tuple[Surfels, Surfels], motion: Floats, rng: Generator) -> Floats:
    """ICP may stop with one face of a board on the other, so shifts across and along the walls are tried too."""
    first, second = pair
    probes, chosen = _some(first, 300, rng), (_some(first, 1000, rng), _some(second, 1000, rng))
    for axis in first.frame:
        tries = motion @ motion_of(np.eye(3), np.outer(_SHIFTS, axis))
        motion = tries[np.argmax([fits(first, second, own, probes).mean() for own in tries] - 0.05 * np.abs(_SHIFTS))]
    return settled(pair, motion, LOOSE, chosen, Pull(0.02, 6))


def _some(surfels: Surfels, count: int, rng: Generator) -> Ints:
    return rng.choice(len(surfels.points), min(count, len(surfels.points)), replace=False)


def _distinct(motions: Floats, apart: float, most: int) -> Floats:
    """The first `most` that each carry the unit ball about so far from where those before them do."""
    kept: list[Floats] = []
    while len(motions) and len(kept) < most:
        kept.append(motions[0])
        motions = motions[np.linalg.norm((motions - motions[0]) * [0.4, 0.4, 0.4, 1], axis=(1, 2)) > apart]
    return np.array(kept).reshape(-1, 4, 4)
