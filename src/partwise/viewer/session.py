"""The folder that is being labelled. Every path of `annotate` goes through here, and none leads out of it."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, get_args

from joblib.externals.loky.backend import get_context

from partwise.api.output_files import check_model_output
from partwise.axes import AxisHints
from partwise.errors import PartwiseError, prefix_errors
from partwise.grammar import Grammar, match_spelling, path_prefixes
from partwise.io.datasets import find_shape_files, parts_belong_to
from partwise.io.loading import read_shape
from partwise.io.parts_file import parts_path_for, read_parts
from partwise.io.read_options import ReadOptions, current_read_options
from partwise.io.side_files import restrict_side_files
from partwise.io.writing import write_atomically
from partwise.labelling.dataset import build_training_set
from partwise.labelling.model import LabellingModel, encode_labelling_model, read_labelling_model
from partwise.labelling.training import train_fast_model
from partwise.parallel.workers import single_threaded
from partwise.parts import INVALID_PART, Example, Part
from partwise.shape import Shape
from partwise.viewer.editing import Annotation, AnnotationFile, ModelSuggestions, SuggestionModel
from partwise.viewer.regions import is_resolved

_MODEL_FILE_NAME = "annotated.model"


@dataclass(frozen=True)
class AnnotationFolder:
    """It keeps the `reading` options that it was made under, for the threads and the process that read its shapes."""

    path: Path
    reading: ReadOptions = field(default_factory=current_read_options)

    @property
    def name(self) -> str:
        return self.path.resolve().name or "learnt"

    @property
    def model_path(self) -> Path:
        return self._inside(self.path / _MODEL_FILE_NAME)

    def parts_path(self, mesh: Path) -> Path:
        return self._inside(parts_path_for(mesh))

    def read(self, mesh: Path) -> Shape:
        with self.reading.activate(), restrict_side_files(self.path):
            return read_shape(self._inside(mesh))

    def _inside(self, path: Path) -> Path:
        if not Path(os.path.realpath(path)).is_relative_to(self.path.resolve()):
            raise PartwiseError(f"{path}: is a link that leads out of the folder; copy the file in")
        return path


# MERGED: Learning, and then ranking the shapes that are left, in a process of its own so that clicks stay quick.

_STAGE_PROGRESS = {"examples": (0.0, 0.1), "guide": (0.1, 0.6), "likelihoods": (0.6, 0.9), "pose": (0.9, 1.0)}
"""Roughly when each stage of learning starts and ends."""


class _TrainingJob(NamedTuple):
    """`examples` are meshes with a person's parts files beside them."""

    examples: Sequence[Path]
    grammar: Grammar | None
    effort: float


class _UncertaintyEvent(NamedTuple):
    mesh: Path
    uncertainty: float


class _UnreadableEvent(NamedTuple):
    mesh: Path
    error: str


_TrainerEvent: TypeAlias = float | str | SuggestionModel | _UncertaintyEvent | _UnreadableEvent | PartwiseError
"""The share of the learning that is done, why an example was skipped, the new model, a rank, or why it stopped."""


class BackgroundTrainer:
    """It learns first if it is given a `_TrainingJob`. `listener` is called on a thread of its own."""

    def __init__(
        self,
        folder: AnnotationFolder,
        start: _TrainingJob | SuggestionModel,
        to_rank: Sequence[Path],
        listener: Callable[[_TrainerEvent], None],
    ) -> None:
        context = get_context("loky")  # Which needs no `__main__` guard in the caller.
        ours, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=_train_and_rank, args=(folder, start, to_rank, theirs))
        self._process.start()
        theirs.close()
        self._is_wanted = True
        self._listening = threading.Thread(target=self._listen, args=(ours, listener), daemon=True)
        self._listening.start()

    def wait(self) -> None:
        self._listening.join()

    def stop(self) -> None:
        self._is_wanted = False
        self._process.terminate()
        self.wait()

    def _listen(self, pipe: Connection, listener: Callable[[_TrainerEvent], None]) -> None:
        with pipe, suppress(EOFError, OSError):
            while True:
                listener(pickle.loads(pipe.recv_bytes()))
        self._process.join()
        if self._process.exitcode and self._is_wanted:
            listener(PartwiseError("learning stopped unexpectedly, perhaps for lack of memory"))


def _train_and_rank(
    folder: AnnotationFolder, start: _TrainingJob | SuggestionModel, to_rank: Sequence[Path], pipe: Connection
) -> None:
    """It ends when it is told to, or at its next news if the parent was killed."""

    def tell(news: _TrainerEvent) -> None:
        pipe.send_bytes(pickle.dumps(news))  # `send` would only lend a model's tensors, for as long as this lives.

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if os.name == "posix":
        os.nice(15)
    with suppress(BrokenPipeError), single_threaded():
        try:
            adviser = (
                SuggestionModel(_train_model(folder, start, tell), False) if isinstance(start, _TrainingJob) else start
            )
        except PartwiseError as error:
            tell(error)
            return
        if adviser is not start:
            tell(adviser)
        for mesh in to_rank:
            try:
                tell(_UncertaintyEvent(mesh, adviser.uncertainty(folder.read(mesh))))
            except PartwiseError as error:
                tell(_UnreadableEvent(mesh, str(error)))


def _train_model(
    folder: AnnotationFolder, lesson: _TrainingJob, tell: Callable[[_TrainerEvent], None]
) -> LabellingModel:
    def progress(stage: str, done: float) -> None:
        start, end = _STAGE_PROGRESS[stage]
        tell(start + done * (end - start))

    def examples() -> Iterator[Example]:
        for number, mesh in enumerate(lesson.examples):
            progress("examples", number / len(lesson.examples))
            try:
                shape, parts = folder.read(mesh), read_parts(path := folder.parts_path(mesh))
                with prefix_errors(path):
                    parts.check_fits(shape)
            except PartwiseError as error:
                tell(f"Skipped {error}")
                continue
            if not parts.made_by:
                yield Example(shape, parts, str(mesh))

    training = build_training_set(
        examples(), lesson.grammar, lambda origin, why: tell(f"Skipped {origin}: {why}"), lesson.effort
    )
    model = train_fast_model(training, folder.name, AxisHints(training.up), 0, lesson.effort, None, progress)
    write_atomically(folder.model_path, encode_labelling_model(model))
    return model


# MERGED: The few shapes that are in memory. Reading one and asking a model about it take seconds, so both are done ahead.

_CACHED_SHAPES = 6
"""Shapes that stay in memory, with what can be undone in them."""


@dataclass
class _CacheEntry:
    annotation: Future[Annotation]
    adviser: SuggestionModel | None = None
    advice: Future[ModelSuggestions] | None = None


class _ShapeCache:
    """Shapes go by number. One that failed, or whose parts file was changed by another program, is read again."""

    def __init__(self, read: Callable[[int], Annotation]) -> None:
        self._read, self._threads = read, ThreadPoolExecutor(2)
        self._places: dict[int, _CacheEntry] = {}

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def fetch(
        self, index: int, adviser: SuggestionModel | None
    ) -> tuple[Future[Annotation], Future[ModelSuggestions] | None]:
        """Returns at once. The advice is not yet given to the annotation, which a person may be working on."""
        place = self._places.pop(index, None)
        if not place or _is_stale(place.annotation):
            place = _CacheEntry(self._threads.submit(self._read, index))
        if adviser and adviser is not place.adviser:
            place.adviser, place.advice = adviser, self._threads.submit(_compute_suggestions, place.annotation, adviser)
        self._places = dict([*self._places.items(), (index, place)][-_CACHED_SHAPES:])
        return place.annotation, place.advice


def _is_stale(annotation: Future[Annotation]) -> bool:
    try:
        return annotation.done() and not annotation.result().file.is_current
    except PartwiseError:
        return True


def _compute_suggestions(annotation: Future[Annotation], adviser: SuggestionModel) -> ModelSuggestions:
    shape, cells = annotation.result().shape, annotation.result().cells
    return ModelSuggestions(adviser.impression(shape), shape, cells)


# MERGED: A folder's way from no labels to a model: which shapes are done, which is next, and the labels in use.

_MAX_SHAPES, _MAX_LABEL_LENGTH = 5000, 200

_ShapeStatus: TypeAlias = Literal["new", "started", "done", "read only", "unreadable"]


@dataclass
class ShapeEntry:
    """One shape of the folder. `labels` are those confirmed in it, and `uncertainty` is the model's, once it ranks it."""

    mesh: Path
    status: _ShapeStatus = "new"
    labels: frozenset[str] = frozenset()
    uncertainty: float | None = None
    saved_at: float = 0


@dataclass
class TrainingStatus:
    """`done` is the share of the work, or None when none is going on. `notes` say what was skipped or went wrong."""

    done: float | None = None
    notes: list[str] = field(default_factory=list)


class AnnotationSession:
    """Safe to use from several threads. `labels` only grows, so that a label keeps its place and its colour.

    `models` counts the advisers that it has had. `passed_over` is given the path and the reason of each file or folder
    that is not listed, and of each shape when it fails to open.
    """

    def __init__(
        self,
        path: Path,
        grammar: Grammar | None,
        model: LabellingModel | None,
        effort: float,
        force: bool,
        passed_over: Callable[[str, str], None] = lambda path, reason: None,
    ) -> None:
        with prefix_errors(path):
            if path.stat() and not path.is_dir():
                raise PartwiseError("is not a folder; give the folder that holds the shapes")
        self.folder, self.grammar, self._effort, self._force = AnnotationFolder(path), grammar, effort, force
        self._passed_over = passed_over
        self.entries = [ShapeEntry(mesh) for mesh in find_shape_files(path, self._pass_over)]
        if len(self.entries) > _MAX_SHAPES:
            raise PartwiseError(
                f"{path}: holds over {_MAX_SHAPES:,} shapes; put those to label in a folder of their own"
            )
        self.labels = dict.fromkeys(grammar.terminals if grammar else ())
        self.learning, self.models = TrainingStatus(), 0
        self.suggestion_model = SuggestionModel(model, True) if model else self._saved_adviser()
        self._check_model_speaks(grammar)
        for entry in self.entries:
            self._read_status(entry)
        self.labels = dict.fromkeys(self.labels if grammar else sorted(self.labels))

        self._lock, self._tutor_lock, self._desk = threading.RLock(), threading.Lock(), _ShapeCache(self._read)
        self._tutor: BackgroundTrainer | None = None
        if self.suggestion_model:
            self._hear(self.suggestion_model)
            self._start_tutor(self.suggestion_model)

    def close(self) -> None:
        with self._tutor_lock:
            if self._tutor:
                self._tutor.stop()
        with self._lock:  # An edit that is being saved gets to its end.
            self._desk.close()

    def queue(self) -> list[int]:
        """Every shape, in the order to take them: first the new ones, and of those the most doubtful."""

        def rank(index: int) -> tuple[int, float]:
            entry = self.entries[index]
            return get_args(_ShapeStatus).index(entry.status), -(entry.uncertainty or 0) * (entry.status == "new")

        return sorted(range(len(self.entries)), key=rank)

    def resume_index(self) -> int:
        """The shape that was saved last if it is not finished, and else the next."""
        latest = max(range(len(self.entries)), key=lambda index: self.entries[index].saved_at)
        return latest if self.entries[latest].status == "started" else self.queue()[0]

    def open(self, index: int) -> Annotation:
        """With the latest model's advice. The next shape is made ready meanwhile."""
        try:
            with self._lock:
                coming, advice = self._desk.fetch(index, self.suggestion_model)
            annotation, latest = coming.result(), advice.result() if advice else None
        except PartwiseError as error:
            self._give_up(self.entries[index], str(error))
            raise
        with self._lock:
            if latest:
                annotation.set_suggestions(latest)
            self._note(self.entries[index], annotation.region_labels.parts)
            if annotation.file.refusal:
                self.entries[index].status = "read only"
            self._add_labels(guess.label for guess in annotation.suggested if guess)
            if (following := next((own for own in self.queue() if own != index), None)) is not None:
                self._desk.fetch(following, self.suggestion_model)
        return annotation

    def ready_model_version(self, index: int) -> int | None:
        """The count of `models`, once the latest has looked at a shape, so that opening it again takes no time."""
        with self._lock:
            advice = self._desk.fetch(index, self.suggestion_model)[1]
            return self.models if advice and advice.done() else None

    @contextmanager
    def editing(self, index: int, revision: str) -> Iterator[Annotation]:
        """Refuses an edit of anything but the `revision` that the person has before their eyes."""
        with self._lock:  # Or a file that is being saved would look like another program's.
            coming = self._desk.fetch(index, None)[0]
        annotation = coming.result()
        with self._lock:
            if revision != annotation.revision:
                raise PartwiseError("this shape changed in another tab or program; here it is as it now stands")
            yield annotation
            if revision != annotation.revision:
                self._note(self.entries[index], annotation.region_labels.parts)

    def resolve_label(self, typed: str) -> str:
        """The label that a person means."""
        if not isinstance(typed, str) or len(typed) > _MAX_LABEL_LENGTH:
            raise PartwiseError(f"a label must be text of at most {_MAX_LABEL_LENGTH} characters")
        in_use = frozenset[str]().union(*(entry.labels for entry in self.entries))
        if typed in in_use:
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

    def learn(self) -> None:
        """Start to learn from all that is confirmed, unless that is going on."""
        with self._lock:
            if self.learning.done is not None:
                return
            if not (examples := [entry.mesh for entry in self.entries if entry.labels]):
                raise PartwiseError("there is nothing to learn from yet; label a few shapes first")
            check_model_output(self.folder.model_path, self._force)
            self.learning = TrainingStatus(0.0)
        self._start_tutor(_TrainingJob(examples, self.grammar, self._effort))

    def wait(self) -> None:
        """Until learning and ranking are over."""
        if self._tutor:
            self._tutor.wait()

    def _saved_adviser(self) -> SuggestionModel | None:
        path = self.folder.model_path
        try:
            return SuggestionModel(read_labelling_model(path), False) if path.is_file() else None
        except PartwiseError as error:
            self.learning.notes.append(str(error))
            return None

    def _check_model_speaks(self, grammar: Grammar | None) -> None:
        if grammar and self.suggestion_model:
            with prefix_errors(f"the model {self.suggestion_model.model.card.name!r}"):
                grammar.terminal_indices(self.suggestion_model.model.grammar.terminals)

    def _check_new_labels(self, edited: ShapeEntry, before: set[str], after: set[str]) -> None:
        """The rules for a typed label also hold for one that is confirmed, or that comes back by undo or redo."""
        elsewhere = set[str]().union(*(entry.labels for entry in self.entries if entry is not edited))
        for label in sorted(after - before - elsewhere):
            if self.grammar:
                self.grammar.find(label)
            _check_not_nested(label, elsewhere | after)

    def _give_up(self, entry: ShapeEntry, error: str) -> None:
        if entry.status != "unreadable":
            entry.status = "unreadable"
            self._pass_over(entry.mesh, error.removeprefix(f"{entry.mesh}: "))

    def _pass_over(self, path: Path, reason: str) -> None:
        if path != self.folder.path / _MODEL_FILE_NAME:
            self._passed_over(str(path), reason)

    def _read_status(self, entry: ShapeEntry) -> None:
        with suppress(PartwiseError, OSError):  # The person is told when they open it.
            path = self.folder.parts_path(entry.mesh)
            if path.is_file() and parts_belong_to(parts := read_parts(path), entry.mesh) and not parts.made_by:
                self._note(entry, [part for part in parts.parts if part.name != INVALID_PART])

    def _note(self, entry: ShapeEntry, parts: Sequence[Part]) -> None:
        labels, path = [part.label for part in parts], self.folder.parts_path(entry.mesh)
        entry.labels = frozenset(filter(None, labels))
        entry.status = "new" if not entry.labels else "done" if all(map(is_resolved, parts)) else "started"
        entry.saved_at = path.stat().st_mtime if path.exists() else 0
        self._add_labels(labels)

    def _add_labels(self, labels: Iterable[str | None]) -> None:
        self.labels = self.labels | dict.fromkeys(filter(None, labels))  # A new dict, as another thread may be reading.

    def _read(self, index: int) -> Annotation:
        shape = self.folder.read(mesh := self.entries[index].mesh)
        record = AnnotationFile(mesh, self.folder.parts_path(mesh), shape, self._force)
        with prefix_errors(mesh):
            return Annotation(shape, record, partial(self._check_new_labels, self.entries[index]))

    def _start_tutor(self, start: _TrainingJob | SuggestionModel) -> None:
        with self._tutor_lock:
            if self._tutor:
                self._tutor.stop()
            to_rank = [entry.mesh for entry in self.entries if entry.status == "new"]
            self._tutor = BackgroundTrainer(self.folder, start, to_rank, self._hear)

    def _entry_of(self, mesh: Path) -> ShapeEntry:
        return next(entry for entry in self.entries if entry.mesh == mesh)

    def _hear(self, news: _TrainerEvent) -> None:
        with self._lock:
            match news:
                case _UncertaintyEvent(mesh, doubt):
                    self._entry_of(mesh).uncertainty = doubt
                case _UnreadableEvent(mesh, error):
                    self._give_up(self._entry_of(mesh), error)
                case SuggestionModel():
                    self.suggestion_model, self.models, self.learning.done = news, self.models + 1, None
                    self._add_labels(news.model.grammar.terminals)
                case PartwiseError():
                    self.learning = TrainingStatus(None, [*self.learning.notes, f"Could not learn: {news}"])
                case str():
                    self.learning.notes.append(news)
                case _:
                    self.learning.done = news


def _check_not_nested(label: str, in_use: Iterable[str]) -> None:
    """Refuse an ancestor or a descendant of a label in use, however either is spelt."""
    for other in sorted(in_use):
        spelt = match_spelling([other], label)
        if spelt != other and (other in path_prefixes(spelt) or spelt in path_prefixes(other)):
            raise PartwiseError(
                f"{other!r} is in use, so {label!r} cannot be: a label that has finer ones below it is not learnt"
            )
