"""The bodies of two poses that do not correspond: register, search, label, and refine on the labels."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.articulation.evidence import Evidence, Graphs
from partwise.articulation.finding import Account, Body, find_bodies
from partwise.articulation.model import Model
from partwise.articulation.refining import refined
from partwise.articulation.registering import SLIGHT, register
from partwise.articulation.views import Pair, surfels_of
from partwise.geometry.rigid import angle_of
from partwise.shape import Floats

_ENOUGH = 0.985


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
    bodies, graphs = account.bodies, Graphs.of(pair)
    chances = np.ones((graphs.walls.shape[0], 1), np.float32)
    if len(bodies) > 1:
        chances = model.chances(Evidence.of(pair, graphs, bodies), slice(2))
        bodies = refined(pair, bodies, chances, rng)
        chances = model.chances(Evidence.of(pair, graphs, bodies))
        bodies = refined(pair, bodies, chances, rng)
    return Pairing(bodies, chances, 1 - account.explained)


def best_account(pair: Pair, model: Model, rng: Generator) -> Account:
    """A lid may land on its twin the base, or a door on itself upside down. So several starts may be followed up."""
    unmoved = pair[1].inward @ np.linalg.inv(pair[0].inward)
    motions, shares = register(surfels_of(pair), unmoved, rng)
    merits = shares * np.where(angle_of(motions) < SLIGHT, 1, 0.6)
    has_stayed = np.abs(motions[0] - unmoved).max() < 0.02 and shares[0] > 0.1
    merits[0] += has_stayed
    starts = list(dict.fromkeys([int(merits.argmax()), int(shares.argmax())]))
    accounts = []
    for start in starts:
        accounts.append(find_bodies(pair, motions[start], model.odds, rng))
        if accounts[-1].explained > _ENOUGH:
            break
    return max(
        accounts,
        key=lambda own: own.explained - 0.01 * len(own.bodies) - 0.01 * min(angle_of(b.motion) for b in own.bodies),
    )
