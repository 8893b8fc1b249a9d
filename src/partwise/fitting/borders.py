"""Give each point of a cloud to the surface that it is likeliest to have come from."""

import math
from typing import NamedTuple

import numpy as np

from partwise.fitting.choosing import OUTLIER
from partwise.fitting.surfaces import SPHERE, Unpacked, nearest, unpack
from partwise.geometry.compiled import compiled, cross, dot, minus, moved, row
from partwise.primitives import Vector
from partwise.shape import Bools, Floats, Ints

COMPANY = 2.0
"""What a point gains if all its neighbours are on its surface."""
_TRESPASS = 2.5
"""What it loses by lying past the edge of its face."""
_LEADS = np.array([1, 3, 2, 0, 4])
"""Of two tangent surfaces, the kind that is higher here has the axis that their edge runs along, or round."""
_TANGENT = math.cos(math.radians(10))


class Scatter(NamedTuple):
    """A distance costs `(distance / width) ** power`. `widths` is (S,), and `trust` is as in `Noise`."""

    widths: Floats
    power: int
    trust: float


class Meetings(NamedTuple):
    """Where the surfaces meet. Surface s has the entries from `starts[s]` to `starts[s + 1]`.

    Attributes:
        other: (M,) the surface that it meets.
        links: (M,) how many of its points' neighbours are on that.
        side: (M,) from -1 to 1, the mean sign of those points' distance from the other surface.
        cosine: (M,) the mean cosine between the two surfaces' normals there.
        gap: (M,) the mean of that distance's size.
        is_tangent: (M,) whether the normals are parallel anywhere there.
        lean: (M,) if so, from -1 to 1, the mean sign of `_lean` over the surface's points.
    """

    starts: Ints
    other: Ints
    links: Floats
    side: Floats
    cosine: Floats
    gap: Floats
    is_tangent: Bools
    lean: Floats

    @property
    def own(self) -> Ints:
        """(M,) the surface that has each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


def find_meetings(points: Floats, near: Ints, surfaces: Floats, label: Ints) -> Meetings:
    """`label` is (N,): each point's surface, or -1."""
    pairs, measures = _measure_links(points, near, surfaces, label)
    keys, entry = np.unique(pairs, return_inverse=True)
    links, *sums = (np.bincount(entry, column, len(keys)).astype(np.float64) for column in measures.T)
    own, other = np.divmod(keys, max(len(surfaces), 1))
    side, cosine, gap = (column / links for column in sums)
    is_tangent = np.bincount(entry, np.abs(measures[:, 2]) > _TANGENT * measures[:, 0], len(keys)) > 0
    starts = np.searchsorted(own, np.arange(len(surfaces) + 1))
    meetings = Meetings(starts, other, links, side, cosine, gap, is_tangent, np.zeros(len(keys)))
    _measure_leans(points, surfaces, label, meetings)
    return meetings


@compiled
def _measure_links(points: Floats, near: Ints, surfaces: Floats, label: Ints) -> tuple[Ints, Floats]:
    pairs, measures, count = np.empty(near.size, np.int64), np.empty((near.size, 4)), 0
    present, votes = np.empty(near.shape[1], np.int64), np.empty(near.shape[1])
    for index in range(len(near)):
        own = label[index]
        for slot in range(_gather(near[index], label, present, votes) if own >= 0 else 0):
            if present[slot] != own:
                distance, normal = nearest(unpack(surfaces[own]), row(points, index))
                beyond, other = nearest(unpack(surfaces[present[slot]]), moved(row(points, index), normal, -distance))
                pairs[count] = own * len(surfaces) + present[slot]
                for column, value in enumerate((1.0, math.copysign(1.0, beyond), dot(normal, other), abs(beyond))):
                    measures[count, column] = value * votes[slot]
                count += 1
    return pairs[:count], measures[:count]


@compiled
def _measure_leans(points: Floats, surfaces: Floats, label: Ints, meetings: Meetings) -> None:
    counts = np.ones(len(meetings.lean))
    for index in range(0, len(points), 2):
        own = label[index]
        for entry in range(meetings.starts[own], meetings.starts[own + 1] if own >= 0 else 0):
            if meetings.is_tangent[entry]:
                other = unpack(surfaces[meetings.other[entry]])
                if abs(nearest(other, row(points, index))[0]) < 0.05:
                    meetings.lean[entry] += np.sign(_lean(unpack(surfaces[own]), other, row(points, index)))
                    counts[entry] += 1
    for entry in range(len(counts)):
        meetings.lean[entry] /= counts[entry]


@compiled
def _lean(own: Unpacked, other: Unpacked, place: Vector) -> float:
    """The turn from one's normal to the other's, about their edge. It changes sign where the two are tangent."""
    is_round = max(own[0], other[0]) >= SPHERE
    _, point, axis, _, _, _ = own if _LEADS[own[0]] >= _LEADS[other[0]] else other
    first, second = nearest(own, place)[1], nearest(other, place)[1]
    turn = dot(cross(first, second), cross(axis, minus(place, point)) if is_round else axis)
    return turn * dot(first, second) if abs(dot(first, second)) > 0.3 else 0.0


@compiled
def _gather(near: Ints, label: Ints, present: Ints, votes: Floats) -> int:
    """Fill in the distinct surfaces of a point and its neighbours, and each one's share. Gives their number."""
    count = 0
    for rank in range(len(near)):
        own = label[near[rank]]
        if own >= 0:
            slot = 0
            while slot < count and present[slot] != own:
                slot += 1
            if slot == count:
                present[slot], votes[slot], count = own, 0.0, count + 1
            votes[slot] += 2 * (len(near) - rank) / (len(near) * (len(near) - 1)) if rank else 1e-6
    return count


@compiled
def relabel(
    points: Floats,
    normals: Floats,
    near: Ints,
    surfaces: Floats,
    label: Ints,
    scatter: Scatter,
    meetings: Meetings,
    farthest: float,
) -> Ints:
    """(N,) each point's surface among its neighbours', or -1 if its distance from each costs more than `farthest`.

    Only the points that have a row in `near`, where each is its own first, may change.

    A face ends where it meets another. So a point is unlikely to be from one if it would have to lie past that edge.
    """
    chosen, present, votes = label.copy(), np.empty(near.shape[1], np.int64), np.empty(near.shape[1])
    for around in near:
        index = around[0]
        count, place, least = _gather(around, chosen, present, votes), row(points, index), np.inf
        chosen[index] = -1
        for slot in range(count):
            own = present[slot]
            distance, normal = nearest(unpack(surfaces[own]), place)
            cost = (distance / scatter.widths[own]) ** scatter.power
            cost += min(scatter.trust * (1 - dot(normal, row(normals, index)) ** 2), OUTLIER + 1)
            if not cost <= farthest:
                continue
            cost += math.log(scatter.widths[own]) - COMPANY * votes[slot]
            trespass = 0.0
            for entry in range(meetings.starts[own], meetings.starts[own + 1] if count > 1 else 0):
                for other in present[:count]:
                    if other == meetings.other[entry]:
                        foot, side = moved(place, normal, -distance), meetings.side[entry]
                        if meetings.is_tangent[entry]:
                            side = meetings.lean[entry] * (abs(meetings.lean[entry]) > 0.4)
                            beyond = _lean(unpack(surfaces[own]), unpack(surfaces[other]), foot)
                        else:
                            beyond = nearest(unpack(surfaces[other]), foot)[0]
                        trespass = max(trespass, -side * np.sign(beyond))
            if cost + _TRESPASS * trespass < least:
                chosen[index], least = own, cost + _TRESPASS * trespass
    return chosen
