"""The commands and their options. Those of the tasks come from `api.task_table`."""

from argparse import ArgumentParser, _ActionsContainer
from pathlib import Path
from typing import Any, NoReturn

from partwise import defaults
from partwise.api import task_table
from partwise.api.task_table import COMMON_FORMATS, EXCLUSIVE, TASKS, Option, Task
from partwise.defaults import PRESETS
from partwise.version import __version__

_PURPOSE = "Split a 3D mesh or point cloud into parts, name them, fit CAD surfaces, find joints, and learn new objects."
_DEFAULT_FORMATS = f"default: {defaults.MESH_FORMAT} for a mesh, {defaults.CLOUD_FORMAT} for a cloud"
_SHAPES = (
    "a mesh (OBJ, GLB, glTF, PLY, STL, OFF, DAE, 3MF, STEP) "
    "or a point cloud (PLY, XYZ, XYZRGB, PTS, CSV, TXT, ASC, PCD, LAS, LAZ)"
)
_POSES = "two or more meshes or point clouds of one object, a folder of them, or a tree of such folders"
_OUTPUT = Option("output", "for results", "DIR", Path, defaults.OUTPUT_FOLDER, flags=("-o", "--output"))
_PRESET = Option("preset", "networks for two cores, or as published", default=PRESETS[0], choices=PRESETS)


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.endswith(("--up: expected one argument", "--front: expected one argument")):
            message += "; write a negative axis with an equals sign, as in --up=-y"
        self.exit(2, f"error: {message} (see `{self.prog} --help`)\n")


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="partwise", description=_PURPOSE)
    parser.add_argument("--version", action="version", version=f"partwise {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")

    for task in TASKS.values():
        _task(add(task.name, task.summary), task)
    _export(add("export", "write a saved or corrected result in other formats"))
    _view(add("view", "show any task's result in the browser"))
    _annotate(add("annotate", "label a folder of shapes in the browser, with a model that learns as you go"))
    _learn(add("learn", "learn a kind of object from labelled examples"))
    _search(add("search", "find the point network and the intermediate supervision that generalise best"))
    _train(add("train", "adapt `split` to your own idea of a part, or train a point network"))
    _eval(add("eval", "score predicted parts files against true ones"))
    for command in commands.choices.values():  # Those so far read the user's shapes.
        _add_reading_options(command)
    add("models", "list the bundled models, with their data and terms")
    _demo(add("demo", "generate an object, label it and draw it"))
    return parser


def _task(command: ArgumentParser, task: Task) -> None:
    add = command.add_argument
    metavar, sources = ("POSE", _POSES) if task.takes_poses else ("FILE", f"{_SHAPES}, or a folder of them")
    add("sources", metavar=metavar, type=Path, nargs="+", help=sources)
    _add_output_options(command, "redo what is done, and replace a person's parts file or another task's result")
    add("--to", metavar="FORMAT", action="append", help=f"{task.formats}; may repeat ({_DEFAULT_FORMATS})")
    _add_mesh_options(command)
    _add_worker_options(command, "one a core", on_cluster=True)
    add("--json", dest="as_json", action="store_true", help="print only a summary in JSON, for scripts")
    _add_options(command, *task.options)


def _export(command: ArgumentParser) -> None:
    add = command.add_argument
    add("mesh", metavar="MESH", type=Path, help=_SHAPES)
    add("parts", metavar="PARTS", type=Path, help="its parts file, as a task wrote it or as you corrected it")
    formats = f"{COMMON_FORMATS}; step for a fit; urdf or mjcf for joints. One or more ({_DEFAULT_FORMATS})"
    add("--to", metavar="FORMAT", nargs="+", action="extend", help=formats)
    add("--parts", metavar="N", dest="count", type=int, help="another level of a split, with its own parts file")
    _add_output_options(command, "replace a file that partwise did not write")
    _add_mesh_options(command)
    _add_options(command, *task_table.surface_options("a fit's CSV and STEP"))
    later = "the later poses that `articulate` was given, for the surfaces that only they show"
    add("--poses", metavar="POSE", type=Path, nargs="+", action="extend", default=[], help=later)
    _add_options(command, *task_table.PHYSICS_OPTIONS)


def _view(command: ArgumentParser) -> None:
    add = command.add_argument
    add("source", metavar="FILE", type=Path, help="a result, or a mesh or a point cloud that has one")
    add("parts", metavar="PARTS", type=Path, nargs="?", help="its parts file (default: beside it, or in parts/)")
    _add_server_options(command)


def _annotate(command: ArgumentParser) -> None:
    add = command.add_argument
    add("folder", metavar="DIR", type=Path, help="meshes or point clouds of one kind, which stand and face one way")
    effort = Option("effort", "scales the time that learning takes", type=float, default=defaults.ANNOTATE_EFFORT)
    models = task_table.model_options("suggest nothing until a model is learnt")
    _add_options(command, *models, _grammar_option("any label may be typed"), effort)
    add("--force", action="store_true", help="replace parts files that hold something that would be lost")
    _add_server_options(command)


def _learn(command: ArgumentParser) -> None:
    add = command.add_argument
    add("examples", metavar="DIR", type=Path, nargs="+", help="shapes with parts files or named parts; PartNet folders")
    add("-o", "--output", metavar="MODEL", type=Path, required=True, help="the file to write")
    axes = task_table.axis_options("every example", "not known, so that `label` cannot be told it")
    _add_options(command, _grammar_option("the examples' labels"), *axes, _PRESET)
    points = f"for paper: the guide's, with which all other counts scale (default: {defaults.PAPER_POINTS})"
    add("--points", metavar="N", type=int, help=points)
    add("--epochs", metavar="N", type=int, help=f"for paper: of each network (default: {defaults.PAPER_EPOCHS})")
    _add_training_options(command, "replace MODEL even if it is not a model")


def _search(command: ArgumentParser) -> None:
    add = command.add_argument
    _add_network_options(command, "domains", "a folder of examples for each domain; fit can find domains in one")
    folder = "for the finding, the plot and the state to resume from"
    _add_options(command, _OUTPUT._replace(help=folder, default=defaults.SEARCH_FOLDER))
    add("--minutes", metavar="M", type=float, help="fit the trials' lengths to about this time")
    add("--rounds", metavar="N", type=int, help="search as published, for trees alone, in rounds of four")
    add("--reward", choices=defaults.REWARDS, help="the score on a domain left out, or that less the training score")
    _add_training_options(command, "start again, whatever DIR holds", on_cluster=True)


def _train(command: ArgumentParser) -> None:
    add = command.add_argument
    _add_network_options(command, "examples", "folders of shapes with parts files or named parts")
    add("-o", "--output", metavar="MODEL", type=Path, required=True, help="the file to write")
    methods = "adapt the bundled model (split's default), or train a point network, as its options imply"
    add("--method", choices=defaults.TRAINING_METHODS, help=methods)
    add("--finding", metavar="DIR", type=Path, help="a search's folder, for the settings and trees that it recommends")
    trees = "expressions such as 'svd(centre(N))', or a search's trees.txt (default: no auxiliary loss)"
    add("--supervise", metavar="TREE", nargs="+", action="extend", help=trees)
    _add_training_options(command, "replace MODEL even if it is not a model")


def _eval(command: ArgumentParser) -> None:
    add = command.add_argument
    add("predicted", metavar="PREDICTED", type=Path, help="a parts file, or a folder of them")
    add("truth", metavar="TRUTH", type=Path, help="the true ones, with their shapes beside them")
    _add_options(command, _grammar_option("the bundled model's, or the predicted labels"))
    add("--to", type=str.lower, choices=["html"], help="write a page a shape that shows the differences")
    _add_output_options(command, "replace a page that partwise did not write")


def _demo(command: ArgumentParser) -> None:
    command.add_argument("--category", type=str.lower, choices=defaults.CATEGORIES, default="chair")
    _add_output_options(command, "replace a person's parts file, or another task's result")


def _add_options(command: ArgumentParser, *options: Option) -> None:
    groups: dict[str | None, _ActionsContainer] = {None: command}
    for option in options:
        title, default = option.group, option.default
        if title == EXCLUSIVE and title not in groups:
            groups[title] = command.add_mutually_exclusive_group()
        elif title not in groups:
            groups[title] = command.add_argument_group(title)
        settings: dict[str, Any] = {"type": option.type, "metavar": option.metavar, "choices": option.choices}
        text = option.help
        if isinstance(default, bool):
            settings = {"action": "store_false" if default else "store_true"}
        elif isinstance(default, tuple):
            settings["action"], default = "append", list(default)
        elif default is not None:
            text += f" (default: {default})"
        flags = option.flags or [f"--{option.name.replace('_', '-')}"]
        groups[title].add_argument(*flags, dest=option.name, default=default, help=text, **settings)


def _grammar_option(default: str) -> Option:
    return Option("grammar", f"one label path a line; or {defaults.CATEGORIES_TEXT} (default: {default})", "FILE")


def _add_output_options(command: ArgumentParser, force_help: str) -> None:
    _add_options(command, _OUTPUT, Option("force", force_help, default=False))


def _add_mesh_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--part-colours", "--part-colors", action="store_true", help="colour by part, in place of the file's colours")
    add("--separate", action="store_true", help="write one file a part")
    add("--cap", action="store_true", help="write each part as a closed solid, and name what cannot be one")


def _add_reading_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("for reading").add_argument
    add("--columns", metavar="X,Y,Z", help="of a point table, by name or by number from 1; three more give the normal")
    assets = "a folder from which a mesh may take materials and textures, besides its own asset folders; may repeat"
    add("--assets", metavar="DIR", type=Path, action="append", default=[], help=assets)


def _add_worker_options(command: ArgumentParser, default: str, on_cluster: bool) -> None:
    add = command.add_mutually_exclusive_group().add_argument
    add("--jobs", metavar="N", type=int, help=f"processes that work (default: {default})")
    if on_cluster:
        add("--cluster", metavar="ADDRESS", help="work on this Dask scheduler's workers, as in tcp://HOST:8786")


def _add_server_options(command: ArgumentParser) -> None:
    command.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any that is free)")
    command.add_argument("--no-browser", dest="browse", action="store_false", help="only print the page's address")


def _add_network_options(command: ArgumentParser, data: str, data_help: str) -> None:
    add = command.add_argument
    add("task", metavar="TASK", choices=defaults.NETWORK_TASKS, help=", ".join(defaults.NETWORK_TASKS))
    add(data, metavar="DATA", type=Path, nargs="+", help=data_help)
    _add_options(command, _PRESET)
    add = command.add_argument_group("the point network", "`search` chooses those that are not given.").add_argument
    add("--backbone", choices=defaults.BACKBONES)
    add("--head", choices=defaults.HEADS)
    add(
        "--inputs",
        choices=defaults.INPUTS,
        help="local: none that tell a place in the cloud; plain: position and normal",
    )
    add("--augmentation", choices=defaults.AUGMENTATIONS, help="of each cloud at each step")
    add("--side-weight", metavar="W", type=float, help="of each tree's loss")


def _add_training_options(command: ArgumentParser, force_help: str, on_cluster: bool = False) -> None:
    add = command.add_argument
    add("--seed", type=int, default=0, help="the same seed gives the same result (default: %(default)s)")
    add("--effort", type=float, default=1.0, help="scales the training time (default: %(default)s)")
    _add_worker_options(command, f"one a core, up to {defaults.MAX_TRAINING_WORKERS}", on_cluster)
    add("--trust-predictions", action="store_true", help="take partwise's own output for truth too")
    add("--force", action="store_true", help=force_help)
