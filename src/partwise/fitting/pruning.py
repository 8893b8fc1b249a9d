"""Fewer surfaces for the same points: two become one, or one gives way to its neighbours."""

import heapq
import math

import numpy as np
from scipy.spatial import KDTree

from partwise.fitting.borders import COMPANY, Meetings
from partwise.fitting.choosing import OUTLIER, PRICES, choose, point_costs
from partwise.fitting.mosaic import SAMPLE, Mosaic
from partwise.fitting.surfaces import KIND, Surface, project, project_each
from partwise.geometry.vectors import dot
from partwise.shape import Floats, Ints

_SURFACE = 12.0
"""What any surface costs, beside the price of its kind."""
_SMOOTH = 0.85
_BONUS, _KEEP = 0.05, 0.25
"""What each point may lose to a merge, and to its surface being dropped."""


def _price(surface: Surface) -> float:
    return _SURFACE + PRICES[int(surface[KIND])]


def merge(mosaic: Mosaic) -> None:
    """Join smooth neighbours wherever one surface for both costs less, the clearest case first."""
    meetings, members, surfaces = mosaic.meetings(), mosaic.members(), list[Surface](mosaic.surfaces)
    costs = [mosaic.mean_cost(*own) for own in zip(surfaces, members, strict=True)]
    beside: list[dict[int, float]] = [{} for _ in surfaces]
    for own, other, links, cosine in zip(meetings.own, meetings.other, meetings.links, meetings.cosine, strict=True):
        if abs(cosine) > _SMOOTH:
            beside[own][other] = beside[other][own] = beside[own].get(other, 0.0) + links
    for own, other in _in_line(mosaic, members):
        beside[own][other] = beside[other][own] = beside[own].get(other, 0.0)
    queue: list[tuple[float, int, int, Surface]] = []

    def offer(first: int, second: int) -> None:
        pair = sorted([first, second], key=lambda own: -len(members[own]))
        joined = np.concatenate([members[own] for own in pair])
        surface = choose(*mosaic.sample(joined, SAMPLE // 2), np.array([surfaces[own] for own in pair]), mosaic.noise)
        rises = [mosaic.mean_cost(surface, members[own]) - costs[own] for own in pair]
        loss = sum(rise * len(members[own]) for own, rise in zip(pair, rises, strict=True))
        saved = _price(surfaces[first]) + _price(surfaces[second]) - _price(surface)
        gain = saved + COMPANY / 2 * beside[first][second] + _BONUS * len(joined) - loss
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


def _in_line(mosaic: Mosaic, members: list[Ints]) -> list[list[int]]:
    """Pairs of which one nearly continues the other, across a gap. A narrow face's points are far apart."""
    if len(members) < 2:
        return []
    chosen = np.concatenate([own[:: len(own) // 40 + 1] for own in members])
    points, label = mosaic.cloud.points[chosen], mosaic.label[chosen]
    gaps, near = KDTree(points, balanced_tree=False).query(points, min(12, len(points)))
    here, rank = np.nonzero(label[:, None] != label[near])
    there = near[here, rank]
    (misses, normals), (_, own) = (project_each(mosaic.surfaces, label[its], points[there]) for its in (here, there))
    is_close = np.abs(misses) < 2 * mosaic.spreads()[label[here]] + 0.03 * gaps[here, rank]
    return np.unique(label[[here, there]].T[is_close & (np.abs(dot(normals, own)) > _SMOOTH)], axis=0).tolist()


def split_sheets(mosaic: Mosaic) -> bool:
    """A wall that is thin beside the noise is first taken for one surface. Its points lie in two layers about that."""
    spreads, found = mosaic.spreads(), []
    for own, members in enumerate(mosaic.members()):
        points = mosaic.cloud.points[members]
        distances, normals = project(mosaic.surfaces[own], points)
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
                found.append((mosaic.polished(own, mosaic.cloud.points[layer], math.sqrt(variance)), layer))
    mosaic.add(found)
    mosaic.keep(mosaic.sizes() > 0)
    return bool(found)


def dissolve(mosaic: Mosaic) -> None:
    """Drop each surface whose points its neighbours explain nearly as well, smallest first."""
    meetings, is_kept = mosaic.meetings(), np.ones(len(mosaic.surfaces), bool)
    ghosts = _ghosts(mosaic, meetings)

    def costs(surfaces: Ints, members: Ints, most: int) -> Floats:
        sample = mosaic.sample(members, most)
        return np.array([point_costs(mosaic.surfaces[own], *sample, mosaic.noise) for own in surfaces])

    for own in np.argsort(mosaic.sizes(), kind="stable"):
        members, others = np.flatnonzero(mosaic.label == own), meetings.other[slice(*meetings.starts[own : own + 2])]
        others = others[is_kept[others]]
        table = costs(np.append(own, others), members, SAMPLE // 2)
        loss = np.mean(table[1:].min(axis=0, initial=OUTLIER) - table[0])
        is_kept[own] = own not in ghosts and (loss - _KEEP) * len(members) >= _price(mosaic.surfaces[own])
        if len(others) and not is_kept[own]:
            table = costs(others, members, len(members))
            mosaic.label[members] = np.where(table.min(axis=0) < OUTLIER, others[table.argmin(axis=0)], -1)
    mosaic.keep(is_kept)


def _ghosts(mosaic: Mosaic, meetings: Meetings) -> set[int]:
    """The surfaces that are only the tails of another's noise, and so lie in a sparse layer beside it."""
    sizes, own, other = mosaic.sizes(), meetings.own, meetings.other
    is_layer = (np.abs(meetings.cosine) > 0.97) & (meetings.gap < 4.5 * mosaic.spreads()[other])
    return set(own[is_layer & (meetings.links > 0.6 * sizes[own]) & (sizes[other] > 3 * sizes[own])].tolist())
