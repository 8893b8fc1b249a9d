"""Child processes that each run one call at a time, so that a crash fails only that call.

When a process of the standard library's pool dies, every call fails alike. That pool also needs a `__main__` guard in
the caller, and cannot start under a Dask worker. A child here reads calls from its standard input, writes any events
and then a reply to its standard output, and ends when its input closes, which it does however the parent ends.
"""

import _thread
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, NamedTuple, TypeAlias, cast

from partwise.defaults import IMPORT_FOLDER, SINGLE_THREAD_ENV
from partwise.errors import PartwiseError

_IDLE_SECONDS = 60
_GRACE_SECONDS = 2  # In which a stopped child may delete a file that it had half written.
_CPU_QUOTA_FILES = ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]  # Of cgroups v2 and v1.
# On Windows, NumPy hangs if it loads while a thread is reading standard input (its issue 24290).
_CHILD_PROGRAM = f"import numpy; from {__name__} import _child_main; _child_main()"
_READY = b"The replies start here.\n"  # Python's start-up may have printed before this.

EventListener: TypeAlias = Callable[[Any], None]


class FatalError(PartwiseError):
    """A fault that every call would meet, such as a bad model or a lost cluster."""


class ProcessDiedError(PartwiseError):
    def __init__(self, message: str = "its process crashed or was killed, perhaps for lack of memory") -> None:
        super().__init__(message)


class _Call(NamedTuple):
    """A pickled function, or None for the last one again, and its pickled arguments."""

    function: bytes | None
    arguments: bytes
    has_listener: bool


class ProcessExecutor(Executor):
    """Runs `count` calls at a time in child processes. Shutting it down stops those that are running."""

    def __init__(self, count: int) -> None:
        self._pool, self._threads = ProcessPool(), ThreadPoolExecutor(count)
        self._pickle_function = lru_cache(maxsize=1)(pickle_value)

    def submit(  # type: ignore[override]
        self, function: Callable[..., Any], /, *arguments: Any, on_event: EventListener | None = None
    ) -> Future[Any]:
        """`on_event` stays here. The function gets a keyword of that name, which relays each value to it."""
        pickled = self._pickle_function(function)
        # The arguments are pickled only when the call starts, so that a queued call holds no copy of its data.
        return self._threads.submit(lambda: unpickle_reply(self._pool.call(pickled, pickle_value(arguments), on_event)))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._pool.shutdown()
        self._threads.shutdown(wait, cancel_futures=True)


class ProcessPool:
    """As many processes as there are threads that call. One that stays idle ends."""

    def __init__(self) -> None:
        self._lock, self._is_shut_down = threading.Lock(), False
        self._idle: dict[_Child, threading.Timer] = {}
        self._busy: set[_Child] = set()

    def call(self, function: bytes, arguments: bytes, on_event: EventListener | None = None) -> bytes:
        """Run a pickled function on a pickled tuple. Returns what `unpickle_reply` reads."""
        with self._lock:
            if self._is_shut_down:
                raise ProcessDiedError
            if self._idle:
                child, timer = self._idle.popitem()
                timer.cancel()
            else:
                child = _Child()
            self._busy.add(child)
        try:
            child.send(function, arguments, has_listener=on_event is not None)
            del arguments  # They may be a training set.
            is_event, message = child.receive()
            while is_event and on_event:
                on_event(pickle.loads(message))
                is_event, message = child.receive()
        except BaseException:
            child.terminate()
            raise
        finally:
            with self._lock:
                self._busy.discard(child)
        with self._lock:
            self._idle[child] = timer = threading.Timer(_IDLE_SECONDS, self._retire, [child])
            timer.daemon = True
            timer.start()
        if self._is_shut_down:
            self._retire(child)
        return message

    def shutdown(self) -> None:
        with self._lock:
            self._is_shut_down, idle, busy = True, list(self._idle), list(self._busy)
        for child in *idle, *busy:  # All at once, so that their grace periods overlap.
            child.close_input()
        for child in busy:
            child.terminate()
        for child in idle:
            self._retire(child)

    def _retire(self, child: "_Child") -> None:
        with self._lock:
            timer = self._idle.pop(child, None)
        if timer:
            timer.cancel()
            child.terminate()


def available_cores() -> int:
    """The cores that this process may run on, within a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _CPU_QUOTA_FILES:
        with suppress(OSError, ValueError):  # With no quota, the first number is "max" or -1.
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def pickle_value(value: object) -> bytes:
    """Pickle anything, even a lambda or a function of a script."""
    import cloudpickle  # A run on one file never needs it.

    return cloudpickle.dumps(value)


def unpickle_reply(reply: bytes) -> Any:
    """What a call returned, or else its exception, raised."""
    value, error = pickle.loads(reply)
    if error:
        raise error
    return value


class _Child:
    """The parent's end of a child process."""

    def __init__(self) -> None:
        path = [str(folder) or IMPORT_FOLDER for folder in sys.path]  # A notebook may have changed its folder since.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD_PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | SINGLE_THREAD_ENV | {"PYTHONPATH": os.pathsep.join(path)},
            start_new_session=True,  # Ctrl+C reaches only the parent, which stops its children in good order.
        )
        self._calls, self._replies = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        self._function, self._is_ready = b"", False

    def send(self, function: bytes, arguments: bytes, has_listener: bool) -> None:
        """The function may hold a model, so it is sent only when it changes."""
        with suppress(OSError, ValueError):  # `receive` reports the death.
            pickle.dump(_Call(None if function == self._function else function, arguments, has_listener), self._calls)
            self._calls.flush()
        self._function = function

    def receive(self) -> tuple[bool, bytes]:
        """Whether the next message is an event and not the reply, and that message, pickled."""
        try:
            self._is_ready = self._is_ready or any(line.endswith(_READY) for line in self._replies)
            return pickle.load(self._replies)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            raise ProcessDiedError from error

    def close_input(self) -> None:
        with suppress(OSError):
            self._calls.close()

    def terminate(self) -> None:
        self.close_input()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)
        self._process.kill()
        self._process.wait()
        self._replies.close()


def _child_main() -> None:
    """The child's program: answer calls until standard input closes."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # No library may read a call, or print among the replies.
    os.dup2(2, 1)
    sys.stdout = sys.stderr  # Which is not buffered by block, and so loses nothing at `_exit`.
    replies.write(_READY)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    calls: SimpleQueue[_Call | None] = SimpleQueue()

    def send(is_event: bool, value: object) -> None:
        pickle.dump((is_event, pickle_value(value)), replies)
        replies.flush()

    function, load_function = b"", lru_cache(maxsize=1)(pickle.loads)
    with suppress(KeyboardInterrupt, BrokenPipeError):
        threading.Thread(target=_read_calls, args=(requests, calls), daemon=True).start()
        while call := calls.get():
            function = call.function or function
            keywords = {"on_event": partial(send, True)} if call.has_listener else {}
            try:
                arguments = pickle.loads(call.arguments)
                del call  # Its bytes may be a training set.
                send(False, (load_function(function)(*arguments, **keywords), None))
            except Exception as error:
                error.add_note(f"In a child process:\n{traceback.format_exc()}")
                send(False, (None, error))
            arguments = ()
    os._exit(0)  # PyTorch takes half a second to unload.


def _read_calls(requests: IO[bytes], calls: SimpleQueue[_Call | None]) -> None:
    """Queue the parent's calls. When its pipe closes, interrupt the running call, and soon after that, exit."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            calls.put(pickle.load(requests))
    _thread.interrupt_main(signal.SIGTERM)
    calls.put(None)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)
