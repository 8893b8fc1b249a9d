"""From each point's code to a tree of parts, by joining neighbours whose codes are close."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.autogpart.heads import APART
from partwise.geometry.grouping import mean_by
from partwise.geometry.vectors import norm
from partwise.geometry.ward import ward
from partwise.parts import MergeTree
from partwise.shape import Floats, Ints

LEAVES, _NEIGHBOURS = 250, 8
_SMALL = 0.003
"""The mean code of a cluster with less than this share of the points is noisy, so it is joined more readily."""
_NOT_TOUCHING = 2.0


class Dendrogram(NamedTuple):
    """As a `MergeTree`, with the (L - 1,) distance in codes across each merge. It may fall as well as rise."""

    leaf_of: Ints
    merges: Ints
    gaps: Floats


def cluster_codes(points: Floats, codes: Floats) -> Dendrogram:
    """From (N, 3) positions and (N, D) codes. Far parts may have one code, so only what touches is joined at first."""
    count, ranks = len(points), min(_NEIGHBOURS, len(points) - 1)
    first, second = np.repeat(np.arange(count), ranks), KDTree(points).query(points, ranks + 1)[1][:, 1:].ravel()
    ones, borders = np.ones(count, np.float32), np.tile(np.array([1, 0], np.float32), (len(first), 1))
    leaf = ward(np.column_stack([codes, points / 2]), ones, first, second, borders, min(LEAVES, count // 4 + 2))
    means = mean_by(leaf, codes, ones, leaves := leaf.max() + 1)
    links = np.zeros((leaves, leaves))
    np.add.at(links, (leaf[first], leaf[second]), 1)
    return Dendrogram(leaf, *_agglomerate(means.astype(np.float64), np.bincount(leaf) / count, links + links.T))


def segment_codes(points: Floats, codes: Floats) -> Ints:
    """(N,) segments: as `cluster_codes`, up to the first merge of codes that are APART."""
    leaf_of, merges, gaps = cluster_codes(points, codes)
    count = 1 + int(np.sum(np.maximum.accumulate(gaps) > APART))
    return MergeTree(leaf_of, merges, np.zeros(len(merges))).cut(count)[leaf_of]


def _agglomerate(means: Floats, shares: Floats, links: Floats) -> tuple[Ints, Floats]:
    """Join the closest two until one is left. `links` is (L, L): how many links of points run between two leaves.

    Codes drift across a large part, and jump at a border. So a gap is half between the means, and half at the border.
    """
    leaves = len(means)
    jumps = links * np.array([norm(means - own) for own in means])
    node, is_left = np.arange(leaves), np.ones(leaves, bool)

    def gaps_from(own: int) -> Floats:
        apart, size = norm(means - means[own]), shares * shares[own] / (shares + shares[own])
        at_border = (jumps[own] + 3 * (apart + 0.5)) / (links[own] + 3)  # A few links prove little.
        gaps = ((apart + at_border) / 2 + _NOT_TOUCHING * (links[own] == 0)) * np.sqrt(size / (size + _SMALL))
        return np.where(is_left & (node != node[own]), gaps, np.inf)

    table, merges, gaps = np.array([gaps_from(own) for own in range(leaves)]), [], []
    for made in range(leaves, 2 * leaves - 1):
        kept, gone = divmod(int(table.argmin()), leaves)
        merges.append((node[kept], node[gone]))
        gaps.append(table[kept, gone])
        means[kept] = np.average(means[[kept, gone]], axis=0, weights=shares[[kept, gone]])
        shares[kept], node[kept], is_left[gone] = shares[kept] + shares[gone], made, False
        for sums in links, jumps:
            sums[kept] = sums[:, kept] = sums[kept] + sums[gone]
        table[gone] = table[:, gone] = np.inf
        table[kept] = table[:, kept] = gaps_from(kept)
    return np.array(merges, np.int64).reshape(-1, 2), np.array(gaps)
