"""Propose surfaces for a cloud: each grows from a seed over the points it explains, and may change kind."""

import heapq
import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from partwise.fitting.assignment import SAMPLE_SIZE, SMOOTHNESS_WEIGHT, SurfaceAdjacency, SurfaceAssignment
from partwise.fitting.model_selection import (
    KIND_PENALTIES,
    OUTLIER_COST,
    NoiseModel,
    point_cost,
    point_costs,
    select_surface,
    subsample_rows,
)
from partwise.fitting.preprocessing import PreparedCloud
from partwise.fitting.primitives import (
    DEGREES_OF_FREEDOM,
    KIND,
    PLANE,
    SurfaceParams,
    assigned_distances,
    pack_surface,
    signed_distance,
    signed_distances,
    unpack_surface,
)
from partwise.geometry.jit import dot3, get_row3, jit_cached
from partwise.geometry.vectors import dot
from partwise.shape import Bools, Floats, Ints

_INLIER_COST = 2.7
_GROWTH_NEIGHBOURS = 16
"""How many of a point's nearest it leads on to."""
_GROWTH_SAMPLE_SIZE = 96
_DILATION_COSINE = 0.8


def grow_regions(
    cloud: PreparedCloud, known: Floats, noise: NoiseModel, least: int, gate: float
) -> Iterator[tuple[SurfaceParams, Ints]]:
    """Surfaces with `least` or more points each, flattest seed first. No point is given twice.

    A point is taken only if the cosine between its normal and the surface's is above `gate`.
    """
    is_free, is_tried = np.ones(len(cloud.points), bool), np.zeros(len(cloud.points), bool)
    for seed in np.argsort(-cloud.support, kind="stable").tolist():
        if not is_tried[seed]:
            surface, members = _grow_from_seed(
                seed, cloud.points, cloud.normals, cloud.neighbours, is_free, known, noise, gate
            )
            is_tried[members] = is_tried[cloud.neighbours[seed, :6]] = True
            if len(members) >= least + 2 * (DEGREES_OF_FREEDOM[int(surface[KIND])] - DEGREES_OF_FREEDOM[PLANE]):
                is_free[members] = False
                yield surface, members


def _grow_from_seed(
    seed: int,
    points: Floats,
    normals: Floats,
    near: Ints,
    is_free: Bools,
    known: Floats,
    noise: NoiseModel,
    gate: float,
) -> tuple[SurfaceParams, Ints]:
    def expand(surface: SurfaceParams, members: Ints) -> tuple[SurfaceParams, Ints]:
        while len(members) > 4:
            sample = (
                subsample_rows(points, members, _GROWTH_SAMPLE_SIZE),
                subsample_rows(normals, members, _GROWTH_SAMPLE_SIZE),
            )
            surface, before = select_surface(*sample, np.vstack([surface, known]), noise), len(members)
            members = _flood_fill_inliers(surface, members, 3 * before, points, normals, near, is_free, noise, gate)
            if len(members) < 1.15 * before:
                break
        return surface, members

    surface = _tangent_plane(points, normals, seed)
    surface, members = expand(
        surface, _flood_fill_inliers(surface, near[seed, :4], 30, points, normals, near, is_free, noise, gate)
    )
    # It may be one facet of a curved surface, or one band of it.
    wider = _dilate_region(members if len(members) > 1 else near[seed, :1], normals, near, is_free)
    if len(wider) > max(1.25 * len(members), 11):
        leapt, gained = expand(surface, wider)
        if len(gained) > 1.5 * len(members) + 4:
            return leapt, gained
    return surface, members


@jit_cached
def _tangent_plane(points: Floats, normals: Floats, seed: int) -> SurfaceParams:
    return pack_surface(PLANE, get_row3(points, seed), get_row3(normals, seed), 0.0, 0.0)


@jit_cached
def _flood_fill_inliers(
    surface: SurfaceParams,
    starts: Ints,
    most: int,
    points: Floats,
    normals: Floats,
    near: Ints,
    is_free: Bools,
    noise: NoiseModel,
    gate: float,
) -> Ints:
    """At most `most` free inliers that can be reached from the `starts`, nearest first."""
    own, members, count = unpack_surface(surface), np.empty(most, np.int64), 0
    is_seen = np.zeros(len(points), np.bool_)
    offered, done = starts, 0
    while True:
        for index in offered:
            if count < most and is_free[index] and not is_seen[index]:
                is_seen[index], place, normal = True, get_row3(points, index), get_row3(normals, index)
                if (
                    point_cost(own, place, normal, noise) < _INLIER_COST
                    and abs(dot3(signed_distance(own, place)[1], normal)) >= gate
                ):
                    members[count], count = index, count + 1
        if done == count or count == most:
            return members[:count]
        offered, done = near[members[done]][:_GROWTH_NEIGHBOURS], done + 1


@jit_cached
def _dilate_region(members: Ints, normals: Floats, near: Ints, is_free: Bools) -> Ints:
    """The members, and their free neighbours that are not beyond a crease."""
    wider, is_seen, count = np.empty(len(members) * near.shape[1], np.int64), np.zeros(len(near), np.bool_), 0
    for own in members:
        for other in near[own]:
            if (
                is_free[other]
                and not is_seen[other]
                and abs(dot3(get_row3(normals, own), get_row3(normals, other))) > _DILATION_COSINE
            ):
                is_seen[other], wider[count], count = True, other, count + 1
    return wider[:count]


# MERGED: Fewer surfaces for the same points: two become one, or one gives way to its neighbours.

_SURFACE_PENALTY = 12.0
"""What any surface costs, beside the price of its kind."""
_MERGE_COSINE = 0.85
_MERGE_SLACK, _PRUNE_SLACK = 0.05, 0.25
"""What each point may lose to a merge, and to its surface being dropped."""


def _surface_penalty(surface: SurfaceParams) -> float:
    return _SURFACE_PENALTY + KIND_PENALTIES[int(surface[KIND])]


def merge_surfaces(mosaic: SurfaceAssignment) -> None:
    """Join smooth neighbours wherever one surface for both costs less, the clearest case first."""
    meetings, members, surfaces = mosaic.adjacency(), mosaic.members(), list[SurfaceParams](mosaic.surfaces)
    costs = [mosaic.mean_cost(*own) for own in zip(surfaces, members, strict=True)]
    beside: list[dict[int, float]] = [{} for _ in surfaces]
    for own, other, links, cosine in zip(
        meetings.source, meetings.target, meetings.links, meetings.cosine, strict=True
    ):
        if abs(cosine) > _MERGE_COSINE:
            beside[own][other] = beside[other][own] = beside[own].get(other, 0.0) + links
    for own, other in _continuing_pairs(mosaic, members):
        beside[own][other] = beside[other][own] = beside[own].get(other, 0.0)
    queue: list[tuple[float, int, int, SurfaceParams]] = []

    def offer(first: int, second: int) -> None:
        pair = sorted([first, second], key=lambda own: -len(members[own]))
        joined = np.concatenate([members[own] for own in pair])
        surface = select_surface(
            *mosaic.sample(joined, SAMPLE_SIZE // 2), np.array([surfaces[own] for own in pair]), mosaic.noise
        )
        rises = [mosaic.mean_cost(surface, members[own]) - costs[own] for own in pair]
        loss = sum(rise * len(members[own]) for own, rise in zip(pair, rises, strict=True))
        saved = _surface_penalty(surfaces[first]) + _surface_penalty(surfaces[second]) - _surface_penalty(surface)
        gain = saved + SMOOTHNESS_WEIGHT / 2 * beside[first][second] + _MERGE_SLACK * len(joined) - loss
        if gain > 0 and max(rises) < 1.2:
            heapq.heappush(queue, (-gain / len(members[pair[1]]) ** 0.5, first, second, surface))

    for first, others in enumerate(beside):
        for second in others:
            if first < second:
                offer(first, second)
    is_left = [True] * len(surfaces)
    while queue:
        _, first, second, surface = heapq.heappop(queue)
        if is_left[first] and is_left[second]:
            made, is_left[first], is_left[second] = len(surfaces), False, False
            surfaces.append(surface)
            members.append(np.concatenate([members[first], members[second]]))
            costs.append(mosaic.mean_cost(surface, members[made]))
            is_left.append(True)
            beside.append({})
            for other, links in (*beside[first].items(), *beside[second].items()):
                if is_left[other]:
                    beside[made][other] = beside[other][made] = beside[made].get(other, 0.0) + links
            for other in beside[made]:
                offer(other, made)
    mosaic.clear()
    mosaic.add([(surfaces[own], members[own]) for own in np.flatnonzero(is_left)])


def _continuing_pairs(mosaic: SurfaceAssignment, members: list[Ints]) -> list[list[int]]:
    """Pairs of which one nearly continues the other, across a gap. A narrow face's points are far apart."""
    if len(members) < 2:
        return []
    chosen = np.concatenate([own[:: len(own) // 40 + 1] for own in members])
    points, label = mosaic.cloud.points[chosen], mosaic.label[chosen]
    gaps, near = KDTree(points, balanced_tree=False).query(points, min(12, len(points)))
    here, rank = np.nonzero(label[:, None] != label[near])
    there = near[here, rank]
    (misses, normals), (_, own) = (
        assigned_distances(mosaic.surfaces, label[its], points[there]) for its in (here, there)
    )
    is_close = np.abs(misses) < 2 * mosaic.stds()[label[here]] + 0.03 * gaps[here, rank]
    return np.unique(label[[here, there]].T[is_close & (np.abs(dot(normals, own)) > _MERGE_COSINE)], axis=0).tolist()


def split_thin_walls(mosaic: SurfaceAssignment) -> bool:
    """A wall that is thin beside the noise is first taken for one surface. Its points lie in two layers about that."""
    spreads, found = mosaic.stds(), []
    for own, members in enumerate(mosaic.members()):
        points = mosaic.cloud.points[members]
        distances, normals = signed_distances(mosaic.surfaces[own], points)
        misses = distances - distances.mean()
        variance, between = np.mean(misses**2), np.mean(np.abs(misses)) ** 2
        has_dip = between > (0.755 + 0.9 / math.sqrt(len(members))) * variance  # Even noise gives 0.75.
        is_wide = between > 0.7 * variance and variance > 1.7 * spreads[own] ** 2
        if len(members) < 100 or between < mosaic.noise.faceting**2 or not (has_dip or is_wide):
            continue
        # A surface that is warped has two sides too, but there each point's neighbours are on its own.
        feet = points - normals * distances[:, None]
        if np.mean(misses * misses[KDTree(feet).query(feet, 2)[1][:, 1]]) < 0.4 * variance:
            for layer in members[misses < 0], members[misses >= 0]:
                found.append((mosaic.refit_surface(own, mosaic.cloud.points[layer], math.sqrt(variance)), layer))
    mosaic.add(found)
    mosaic.keep(mosaic.sizes() > 0)
    return bool(found)


def prune_surfaces(mosaic: SurfaceAssignment) -> None:
    """Drop each surface whose points its neighbours explain nearly as well, smallest first."""
    meetings, is_kept = mosaic.adjacency(), np.ones(len(mosaic.surfaces), bool)
    ghosts = _noise_tail_surfaces(mosaic, meetings)

    def costs(surfaces: Ints, members: Ints, most: int) -> Floats:
        sample = mosaic.sample(members, most)
        return np.array([point_costs(mosaic.surfaces[own], *sample, mosaic.noise) for own in surfaces])

    for own in np.argsort(mosaic.sizes(), kind="stable"):
        members, others = np.flatnonzero(mosaic.label == own), meetings.target[slice(*meetings.starts[own : own + 2])]
        others = others[is_kept[others]]
        table = costs(np.append(own, others), members, SAMPLE_SIZE // 2)
        loss = np.mean(table[1:].min(axis=0, initial=OUTLIER_COST) - table[0])
        is_kept[own] = own not in ghosts and (loss - _PRUNE_SLACK) * len(members) >= _surface_penalty(
            mosaic.surfaces[own]
        )
        if len(others) and not is_kept[own]:
            table = costs(others, members, len(members))
            mosaic.label[members] = np.where(table.min(axis=0) < OUTLIER_COST, others[table.argmin(axis=0)], -1)
    mosaic.keep(is_kept)


def _noise_tail_surfaces(mosaic: SurfaceAssignment, meetings: SurfaceAdjacency) -> set[int]:
    """The surfaces that are only the tails of another's noise, and so lie in a sparse layer beside it."""
    sizes, own, other = mosaic.sizes(), meetings.source, meetings.target
    is_layer = (np.abs(meetings.cosine) > 0.97) & (meetings.distance < 4.5 * mosaic.stds()[other])
    return set(own[is_layer & (meetings.links > 0.6 * sizes[own]) & (sizes[other] > 3 * sizes[own])].tolist())
