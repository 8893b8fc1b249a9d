"""A folder's way from no labels to a model: which shapes are done, which is next, and the labels in use."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from partwise.api.outputs import check_model_output
from partwise.errors import PartwiseError, blaming
from partwise.files.examples import belongs_to
from partwise.files.folders import meshes_in
from partwise.files.parts_file import read_parts
from partwise.grammar import Grammar, lineage, spelt_as_in
from partwise.naming.model import NamingModel
from partwise.naming.model_file import read_naming_model
from partwise.parts import INVALID, Part
from partwise.teaching.advice import Adviser
from partwise.teaching.annotation import Annotation
from partwise.teaching.desk import Desk
from partwise.teaching.folder import MODEL_NAME, Folder
from partwise.teaching.marks import is_settled
from partwise.teaching.record import Record
from partwise.teaching.tutor import Doubt, Lesson, News, Tutor, Unreadable

MOST_SHAPES, LONGEST_LABEL = 5000, 200

Status: TypeAlias = Literal["new", "started", "done", "read only", "unreadable"]


@dataclass
class Entry:
    """One shape of the folder. `labels` are those confirmed in it, and `doubt` is the model's, once it ranks it."""

    mesh: Path
    status: Status = "new"
    labels: frozenset[str] = frozenset()
    doubt: float | None = None
    saved_at: float = 0


@dataclass
class Learning:
    """`done` is the share of the work, or None when none is going on. `notes` say what was skipped or went wrong."""

    done: float | None = None
    notes: list[str] = field(default_factory=list)


class Course:
    """Safe to use from several threads. `labels` only grows, so that a label keeps its place and its colour.

    `models` counts the advisers that it has had. `passed_over` is given the path and the reason of each file or folder
    that is not listed, and of each shape when it fails to open.
    """

    def __init__(
        self,
        path: Path,
        grammar: Grammar | None,
        model: NamingModel | None,
        effort: float,
        force: bool,
        passed_over: Callable[[str, str], None] = lambda path, reason: None,
    ) -> None:
        with blaming(path):
            if path.stat() and not path.is_dir():
                raise PartwiseError("is not a folder; give the folder that holds the shapes")
        self.folder, self.grammar, self._effort, self._force = Folder(path), grammar, effort, force
        self._passed_over = passed_over
        self.entries = [Entry(mesh) for mesh in meshes_in(path, self._pass_over)]
        if len(self.entries) > MOST_SHAPES:
            raise PartwiseError(
                f"{path}: holds over {MOST_SHAPES:,} shapes; put those to label in a folder of their own"
            )
        self.labels = dict.fromkeys(grammar.terminals if grammar else ())
        self.learning, self.models = Learning(), 0
        self.adviser = Adviser(model, True) if model else self._saved_adviser()
        self._check_model_speaks(grammar)
        for entry in self.entries:
            self._read_status(entry)
        self.labels = dict.fromkeys(self.labels if grammar else sorted(self.labels))

        self._lock, self._tutor_lock, self._desk = threading.RLock(), threading.Lock(), Desk(self._read)
        self._tutor: Tutor | None = None
        if self.adviser:
            self._hear(self.adviser)
            self._start_tutor(self.adviser)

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
            return get_args(Status).index(entry.status), -(entry.doubt or 0) * (entry.status == "new")

        return sorted(range(len(self.entries)), key=rank)

    def resume_at(self) -> int:
        """The shape that was saved last if it is not finished, and else the next."""
        latest = max(range(len(self.entries)), key=lambda index: self.entries[index].saved_at)
        return latest if self.entries[latest].status == "started" else self.queue()[0]

    def open(self, index: int) -> Annotation:
        """With the latest model's advice. The next shape is made ready meanwhile."""
        try:
            with self._lock:
                coming, advice = self._desk.fetch(index, self.adviser)
            annotation, latest = coming.result(), advice.result() if advice else None
        except PartwiseError as error:
            self._give_up(self.entries[index], str(error))
            raise
        with self._lock:
            if latest:
                annotation.advise(latest)
            self._note(self.entries[index], annotation.marks.parts)
            if annotation.record.refusal:
                self.entries[index].status = "read only"
            self._add_labels(guess.label for guess in annotation.suggested if guess)
            if (following := next((own for own in self.queue() if own != index), None)) is not None:
                self._desk.fetch(following, self.adviser)
        return annotation

    def ready_model(self, index: int) -> int | None:
        """The count of `models`, once the latest has looked at a shape, so that opening it again takes no time."""
        with self._lock:
            advice = self._desk.fetch(index, self.adviser)[1]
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
                self._note(self.entries[index], annotation.marks.parts)

    def spelling(self, typed: str) -> str:
        """The label that a person means."""
        if not isinstance(typed, str) or len(typed) > LONGEST_LABEL:
            raise PartwiseError(f"a label must be text of at most {LONGEST_LABEL} characters")
        in_use = frozenset[str]().union(*(entry.labels for entry in self.entries))
        if typed in in_use:
            return typed
        label = spelt_as_in([*self.labels], " ".join(typed.split()))
        if not label or any(c < " " or "\ud800" <= c <= "\udfff" or c in "\x7f\ufffd" for c in label):
            raise PartwiseError("a label needs a word, such as leg or base/leg, and no control characters")
        label = self.grammar.find(label) if self.grammar else label
        if label not in in_use:
            _check_not_nested(label, in_use)
        return label

    def add_label(self, typed: str) -> str:
        with self._lock:
            self._add_labels([label := self.spelling(typed)])
        return label

    def learn(self) -> None:
        """Start to learn from all that is confirmed, unless that is going on."""
        with self._lock:
            if self.learning.done is not None:
                return
            if not (examples := [entry.mesh for entry in self.entries if entry.labels]):
                raise PartwiseError("there is nothing to learn from yet; label a few shapes first")
            check_model_output(self.folder.model_path, self._force)
            self.learning = Learning(0.0)
        self._start_tutor(Lesson(examples, self.grammar, self._effort))

    def wait(self) -> None:
        """Until learning and ranking are over."""
        if self._tutor:
            self._tutor.wait()

    def _saved_adviser(self) -> Adviser | None:
        path = self.folder.model_path
        try:
            return Adviser(read_naming_model(path), False) if path.is_file() else None
        except PartwiseError as error:
            self.learning.notes.append(str(error))
            return None

    def _check_model_speaks(self, grammar: Grammar | None) -> None:
        if grammar and self.adviser:
            with blaming(f"the model {self.adviser.model.card.name!r}"):
                grammar.terminal_indices(self.adviser.model.grammar.terminals)

    def _check_new_labels(self, edited: Entry, before: set[str], after: set[str]) -> None:
        """The rules for a typed label also hold for one that is confirmed, or that comes back by undo or redo."""
        elsewhere = set[str]().union(*(entry.labels for entry in self.entries if entry is not edited))
        for label in sorted(after - before - elsewhere):
            if self.grammar:
                self.grammar.find(label)
            _check_not_nested(label, elsewhere | after)

    def _give_up(self, entry: Entry, error: str) -> None:
        if entry.status != "unreadable":
            entry.status = "unreadable"
            self._pass_over(entry.mesh, error.removeprefix(f"{entry.mesh}: "))

    def _pass_over(self, path: Path, reason: str) -> None:
        if path != self.folder.path / MODEL_NAME:
            self._passed_over(str(path), reason)

    def _read_status(self, entry: Entry) -> None:
        with suppress(PartwiseError, OSError):  # The person is told when they open it.
            path = self.folder.parts_path(entry.mesh)
            if path.is_file() and belongs_to(parts := read_parts(path), entry.mesh) and not parts.made_by:
                self._note(entry, [part for part in parts.parts if part.name != INVALID])

    def _note(self, entry: Entry, parts: Sequence[Part]) -> None:
        labels, path = [part.label for part in parts], self.folder.parts_path(entry.mesh)
        entry.labels = frozenset(filter(None, labels))
        entry.status = "new" if not entry.labels else "done" if all(map(is_settled, parts)) else "started"
        entry.saved_at = path.stat().st_mtime if path.exists() else 0
        self._add_labels(labels)

    def _add_labels(self, labels: Iterable[str | None]) -> None:
        self.labels = self.labels | dict.fromkeys(filter(None, labels))  # A new dict, as another thread may be reading.

    def _read(self, index: int) -> Annotation:
        shape = self.folder.read(mesh := self.entries[index].mesh)
        record = Record(mesh, self.folder.parts_path(mesh), shape, self._force)
        with blaming(mesh):
            return Annotation(shape, record, partial(self._check_new_labels, self.entries[index]))

    def _start_tutor(self, start: Lesson | Adviser) -> None:
        with self._tutor_lock:
            if self._tutor:
                self._tutor.stop()
            to_rank = [entry.mesh for entry in self.entries if entry.status == "new"]
            self._tutor = Tutor(self.folder, start, to_rank, self._hear)

    def _entry_of(self, mesh: Path) -> Entry:
        return next(entry for entry in self.entries if entry.mesh == mesh)

    def _hear(self, news: News) -> None:
        with self._lock:
            match news:
                case Doubt(mesh, doubt):
                    self._entry_of(mesh).doubt = doubt
                case Unreadable(mesh, error):
                    self._give_up(self._entry_of(mesh), error)
                case Adviser():
                    self.adviser, self.models, self.learning.done = news, self.models + 1, None
                    self._add_labels(news.model.grammar.terminals)
                case PartwiseError():
                    self.learning = Learning(None, [*self.learning.notes, f"Could not learn: {news}"])
                case str():
                    self.learning.notes.append(news)
                case _:
                    self.learning.done = news


def _check_not_nested(label: str, in_use: Iterable[str]) -> None:
    """Refuse an ancestor or a descendant of a label in use, however either is spelt."""
    for other in sorted(in_use):
        spelt = spelt_as_in([other], label)
        if spelt != other and (other in lineage(spelt) or spelt in lineage(other)):
            raise PartwiseError(
                f"{other!r} is in use, so {label!r} cannot be: a label that has finer ones below it is not learnt"
            )
