"""The bodies of two poses that do not correspond: register, search, label, and refine on the labels."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.articulation.evidence import Evidence, Graphs
from partwise.articulation.finding import Account, Body, find_bodies
from partwise.articulation.model import Model
from partwise.articulation.proposing import gaps
from partwise.articulation.refining import refined
from partwise.articulation.registering import starts
from partwise.articulation.regrouping import needed, on_base, parted
from partwise.articulation.views import Pair, surfels_of
from partwise.geometry.rigid import angle_of
from partwise.shape import Floats

_ENOUGH = 0.97


class Pairing(NamedTuple):
    """K bodies, (M, K) the chances of each at the points of both poses, and the share of those that no motion lands."""

    bodies: list[Body]
    chances: Floats
    unexplained: float

    @property
    def motions(self) -> Floats:
        return np.array([body.motion for body in self.bodies])


def pair_up(pair: Pair, model: Model, rng: Generator) -> Pairing:
    account = best_account(pair, model, rng)
    bodies, graphs, unexplained = on_base(account), Graphs.of(pair), 1 - account.explained
    if len(bodies) > 1:
        chances = model.chances(Evidence.of(pair, graphs, bodies), slice(2))
        bodies = needed(pair, refined(pair, bodies, chances, rng), chances)
    if len(bodies) == 1:
        return Pairing(bodies, np.ones((graphs.walls.shape[0], 1), np.float32), unexplained)
    chances = model.chances(Evidence.of(pair, graphs, bodies))
    return Pairing(*parted(pair, refined(pair, bodies, chances, rng), chances), unexplained)


def best_account(pair: Pair, model: Model, rng: Generator) -> Account:
    """A lid may land on its twin the base, or a door on itself upside down. So a second start may be followed up."""
    first, *others = starts(surfels_of(pair), pair[1].inward @ np.linalg.inv(pair[0].inward), rng)
    accounts = [find_bodies(pair, first.motion, model.odds, rng)]
    for other in others:
        found, lead = np.array([body.motion for body in accounts[0].bodies]), other.share - first.share
        is_doubtful = accounts[0].explained < _ENOUGH and lead > -0.03
        if (is_doubtful or lead > 0.04) and (gaps(found, other.motion, pair[0].surfels.points[::100]) > 0.08).all():
            accounts.append(find_bodies(pair, other.motion, model.odds, rng))
    return max(accounts, key=_merit)


def _merit(account: Account) -> float:
    """It should explain much with few joints, and with some body that has hardly turned."""
    turns = [float(angle_of(body.motion)) for body in account.bodies]
    return account.explained - 0.015 * len(turns) - 0.008 * min(turns) - 0.004 * turns[0]
