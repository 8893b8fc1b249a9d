"""Break labellings into the claims that they make, so that a claim shared by thousands of them is scored once."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array

from partwise.grammar import Grammar
from partwise.shape import Bools, Ints


@dataclass(frozen=True, eq=False)
class Claims:
    """What K labellings say about R regions.

    Each of N claims says that exactly these regions lie under this label. Each of M layouts says how the regions of
    one claim are shared among its label's children.

    Attributes:
        label: (N,) an index into the grammar's labels.
        members: (N, R).
        whole: (M,) the claim that each layout shares out.
        children: (M, widest rule) the claims that it is shared among, and -1 for a child with no regions.
        made: (K, N) sparse, 1 where the labelling makes the claim.
        layouts_made: (K, M) likewise.
    """

    label: Ints
    members: Bools
    whole: Ints
    children: Ints
    made: coo_array
    layouts_made: coo_array


def find_claims(labellings: Ints, grammar: Grammar) -> Claims:
    """`labellings` is (K, R) terminals, with -1 for a region that is under no label."""
    count, regions = labellings.shape
    labels, children = len(grammar.labels), grammar.child_table
    codes = np.random.default_rng(0).integers(1 << 63, size=regions + labels, dtype=np.uint64) * 2 + 1
    region_codes, label_codes = codes[:regions], codes[regions:, None]

    # A set of regions is known by the sum of their random codes. The spare last row takes what has no label.
    sets = np.zeros((labels + 1, count), np.uint64)
    rows, columns = np.append(grammar.terminal_rows, labels), np.arange(count)
    for code, terminals in zip(region_codes, labellings.T, strict=True):
        sets.ravel()[(count * rows)[terminals] + columns] += code
    sets, layouts = sets[:-1], np.zeros((labels, count), np.uint64)
    for child in range(labels - 1, 0, -1):
        sets[grammar.parents[child]] += sets[child]
        layouts[grammar.parents[child]] += sets[child] * label_codes[child]

    label, labelling, made, claim_at = _distinct(sets * label_codes)
    members = np.pad(grammar.covers, ((0, 0), (0, 1)))[label[:, None], labellings[labelling]]
    # A label with one child has only one way to share out its regions.
    layouts[(children >= 0).sum(axis=1) < 2] = 0
    parent, labelling, layouts_made, _ = _distinct(layouts)
    shared_among = np.where(children[parent] >= 0, claim_at[children[parent], labelling[:, None]], -1)
    return Claims(label, members, claim_at[parent, labelling], shared_among, made, layouts_made)


def _distinct(keys: Ints) -> tuple[Ints, Ints, coo_array, Ints]:
    """Number the distinct keys of a (labels, K) table, in which 0 is no key.

    Returns a row and a column that hold each, which columns hold which, and the table of numbers.
    """
    row, column = np.divmod(places := np.flatnonzero(keys != 0), keys.shape[1])
    delegate = _delegates(keys.ravel()[places])
    held_at = np.flatnonzero(delegate == np.arange(len(places)))
    numbers = np.empty(len(places), np.int64)
    numbers[held_at] = np.arange(len(held_at))
    table = np.full(keys.shape, -1, np.int32)
    table.ravel()[places] = numbers = numbers[delegate]
    held_by = coo_array((np.ones(len(places)), (column, numbers)), shape=(keys.shape[1], len(held_at)))
    return row[held_at], column[held_at], held_by, table


def _delegates(keys: Ints) -> Ints:
    """For each random 64-bit key, the index of one key that stands for all its equals. Quicker than sorting them."""
    slots = np.empty(1 << 16, np.int64)
    slot = (keys >> np.uint64(48)).astype(np.intp)
    slots[slot] = np.arange(len(keys))
    delegate = slots[slot]
    # Keys that lost their slot to another key try again with new bits.
    if (lost := np.flatnonzero(keys[delegate] != keys)).size:
        delegate[lost] = lost[_delegates(keys[lost] * np.uint64(0x9E3779B97F4A7C15))]
    return delegate
