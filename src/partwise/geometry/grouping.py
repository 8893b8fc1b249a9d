"""Sums and bounds over rows that share an index, and graphs whose nodes are being joined."""

import numpy as np

from partwise.geometry.vectors import dot
from partwise.shape import Bools, Floats, Ints


def row_ids(rows: Ints | Floats) -> Ints:
    """(n, k) to (n,): equal rows get equal ids, which count up from 0 in the rows' sorted order."""
    # Sorting one packed key is several times quicker than sorting by each column in turn.
    key: Ints = np.zeros(len(rows), np.int64)
    span = 1
    for column in rows.T if len(rows) else ():
        digits = dense_ranks(column) if column.dtype.kind == "f" else column.astype(np.int64)
        digits -= digits.min()
        if span * (base := int(digits.max()) + 1) >= 1 << 63:
            key, digits = dense_ranks(key), dense_ranks(digits)
            span, base = int(key.max()) + 1, int(digits.max()) + 1
        key, span = key * base + digits, span * base
        if column.dtype.kind == "f" and span == base == len(rows):
            return key  # The first coordinate of scattered points tells them all apart.
    return dense_ranks(key)


def dense_ranks(values: Ints | Floats) -> Ints:
    order = np.argsort(values)
    ascending, ranks = values[order], np.zeros(len(values), np.int64)
    ranks[order[1:]] = np.cumsum(ascending[1:] != ascending[:-1])
    return ranks


def first_indices(ids: Ints) -> Ints:
    """For (n,) ids that count up from 0 with no gap, where each is first found."""
    first = np.full(ids.max(initial=-1) + 1, len(ids))
    np.minimum.at(first, ids, np.arange(len(ids)))
    return first


def component_labels(count: int, first: Ints, second: Ints) -> Ints:
    """(count,) the component of each node of the graph with edges from `first[i]` to `second[i]`."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def any_by(group: Ints, is_true: Bools) -> Bools:
    """(G,) whether any member of each group is true."""
    return np.bincount(group, is_true) > 0


def argmax_by(group: Ints, sizes: Floats) -> Ints:
    """The index of the largest member of each group that has one, in the groups' order."""
    order = np.lexsort([-sizes, group])
    return order[np.flatnonzero(np.diff(group[order], prepend=-1))]


def sum_by(index: Ints, rows: Floats, count: int) -> Floats:
    """(n,) indices and (n, ...) rows to (count, ...) sums."""
    from scipy.sparse import csc_array

    members = csc_array((np.ones(len(index), rows.dtype), index, np.arange(len(index) + 1)), (count, len(index)))
    return (members @ rows.reshape(len(index), int(np.prod(rows.shape[1:])))).reshape(count, *rows.shape[1:])


def mean_by(index: Ints, rows: Floats, weights: Floats, count: int) -> Floats:
    """(n, k) rows to (count, k) weighted means, which are 0 where there is no row."""
    totals = np.bincount(index, weights, count).astype(rows.dtype)
    return sum_by(index, rows * weights[:, None], count) / np.maximum(totals, 1e-30)[:, None]


def max_by(index: Ints, rows: Floats, count: int) -> Floats:
    """(n, k) rows to (count, k) maxima."""
    highest = np.full((rows.shape[1], count), -np.inf, rows.dtype)
    for column, values in zip(highest, rows.T, strict=True):
        np.maximum.at(column, index, values)
    return highest.T


def merge_parallel_edges(first: Ints, second: Ints, rows: Floats, count: int) -> tuple[Ints, Ints, Floats]:
    """One link for each pair of the `count` nodes, lower node first, with the sum of its (n, k) rows. Loops go."""
    apart = np.flatnonzero(first != second)
    first, second = first[apart].astype(np.int64), second[apart]
    pairs, link = np.unique(np.minimum(first, second) * count + np.maximum(first, second), return_inverse=True)
    return pairs // count, pairs % count, sum_by(link, rows[apart], len(pairs))


def select_contractions(first: Ints, second: Ints, costs: Floats, sizes: Floats, most: int) -> tuple[Ints, Ints, Ints]:
    """Up to `most` links that can be contracted at once, cheapest first, with the smaller and the larger end of each.

    A node joins a larger one only over its own cheapest link, and not if that one is itself joining another.
    So a door may take in all its knobs at once, but no chain forms.
    """
    swap = sizes[first] > sizes[second]
    smaller, larger = np.where(swap, second, first), np.where(swap, first, second)
    cheapest = np.full(len(sizes), np.inf, costs.dtype)
    np.minimum.at(cheapest, first, costs)
    np.minimum.at(cheapest, second, costs)
    links = np.flatnonzero(costs == cheapest[smaller])
    links = links[np.argsort(costs[links], kind="stable")[:most]]
    rank = np.full(len(sizes), len(links))
    np.minimum.at(rank, smaller[links], np.arange(len(links)))
    # With tied costs a node may be offered twice, or be asked to stay by an earlier link.
    asked = np.full(len(sizes), len(links))
    np.minimum.at(asked, larger[links], np.arange(len(links)))
    own = np.arange(len(links))
    links = links[(rank[smaller[links]] == own) & (asked[smaller[links]] > own) & (rank[larger[links]] > own)]
    return links, smaller[links], larger[links]


def contraction_map(smaller: Ints, larger: Ints, count: int) -> Ints:
    """(count,) the new number of each node, once each of `smaller` has become part of its `larger`."""
    stays = np.ones(count, bool)
    stays[smaller] = False
    number = np.cumsum(stays) - 1
    number[smaller] = number[larger]
    return number


# MERGED: Gather many small things into a few hundred even ones, along the links between them.


def ward_clustering(traits: Floats, areas: Floats, first: Ints, second: Ints, borders: Floats, wanted: int) -> Ints:
    """Ward's clustering along the links, many joins a round, until about `wanted` are left or no link is.

    `traits` is (n, k), and `borders` is (links, 2): a length, and that times the cost of crossing it.
    """
    rounds, rng = [], np.random.default_rng(0)
    first, second, borders = merge_parallel_edges(first, second, borders, len(areas))
    while len(areas) > 1.03 * wanted and len(first):
        apart, length = traits[first] - traits[second], borders[:, 0] + np.float32(1e-12)
        size = areas[first] / (areas[first] + areas[second]) * areas[second]
        costs = size / np.sqrt(length) * (dot(apart, apart) + borders[:, 1] / length)
        # On a regular grid the costs tie or rise in one direction, and few joins could be made at once.
        costs = (costs + np.float32(1e-30)) * (1 + rng.random(len(costs), np.float32) / 5)
        pace = 0.25 if len(areas) < 10 * wanted else 0.4 if len(areas) < 200 * wanted else 0.8
        most = min(len(areas) - wanted, int(pace * len(areas)) + 1)
        _, smaller, larger = select_contractions(first, second, costs, areas, most)
        number, count = contraction_map(smaller, larger, len(areas)), len(areas) - len(smaller)
        traits, areas = mean_by(number, traits, areas, count), sum_by(number, areas, count)
        first, second, borders = merge_parallel_edges(number[first], number[second], borders, count)
        rounds.append(number)
    patch = np.arange(len(areas))
    for number in reversed(rounds):
        patch = patch[number]
    return patch


def unique_row_indices(rows: Ints | Floats) -> Ints:
    """The index of the first occurrence of each distinct row of (n, k), in the rows' sorted order."""
    return first_indices(row_ids(rows))
