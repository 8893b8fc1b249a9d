"""The time and the peak memory of a Python program, start-up included. It needs Linux."""

import subprocess
import sys
import time

COMMAND = "import sys, partwise.cli as c; assert not c.main()"
"""The program that is `partwise` itself."""
_PEAK = "\nprint(open('/proc/self/status').read())"
"""The child reports its own peak, as its `ru_maxrss` would start from its parent's."""


def time_and_memory(program, arguments, folder, environment=None):
    """Seconds and gigabytes, of the source text `program` run in `folder`."""
    start, command = time.perf_counter(), [sys.executable, "-c", program + _PEAK, *arguments]
    printed = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    return time.perf_counter() - start, int(printed.partition("VmHWM:")[2].split()[0]) / 1e6
