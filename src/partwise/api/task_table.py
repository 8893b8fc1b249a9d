"""The table of tasks and their options, which drives the functions, the batches and the command.

It imports neither a task nor NumPy, so that `--help` stays quick.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from partwise import defaults

COMMON_FORMATS = "glb, obj, stl, ply, png, html or csv"
EXCLUSIVE = "exclusive"


class Option(NamedTuple):
    """A keyword of a function, and its flag.

    Attributes:
        default: a bool makes the flag a switch, and a tuple lets it repeat.
        flags: by default `--name`.
        group: a heading in `--help`, or `EXCLUSIVE` for options of which only one may be given.
        scope: whether it goes to the task's loader, to `save` or its `Physics`, or to both.
        is_recorded: whether the parts file records its value, so that `view` can show the command again.
    """

    name: str
    help: str
    metavar: str | None = None
    type: Callable[[str], Any] = str
    default: Any = None
    choices: Sequence[str] | None = None
    flags: Sequence[str] = ()
    group: str | None = None
    scope: Literal["task", "output", "both"] = "task"
    is_recorded: bool = False


class Task(NamedTuple):
    """A way to find parts.

    Attributes:
        summary, formats: for `--help`.
        verb: in the past tense, for a batch's last line.
        loader: a function, or its "module:name". It takes the options as keywords, checks them, reads any model, and
            returns a function from a `Shape` to `Parts`. So a batch refuses a bad option once, and not for every file.
        options: one that is named `model` is a file or a loaded model.
        result: what its parts have. That decides the report, and which formats can be written.
        takes_poses: whether an object is several files. The function then takes their shapes and a callback for notes.
        method_with_model: the default `method` when `model` is a point network. All but the first run one.
        jit_loops: what to call its Numba loops while they compile, if it has any.
    """

    name: str
    summary: str
    verb: str
    loader: str | Callable[..., Callable[..., Any]]
    options: Sequence[Option] = ()
    result: Literal["parts", "labels", "surfaces", "joints"] = "parts"
    formats: str = COMMON_FORMATS
    takes_poses: bool = False
    method_with_model: str | None = None
    jit_loops: str | None = None

    @property
    def defaults(self) -> dict[str, Any]:
        """Of the options that the loader takes."""
        return {option.name: option.default for option in self.options if option.scope != "output"}


def model_options(default: str) -> tuple[Option, Option]:
    return (
        Option("category", f"{defaults.CATEGORIES_TEXT} (default: {default})", group=EXCLUSIVE),
        Option("model", "a file that `partwise learn` wrote", type=Path, group=EXCLUSIVE),
    )


def axis_options(subject: str, default: str) -> tuple[Option, Option]:
    up, front = (
        f"x, y or z, or as --{name}=-y: the axis along which {subject} {verb} (default: {default})"
        for name, verb in (("up", "stands"), ("front", "faces"))
    )
    return Option("up", up, "AXIS", scope="both"), Option("front", front, "AXIS")


def surface_options(aligned: str) -> tuple[Option, Option]:
    modes, spellings = defaults.COLOUR_MODES, ("--colour", "--color")
    return (
        Option("colour", "draw a picture too, coloured by this", choices=modes, flags=spellings, scope="output"),
        Option("align", f"give {aligned} in the frame of the main plane and axis", default=False, scope="output"),
    )


_UNITS = Option("units", "the input's: m, cm, mm, in or ft (default: what it declares)", "U", scope="output")
_UP_HELP = "the input's: x, y or z, or as --up=-y (default: what it declares, or else y)"
_UP = Option("up", _UP_HELP, "AXIS", scope="output")
_asset_option = partial(Option, group="for URDF and MJCF", scope="output")
_LIMITS_HELP = "widen a range: link_1=0:110 (degrees or metres), link_1=free, or 1.5x for all; may repeat"
PHYSICS_OPTIONS = (
    _UNITS,
    Option("size", "its longest side, in place of --units", "METRES", float, scope="output"),
    _UP,
    _asset_option("density", f"(default: {defaults.DEFAULT_DENSITY:g}, as furniture board)", "KG_M3", float),
    _asset_option("mass", "of the whole, in place of --density", "KG", float),
    _asset_option("limits", _LIMITS_HELP, "RANGE", default=()),
)
_method = partial(Option, "method", is_recorded=True)

_LABEL = Task(
    "label",
    "name the parts of meshes and point clouds",
    "Labelled",
    "partwise.api.tasks:load_labeller",
    (
        *model_options("found from the shape"),
        *axis_options("the object", "found from the shape"),
        Option("level", "the depth of the labels, from 1 for main parts (default: the finest)", "N", int),
        Option("k", "labellings to choose among", type=int, default=defaults.DEFAULT_PROPOSALS, flags=("-k", "--k")),
    ),
    result="labels",
)
_SPLIT = Task(
    "split",
    "cut meshes and point clouds of any kind of object into parts",
    "Split",
    "partwise.api.tasks:load_splitter",
    (
        Option("parts", "exactly this many (default: as many as it sees)", "N", int),
        _method("merge patches (default), a point network, or both", choices=("merge", "network", "both")),
        Option("model", "a file that `partwise train split` wrote", type=Path, is_recorded=True),
        _UP,
    ),
    method_with_model="network",
)
_FIT = Task(
    "fit",
    "find the planes, cylinders, cones, spheres and tori of meshes and scans",
    "Fitted",
    "partwise.api.tasks:load_fitter",
    (
        *surface_options("the table, CSV and STEP"),
        _UNITS,
        _UP,
        Option("tolerance", "how far a point may lie from its surface (default: estimated)", "T", float),
        Option("snap", "do not make near-parallel or coaxial faces exactly so", default=True, flags=("--no-snap",)),
        _method("grow surfaces (default), a point network alone, or both", choices=defaults.GEOMETRIC_METHODS),
        Option("model", "a file that `partwise train fit` wrote; implies --method both", type=Path),
    ),
    result="surfaces",
    formats=f"step, {COMMON_FORMATS}",
    method_with_model="both",
    jit_loops="fitting",
)
_ARTICULATE = Task(
    "articulate",
    "find the links and joints of an object from two or more poses of it",
    "Articulated",
    "partwise.api.tasks:load_articulator",
    (
        _method("match surfaces (default), a point network alone, or both", choices=defaults.GEOMETRIC_METHODS),
        Option("model", "a file that `partwise train articulate` wrote; by default it breaks ties", type=Path),
        *PHYSICS_OPTIONS,
    ),
    result="joints",
    formats="urdf, mjcf, glb (animated), obj, stl, ply, png, html or csv",
    takes_poses=True,
    method_with_model="ties",
    jit_loops="matching",
)
TASKS = {task.name: task for task in (_LABEL, _SPLIT, _FIT, _ARTICULATE)}
