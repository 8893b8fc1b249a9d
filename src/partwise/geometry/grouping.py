"""Sums and bounds over rows that share an index, and graphs whose nodes are being joined."""

import numpy as np
from scipy.sparse import csc_array

from partwise.shape import Floats, Ints


def sum_by(index: Ints, rows: Floats, count: int) -> Floats:
    """(n,) indices and (n, ...) rows to (count, ...) sums."""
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


def gather_links(first: Ints, second: Ints, rows: Floats, count: int) -> tuple[Ints, Ints, Floats]:
    """One link for each pair of the `count` nodes, lower node first, with the sum of its (n, k) rows. Loops go."""
    apart = np.flatnonzero(first != second)
    first, second = first[apart].astype(np.int64), second[apart]
    pairs, link = np.unique(np.minimum(first, second) * count + np.maximum(first, second), return_inverse=True)
    return pairs // count, pairs % count, sum_by(link, rows[apart], len(pairs))


def cheapest_joins(first: Ints, second: Ints, costs: Floats, sizes: Floats, most: int) -> tuple[Ints, Ints, Ints]:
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


def after_joins(smaller: Ints, larger: Ints, count: int) -> Ints:
    """(count,) the new number of each node, once each of `smaller` has become part of its `larger`."""
    stays = np.ones(count, bool)
    stays[smaller] = False
    number = np.cumsum(stays) - 1
    number[smaller] = number[larger]
    return number
