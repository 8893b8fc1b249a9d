"""Remake every bundled model, and the credits.

    python recipes/remake.py --data DIR --work FOLDER

DIR is laid out as `convert_data.py` describes, with the sets `artist` and `cad`. FOLDER records each finished step, so
the same command goes on from where a run was stopped.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from open_data import encode_credits

from partwise.defaults import CATEGORIES
from partwise.io.writing import write_atomically
from partwise.nn.store import BUNDLED


def steps(data: Path, work: Path) -> Iterator[tuple[str, list[str | Path]]]:
    """Each model, with its recipe and arguments. The categories come after `split` and the encoder, which they use."""
    for name in "split", "articulate":
        yield name, [f"{name}.py", "--data", data, "--work", work / name]
    for name in "encoder", "recogniser", "split-network", "fit-network", "articulate-network":
        yield name, [f"{name.replace('-', '_')}.py", "--data", data]
    for category in CATEGORIES:
        yield category, ["naming.py", category]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    write_atomically(BUNDLED / "CREDITS.md", encode_credits(options.data))
    for name, (recipe, *arguments) in steps(options.data, options.work):
        if not (done := options.work / f"{name}.done").exists():
            print(f"Remaking {name}", flush=True)
            subprocess.run([sys.executable, Path(__file__).parent / recipe, *arguments], check=True)
            done.touch()


if __name__ == "__main__":
    main()
