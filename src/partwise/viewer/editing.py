"""The labels that are suggested for a shape's regions: a model's, or those of a prediction that lay beside it."""

import secrets
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import coo_array, csr_array

from partwise.axes import AxisHints
from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.grouping import mean_by, row_ids
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.triangles import element_weights
from partwise.grammar import label_basename
from partwise.io.datasets import parts_belong_to
from partwise.io.parsing import read_json
from partwise.io.parts_file import encode_parts, is_corrected, read_parts
from partwise.io.writing import check_writable, write_atomically
from partwise.labelling.inference import ConstrainedLabeller, estimate_orientation
from partwise.labelling.model import LabellingModel
from partwise.parts import INVALID_PART, MergeTree, Part, Parts, Recognition, Source
from partwise.shape import Floats, Ints, Shape
from partwise.viewer.regions import Cells, RegionLabels, is_resolved, symmetric_regions

_CONFIRMED_FRACTION = 0.7
"""One of the model's own regions is known once the person has given this much of it one label."""


class Suggestion(NamedTuple):
    label: str
    confidence: float
    runner_up: str | None


class CellScores(NamedTuple):
    """Each is (C, labels). `chosen` is the confidence in a cell's suggested labels, and 0 for the others."""

    chosen: Floats
    probabilities: Floats


class SuggestionSource(Protocol):
    @property
    def labels(self) -> Sequence[str]: ...

    def support(self, marks: RegionLabels) -> CellScores: ...


def suggest_labels(advice: SuggestionSource, cells: Cells, marks: RegionLabels) -> list[Suggestion | None]:
    """For each region. One that straddles two suggested labels is less sure for it."""

    def suggestion(chosen: Floats, chances: Floats) -> Suggestion:
        best, others = int(chosen.argmax()), chosen + chances
        others[best] = 0
        runner_up = advice.labels[int(others.argmax())] if others.any() else None
        return Suggestion(advice.labels[best], float(chosen[best]), runner_up)

    by_region = (mean_by(marks.region_of, own, cells.areas, len(marks.parts)) for own in advice.support(marks))
    return [suggestion(chosen, chances) if chosen.any() else None for chosen, chances in zip(*by_region, strict=True)]


@dataclass(frozen=True, eq=False)
class SuggestionModel:
    """A model that was learnt from this folder takes its shapes to stand as they are saved."""

    model: LabellingModel
    finds_orientation: bool

    def impression(self, shape: Shape) -> ConstrainedLabeller:
        shape = retract_outliers(shape)
        pose = estimate_orientation(shape, self.model, AxisHints()).rotation if self.finds_orientation else np.eye(3)
        return ConstrainedLabeller.of(shape.turned(pose), self.model)

    def uncertainty(self, shape: Shape) -> float:
        """From 0 to 1: how much there is to learn from a shape. Small regions count too, as they do in training."""
        impression = self.impression(shape)
        shares = impression.prediction.features.area_fractions
        confidences = impression.relabel(np.full(len(shares), -1)).confidences
        return float(np.average(1 - confidences, weights=np.sqrt(shares)))


class ModelSuggestions:
    """The model keeps to regions of its own, like those that it learnt from, however the person cuts and joins."""

    def __init__(self, impression: ConstrainedLabeller, shape: Shape, cells: Cells) -> None:
        self.labels = impression.model.grammar.terminals
        self._impression = impression
        placed = cells.cell_of >= 0
        weights = element_weights(shape)[placed]
        where = cells.cell_of[placed], impression.prediction.oversegmentation.region_of[placed]
        size = len(cells), len(impression.prediction.oversegmentation.regions)  # A region may own no face.
        self._overlap: csr_array = coo_array((weights / weights.sum() + 1e-15, where), shape=size).tocsr()

    def support(self, marks: RegionLabels) -> CellScores:
        terminals, confidences, chances = self._impression.relabel(self._known(marks))
        chosen = np.eye(len(self.labels))[terminals] * confidences[:, None]
        return CellScores._make(self._overlap @ own / self._overlap.sum(axis=1)[:, None] for own in (chosen, chances))

    def _known(self, marks: RegionLabels) -> Ints:
        terminal_of = {label: index for index, label in enumerate(self.labels)}
        confirmed = np.array([terminal_of.get(label or "", -1) for label in marks.labels])[marks.region_of]
        areas = self._overlap.T @ (confirmed[:, None] == np.arange(len(self.labels)))
        return np.where(areas.max(axis=1) > _CONFIRMED_FRACTION * self._overlap.sum(axis=0), areas.argmax(axis=1), -1)


class SavedSuggestions:
    """A prediction's labels, which no correction changes."""

    def __init__(self, predicted: Parts, cells: Cells) -> None:
        self.labels = sorted({part.label for part in predicted.parts if part.label})
        of_parts = [[(part.label == own) * (part.confidence or 1.0) for own in self.labels] for part in predicted.parts]
        placed = np.flatnonzero(cells.cell_of >= 0)
        an_element = placed[np.unique(cells.cell_of[placed], return_index=True)[1]]
        self._chosen = np.array(of_parts)[predicted.part_of[an_element]]

    def support(self, marks: RegionLabels) -> CellScores:
        return CellScores(self._chosen, self._chosen)


# MERGED: The parts file beside a mesh: what it holds, whether it may be replaced, and saving each edit to it.

_KEPT_KEYS = {"format", "source", "made_by", "object", "parts", "part_of", "tree"}
_KEPT_PART_KEYS = {"id", "name", "label", "confidence"}
_KEPT_OBJECTS = {"source": Source, "object": Recognition, "tree": MergeTree}


class AnnotationFile:
    """`found` is what the file held, if that fits the shape. `refusal` says why the file may not be replaced.

    `prediction` has labels to suggest. When the first edit replaces its file, it moves to `<stem>.parts.prediction`,
    until every region is settled.
    """

    def __init__(self, mesh: Path, path: Path, shape: Shape, force: bool) -> None:
        self.path, self._mesh, self._mesh_stamp = path, mesh, _file_stamp(mesh)
        self.found: Parts | None = None
        self.prediction: Parts | None = None
        self.refusal: str | None = None
        self._original = self._latest = self._on_disk()
        self._backup = path.with_suffix(".prediction")
        self._is_backed_up = False
        try:
            check_writable(path)
        except PartwiseError as error:
            self.refusal = str(error)
        if self._original is None:
            return
        try:
            parts = read_parts(path)
            with prefix_errors(path):
                if not parts_belong_to(parts, mesh):
                    self.refusal = f"{path}: is for {parts.source.name}; give {mesh.name} a stem of its own"
                    return
                parts.check_fits(shape)
                self.found, predicted = parts, parts if parts.made_by else _read_backup(self._backup, shape)
                self.prediction = predicted if predicted and predicted.is_labelled else None
                _check_replaceable(parts, path)
        except PartwiseError as error:
            self.refusal = self.refusal if force else f"{error}. Only --force replaces it"

    @property
    def is_current(self) -> bool:
        """Whether no other program has changed the file, or the mesh."""
        return self._on_disk() == self._latest and _file_stamp(self._mesh) == self._mesh_stamp

    def write(self, parts: Parts | None) -> None:
        """With None, put back what was there at first."""
        if self.refusal:
            raise PartwiseError(self.refusal)
        needed = self.prediction if _is_unfinished(parts or self.found) else None
        if needed and not self._is_backed_up:
            write_atomically(self._backup, encode_parts(needed))
        data = self._original if parts is None else encode_parts(parts)
        if data is None:
            with prefix_errors(self.path):
                self.path.unlink(missing_ok=True)
        else:
            write_atomically(self.path, data)
        self._latest, self._is_backed_up = data, bool(needed)
        if not needed:
            with suppress(OSError):  # The edit is saved all the same.
                self._backup.unlink()

    def _on_disk(self) -> bytes | None:
        with prefix_errors(self.path):
            if self.path.exists() and not self.path.is_file():
                raise PartwiseError("is not a file")
            return self.path.read_bytes() if self.path.exists() else None


def _is_unfinished(parts: Parts | None) -> bool:
    """Whether these are a person's parts, and some still need a label."""
    return bool(parts and not parts.made_by and not all(is_resolved(p) or p.name == INVALID_PART for p in parts.parts))


def _read_backup(path: Path, shape: Shape) -> Parts | None:
    with suppress(PartwiseError, OSError):
        if path.is_file() and not path.is_symlink():
            (parts := read_parts(path)).check_fits(shape)
            return parts
    return None


def _file_stamp(path: Path) -> tuple[int, int]:
    with prefix_errors(path):
        return path.stat().st_size, path.stat().st_mtime_ns


def _check_replaceable(parts: Parts, path: Path) -> None:
    if parts.made_by and parts.made_by.command != "label":
        raise PartwiseError(f"is a result of `{parts.made_by.command}`")
    if is_corrected(parts):
        raise PartwiseError('is a prediction that someone has corrected; delete its "made_by" to confirm all of it')
    document = read_json(path)
    of_parts = {key for part in document["parts"] for key, value in part.items() if value is not None}
    lost = document.keys() - _KEPT_KEYS | of_parts - _KEPT_PART_KEYS
    for key, kind in _KEPT_OBJECTS.items():
        lost |= set(document.get(key) or ()) - {field.name for field in fields(kind)}
    if lost:
        raise PartwiseError(f'has "{min(lost)}", which labelling it here would lose')


# MERGED: One shape that is being labelled. An edit counts only once it is on disk.

_MIN_MINORITY_FRACTION = 0.05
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
        self,
        shape: Shape,
        record: AnnotationFile,
        check: Callable[[set[str], set[str]], None] = lambda before, after: None,
    ) -> None:
        shape = retract_outliers(shape)
        self.shape, self.file, self._check, found = shape, record, check, record.found
        self.cells = Cells.of(shape, found.part_of if found else None)
        self.identity = secrets.token_hex(8)
        self._is_fresh = not found or found.made_by is not None
        self._advice: SuggestionSource | None = (
            SavedSuggestions(record.prediction, self.cells) if record.prediction else None
        )
        self._undone: list[RegionLabels] = []
        if not found:
            self._history = [RegionLabels.blank(self.cells.initial_region)]
        else:
            parts = tuple(
                Part() if found.made_by else replace(part, primitive=None, joint=None) for part in found.parts
            )
            self._history = [RegionLabels.of(self.cells.given_part, parts)]
        self._suggest()

    @property
    def region_labels(self) -> RegionLabels:
        return self._history[-1]

    @property
    def can_undo(self) -> bool:
        return len(self._history) > 1

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def set_suggestions(self, advice: SuggestionSource) -> None:
        """A shape that no one has touched is cut along the borders of the advice too."""
        found = self.file.found
        # No model knows better than the corrections in a prediction that someone has edited.
        if advice is self._advice or (found and is_corrected(found)):
            return
        self._advice = advice
        if self._is_fresh and not self.can_undo:
            self._history, self._undone = [self._divided(RegionLabels.blank(self.cells.initial_region), advice)], []
        self._suggest()

    def matching_regions(self, cell: int) -> list[int]:
        """The cell's region, with those of its twins and repeats that have its label or none."""
        region, labels = self._region(cell), self.region_labels.labels
        alike = np.flatnonzero(symmetric_regions(self.cells.moments, self.region_labels.region_of, region))
        return [other for other in alike.tolist() if labels[other] in (None, labels[region])]

    def label(self, cell: int, label: str | None, follow: bool = False, hidden: Sequence[int] = ()) -> None:
        """No label erases, so that nothing is suggested for the region again."""
        regions = self._visible(self.matching_regions(cell), hidden) if follow else [self._region(cell)]
        if label is None:
            self._do(self.region_labels.declined(regions))
        else:
            self._do(self.region_labels.labelled(dict.fromkeys(regions, label)))

    def label_rest(self, label: str | None, hidden: Sequence[int] = ()) -> None:
        self._do(
            self.region_labels.labelled(
                dict.fromkeys(self._visible(self.region_labels.unresolved_regions, hidden), label)
            )
        )

    def confirm(self, hidden: Sequence[int] = ()) -> None:
        regions = self._visible(self.region_labels.unresolved_regions, hidden)
        self._do(
            self.region_labels.labelled(
                {region: guess.label for region in regions if (guess := self.suggested[region])}
            )
        )

    def cut(self, cell: int) -> None:
        region = self._region(cell)
        if not (pieces := self.cells.split_region(self.region_labels.region_of == region)).any():
            raise PartwiseError("this region cannot be cut any finer")
        self._do(self.region_labels.cut(region, pieces))

    def join(self, cell: int, other: int) -> None:
        self._do(self.region_labels.joined(self._region(cell), self._region(other)))

    def paint(self, stroke: Sequence[int], label: str | None) -> None:
        start, *_ = map(self._region, stroke)
        self._do(self.region_labels.painted(np.isin(range(len(self.cells)), stroke), start, label))

    def undo(self) -> None:
        if self.can_undo:
            self._check_labels(self._history[-2])
            self.file.write(self._as_parts(self._history[-2]) if len(self._history) > 2 else None)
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
        return int(self.region_labels.region_of[cell])

    def _visible(self, regions: Collection[int], hidden: Sequence[int]) -> list[int]:
        return sorted(set(regions) - set(map(self._region, hidden)))

    def _check_labels(self, marks: RegionLabels) -> None:
        self._check(set(filter(None, self.region_labels.labels)), set(filter(None, marks.labels)))

    def _do(self, marks: RegionLabels) -> None:
        if not marks.is_same(self.region_labels):
            self._check_labels(marks)
            self.file.write(self._as_parts(marks))
            self._history.append(marks)
            self._undone = []
            self._suggest()

    def _suggest(self) -> None:
        self.suggested: list[Suggestion | None] = [None] * len(self.region_labels.parts)
        if self._advice:
            guesses = suggest_labels(self._advice, self.cells, self.region_labels)
            for region in self.region_labels.unresolved_regions:
                self.suggested[region] = guesses[region]
        self.revision = secrets.token_hex(8)

    def _divided(self, marks: RegionLabels, advice: SuggestionSource) -> RegionLabels:
        label = advice.support(marks).chosen.argmax(axis=1)
        areas = np.zeros((len(marks.parts), len(advice.labels)))
        np.add.at(areas, (marks.region_of, label), self.cells.areas)
        is_chip = areas[marks.region_of, label] < _MIN_MINORITY_FRACTION * areas.sum(axis=1)[marks.region_of]
        label = np.where(is_chip, areas.argmax(axis=1)[marks.region_of], label)
        return RegionLabels.blank(row_ids(np.column_stack([marks.region_of, label])))

    def _as_parts(self, marks: RegionLabels) -> Parts:
        """A person's file keeps its merge tree, what it says of the object, and its parts that have no faces.

        Any file keeps the up axis and the unit that were given for the shape.
        """
        found = None if self._is_fresh else self.file.found
        empty = [found.parts[i] for i in np.setdiff1d(range(len(found.parts)), self.cells.given_part)] if found else []
        every = [*marks.parts, *(Part(part.name, part.label) for part in empty if part.name != INVALID_PART)]
        source = Source.from_shape(self.shape)
        if given := self.file.found:
            source = replace(source, up=given.source.up, metres_per_unit=given.source.metres_per_unit)
        parts = Parts.with_invalid(_number_unnamed_parts(every), self.cells.to_elements(marks.region_of), source, None)
        return replace(parts, tree=found.tree, recognition=found.recognition) if found else parts


def _number_unnamed_parts(parts: Sequence[Part]) -> list[Part]:
    """Labelled parts with no name become `leg_1`, `leg_2` and so on."""
    taken, numbers, named = {part.name for part in parts}, Counter[str](), []
    for part in parts:
        while part.label and not part.name:
            numbers[word := label_basename(part.label)] += 1
            if (name := f"{word}_{numbers[word]}") not in taken:
                part = replace(part, name=name)
        named.append(part)
    return named
