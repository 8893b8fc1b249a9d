"""A benchmark's finished runs, kept in its work folder so that a second run skips them."""

import argparse
import math
import sys
import time
from pathlib import Path
from typing import NamedTuple

import joblib

UNFINISHED = 75


def work_parser(description, plot=None):
    """With `--data` and `--work`, and with `--plot` if the name of one in docs/ is given."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    if plot:
        parser.add_argument("--plot", type=Path, default=Path(__file__).parents[1] / "docs" / plot)
    return parser


def kept(path, make):
    """What `make()` gave. It is called only if nothing is at `path` yet."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        joblib.dump(make(), path)
    return joblib.load(path)


def add_minutes(parser):
    parser.add_argument(
        "--minutes", type=float, default=math.inf, help=f"stop after so long, with the exit code {UNFINISHED}"
    )


class Deadline(NamedTuple):
    """A context that ends the program when `check` finds, in any process, that the time is up."""

    time: float

    @classmethod
    def after(cls, minutes):
        return cls(time.time() + 60 * minutes)

    def check(self, *progress):
        if time.time() > self.time:
            raise TimeoutError

    def __enter__(self):
        return self

    def __exit__(self, kind, error, trace):
        if kind is TimeoutError:
            print("The time is up. Run the same command to go on.", file=sys.stderr)
            sys.exit(UNFINISHED)
