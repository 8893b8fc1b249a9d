"""Calls that each have a process to themselves, so that one that crashes harms no other and is known.

When a process of an ordinary pool dies, every call fails alike. Nor can such a pool be started by a Dask worker.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any, cast

import cloudpickle

from partwise.errors import PartwiseError
from partwise.parallel.child import GRACE_SECONDS

_SINGLE_THREAD_ENV = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class FatalError(PartwiseError):
    """A fault that every call would meet, such as a bad model or a lost cluster, so that there is no going on."""


class ProcessDiedError(PartwiseError):
    def __init__(self, message: str = "its process crashed or was killed, perhaps for lack of memory") -> None:
        super().__init__(message)


class _ChildProcess:
    def __init__(self) -> None:
        # In a session of its own it does not hear Ctrl+C, and is stopped in good order by its parent.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "partwise.parallel.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _SINGLE_THREAD_ENV | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,
        )
        self._calls, self._replies = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        self._function = b""

    def call(self, function: bytes, arguments: bytes) -> bytes:
        """The function may hold a model, so it is sent only when it changes."""
        try:
            pickle.dump((None if function == self._function else function, arguments), self._calls)
            self._calls.flush()
            self._function = function
            return pickle.load(self._replies)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            raise ProcessDiedError from error

    def close_input(self) -> None:
        with suppress(OSError):
            self._calls.close()

    def terminate(self) -> None:
        self.close_input()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_SECONDS)
        self._process.kill()
        self._process.wait()
        self._replies.close()


class ProcessPool:
    """As many processes as there are threads that call. One that is idle for `patience` seconds ends."""

    def __init__(self, patience: float = 60) -> None:
        self._idle_timeout, self._lock, self._is_shut_down = patience, threading.Lock(), False
        self._idle: dict[_ChildProcess, threading.Timer] = {}
        self._busy: set[_ChildProcess] = set()

    def call(self, function: bytes, arguments: bytes) -> bytes:
        """From a pickled function and tuple, to what `unpickle_reply` reads."""
        with self._lock:
            if self._is_shut_down:
                raise ProcessDiedError
            if self._idle:
                child, timer = self._idle.popitem()
                timer.cancel()
            else:
                child = _ChildProcess()
            self._busy.add(child)
        try:
            reply = child.call(function, arguments)
        except ProcessDiedError:
            child.terminate()
            raise
        finally:
            with self._lock:
                self._busy.discard(child)
        with self._lock:
            self._idle[child] = timer = threading.Timer(self._idle_timeout, self._retire, [child])
            timer.daemon = True
            timer.start()
        if self._is_shut_down:
            self._retire(child)
        return reply

    def shutdown(self) -> None:
        with self._lock:
            self._is_shut_down, idle, busy = True, list(self._idle), list(self._busy)
        for child in *idle, *busy:
            child.close_input()
        for child in busy:
            child.terminate()
        for child in idle:
            self._retire(child)

    def _retire(self, child: _ChildProcess) -> None:
        with self._lock:
            timer = self._idle.pop(child, None)
        if timer:
            timer.cancel()
            child.terminate()


def unpickle_reply(reply: bytes) -> Any:
    """What a call returned, or else its exception, raised."""
    value, error = pickle.loads(reply)
    if error:
        raise error
    return value


class ProcessExecutor(Executor):
    """Runs `count` calls at a time. Shutting it down stops those that are running. It needs no `__main__` guard."""

    def __init__(self, count: int) -> None:
        self._children, self._threads = ProcessPool(), ThreadPoolExecutor(count)
        self._pickled = lru_cache(maxsize=1)(cloudpickle.dumps)

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        call = self._pickled(function), cloudpickle.dumps(arguments)
        return self._threads.submit(lambda: unpickle_reply(self._children.call(*call)))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._children.shutdown()
        self._threads.shutdown(wait, cancel_futures=True)
