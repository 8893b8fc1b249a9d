"""Learning, and then ranking the shapes that are left, in a process of its own so that clicks stay quick."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple, TypeAlias

from joblib.externals.loky.backend import get_context

from partwise.axes import Hints
from partwise.errors import PartwiseError, blaming
from partwise.files.atomic import write_atomically
from partwise.files.parts_file import read_parts
from partwise.grammar import Grammar
from partwise.naming.labelled import gather_training_set
from partwise.naming.learning import learn_model
from partwise.naming.model import NamingModel
from partwise.naming.model_file import encode_naming_model
from partwise.nets.threads import one_thread
from partwise.parts import Example
from partwise.teaching.advice import Adviser
from partwise.teaching.folder import Folder

_STAGES = {"examples": (0.0, 0.1), "guide": (0.1, 0.6), "likelihoods": (0.6, 0.9), "pose": (0.9, 1.0)}
"""Roughly when each stage of learning starts and ends."""


class Lesson(NamedTuple):
    """`examples` are meshes with a person's parts files beside them."""

    examples: Sequence[Path]
    grammar: Grammar | None
    effort: float


class Doubt(NamedTuple):
    mesh: Path
    doubt: float


class Unreadable(NamedTuple):
    mesh: Path
    error: str


News: TypeAlias = float | str | Adviser | Doubt | Unreadable | PartwiseError
"""The share of the learning that is done, why an example was skipped, the new model, a rank, or why it stopped."""


class Tutor:
    """It learns first if it is given a `Lesson`. `listener` is called on a thread of its own."""

    def __init__(
        self, folder: Folder, start: Lesson | Adviser, to_rank: Sequence[Path], listener: Callable[[News], None]
    ) -> None:
        context = get_context("loky")  # Which needs no `__main__` guard in the caller.
        ours, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=_work, args=(folder, start, to_rank, theirs))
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

    def _listen(self, pipe: Connection, listener: Callable[[News], None]) -> None:
        with pipe, suppress(EOFError, OSError):
            while True:
                listener(pickle.loads(pipe.recv_bytes()))
        self._process.join()
        if self._process.exitcode and self._is_wanted:
            listener(PartwiseError("learning stopped unexpectedly, perhaps for lack of memory"))


def _work(folder: Folder, start: Lesson | Adviser, to_rank: Sequence[Path], pipe: Connection) -> None:
    """It ends when it is told to, or at its next news if the parent was killed."""

    def tell(news: News) -> None:
        pipe.send_bytes(pickle.dumps(news))  # `send` would only lend a model's tensors, for as long as this lives.

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if os.name == "posix":
        os.nice(15)
    with suppress(BrokenPipeError), one_thread():
        try:
            adviser = Adviser(_learn(folder, start, tell), False) if isinstance(start, Lesson) else start
        except PartwiseError as error:
            tell(error)
            return
        if adviser is not start:
            tell(adviser)
        for mesh in to_rank:
            try:
                tell(Doubt(mesh, adviser.doubt(folder.read(mesh))))
            except PartwiseError as error:
                tell(Unreadable(mesh, str(error)))


def _learn(folder: Folder, lesson: Lesson, tell: Callable[[News], None]) -> NamingModel:
    def progress(stage: str, done: float) -> None:
        start, end = _STAGES[stage]
        tell(start + done * (end - start))

    def examples() -> Iterator[Example]:
        for number, mesh in enumerate(lesson.examples):
            progress("examples", number / len(lesson.examples))
            try:
                shape, parts = folder.read(mesh), read_parts(path := folder.parts_path(mesh))
                with blaming(path):
                    parts.check_fits(shape)
            except PartwiseError as error:
                tell(f"Skipped {error}")
                continue
            if not parts.made_by:
                yield Example(shape, parts, str(mesh))

    training = gather_training_set(
        examples(), lesson.grammar, lambda origin, why: tell(f"Skipped {origin}: {why}"), lesson.effort
    )
    model = learn_model(training, folder.name, Hints(training.up), 0, lesson.effort, None, progress)
    write_atomically(folder.model_path, encode_naming_model(model))
    return model
