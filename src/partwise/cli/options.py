"""Options that several commands share."""

from argparse import ArgumentParser
from pathlib import Path

from partwise import defaults


def model_options(command: ArgumentParser, default: str) -> None:
    add_either = command.add_mutually_exclusive_group().add_argument
    add_either("--category", help=f"{defaults.ANY_CATEGORY} (default: {default})")
    add_either("--model", type=Path, help="a file that `partwise learn` wrote")


def pose_options(command: ArgumentParser, subject: str, default: str) -> None:
    for name, verb in ("up", "stands"), ("front", "faces"):
        purpose = f"x, y or z, or as --{name}=-y: the axis along which {subject} {verb} (default: {default})"
        command.add_argument(f"--{name}", metavar="AXIS", help=purpose)


def folder_options(
    command: ArgumentParser, force_help: str = "replace a person's parts file, or another task's result"
) -> None:
    add = command.add_argument
    add("-o", "--output", metavar="DIR", type=Path, default=defaults.FOLDER, help="for results (default: %(default)s)")
    add("--force", action="store_true", help=force_help)


def reading_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("for reading").add_argument
    add("--columns", metavar="X,Y,Z", help="of a point table, by name or by number from 1; three more give the normal")
    granted = "a folder from which a mesh may take materials and textures, besides its own asset folders; may repeat"
    add("--assets", metavar="DIR", type=Path, action="append", default=[], help=granted)


def worker_options(command: ArgumentParser, default: str, on_cluster: bool = True) -> None:
    add_either = command.add_mutually_exclusive_group().add_argument
    add_either("--jobs", metavar="N", type=int, help=f"processes that work (default: {default})")
    if on_cluster:
        add_either("--cluster", metavar="ADDRESS", help="work on this Dask scheduler's workers, as in tcp://HOST:8786")
