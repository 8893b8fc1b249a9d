"""The motions that carry some large body of one pose onto the other, however the whole was turned."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.articulation.flow import fits
from partwise.articulation.settling import LOOSE, Pull, settled
from partwise.articulation.surfels import Surfels, rough_scores
from partwise.geometry.rigid import angle_of, motion_of, rotation_about
from partwise.geometry.vectors import main_frame
from partwise.shape import Floats, Ints

_SIGNED = np.array(
    [np.diag(s)[list(o)] for o in itertools.permutations(range(3)) for s in itertools.product((1, -1), repeat=3)]
)
_QUARTER_TURNS = _SIGNED[np.linalg.det(_SIGNED) > 0]
_RANDOM_STARTS, _FINALISTS = 60, 10
_SHIFTS = np.array([-16, -12, -9, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 9, 12, 16]) / 100
SLIGHT = 0.8
"""People seldom turn an object farther than this between poses, and a symmetric one gives no other clue."""


class Start(NamedTuple):
    """A (4, 4) motion, and the share of the points that it lands."""

    motion: Floats
    share: float


def starts(pair: tuple[Surfels, Surfels], unmoved: Floats, rng: Generator) -> list[Start]:
    """The best that turns only slightly, and one that turns more if it is a rival.

    `unmoved` is the motion of whatever is at one place in both files.
    """
    motions, shares = _register(pair, unmoved, rng)
    angles, probes = angle_of(motions), some(pair[0], 2000, rng)
    slight, turned = np.argmax(shares * (angles < SLIGHT)), np.argmax((shares - 0.03 * angles) * (angles >= SLIGHT))
    # A frame that stayed put is a surer start than its door, though it is smaller.
    stayed = _polished(pair, unmoved, rng) if shares[0] > 0.1 else None
    if stayed is not None and np.abs(stayed - unmoved).max() < 0.015:
        return [Start(stayed, float(fits(*pair, stayed, probes).mean()))]
    chosen = [
        _polished(pair, motions[own], rng)
        for own in [slight, turned][: 2 if shares[turned] > shares[slight] - 0.1 else 1]
    ]
    return [Start(own, float(fits(*pair, own, probes).mean())) for own in chosen]


def _register(pair: tuple[Surfels, Surfels], unmoved: Floats, rng: Generator) -> tuple[Floats, Floats]:
    """(H, 4, 4) distinct motions, and (H,) the share of the points that each lands. The first starts from `unmoved`."""
    first, second = pair
    rough = settled(
        pair, _starts(pair, rng), LOOSE, (some(first, 48, rng), some(second, 48, rng)), Pull(0.35, 10, 0.15, looks=1)
    )
    probes, alike = some(first, 200, rng)[None], np.zeros(len(rough), np.int64)
    scores = rough_scores(
        first.points[probes], first.normals[probes], alike, rough, second, np.ones(len(second.points))
    )
    ranked = np.argsort(-scores)
    is_slight = angle_of(rough[ranked]) < SLIGHT
    finalists = np.concatenate(
        [distinct(rough[own], 0.08, _FINALISTS // 2) for own in (ranked[is_slight], ranked[~is_slight])]
    )
    chosen = some(first, 250, rng), some(second, 250, rng)
    motions = np.concatenate(
        [
            settled(pair, unmoved[None], LOOSE, chosen, Pull(0, 3, 0)),
            settled(pair, finalists, LOOSE, chosen, Pull(0.07, 8)),
        ]
    )
    motions, probes = distinct(motions, 0.015, len(motions)), some(first, 1000, rng)
    return motions, np.array([fits(first, second, motion, probes).mean() for motion in motions])


def _polished(pair: tuple[Surfels, Surfels], motion: Floats, rng: Generator) -> Floats:
    """ICP may stop with one face of a board on the other, so shifts across and along the walls are tried too."""
    first, second = pair
    probes, chosen = some(first, 300, rng), (some(first, 1000, rng), some(second, 1000, rng))
    for axis in main_frame(first.normals[:: len(first.normals) // 500 + 1]):
        tries = motion @ motion_of(np.eye(3), np.outer(_SHIFTS, axis))
        motion = tries[np.argmax([fits(first, second, own, probes).mean() for own in tries] - 0.05 * np.abs(_SHIFTS))]
    return settled(pair, motion, LOOSE, chosen, Pull(0.02, 6))


def some(surfels: Surfels, count: int, rng: Generator) -> Ints:
    return rng.choice(len(surfels.points), min(count, len(surfels.points)), replace=False)


def distinct(motions: Floats, apart: float, most: int) -> Floats:
    """The first `most` that each carry the unit ball about so far from where those before them do."""
    kept: list[Floats] = []
    while len(motions) and len(kept) < most:
        kept.append(motions[0])
        motions = motions[np.linalg.norm((motions - motions[0]) * [0.4, 0.4, 0.4, 1], axis=(1, 2)) > apart]
    return np.array(kept).reshape(-1, 4, 4)


def _starts(pair: tuple[Surfels, Surfels], rng: Generator) -> Floats:
    """Turns that match the poses' walls or spreads, and random ones. A large part that moves shifts the middle."""
    walls = [main_frame(own.normals[:: len(own.normals) // 500 + 1]) for own in pair]
    spreads = [np.linalg.eigh(own.points.T @ own.points)[1].T for own in pair]
    turns = [after.T @ _QUARTER_TURNS * np.linalg.det(after @ before) @ before for before, after in (walls, spreads)]
    angles = np.r_[np.zeros(10), rng.uniform(0, SLIGHT, _RANDOM_STARTS), rng.uniform(SLIGHT, np.pi, _RANDOM_STARTS)]
    every = np.concatenate([*turns, turns[0], rotation_about(rng.normal(size=(len(angles), 3)), angles)])
    return motion_of(every, rng.normal(0, 0.1, (len(every), 3)) * (np.arange(len(every)) >= 2 * len(turns[0]))[:, None])
