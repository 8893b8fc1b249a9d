"""Run training jobs side by side, one core each, with one figure of progress. The cores do not change the results."""

import os
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from partwise.errors import PartwiseError

T = TypeVar("T")
ProgressCallback: TypeAlias = Callable[[float], None]
Job: TypeAlias = Callable[[Generator, ProgressCallback], T]
"""Takes its own random numbers, and a function to tell the share of it that is done."""

MapFunction: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""An executor's `map`, or that of `WorkerPool`."""

_MAX_WORKERS = 6


class WorkerPool:
    """A context that holds the processes. Unlike `multiprocessing`, loky needs no `__main__` guard in the caller."""

    def __init__(self, count: int | None = None) -> None:
        self._count = min(count or cpu_count(), _MAX_WORKERS)
        self._pool = ProcessPoolExecutor(self._count, initializer=_exit_with_parent, initargs=(os.getpid(),))

    def __enter__(self) -> "WorkerPool":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._pool.shutdown(kill_workers=True)
        if isinstance(error, BrokenProcessPool) or type(error).__name__ == "OutOfMemoryError":
            raise PartwiseError("a training process was killed, perhaps for lack of memory; try --jobs 1") from error

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """As an executor's. That one cancels its queue on an error, after which loky cannot end its processes."""
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(self._pool.submit(function, item))
            if len(running) == 2 * self._count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def run(self, jobs: Sequence[Job[T]], rng: Generator, report: ProgressCallback) -> list[T]:
        with tempfile.TemporaryDirectory(prefix="partwise-", ignore_cleanup_errors=True) as folder:
            board_path = Path(folder, "progress")
            board = np.memmap(board_path, np.float32, "w+", shape=len(jobs))
            streams = rng.spawn(len(jobs))
            futures: list[Future[T]] = []
            running: set[Future[T]] = set()
            while running or len(futures) < len(jobs):
                # No job waits in the pool's own queue, where it would hold a copy of its data.
                while len(running) < self._count and (slot := len(futures)) < len(jobs):
                    futures.append(self._pool.submit(_run_job, jobs[slot], streams[slot], board_path, slot))
                    running.add(futures[slot])
                finished, running = wait(running, timeout=0.2, return_when=FIRST_COMPLETED)
                for future in finished:
                    future.result()  # Fail now, not after the other jobs.
                report(float(board.mean()))
        return [future.result() for future in futures]


def _exit_with_parent(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers, so each watches for that."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    if os.name == "posix":  # Elsewhere a launcher may stand between the two, and the id never changes.
        threading.Thread(target=watch, daemon=True).start()


def _run_job(job: Job[T], rng: Generator, board_path: Path, slot: int) -> T:
    import torch

    board = np.memmap(board_path, np.float32, "r+")
    torch.set_flush_denormal(True)
    torch.manual_seed(int(rng.integers(1 << 62)))
    with single_threaded():
        result = job(rng, lambda done: board.put(slot, done))
    torch.set_flush_denormal(False)  # SciPy's k-d tree can crash with it, and this process may `map` next.
    board[slot] = 1
    return result


@contextmanager
def single_threaded() -> Iterator[None]:
    """One thread for BLAS, and for PyTorch if it is loaded: quicker for small arrays, and the same on any cores."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        yield
