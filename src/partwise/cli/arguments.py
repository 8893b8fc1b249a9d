"""The commands and their options."""

from argparse import ArgumentParser
from pathlib import Path
from typing import NoReturn

from partwise import defaults
from partwise.version import __version__


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see `{self.prog} --help`)\n")


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="partwise", description="Name the parts of a 3D mesh, and learn new kinds of object.")
    parser.add_argument("--version", action="version", version=f"partwise {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary, add_options in (
        ("label", "name the parts of meshes", _label_options),
        ("learn", "learn a kind of object from labelled examples", _learn_options),
        ("eval", "score predicted parts files against true ones", _eval_options),
        ("models", "list the bundled models, with their data and terms", lambda command: None),
        ("demo", "generate a chair, label it and draw it", _folder_options),
    ):
        add_options(commands.add_parser(name, help=summary, description=f"{summary.capitalize()}."))
    return parser


def _label_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("sources", metavar="FILE", type=Path, nargs="+", help="an OBJ, GLB, glTF, PLY, STL or OFF file, or a folder")
    _folder_options(command)
    add_either = command.add_mutually_exclusive_group().add_argument
    add_either("--category", help=f"a bundled model (default: {defaults.CATEGORY})")
    add_either("--model", type=Path, help="a file that `partwise learn` wrote")
    add("--to", metavar="FORMAT", action="append", help="glb (the default) or png, beside the parts file; may repeat")
    add("-k", "--k", type=int, default=defaults.PROPOSALS, help="labellings to choose among (default: %(default)s)")


def _learn_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("examples", metavar="DIR", type=Path, nargs="+", help="meshes with parts files or named parts; PartNet folders")
    add("-o", "--output", metavar="MODEL", type=Path, required=True, help="the file to write")
    _grammar_option(command, "the examples' labels")
    add("--seed", type=int, default=0, help="the same seed gives the same model (default: %(default)s)")
    add("--effort", type=float, default=1.0, help="scales the training time (default: %(default)s)")
    add("--jobs", type=int, help="processes that train (default: one a core, up to 6)")
    add("--trust-predictions", action="store_true", help="take partwise's own output for truth too")
    add("--force", action="store_true", help="replace MODEL even if it is not a model")


def _eval_options(command: ArgumentParser) -> None:
    command.add_argument("predicted", metavar="PREDICTED", type=Path, help="a parts file, or a folder of them")
    command.add_argument("truth", metavar="TRUTH", type=Path, help="the true ones, with their meshes beside them")
    _grammar_option(command, "the bundled model's, or the predicted labels")


def _grammar_option(command: ArgumentParser, default: str) -> None:
    names = "chair, knife, lamp, storage, table or vase"
    command.add_argument("--grammar", metavar="FILE", help=f"one label path a line; or {names} (default: {default})")


def _folder_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("-o", "--output", metavar="DIR", type=Path, default=defaults.FOLDER, help="for results (default: %(default)s)")
    add("--force", action="store_true", help="replace a person's parts file, or another task's result")
