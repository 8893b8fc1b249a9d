"""Set right the search's bodies: which of them is the base, and which it found twice."""

import numpy as np

from partwise.articulation.bodies import likeliest_base
from partwise.articulation.finding import Account, Body
from partwise.articulation.flow import wall_fits
from partwise.articulation.settling import LOOSE, SLIDE, Hold
from partwise.articulation.views import Pair, surfels_of
from partwise.shape import Floats

TOLERANCE = 0.02
"""How far off a motion that was found by matching may carry a point."""
_LEAST_OWN = 0.001
"""A body is needed if this share of the points lands by its motion and by no other."""


def on_base(account: Account) -> list[Body]:
    """The same bodies and joints, hung from the likeliest base. The search may have started from a door or a drawer."""
    pair, bodies, landed = account.pair, account.bodies, np.array(account.fits[0])
    alone = (landed > 0.7) & (np.sum(landed > 0.4, axis=0) == 1)
    points = [
        pair[0].surfels.points[own if own.sum() > 20 else [fits.argmax()]]
        for own, fits in zip(alone, landed, strict=True)
    ]
    motions = np.array([[np.eye(4), body.motion] for body in bodies])
    order = [likeliest_base(np.array([view.inward for view in pair]), motions, points, TOLERANCE)]
    hung = [Body(bodies[order[0]].motion, LOOSE, -1)]
    for place, index in enumerate(order):
        for other, body in enumerate(bodies):
            if other not in order and (body.parent == index or bodies[index].parent == other):
                kind = (body if body.parent == index else bodies[index]).hold.kind
                # What slides on a drawer slides on the drawer's cabinet too.
                parent = hung[place].parent if kind == SLIDE == hung[place].hold.kind else place
                hung.append(Body(body.motion, Hold(kind, hung[parent].motion, np.zeros(3)), parent))
                order.append(other)
    return hung


def needed(pair: Pair, bodies: list[Body], chances: Floats) -> list[Body]:
    """Without those that explain nothing of their own. `chances` is (M, K)."""
    landed = np.array([np.concatenate(wall_fits(surfels_of(pair), body.motion)) for body in bodies])
    kept, parents = list(range(len(bodies))), [body.parent for body in bodies]
    for body in np.argsort(chances.sum(axis=0)).tolist():
        others, share = [own for own in kept if own != body], chances[:, body].mean()
        alone = np.mean((landed[body] > 0.7) & (landed[others].max(axis=0, initial=0) < 0.4))
        if body and (alone < _LEAST_OWN + 0.02 * share or share < 2 * _LEAST_OWN):
            kept, parents = others, [parents[body] if own == body else own for own in parents]
    return [
        bodies[own]._replace(
            parent=kept.index(parents[own]) if own else -1,
            hold=bodies[own].hold._replace(parent=bodies[max(parents[own], 0)].motion),
        )
        for own in kept
    ]
