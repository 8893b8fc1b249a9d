"""Patches merged so far, with all that is known of them kept as sums, so that no merge goes back to the surface."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from partwise.geometry.grouping import max_by, merge_parallel_edges, sum_by
from partwise.geometry.vectors import (
    dot,
    norm,
    packed_eigenvalues,
    packed_outer,
    squared_distances,
    unit,
    unpack_symmetric,
)
from partwise.segmentation import patches
from partwise.segmentation.patches import (
    AREA,
    BOUNDARY_COLUMNS,
    DIHEDRALS,
    INNER_DIHEDRALS,
    MAIN_DESCRIPTORS,
    NORMAL,
    POSITION,
    PROBES,
    THICKNESS,
    THICKNESS_SQUARED,
    VISIBILITY,
    PatchStatistics,
)
from partwise.shape import Floats, Ints

SAME_SHEET, SAME_PIECE, SAME_GROUP, CONCAVE, COPLANAR, SAME_MEDIAL_BALL, OPPOSITE, MIRRORED = range(BONDS := 8)
BY_AREA, BY_PROBE = slice(OPPOSITE), slice(OPPOSITE, BONDS)


@dataclass(frozen=True, eq=False)
class Clusters:
    """C clusters. `affinities` is (C, C, BONDS), integrals over all pairs of their points. The rest is as in `PatchStatistics`."""

    sums: Floats
    bounds: Floats
    affinities: Floats
    first: Ints
    second: Ints
    boundaries: Floats
    noise: float
    is_cloud: bool

    @classmethod
    def of(cls, patches: PatchStatistics) -> Self:
        sums, bounds, _, _, first, second, borders, blur, is_cloud = patches
        return cls(sums, bounds, _patch_affinities(patches), first, second, borders, blur, is_cloud)._connect_isolated()

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def areas(self) -> Floats:
        return self.sums[:, AREA]

    def merge(self, number: Ints) -> Self:
        """`number` is (C,): the new cluster of each of these."""
        count = number.max() + 1
        sums = sum_by(number, self.sums, count)
        inner = np.flatnonzero(number[self.first] == number[self.second])
        sums[:, INNER_DIHEDRALS] += sum_by(number[self.first[inner]], self.boundaries[inner, DIHEDRALS], count)
        bonds = sum_by(number, sum_by(number, self.affinities, count).swapaxes(0, 1), count)
        first, second, borders = merge_parallel_edges(number[self.first], number[self.second], self.boundaries, count)
        bounds = max_by(number, self.bounds, count)
        return type(self)(sums, bounds, bonds, first, second, borders, self.noise, self.is_cloud)._connect_isolated()

    def _connect_isolated(self) -> Self:
        """A cluster that touches none gets a border of no length with the nearest, so that the tree has one root."""
        islands = np.flatnonzero(np.bincount(np.concatenate([self.first, self.second]), minlength=len(self)) == 0)
        if not islands.size or len(self) == 1:
            return self
        high, low, centres = self.bounds[:, :3], -self.bounds[:, 3:], self.sums[:, POSITION] / self.areas[:, None]
        gaps = np.maximum(np.maximum(low[islands, None] - high, low - high[islands, None]), 0)
        distances = dot(gaps, gaps) + 0.01 * squared_distances(centres[islands], centres)
        distances[np.arange(len(islands)), islands] = np.inf
        first, second = np.concatenate([self.first, islands]), np.concatenate([self.second, distances.argmin(axis=1)])
        borders = np.concatenate([self.boundaries, np.zeros((len(islands), BOUNDARY_COLUMNS), np.float32)])
        first, second, borders = merge_parallel_edges(first, second, borders, len(self))
        return replace(self, first=first, second=second, boundaries=borders)


def _patch_affinities(patches: PatchStatistics) -> Floats:
    """(P, P, BONDS) what may hold two patches together or apart, whether or not they touch."""
    areas, probes = patches.sums[:, AREA], patches.probes
    count, shares = len(areas), areas / areas.sum()
    centres, normals = (patches.sums[:, own] / areas[:, None] for own in (POSITION, NORMAL))
    heights = normals @ centres.T - dot(normals, centres)[:, None]
    distances = np.sqrt(squared_distances(centres, centres)) + np.float32(0.02)
    # No point of a convex solid lies above the tangent plane at another.
    dented = np.maximum(heights - np.float32(patches.noise), 0) / distances
    coplanar = np.square(np.square(normals @ normals.T)) / (
        1 + (heights**2 + heights.T**2) / np.float32(4 * patches.noise**2)
    )
    balls = probes.medial_balls.reshape(count, PROBES, 4).mean(axis=1)
    one_core = 1 / np.square(1 + squared_distances(balls, balls) / np.outer(balls[:, 3], balls[:, 3]))
    by_area = [*(holder[:, None] == holder for holder in patches.memberships.T), dented + dented.T, coplanar, one_core]

    bonds = np.zeros((count, count, BONDS), np.float32)
    bonds[..., BY_AREA] = np.moveaxis(np.array(by_area, np.float32) * np.outer(shares, shares), 0, 2)
    own = np.repeat(np.arange(count), PROBES)
    for index in (own, probes.opposite), (probes.opposite, own):
        np.add.at(bonds[..., OPPOSITE], index, shares[own] / (2 * PROBES))
    for index in (own[:, None], probes.mirrored), (probes.mirrored, own[:, None]):
        np.add.at(bonds[..., MIRRORED], index, shares[own, None] * probes.symmetry / (2 * PROBES))
    return bonds


# MERGED: Describe each cluster, and each pair that touches. No number changes when the shape is turned, moved or scaled.

CLUSTER_FEATURES, PAIR_FEATURES = 87, 147


class ClusterGraph(NamedTuple):
    """C clusters, and the B pairs of them that touch.

    Attributes:
        clusters: (C, CLUSTER_FEATURES).
        pairs: (B, PAIR_FEATURES).
        ends: (2, B) the smaller and the larger cluster of each pair.
        boundary_fractions: (2, B) how much of each end's whole border this pair has.
    """

    clusters: Floats
    pairs: Floats
    ends: Ints
    boundary_fractions: Floats


class _ClusterGeometry(NamedTuple):
    """`axes` is (C, 3, 3), a row an axis, and `stds` is (C, 3) the deviation along each, thinnest first."""

    clusters: Clusters
    means: Floats
    axes: Floats
    stds: Floats
    sides: Floats
    perimeters: Floats
    signatures: Floats
    resolution: float


def cluster_features(clusters: Clusters) -> ClusterGraph:
    swap = clusters.areas[clusters.first] > clusters.areas[clusters.second]
    ends = np.where(swap, [clusters.second, clusters.first], [clusters.first, clusters.second])
    lengths = clusters.boundaries[:, patches.OUTLINE.start] + np.float32(1e-6)
    perimeters = np.bincount(ends.ravel(), np.tile(lengths, 2), len(clusters)).astype(np.float32)

    means, thinnest = clusters.sums / clusters.areas[:, None], 0.002 + clusters.noise / 3
    variances, axes = np.linalg.eigh(unpack_symmetric(_covariances(means)))
    spreads = np.sqrt(np.maximum(variances, 0)) + np.float32(thinnest)
    sides = clusters.bounds[:, :3] + clusters.bounds[:, 3:] + np.float32(2 * thinnest)
    signatures = _signatures(spreads, clusters.areas)
    solids = _ClusterGeometry(clusters, means, axes.mT, spreads, sides, perimeters, signatures, thinnest)

    shares = lengths / perimeters[ends]
    held = clusters.affinities.sum(axis=0)
    own = [
        *_shape_features(solids),
        *_context_features(solids, held),
        np.log(np.bincount(ends.ravel(), minlength=len(clusters))),
    ]
    pairs = [
        *_boundary_features(solids, ends),
        *_relative_features(solids, ends),
        *_box_features(solids, ends),
        *_affinity_features(solids, ends, held),
        shares.T,
    ]
    return ClusterGraph(
        np.column_stack(own).astype(np.float32), np.column_stack(pairs).astype(np.float32), ends, shares
    )


def _covariances(means: Floats) -> Floats:
    """(n, 6) from means whose columns begin as a patch's do."""
    return means[:, patches.POSITION_SQUARED] - packed_outer(means[:, patches.POSITION])


def _signatures(spreads: Floats, areas: Floats) -> Floats:
    """(n, 4) that are within about 1 of each other for two copies of a part."""
    return np.log(np.column_stack([spreads, np.sqrt(areas) + np.float32(0.01)]) * 10) * 6


def _signed_log(lengths: Floats, solids: _ClusterGeometry) -> Floats:
    """Linear near zero and logarithmic beyond: whether two sides are flush matters more than how far apart they are."""
    return np.arcsinh(lengths / np.float32(solids.resolution))


def _box_coverage(areas: Floats, sides: Floats) -> Floats:
    """The area against that of the box, which is 0 for a closed board."""
    return np.log(areas / (2 * dot(sides, sides[:, [1, 2, 0]])) + 0.01)


def _shape_features(solids: _ClusterGeometry) -> list[Floats]:
    clusters, means = solids.clusters, solids.means
    sums, size, spreads = clusters.sums, np.sqrt(clusters.areas), np.log(solids.stds)
    bulge = means[:, patches.FLUX] - dot(means[:, patches.NORMAL], means[:, patches.POSITION])
    traits = means[:, patches.DESCRIPTOR].copy()
    traits[:, THICKNESS_SQUARED] = np.sqrt(np.abs(traits[:, THICKNESS_SQUARED] - traits[:, THICKNESS] ** 2))
    return [
        np.log(clusters.areas / clusters.areas.sum() + 1e-5),
        np.log(size + 0.003),
        spreads,
        np.diff(spreads, axis=1),
        np.log(np.sort(solids.sides, axis=1)),
        np.log(solids.sides).sum(axis=1) - spreads.sum(axis=1),
        _box_coverage(clusters.areas, solids.sides),
        np.log(clusters.areas / (solids.stds[:, 1] * solids.stds[:, 2]) + 0.1),
        np.sqrt(packed_eigenvalues(means[:, patches.NORMAL_SQUARED])),
        np.abs(solids.axes[:, [0, 2]]).max(axis=2),
        norm(means[:, patches.NORMAL]),
        np.tanh(bulge / solids.stds[:, 0] / 2),
        _signed_log(bulge, solids),
        traits,
        np.log(
            np.column_stack([sums[:, patches.RIM], sums[:, patches.INNER_DIHEDRALS], solids.perimeters]) / size[:, None]
            + 0.1
        ),
    ]


def _context_features(solids: _ClusterGeometry, held: Floats) -> list[Floats]:
    """Where it lies in the shape, what it has copies of, what holds it, and what the whole shape is like."""
    clusters, count = solids.clusters, len(solids.means)
    whole = clusters.bounds.max(axis=0)
    by_side = np.arange(count)[:, None], np.argsort(solids.sides, axis=1)
    margins = whole - clusters.bounds
    alike = np.exp(-np.minimum(squared_distances(solids.signatures, solids.signatures), 30))
    np.fill_diagonal(alike, 0)
    shares, inner = clusters.areas / clusters.areas.sum(), clusters.affinities.diagonal().T
    total = clusters.sums.sum(axis=0)
    overall = [
        clusters.is_cloud,
        np.log(count),
        np.log(total[patches.AREA]),
        np.log(clusters.noise),
        np.log(total[patches.RIM] + 1),
        *np.log(np.sort(whole[:3] + whole[3:]) + 0.05),
        *(total[patches.DESCRIPTOR][[THICKNESS, VISIBILITY]] / total[patches.AREA]),
        *held.sum(axis=0)[[SAME_SHEET, SAME_GROUP, SAME_MEDIAL_BALL]] ** 0.5,
    ]
    return [
        norm(solids.means[:, patches.POSITION]),
        _signed_log(np.minimum(margins[:, :3], margins[:, 3:])[by_side], solids),
        _signed_log(np.maximum(margins[:, :3], margins[:, 3:])[by_side], solids),
        alike.max(axis=1),
        np.log1p(alike.sum(axis=1)),
        inner / (held + np.float32(1e-20)),
        np.sqrt(inner[:, BY_AREA] / (np.square(shares) + np.float32(1e-30))[:, None]),
        np.log(held / shares[:, None] + 1e-3),
        np.broadcast_to(np.array(overall, np.float32), (count, len(overall))),
    ]


def _boundary_features(solids: _ClusterGeometry, ends: Ints) -> list[Floats]:
    """What the border is made of, and how it lies on either cluster: a neck is short, round, and across a long axis."""
    borders, size = solids.clusters.boundaries, np.sqrt(solids.clusters.areas[ends[0]])
    features = []
    for block in patches.PLAIN, patches.SEAM, patches.CONTACT, patches.SIDES:
        length = borders[:, block.start]
        features += [np.log(length / size + 0.03), borders[:, block][:, 1:] / (length + np.float32(1e-12))[:, None]]
    length = borders[:, patches.OUTLINE.start]
    outline = borders[:, patches.OUTLINE] / (length + np.float32(1e-12))[:, None]
    covariances = _covariances(outline)
    spreads = np.sqrt(packed_eigenvalues(covariances)) + np.float32(solids.resolution)
    features += [np.log(spreads), np.log(length / spreads[:, 2] + 0.1), length == 0]
    for end in ends:
        axes, own = solids.axes[end], solids.stds[end]
        step = outline[:, patches.POSITION] - solids.means[end, patches.POSITION]
        along = np.sqrt(np.abs(dot(axes @ unpack_symmetric(covariances), axes))) + np.float32(solids.resolution)
        features += [np.log1p(np.abs(dot(axes, step[:, None])) / own) * (length > 0)[:, None], np.log(along / own)]
        features += [np.log(spreads[:, 1]) - solids.means[end, patches.DESCRIPTOR.start + THICKNESS]]
    return features


def _relative_features(solids: _ClusterGeometry, ends: Ints) -> list[Floats]:
    """How the two lie to each other, and what they would be as one."""
    (small, large), (smaller, larger), clusters = solids.means[ends], ends, solids.clusters
    step = large[:, patches.POSITION] - small[:, patches.POSITION]
    areas = clusters.areas[smaller] + clusters.areas[larger]
    both = (clusters.sums[smaller, : patches.FLUX] + clusters.sums[larger, : patches.FLUX]) / areas[:, None]
    spreads = np.sqrt(packed_eigenvalues(_covariances(both))) + np.float32(solids.resolution)
    copies = squared_distances(_signatures(spreads, areas), solids.signatures)
    copies[np.arange(len(areas)), ends] = 30
    return [
        np.log(clusters.areas[smaller] / areas + 1e-4),
        *(np.log1p(np.abs(dot(solids.axes[end], step[:, None])) / solids.stds[end]) for end in ends),
        np.abs(solids.axes[smaller, ::2] @ solids.axes[larger, ::2].mT).reshape(-1, 4),
        np.log(spreads),
        *(np.log(spreads / solids.stds[end]) for end in ends),
        np.sqrt(packed_eigenvalues(both[:, patches.NORMAL_SQUARED])),
        dot(small[:, patches.NORMAL], large[:, patches.NORMAL]),
        dot(small[:, patches.NORMAL], unit(step)),
        dot(large[:, patches.NORMAL], unit(step)),
        norm(small[:, patches.NORMAL_SQUARED] - large[:, patches.NORMAL_SQUARED]),
        np.abs(small[:, patches.DESCRIPTOR] - large[:, patches.DESCRIPTOR])[:, MAIN_DESCRIPTORS],
        np.log1p(norm(solids.signatures[smaller] - solids.signatures[larger])),
        np.log1p(np.minimum(copies.min(axis=1), 30)),
    ]


def _box_features(solids: _ClusterGeometry, ends: Ints) -> list[Floats]:
    """What overlaps and what is flush in their boxes in the main frame, along the axes of each, thinnest first."""
    clusters = solids.clusters
    small, large = clusters.bounds[ends]
    shared, beyond, both = np.minimum(small, large), small - large, np.maximum(small, large)
    overlap = shared[:, :3] + shared[:, 3:]
    lengths = [overlap, np.maximum(beyond[:, :3], beyond[:, 3:]), np.minimum(beyond[:, :3], beyond[:, 3:])]
    covered = np.clip(overlap / solids.sides[ends[0]], -1, 1)
    by_axis = np.dstack([*(_signed_log(own, solids) for own in lengths), covered])
    sides = both[:, :3] + both[:, 3:] + np.float32(2 * solids.resolution)
    rows = np.arange(len(sides))[:, None]
    return [
        *(by_axis[rows, np.argsort(solids.sides[end], axis=1)].reshape(len(sides), -1) for end in ends),
        np.log(np.sort(sides, axis=1)),
        np.log(sides.prod(axis=1) / solids.sides[ends].prod(axis=2).sum(axis=0)),
        _box_coverage(clusters.areas[ends].sum(axis=0), sides),
        (np.abs(beyond) < solids.resolution).sum(axis=1),
    ]


def _affinity_features(solids: _ClusterGeometry, ends: Ints, held: Floats) -> list[Floats]:
    """Each bond's strength, and its share of all that holds either cluster to others."""
    clusters = solids.clusters
    shares, bonds = clusters.areas / clusters.areas.sum(), clusters.affinities[ends[0], ends[1]]
    outer = np.maximum(held - clusters.affinities.diagonal().T, 1e-4 * held) + np.float32(1e-20)
    return [
        np.sqrt(bonds[:, BY_AREA] / (shares[ends].prod(axis=0) + np.float32(1e-30))[:, None]),
        np.sqrt(bonds[:, BY_PROBE] / shares[ends[0], None]).clip(0, 2),
        *(np.sqrt(bonds / outer[end]).clip(0, 1) for end in ends),
    ]
