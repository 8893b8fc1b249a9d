"""Grouping by integer ids: ragged arrays, unique rows, reductions by group, and clustering on graphs.

SciPy is imported where it is used, so that reading and writing a file need not wait for it.
"""

import math
from itertools import pairwise
from typing import NamedTuple, Self, SupportsIndex

import numpy as np

from partwise.geometry.vectors import dot
from partwise.shape import Bools, Floats, Ints

_MIN_SPARSE_SUM = 20_000  # For fewer numbers, making a sparse matrix costs more than it saves. The sums are equal.
_JITTER_FREQUENCY = 30
_WARD_SLACK = 1.03  # Clustering stops within this factor of its target.


class RaggedArray(NamedTuple):
    """Lists of any lengths, in compressed sparse row form: list i is `items[starts[i] : starts[i + 1]]`."""

    starts: Ints
    items: Ints

    @classmethod
    def from_pairs(cls, owners: Ints, items: Ints, count: int) -> Self:
        """`count` ascending lists, with each distinct item once in its owner's."""
        span = int(items.max(initial=0)) + 1
        owners, items = np.divmod(np.unique(owners.astype(np.int64) * span + items), span)
        return cls(sizes_to_starts(np.bincount(owners, minlength=count)), items)

    def at(self, index: SupportsIndex) -> Ints:
        return self.items[slice(*self.starts[index:][:2])]

    def gather(self, chosen: Ints) -> Ints:
        """The chosen lists, concatenated."""
        return self.items[concatenate_ranges(self.starts[chosen], self.sizes_of(chosen))]

    def gather_evenly(self, chosen: Ints, limit: int) -> Ints:
        """As `gather`, with at most `limit` evenly spaced items of each list."""
        sizes = self.sizes_of(chosen)
        counts = np.minimum(sizes, limit)
        offsets = concatenate_ranges(np.zeros_like(counts), counts) * sizes.repeat(counts) // counts.repeat(counts)
        return self.items[self.starts[chosen].repeat(counts) + offsets]

    def sizes_of(self, chosen: Ints) -> Ints:
        return self.starts[chosen + 1] - self.starts[chosen]

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1), self.sizes)


def sizes_to_starts(sizes: Ints) -> Ints:
    """The (N + 1,) bounds of lists of (N,) lengths that are laid end to end."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def concatenate_ranges(firsts: Ints, sizes: Ints, step: int = 1) -> Ints:
    """The concatenation, over i, of the `sizes[i]` numbers `firsts[i]`, `firsts[i] + step`..."""
    starts = sizes_to_starts(sizes)
    return np.repeat(firsts - starts[:-1] * step, sizes) + np.arange(starts[-1]) * step


def group_indices(label: Ints, count: int) -> list[Ints]:
    """For each of `count` labels, the ascending indices that have it. -1 is no label."""
    order = np.argsort(label, kind="stable")
    bounds = np.searchsorted(label[order], np.arange(count + 1)).tolist()
    return [order[first:end] for first, end in pairwise(bounds)]


def row_ids(rows: Ints | Floats) -> Ints:
    """(n,) ids of (n, k) rows: equal rows get equal ids, which count up from 0 in the rows' sorted order."""
    # Sorting one packed key is several times quicker than sorting by each column.
    key: Ints = np.zeros(len(rows), np.int64)
    span = 1
    for column in rows.T if len(rows) else ():
        digits = _dense_ranks(column) if column.dtype.kind == "f" else column.astype(np.int64)
        digits -= digits.min()
        if span * (base := int(digits.max()) + 1) >= 1 << 63:
            key, digits = _dense_ranks(key), _dense_ranks(digits)
            span, base = int(key.max()) + 1, int(digits.max()) + 1
        key, span = key * base + digits, span * base
        if column.dtype.kind == "f" and span == base == len(rows):
            return key  # Scattered points all differ in their first coordinate.
    return _dense_ranks(key)


def _dense_ranks(values: Ints | Floats) -> Ints:
    order = np.argsort(values)
    ascending, ranks = values[order], np.zeros(len(values), np.int64)
    ranks[order[1:]] = np.cumsum(ascending[1:] != ascending[:-1])
    return ranks


def first_indices(ids: Ints) -> Ints:
    """The index of the first occurrence of each id, for (n,) ids that are consecutive from 0."""
    first = np.full(ids.max(initial=-1) + 1, len(ids))
    np.minimum.at(first, ids, np.arange(len(ids)))
    return first


def unique_row_indices(rows: Ints | Floats) -> Ints:
    """The index of the first occurrence of each distinct row of (n, k), in the rows' sorted order."""
    return first_indices(row_ids(rows))


def any_by(group: Ints, is_true: Bools) -> Bools:
    return np.bincount(group, is_true) > 0


def argmax_by(group: Ints, values: Floats) -> Ints:
    """The index of the largest member of each group that has one, in the groups' order."""
    order = np.lexsort([-values, group])
    return order[np.flatnonzero(np.diff(group[order], prepend=-1))]


def sum_by(group: Ints, rows: Floats, count: int) -> Floats:
    """(count, ...) sums of (n, ...) rows by their (n,) groups."""
    width = math.prod(rows.shape[1:])
    if rows.size < _MIN_SPARSE_SUM:
        sums = np.zeros(count * width, rows.dtype)
        np.add.at(sums, (group[:, None].astype(np.int64) * width + np.arange(width)).ravel(), rows.ravel())
    else:
        from scipy.sparse import csc_array

        members = csc_array((np.ones(len(group), rows.dtype), group, np.arange(len(group) + 1)), (count, len(group)))
        sums = members @ rows.reshape(len(group), width)
    return sums.reshape(count, *rows.shape[1:])


def mean_by(group: Ints, rows: Floats, weights: Floats, count: int) -> Floats:
    """(count, k) weighted means of (n, k) rows by group. An empty group has 0."""
    totals = np.bincount(group, weights, count).astype(rows.dtype)
    return sum_by(group, rows * weights[:, None], count) / np.maximum(totals, 1e-30)[:, None]


def max_by(group: Ints, rows: Floats, count: int) -> Floats:
    """(count, k) maxima of (n, k) rows by group."""
    maxima = np.full((rows.shape[1], count), -np.inf, rows.dtype)
    for column, values in zip(maxima, rows.T, strict=True):
        np.maximum.at(column, group, values)
    return maxima.T


def contingency_table(rows: Ints, columns: Ints, weights: Floats | None, size: tuple[int, int]) -> Floats:
    """The sum of the (n,) weights, or the count, of each pair of a row and a column."""
    return np.bincount(rows.astype(np.int64) * size[1] + columns, weights, np.prod(size)).reshape(size).astype(float)


def component_labels(count: int, first: Ints, second: Ints) -> Ints:
    """(count,) the connected component of each node of the graph with edges from `first[i]` to `second[i]`."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def ward_clustering(
    features: Floats, areas: Floats, first: Ints, second: Ints, borders: Floats, target: int, is_spatial: bool = True
) -> Ints:
    """(n,) clusters by Ward's method on a graph, many merges a round, until about `target` are left or no edge is.

    `features` is (n, k), and starts with the position if it `is_spatial`. `borders` is (edges, 2): a length, and that
    times the cost of crossing it.
    """
    mappings, rng = [], np.random.default_rng(0)
    first, second, borders = merge_parallel_edges(first, second, borders, len(areas))
    while len(areas) > _WARD_SLACK * target and len(first):
        differences, length = features[first] - features[second], borders[:, 0] + np.float32(1e-12)
        size = areas[first] / (areas[first] + areas[second]) * areas[second]
        costs = size / np.sqrt(length) * (dot(differences, differences) + borders[:, 1] / length)
        # Jitter: on a regular grid the costs tie or rise in one direction, and few merges could be made at once.
        jitter = rng.random(len(costs), np.float32) / 5
        if is_spatial:  # Then rounding changes it little, and mirror twins get the same.
            phases = dot(features[:, :3], features[:, :3]) * np.float32(_JITTER_FREQUENCY)
            jitter = np.sin(phases[first] + phases[second]) / 10 + jitter / 2000
        costs = (costs + np.float32(1e-30)) * (1 + jitter)
        merged_fraction = 0.25 if len(areas) < 10 * target else 0.4 if len(areas) < 200 * target else 0.8
        limit = min(len(areas) - target, int(merged_fraction * len(areas)) + 1)
        _, smaller, larger = select_contractions(first, second, costs, areas, limit)
        mapping, count = contraction_map(smaller, larger, len(areas)), len(areas) - len(smaller)
        features, areas = mean_by(mapping, features, areas, count), sum_by(mapping, areas, count)
        first, second, borders = merge_parallel_edges(mapping[first], mapping[second], borders, count)
        mappings.append(mapping)
    cluster = np.arange(len(areas))
    for mapping in reversed(mappings):
        cluster = cluster[mapping]
    return cluster


def merge_parallel_edges(first: Ints, second: Ints, rows: Floats, count: int) -> tuple[Ints, Ints, Floats]:
    """One edge for each pair of the `count` nodes, lower node first, with the sum of its (n, k) rows, and no loops."""
    proper = np.flatnonzero(first != second)
    first, second = first[proper].astype(np.int64), second[proper]
    pairs, edge = np.unique(np.minimum(first, second) * count + np.maximum(first, second), return_inverse=True)
    return pairs // count, pairs % count, sum_by(edge, rows[proper], len(pairs))


def select_contractions(first: Ints, second: Ints, costs: Floats, sizes: Floats, limit: int) -> tuple[Ints, Ints, Ints]:
    """Up to `limit` edges that can be contracted at once, cheapest first, with the smaller and the larger end of each.

    A node merges into a larger one only over its cheapest edge, and not if that one is itself merging into another.
    So a door may take in all its knobs at once, but no chain forms.
    """
    swap = sizes[first] > sizes[second]
    smaller, larger = np.where(swap, second, first), np.where(swap, first, second)
    cheapest = np.full(len(sizes), np.inf, costs.dtype)
    np.minimum.at(cheapest, first, costs)
    np.minimum.at(cheapest, second, costs)
    edges = np.flatnonzero(costs == cheapest[smaller])
    edges = edges[np.argsort(costs[edges], kind="stable")[:limit]]
    # With tied costs a node may be the source of two edges, or the target of an earlier one.
    rank, (as_source, as_target) = np.arange(len(edges)), np.full((2, len(sizes)), len(edges))
    np.minimum.at(as_source, sources := smaller[edges], rank)
    np.minimum.at(as_target, targets := larger[edges], rank)
    edges = edges[(as_source[sources] == rank) & (as_target[sources] > rank) & (as_source[targets] > rank)]
    return edges, smaller[edges], larger[edges]


def contraction_map(smaller: Ints, larger: Ints, count: int) -> Ints:
    """(count,) the new index of each node, once each of `smaller` has merged into its `larger`."""
    mapping = np.cumsum(np.bincount(smaller, minlength=count) == 0) - 1
    mapping[smaller] = mapping[larger]
    return mapping
