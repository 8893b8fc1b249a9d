"""An annotation session on a folder: its shapes' statuses, its labels, and active learning in a child process."""

import os
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, get_args

from partwise.api.output_files import check_model_output
from partwise.axes import AxisHints
from partwise.errors import OnSkip, PartwiseError, prefix_errors
from partwise.grammar import Grammar, match_spelling, path_prefixes
from partwise.io.datasets import find_shape_files, parts_belong_to
from partwise.io.loading import read_shape
from partwise.io.parts_file import parts_path_for, read_parts
from partwise.io.read_options import ReadOptions, current_read_options
from partwise.io.side_files import restrict_side_files
from partwise.io.writing import write_atomically
from partwise.labelling.model import LabellingModel, encode_labelling_model, read_labelling_model
from partwise.parallel.processes import ProcessExecutor
from partwise.parts import INVALID_PART, Example, Part
from partwise.shape import Shape
from partwise.viewer.editing import Annotation, AnnotationFile, Scorer, SuggestionModel, model_scorer
from partwise.viewer.regions import is_resolved

_MODEL_FILE_NAME = "annotated.model"
_MAX_SHAPES, _MAX_LABEL_LENGTH = 5000, 200
_CACHED_SHAPES = 6  # They stay in memory, with their undo histories.
_TRAINER_NICENESS = 15
_STAGE_PROGRESS = {"examples": (0.0, 0.1), "guide": (0.1, 0.6), "likelihoods": (0.6, 0.9), "pose": (0.9, 1.0)}
"""Roughly when each stage of training starts and ends."""

_ShapeStatus: TypeAlias = Literal["new", "started", "done", "read only", "unreadable"]


@dataclass
class ShapeEntry:
    mesh: Path
    status: _ShapeStatus = "new"
    labels: frozenset[str] = frozenset()  # those that are confirmed
    uncertainty: float | None = None  # the model's, once it has ranked the shape
    saved_at: float = 0


@dataclass(frozen=True)
class AnnotationFolder:
    """Gives every path of `annotate`, and none outside the folder. Any thread or process reads with its options."""

    path: Path
    read_options: ReadOptions = field(default_factory=current_read_options)

    @property
    def name(self) -> str:
        return self.path.resolve().name or "learnt"

    @property
    def model_path(self) -> Path:
        return self._inside(self.path / _MODEL_FILE_NAME)

    def parts_path(self, mesh: Path) -> Path:
        return self._inside(parts_path_for(mesh))

    def read(self, mesh: Path) -> Shape:
        with self.read_options.activate(), restrict_side_files(self.path):
            return read_shape(self._inside(mesh))

    def _inside(self, path: Path) -> Path:
        if not Path(os.path.realpath(path)).is_relative_to(self.path.resolve()):
            raise PartwiseError(f"{path}: is a link that leads out of the folder; copy the file in")
        return path


class _TrainingJob(NamedTuple):
    meshes: Sequence[Path]  # with a user's parts files beside them
    grammar: Grammar | None
    effort: float


_Event: TypeAlias = float | str | SuggestionModel | tuple[int, float | PartwiseError] | PartwiseError
"""From the trainer: its progress, a note, the new model, a shape's index and uncertainty or error, or why it failed."""
_Listener: TypeAlias = Callable[[_Event], None]
_ModelOrJob: TypeAlias = _TrainingJob | SuggestionModel


class AnnotationSession:
    """The state behind the page. It is safe to use from several threads.

    `passed_over` is given the path and the reason of each file or folder that is not listed, or that fails to open.

    Attributes:
        labels: an ordered set that only grows, so that a label keeps its position and its colour.
        model_version: counts the models that it has had.
        training_progress, training_notes: the fraction that is done or None when idle, and what was skipped or failed.
    """

    def __init__(
        self,
        path: Path,
        grammar: Grammar | None,
        model: LabellingModel | None,
        effort: float,
        force: bool,
        passed_over: OnSkip = lambda path, reason: None,
    ) -> None:
        with prefix_errors(path):
            if path.stat() and not path.is_dir():
                raise PartwiseError("is not a folder; give the folder that holds the shapes")
        self.folder, self.grammar, self._effort, self._force = AnnotationFolder(path), grammar, effort, force
        self._passed_over, self.model_version = passed_over, 0
        self.entries = [ShapeEntry(mesh) for mesh in find_shape_files(path, self._pass_over)]
        if len(self.entries) > _MAX_SHAPES:
            advice = "put those to label in a folder of their own"
            raise PartwiseError(f"{path}: holds over {_MAX_SHAPES:,} shapes; {advice}")
        self.training_progress: float | None = None
        self.training_notes: list[str] = []
        self.suggestion_model = SuggestionModel(model, True) if model else self._read_saved_model()
        if grammar and self.suggestion_model:
            with prefix_errors(f"the model {self.suggestion_model.model.card.name!r}"):
                grammar.terminal_indices(self.suggestion_model.model.grammar.terminals)
        self.labels = dict.fromkeys(grammar.terminals if grammar else ())
        for entry in self.entries:
            self._read_status(entry)
        self.labels = dict.fromkeys(self.labels if grammar else sorted(self.labels))

        self._lock, self._trainer_lock, self._cache = threading.RLock(), threading.Lock(), _ShapeCache(self._read)
        self._trainer: BackgroundTrainer | None = None
        if self.suggestion_model:
            self._handle_event(self.suggestion_model)
            self._start_trainer(self.suggestion_model)

    def close(self) -> None:
        with self._trainer_lock:
            if self._trainer:
                self._trainer.stop()
        with self._lock:  # An edit that is being saved gets to its end.
            self._cache.threads.shutdown(wait=False, cancel_futures=True)

    def queue(self) -> list[int]:
        """Every shape, in the order to label them: the new ones first, by uncertainty sampling."""

        def rank(index: int) -> tuple[int, float]:
            entry = self.entries[index]
            return get_args(_ShapeStatus).index(entry.status), -(entry.uncertainty or 0) * (entry.status == "new")

        return sorted(range(len(self.entries)), key=rank)

    def resume_index(self) -> int:
        """The shape that was saved last if it is not finished, and else the next."""
        latest = max(range(len(self.entries)), key=lambda index: self.entries[index].saved_at)
        return latest if self.entries[latest].status == "started" else self.queue()[0]

    def open(self, index: int) -> Annotation:
        """A shape with the latest model's suggestions. The next shape is prefetched."""
        try:
            with self._lock:
                cached = self._cache.fetch(index, self.suggestion_model)
            annotation, scorer = cached.annotation.result(), cached.scorer and cached.scorer.result()
        except PartwiseError as error:
            self._mark_unreadable(self.entries[index], error)
            raise
        with self._lock:
            if scorer:
                annotation.set_scorer(scorer)
            self._update_status(self.entries[index], annotation.regions.parts)
            if annotation.file.refusal:
                self.entries[index].status = "read only"
            self._add_labels(suggestion.label for suggestion in annotation.suggestions if suggestion)
            if upcoming := [queued for queued in self.queue() if queued != index]:
                self._cache.fetch(upcoming[0], self.suggestion_model)
        return annotation

    def ready_model_version(self, index: int) -> int | None:
        """`model_version`, once that model has scored a shape, so that opening it again takes no time."""
        with self._lock:
            scorer = self._cache.fetch(index, self.suggestion_model).scorer
            return self.model_version if scorer and scorer.done() else None

    @contextmanager
    def editing(self, index: int, revision: str) -> Iterator[Annotation]:
        """Lock a shape for an edit, with optimistic concurrency: only the `revision` that the user sees may change."""
        with self._lock:  # Or a file that is being saved would look like another program's.
            cached = self._cache.fetch(index, None)
        annotation = cached.annotation.result()
        with self._lock:
            if revision != annotation.revision:
                raise PartwiseError("this shape changed in another tab or program; here it is as it now stands")
            yield annotation
            if revision != annotation.revision:
                self._update_status(self.entries[index], annotation.regions.parts)

    def resolve_label(self, typed: str) -> str:
        """The label that a user means, as the folder or the grammar spells it."""
        if not isinstance(typed, str) or len(typed) > _MAX_LABEL_LENGTH:
            raise PartwiseError(f"a label must be text of at most {_MAX_LABEL_LENGTH} characters")
        if typed in (in_use := frozenset[str]().union(*(entry.labels for entry in self.entries))):
            return typed
        label = match_spelling([*self.labels], " ".join(typed.split()))
        if not label or any(c < " " or "\ud800" <= c <= "\udfff" or c in "\x7f\ufffd" for c in label):
            raise PartwiseError("a label needs a word, such as leg or base/leg, and no control characters")
        label = self.grammar.find(label) if self.grammar else label
        if label not in in_use:
            _check_not_nested(label, in_use)
        return label

    def add_label(self, typed: str) -> str:
        with self._lock:
            self._add_labels([label := self.resolve_label(typed)])
        return label

    def train(self) -> None:
        """Start to train on all that is confirmed, unless that is going on."""
        with self._lock:
            if self.training_progress is not None:
                return
            if not (meshes := [entry.mesh for entry in self.entries if entry.labels]):
                raise PartwiseError("there is nothing to learn from yet; label a few shapes first")
            check_model_output(self.folder.model_path, self._force)
            self.training_progress, self.training_notes = 0.0, []
        self._start_trainer(_TrainingJob(meshes, self.grammar, self._effort))

    def wait(self) -> None:
        """Block until training and ranking are over."""
        if self._trainer:
            self._trainer.finished.wait()

    def _read(self, index: int) -> Annotation:
        shape = self.folder.read(mesh := self.entries[index].mesh)
        file = AnnotationFile(mesh, self.folder.parts_path(mesh), shape, self._force)
        with prefix_errors(mesh):
            return Annotation(shape, file, partial(self._check_new_labels, self.entries[index]))

    def _read_saved_model(self) -> SuggestionModel | None:
        path = self.folder.model_path
        try:
            return SuggestionModel(read_labelling_model(path), False) if path.is_file() else None
        except PartwiseError as error:
            self.training_notes.append(str(error))
            return None

    def _read_status(self, entry: ShapeEntry) -> None:
        with suppress(PartwiseError, OSError):  # The user sees the error on opening the shape.
            path = self.folder.parts_path(entry.mesh)
            if path.is_file() and parts_belong_to(parts := read_parts(path), entry.mesh) and not parts.made_by:
                self._update_status(entry, [part for part in parts.parts if part.name != INVALID_PART])

    def _update_status(self, entry: ShapeEntry, parts: Sequence[Part]) -> None:
        labels, path = [part.label for part in parts if part.label], self.folder.parts_path(entry.mesh)
        entry.labels, entry.saved_at = frozenset(labels), path.stat().st_mtime if path.exists() else 0
        entry.status = "new" if not labels else "done" if all(map(is_resolved, parts)) else "started"
        self._add_labels(labels)

    def _mark_unreadable(self, entry: ShapeEntry, error: PartwiseError) -> None:
        if entry.status != "unreadable":
            entry.status = "unreadable"
            self._pass_over(entry.mesh, str(error).removeprefix(f"{entry.mesh}: "))

    def _pass_over(self, path: Path, reason: str) -> None:
        if path != self.folder.path / _MODEL_FILE_NAME:
            self._passed_over(str(path), reason)

    def _add_labels(self, labels: Iterable[str]) -> None:
        self.labels = self.labels | dict.fromkeys(labels)  # A new dict, as another thread may be reading.

    def _check_new_labels(self, edited: ShapeEntry, before: set[str], after: set[str]) -> None:
        """Apply the rules for a typed label to one that is confirmed, or that comes back by undo or redo."""
        elsewhere = set[str]().union(*(entry.labels for entry in self.entries if entry is not edited))
        for label in sorted(after - before - elsewhere):
            if self.grammar:
                self.grammar.find(label)
            _check_not_nested(label, elsewhere | after)

    def _start_trainer(self, start: _ModelOrJob) -> None:
        with self._trainer_lock:
            if self._trainer:
                self._trainer.stop()
            to_rank = {index: entry.mesh for index, entry in enumerate(self.entries) if entry.status == "new"}
            self._trainer = BackgroundTrainer(self.folder, start, to_rank, self._handle_event)

    def _handle_event(self, event: _Event) -> None:
        with self._lock:
            match event:
                case SuggestionModel(model):
                    self.suggestion_model, self.training_progress = event, None
                    self.model_version += 1
                    self._add_labels(model.grammar.terminals)
                case int(index), PartwiseError() as error:
                    self._mark_unreadable(self.entries[index], error)
                case int(index), float(uncertainty):
                    self.entries[index].uncertainty = uncertainty
                case PartwiseError():
                    self.training_notes.append(f"Could not learn: {event}")
                    self.training_progress = None
                case str():
                    self.training_notes.append(event)
                case float():
                    self.training_progress = event


def _check_not_nested(label: str, in_use: Iterable[str]) -> None:
    """Refuse an ancestor or a descendant of a label in use, however either is spelt."""
    for used in sorted(in_use):
        spelt = match_spelling([used], label)
        if spelt != used and (used in path_prefixes(spelt) or spelt in path_prefixes(used)):
            reason = "a label that has finer ones below it is not learnt"
            raise PartwiseError(f"{used!r} is in use, so {label!r} cannot be: {reason}")


class _CachedShape(NamedTuple):
    annotation: Future[Annotation]
    model: SuggestionModel | None = None
    scorer: Future[Scorer] | None = None  # It is not yet given to the annotation, which a user may be editing.

    def is_stale(self) -> bool:
        """Whether reading failed, or another program has changed the files."""
        try:
            return self.annotation.done() and not self.annotation.result().file.is_current
        except PartwiseError:
            return True

    def score(self, model: SuggestionModel) -> Scorer:
        annotation = self.annotation.result()
        return model_scorer(model.labeller(annotation.shape), annotation.shape, annotation.cells)


class _ShapeCache:
    """An LRU cache of shapes by index. Reading one and scoring it take seconds, so threads do both ahead."""

    def __init__(self, read: Callable[[int], Annotation]) -> None:
        self._read, self.threads = read, ThreadPoolExecutor(2)
        self._shapes: dict[int, _CachedShape] = {}

    def fetch(self, index: int, model: SuggestionModel | None) -> _CachedShape:
        """Start whatever work is missing, and return at once."""
        if not (cached := self._shapes.pop(index, None)) or cached.is_stale():
            cached = _CachedShape(self.threads.submit(self._read, index))
        if model and model is not cached.model:
            cached = cached._replace(model=model, scorer=self.threads.submit(cached.score, model))
        self._shapes = dict([*self._shapes.items(), (index, cached)][-_CACHED_SHAPES:])
        return cached


class BackgroundTrainer:
    """Runs `_train_and_rank` in a child process, so that clicks stay quick. `on_event` is called on another thread."""

    def __init__(self, folder: AnnotationFolder, start: _ModelOrJob, to_rank: dict[int, Path], on_event: _Listener):
        self._executor, self._on_event, self.finished = ProcessExecutor(1), on_event, threading.Event()
        future = self._executor.submit(_train_and_rank, folder, start, to_rank, on_event=on_event)
        future.add_done_callback(self._finish)

    def stop(self) -> None:
        self.finished.set()
        self._executor.shutdown()

    def _finish(self, future: Future[None]) -> None:
        if self.finished.is_set():  # It was stopped.
            return
        if error := future.exception():
            if not isinstance(error, PartwiseError):
                traceback.print_exception(error)
                error = PartwiseError("learning stopped unexpectedly; see the terminal")
            self._on_event(error)
        self._executor.shutdown(wait=False)
        self.finished.set()


def _train_and_rank(
    folder: AnnotationFolder, start: _ModelOrJob, to_rank: dict[int, Path], on_event: _Listener
) -> None:
    """Train a model, unless one is given, and then report its uncertainty of each shape."""
    if os.name == "posix":
        os.nice(_TRAINER_NICENESS)
    if isinstance(model := start, _TrainingJob):
        on_event(model := SuggestionModel(_train_model(folder, model, on_event), finds_orientation=False))
    for index, mesh in to_rank.items():
        try:
            on_event((index, model.uncertainty(folder.read(mesh))))
        except PartwiseError as error:
            on_event((index, error))


def _train_model(folder: AnnotationFolder, job: _TrainingJob, on_event: _Listener) -> LabellingModel:
    from partwise.labelling.dataset import build_training_set  # here, so that only this process loads PyTorch
    from partwise.labelling.training import train_fast_model

    def progress(stage: str, done: float) -> None:
        start, end = _STAGE_PROGRESS[stage]
        on_event(start + done * (end - start))

    def examples() -> Iterator[Example]:
        for number, mesh in enumerate(job.meshes):
            progress("examples", number / len(job.meshes))
            try:
                shape, parts = folder.read(mesh), read_parts(path := folder.parts_path(mesh))
                with prefix_errors(path):
                    parts.check_fits(shape)
            except PartwiseError as error:
                on_event(f"Skipped {error}")
                continue
            if not parts.made_by:
                yield Example(shape, parts, str(mesh))

    data = build_training_set(examples(), job.grammar, lambda name, why: on_event(f"Skipped {name}: {why}"), job.effort)
    model = train_fast_model(data, folder.name, AxisHints(data.up), 0, job.effort, None, progress)
    write_atomically(folder.model_path, encode_labelling_model(model))
    return model
