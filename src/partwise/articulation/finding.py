"""Find the bodies that moved, one at a time, each on a joint to one found before."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from partwise.articulation.describing import describe
from partwise.articulation.flow import wall_fits
from partwise.articulation.proposing import propose
from partwise.articulation.seeding import WIDEST_TURN
from partwise.articulation.settling import LOOSE, SLIDE, Hold, settled
from partwise.articulation.suspects import Case, Suspects
from partwise.articulation.views import Pair, surfels_of
from partwise.geometry.rigid import angle_of, gaps
from partwise.shape import Floats

_MOST_BODIES = 13
_LEAST_GAIN, _CLEAR_GAIN = 0.0012, 0.008
"""Shares of the points that a joint explains: too few to look at, and too many to be chance."""
_RIVALS, _PROPOSALS, _ANCHORS = 10, 20, 1500


class Body(NamedTuple):
    """`motion` is (4, 4), from the first pose to the second. The first body's `parent` is -1.

    One that `is_placed` has its axis or its step from faces, which is surer than from outlines.
    """

    motion: Floats
    hold: Hold
    parent: int
    is_placed: bool = False


Judge: TypeAlias = Callable[[Floats, list[Body]], Floats]
"""From (H, features) of some proposals to (H,) the log odds that each is a true joint. Minus infinity vetoes."""


class Account:
    """The bodies so far. `fits` has, for each pose, (N,) for each body: how well the wall around each point lands."""

    def __init__(self, pair: Pair, whole: Floats) -> None:
        self.pair, self.bodies = pair, list[Body]()
        self.fits: tuple[list[Floats], ...] = [], []
        self.add(Body(whole, LOOSE, -1))

    def add(self, body: Body) -> None:
        self.bodies.append(body)
        for own, landed in zip(self.fits, wall_fits(surfels_of(self.pair), body.motion), strict=True):
            own.append(landed)

    @property
    def changed(self) -> list[Floats]:
        return [((0.65 - np.max(own, axis=0)) / 0.4).clip(0, 1) for own in self.fits]

    @property
    def explained(self) -> float:
        """The share of the points of both poses that land."""
        return 1 - float(np.mean([own.mean() for own in self.changed]))

    def points_of(self, body: int) -> Floats:
        """An even sample of the first pose's points that this body lands, and those before it do not."""
        own = np.array(self.fits[0])[: body + 1, :: len(self.fits[0][0]) // _ANCHORS + 1]
        is_own = (own[-1] > 0.5) & (own[:-1] < 0.7).all(axis=0)
        points = self.pair[0].surfels.points[:: len(self.fits[0][0]) // _ANCHORS + 1]
        return points[is_own | (own[-1] == own[-1].max())]


def find_bodies(pair: Pair, whole: Floats, judge: Judge, rng: Generator) -> Account:
    """`whole` is the (4, 4) motion of any one body."""
    account, rivals, misses = Account(pair, whole), list[Body](), 0
    while len(account.bodies) < _MOST_BODIES and misses < 2:
        changed = account.changed
        if (left := np.mean([own.mean() for own in changed])) < (6 if misses else 3) * _LEAST_GAIN:
            break
        suspects = [Suspects.among(pair, side, changed[side], whole, rng) for side in range(2)]
        # After a miss, look again from every body. Otherwise the newest and the first are the likely parents.
        parents = range(len(account.bodies)) if misses else sorted({0, len(account.bodies) - 1})
        cases = _shortlist(account, suspects, rivals, parents, rng)
        rivals, misses = [body for body, _ in cases], misses + 1
        if cases:
            owned = {parent: account.points_of(parent) for parent in {body.parent for body in rivals}}
            proposals = [(body.motion, body.hold, case) for body, case in cases]
            odds = judge(describe(pair, suspects, proposals, [owned[body.parent] for body in rivals]), rivals)
            # The judge has seen few kinds of object. A joint that explains most of a clear change needs no likeness.
            is_clear = cases[odds.argmax()][1].gain > max(_CLEAR_GAIN, 0.55 * left)
            if odds.max() > (-np.inf if is_clear else 0):
                account.add(rivals[odds.argmax()])
                misses = 0
            rivals = [rivals[own] for own in np.argsort(-odds)[0 if misses else 1 : _RIVALS]]
    return account


def _shortlist(
    account: Account, suspects: list[Suspects], rivals: list[Body], parents: Iterable[int], rng: Generator
) -> list[tuple[Body, Case]]:
    """The distinct joints that explain most, among new proposals and the last round's `rivals`."""
    pair, changed = account.pair, [own.changed for own in suspects]
    cases = [(body, Case.of(pair, suspects, body.motion)) for body in rivals]
    for parent in parents:
        most, held = _PROPOSALS // (2 if parent else 1), account.bodies[parent].motion
        for motion, hold, chosen, pull in propose(surfels_of(pair), changed, held, pair[0].axes, most, rng):
            body = Body(settled(surfels_of(pair), motion, hold, chosen, pull), hold, parent, pull.overhang == 0)
            cases.append((body, Case.of(pair, suspects, body.motion)))
    kept: list[tuple[Body, Case]] = []
    for body, case in sorted(cases, key=lambda own: -own[1].gain * (1.1 if own[0].is_placed else 1)):
        points, turn = case.support[:: len(case.support) // 20 + 1], np.linalg.inv(body.hold.parent) @ body.motion
        if case.gain <= _LEAST_GAIN or len(points) <= 2 or angle_of(turn) >= WIDEST_TURN:
            continue
        alike = [other.motion for other, _ in kept if (other.parent, other.hold.kind) == (body.parent, body.hold.kind)]
        apart = gaps(np.reshape(alike, (-1, 4, 4)), body.motion, points)
        if (apart > (0.004 if body.hold.kind == SLIDE else 0.02)).all():
            kept.append((body, case))
    return kept
