"""The bodies of two poses that do not correspond: register, search, label, and refine on the labels."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.articulation.bodies import unmoved_in
from partwise.articulation.evidence import Evidence, Graphs
from partwise.articulation.finding import Account, Body, find_bodies
from partwise.articulation.model import Model
from partwise.articulation.parting import parted
from partwise.articulation.refining import refined
from partwise.articulation.registering import starts
from partwise.articulation.regrouping import needed, on_base
from partwise.articulation.views import Pair, surfels_of
from partwise.geometry.rigid import angle_of, gaps
from partwise.shape import Floats

_ENOUGH = 0.97
"""An account that explains this share of the points is doubted only for a start that lands clearly more."""


class Pairing(NamedTuple):
    """K bodies, and (M, K) the chances of each at the points of both poses.

    `matched` is, for each pose, the share of its points that their body lands on points of the same body, and
    `unexplained` the share of both that no body lands at all.
    """

    bodies: list[Body]
    chances: Floats
    matched: tuple[float, float]
    unexplained: float

    @property
    def motions(self) -> Floats:
        return np.array([body.motion for body in self.bodies])

    @property
    def is_one_object(self) -> bool:
        """Enough joints would land much of any box on any other. But a scan of a shut thing may show only half."""
        worse, better = np.sort(self.matched) - 0.02 * len(self.bodies)
        return bool(better > 0.78 and worse > 0.45)


def pair_up(pair: Pair, model: Model, rng: Generator) -> Pairing:
    account = best_account(pair, model, rng)
    bodies, graphs = on_base(account), Graphs.of(pair)
    if len(bodies) > 1:
        chances = model.chances(Evidence.of(pair, graphs, bodies), slice(2))
        bodies = needed(pair, refined(pair, bodies, chances, rng), chances)
    evidence = Evidence.of(pair, graphs, bodies)
    chances = model.chances(evidence) if len(bodies) > 1 else evidence.first_guess()
    first, second = np.split(evidence.is_matched(chances), [len(pair[0].element)])
    bodies, chances = parted(pair, refined(pair, bodies, chances, rng), chances)
    return Pairing(bodies, chances, (first.mean(), second.mean()), 1 - account.explained)


def best_account(pair: Pair, model: Model, rng: Generator) -> Account:
    """A lid may land on its twin the base, or a door on itself upside down. So further starts may be followed up."""
    offered = starts(surfels_of(pair), unmoved_in(np.array([view.inward for view in pair]))[1], rng)
    first = next(offered)
    best, share = find_bodies(pair, first.motion, model.odds, rng), first.share
    if best.explained > _ENOUGH and len(best.bodies) <= 2:
        return best
    for other in offered:
        found, lead = np.array([body.motion for body in best.bodies]), other.share - share
        is_new = (gaps(found, other.motion, pair[0].surfels.points[::100]) > 0.08).all()
        if is_new and lead > (0.02 if best.explained > _ENOUGH else -0.04):
            account = find_bodies(pair, other.motion, model.odds, rng)
            best, share = (account, other.share) if _merit(account) > _merit(best) else (best, share)
    return best


def _merit(account: Account) -> float:
    """It should explain much with few joints, and with some body that has hardly turned."""
    turns = [float(angle_of(body.motion)) for body in account.bodies]
    return account.explained - 0.015 * len(turns) - 0.008 * min(turns) - 0.004 * turns[0]
