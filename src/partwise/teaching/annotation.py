"""One shape that is being labelled. An edit counts only once it is on disk."""

import secrets
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.parts_file import is_corrected
from partwise.geometry.outliers import without_outliers
from partwise.geometry.pieces import row_ids
from partwise.grammar import last_word
from partwise.parts import INVALID, Part, Parts, Source
from partwise.shape import Shape
from partwise.teaching.advice import Advice, SavedAdvice, Suggestion, suggestions
from partwise.teaching.cells import Cells
from partwise.teaching.likeness import lookalikes
from partwise.teaching.marks import Marks
from partwise.teaching.record import Record

_MINORITY = 0.05
"""A first region is divided where the advice gives more than this much of it another label."""


class Annotation:
    """Edits name a region by one of its cells, since regions are numbered afresh after a cut or a join.

    An edit of many regions leaves alone those of the `hidden` cells. `check` is given the labels before and after
    each edit, and may refuse it.

    Attributes:
        suggested: for each region, or None if it is settled or there is no advice.
        identity: differs if the shape is read again, and with it perhaps the cells.
        revision: changes whenever the regions or any label do.
    """

    def __init__(
        self, shape: Shape, record: Record, check: Callable[[set[str], set[str]], None] = lambda before, after: None
    ) -> None:
        shape = without_outliers(shape)
        self.shape, self.record, self._check, found = shape, record, check, record.found
        self.cells = Cells.of(shape, found.part_of if found else None)
        self.identity = secrets.token_hex(8)
        self._is_fresh = not found or found.made_by is not None
        self._advice: Advice | None = SavedAdvice(record.prediction, self.cells) if record.prediction else None
        self._undone: list[Marks] = []
        if not found:
            self._history = [Marks.blank(self.cells.first_region)]
        else:
            parts = tuple(
                Part() if found.made_by else replace(part, primitive=None, joint=None) for part in found.parts
            )
            self._history = [Marks.of(self.cells.given_part, parts)]
        self._suggest()

    @property
    def marks(self) -> Marks:
        return self._history[-1]

    @property
    def can_undo(self) -> bool:
        return len(self._history) > 1

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def advise(self, advice: Advice) -> None:
        """A shape that no one has touched is cut along the borders of the advice too."""
        found = self.record.found
        # No model knows better than the corrections in a prediction that someone has edited.
        if advice is self._advice or (found and is_corrected(found)):
            return
        self._advice = advice
        if self._is_fresh and not self.can_undo:
            self._history, self._undone = [self._divided(Marks.blank(self.cells.first_region), advice)], []
        self._suggest()

    def followers(self, cell: int) -> list[int]:
        """The cell's region, with those of its twins and repeats that have its label or none."""
        region, labels = self._region(cell), self.marks.labels
        alike = np.flatnonzero(lookalikes(self.cells.moments, self.marks.region_of, region))
        return [other for other in alike.tolist() if labels[other] in (None, labels[region])]

    def label(self, cell: int, label: str | None, follow: bool = False, hidden: Sequence[int] = ()) -> None:
        """No label erases, so that nothing is suggested for the region again."""
        regions = self._visible(self.followers(cell), hidden) if follow else [self._region(cell)]
        if label is None:
            self._do(self.marks.declined(regions))
        else:
            self._do(self.marks.labelled(dict.fromkeys(regions, label)))

    def label_rest(self, label: str | None, hidden: Sequence[int] = ()) -> None:
        self._do(self.marks.labelled(dict.fromkeys(self._visible(self.marks.open_regions, hidden), label)))

    def confirm(self, hidden: Sequence[int] = ()) -> None:
        regions = self._visible(self.marks.open_regions, hidden)
        self._do(self.marks.labelled({region: guess.label for region in regions if (guess := self.suggested[region])}))

    def cut(self, cell: int) -> None:
        region = self._region(cell)
        if not (pieces := self.cells.pieces(self.marks.region_of == region)).any():
            raise PartwiseError("this region cannot be cut any finer")
        self._do(self.marks.cut(region, pieces))

    def join(self, cell: int, other: int) -> None:
        self._do(self.marks.joined(self._region(cell), self._region(other)))

    def paint(self, stroke: Sequence[int], label: str | None) -> None:
        start, *_ = map(self._region, stroke)
        self._do(self.marks.painted(np.isin(range(len(self.cells)), stroke), start, label))

    def undo(self) -> None:
        if self.can_undo:
            self._check_labels(self._history[-2])
            self.record.write(self._as_parts(self._history[-2]) if len(self._history) > 2 else None)
            self._undone.append(self._history.pop())
            self._suggest()

    def redo(self) -> None:
        if self.can_redo:
            later = self._undone[:-1]
            self._do(self._undone[-1])
            self._undone = later

    def _region(self, cell: int) -> int:
        if type(cell) is not int or not 0 <= cell < len(self.cells):
            raise PartwiseError(f"{self.shape.name} has no cell {cell!r}")
        return int(self.marks.region_of[cell])

    def _visible(self, regions: Collection[int], hidden: Sequence[int]) -> list[int]:
        return sorted(set(regions) - set(map(self._region, hidden)))

    def _check_labels(self, marks: Marks) -> None:
        self._check(set(filter(None, self.marks.labels)), set(filter(None, marks.labels)))

    def _do(self, marks: Marks) -> None:
        if not marks.is_same(self.marks):
            self._check_labels(marks)
            self.record.write(self._as_parts(marks))
            self._history.append(marks)
            self._undone = []
            self._suggest()

    def _suggest(self) -> None:
        self.suggested: list[Suggestion | None] = [None] * len(self.marks.parts)
        if self._advice:
            guesses = suggestions(self._advice, self.cells, self.marks)
            for region in self.marks.open_regions:
                self.suggested[region] = guesses[region]
        self.revision = secrets.token_hex(8)

    def _divided(self, marks: Marks, advice: Advice) -> Marks:
        label = advice.support(marks).chosen.argmax(axis=1)
        areas = np.zeros((len(marks.parts), len(advice.labels)))
        np.add.at(areas, (marks.region_of, label), self.cells.areas)
        is_chip = areas[marks.region_of, label] < _MINORITY * areas.sum(axis=1)[marks.region_of]
        label = np.where(is_chip, areas.argmax(axis=1)[marks.region_of], label)
        return Marks.blank(row_ids(np.column_stack([marks.region_of, label])))

    def _as_parts(self, marks: Marks) -> Parts:
        """A person's file keeps its merge tree, what it says of the object, and its parts that have no faces.

        Any file keeps the up axis and the unit that were given for the shape.
        """
        found = None if self._is_fresh else self.record.found
        empty = [found.parts[i] for i in np.setdiff1d(range(len(found.parts)), self.cells.given_part)] if found else []
        every = [*marks.parts, *(Part(part.name, part.label) for part in empty if part.name != INVALID)]
        source = Source.of(self.shape)
        if given := self.record.found:
            source = replace(source, up=given.source.up, metres_per_unit=given.source.metres_per_unit)
        parts = Parts.with_invalid(_named(every), self.cells.spread(marks.region_of), source, None)
        return replace(parts, tree=found.tree, recognition=found.recognition) if found else parts


def _named(parts: Sequence[Part]) -> list[Part]:
    """Labelled parts with no name become `leg_1`, `leg_2` and so on."""
    taken, numbers, named = {part.name for part in parts}, Counter[str](), []
    for part in parts:
        while part.label and not part.name:
            numbers[word := last_word(part.label)] += 1
            if (name := f"{word}_{numbers[word]}") not in taken:
                part = replace(part, name=name)
        named.append(part)
    return named
