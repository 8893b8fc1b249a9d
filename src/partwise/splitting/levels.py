"""From a merge tree over a working copy, to the parts of the file's own faces or points."""

import numpy as np

from partwise.parts import MadeBy, MergeTree, Parts, Source
from partwise.shape import Floats, Ints, Shape, looked_up
from partwise.version import __version__

THRESHOLD = 0.55
"""The parts that `split` picks are those left at the first pair that is less likely than this to be one part."""


def natural_count(tree: MergeTree) -> int:
    return tree.leaf_count - int(np.argmax(np.append(tree.chances, 0) < THRESHOLD))


def finer_count(natural: int) -> int:
    """The level down to which borders are smoothed."""
    return 2 * natural + 10


def largest_first(tree: MergeTree, leaf_of: Ints, areas: Floats) -> MergeTree:
    """The tree over elements with these (E,) leaves and areas, in which the first part of the natural level is largest.

    A tree numbers its parts by their lowest leaves, so it is the leaves that are put in order.
    """
    part = tree.cut(natural_count(tree))
    return _filled(tree, leaf_of, np.argsort(-np.bincount(part[leaf_of], areas, len(part))[part], kind="stable"))


def parts_of(shape: Shape, tree: MergeTree, element_of: Ints, count: int | None, model: str) -> Parts:
    """`element_of` has, for each of the shape's faces or points, its element in the tree, or -1."""
    tree = _filled(tree, looked_up(tree.leaf_of, element_of), np.arange(tree.leaf_count))
    return Parts.from_tree(tree, count or natural_count(tree), Source.of(shape), MadeBy("split", model, __version__))


def _filled(tree: MergeTree, leaf_of: Ints, order: Ints) -> MergeTree:
    """The tree of the leaves that hold something, numbered in the order given."""
    leaves = tree.leaf_count
    filled = order[np.bincount(leaf_of[leaf_of >= 0], minlength=leaves)[order] > 0]
    node = np.full(2 * leaves, -1)
    node[filled] = np.arange(len(filled))
    kept: list[int] = []
    for index, pair in enumerate(tree.merges):
        if node[pair].min() < 0:
            node[leaves + index] = node[pair].max()
        else:
            node[leaves + index] = len(filled) + len(kept)
            kept.append(index)
    return MergeTree(node[leaf_of], node[tree.merges[kept]], tree.chances[kept])
