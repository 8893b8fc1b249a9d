"""Index arithmetic for lists of any lengths, such as polygons."""

import itertools
from typing import NamedTuple, Self, SupportsIndex

import numpy as np

from partwise.shape import Ints


class RaggedArray(NamedTuple):
    """List i is `items[starts[i] : starts[i + 1]]`."""

    starts: Ints
    items: Ints

    @classmethod
    def from_pairs(cls, owners: Ints, items: Ints, count: int) -> Self:
        """Each distinct item once in its owner's list."""
        span = int(items.max(initial=0)) + 1
        owners, items = np.divmod(np.unique(owners.astype(np.int64) * span + items), span)
        return cls(sizes_to_starts(np.bincount(owners, minlength=count)), items)

    def at(self, index: SupportsIndex) -> Ints:
        return self.items[slice(*self.starts[index:][:2])]

    def gather(self, chosen: Ints) -> Ints:
        """The chosen lists, end to end."""
        return self.items[concatenate_ranges(self.starts[chosen], self.sizes_of(chosen))]

    def gather_evenly(self, chosen: Ints, most: int) -> Ints:
        """As `joined`, with at most `most` items of each list, evenly spaced."""
        sizes = self.sizes_of(chosen)
        counts = np.minimum(sizes, most)
        ranks = concatenate_ranges(np.zeros_like(counts), counts)
        return self.items[
            np.repeat(self.starts[chosen], counts) + ranks * sizes.repeat(counts) // counts.repeat(counts)
        ]

    def sizes_of(self, chosen: Ints) -> Ints:
        return self.starts[chosen + 1] - self.starts[chosen]

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1), self.sizes)


def sizes_to_starts(sizes: Ints) -> Ints:
    """(N,) lengths to the (N + 1,) bounds of those lists laid end to end."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def concatenate_ranges(firsts: Ints, sizes: Ints, step: int = 1) -> Ints:
    """`firsts[i]`, `firsts[i] + step`... for `sizes[i]` steps, for each i in turn."""
    starts = sizes_to_starts(sizes)
    return np.repeat(firsts - starts[:-1] * step, sizes) + np.arange(starts[-1]) * step


def group_indices(label: Ints, count: int) -> list[Ints]:
    """For each of `count` labels, the ascending indices that have it. -1 is no label."""
    order = np.argsort(label, kind="stable")
    bounds = np.searchsorted(label[order], np.arange(count + 1)).tolist()
    return [order[first:end] for first, end in itertools.pairwise(bounds)]
