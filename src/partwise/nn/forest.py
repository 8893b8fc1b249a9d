"""Extremely randomised trees as plain arrays, so that they are stored without pickles and run without scikit-learn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from partwise.shape import Floats, Ints


@dataclass(frozen=True, eq=False)
class Forest:
    """Each array is (trees, nodes), and node 0 is the root.

    A row goes to `left` if its `feature` is at most `threshold`, and otherwise to `left + 1`.
    A leaf has `left` 0, and its class in `feature`.
    """

    feature: Ints
    threshold: Floats
    left: Ints

    KEYS: ClassVar[Mapping[str, str]] = {"feature": "feature", "threshold": "threshold", "left": "left"}

    @classmethod
    def fit(cls, rows: Floats, classes: Ints, weights: Floats, trees: int, leaves: int, seed: int) -> Self:
        """Grow `trees` trees of at most `leaves` leaves on (n, features) rows, with their (n,) classes and weights."""
        from sklearn.ensemble import ExtraTreesClassifier  # Slow to import, and only learning needs it.

        # A bound on the leaves makes scikit-learn grow best first, which numbers siblings one after the other.
        grown = ExtraTreesClassifier(
            trees, max_features=0.15, min_samples_leaf=2, max_leaf_nodes=leaves, random_state=seed
        ).fit(rows, classes, weights)
        size = trees, 2 * leaves
        forest = cls(np.zeros(size, np.int16), np.zeros(size, np.float16), np.zeros(size, np.int16))
        for index, tree in enumerate(estimator.tree_ for estimator in grown.estimators_):
            nodes, is_leaf = np.s_[index, : tree.node_count], tree.children_left < 0
            forest.feature[nodes] = np.where(is_leaf, grown.classes_[tree.value[:, 0].argmax(axis=1)], tree.feature)
            forest.threshold[nodes] = tree.threshold
            forest.left[nodes] = np.where(is_leaf, 0, tree.children_left)
        return forest

    @classmethod
    def concatenate(cls, forests: Sequence[Self]) -> Self:
        """All the trees of forests that were grown with one bound on their leaves."""
        return cls(*(np.concatenate([getattr(f, name) for f in forests]) for name in cls.KEYS))

    def check(self, features: int, classes: int) -> None:
        """Raise ValueError unless every walk from a root ends at a leaf, so that a damaged file cannot hang a walk."""
        nodes, is_leaf = self.left.shape[1], self.left == 0
        leads_down = (self.left > np.arange(nodes)) & (self.left < nodes - 1)
        in_range = (self.feature >= 0) & (self.feature < np.where(is_leaf, classes, features))
        if self.threshold.shape != self.left.shape or not ((is_leaf | leads_down) & in_range).all():
            raise ValueError("these arrays are not a forest")

    def predict_proba(self, rows: Floats, class_count: int) -> Floats:
        """(n, features) to (n, class_count): the fraction of the trees that vote for each class."""
        trees, nodes = self.left.shape
        feature, threshold, left = self.feature.ravel(), self.threshold.ravel(), self.left.ravel()
        row, root = np.repeat(np.arange(len(rows)), trees), np.tile(np.arange(trees) * nodes, len(rows))
        at = root.copy()
        moving = np.flatnonzero(left[at])
        while moving.size:
            here = at[moving]
            at[moving] = root[moving] + left[here] + (rows[row[moving], feature[here]] > threshold[here])
            moving = moving[left[at[moving]] > 0]
        counts = np.bincount(row * class_count + feature[at], minlength=len(rows) * class_count)
        return counts.reshape(len(rows), class_count) / trees
