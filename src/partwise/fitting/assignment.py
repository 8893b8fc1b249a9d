"""Assigning a cloud's points to surfaces by iterated conditional modes, and estimating noise from the residuals."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from partwise.fitting import model_selection, primitives
from partwise.fitting.least_squares import FREE_PARAMS, GAUSSIAN, PSEUDO_HUBER, levenberg_marquardt
from partwise.fitting.model_selection import LOSS_SCALE_STDS, OUTLIER_COST, NoiseModel, select_surface, subsample_rows
from partwise.fitting.preprocessing import MIN_NOISE, PreparedCloud
from partwise.fitting.primitives import KIND, SPHERE, SurfaceParams, signed_distance, signed_distances, unpack_surface
from partwise.geometry.grouping import group_indices
from partwise.geometry.jit import axpy3, cross3, dot3, get_row3, jit_cached, sub3
from partwise.geometry.points import knn_query
from partwise.geometry.sampling import subsample
from partwise.geometry.vectors import dot
from partwise.shape import Bools, Floats, Ints, Vector, remap_indices

SAMPLE_SIZE = 256
_HINT_COUNT = 3
_MIN_SURFACE_POINTS = 5
SMOOTHNESS_WEIGHT = 2.0  # The Potts term: what a point gains if all its neighbours are on its surface.
_BOUNDARY_PENALTY = 2.5  # What it loses by lying past the edge of its face.
_NORMAL_WEIGHT = 25.0
_FINAL_OUTLIER_COST = 18.0  # In the last sweeps, outliers start at six standard deviations.
_TAIL_STDS, _SURROUNDED_FRACTION = 5, 0.75  # So close to a surface, and so far amid its points, a point is its noise.
_MAX_QUERY_SPACINGS = 8  # A query that is farther from the cloud gets no label.
PARALLEL_COSINE, _TANGENT_COSINE = 0.97, math.cos(math.radians(10))
_AXIS_PRIORITY = np.array([1, 3, 2, 0, 4])  # The edge of two tangent kinds runs along or round the higher's axis.
_MIN_NOISE_POINTS, _MIN_STD = 60, 1e-6
_GAUSSIAN_MAD = 0.6745  # The median absolute deviation of a unit Gaussian. Its 90th percentile is 2.44 times that.
_POWER_4_KURTOSIS, _POWER_6_KURTOSIS = 2.25, 2.05  # Noise below these is bounded.

Region: TypeAlias = tuple[SurfaceParams, Ints]  # A surface and its points.


class SurfaceAdjacency(NamedTuple):
    """Where surfaces meet, as M directed edges. Those of surface s are from `starts[s]` to `starts[s + 1]`."""

    starts: Ints
    source: Ints
    target: Ints
    links: Floats  # How many of the source's points' neighbours are on the target.
    side: Floats  # From -1 to 1, the mean sign of those points' distance from the target.
    cosine: Floats  # The mean cosine between the two normals there.
    distance: Floats  # The mean absolute distance from the target there.
    is_tangent: Bools  # Whether the normals are parallel anywhere there.
    tangent_side: Floats  # If so, from -1 to 1, the mean sign of `_tangent_side` over the source's points.


class _Energy(NamedTuple):
    """What the cost of a point's label depends on. A distance costs `(distance / width) ** power`."""

    surfaces: Floats
    adjacency: SurfaceAdjacency
    widths: Floats
    power: int
    normal_weight: float
    outlier_cost: float


class SurfaceAssignment:
    """A cloud's (S, PARAM_COUNT) `surfaces`, (N,) `labels` (-1 for none) and `noise`, refined alternately."""

    def __init__(self, cloud: PreparedCloud, is_noise_given: bool) -> None:
        self.cloud, self._min_std, self._is_noise_given = cloud, cloud.noise, is_noise_given
        self.noise = NoiseModel(cloud.noise, 0.0 if is_noise_given else MIN_NOISE, _NORMAL_WEIGHT * cloud.has_normals)
        self.reset([])

    def reset(self, regions: Sequence[Region]) -> None:
        self.surfaces: Floats = np.zeros((0, primitives.PARAM_COUNT))
        self.labels: Ints = np.full(len(self.cloud.points), -1)
        self.add(regions)

    def add(self, regions: Sequence[Region]) -> None:
        for label, (_, members) in enumerate(regions, len(self.surfaces)):
            self.labels[members] = label
        self.surfaces = np.vstack([self.surfaces, *(surface for surface, _ in regions)])

    def keep(self, is_kept: Bools) -> None:
        """Drop the other surfaces, which leaves their points with none, and renumber."""
        self.surfaces, self.labels = self.surfaces[is_kept], compact_labels(self.labels, is_kept)

    def members(self) -> list[Ints]:
        """The points of each surface."""
        return group_indices(self.labels, len(self.surfaces))

    def sizes(self) -> Ints:
        return np.bincount(self.labels + 1, minlength=len(self.surfaces) + 1)[1:]

    def largest_surfaces(self) -> Floats:
        """The largest surfaces, whose axes others are likely to share."""
        return self.surfaces[np.argsort(-self.sizes(), kind="stable")[:_HINT_COUNT]]

    def residuals(self) -> tuple[Floats, Floats]:
        """Each point's (N,) signed distance from its surface, and (N, 3) the normal there. Zeros if it has none."""
        return primitives.assigned_distances(self.surfaces, self.labels, self.cloud.points)

    def sample(self, members: Ints, count: int = SAMPLE_SIZE) -> tuple[Floats, Floats]:
        """The points and normals of at most `count` members."""
        return subsample_rows(self.cloud.points, members, count), subsample_rows(self.cloud.normals, members, count)

    def stds(self, measured: bool = False) -> Floats:
        """(S,) each surface's noise std by the model or, with `measured`, its residuals' std where that is lower."""
        allowed = np.hypot(self.noise.std, self.noise.faceting * (1 + (self.surfaces[:, KIND] >= SPHERE)))
        if not measured or self._min_std > 0.9 * allowed.max(initial=0):
            return allowed
        distances = np.abs(self.residuals()[0])
        stds = [1.6 * np.median(distances[members]) if len(members) > 8 else 1 for members in self.members()]
        return np.clip(stds, max(self._min_std, _MIN_STD), allowed)

    def adjacency(self) -> SurfaceAdjacency:
        count = len(self.surfaces)
        pairs, statistics = _link_statistics(self.cloud.points, self.cloud.neighbours, self.surfaces, self.labels)
        keys, edge = np.unique(pairs, return_inverse=True)
        links, *sums = (np.bincount(edge, column, len(keys)).astype(np.float64) for column in statistics.T)
        source, target = np.divmod(keys, max(count, 1))
        side, cosine, distance = (total / links for total in sums)
        is_tangent = np.bincount(edge, np.abs(statistics[:, 2]) > _TANGENT_COSINE * statistics[:, 0], len(keys)) > 0
        starts, zeros = np.searchsorted(source, np.arange(count + 1)), np.zeros(len(keys))
        adjacency = SurfaceAdjacency(starts, source, target, links, side, cosine, distance, is_tangent, zeros)
        _fill_tangent_sides(self.cloud.points, self.surfaces, self.labels, adjacency)
        return adjacency

    def unexplained(self) -> Ints:
        """The points with no surface, except those amid one surface's points and in the tails of its noise."""
        free = np.flatnonzero(self.labels < 0)
        around = np.sort(self.labels[self.cloud.neighbours[free]], axis=1)
        majority = around[:, around.shape[1] // 2]
        is_surrounded = (majority >= 0) & ((around == majority[:, None]).mean(axis=1) > _SURROUNDED_FRACTION)
        distances = np.abs(primitives.assigned_distances(self.surfaces, majority, self.cloud.points[free])[0])
        return free[~is_surrounded | (distances > _TAIL_STDS * np.append(self.stds(), 0)[majority])]

    def reassign(self, sweeps: int = 1, measured: bool = False, is_final: bool = False) -> Bools:
        """Relabel the points, and drop the surfaces that are left with too few. Returns which were kept."""
        energy = self._energy(measured, is_final)
        for _ in range(sweeps):
            self.labels = _icm_sweep(self.cloud.points, self.cloud.normals, self.cloud.neighbours, self.labels, energy)
        self.keep(is_kept := self.sizes() >= _MIN_SURFACE_POINTS)
        return is_kept

    def assign_queries(self, queries: Floats) -> tuple[Ints, Ints]:
        """For (M, 3) more points: (M,) the surface of each, and (M,) the cloud's nearest point. Either may be -1."""
        distances, nearest = knn_query(self.cloud.points, queries, 8)
        points, labels = np.vstack([self.cloud.points, queries]), np.append(self.labels, np.full(len(queries), -1))
        neighbours = np.column_stack([np.arange(len(self.labels), len(labels)), nearest])
        energy = self._energy(measured=True, is_final=True)._replace(normal_weight=0.0)  # Queries have no normals.
        labels = _icm_sweep(points, points, neighbours, labels, energy)[len(self.labels) :]
        is_near = distances[:, 0] < _MAX_QUERY_SPACINGS * self.cloud.spacing
        return np.where(is_near, labels, -1), np.where(is_near, nearest[:, 0], -1)

    def _energy(self, measured: bool, is_final: bool) -> _Energy:
        power = self.noise.power
        widths = model_selection.NOISE_SCALES[power // 2 - 1] * self.stds(measured)
        outlier_cost = _FINAL_OUTLIER_COST ** (power / 2) if is_final else OUTLIER_COST
        return _Energy(self.surfaces, self.adjacency(), widths, power, self.noise.normal_weight, outlier_cost)

    def refit(self, measured: bool = False) -> None:
        for label, (members, std) in enumerate(zip(self.members(), self.stds(measured), strict=True)):
            points = subsample_rows(self.cloud.points, members, 4 * SAMPLE_SIZE)
            self.surfaces[label] = self.refit_surface(label, points, std)

    def refit_surface(self, label: int, points: Floats, std: float) -> SurfaceParams:
        """That surface refined on (N, 3) points, or unchanged if it would degenerate."""
        surface, power = self.surfaces[label], self.noise.power if self.noise.power > GAUSSIAN else PSEUDO_HUBER
        refined = levenberg_marquardt(surface, points, FREE_PARAMS[int(surface[KIND])], LOSS_SCALE_STDS * std, power, 4)
        return refined if model_selection.is_valid_surface(refined, self.noise.std) else surface

    def reselect_kinds(self) -> None:
        hints = self.largest_surfaces()
        for surface, members in zip(self.surfaces, self.members(), strict=True):
            surface[:] = select_surface(*self.sample(members), np.vstack([surface, hints]), self.noise)

    def update_noise(self) -> None:
        """Estimate the noise's power from the residuals' kurtosis, and its least and greatest std among the surfaces.

        A scanner errs along its rays, so a surface that faces it is noisier than one that it grazes.
        """
        if self._is_noise_given or self.noise.std < self.noise.faceting / 2:
            return
        if not (groups := [members for members in self.members() if len(members) >= _MIN_NOISE_POINTS]):
            return
        residuals, normals = self.residuals()
        rms, sizes = np.array([(np.sqrt(np.mean(residuals[members] ** 2)), len(members)) for members in groups]).T
        typical = np.quantile(rms, 0.3, weights=np.sqrt(sizes), method="inverted_cdf")
        pooled = residuals[np.concatenate([groups[index] for index in np.flatnonzero(rms <= 1.1 * typical)])]
        variance = np.mean(pooled**2) + 1e-20
        low, kurtosis = math.sqrt(variance), np.mean(pooled**4) / variance**2
        if kurtosis < _POWER_4_KURTOSIS and np.all(rms[sizes >= sizes.max() / 4] > 0.75 * low):
            high, power = low, 6 if kurtosis < _POWER_6_KURTOSIS else 4
        else:
            stds = (self._gaussian_std(members, normals) for members in groups if len(members) > 0.01 * len(residuals))
            high, power = max([low, *(std for std in stds if std < 5 * low)]), GAUSSIAN
        self._min_std = low
        self.noise = self.noise._replace(std=high, power=power if high > 3 * self.noise.faceting else GAUSSIAN)

    def _gaussian_std(self, members: Ints, normals: Floats) -> float:
        """The std of all the points around a surface's members, by their MAD, or 0 if they are not Gaussian noise.

        The two sides of a thin wall have too flat a histogram for that, and a warp is correlated between neighbours.
        """
        points, neighbours, surface = self.cloud.points, self.cloud.neighbours, self.surfaces[self.labels[members[0]]]
        around = np.unique(neighbours[subsample(members, 400)])
        residuals, surface_normals = signed_distances(surface, points[around])
        is_parallel = (np.abs(dot(surface_normals, normals[around])) > PARALLEL_COSINE) | ~normals[around].any(axis=1)
        around, residuals = around[is_parallel], residuals[is_parallel]
        mad, tail = np.quantile(np.abs(residuals - np.median(residuals)), [0.5, 0.9])
        roughness = np.median(np.abs(residuals - signed_distances(surface, points[neighbours[around, 8]])[0]))
        is_gaussian = len(around) > 150 and 2.2 * mad < tail < 2.75 * mad and roughness > mad
        return float(mad / _GAUSSIAN_MAD) if is_gaussian else 0.0


def compact_labels(labels: Ints, is_kept: Bools) -> Ints:
    """Renumber the kept labels from 0, in their order. The others become -1."""
    return remap_indices(np.where(is_kept, np.cumsum(is_kept) - 1, -1), labels)


@jit_cached
def _icm_sweep(points: Floats, normals: Floats, neighbours: Ints, labels: Ints, energy: _Energy) -> Ints:
    """One sweep of iterated conditional modes: each point takes the cheapest of its neighbours' surfaces, or -1.

    Only the points that start a row of `neighbours` change. A face ends where it meets another, so a point pays for
    lying past that edge.
    """
    surfaces, adjacency, widths, power, normal_weight, outlier_cost = energy
    labels, candidates, votes = labels.copy(), np.empty(neighbours.shape[1], np.int64), np.empty(neighbours.shape[1])
    for row in neighbours:
        count, point, best_cost = _neighbour_votes(row, labels, candidates, votes), get_row3(points, row[0]), np.inf
        labels[row[0]] = -1
        for slot in range(count):
            label = candidates[slot]
            surface = unpack_surface(surfaces[label])
            distance, normal = signed_distance(surface, point)
            cost = (distance / widths[label]) ** power
            cost += min(normal_weight * (1 - dot3(normal, get_row3(normals, row[0])) ** 2), OUTLIER_COST + 1)
            if not cost <= outlier_cost:
                continue
            cost += math.log(widths[label]) - SMOOTHNESS_WEIGHT * votes[slot]
            projection, overshoot = axpy3(point, normal, -distance), 0.0
            for edge in range(adjacency.starts[label], adjacency.starts[label + 1] if count > 1 else 0):
                for rival in candidates[:count]:
                    if rival == adjacency.target[edge]:
                        if adjacency.is_tangent[edge]:
                            usual_side = adjacency.tangent_side[edge] * (abs(adjacency.tangent_side[edge]) > 0.4)
                            side = _tangent_side(surface, unpack_surface(surfaces[rival]), projection)
                        else:
                            usual_side = adjacency.side[edge]
                            side = signed_distance(unpack_surface(surfaces[rival]), projection)[0]
                        overshoot = max(overshoot, -usual_side * np.sign(side))
            if cost + _BOUNDARY_PENALTY * overshoot < best_cost:
                labels[row[0]], best_cost = label, cost + _BOUNDARY_PENALTY * overshoot
    return labels


@jit_cached
def _neighbour_votes(neighbours: Ints, labels: Ints, candidates: Ints, votes: Floats) -> int:
    """Fill in the distinct labels of a point and its neighbours, and their votes by rank. Returns their number."""
    count, size = 0, len(neighbours)
    for rank in range(size):
        label = labels[neighbours[rank]]
        if label >= 0:
            slot = 0
            while slot < count and candidates[slot] != label:
                slot += 1
            if slot == count:
                candidates[slot], votes[slot], count = label, 0.0, count + 1
            votes[slot] += 2 * (size - rank) / (size * (size - 1)) if rank else 1e-6
    return count


@jit_cached
def _link_statistics(points: Floats, neighbours: Ints, surfaces: Floats, labels: Ints) -> tuple[Ints, Floats]:
    """For each point and other surface near it: the pair's key, and the vote times (1, side, cosine, distance)."""
    pairs, statistics, count = np.empty(neighbours.size, np.int64), np.empty((neighbours.size, 4)), 0
    candidates, votes = np.empty(neighbours.shape[1], np.int64), np.empty(neighbours.shape[1])
    for i, label in enumerate(labels):
        for slot in range(_neighbour_votes(neighbours[i], labels, candidates, votes) if label >= 0 else 0):
            if candidates[slot] != label:
                residual, normal = signed_distance(unpack_surface(surfaces[label]), get_row3(points, i))
                projection = axpy3(get_row3(points, i), normal, -residual)
                distance, target_normal = signed_distance(unpack_surface(surfaces[candidates[slot]]), projection)
                values = 1.0, math.copysign(1.0, distance), dot3(normal, target_normal), abs(distance)
                for column, value in enumerate(values):
                    statistics[count, column] = value * votes[slot]
                pairs[count], count = label * len(surfaces) + candidates[slot], count + 1
    return pairs[:count], statistics[:count]


@jit_cached
def _fill_tangent_sides(points: Floats, surfaces: Floats, labels: Ints, adjacency: SurfaceAdjacency) -> None:
    sides, counts = adjacency.tangent_side, np.ones(len(adjacency.target))
    for i in range(0, len(points), 2):
        label, point = labels[i], get_row3(points, i)
        for edge in range(adjacency.starts[label], adjacency.starts[label + 1] if label >= 0 else 0):
            if adjacency.is_tangent[edge]:
                target = unpack_surface(surfaces[adjacency.target[edge]])
                if abs(signed_distance(target, point)[0]) < 0.05:
                    sides[edge] += np.sign(_tangent_side(unpack_surface(surfaces[label]), target, point))
                    counts[edge] += 1
    for edge in range(len(counts)):
        sides[edge] /= counts[edge]


@jit_cached
def _tangent_side(source: primitives.UnpackedSurface, target: primitives.UnpackedSurface, point: Vector) -> float:
    """The rotation between two surfaces' normals, about their edge. It changes sign where they are tangent."""
    is_circular = max(source[0], target[0]) >= SPHERE
    _, origin, axis, _, _, _ = source if _AXIS_PRIORITY[source[0]] >= _AXIS_PRIORITY[target[0]] else target
    first, second = signed_distance(source, point)[1], signed_distance(target, point)[1]
    rotation = dot3(cross3(first, second), cross3(axis, sub3(point, origin)) if is_circular else axis)
    return rotation * dot3(first, second) if abs(dot3(first, second)) > 0.3 else 0.0
