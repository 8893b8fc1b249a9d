"""Scores against the truth: mIoU and accuracy of labellings, and matched mIoU and Rand error of splits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partwise.grammar import Grammar
from partwise.shape import Floats, Ints

_MIN_SCORED_FRACTION = 0.002  # A true part with no more of the area than this does not count in a split's mIoU.


@dataclass(frozen=True)
class LabellingScore:
    """The scores of a set of labelled shapes, all from 0 to 1.

    Attributes:
        miou: the mean of `ious`, as in NGSP.
        accuracy: the fraction of a shape's labelled area that has the right terminal, as a mean over shapes.
        ious: for each label but the root, inner ones too, its intersection over union pooled over all shapes.
            A label that is neither true nor predicted anywhere is left out.
    """

    miou: float
    accuracy: float
    ious: dict[str, float]
    shapes: int


@dataclass(frozen=True)
class SplitScore:
    """The scores of splits, as means over shapes.

    Attributes:
        miou: from 0 to 1, the mean IoU of the true parts, when they are matched one to one with the predicted ones.
        rand_error: the probability that two random points are together in one split and apart in the other.
    """

    miou: float
    rand_error: float
    parts: float
    true_parts: float
    shapes: int


def confusion_matrix(truth: Ints, prediction: Ints, areas: Floats, grammar: Grammar) -> Floats:
    """(T, T + 1) the fraction of one shape's area by true and predicted terminal.

    Where `truth` is -1 nothing is counted. A `prediction` of -1 counts in the last column.
    """
    table = np.zeros((len(grammar.terminals), len(grammar.terminals) + 1))
    known = truth >= 0
    np.add.at(table, (truth[known], prediction[known]), areas[known] / areas.sum())
    return table


def score_labelling(confusions: Sequence[Floats], grammar: Grammar) -> LabellingScore:
    """mIoU and accuracy from shapes' confusion matrices. At least one must have labelled area."""
    scored = [table for table in confusions if table.any()]
    total, covers = np.sum(scored, axis=0), grammar.covers
    intersection = (covers @ total[:, :-1] * covers).sum(axis=1)
    union = covers @ total.sum(axis=1) + covers @ total[:, :-1].sum(axis=0) - intersection
    is_root = covers.all(axis=1) & (grammar.parents == 0) & ~np.isin(grammar.labels, grammar.terminals)
    ious = {grammar.labels[i]: float(intersection[i] / union[i]) for i in np.flatnonzero((union > 0) & ~is_root)}
    accuracy = np.mean([table.trace() / table.sum() for table in scored])
    return LabellingScore(float(np.mean(list(ious.values()))), float(accuracy), ious, len(scored))


def score_splits(overlaps: Sequence[Floats]) -> SplitScore:
    """Score by Hungarian matching, from each shape's (true parts, predicted parts) table of overlap, in any unit."""
    from scipy.optimize import linear_sum_assignment  # Slow to import, and every command loads this module.

    rows: list[list[float]] = []
    for table in (overlap / overlap.sum() for overlap in overlaps):
        true, predicted = table.sum(axis=1), table.sum(axis=0)
        scored = true > min(_MIN_SCORED_FRACTION, true.max() / 2)
        ious = table[scored] / (true[scored, None] + predicted - table[scored])
        matched = ious[linear_sum_assignment(ious, maximize=True)]
        rand_error = max(0, true @ true + predicted @ predicted - 2 * np.square(table).sum())
        rows.append([matched.sum() / len(ious), rand_error, (predicted > 0).sum(), (true > 0).sum()])
    miou, rand_error, parts, true_parts = np.mean(rows, axis=0).tolist()
    return SplitScore(miou, rand_error, parts, true_parts, len(rows))
