"""The labels that are suggested for a shape's regions: a model's, or those of a prediction that lay beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import coo_array, csr_array

from partwise.axes import Hints
from partwise.geometry.grouping import mean_by
from partwise.geometry.outliers import without_outliers
from partwise.geometry.triangles import element_weights
from partwise.naming.constraints import Impression
from partwise.naming.labelling import sight_as
from partwise.naming.model import NamingModel
from partwise.parts import Parts
from partwise.shape import Floats, Ints, Shape
from partwise.teaching.cells import Cells
from partwise.teaching.marks import Marks

_SETTLED = 0.7
"""One of the model's own regions is known once the person has given this much of it one label."""


class Suggestion(NamedTuple):
    label: str
    confidence: float
    runner_up: str | None


class Support(NamedTuple):
    """Each is (C, labels). `chosen` is the confidence in a cell's suggested labels, and 0 for the others."""

    chosen: Floats
    chances: Floats


class Advice(Protocol):
    @property
    def labels(self) -> Sequence[str]: ...

    def support(self, marks: Marks) -> Support: ...


def suggestions(advice: Advice, cells: Cells, marks: Marks) -> list[Suggestion | None]:
    """For each region. One that straddles two suggested labels is less sure for it."""

    def suggestion(chosen: Floats, chances: Floats) -> Suggestion:
        best, others = int(chosen.argmax()), chosen + chances
        others[best] = 0
        runner_up = advice.labels[int(others.argmax())] if others.any() else None
        return Suggestion(advice.labels[best], float(chosen[best]), runner_up)

    by_region = (mean_by(marks.region_of, own, cells.areas, len(marks.parts)) for own in advice.support(marks))
    return [suggestion(chosen, chances) if chosen.any() else None for chosen, chances in zip(*by_region, strict=True)]


@dataclass(frozen=True, eq=False)
class Adviser:
    """A model that was learnt from this folder takes its shapes to stand as they are saved."""

    model: NamingModel
    finds_pose: bool

    def impression(self, shape: Shape) -> Impression:
        shape = without_outliers(shape)
        pose = sight_as(shape, self.model, Hints()).pose if self.finds_pose else np.eye(3)
        return Impression.of(shape.turned(pose), self.model)

    def doubt(self, shape: Shape) -> float:
        """From 0 to 1: how much there is to learn from a shape. Small regions count too, as they do in training."""
        impression = self.impression(shape)
        shares = impression.reading.description.shares
        confidences = impression.labelling(np.full(len(shares), -1)).confidences
        return float(np.average(1 - confidences, weights=np.sqrt(shares)))


class ModelAdvice:
    """The model keeps to regions of its own, like those that it learnt from, however the person cuts and joins."""

    def __init__(self, impression: Impression, shape: Shape, cells: Cells) -> None:
        self.labels = impression.model.grammar.terminals
        self._impression = impression
        placed = cells.cell_of >= 0
        weights = element_weights(shape)[placed]
        where = cells.cell_of[placed], impression.reading.cutting.region_of[placed]
        size = len(cells), len(impression.reading.cutting.regions)  # A region may own no face.
        self._overlap: csr_array = coo_array((weights / weights.sum() + 1e-15, where), shape=size).tocsr()

    def support(self, marks: Marks) -> Support:
        terminals, confidences, chances = self._impression.labelling(self._known(marks))
        chosen = np.eye(len(self.labels))[terminals] * confidences[:, None]
        return Support._make(self._overlap @ own / self._overlap.sum(axis=1)[:, None] for own in (chosen, chances))

    def _known(self, marks: Marks) -> Ints:
        terminal_of = {label: index for index, label in enumerate(self.labels)}
        confirmed = np.array([terminal_of.get(label or "", -1) for label in marks.labels])[marks.region_of]
        areas = self._overlap.T @ (confirmed[:, None] == np.arange(len(self.labels)))
        return np.where(areas.max(axis=1) > _SETTLED * self._overlap.sum(axis=0), areas.argmax(axis=1), -1)


class SavedAdvice:
    """A prediction's labels, which no correction changes."""

    def __init__(self, predicted: Parts, cells: Cells) -> None:
        self.labels = sorted({part.label for part in predicted.parts if part.label})
        of_parts = [[(part.label == own) * (part.confidence or 1.0) for own in self.labels] for part in predicted.parts]
        placed = np.flatnonzero(cells.cell_of >= 0)
        an_element = placed[np.unique(cells.cell_of[placed], return_index=True)[1]]
        self._chosen = np.array(of_parts)[predicted.part_of[an_element]]

    def support(self, marks: Marks) -> Support:
        return Support(self._chosen, self._chosen)
