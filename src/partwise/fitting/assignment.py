"""Give each point of a cloud to the surface that it is likeliest to have come from."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partwise.fitting.least_squares import FREE_PARAMS, levenberg_marquardt
from partwise.fitting.model_selection import (
    NOISE_SCALES,
    OUTLIER_COST,
    NoiseModel,
    is_valid_surface,
    point_costs,
    select_surface,
    subsample_rows,
)
from partwise.fitting.preprocessing import MIN_NOISE, PreparedCloud
from partwise.fitting.primitives import (
    KIND,
    PARAM_COUNT,
    SPHERE,
    SurfaceParams,
    UnpackedSurface,
    assigned_distances,
    signed_distance,
    signed_distances,
    unpack_surface,
)
from partwise.geometry.jit import axpy3, cross3, dot3, get_row3, jit_cached, sub3
from partwise.geometry.points import knn_query
from partwise.geometry.ragged import group_indices
from partwise.geometry.vectors import dot
from partwise.shape import Bools, Floats, Ints, Vector, remap_indices

SMOOTHNESS_WEIGHT = 2.0
"""What a point gains if all its neighbours are on its surface."""
_BOUNDARY_PENALTY = 2.5
"""What it loses by lying past the edge of its face."""
_AXIS_PRIORITY = np.array([1, 3, 2, 0, 4])
"""Of two tangent surfaces, the kind that is higher here has the axis that their edge runs along, or round."""
_TANGENT_COSINE = math.cos(math.radians(10))


class _ResidualModel(NamedTuple):
    """A distance costs `(distance / width) ** power`. `widths` is (S,), and `normal_weight` is as in `Noise`."""

    widths: Floats
    power: int
    normal_weight: float


class SurfaceAdjacency(NamedTuple):
    """Where the surfaces meet. Surface s has the entries from `starts[s]` to `starts[s + 1]`.

    Attributes:
        target: (M,) the surface that it meets.
        links: (M,) how many of its points' neighbours are on that.
        side: (M,) from -1 to 1, the mean sign of those points' distance from the other surface.
        cosine: (M,) the mean cosine between the two surfaces' normals there.
        distance: (M,) the mean of that distance's size.
        is_tangent: (M,) whether the normals are parallel anywhere there.
        tangent_side: (M,) if so, from -1 to 1, the mean sign of `_tangent_side` over the surface's points.
    """

    starts: Ints
    target: Ints
    links: Floats
    side: Floats
    cosine: Floats
    distance: Floats
    is_tangent: Bools
    tangent_side: Floats

    @property
    def source(self) -> Ints:
        """(M,) the surface that has each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


def _surface_adjacency(points: Floats, near: Ints, surfaces: Floats, label: Ints) -> SurfaceAdjacency:
    """`label` is (N,): each point's surface, or -1."""
    pairs, measures = _link_statistics(points, near, surfaces, label)
    keys, entry = np.unique(pairs, return_inverse=True)
    links, *sums = (np.bincount(entry, column, len(keys)).astype(np.float64) for column in measures.T)
    own, other = np.divmod(keys, max(len(surfaces), 1))
    side, cosine, gap = (column / links for column in sums)
    is_tangent = np.bincount(entry, np.abs(measures[:, 2]) > _TANGENT_COSINE * measures[:, 0], len(keys)) > 0
    starts = np.searchsorted(own, np.arange(len(surfaces) + 1))
    meetings = SurfaceAdjacency(starts, other, links, side, cosine, gap, is_tangent, np.zeros(len(keys)))
    _fill_tangent_sides(points, surfaces, label, meetings)
    return meetings


@jit_cached
def _link_statistics(points: Floats, near: Ints, surfaces: Floats, label: Ints) -> tuple[Ints, Floats]:
    pairs, measures, count = np.empty(near.size, np.int64), np.empty((near.size, 4)), 0
    present, votes = np.empty(near.shape[1], np.int64), np.empty(near.shape[1])
    for index in range(len(near)):
        own = label[index]
        for slot in range(_neighbour_votes(near[index], label, present, votes) if own >= 0 else 0):
            if present[slot] != own:
                distance, normal = signed_distance(unpack_surface(surfaces[own]), get_row3(points, index))
                beyond, other = signed_distance(
                    unpack_surface(surfaces[present[slot]]), axpy3(get_row3(points, index), normal, -distance)
                )
                pairs[count] = own * len(surfaces) + present[slot]
                for column, value in enumerate((1.0, math.copysign(1.0, beyond), dot3(normal, other), abs(beyond))):
                    measures[count, column] = value * votes[slot]
                count += 1
    return pairs[:count], measures[:count]


@jit_cached
def _fill_tangent_sides(points: Floats, surfaces: Floats, label: Ints, meetings: SurfaceAdjacency) -> None:
    counts = np.ones(len(meetings.tangent_side))
    for index in range(0, len(points), 2):
        own = label[index]
        for entry in range(meetings.starts[own], meetings.starts[own + 1] if own >= 0 else 0):
            if meetings.is_tangent[entry]:
                other = unpack_surface(surfaces[meetings.target[entry]])
                if abs(signed_distance(other, get_row3(points, index))[0]) < 0.05:
                    meetings.tangent_side[entry] += np.sign(
                        _tangent_side(unpack_surface(surfaces[own]), other, get_row3(points, index))
                    )
                    counts[entry] += 1
    for entry in range(len(counts)):
        meetings.tangent_side[entry] /= counts[entry]


@jit_cached
def _tangent_side(own: UnpackedSurface, other: UnpackedSurface, place: Vector) -> float:
    """The turn from one's normal to the other's, about their edge. It changes sign where the two are tangent."""
    is_round = max(own[0], other[0]) >= SPHERE
    _, point, axis, _, _, _ = own if _AXIS_PRIORITY[own[0]] >= _AXIS_PRIORITY[other[0]] else other
    first, second = signed_distance(own, place)[1], signed_distance(other, place)[1]
    turn = dot3(cross3(first, second), cross3(axis, sub3(place, point)) if is_round else axis)
    return turn * dot3(first, second) if abs(dot3(first, second)) > 0.3 else 0.0


@jit_cached
def _neighbour_votes(near: Ints, label: Ints, present: Ints, votes: Floats) -> int:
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


@jit_cached
def assign_points(
    points: Floats,
    normals: Floats,
    near: Ints,
    surfaces: Floats,
    label: Ints,
    scatter: _ResidualModel,
    meetings: SurfaceAdjacency,
    farthest: float,
) -> Ints:
    """(N,) each point's surface among its neighbours', or -1 if its distance from each costs more than `farthest`.

    Only the points that have a row in `near`, where each is its own first, may change.

    A face ends where it meets another. So a point is unlikely to be from one if it would have to lie past that edge.
    """
    chosen, present, votes = label.copy(), np.empty(near.shape[1], np.int64), np.empty(near.shape[1])
    for around in near:
        index = around[0]
        count, place, least = _neighbour_votes(around, chosen, present, votes), get_row3(points, index), np.inf
        chosen[index] = -1
        for slot in range(count):
            own = present[slot]
            distance, normal = signed_distance(unpack_surface(surfaces[own]), place)
            cost = (distance / scatter.widths[own]) ** scatter.power
            cost += min(scatter.normal_weight * (1 - dot3(normal, get_row3(normals, index)) ** 2), OUTLIER_COST + 1)
            if not cost <= farthest:
                continue
            cost += math.log(scatter.widths[own]) - SMOOTHNESS_WEIGHT * votes[slot]
            trespass = 0.0
            for entry in range(meetings.starts[own], meetings.starts[own + 1] if count > 1 else 0):
                for other in present[:count]:
                    if other == meetings.target[entry]:
                        foot, side = axpy3(place, normal, -distance), meetings.side[entry]
                        if meetings.is_tangent[entry]:
                            side = meetings.tangent_side[entry] * (abs(meetings.tangent_side[entry]) > 0.4)
                            beyond = _tangent_side(unpack_surface(surfaces[own]), unpack_surface(surfaces[other]), foot)
                        else:
                            beyond = signed_distance(unpack_surface(surfaces[other]), foot)[0]
                        trespass = max(trespass, -side * np.sign(beyond))
            if cost + _BOUNDARY_PENALTY * trespass < least:
                chosen[index], least = own, cost + _BOUNDARY_PENALTY * trespass
    return chosen


# MERGED: A cloud's noise, from its residuals. They say more than its neighbourhoods did.

_MIN_NOISE_POINTS = 60


class _NoiseEstimate(NamedTuple):
    """The deviation on a quiet surface and on a loud one, and the `power` of `Noise`.

    A scanner errs along its rays, so what faces it is noisier than what it grazes.
    """

    low_std: float
    high_std: float
    power: int


def estimate_residual_noise(cloud: PreparedCloud, surfaces: Floats, label: Ints) -> _NoiseEstimate | None:
    """None if no surface has points enough to tell."""
    residuals, normals = assigned_distances(surfaces, label, cloud.points)
    if not (large := [own for own in group_indices(label, len(surfaces)) if len(own) >= _MIN_NOISE_POINTS]):
        return None
    deviations, sizes = np.array([(np.sqrt(np.mean(residuals[own] ** 2)), len(own)) for own in large]).T
    usual = np.quantile(deviations, 0.3, weights=np.sqrt(sizes), method="inverted_cdf")
    pooled = residuals[np.concatenate([large[own] for own in np.flatnonzero(deviations <= 1.1 * usual)])]
    variance = np.mean(pooled**2) + 1e-20
    quiet, kurtosis = math.sqrt(variance), np.mean(pooled**4) / variance**2
    if kurtosis < 2.25 and np.all(deviations[sizes >= sizes.max() / 4] > 0.75 * quiet):
        return _NoiseEstimate(quiet, quiet, 6 if kurtosis < 2.05 else 4)
    bells = [
        _gaussian_std(cloud, surfaces[label[own[0]]], own, normals) for own in large if len(own) > 0.01 * len(label)
    ]
    return _NoiseEstimate(quiet, max([quiet, *(own for own in bells if own < 5 * quiet)]), 2)


def _gaussian_std(cloud: PreparedCloud, surface: Floats, members: Ints, normals: Floats) -> float:
    """The deviation of all the points about a surface, its own or not, if they are Gaussian noise. Or else 0.

    The two sides of a thin wall have too flat a top for that, and a warp is too much alike from point to point.
    """
    around = np.unique(cloud.neighbours[members[:: len(members) // 400 + 1]])
    misses, own = signed_distances(surface, cloud.points[around])
    is_parallel = (np.abs(dot(own, normals[around])) > 0.97) | ~normals[around].any(axis=1)
    around, misses = around[is_parallel], misses[is_parallel]
    middle = np.median(misses)
    half, most = np.quantile(np.abs(misses - middle), [0.5, 0.9])
    steps = np.median(np.abs(misses - signed_distances(surface, cloud.points[cloud.neighbours[around, 8]])[0]))
    return float(half / 0.6745) if len(around) > 150 and 2.2 * half < most < 2.75 * half and steps > half else 0.0


# MERGED: A cloud's points shared out among surfaces, while both are being improved.

SAMPLE_SIZE = 256
_FINAL_OUTLIER_COST = 18.0
"""The cost of six deviations. In the end, only a point that is farther than this from every surface has none."""
_NORMAL_WEIGHT = 25.0
_HINT_COUNT = 3
_MIN_STD = 1e-6


class SurfaceAssignment:
    """`surfaces` is (S, WIDTH), and `label` is (N,): each point's surface, or -1.

    Dropping a surface renumbers the rest.
    """

    def __init__(self, cloud: PreparedCloud, is_noise_given: bool = False) -> None:
        self.cloud, self.surfaces, self.label = cloud, np.zeros((0, PARAM_COUNT)), np.full(len(cloud.points), -1)
        self.noise = NoiseModel(cloud.noise, 0.0 if is_noise_given else MIN_NOISE, _NORMAL_WEIGHT * cloud.has_normals)
        self._low_std, self._is_noise_given = cloud.noise, is_noise_given

    def subcloud(self, chosen: Ints) -> PreparedCloud:
        """Some of the points, with neighbours among themselves. Alone, a narrow face shows its own normals."""
        cloud = self.cloud
        if len(chosen) == len(cloud.points):
            return cloud
        rest = PreparedCloud.from_points(cloud.points[chosen], None, self.noise.std)
        if cloud.has_normals:
            return rest._replace(normals=cloud.normals[chosen])
        cloud.normals[chosen] = rest.normals
        return rest

    def members(self) -> list[Ints]:
        return group_indices(self.label, len(self.surfaces))

    def sizes(self) -> Ints:
        return np.bincount(self.label + 1, minlength=len(self.surfaces) + 1)[1:]

    def kinds(self) -> Ints:
        return self.surfaces[:, KIND].astype(np.int64)

    def adjacency(self) -> SurfaceAdjacency:
        return _surface_adjacency(self.cloud.points, self.cloud.neighbours, self.surfaces, self.label)

    def is_thin_wall(self, meetings: SurfaceAdjacency) -> Bools:
        """(M,) whether the two run side by side and never touch."""
        is_apart = (np.abs(meetings.side) > 0.9) & (meetings.distance > 2 * self.stds()[meetings.source])
        return is_apart & (np.abs(meetings.cosine) > 0.995)

    def residuals(self) -> Floats:
        """(N,) signed, and 0 for a point with no surface."""
        return assigned_distances(self.surfaces, self.label, self.cloud.points)[0]

    def sample(self, members: Ints, most: int = SAMPLE_SIZE) -> tuple[Floats, Floats]:
        """Points and normals."""
        return subsample_rows(self.cloud.points, members, most), subsample_rows(self.cloud.normals, members, most)

    def mean_cost(self, surface: SurfaceParams, members: Ints, most: int = SAMPLE_SIZE) -> float:
        return float(point_costs(surface, *self.sample(members, most), self.noise).mean())

    def hints(self) -> Floats:
        """The largest surfaces, whose axes others are likely to share."""
        return self.surfaces[np.argsort(-self.sizes(), kind="stable")[:_HINT_COUNT]]

    def add(self, found: Sequence[tuple[SurfaceParams, Ints]]) -> None:
        for number, (_, members) in enumerate(found, len(self.surfaces)):
            self.label[members] = number
        self.surfaces = np.vstack([self.surfaces, *(surface for surface, _ in found)])

    def clear(self) -> None:
        self.keep(np.zeros(len(self.surfaces), bool))

    def keep(self, is_kept: Bools) -> Bools:
        """The other surfaces' points are left with none."""
        self.surfaces = self.surfaces[is_kept]
        self.label = remap_indices(np.where(is_kept, np.cumsum(is_kept) - 1, -1), self.label)
        return is_kept

    def stds(self, measured: bool = False) -> Floats:
        """(S,) the deviation that each surface's points may have; or, if `measured`, the one that they do have."""
        allowed = np.hypot(self.noise.std, self.noise.faceting * (1 + (self.kinds() >= SPHERE)))
        if not measured or self._low_std > 0.9 * allowed.max(initial=0):
            return allowed
        misses = np.abs(self.residuals())
        own = np.array([1.6 * np.median(misses[members]) if len(members) > 8 else 1 for members in self.members()])
        return own.clip(max(self._low_std, _MIN_STD), allowed)

    def reassign(self, sweeps: int = 1, measured: bool = False, is_last: bool = False) -> Bools:
        """Returns which surfaces still have points enough to be kept."""
        cloud, rules = self.cloud, self._assignment_costs(measured, self.noise.normal_weight, is_last)
        for _ in range(sweeps):
            self.label = assign_points(cloud.points, cloud.normals, cloud.neighbours, self.surfaces, self.label, *rules)
        return self.keep(self.sizes() > 4)

    def assign_queries(self, others: Floats) -> tuple[Ints, Ints]:
        """For (M, 3) more points: (M,) the surface of each, and (M,) the cloud's nearest point. Either may be -1."""
        count, label = len(self.label), np.append(self.label, np.full(len(others), -1))
        distances, near = knn_query(self.cloud.points, others, 8)
        points, near = np.vstack([self.cloud.points, others]), np.column_stack([count + np.arange(len(others)), near])
        label = assign_points(
            points, points, near, self.surfaces, label, *self._assignment_costs(measured=True, trust=0.0, is_last=True)
        )[count:]
        is_near = distances[:, 0] < 8 * self.cloud.spacing
        return np.where(is_near, label, -1), np.where(is_near, near[:, 1], -1)

    def _assignment_costs(
        self, measured: bool, trust: float, is_last: bool
    ) -> tuple[_ResidualModel, SurfaceAdjacency, float]:
        width = NOISE_SCALES[self.noise.power // 2 - 1]
        limit = _FINAL_OUTLIER_COST ** (self.noise.power / 2) if is_last else OUTLIER_COST
        return _ResidualModel(width * self.stds(measured), self.noise.power, trust), self.adjacency(), limit

    def refit(self, measured: bool = False) -> None:
        for own, (members, spread) in enumerate(zip(self.members(), self.stds(measured), strict=True)):
            self.surfaces[own] = self.refit_surface(
                own, subsample_rows(self.cloud.points, members, 4 * SAMPLE_SIZE), spread
            )

    def refit_surface(self, own: int, points: Floats, spread: float) -> SurfaceParams:
        """That surface, fitted afresh to (N, 3) points."""
        surface, power = self.surfaces[own], self.noise.power if self.noise.power > 2 else 1
        better = levenberg_marquardt(surface, points, FREE_PARAMS[int(surface[KIND])], 1.5 * spread, power, 4)
        return better if is_valid_surface(better, self.noise.std) else surface

    def reselect_kinds(self) -> None:
        """Choose each surface's kind afresh."""
        hints = self.hints()
        for surface, members in zip(self.surfaces, self.members(), strict=True):
            surface[:] = select_surface(*self.sample(members), np.vstack([surface, hints]), self.noise)

    def update_noise(self) -> None:
        """The noise, unless it was given, or is too faint to matter."""
        if self._is_noise_given or self.noise.std < self.noise.faceting / 2:
            return
        if measured := estimate_residual_noise(self.cloud, self.surfaces, self.label):
            power = measured.power if measured.high_std > 3 * self.noise.faceting else 2
            self._low_std, self.noise = measured.low_std, self.noise._replace(std=measured.high_std, power=power)

    def unexplained(self) -> Ints:
        """The points with no surface, but for those that are only the tails of one's noise."""
        free = np.flatnonzero(self.label < 0)
        around = np.sort(self.label[self.cloud.neighbours[free]], axis=1)
        usual = around[:, around.shape[1] // 2]
        is_amid = (usual >= 0) & ((around == usual[:, None]).mean(axis=1) > 0.75)
        misses = np.abs(assigned_distances(self.surfaces, usual, self.cloud.points[free])[0])
        return free[~is_amid | (misses > 5 * np.append(self.stds(), 0)[usual])]
