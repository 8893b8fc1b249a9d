"""Two drawers that are out by nearly as much pass for one body. Part them where their faces or a gap tell."""

import numpy as np

from partwise.articulation.finding import Body
from partwise.articulation.settling import SLIDE
from partwise.articulation.surfels import landings
from partwise.articulation.views import Pair, surfels_of
from partwise.geometry.rigid import carried, motion_of
from partwise.geometry.vectors import unit
from partwise.shape import Bools, Floats, Ints

_LEAST_BODY, _LEAST_SIDE = 0.02, 0.18
"""The least share of the points that a body to be cut has, and the least share of those on each side."""
_LEAST_GAIN, _REACH, _GAP = 4.0, 0.04, 0.07
"""How many more points must land; how far each side's slide may differ; and how wide a gap needs no such proof."""


def parted(pair: Pair, bodies: list[Body], chances: Floats) -> tuple[list[Body], Floats]:
    """The bodies and (M, K) chances, with each slide cut for as long as its two sides differ."""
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
    if is_own.mean() < _LEAST_BODY:
        return None
    first, second = surfels_of(pair)
    places = np.vstack([first.points, carried(np.linalg.inv(body.motion), second.points)])
    axis, cuts = unit((np.linalg.inv(body.hold.parent) @ body.motion)[:3, 3]), pair[0].cover.frame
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
        levels = np.linspace(np.quantile(own, _LEAST_SIDE), np.quantile(own, 1 - _LEAST_SIDE), 150)
        running = np.vstack([0 * changes, np.cumsum(votes[order], axis=0)])
        below = running[ranks := np.searchsorted(heights[voters][order], levels)]
        above = votes.sum(axis=0) - below
        gains = below.max(axis=1) + above.max(axis=1) - votes.sum(axis=0).max()
        close, around = _within(own, levels, 0.006), _within(own, levels, _GAP / 2)
        is_gap = around < min(0.004 * len(own), 0.1 * np.median(around))
        gains += 2 * _LEAST_GAIN * is_gap
        # Each side has a front of its own, and between two drawers there is a floor or a side.
        walls = np.sort(heights[is_own & (np.abs(normals @ direction) > 0.9)])
        is_by_wall = (_within(walls, levels, _GAP) > 0.012 * len(own)) | is_gap
        gains *= is_by_wall & (np.minimum(ranks, len(voters) - ranks) > 0.12 * len(voters))
        if gains.max() > most:
            # The votes place a cut only roughly. It should not pass through the floor of a drawer.
            cut = np.argmax(gains - 0.5 * np.sqrt(gains.max()) * close / (close.mean() + 1))
            halves = (body._replace(motion=body.motion @ motions[side[cut].argmax()]) for side in (below, above))
            best, most = (heights > levels[cut], next(halves), next(halves)), gains.max()
    return best


def _within(ascending: Floats, levels: Floats, width: float) -> Ints:
    """How many of the values are so near to each level."""
    return np.searchsorted(ascending, levels + width) - np.searchsorted(ascending, levels - width)


def _overlaps(pair: Pair, motion: Floats, chosen: Ints) -> Floats:
    """(n,) of the chosen points of both poses."""
    first, second = surfels_of(pair)
    ours, theirs = chosen[chosen < len(first.points)], chosen[chosen >= len(first.points)] - len(first.points)
    landed = landings(first, second, motion, ours), landings(second, first, np.linalg.inv(motion), theirs)
    return np.concatenate([overlaps.sum(axis=1) for _, overlaps, _ in landed])
