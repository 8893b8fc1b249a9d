"""The program that each of `children` runs: it answers calls from its standard input, until that is closed."""

import _thread
import os
import pickle
import signal
import threading
import time
import traceback
from contextlib import suppress
from functools import lru_cache
from queue import SimpleQueue
from typing import IO

import cloudpickle

GRACE_SECONDS = 2
"""Seconds in which a child that is stopped may delete a file that it had half written."""

_Call = tuple[bytes | None, bytes]
"""A function, or None for the last one again, and its arguments."""


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not be taken for a reply.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    calls: SimpleQueue[_Call | None] = SimpleQueue()
    # On Windows, a library that looks at standard input as it loads hangs while a thread is reading that pipe (NumPy's
    # issue 24290). So NumPy is loaded already, and those that come later find nothing there.
    parent = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_read_calls, args=(parent, calls), daemon=True).start()
    function, loaded = b"", lru_cache(maxsize=1)(pickle.loads)
    with suppress(BrokenPipeError):
        while call := calls.get():
            function = call[0] or function
            try:
                reply = cloudpickle.dumps((loaded(function)(*pickle.loads(call[1])), None))
            except Exception as error:
                error.add_note(f"In a child process:\n{traceback.format_exc()}")
                reply = cloudpickle.dumps((None, error))
            pickle.dump(reply, replies)
            replies.flush()


def _read_calls(parent: IO[bytes], calls: SimpleQueue[_Call | None]) -> None:
    """The pipe closes however the parent ends, even if it is killed outright."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            calls.put(pickle.load(parent))
    _thread.interrupt_main(signal.SIGTERM)
    calls.put(None)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        serve()
    os._exit(0)  # PyTorch takes half a second to unload.
