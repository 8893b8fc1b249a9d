"""Proposing a cloud's surfaces by region growing, and then merging, pruning and splitting them."""

import heapq
import math

import numpy as np
from scipy.spatial import KDTree

from partwise.fitting import model_selection, primitives
from partwise.fitting.assignment import PARALLEL_COSINE, SAMPLE_SIZE, SMOOTHNESS_WEIGHT, Region, SurfaceAssignment
from partwise.fitting.least_squares import GAUSSIAN
from partwise.fitting.model_selection import OUTLIER_COST, NoiseModel, point_costs, select_surface, subsample_rows
from partwise.fitting.preprocessing import PreparedCloud
from partwise.fitting.primitives import DEGREES_OF_FREEDOM, KIND, PLANE, SurfaceParams, assigned_distances
from partwise.geometry.jit import dot3, get_row3, jit_cached
from partwise.geometry.sampling import subsample
from partwise.geometry.vectors import dot
from partwise.shape import Bools, Floats, Ints

SMOOTH_COSINE = 0.85  # Surfaces whose normals agree this well meet with no crease.
_INLIER_COST = 2.7
_DILATION_COSINE = 0.8
_SEED_POINTS, _GROWTH_NEIGHBOURS, _GROWTH_SAMPLE_SIZE = 30, 16, 96
_MIN_GROWTH, _MAX_GROWTH = 1.15, 3  # The factor by which a region grows between two choices of its kind.
_SURFACE_PENALTY = 12.0  # What any surface costs, beside the penalty of its kind.
_MERGE_SLACK, _PRUNE_SLACK = 0.05, 0.25  # What each point may lose to a merge, and to its surface being dropped.
_MAX_MERGE_RISE = 1.2  # In the mean cost of either surface's points.
_TAIL_LAYER_STDS = 4.5
_MIN_WALL_POINTS, _MAX_WALL_CORRELATION = 100, 0.4
_BIMODAL_FRACTION = 0.755  # Of the variance, between the two sides of a surface. Uniform noise gives 0.75.


def grow_regions(assignment: SurfaceAssignment, min_points: int, min_cosine: float) -> None:
    """Add surfaces for the unexplained points by seeded region growing, flattest seed first.

    A surface needs `min_points`, whose normals have a cosine of at least `min_cosine` with its normal.
    """
    cloud, unexplained = assignment.cloud, assignment.unexplained()
    if len(unexplained) < min_points:
        return
    if len(unexplained) < len(cloud.points):  # Without the other points, a narrow face shows its true normals.
        rest = PreparedCloud.from_points(cloud.points[unexplained], None, assignment.noise.std)
        if not cloud.has_normals:
            cloud.normals[unexplained] = rest.normals
        cloud = rest._replace(normals=cloud.normals[unexplained])
    hints, noise, regions = assignment.largest_surfaces(), assignment.noise._replace(power=GAUSSIAN), []
    is_free, is_tried = np.ones(len(unexplained), bool), np.zeros(len(unexplained), bool)
    for seed in np.argsort(-cloud.support, kind="stable").tolist():
        if not is_tried[seed]:
            surface, members = _grow_from_seed(cloud, seed, is_free, hints, noise, min_cosine)
            is_tried[members] = is_tried[cloud.neighbours[seed, :6]] = True
            if len(members) >= min_points + 2 * (DEGREES_OF_FREEDOM[int(surface[KIND])] - DEGREES_OF_FREEDOM[PLANE]):
                is_free[members] = False
                regions.append((surface, unexplained[members]))
    assignment.add(regions)


def _grow_from_seed(
    cloud: PreparedCloud, seed: int, is_free: Bools, hints: Floats, noise: NoiseModel, min_cosine: float
) -> Region:
    """From the seed's tangent plane, alternate flood filling and model selection until the region stops growing."""

    def expand(surface: SurfaceParams, members: Ints) -> Region:
        while (size := len(members)) > 4:
            points = subsample_rows(cloud.points, members, _GROWTH_SAMPLE_SIZE)
            normals = subsample_rows(cloud.normals, members, _GROWTH_SAMPLE_SIZE)
            surface = select_surface(points, normals, np.vstack([surface, hints]), noise)
            members = _flood_fill_inliers(cloud, surface, members, _MAX_GROWTH * size, is_free, noise, min_cosine)
            if len(members) < _MIN_GROWTH * size:
                break
        return surface, members

    plane, nearest = np.concatenate([[PLANE], cloud.points[seed], cloud.normals[seed], [0, 0]]), cloud.neighbours[seed]
    members = _flood_fill_inliers(cloud, plane, nearest[:4], _SEED_POINTS, is_free, noise, min_cosine)
    surface, members = expand(plane, members)
    # It may be one facet or one band of a curved surface, so a wider start is tried too.
    dilated = _dilate_region(members if len(members) > 1 else nearest[:1], cloud.normals, cloud.neighbours, is_free)
    if len(dilated) > max(1.25 * len(members), 11):
        wider_surface, wider_members = expand(surface, dilated)
        if len(wider_members) > 1.5 * len(members) + 4:
            return wider_surface, wider_members
    return surface, members


@jit_cached
def _flood_fill_inliers(
    cloud: PreparedCloud, surface: Floats, seeds: Ints, limit: int, is_free: Bools, noise: NoiseModel, min_cosine: float
) -> Ints:
    """Up to `limit` free inliers that are connected to the seeds, breadth first."""
    unpacked, members, is_seen = primitives.unpack_surface(surface), np.empty(limit, np.int64), np.zeros_like(is_free)
    candidates, done, count = seeds, 0, 0
    while True:
        for i in candidates:
            if count < limit and is_free[i] and not is_seen[i]:
                is_seen[i], point, normal = True, get_row3(cloud.points, i), get_row3(cloud.normals, i)
                is_inlier = model_selection.point_cost(unpacked, point, normal, noise) < _INLIER_COST
                if is_inlier and abs(dot3(primitives.signed_distance(unpacked, point)[1], normal)) >= min_cosine:
                    members[count], count = i, count + 1
        if done == count or count == limit:
            return members[:count]
        candidates, done = cloud.neighbours[members[done]][:_GROWTH_NEIGHBOURS], done + 1


@jit_cached
def _dilate_region(members: Ints, normals: Floats, neighbours: Ints, is_free: Bools) -> Ints:
    """The members, and their free neighbours that are not beyond a crease."""
    dilated, is_open, count = np.empty(len(members) * neighbours.shape[1], np.int64), is_free.copy(), 0
    for i in members:
        for j in neighbours[i]:
            if is_open[j] and abs(dot3(get_row3(normals, i), get_row3(normals, j))) > _DILATION_COSINE:
                is_open[j], dilated[count], count = False, j, count + 1
    return dilated[:count]


def _penalty(surface: SurfaceParams) -> float:
    return _SURFACE_PENALTY + model_selection.KIND_PENALTIES[int(surface[KIND])]


def merge_surfaces(assignment: SurfaceAssignment) -> None:
    """Greedy agglomeration: merge smooth neighbours wherever one surface for both costs less, clearest gain first."""
    members, surfaces, borders = assignment.members(), list(assignment.surfaces), _smooth_borders(assignment)
    queue: list[tuple[float, int, int, SurfaceParams]] = []

    def mean_cost(surface: SurfaceParams, label: int) -> float:
        return float(point_costs(surface, *assignment.sample(members[label]), assignment.noise).mean())

    def push(first: int, second: int) -> None:
        pair = sorted([first, second], key=lambda label: -len(members[label]))
        union, hints = np.concatenate([members[label] for label in pair]), np.array([surfaces[label] for label in pair])
        surface = select_surface(*assignment.sample(union, SAMPLE_SIZE // 2), hints, assignment.noise)
        rises = [mean_cost(surface, label) - costs[label] for label in pair]
        loss = sum(rise * len(members[label]) for label, rise in zip(pair, rises, strict=True))
        saving = _penalty(surfaces[first]) + _penalty(surfaces[second]) - _penalty(surface)
        gain = saving + SMOOTHNESS_WEIGHT / 2 * borders[first][second] + _MERGE_SLACK * len(union) - loss
        if gain > 0 and max(rises) < _MAX_MERGE_RISE:
            heapq.heappush(queue, (-gain / len(members[pair[1]]) ** 0.5, first, second, surface))

    costs = {label: mean_cost(surface, label) for label, surface in enumerate(surfaces)}  # Of those not yet merged.
    for first, neighbours in enumerate(borders):
        for second in neighbours:
            if first < second:
                push(first, second)
    while queue:
        _, first, second, surface = heapq.heappop(queue)
        if first in costs and second in costs:
            del costs[first], costs[second]
            merged = len(surfaces)
            surfaces.append(surface)
            members.append(np.concatenate([members[first], members[second]]))
            borders.append({})
            costs[merged] = mean_cost(surface, merged)
            for label, links in (*borders[first].items(), *borders[second].items()):
                if label in costs:
                    borders[merged][label] = borders[label][merged] = borders[merged].get(label, 0.0) + links
            for label in borders[merged]:
                push(label, merged)
    assignment.reset([(surfaces[label], members[label]) for label in costs])


def _smooth_borders(assignment: SurfaceAssignment) -> list[dict[int, float]]:
    """For each surface, those that continue it smoothly, and the number of links to each."""
    edges, borders = assignment.adjacency(), [dict[int, float]() for _ in assignment.surfaces]
    for edge in np.flatnonzero(np.abs(edges.cosine) > SMOOTH_COSINE):
        first, second = edges.source[edge], edges.target[edge]
        borders[first][second] = borders[second][first] = borders[first].get(second, 0.0) + edges.links[edge]
    if len(borders) < 2:
        return borders

    # A narrow face's points are far apart, so one surface may also continue another across a gap.
    sample = np.concatenate([subsample(members, 40) for members in assignment.members()])
    points, labels = assignment.cloud.points[sample], assignment.labels[sample]
    gaps, neighbours = KDTree(points, balanced_tree=False).query(points, min(12, len(points)))
    near, rank = np.nonzero(labels[:, None] != labels[neighbours])
    far = neighbours[near, rank]
    distances, normals = assigned_distances(assignment.surfaces, labels[near], points[far])
    cosines = dot(normals, assigned_distances(assignment.surfaces, labels[far], points[far])[1])
    is_close = np.abs(distances) < 2 * assignment.stds()[labels[near]] + 0.03 * gaps[near, rank]
    for first, second in np.unique(labels[[near, far]].T[is_close & (np.abs(cosines) > SMOOTH_COSINE)], axis=0):
        borders[first][second] = borders[second][first] = borders[first].get(second, 0.0)
    return borders


def prune_surfaces(assignment: SurfaceAssignment) -> None:
    """Drop each surface whose points its neighbours explain nearly as well, smallest first."""
    edges, sizes, surfaces = assignment.adjacency(), assignment.sizes(), assignment.surfaces
    # The tails of a large surface's noise form a sparse layer beside it, which is dropped at any cost.
    is_layer = np.abs(edges.cosine) > PARALLEL_COSINE
    is_layer &= edges.distance < _TAIL_LAYER_STDS * assignment.stds()[edges.target]
    is_sparse = (edges.links > 0.6 * sizes[edges.source]) & (sizes[edges.target] > 3 * sizes[edges.source])
    noise_tails, is_kept = set(edges.source[is_layer & is_sparse].tolist()), np.ones(len(surfaces), bool)

    def cost_table(labels: Ints, sample: tuple[Floats, Floats]) -> Floats:
        return np.array([point_costs(surface, *sample, assignment.noise) for surface in surfaces[labels]])

    for label in np.argsort(sizes, kind="stable"):
        members = np.flatnonzero(assignment.labels == label)
        rivals = edges.target[edges.starts[label] : edges.starts[label + 1]]
        rivals = rivals[is_kept[rivals]]
        costs = cost_table(np.append(label, rivals), assignment.sample(members, SAMPLE_SIZE // 2))
        loss = np.mean(costs[1:].min(axis=0, initial=OUTLIER_COST) - costs[0])
        is_kept[label] = label not in noise_tails and (loss - _PRUNE_SLACK) * len(members) >= _penalty(surfaces[label])
        if len(rivals) and not is_kept[label]:
            costs = cost_table(rivals, assignment.sample(members, len(members)))
            assignment.labels[members] = np.where(costs.min(axis=0) < OUTLIER_COST, rivals[costs.argmin(axis=0)], -1)
    assignment.keep(is_kept)


def split_thin_walls(assignment: SurfaceAssignment) -> bool:
    """Split each surface whose residuals are bimodal into the two sides of a thin wall. Returns whether any was."""
    points, stds, layers = assignment.cloud.points, assignment.stds(), []
    for label, members in enumerate(assignment.members()):
        distances, normals = primitives.signed_distances(assignment.surfaces[label], points[members])
        residuals = distances - distances.mean()
        variance, between = np.mean(residuals**2), np.mean(np.abs(residuals)) ** 2
        is_bimodal = between > (_BIMODAL_FRACTION + 0.9 / math.sqrt(len(members))) * variance
        is_wide = between > 0.7 * variance and variance > 1.7 * stds[label] ** 2
        if len(members) < _MIN_WALL_POINTS or between < assignment.noise.faceting**2 or not (is_bimodal or is_wide):
            continue
        # A warped surface has points on both sides too, but there neighbours are on the same side.
        projections = points[members] - normals * distances[:, None]
        nearest = KDTree(projections).query(projections, 2)[1][:, 1]
        if np.mean(residuals * residuals[nearest]) < _MAX_WALL_CORRELATION * variance:
            for layer in members[residuals < 0], members[residuals >= 0]:
                layers.append((assignment.refit_surface(label, points[layer], math.sqrt(variance)), layer))
    assignment.add(layers)
    assignment.keep(assignment.sizes() > 0)
    return bool(layers)
