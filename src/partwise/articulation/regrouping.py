"""Set right the search's bodies: which is the base, one that it found twice, and two that moved all but alike."""

import numpy as np

from partwise.articulation.bodies import likeliest_base
from partwise.articulation.finding import Account, Body
from partwise.articulation.flow import fits, on_walls
from partwise.articulation.settling import LOOSE, SLIDE, Hold
from partwise.articulation.surfels import landings
from partwise.articulation.views import Pair, surfels_of
from partwise.geometry.rigid import carried, motion_of
from partwise.geometry.vectors import unit
from partwise.shape import Bools, Floats, Ints

TOLERANCE = 0.02
"""How far off a motion that was found by matching may carry a point."""
_LEAST_OWN = 0.001
"""A body is needed if this share of the points lands by its motion and by no other."""
_LEAST_SIDE, _LEAST_GAIN, _CLEAR = 0.18, 4.0, 0.07
_REACH = 0.04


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
    first, second = surfels_of(pair)
    landed = np.array(
        [
            np.r_[
                on_walls(first, fits(first, second, own.motion)),
                on_walls(second, fits(second, first, np.linalg.inv(own.motion))),
            ]
            for own in bodies
        ]
    )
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


def parted(pair: Pair, bodies: list[Body], chances: Floats) -> tuple[list[Body], Floats]:
    """Two drawers that are out by nearly as much pass for one. Cut each slide where its two sides differ."""
    bodies, columns, waiting = list(bodies), list(chances.T), list(range(1, len(bodies)))
    while waiting:
        index = waiting.pop()
        if bodies[index].hold.kind != SLIDE or any(body.parent == index for body in bodies):
            continue
        if halves := _halves(pair, bodies[index], np.argmax(columns, axis=0) == index):
            beyond, bodies[index], other = halves
            columns[index], new = columns[index] * ~beyond, columns[index] * beyond
            waiting += [index, len(bodies)]
            bodies.append(other)
            columns.append(new)
    return bodies, np.column_stack(columns)


def _halves(pair: Pair, body: Body, is_own: Bools) -> tuple[Bools, Body, Body] | None:
    """(M,) which points are beyond the best cut, and the bodies before and beyond it. None if no cut is worth it."""
    if is_own.mean() < 0.02:
        return None
    first, second = surfels_of(pair)
    places = np.vstack([first.points, carried(np.linalg.inv(body.motion), second.points)])
    axis, cuts = unit((np.linalg.inv(body.hold.parent) @ body.motion)[:3, 3]), unit(pair[0].cover.to_cells[:3].T)
    changes = np.linspace(-_REACH, _REACH, 1 + 2 * int(_REACH / max(second.slab / 3, 0.002)))
    motions, cuts = motion_of(np.eye(3), np.outer(changes, axis)), cuts[np.abs(cuts @ axis) < 0.1]
    normals = np.vstack([first.normals, second.normals @ body.motion[:3, :3]])
    voters = np.flatnonzero(is_own & (np.abs(normals @ axis) > 0.8))
    voters = voters[:: len(voters) // 600 + 1]
    votes = np.column_stack([_overlaps(pair, motion, voters) for motion in body.motion @ motions])
    votes /= votes.max(axis=1, keepdims=True) + 1

    best, most = None, _LEAST_GAIN + 0.005 * len(voters)
    for direction in cuts:
        heights = places @ direction
        own, order = np.sort(heights[is_own]), np.argsort(heights[voters])
        levels = np.linspace(*np.quantile(own, [_LEAST_SIDE, 1 - _LEAST_SIDE]), 150)
        below = np.vstack([0 * changes, np.cumsum(votes[order], axis=0)])[
            np.searchsorted(heights[voters][order], levels)
        ]
        above = votes.sum(axis=0) - below
        gains = below.max(axis=1) + above.max(axis=1) - votes.sum(axis=0).max()
        close, around = (
            np.diff(np.searchsorted(own, [levels - w, levels + w]), axis=0)[0] for w in (0.006, _CLEAR / 2)
        )
        gains += 2 * _LEAST_GAIN * (around < min(0.004 * len(own), 0.1 * np.median(around)))
        if gains.max() > most:
            # The votes place a cut only roughly. It should not pass through the floor of a drawer.
            cut = np.argmax(gains - 0.1 * np.sqrt(gains.max()) * close / (close.mean() + 1) * 5)
            halves = (body._replace(motion=body.motion @ motions[side[cut].argmax()]) for side in (below, above))
            best, most = (heights > levels[cut], next(halves), next(halves)), gains.max()
    return best


def _overlaps(pair: Pair, motion: Floats, chosen: Ints) -> Floats:
    """(n,) of the chosen points of both poses."""
    first, second = surfels_of(pair)
    ours, theirs = chosen[chosen < len(first.points)], chosen[chosen >= len(first.points)] - len(first.points)
    landed = landings(first, second, motion, ours), landings(second, first, np.linalg.inv(motion), theirs)
    return np.concatenate([overlaps.sum(axis=1) for _, overlaps, _ in landed])
