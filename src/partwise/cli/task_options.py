"""The options of the four tasks, and of `export`, which writes their results again."""

from argparse import ArgumentParser
from pathlib import Path

from partwise import defaults
from partwise.cli.options import folder_options, model_options, pose_options, worker_options

_FORMATS = "glb, obj, stl, ply, png, html or csv"
_USUAL = f"default: {defaults.MESH_FORMAT} for a mesh, {defaults.CLOUD_FORMAT} for a cloud"
_SHAPES = (
    "a mesh (OBJ, GLB, glTF, PLY, STL, OFF, DAE, 3MF, STEP) "
    "or a point cloud (PLY, XYZ, XYZRGB, PTS, CSV, TXT, ASC, PCD, LAS, LAZ)"
)


def label_options(command: ArgumentParser) -> None:
    add = command.add_argument
    _file_options(command)
    model_options(command, "found from the shape")
    pose_options(command, "the object", "found from the shape")
    add("--level", metavar="N", type=int, help="the depth of the labels, from 1 for main parts (default: the finest)")
    add("-k", "--k", type=int, default=defaults.PROPOSALS, help="labellings to choose among (default: %(default)s)")


def split_options(command: ArgumentParser) -> None:
    _file_options(command)
    command.add_argument("--parts", metavar="N", type=int, help="exactly this many (default: as many as it sees)")
    command.add_argument(
        "--method", choices=defaults.SPLIT_METHODS, help="merge patches (default), a point network, or both"
    )
    command.add_argument("--model", type=Path, help="a file that `partwise train` wrote; implies --method network")
    _up_option(command)


def fit_options(command: ArgumentParser) -> None:
    add = command.add_argument
    _file_options(command, f"step, {_FORMATS}")
    _drawing_options(command, "the table, CSV and STEP")
    _units_option(command)
    _up_option(command)
    add("--tolerance", metavar="T", type=float, help="how far a point may lie from its surface (default: estimated)")
    add("--no-snap", dest="snap", action="store_false", help="do not make near-parallel or coaxial faces exactly so")
    add("--method", choices=defaults.GEOMETRIC_METHODS, help="grow surfaces (default), a point network alone, or both")
    add("--model", type=Path, help="a file that `partwise train fit` wrote; implies --method both")


def articulate_options(command: ArgumentParser) -> None:
    add = command.add_argument
    poses = "two or more meshes or point clouds of one object, a folder of them, or a tree of such folders"
    add("sources", metavar="POSE", type=Path, nargs="+", help=poses)
    _batch_options(command, "urdf, mjcf, glb (animated), obj, stl, ply, png, html or csv")
    add("--method", choices=defaults.GEOMETRIC_METHODS, help="match surfaces (default), a point network alone, or both")
    add("--model", type=Path, help="a file that `partwise train articulate` wrote; by default it breaks ties")
    _physics_options(command)


def export_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("mesh", metavar="MESH", type=Path, help=_SHAPES)
    add("parts", metavar="PARTS", type=Path, help="its parts file, as a task wrote it or as you corrected it")
    formats = f"{_FORMATS}; step for a fit; urdf or mjcf for joints. One or more ({_USUAL})"
    add("--to", metavar="FORMAT", nargs="+", action="extend", help=formats)
    add("--parts", metavar="N", dest="count", type=int, help="another level of a split, with its own parts file")
    folder_options(command, "replace a file that partwise did not write")
    _part_options(command)
    _drawing_options(command, "a fit's CSV and STEP")
    later = "the later poses that `articulate` was given, for the surfaces that only they show"
    add("--poses", metavar="POSE", type=Path, nargs="+", action="extend", default=[], help=later)
    _physics_options(command)


def _file_options(command: ArgumentParser, formats: str = _FORMATS) -> None:
    command.add_argument("sources", metavar="FILE", type=Path, nargs="+", help=f"{_SHAPES}, or a folder of them")
    _batch_options(command, formats)


def _batch_options(command: ArgumentParser, formats: str) -> None:
    add = command.add_argument
    folder_options(command, "redo what is done, and replace a person's parts file or another task's result")
    add("--to", metavar="FORMAT", action="append", help=f"{formats}; may repeat ({_USUAL})")
    _part_options(command)
    worker_options(command, "one a core")
    add("--json", dest="as_json", action="store_true", help="print only a summary in JSON, for scripts")


def _part_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--part-colours", "--part-colors", action="store_true", help="colour by part, in place of the file's own look")
    add("--separate", action="store_true", help="write one file a part")
    add("--cap", action="store_true", help="write each part as a closed solid, and name what cannot be one")


def _drawing_options(command: ArgumentParser, aligned: str) -> None:
    command.add_argument("--colour", "--color", choices=defaults.PAINTS, help="draw a picture too, coloured by this")
    command.add_argument("--align", action="store_true", help=f"give {aligned} in the frame of the main plane and axis")


def _units_option(command: ArgumentParser) -> None:
    command.add_argument("--units", metavar="U", help="the input's: m, cm, mm, in or ft (default: what it declares)")


def _up_option(command: ArgumentParser) -> None:
    purpose = "the input's: x, y or z, or as --up=-y (default: what it declares, or else y)"
    command.add_argument("--up", metavar="AXIS", help=purpose)


def _physics_options(command: ArgumentParser) -> None:
    _units_option(command)
    command.add_argument("--size", metavar="METRES", type=float, help="its longest side, in place of --units")
    _up_option(command)
    add = command.add_argument_group("for URDF and MJCF").add_argument
    add("--density", metavar="KG_M3", type=float, help="(default: 600, as furniture board)")
    add("--mass", metavar="KG", type=float, help="of the whole, in place of --density")
    widen = "widen a range: link_1=0:110 (degrees or metres), link_1=free, or 1.5x for all; may repeat"
    add("--limits", metavar="RANGE", action="append", default=[], help=widen)
