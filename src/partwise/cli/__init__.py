"""The `partwise` command: parse, call, print."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence

import lazy_loader

from partwise import defaults
from partwise.api.task_table import TASKS
from partwise.cli import console
from partwise.cli.arguments import build_parser
from partwise.errors import PartwiseError

_INTERRUPTED = 128 + signal.SIGINT
_ALLOCATIONS_PER_COLLECTION = 100_000  # Python's default of 700 makes the collector slow down every import.


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 for an answer and 1 for bad input. A mistyped command exits with 2."""
    options = vars(build_parser().parse_args(argv))
    task = TASKS.get(name := options.pop("command"))
    if task and argv is None and "numpy" not in sys.modules:  # This process is the command's alone.
        _tune_start_up()
    from partwise.cli import commands  # After parsing, so that `--help` loads nothing.
    from partwise.io.read_options import ReadOptions

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that child processes are stopped in good order.
    try:
        with ReadOptions.of(options.pop("columns", None), options.pop("assets", ())).activate():
            if task:
                return commands.run_task_command(task, **options)
            getattr(commands, f"run_{name}")(**options)
            return 0
    except PartwiseError as error:
        console.print_note(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        console.print_note("interrupted")
        return _INTERRUPTED


def _tune_start_up() -> None:
    """Most of a run on one file is starting and ending Python, NumPy and SciPy. Leave out what a task never uses."""
    os.environ.update(defaults.SINGLE_THREAD_ENV)
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)  # No last collection.
    import numpy

    for name in "f2py", "testing":  # SciPy's `from numpy import *` would load these, which takes a tenth of a second.
        setattr(numpy, name, lazy_loader.load(f"numpy.{name}", suppress_warning=True))
