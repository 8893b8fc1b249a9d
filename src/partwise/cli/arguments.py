"""The commands and their options."""

from argparse import ArgumentParser
from pathlib import Path
from typing import NoReturn

from partwise import defaults
from partwise.cli.options import folder_options, model_options, pose_options, reading_options, worker_options
from partwise.cli.task_options import articulate_options, export_options, fit_options, label_options, split_options
from partwise.version import __version__


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.endswith(("--up: expected one argument", "--front: expected one argument")):
            message += "; write a negative axis with an equals sign, as in --up=-y"
        self.exit(2, f"error: {message} (see `{self.prog} --help`)\n")


def build_parser() -> ArgumentParser:
    purpose = (
        "Split a 3D mesh or point cloud into parts, name them, fit CAD surfaces, find joints, and learn new objects."
    )
    parser = _Parser(prog="partwise", description=purpose)
    parser.add_argument("--version", action="version", version=f"partwise {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary, add_options in (
        ("label", "name the parts of meshes and point clouds", label_options),
        ("split", "cut meshes and point clouds of any kind of object into parts", split_options),
        ("fit", "find the planes, cylinders, cones, spheres and tori of meshes and scans", fit_options),
        ("articulate", "find the links and joints of an object from two or more poses of it", articulate_options),
        ("export", "write a saved or corrected result in other formats", export_options),
        ("view", "show any task's result in the browser", _view_options),
        ("annotate", "label a folder of shapes in the browser, with a model that learns as you go", _annotate_options),
        ("learn", "learn a kind of object from labelled examples", _learn_options),
        ("search", "find the side supervision that makes a point network generalise", _search_options),
        ("train", "train a point network on examples of your own parts", _train_options),
        ("eval", "score predicted parts files against true ones", _eval_options),
        ("models", "list the bundled models, with their data and terms", lambda command: None),
        ("demo", "generate an object, label it and draw it", _demo_options),
    ):
        add_options(command := commands.add_parser(name, help=summary, description=f"{summary.capitalize()}."))
        if name not in ("models", "demo"):
            reading_options(command)
    return parser


def _view_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("source", metavar="FILE", type=Path, help="a result, or a mesh or a point cloud that has one")
    add("parts", metavar="PARTS", type=Path, nargs="?", help="its parts file (default: beside it, or in parts/)")
    _server_options(command)


def _annotate_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("folder", metavar="DIR", type=Path, help="meshes or point clouds of one kind, which stand and face one way")
    model_options(command, "suggest nothing until a model is learnt")
    _grammar_option(command, "any label may be typed")
    effort = "scales the time that learning takes (default: %(default)s)"
    add("--effort", type=float, default=defaults.ANNOTATE_EFFORT, help=effort)
    add("--force", action="store_true", help="replace parts files that hold something that would be lost")
    _server_options(command)


def _learn_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("examples", metavar="DIR", type=Path, nargs="+", help="shapes with parts files or named parts; PartNet folders")
    add("-o", "--output", metavar="MODEL", type=Path, required=True, help="the file to write")
    _grammar_option(command, "the examples' labels")
    pose_options(command, "every example", "not known, so that `label` cannot be told it")
    _preset_option(command)
    points = f"for paper: the guide's, with which all other counts scale (default: {defaults.PAPER_POINTS})"
    add("--points", metavar="N", type=int, help=points)
    add("--epochs", metavar="N", type=int, help=f"for paper: of each network (default: {defaults.PAPER_EPOCHS})")
    _training_options(command, "replace MODEL even if it is not a model")


def _search_options(command: ArgumentParser) -> None:
    add = command.add_argument
    _network_options(command, "domains", "a folder of examples for each domain; fit can find domains in one")
    folder = "for the trees, the plot and the state to resume from (default: %(default)s)"
    add("-o", "--output", metavar="DIR", type=Path, default=defaults.SEARCH_FOLDER, help=folder)
    add("--rounds", metavar="N", type=int, help="of four trees each (default: the preset's)")
    add("--reward", choices=defaults.REWARDS, help="the score on a domain left out, or that less the training score")
    _training_options(command, "start again, whatever DIR holds", on_cluster=True)


def _train_options(command: ArgumentParser) -> None:
    add = command.add_argument
    _network_options(command, "examples", "folders of shapes with parts files or named parts")
    add("-o", "--output", metavar="MODEL", type=Path, required=True, help="the file to write")
    trees = "expressions such as 'svd(centre(N))', or a search's trees.txt (default: no side loss)"
    add("--supervise", metavar="TREE", nargs="+", action="extend", default=[], help=trees)
    _training_options(command, "replace MODEL even if it is not a model")


def _network_options(command: ArgumentParser, data: str, data_help: str) -> None:
    add = command.add_argument
    add("task", metavar="TASK", choices=defaults.TASKS, help=", ".join(defaults.TASKS))
    add(data, metavar="DATA", type=Path, nargs="+", help=data_help)
    _preset_option(command)
    add("--backbone", choices=defaults.BACKBONES, help=f"(default: {defaults.BACKBONES[0]})")
    add("--head", choices=defaults.HEADS, help="(default: the preset's)")
    add("--side-weight", metavar="W", type=float, help="of each tree's loss (default: the preset's)")


def _preset_option(command: ArgumentParser) -> None:
    purpose = "networks for two cores, or as published (default: %(default)s)"
    command.add_argument("--preset", choices=defaults.PRESETS, default=defaults.PRESETS[0], help=purpose)


def _training_options(command: ArgumentParser, force_help: str, on_cluster: bool = False) -> None:
    add = command.add_argument
    add("--seed", type=int, default=0, help="the same seed gives the same result (default: %(default)s)")
    add("--effort", type=float, default=1.0, help="scales the training time (default: %(default)s)")
    worker_options(command, "one a core, up to 6", on_cluster)
    add("--trust-predictions", action="store_true", help="take partwise's own output for truth too")
    add("--force", action="store_true", help=force_help)


def _eval_options(command: ArgumentParser) -> None:
    command.add_argument("predicted", metavar="PREDICTED", type=Path, help="a parts file, or a folder of them")
    command.add_argument("truth", metavar="TRUTH", type=Path, help="the true ones, with their shapes beside them")
    _grammar_option(command, "the bundled model's, or the predicted labels")
    command.add_argument(
        "--to", type=str.lower, choices=["html"], help="write a page a shape that shows the differences"
    )
    folder_options(command, "replace a page that partwise did not write")


def _server_options(command: ArgumentParser) -> None:
    command.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any that is free)")
    command.add_argument("--no-browser", dest="browse", action="store_false", help="only print the page's address")


def _grammar_option(command: ArgumentParser, default: str) -> None:
    purpose = f"one label path a line; or {defaults.ANY_CATEGORY} (default: {default})"
    command.add_argument("--grammar", metavar="FILE", help=purpose)


def _demo_options(command: ArgumentParser) -> None:
    command.add_argument("--category", type=str.lower, choices=defaults.CATEGORIES, default="chair")
    folder_options(command)
