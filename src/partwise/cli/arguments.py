"""The commands and their options."""

from argparse import ArgumentParser
from pathlib import Path
from typing import NoReturn

from partwise import defaults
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
        ("label", "name the parts of meshes and point clouds", _add_label_options),
        ("split", "cut meshes and point clouds of any kind of object into parts", _add_split_options),
        ("fit", "find the planes, cylinders, cones, spheres and tori of meshes and scans", _add_fit_options),
        ("articulate", "find the links and joints of an object from two or more poses of it", _add_articulate_options),
        ("export", "write a saved or corrected result in other formats", _add_export_options),
        ("view", "show any task's result in the browser", _add_view_options),
        (
            "annotate",
            "label a folder of shapes in the browser, with a model that learns as you go",
            _add_annotate_options,
        ),
        ("learn", "learn a kind of object from labelled examples", _add_learn_options),
        ("search", "find the side supervision that makes a point network generalise", _add_search_options),
        ("train", "train a point network on examples of your own parts", _add_train_options),
        ("eval", "score predicted parts files against true ones", _add_eval_options),
        ("models", "list the bundled models, with their data and terms", lambda command: None),
        ("demo", "generate an object, label it and draw it", _add_demo_options),
    ):
        add_options(command := commands.add_parser(name, help=summary, description=f"{summary.capitalize()}."))
        if name not in ("models", "demo"):
            _add_reading_options(command)
    return parser


def _add_view_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("source", metavar="FILE", type=Path, help="a result, or a mesh or a point cloud that has one")
    add("parts", metavar="PARTS", type=Path, nargs="?", help="its parts file (default: beside it, or in parts/)")
    _add_server_options(command)


def _add_annotate_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("folder", metavar="DIR", type=Path, help="meshes or point clouds of one kind, which stand and face one way")
    _add_model_options(command, "suggest nothing until a model is learnt")
    _add_grammar_option(command, "any label may be typed")
    effort = "scales the time that learning takes (default: %(default)s)"
    add("--effort", type=float, default=defaults.ANNOTATE_EFFORT, help=effort)
    add("--force", action="store_true", help="replace parts files that hold something that would be lost")
    _add_server_options(command)


def _add_learn_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("examples", metavar="DIR", type=Path, nargs="+", help="shapes with parts files or named parts; PartNet folders")
    add("-o", "--output", metavar="MODEL", type=Path, required=True, help="the file to write")
    _add_grammar_option(command, "the examples' labels")
    _add_orientation_options(command, "every example", "not known, so that `label` cannot be told it")
    _add_preset_option(command)
    points = f"for paper: the guide's, with which all other counts scale (default: {defaults.PAPER_POINTS})"
    add("--points", metavar="N", type=int, help=points)
    add("--epochs", metavar="N", type=int, help=f"for paper: of each network (default: {defaults.PAPER_EPOCHS})")
    _add_shared_training_options(command, "replace MODEL even if it is not a model")


def _add_search_options(command: ArgumentParser) -> None:
    add = command.add_argument
    _add_network_options(command, "domains", "a folder of examples for each domain; fit can find domains in one")
    folder = "for the trees, the plot and the state to resume from (default: %(default)s)"
    add("-o", "--output", metavar="DIR", type=Path, default=defaults.SEARCH_FOLDER, help=folder)
    add("--rounds", metavar="N", type=int, help="of four trees each (default: the preset's)")
    add("--reward", choices=defaults.REWARDS, help="the score on a domain left out, or that less the training score")
    _add_shared_training_options(command, "start again, whatever DIR holds", on_cluster=True)


def _add_train_options(command: ArgumentParser) -> None:
    add = command.add_argument
    _add_network_options(command, "examples", "folders of shapes with parts files or named parts")
    add("-o", "--output", metavar="MODEL", type=Path, required=True, help="the file to write")
    trees = "expressions such as 'svd(centre(N))', or a search's trees.txt (default: no side loss)"
    add("--supervise", metavar="TREE", nargs="+", action="extend", default=[], help=trees)
    _add_shared_training_options(command, "replace MODEL even if it is not a model")


def _add_network_options(command: ArgumentParser, data: str, data_help: str) -> None:
    add = command.add_argument
    add("task", metavar="TASK", choices=defaults.TASKS, help=", ".join(defaults.TASKS))
    add(data, metavar="DATA", type=Path, nargs="+", help=data_help)
    _add_preset_option(command)
    add("--backbone", choices=defaults.BACKBONES, help=f"(default: {defaults.BACKBONES[0]})")
    add("--head", choices=defaults.HEADS, help="(default: the preset's)")
    add("--side-weight", metavar="W", type=float, help="of each tree's loss (default: the preset's)")


def _add_preset_option(command: ArgumentParser) -> None:
    purpose = "networks for two cores, or as published (default: %(default)s)"
    command.add_argument("--preset", choices=defaults.PRESETS, default=defaults.PRESETS[0], help=purpose)


def _add_shared_training_options(command: ArgumentParser, force_help: str, on_cluster: bool = False) -> None:
    add = command.add_argument
    add("--seed", type=int, default=0, help="the same seed gives the same result (default: %(default)s)")
    add("--effort", type=float, default=1.0, help="scales the training time (default: %(default)s)")
    _add_worker_options(command, "one a core, up to 6", on_cluster)
    add("--trust-predictions", action="store_true", help="take partwise's own output for truth too")
    add("--force", action="store_true", help=force_help)


def _add_eval_options(command: ArgumentParser) -> None:
    command.add_argument("predicted", metavar="PREDICTED", type=Path, help="a parts file, or a folder of them")
    command.add_argument("truth", metavar="TRUTH", type=Path, help="the true ones, with their shapes beside them")
    _add_grammar_option(command, "the bundled model's, or the predicted labels")
    command.add_argument(
        "--to", type=str.lower, choices=["html"], help="write a page a shape that shows the differences"
    )
    _add_output_options(command, "replace a page that partwise did not write")


def _add_server_options(command: ArgumentParser) -> None:
    command.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any that is free)")
    command.add_argument("--no-browser", dest="browse", action="store_false", help="only print the page's address")


def _add_grammar_option(command: ArgumentParser, default: str) -> None:
    purpose = f"one label path a line; or {defaults.CATEGORIES_TEXT} (default: {default})"
    command.add_argument("--grammar", metavar="FILE", help=purpose)


def _add_demo_options(command: ArgumentParser) -> None:
    command.add_argument("--category", type=str.lower, choices=defaults.CATEGORIES, default="chair")
    _add_output_options(command)


# MERGED: The options of the four tasks, and of `export`, which writes their results again.

_FORMATS_HELP = "glb, obj, stl, ply, png, html or csv"
_DEFAULT_FORMAT_HELP = f"default: {defaults.MESH_FORMAT} for a mesh, {defaults.CLOUD_FORMAT} for a cloud"
_SHAPES_HELP = (
    "a mesh (OBJ, GLB, glTF, PLY, STL, OFF, DAE, 3MF, STEP) "
    "or a point cloud (PLY, XYZ, XYZRGB, PTS, CSV, TXT, ASC, PCD, LAS, LAZ)"
)


def _add_label_options(command: ArgumentParser) -> None:
    add = command.add_argument
    _add_file_options(command)
    _add_model_options(command, "found from the shape")
    _add_orientation_options(command, "the object", "found from the shape")
    add("--level", metavar="N", type=int, help="the depth of the labels, from 1 for main parts (default: the finest)")
    add(
        "-k",
        "--k",
        type=int,
        default=defaults.DEFAULT_PROPOSALS,
        help="labellings to choose among (default: %(default)s)",
    )


def _add_split_options(command: ArgumentParser) -> None:
    _add_file_options(command)
    command.add_argument("--parts", metavar="N", type=int, help="exactly this many (default: as many as it sees)")
    command.add_argument(
        "--method", choices=defaults.SPLIT_METHODS, help="merge patches (default), a point network, or both"
    )
    command.add_argument("--model", type=Path, help="a file that `partwise train` wrote; implies --method network")
    _add_up_option(command)


def _add_fit_options(command: ArgumentParser) -> None:
    add = command.add_argument
    _add_file_options(command, f"step, {_FORMATS_HELP}")
    _add_fit_output_options(command, "the table, CSV and STEP")
    _add_units_option(command)
    _add_up_option(command)
    add("--tolerance", metavar="T", type=float, help="how far a point may lie from its surface (default: estimated)")
    add("--no-snap", dest="snap", action="store_false", help="do not make near-parallel or coaxial faces exactly so")
    add("--method", choices=defaults.GEOMETRIC_METHODS, help="grow surfaces (default), a point network alone, or both")
    add("--model", type=Path, help="a file that `partwise train fit` wrote; implies --method both")


def _add_articulate_options(command: ArgumentParser) -> None:
    add = command.add_argument
    poses = "two or more meshes or point clouds of one object, a folder of them, or a tree of such folders"
    add("sources", metavar="POSE", type=Path, nargs="+", help=poses)
    _add_batch_options(command, "urdf, mjcf, glb (animated), obj, stl, ply, png, html or csv")
    add("--method", choices=defaults.GEOMETRIC_METHODS, help="match surfaces (default), a point network alone, or both")
    add("--model", type=Path, help="a file that `partwise train articulate` wrote; by default it breaks ties")
    _add_physics_options(command)


def _add_export_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("mesh", metavar="MESH", type=Path, help=_SHAPES_HELP)
    add("parts", metavar="PARTS", type=Path, help="its parts file, as a task wrote it or as you corrected it")
    formats = f"{_FORMATS_HELP}; step for a fit; urdf or mjcf for joints. One or more ({_DEFAULT_FORMAT_HELP})"
    add("--to", metavar="FORMAT", nargs="+", action="extend", help=formats)
    add("--parts", metavar="N", dest="count", type=int, help="another level of a split, with its own parts file")
    _add_output_options(command, "replace a file that partwise did not write")
    _add_mesh_output_options(command)
    _add_fit_output_options(command, "a fit's CSV and STEP")
    later = "the later poses that `articulate` was given, for the surfaces that only they show"
    add("--poses", metavar="POSE", type=Path, nargs="+", action="extend", default=[], help=later)
    _add_physics_options(command)


def _add_file_options(command: ArgumentParser, formats: str = _FORMATS_HELP) -> None:
    command.add_argument("sources", metavar="FILE", type=Path, nargs="+", help=f"{_SHAPES_HELP}, or a folder of them")
    _add_batch_options(command, formats)


def _add_batch_options(command: ArgumentParser, formats: str) -> None:
    add = command.add_argument
    _add_output_options(command, "redo what is done, and replace a person's parts file or another task's result")
    add("--to", metavar="FORMAT", action="append", help=f"{formats}; may repeat ({_DEFAULT_FORMAT_HELP})")
    _add_mesh_output_options(command)
    _add_worker_options(command, "one a core")
    add("--json", dest="as_json", action="store_true", help="print only a summary in JSON, for scripts")


def _add_mesh_output_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--part-colours", "--part-colors", action="store_true", help="colour by part, in place of the file's own look")
    add("--separate", action="store_true", help="write one file a part")
    add("--cap", action="store_true", help="write each part as a closed solid, and name what cannot be one")


def _add_fit_output_options(command: ArgumentParser, aligned: str) -> None:
    command.add_argument(
        "--colour", "--color", choices=defaults.COLOUR_MODES, help="draw a picture too, coloured by this"
    )
    command.add_argument("--align", action="store_true", help=f"give {aligned} in the frame of the main plane and axis")


def _add_units_option(command: ArgumentParser) -> None:
    command.add_argument("--units", metavar="U", help="the input's: m, cm, mm, in or ft (default: what it declares)")


def _add_up_option(command: ArgumentParser) -> None:
    purpose = "the input's: x, y or z, or as --up=-y (default: what it declares, or else y)"
    command.add_argument("--up", metavar="AXIS", help=purpose)


def _add_physics_options(command: ArgumentParser) -> None:
    _add_units_option(command)
    command.add_argument("--size", metavar="METRES", type=float, help="its longest side, in place of --units")
    _add_up_option(command)
    add = command.add_argument_group("for URDF and MJCF").add_argument
    add("--density", metavar="KG_M3", type=float, help="(default: 600, as furniture board)")
    add("--mass", metavar="KG", type=float, help="of the whole, in place of --density")
    widen = "widen a range: link_1=0:110 (degrees or metres), link_1=free, or 1.5x for all; may repeat"
    add("--limits", metavar="RANGE", action="append", default=[], help=widen)


# MERGED: Options that several commands share.


def _add_model_options(command: ArgumentParser, default: str) -> None:
    add_either = command.add_mutually_exclusive_group().add_argument
    add_either("--category", help=f"{defaults.CATEGORIES_TEXT} (default: {default})")
    add_either("--model", type=Path, help="a file that `partwise learn` wrote")


def _add_orientation_options(command: ArgumentParser, subject: str, default: str) -> None:
    for name, verb in ("up", "stands"), ("front", "faces"):
        purpose = f"x, y or z, or as --{name}=-y: the axis along which {subject} {verb} (default: {default})"
        command.add_argument(f"--{name}", metavar="AXIS", help=purpose)


def _add_output_options(
    command: ArgumentParser, force_help: str = "replace a person's parts file, or another task's result"
) -> None:
    add = command.add_argument
    add(
        "-o",
        "--output",
        metavar="DIR",
        type=Path,
        default=defaults.OUTPUT_FOLDER,
        help="for results (default: %(default)s)",
    )
    add("--force", action="store_true", help=force_help)


def _add_reading_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("for reading").add_argument
    add("--columns", metavar="X,Y,Z", help="of a point table, by name or by number from 1; three more give the normal")
    granted = "a folder from which a mesh may take materials and textures, besides its own asset folders; may repeat"
    add("--assets", metavar="DIR", type=Path, action="append", default=[], help=granted)


def _add_worker_options(command: ArgumentParser, default: str, on_cluster: bool = True) -> None:
    add_either = command.add_mutually_exclusive_group().add_argument
    add_either("--jobs", metavar="N", type=int, help=f"processes that work (default: {default})")
    if on_cluster:
        add_either("--cluster", metavar="ADDRESS", help="work on this Dask scheduler's workers, as in tcp://HOST:8786")
