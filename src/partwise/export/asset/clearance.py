"""Trim colliders until links do not overlap where they were seen to be.

Modelled links pass through each other, and scanned ones blur together. URDF cannot say which contacts to ignore, so a
simulator would throw such links apart or jam them.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from partwise.geometry.hulls import Hull
from partwise.geometry.rigid import link_motions, values_in
from partwise.joints import PRISMATIC, Joint
from partwise.shape import Floats

_STEP = 0.03
"""Between the places tried along a joint's way: twice this in radians, or this share of the size."""
_MOST_STEPS = 64


def cleared(
    colliders: Sequence[list[Hull]], joints: Sequence[Joint | None], size: float, gap: float
) -> tuple[list[list[Hull]], int]:
    """Each link's hulls, about `gap` clear of the others', and how many were trimmed or dropped for that."""
    hulls: list[list[Hull | None]] = [list(own) for own in colliders]
    for first, second, motion in _meetings(joints, [bool(own) for own in colliders], size):
        if hulls[first] and hulls[second]:
            _separate(hulls[first], hulls[second], motion, gap)
    pairs = zip(itertools.chain(*colliders), itertools.chain(*hulls), strict=True)
    return [[hull for hull in own if hull] for own in hulls], sum(before is not after for before, after in pairs)


def holder_of(joints: Sequence[Joint | None], is_solid: Sequence[bool], link: int) -> int:
    """The nearest link above this one that has a surface, or else the base."""
    while joint := joints[link]:
        if is_solid[link := joint.parent]:
            break
    return link


def _meetings(joints: Sequence[Joint | None], is_solid: list[bool], size: float) -> Iterator[tuple[int, int, Floats]]:
    """Two links, and the (4, 4) motion of the second as the first sees it.

    All pairs meet in each pose. Between poses only a link and its holder do: a door may truly be in a drawer's way.
    """
    count = min([len(joint.values) for joint in joints if joint and joint.values], default=1)
    stops = np.array([[0.0] * len(joints), *(values_in(joints, pose) for pose in range(1, count))])
    for values in stops:
        motions = link_motions(joints, values.tolist())
        for first, second in itertools.combinations(np.flatnonzero(is_solid).tolist(), 2):
            yield first, second, np.linalg.inv(motions[first]) @ motions[second]
    steps = np.array([_STEP * (size if joint and joint.type == PRISMATIC else 2) for joint in joints])
    for link, joint in enumerate(joints):
        if not joint or not is_solid[link]:
            continue
        holder, ways = holder_of(joints, is_solid, link), list(itertools.pairwise(stops))
        if not joint.values:
            own = np.arange(len(joints)) == link
            low, high = joint.limits or ((0, 0) if joint.type == PRISMATIC else (-np.pi, np.pi))
            ways = [(own * low, own * high)]
        for start, end in ways:
            for values in np.linspace(start, end, 2 + int(min((np.abs(end - start) / steps).max(), _MOST_STEPS))):
                motions = link_motions(joints, values.tolist())
                yield holder, link, np.linalg.inv(motions[holder]) @ motions[link]


def _separate(firsts: list[Hull | None], seconds: list[Hull | None], motion: Floats, gap: float) -> None:
    """Of each pair that overlaps, cut the one whose link loses the lesser share, in place. None is cut away."""
    moved = [hull and hull.moved(motion) for hull in seconds]
    totals = [sum(hull.volume for hull in own if hull) for own in (firsts, seconds)]
    here, there = _boxes(firsts)[:, None], _boxes(moved)[None]
    is_near = ((here[..., 0, :] < there[..., 1, :] + gap) & (there[..., 0, :] < here[..., 1, :] + gap)).all(axis=2)
    for one, other in np.argwhere(is_near):
        first, second = firsts[one], moved[other]
        if first is None or second is None:
            continue
        normals = np.concatenate([first.normals, -first.normals, second.normals, -second.normals])
        heights = first.vertices @ normals.T, second.vertices @ normals.T
        top, bottom = heights[0].max(axis=0), heights[1].min(axis=0)
        if (top - bottom).min() < -gap / 4:
            continue
        shares = [((top - bottom + gap) / np.ptp(own, axis=0)).clip(0, 1) for own in heights]
        if shares[0].min() * first.volume / totals[0] < shares[1].min() * second.volume / totals[1]:
            best = shares[0].argmin()
            firsts[one] = first.below(normals[best], bottom[best] - gap, gap)
        else:
            best = shares[1].argmin()
            moved[other] = rest = second.below(-normals[best], -top[best] - gap, gap)
            seconds[other] = rest and rest.moved(np.linalg.inv(motion))


def _boxes(hulls: Sequence[Hull | None]) -> Floats:
    """(H, 2, 3) lowest and highest corners. NaN is near nothing."""
    nowhere = np.full((2, 3), np.nan)
    return np.array([(hull.vertices.min(axis=0), hull.vertices.max(axis=0)) if hull else nowhere for hull in hulls])
