"""The `partwise` command: parse, call, print."""

import signal
from collections.abc import Sequence

from partwise.cli.arguments import build_parser
from partwise.errors import PartwiseError


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 for an answer and 1 for bad input. A mistyped command exits with 2."""
    options = vars(build_parser().parse_args(argv))
    from partwise.cli import commands, console  # After parsing, so that `--help` loads nothing.
    from partwise.io.read_options import ReadOptions

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that training processes end with this one.
    try:
        with ReadOptions.of(options.pop("columns", None), options.pop("assets", ())).activate():
            return getattr(commands, f"run_{options.pop('command')}")(**options)
    except PartwiseError as error:
        console.print_note(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        console.print_note("interrupted")
        return 130
