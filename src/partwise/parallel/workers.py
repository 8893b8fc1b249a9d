"""Training jobs side by side, one core each, with one figure of progress. The cores do not change the results."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from typing import Any, Self, TypeAlias, TypeVar

from numpy.random import Generator

from partwise.defaults import MAX_TRAINING_WORKERS, SEED_LIMIT, SINGLE_THREAD_ENV
from partwise.errors import PartwiseError
from partwise.parallel.processes import ProcessDiedError, ProcessExecutor, available_cores

_REPORT_SECONDS = 0.2
_PROGRESS_STEP = 0.001  # A job's smaller advances are not sent to the parent.

T = TypeVar("T")
ProgressCallback: TypeAlias = Callable[[float], None]
Job: TypeAlias = Callable[[Generator, ProgressCallback], T]
"""Takes its random generator, and a function to which it reports the fraction that is done."""
MapFunction: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""An executor's `map`, or that of `WorkerPool`."""


class WorkerPool:
    """A context that holds the training processes: by default one a core."""

    def __init__(self, count: int | None = None) -> None:
        self._count = min(count or available_cores(), MAX_TRAINING_WORKERS)
        self._executor = ProcessExecutor(self._count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._executor.shutdown()
        if isinstance(error, ProcessDiedError) or type(error).__name__ == "OutOfMemoryError":  # The latter is CUDA's.
            raise PartwiseError("a training process was killed, perhaps for lack of memory; try --jobs 1") from error

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """As an executor's, but only a few items and results are in memory at a time."""
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(self._executor.submit(function, item))
            if len(running) == 2 * self._count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def run(self, jobs: Sequence[Job[T]], rng: Generator, report: ProgressCallback) -> list[T]:
        """Each job's result. `report` is called on this thread, with the jobs' mean progress."""
        progress = [0.0] * len(jobs)
        futures = [
            self._executor.submit(_run_job, job, stream, on_event=partial(progress.__setitem__, index))
            for index, (job, stream) in enumerate(zip(jobs, rng.spawn(len(jobs)), strict=True))
        ]
        pending = set(futures)
        while pending:
            finished, pending = wait(pending, _REPORT_SECONDS, FIRST_EXCEPTION)
            for future in finished:
                future.result()  # Fail now, not after the other jobs.
            report(sum(progress) / len(jobs))
        return [future.result() for future in futures]


@contextmanager
def single_threaded() -> Iterator[None]:
    """One thread for BLAS, and for PyTorch if it is loaded: quicker for small arrays, and the same on any cores."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        if not SINGLE_THREAD_ENV.items() <= os.environ.items():
            stack.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        yield


@lru_cache(maxsize=1)
def _thread_pools(module_count: int) -> Any:
    """Scanning the loaded libraries takes milliseconds, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _run_job(job: Job[T], rng: Generator, on_event: ProgressCallback) -> T:
    import torch

    last_sent = 0.0

    def report(done: float) -> None:
        nonlocal last_sent
        if abs(done - last_sent) >= _PROGRESS_STEP:
            on_event(last_sent := float(done))

    torch.manual_seed(int(rng.integers(SEED_LIMIT)))
    with single_threaded():
        result = job(rng, report)
    on_event(1.0)
    return result
