"""Propose surfaces for a cloud: each grows from a seed over the points it explains, and may change kind."""

from collections.abc import Iterator

import numpy as np

from partwise.fitting.choosing import Noise, choose, point_cost, some_of
from partwise.fitting.clouds import Cloud
from partwise.fitting.surfaces import FREEDOMS, KIND, PLANE, Surface, make, nearest, unpack
from partwise.geometry.compiled import compiled, dot, row
from partwise.shape import Bools, Floats, Ints

_INLIER = 2.7
_STEPS = 16
"""How many of a point's nearest it leads on to."""
_SAMPLE = 96
_SMOOTH = 0.8


def propose(cloud: Cloud, known: Floats, noise: Noise, least: int, gate: float) -> Iterator[tuple[Surface, Ints]]:
    """Surfaces with `least` or more points each, flattest seed first. No point is given twice.

    A point is taken only if the cosine between its normal and the surface's is above `gate`.
    """
    is_free, is_tried = np.ones(len(cloud.points), bool), np.zeros(len(cloud.points), bool)
    for seed in np.argsort(-cloud.support, kind="stable").tolist():
        if not is_tried[seed]:
            surface, members = _grow(seed, cloud.points, cloud.normals, cloud.near, is_free, known, noise, gate)
            is_tried[members] = is_tried[cloud.near[seed, :6]] = True
            if len(members) >= least + 2 * (FREEDOMS[int(surface[KIND])] - FREEDOMS[PLANE]):
                is_free[members] = False
                yield surface, members


def _grow(
    seed: int, points: Floats, normals: Floats, near: Ints, is_free: Bools, known: Floats, noise: Noise, gate: float
) -> tuple[Surface, Ints]:
    def expand(surface: Surface, members: Ints) -> tuple[Surface, Ints]:
        while len(members) > 4:
            sample = some_of(points, members, _SAMPLE), some_of(normals, members, _SAMPLE)
            surface, before = choose(*sample, np.vstack([surface, known]), noise), len(members)
            members = _flood(surface, members, 3 * before, points, normals, near, is_free, noise, gate)
            if len(members) < 1.15 * before:
                break
        return surface, members

    surface = _tangent_plane(points, normals, seed)
    surface, members = expand(surface, _flood(surface, near[seed, :4], 30, points, normals, near, is_free, noise, gate))
    # It may be one facet of a curved surface, or one band of it.
    wider = _with_smooth_rim(members if len(members) > 1 else near[seed, :1], normals, near, is_free)
    if len(wider) > max(1.25 * len(members), 11):
        leapt, gained = expand(surface, wider)
        if len(gained) > 1.5 * len(members) + 4:
            return leapt, gained
    return surface, members


@compiled
def _tangent_plane(points: Floats, normals: Floats, seed: int) -> Surface:
    return make(PLANE, row(points, seed), row(normals, seed), 0.0, 0.0)


@compiled
def _flood(
    surface: Surface,
    starts: Ints,
    most: int,
    points: Floats,
    normals: Floats,
    near: Ints,
    is_free: Bools,
    noise: Noise,
    gate: float,
) -> Ints:
    """At most `most` free inliers that can be reached from the `starts`, nearest first."""
    own, members, count = unpack(surface), np.empty(most, np.int64), 0
    is_seen = np.zeros(len(points), np.bool_)
    offered, done = starts, 0
    while True:
        for index in offered:
            if count < most and is_free[index] and not is_seen[index]:
                is_seen[index], place, normal = True, row(points, index), row(normals, index)
                if point_cost(own, place, normal, noise) < _INLIER and abs(dot(nearest(own, place)[1], normal)) >= gate:
                    members[count], count = index, count + 1
        if done == count or count == most:
            return members[:count]
        offered, done = near[members[done]][:_STEPS], done + 1


@compiled
def _with_smooth_rim(members: Ints, normals: Floats, near: Ints, is_free: Bools) -> Ints:
    """The members, and their free neighbours that are not beyond a crease."""
    wider, is_seen, count = np.empty(len(members) * near.shape[1], np.int64), np.zeros(len(near), np.bool_), 0
    for own in members:
        for other in near[own]:
            if is_free[other] and not is_seen[other] and abs(dot(row(normals, own), row(normals, other))) > _SMOOTH:
                is_seen[other], wider[count], count = True, other, count + 1
    return wider[:count]
