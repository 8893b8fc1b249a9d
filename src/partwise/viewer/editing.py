"""One shape that is being labelled: its edits and their undo history, its parts file, and suggested labels."""

import secrets
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import coo_array

from partwise.axes import AxisHints
from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.grouping import contingency_table, first_indices, mean_by, row_ids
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
from partwise.shape import Floats, Shape
from partwise.viewer.regions import MIN_AREA_FRACTION, Cells, RegionEdits, is_resolved, symmetric_regions

_CONFIRMED_FRACTION = 0.7  # A model's region is fixed once the user has given this much of it one label.
_MIN_MINORITY_FRACTION = 0.05  # An initial region is divided where more than this has another suggested label.
# The keys of a parts file that survive an edit.
_KEPT_KEYS = {"format", "source", "made_by", "object", "parts", "part_of", "tree"}
_KEPT_PART_KEYS = {"id", "name", "label", "confidence"}
_KEPT_OBJECTS = {"source": Source, "object": Recognition, "tree": MergeTree}


class Suggestion(NamedTuple):
    label: str
    confidence: float
    runner_up: str | None


class CellScores(NamedTuple):
    labels: Sequence[str]
    confidences: Floats  # (C, labels) in the labels suggested for each cell, and 0 for the others
    probabilities: Floats  # (C, labels)


Scorer: TypeAlias = Callable[[RegionEdits], CellScores]
"""A source of suggestions, which is given the labels that are confirmed so far."""


class Annotation:
    """A shape's regions and labels. An edit counts only once it is on disk.

    Edits name a region by one of its cells, since a cut or a join renumbers the regions. An edit of many regions skips
    those of the `hidden` cells. `check` is given the labels before and after each edit, and may refuse it.

    Attributes:
        suggestions: for each region, or None if it is resolved or nothing is suggested.
        identity: differs if the shape is read again, and with it perhaps the cells.
        revision: changes whenever the regions or any label do.
    """

    def __init__(self, shape: Shape, file: "AnnotationFile", check: Callable[[set[str], set[str]], None]) -> None:
        self.shape, self.file, self._check, existing = retract_outliers(shape), file, check, file.existing
        self.cells = Cells.from_shape(self.shape, existing.part_of if existing else None)
        self.identity = secrets.token_hex(8)
        self._user_parts = None if existing and existing.made_by else existing
        self._scorer = prediction_scorer(file.prediction, self.cells) if file.prediction else None
        self._history, self._undone = [RegionEdits.blank(self.cells.initial_region)], list[RegionEdits]()
        if existing:
            parts = (Part() if existing.made_by else replace(p, primitive=None, joint=None) for p in existing.parts)
            self._history = [RegionEdits.compact(self.cells.saved_part, tuple(parts))]
        self._update_suggestions()

    @property
    def regions(self) -> RegionEdits:
        return self._history[-1]

    @property
    def can_undo(self) -> bool:
        return len(self._history) > 1

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def set_scorer(self, scorer: Scorer) -> None:
        """Take suggestions from `scorer`. A shape with no edits is also cut along their boundaries."""
        if scorer is self._scorer or (self.file.existing and is_corrected(self.file.existing)):
            return  # No model knows better than a user's corrections to a prediction.
        self._scorer = scorer
        if not self._user_parts and not self.can_undo:
            self._history, self._undone = [_cut_along_suggestions(self.cells, scorer)], []
        self._update_suggestions()

    def matching_regions(self, cell: int) -> list[int]:
        """The cell's region, with those of its mirror twins and repeats that have its label or none."""
        region, labels = self._region(cell), self.regions.labels
        matches = np.flatnonzero(symmetric_regions(self.cells.moments, self.regions.region_of, region))
        return [match for match in matches.tolist() if labels[match] in (None, labels[region])]

    def label(self, cell: int, label: str | None, with_matches: bool = False, hidden: Sequence[int] = ()) -> None:
        """A label of None erases, so that nothing is suggested for the region again."""
        chosen = self._visible(self.matching_regions(cell), hidden) if with_matches else [self._region(cell)]
        self._commit(self.regions.relabel(dict.fromkeys(chosen, label)) if label else self.regions.erase(chosen))

    def label_rest(self, label: str | None, hidden: Sequence[int] = ()) -> None:
        self._commit(self.regions.relabel(dict.fromkeys(self._visible(self.regions.unresolved, hidden), label)))

    def confirm(self, hidden: Sequence[int] = ()) -> None:
        shown = {region: self.suggestions[region] for region in self._visible(self.regions.unresolved, hidden)}
        self._commit(self.regions.relabel({region: best.label for region, best in shown.items() if best}))

    def cut(self, cell: int) -> None:
        region = self._region(cell)
        if not (pieces := self.cells.split_region(self.regions.region_of == region)).any():
            raise PartwiseError("this region cannot be cut any finer")
        self._commit(self.regions.cut(region, pieces))

    def join(self, first_cell: int, second_cell: int) -> None:
        self._commit(self.regions.join(self._region(first_cell), self._region(second_cell)))

    def paint(self, stroke: Sequence[int], label: str | None) -> None:
        start, *_ = map(self._region, stroke)  # This checks every cell.
        self._commit(self.regions.paint(np.isin(range(len(self.cells)), stroke), start, label))

    def undo(self) -> None:
        if self.can_undo:
            self._save(self._history[-2])
            self._undone.append(self._history.pop())
            self._update_suggestions()

    def redo(self) -> None:
        if self.can_redo:
            self._save(self._undone[-1])
            self._history.append(self._undone.pop())
            self._update_suggestions()

    def _region(self, cell: int) -> int:
        if type(cell) is not int or not 0 <= cell < len(self.cells):
            raise PartwiseError(f"{self.shape.name} has no cell {cell!r}")
        return int(self.regions.region_of[cell])

    def _visible(self, regions: Collection[int], hidden: Sequence[int]) -> list[int]:
        return sorted(set(regions) - set(map(self._region, hidden)))

    def _commit(self, regions: RegionEdits) -> None:
        if regions.parts != self.regions.parts or not np.array_equal(regions.region_of, self.regions.region_of):
            self._save(regions)
            self._history, self._undone = [*self._history, regions], []
            self._update_suggestions()

    def _save(self, regions: RegionEdits) -> None:
        self._check(set(filter(None, self.regions.labels)), set(filter(None, regions.labels)))
        self.file.write(None if regions is self._history[0] else self._as_parts(regions))

    def _update_suggestions(self) -> None:
        count = len(self.regions.parts)
        self.suggestions = suggest_labels(self._scorer, self.cells, self.regions) if self._scorer else [None] * count
        self.revision = secrets.token_hex(8)

    def _as_parts(self, regions: RegionEdits) -> Parts:
        """A user's file keeps its merge tree, its recognition and its empty parts. Any keeps its up axis and unit."""
        parts, kept, source = list(regions.parts), self._user_parts, Source.from_shape(self.shape)
        if kept:
            empty = (kept.parts[index] for index in np.setdiff1d(range(len(kept.parts)), self.cells.saved_part))
            parts += [Part(part.name, part.label) for part in empty if part.name != INVALID_PART]
        if existing := self.file.existing:
            source = replace(source, up=existing.source.up, metres_per_unit=existing.source.metres_per_unit)
        result = Parts.with_invalid([*_number_unnamed(parts)], self.cells.to_elements(regions.region_of), source, None)
        return replace(result, tree=kept.tree, recognition=kept.recognition) if kept else result


def _number_unnamed(parts: Sequence[Part]) -> Iterator[Part]:
    """Name the labelled parts that have no name `leg_1`, `leg_2` and so on."""
    taken, numbers = {part.name for part in parts}, Counter[str]()
    for part in parts:
        while part.label and not part.name:
            numbers[word := label_basename(part.label)] += 1
            if (name := f"{word}_{numbers[word]}") not in taken:
                part = replace(part, name=name)
        yield part


class AnnotationFile:
    """The parts file beside a mesh.

    Attributes:
        existing: what the file held, if that fits the shape.
        prediction: labels to suggest. Once an edit replaces their file, they are kept in `<stem>.parts.prediction`,
            until every region is resolved.
        refusal: why the file may not be replaced.
    """

    def __init__(self, mesh: Path, path: Path, shape: Shape, force: bool) -> None:
        self.path, self._mesh, self._mesh_stamp = path, mesh, _file_stamp(mesh)
        self.existing: Parts | None = None
        self.prediction: Parts | None = None
        self.refusal: str | None = None
        self._original = self._latest = self._on_disk()
        self._backup, self._is_backed_up = path.with_suffix(".prediction"), False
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
                self.existing, predicted = parts, parts if parts.made_by else self._read_backup(shape)
                self.prediction = predicted if predicted and predicted.is_labelled else None
                _check_replaceable(parts, path)
        except PartwiseError as error:
            self.refusal = self.refusal if force else f"{error}. Only --force replaces it"

    @property
    def is_current(self) -> bool:
        """Whether no other program has changed the file, or the mesh."""
        return self._on_disk() == self._latest and _file_stamp(self._mesh) == self._mesh_stamp

    def write(self, parts: Parts | None) -> None:
        """Save the parts or, with None, restore what was there at first."""
        if self.refusal:
            raise PartwiseError(self.refusal)
        to_back_up = self.prediction if _is_unfinished(parts or self.existing) else None
        if to_back_up and not self._is_backed_up:
            write_atomically(self._backup, encode_parts(to_back_up))
        if (data := self._original if parts is None else encode_parts(parts)) is None:
            with prefix_errors(self.path):
                self.path.unlink(missing_ok=True)
        else:
            write_atomically(self.path, data)
        self._latest, self._is_backed_up = data, bool(to_back_up)
        if not to_back_up:
            with suppress(OSError):  # The edit is saved all the same.
                self._backup.unlink()

    def _on_disk(self) -> bytes | None:
        with prefix_errors(self.path):
            if self.path.exists() and not self.path.is_file():
                raise PartwiseError("is not a file")
            return self.path.read_bytes() if self.path.exists() else None

    def _read_backup(self, shape: Shape) -> Parts | None:
        with suppress(PartwiseError, OSError):
            if self._backup.is_file() and not self._backup.is_symlink():
                (parts := read_parts(self._backup)).check_fits(shape)
                return parts
        return None


def _is_unfinished(parts: Parts | None) -> bool:
    """Whether these are a user's parts, and any still needs a label."""
    return bool(parts and not parts.made_by and not all(is_resolved(p) or p.name == INVALID_PART for p in parts.parts))


def _file_stamp(path: Path) -> tuple[int, int]:
    with prefix_errors(path):
        return path.stat().st_size, path.stat().st_mtime_ns


def _check_replaceable(parts: Parts, path: Path) -> None:
    if parts.made_by and parts.made_by.command != "label":
        raise PartwiseError(f"is a result of `{parts.made_by.command}`")
    if is_corrected(parts):
        raise PartwiseError('is a prediction that someone has corrected; delete its "made_by" to confirm all of it')
    document = read_json(path)
    part_keys = {key for part in document["parts"] for key, value in part.items() if value is not None}
    lost = document.keys() - _KEPT_KEYS | part_keys - _KEPT_PART_KEYS
    for key, kind in _KEPT_OBJECTS.items():
        lost |= set(document.get(key) or ()) - {field.name for field in fields(kind)}
    if lost:
        raise PartwiseError(f'has "{min(lost)}", which labelling it here would lose')


class SuggestionModel(NamedTuple):
    model: LabellingModel
    finds_orientation: bool  # One that was trained on this folder takes its shapes to stand as they are saved.

    def labeller(self, shape: Shape) -> ConstrainedLabeller:
        shape = retract_outliers(shape)
        upright = estimate_orientation(shape, self.model, AxisHints()).rotation if self.finds_orientation else np.eye(3)
        return ConstrainedLabeller.of(shape.turned(upright), self.model)

    def uncertainty(self, shape: Shape) -> float:
        """The least-confidence score for active learning, from 0 to 1. Small regions count too, as in training."""
        labeller = self.labeller(shape)
        fractions = labeller.prediction.features.area_fractions
        confidences = labeller.relabel(np.full(len(fractions), -1)).confidences
        return float(np.average(1 - confidences, weights=np.sqrt(fractions)))


def model_scorer(labeller: ConstrainedLabeller, shape: Shape, cells: Cells) -> Scorer:
    """Scores from a model. However the user cuts and joins, it keeps to regions like those that it was trained on."""
    labels, segmentation = labeller.model.grammar.terminals, labeller.prediction.oversegmentation
    terminal_of: dict[str | None, int] = {label: index for index, label in enumerate(labels)}
    weights = element_weights(shape)[valid := cells.cell_of >= 0]
    entries = weights / weights.sum() + MIN_AREA_FRACTION, (cells.cell_of[valid], segmentation.region_of[valid])
    overlap = coo_array(entries, shape=(len(cells), len(segmentation.regions))).tocsr()  # A region may have no face.

    def score(regions: RegionEdits) -> CellScores:
        confirmed = np.array([terminal_of.get(label, -1) for label in regions.labels])[regions.region_of]
        areas = overlap.T @ (confirmed[:, None] == np.arange(len(labels)))
        fixed = np.where(areas.max(axis=1) > _CONFIRMED_FRACTION * overlap.sum(axis=0), areas.argmax(axis=1), -1)
        terminals, confidences, probabilities = labeller.relabel(fixed)
        of_regions = np.eye(len(labels))[terminals] * confidences[:, None], probabilities
        return CellScores(labels, *(overlap @ scores / overlap.sum(axis=1)[:, None] for scores in of_regions))

    return score


def prediction_scorer(predicted: Parts, cells: Cells) -> Scorer:
    """Scores from a saved prediction, which no correction changes."""
    labels, valid = sorted({part.label for part in predicted.parts if part.label}), cells.cell_of >= 0
    of_parts = [[(part.label == label) * (part.confidence or 1.0) for label in labels] for part in predicted.parts]
    of_cells = np.array(of_parts)[predicted.part_of[valid][first_indices(cells.cell_of[valid])]]
    return lambda regions: CellScores(labels, of_cells, of_cells)


def suggest_labels(scorer: Scorer, cells: Cells, regions: RegionEdits) -> list[Suggestion | None]:
    """An area-weighted vote in each unresolved region. One that straddles two labels is less confident for it."""
    (labels, *of_cells), count = scorer(regions), len(regions.parts)
    confidences, probabilities = (mean_by(regions.region_of, scores, cells.areas, count) for scores in of_cells)
    suggestions: list[Suggestion | None] = [None] * count
    for region in regions.unresolved:
        if confidences[region].any():
            best, others = int(confidences[region].argmax()), confidences[region] + probabilities[region]
            others[best] = 0
            runner_up = labels[int(others.argmax())] if others.any() else None
            suggestions[region] = Suggestion(labels[best], float(confidences[region, best]), runner_up)
    return suggestions


def _cut_along_suggestions(cells: Cells, scorer: Scorer) -> RegionEdits:
    """The initial regions, divided by suggested label, but with no slivers."""
    regions = RegionEdits.blank(cells.initial_region)
    confidences, region_of = scorer(regions).confidences, regions.region_of
    label = confidences.argmax(axis=1)
    areas = contingency_table(region_of, label, cells.areas, (len(regions.parts), confidences.shape[1]))
    is_sliver = areas[region_of, label] < _MIN_MINORITY_FRACTION * areas.sum(axis=1)[region_of]
    label = np.where(is_sliver, areas.argmax(axis=1)[region_of], label)
    return RegionEdits.blank(row_ids(np.column_stack([region_of, label])))
