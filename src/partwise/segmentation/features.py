"""Clusters of patches, and features of each cluster and adjacent pair, invariant to rotation, translation and scale."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from partwise.geometry import vectors
from partwise.geometry.grouping import max_by, merge_parallel_edges, sum_by
from partwise.geometry.vectors import dot, norm, packed_eigenvalues, squared_distances
from partwise.segmentation import patches
from partwise.segmentation.patches import PatchStatistics
from partwise.shape import Bools, Floats, Ints

AFFINITIES = 9
SAME_SHEET, SAME_PIECE, SAME_GROUP, CONCAVE, COPLANAR, SAME_BALL, SAME_COLOUR, OPPOSITE, MIRRORED = range(AFFINITIES)
BY_AREA, BY_PROBE = slice(OPPOSITE), slice(OPPOSITE, AFFINITIES)
MAX_WALL_CLUSTERS, MIN_OPPOSITE = 60, 0.3
"""Among so few clusters, one that has this fraction of its medial balls on another is paired with it."""


@dataclass(frozen=True, eq=False)
class Clusters:
    """C clusters, as in `PatchStatistics`. `affinities` is (C, C, AFFINITIES), integrals over pairs of points."""

    sums: Floats
    bounds: Floats
    node: Ints
    affinities: Floats
    first: Ints
    second: Ints
    boundaries: Floats
    noise: float
    is_cloud: bool

    @classmethod
    def from_patches(cls, statistics: PatchStatistics) -> Self:
        sums, bounds, memberships = statistics[:3]
        return cls(sums, bounds, memberships[:, -1], _patch_affinities(statistics), *statistics[4:])._add_pairs()

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def resolution(self) -> float:
        """Lengths below this are noise."""
        return 0.002 + self.noise / 3

    @property
    def areas(self) -> Floats:
        return self.sums[:, patches.AREA]

    def merge(self, number: Ints) -> Self:
        """The clusters after merging. `number` is (C,): the new cluster of each of these."""
        count, first, second = number.max() + 1, number[self.first], number[self.second]
        sums, inner = sum_by(number, self.sums, count), np.flatnonzero(first == second)
        sums[:, patches.INNER_CREASES] += sum_by(first[inner], self.boundaries[inner[:, None], patches.CREASES], count)
        affinities = sum_by(number, sum_by(number, self.affinities, count).swapaxes(0, 1), count)
        edges, node = merge_parallel_edges(first, second, self.boundaries, count), np.empty(count, np.int64)
        node[number] = self.node
        bounds = max_by(number, self.bounds, count)
        return type(self)(sums, bounds, node, affinities, *edges, self.noise, self.is_cloud)._add_pairs()

    @cached_property
    def mirror_overlaps(self) -> Floats:
        """(C, C) the fraction of the shape that is in each row's cluster and has its mirror image in each other one."""
        return self.affinities[..., MIRRORED] * ~np.eye(len(self), dtype=bool)

    @cached_property
    def is_mergeable(self) -> Bools:
        """(C, C) whether two clusters may merge now: none leaves its node until every node is whole."""
        is_pair = ~np.eye(len(self), dtype=bool)
        within = is_pair & (self.node[:, None] == self.node)
        return within if within.any() else is_pair

    @cached_property
    def is_across_wall(self) -> Bools:
        """(C, C) whether two clusters of a mesh's one sheet are on either side of a wall, as a cup's surfaces are."""
        if self.is_cloud or len(self) > MAX_WALL_CLUSTERS:
            return np.zeros((len(self), len(self)), bool)
        opposite = self.affinities[..., OPPOSITE]
        is_opposite = opposite > MIN_OPPOSITE * opposite.sum(axis=0)
        return (is_opposite | is_opposite.T) & (self.affinities[..., SAME_SHEET] > 0) & self.is_mergeable

    def _add_pairs(self) -> Self:
        """With empty boundaries between the clusters that may merge though they do not touch."""
        added = np.hstack([self._nearest_to_isolated(), np.nonzero(np.triu(self.is_across_wall))])
        if not added.size:
            return self
        first, second = np.hstack([[self.first, self.second], added])
        boundaries = np.pad(self.boundaries, ((0, added.shape[1]), (0, 0)))
        first, second, boundaries = merge_parallel_edges(first, second, boundaries, len(self))
        return replace(self, first=first, second=second, boundaries=boundaries)

    def _nearest_to_isolated(self) -> Ints:
        """(2, n) each cluster that touches none that it may merge with, and the nearest such."""
        is_mergeable = self.is_mergeable
        touching = np.array([self.first, self.second])[:, is_mergeable[self.first, self.second]]
        isolated = np.flatnonzero(is_mergeable.any(axis=1) & (np.bincount(touching.ravel(), minlength=len(self)) == 0))
        high, low = self.bounds[:, :3], -self.bounds[:, 3:]
        centres = self.sums[:, patches.POSITION] / self.areas[:, None]
        gaps = np.maximum(np.maximum(low[isolated, None] - high, low - high[isolated, None]), 0)
        distances = dot(gaps, gaps) + 0.01 * squared_distances(centres[isolated], centres)
        distances[~is_mergeable[isolated]] = np.inf
        return np.array([isolated, distances.argmin(axis=1)])


def _patch_affinities(statistics: PatchStatistics) -> Floats:
    """(P, P, AFFINITIES) cues that two patches belong together or apart, whether or not they touch."""
    areas, probes = statistics.sums[:, patches.AREA], statistics.probes
    count, fractions = len(areas), areas / areas.sum()
    centres, normals = (statistics.sums[:, columns] / areas[:, None] for columns in (patches.POSITION, patches.NORMAL))
    heights = normals @ centres.T - dot(normals, centres)[:, None]
    distances = np.sqrt(squared_distances(centres, centres)) + np.float32(0.02)
    # No point of a convex solid lies above the tangent plane at another.
    concave = np.maximum(heights - np.float32(statistics.noise), 0) / distances
    offsets = (heights**2 + heights.T**2) / np.float32(4 * statistics.noise**2)
    coplanar = np.square(np.square(normals @ normals.T)) / (1 + offsets)
    balls = probes.medial_balls.reshape(count, patches.PROBES, 4).mean(axis=1)
    same_ball = 1 / np.square(1 + squared_distances(balls, balls) / np.outer(balls[:, 3], balls[:, 3]))
    colours = statistics.sums[:, patches.COLOUR] / (areas[:, None] * np.float32(patches.SAME_COLOUR))
    same_colour = 1 / np.square(1 + squared_distances(colours, colours) / 2)
    same_member = [member[:, None] == member for member in statistics.memberships.T[:3]]
    by_area = [*same_member, concave + concave.T, coplanar, same_ball, same_colour]

    affinities = np.zeros((count, count, AFFINITIES), np.float32)
    affinities[..., BY_AREA] = np.moveaxis(np.array(by_area, np.float32) * np.outer(fractions, fractions), 0, 2)
    patch = np.repeat(np.arange(count), patches.PROBES)
    for index in (patch, probes.opposite), (probes.opposite, patch):
        np.add.at(affinities[..., OPPOSITE], index, fractions[patch] / (2 * patches.PROBES))
    for index in (patch[:, None], probes.mirrored), (probes.mirrored, patch[:, None]):
        np.add.at(affinities[..., MIRRORED], index, fractions[patch, None] * probes.symmetry / (2 * patches.PROBES))
    return affinities


class ClusterGraph(NamedTuple):
    """C clusters, and the B pairs of them that touch.

    Attributes:
        clusters: (C, CLUSTER_FEATURES).
        pairs: (B, PAIR_FEATURES).
        ends: (2, B) the smaller and the larger cluster of each pair.
        boundary_fractions: (2, B) this pair's fraction of each end's whole boundary.
    """

    clusters: Floats
    pairs: Floats
    ends: Ints
    boundary_fractions: Floats


class _ClusterGeometry(NamedTuple):
    """Each cluster's PCA: `axes` is (C, 3, 3), a row an axis, and `stds` (C, 3) along each, smallest first."""

    clusters: Clusters
    means: Floats
    axes: Floats
    stds: Floats
    sides: Floats
    perimeters: Floats
    signatures: Floats
    resolution: float


def cluster_features(clusters: Clusters) -> ClusterGraph:
    """The graph of adjacent clusters, with the merge network's node and edge features."""
    swap = clusters.areas[clusters.first] > clusters.areas[clusters.second]
    ends = np.where(swap, [clusters.second, clusters.first], [clusters.first, clusters.second])
    lengths = clusters.boundaries[:, patches.BOUNDARY.start] + np.float32(1e-6)
    perimeters = np.bincount(ends.ravel(), np.tile(lengths, 2), len(clusters)).astype(np.float32)

    means, resolution = clusters.sums / clusters.areas[:, None], clusters.resolution
    variances, axes = np.linalg.eigh(vectors.unpack_symmetric(_covariances(means)))
    stds = np.sqrt(np.maximum(variances, 0)) + np.float32(resolution)
    sides = clusters.bounds[:, :3] + clusters.bounds[:, 3:] + np.float32(2 * resolution)
    signatures = _signatures(stds, clusters.areas)
    geometry = _ClusterGeometry(clusters, means, axes.mT, stds, sides, perimeters, signatures, resolution)

    fractions = lengths / perimeters[ends]
    affinity_sums = clusters.affinities.sum(axis=0)
    degrees = np.bincount(ends.ravel(), minlength=len(clusters))
    nodes = [*_shape_features(geometry), *_context_features(geometry, affinity_sums), np.log(degrees.clip(1))]
    pairs = [
        *_boundary_features(geometry, ends),
        *_relative_features(geometry, ends),
        *_box_features(geometry, ends),
        *_affinity_features(geometry, ends, affinity_sums),
        *_mirror_features(clusters, ends),
        fractions.T,
    ]
    node_features, pair_features = (np.column_stack(columns).astype(np.float32) for columns in (nodes, pairs))
    return ClusterGraph(node_features, pair_features, ends, fractions)


def _covariances(means: Floats) -> Floats:
    """(n, 6) from means whose columns begin as a patch's do."""
    return means[:, patches.POSITION_SQUARED] - vectors.packed_outer(means[:, patches.POSITION])


def size_signatures(sums: Floats, clusters: Clusters) -> Floats:
    """(n, 4) `_signatures` from the sums of some of the clusters, or of their unions."""
    areas = sums[:, patches.AREA]
    variances = packed_eigenvalues(_covariances(sums[:, : patches.NORMAL.start] / areas[:, None]))
    return _signatures(np.sqrt(variances) + np.float32(clusters.resolution), areas)


def _signatures(stds: Floats, areas: Floats) -> Floats:
    """(n, 4) log sizes, which are within about 1 of each other for two copies of a part."""
    return np.log(np.column_stack([stds, np.sqrt(areas) + np.float32(0.01)]) * 10) * 6


def _signed_log(lengths: Floats, geometry: _ClusterGeometry) -> Floats:
    """Linear near zero and logarithmic beyond: whether two sides are flush matters more than their distance."""
    return np.arcsinh(lengths / np.float32(geometry.resolution))


def _colour_spreads(means: Floats) -> Floats:
    """(n, 2) the standard deviations of lightness and of chroma, from means whose columns are a patch's."""
    variances = np.abs(means[:, patches.COLOUR_SQUARED] - np.square(means[:, patches.COLOUR]))
    return np.sqrt(np.column_stack([variances[:, 0], variances[:, 1] + variances[:, 2]]))


def _box_coverage(areas: Floats, sides: Floats) -> Floats:
    """The log ratio of the area to that of the bounding box, which is 0 for a closed board."""
    return np.log(areas / (2 * dot(sides, sides[:, [1, 2, 0]])) + 0.01)


def _shape_features(geometry: _ClusterGeometry) -> list[Floats]:
    """Each cluster's size, proportions, distribution of normals and mean descriptors."""
    clusters, means = geometry.clusters, geometry.means
    sums, size, stds = clusters.sums, np.sqrt(clusters.areas), np.log(geometry.stds)
    bulge = means[:, patches.FLUX] - dot(means[:, patches.NORMAL], means[:, patches.POSITION])
    descriptors = means[:, patches.DESCRIPTOR].copy()
    variance = descriptors[:, patches.THICKNESS_SQUARED] - descriptors[:, patches.THICKNESS] ** 2
    descriptors[:, patches.THICKNESS_SQUARED] = np.sqrt(np.abs(variance))
    lengths = np.column_stack([sums[:, patches.OPEN_LENGTH], sums[:, patches.INNER_CREASES], geometry.perimeters])
    return [
        np.log(clusters.areas / clusters.areas.sum() + 1e-5),
        np.log(size + 0.003),
        stds,
        np.diff(stds, axis=1),
        np.log(np.sort(geometry.sides, axis=1)),
        np.log(geometry.sides).sum(axis=1) - stds.sum(axis=1),
        _box_coverage(clusters.areas, geometry.sides),
        np.log(clusters.areas / (geometry.stds[:, 1] * geometry.stds[:, 2]) + 0.1),
        np.sqrt(packed_eigenvalues(means[:, patches.NORMAL_SQUARED])),
        np.abs(geometry.axes[:, [0, 2]]).max(axis=2),
        norm(means[:, patches.NORMAL]),
        np.tanh(bulge / geometry.stds[:, 0] / 2),
        _signed_log(bulge, geometry),
        descriptors,
        np.sqrt(_colour_spreads(means)),
        np.log(lengths / size[:, None] + 0.1),
    ]


def _context_features(geometry: _ClusterGeometry, affinity_sums: Floats) -> list[Floats]:
    """Each cluster's position, repeats and affinities, and features of the whole shape."""
    clusters, count = geometry.clusters, len(geometry.means)
    whole = clusters.bounds.max(axis=0)
    by_side = np.arange(count)[:, None], np.argsort(geometry.sides, axis=1)
    margins = whole - clusters.bounds
    similarity = np.exp(-np.minimum(squared_distances(geometry.signatures, geometry.signatures), 30))
    np.fill_diagonal(similarity, 0)
    fractions, inner = clusters.areas / clusters.areas.sum(), clusters.affinities.diagonal().T
    total = clusters.sums.sum(axis=0)
    overall = [
        clusters.is_cloud,
        np.log(count),
        np.log(total[patches.AREA]),
        np.log(clusters.noise),
        np.log(total[patches.OPEN_LENGTH] + 1),
        *np.log(np.sort(whole[:3] + whole[3:]) + 0.05),
        *(total[patches.DESCRIPTOR][[patches.THICKNESS, patches.VISIBILITY]] / total[patches.AREA]),
        *affinity_sums.sum(axis=0)[[SAME_SHEET, SAME_GROUP, SAME_BALL, SAME_COLOUR]] ** 0.5,
        *np.sqrt(_colour_spreads(total[None] / total[patches.AREA])[0]),
        *np.log(total[patches.INNER_CREASES][2:] + 0.3),
    ]
    return [
        norm(geometry.means[:, patches.POSITION]),
        _signed_log(np.minimum(margins[:, :3], margins[:, 3:])[by_side], geometry),
        _signed_log(np.maximum(margins[:, :3], margins[:, 3:])[by_side], geometry),
        similarity.max(axis=1),
        np.log1p(similarity.sum(axis=1)),
        inner / (affinity_sums + np.float32(1e-20)),
        np.sqrt(inner[:, BY_AREA] / (np.square(fractions) + np.float32(1e-30))[:, None]),
        np.log(affinity_sums / fractions[:, None] + 1e-3),
        np.broadcast_to(np.array(overall, np.float32), (count, len(overall))),
    ]


def _boundary_features(geometry: _ClusterGeometry, ends: Ints) -> list[Floats]:
    """Each boundary's dihedral angles, shape and place on both clusters: a neck is short, round and transverse."""
    boundaries, size = geometry.clusters.boundaries, np.sqrt(geometry.clusters.areas[ends[0]])
    features = []
    for block in patches.MANIFOLD, patches.SEAM, patches.CONTACT, patches.COLOUR_EDGE, patches.DIFFERENCES:
        length = boundaries[:, block.start]
        features += [np.log(length / size + 0.03), boundaries[:, block][:, 1:] / (length + np.float32(1e-12))[:, None]]
    length = boundaries[:, patches.BOUNDARY.start]
    outline = boundaries[:, patches.BOUNDARY] / (length + np.float32(1e-12))[:, None]
    covariances, resolution = _covariances(outline), np.float32(geometry.resolution)
    stds = np.sqrt(packed_eigenvalues(covariances)) + resolution
    features += [np.log(stds), np.log(length / stds[:, 2] + 0.1), length == 0]
    for end in ends:
        axes, end_stds = geometry.axes[end], geometry.stds[end]
        step = outline[:, patches.POSITION] - geometry.means[end, patches.POSITION]
        along = np.sqrt(np.abs(dot(axes @ vectors.unpack_symmetric(covariances), axes))) + resolution
        offset = np.log1p(np.abs(dot(axes, step[:, None])) / end_stds)
        features += [offset * (length > 0)[:, None], np.log(along / end_stds)]
        features += [np.log(stds[:, 1]) - geometry.means[end, patches.DESCRIPTOR.start + patches.THICKNESS]]
    return features


def _relative_features(geometry: _ClusterGeometry, ends: Ints) -> list[Floats]:
    """Each pair's relative position and orientation, and the shape of its union."""
    (small, large), (smaller, larger), clusters = geometry.means[ends], ends, geometry.clusters
    step = large[:, patches.POSITION] - small[:, patches.POSITION]
    areas = clusters.areas[smaller] + clusters.areas[larger]
    both = (clusters.sums[smaller, : patches.FLUX] + clusters.sums[larger, : patches.FLUX]) / areas[:, None]
    stds = np.sqrt(packed_eigenvalues(_covariances(both))) + np.float32(geometry.resolution)
    copies = squared_distances(_signatures(stds, areas), geometry.signatures)
    copies[np.arange(len(areas)), ends] = 30
    colour_change = small[:, patches.COLOUR] - large[:, patches.COLOUR]
    colour_distances = np.column_stack([np.abs(colour_change[:, 0]), norm(colour_change[:, 1:])])
    return [
        np.log(clusters.areas[smaller] / areas + 1e-4),
        *(np.log1p(np.abs(dot(geometry.axes[end], step[:, None])) / geometry.stds[end]) for end in ends),
        np.abs(geometry.axes[smaller, ::2] @ geometry.axes[larger, ::2].mT).reshape(-1, 4),
        np.log(stds),
        *(np.log(stds / geometry.stds[end]) for end in ends),
        np.sqrt(packed_eigenvalues(both[:, patches.NORMAL_SQUARED])),
        dot(small[:, patches.NORMAL], large[:, patches.NORMAL]),
        dot(small[:, patches.NORMAL], vectors.unit(step)),
        dot(large[:, patches.NORMAL], vectors.unit(step)),
        norm(small[:, patches.NORMAL_SQUARED] - large[:, patches.NORMAL_SQUARED]),
        np.abs(small[:, patches.DESCRIPTOR] - large[:, patches.DESCRIPTOR])[:, patches.MAIN_DESCRIPTORS],
        np.sqrt(colour_distances),
        np.log1p(colour_distances / (_colour_spreads(small) + _colour_spreads(large) + np.float32(0.01))),
        np.log1p(norm(geometry.signatures[smaller] - geometry.signatures[larger])),
        np.log1p(np.minimum(copies.min(axis=1), 30)),
    ]


def _box_features(geometry: _ClusterGeometry, ends: Ints) -> list[Floats]:
    """How each pair's bounding boxes overlap and align, along the axes of each box, shortest first."""
    clusters = geometry.clusters
    small, large = clusters.bounds[ends]
    shared, beyond, both = np.minimum(small, large), small - large, np.maximum(small, large)
    overlap = shared[:, :3] + shared[:, 3:]
    lengths = [overlap, np.maximum(beyond[:, :3], beyond[:, 3:]), np.minimum(beyond[:, :3], beyond[:, 3:])]
    covered = np.clip(overlap / geometry.sides[ends[0]], -1, 1)
    by_axis = np.dstack([*(_signed_log(length, geometry) for length in lengths), covered])
    sides = both[:, :3] + both[:, 3:] + np.float32(2 * geometry.resolution)
    rows = np.arange(len(sides))[:, None]
    return [
        *(by_axis[rows, np.argsort(geometry.sides[end], axis=1)].reshape(len(sides), -1) for end in ends),
        np.log(np.sort(sides, axis=1)),
        np.log(sides.prod(axis=1) / geometry.sides[ends].prod(axis=2).sum(axis=0)),
        _box_coverage(clusters.areas[ends].sum(axis=0), sides),
        (np.abs(beyond) < geometry.resolution).sum(axis=1),
    ]


def _affinity_features(geometry: _ClusterGeometry, ends: Ints, affinity_sums: Floats) -> list[Floats]:
    """Each pair's affinities, and their fractions of either cluster's affinities to all others."""
    clusters = geometry.clusters
    fractions, affinities = clusters.areas / clusters.areas.sum(), clusters.affinities[ends[0], ends[1]]
    outer = np.maximum(affinity_sums - clusters.affinities.diagonal().T, 1e-4 * affinity_sums) + np.float32(1e-20)
    return [
        np.sqrt(affinities[:, BY_AREA] / (fractions[ends].prod(axis=0) + np.float32(1e-30))[:, None]),
        np.sqrt(affinities[:, BY_PROBE] / fractions[ends[0], None]).clip(0, 2),
        *(np.sqrt(affinities / outer[end]).clip(0, 1) for end in ends),
    ]


def mirror_images(clusters: Clusters) -> Floats:
    """(C, C) the square root of the fraction of each row's cluster whose mirror image is in each other cluster."""
    return np.sqrt(np.minimum(clusters.mirror_overlaps / (clusters.areas / clusters.areas.sum())[:, None], 1))


def _mirror_features(clusters: Clusters, ends: Ints) -> list[Floats]:
    """Whether each pair's mirror images have merged already, and whether each has a twin of its own size."""
    mirrored = clusters.mirror_overlaps
    images, twin = mirror_images(clusters), mirrored.argmax(axis=1)
    fractions = clusters.areas / clusters.areas.sum()
    overlap = mirrored[np.arange(len(twin)), twin] / np.maximum(fractions, fractions[twin])
    return [dot(images[ends[0]], images[ends[1]]).clip(0, 2), np.sqrt(overlap[ends].T).clip(0, 1.5)]
