"""Describe each cluster, and each pair that touches. No number changes when the shape is turned, moved or scaled."""

from typing import NamedTuple

import numpy as np

from partwise.geometry.vectors import dot, eigenvalues, norm, squared_distances, squares, unit, unpacked
from partwise.shape import Floats, Ints
from partwise.splitting import patchwork as column
from partwise.splitting.clusters import BY_AREA, BY_PROBE, ONE_CORE, ONE_GROUP, ONE_SHEET, Clusters
from partwise.splitting.probes import MAIN_TRAITS, SEEN, THICKNESS, THICKNESS_SQUARED

CLUSTER_FEATURES, PAIR_FEATURES = 87, 147


class Graph(NamedTuple):
    """C clusters, and the B pairs of them that touch.

    Attributes:
        clusters: (C, CLUSTER_FEATURES).
        pairs: (B, PAIR_FEATURES).
        ends: (2, B) the smaller and the larger cluster of each pair.
        shares: (2, B) how much of each end's whole border this pair has.
    """

    clusters: Floats
    pairs: Floats
    ends: Ints
    shares: Floats


class _Solids(NamedTuple):
    """`axes` is (C, 3, 3), a row an axis, and `spreads` is (C, 3) the deviation along each, thinnest first."""

    clusters: Clusters
    means: Floats
    axes: Floats
    spreads: Floats
    sides: Floats
    perimeters: Floats
    signatures: Floats
    thinnest: float


def describe(clusters: Clusters) -> Graph:
    swap = clusters.areas[clusters.first] > clusters.areas[clusters.second]
    ends = np.where(swap, [clusters.second, clusters.first], [clusters.first, clusters.second])
    lengths = clusters.borders[:, column.OUTLINE.start] + np.float32(1e-6)
    perimeters = np.bincount(ends.ravel(), np.tile(lengths, 2), len(clusters)).astype(np.float32)

    means, thinnest = clusters.sums / clusters.areas[:, None], 0.002 + clusters.blur / 3
    variances, axes = np.linalg.eigh(unpacked(_covariances(means)))
    spreads = np.sqrt(np.maximum(variances, 0)) + np.float32(thinnest)
    sides = clusters.bounds[:, :3] + clusters.bounds[:, 3:] + np.float32(2 * thinnest)
    signatures = _signatures(spreads, clusters.areas)
    solids = _Solids(clusters, means, axes.mT, spreads, sides, perimeters, signatures, thinnest)

    shares = lengths / perimeters[ends]
    held = clusters.bonds.sum(axis=0)
    own = [*_own_form(solids), *_own_place(solids, held), np.log(np.bincount(ends.ravel(), minlength=len(clusters)))]
    pairs = [
        *_border(solids, ends),
        *_poses(solids, ends),
        *_boxes(solids, ends),
        *_bonds(solids, ends, held),
        shares.T,
    ]
    return Graph(np.column_stack(own).astype(np.float32), np.column_stack(pairs).astype(np.float32), ends, shares)


def _covariances(means: Floats) -> Floats:
    """(n, 6) from means whose columns begin as a patch's do."""
    return means[:, column.POSITION_SQUARED] - squares(means[:, column.POSITION])


def _signatures(spreads: Floats, areas: Floats) -> Floats:
    """(n, 4) that are within about 1 of each other for two copies of a part."""
    return np.log(np.column_stack([spreads, np.sqrt(areas) + np.float32(0.01)]) * 10) * 6


def _magnified(lengths: Floats, solids: _Solids) -> Floats:
    """Linear near zero and logarithmic beyond: whether two sides are flush matters more than how far apart they are."""
    return np.arcsinh(lengths / np.float32(solids.thinnest))


def _fullness(areas: Floats, sides: Floats) -> Floats:
    """The area against that of the box, which is 0 for a closed board."""
    return np.log(areas / (2 * dot(sides, sides[:, [1, 2, 0]])) + 0.01)


def _own_form(solids: _Solids) -> list[Floats]:
    clusters, means = solids.clusters, solids.means
    sums, size, spreads = clusters.sums, np.sqrt(clusters.areas), np.log(solids.spreads)
    bulge = means[:, column.FLUX] - dot(means[:, column.NORMAL], means[:, column.POSITION])
    traits = means[:, column.TRAIT].copy()
    traits[:, THICKNESS_SQUARED] = np.sqrt(np.abs(traits[:, THICKNESS_SQUARED] - traits[:, THICKNESS] ** 2))
    return [
        np.log(clusters.areas / clusters.areas.sum() + 1e-5),
        np.log(size + 0.003),
        spreads,
        np.diff(spreads, axis=1),
        np.log(np.sort(solids.sides, axis=1)),
        np.log(solids.sides).sum(axis=1) - spreads.sum(axis=1),
        _fullness(clusters.areas, solids.sides),
        np.log(clusters.areas / (solids.spreads[:, 1] * solids.spreads[:, 2]) + 0.1),
        np.sqrt(eigenvalues(means[:, column.NORMAL_SQUARED])),
        np.abs(solids.axes[:, [0, 2]]).max(axis=2),
        norm(means[:, column.NORMAL]),
        np.tanh(bulge / solids.spreads[:, 0] / 2),
        _magnified(bulge, solids),
        traits,
        np.log(
            np.column_stack([sums[:, column.RIM], sums[:, column.INNER_FOLDS], solids.perimeters]) / size[:, None] + 0.1
        ),
    ]


def _own_place(solids: _Solids, held: Floats) -> list[Floats]:
    """Where it lies in the shape, what it has copies of, what holds it, and what the whole shape is like."""
    clusters, count = solids.clusters, len(solids.means)
    whole = clusters.bounds.max(axis=0)
    by_side = np.arange(count)[:, None], np.argsort(solids.sides, axis=1)
    margins = whole - clusters.bounds
    alike = np.exp(-np.minimum(squared_distances(solids.signatures, solids.signatures), 30))
    np.fill_diagonal(alike, 0)
    shares, inner = clusters.areas / clusters.areas.sum(), clusters.bonds.diagonal().T
    total = clusters.sums.sum(axis=0)
    overall = [
        clusters.is_cloud,
        np.log(count),
        np.log(total[column.AREA]),
        np.log(clusters.blur),
        np.log(total[column.RIM] + 1),
        *np.log(np.sort(whole[:3] + whole[3:]) + 0.05),
        *(total[column.TRAIT][[THICKNESS, SEEN]] / total[column.AREA]),
        *held.sum(axis=0)[[ONE_SHEET, ONE_GROUP, ONE_CORE]] ** 0.5,
    ]
    return [
        norm(solids.means[:, column.POSITION]),
        _magnified(np.minimum(margins[:, :3], margins[:, 3:])[by_side], solids),
        _magnified(np.maximum(margins[:, :3], margins[:, 3:])[by_side], solids),
        alike.max(axis=1),
        np.log1p(alike.sum(axis=1)),
        inner / (held + np.float32(1e-20)),
        np.sqrt(inner[:, BY_AREA] / (np.square(shares) + np.float32(1e-30))[:, None]),
        np.log(held / shares[:, None] + 1e-3),
        np.broadcast_to(np.array(overall, np.float32), (count, len(overall))),
    ]


def _border(solids: _Solids, ends: Ints) -> list[Floats]:
    """What the border is made of, and how it lies on either cluster: a neck is short, round, and across a long axis."""
    borders, size = solids.clusters.borders, np.sqrt(solids.clusters.areas[ends[0]])
    features = []
    for block in column.PLAIN, column.SEAM, column.CONTACT, column.SIDES:
        length = borders[:, block.start]
        features += [np.log(length / size + 0.03), borders[:, block][:, 1:] / (length + np.float32(1e-12))[:, None]]
    length = borders[:, column.OUTLINE.start]
    outline = borders[:, column.OUTLINE] / (length + np.float32(1e-12))[:, None]
    covariances = _covariances(outline)
    spreads = np.sqrt(eigenvalues(covariances)) + np.float32(solids.thinnest)
    features += [np.log(spreads), np.log(length / spreads[:, 2] + 0.1), length == 0]
    for end in ends:
        axes, own = solids.axes[end], solids.spreads[end]
        step = outline[:, column.POSITION] - solids.means[end, column.POSITION]
        along = np.sqrt(np.abs(dot(axes @ unpacked(covariances), axes))) + np.float32(solids.thinnest)
        features += [np.log1p(np.abs(dot(axes, step[:, None])) / own) * (length > 0)[:, None], np.log(along / own)]
        features += [np.log(spreads[:, 1]) - solids.means[end, column.TRAIT.start + THICKNESS]]
    return features


def _poses(solids: _Solids, ends: Ints) -> list[Floats]:
    """How the two lie to each other, and what they would be as one."""
    (small, large), (smaller, larger), clusters = solids.means[ends], ends, solids.clusters
    step = large[:, column.POSITION] - small[:, column.POSITION]
    areas = clusters.areas[smaller] + clusters.areas[larger]
    both = (clusters.sums[smaller, : column.FLUX] + clusters.sums[larger, : column.FLUX]) / areas[:, None]
    spreads = np.sqrt(eigenvalues(_covariances(both))) + np.float32(solids.thinnest)
    copies = squared_distances(_signatures(spreads, areas), solids.signatures)
    copies[np.arange(len(areas)), ends] = 30
    return [
        np.log(clusters.areas[smaller] / areas + 1e-4),
        *(np.log1p(np.abs(dot(solids.axes[end], step[:, None])) / solids.spreads[end]) for end in ends),
        np.abs(solids.axes[smaller, ::2] @ solids.axes[larger, ::2].mT).reshape(-1, 4),
        np.log(spreads),
        *(np.log(spreads / solids.spreads[end]) for end in ends),
        np.sqrt(eigenvalues(both[:, column.NORMAL_SQUARED])),
        dot(small[:, column.NORMAL], large[:, column.NORMAL]),
        dot(small[:, column.NORMAL], unit(step)),
        dot(large[:, column.NORMAL], unit(step)),
        norm(small[:, column.NORMAL_SQUARED] - large[:, column.NORMAL_SQUARED]),
        np.abs(small[:, column.TRAIT] - large[:, column.TRAIT])[:, MAIN_TRAITS],
        np.log1p(norm(solids.signatures[smaller] - solids.signatures[larger])),
        np.log1p(np.minimum(copies.min(axis=1), 30)),
    ]


def _boxes(solids: _Solids, ends: Ints) -> list[Floats]:
    """What overlaps and what is flush in their boxes in the main frame, along the axes of each, thinnest first."""
    clusters = solids.clusters
    small, large = clusters.bounds[ends]
    shared, beyond, both = np.minimum(small, large), small - large, np.maximum(small, large)
    overlap = shared[:, :3] + shared[:, 3:]
    lengths = [overlap, np.maximum(beyond[:, :3], beyond[:, 3:]), np.minimum(beyond[:, :3], beyond[:, 3:])]
    covered = np.clip(overlap / solids.sides[ends[0]], -1, 1)
    by_axis = np.dstack([*(_magnified(own, solids) for own in lengths), covered])
    sides = both[:, :3] + both[:, 3:] + np.float32(2 * solids.thinnest)
    rows = np.arange(len(sides))[:, None]
    return [
        *(by_axis[rows, np.argsort(solids.sides[end], axis=1)].reshape(len(sides), -1) for end in ends),
        np.log(np.sort(sides, axis=1)),
        np.log(sides.prod(axis=1) / solids.sides[ends].prod(axis=2).sum(axis=0)),
        _fullness(clusters.areas[ends].sum(axis=0), sides),
        (np.abs(beyond) < solids.thinnest).sum(axis=1),
    ]


def _bonds(solids: _Solids, ends: Ints, held: Floats) -> list[Floats]:
    """Each bond's strength, and its share of all that holds either cluster to others."""
    clusters = solids.clusters
    shares, bonds = clusters.areas / clusters.areas.sum(), clusters.bonds[ends[0], ends[1]]
    outer = np.maximum(held - clusters.bonds.diagonal().T, 1e-4 * held) + np.float32(1e-20)
    return [
        np.sqrt(bonds[:, BY_AREA] / (shares[ends].prod(axis=0) + np.float32(1e-30))[:, None]),
        np.sqrt(bonds[:, BY_PROBE] / shares[ends[0], None]).clip(0, 2),
        *(np.sqrt(bonds / outer[end]).clip(0, 1) for end in ends),
    ]
