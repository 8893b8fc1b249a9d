"""The four tasks as functions, and the loader of each. A loader imports its task, so that no task waits for another."""

import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, wraps
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias

import numpy as np

from partwise import defaults
from partwise.api.inputs import ShapeSource, as_shape, prefix_if_path
from partwise.api.models import ModelSource, is_splitter, resolve_model
from partwise.api.task_table import TASKS, Task
from partwise.axes import AxisHints
from partwise.errors import OnNote, PartwiseError, require_extra
from partwise.io.read_options import AnyPath
from partwise.parts import Parts, check_part_count
from partwise.shape import Shape

if TYPE_CHECKING:
    from partwise.autogpart.network import PartNetwork
    from partwise.segmentation.model import Splitter

_MAX_POSES = 100

NetworkSource: TypeAlias = "PartNetwork | AnyPath"
SplitModelSource: TypeAlias = "Splitter | NetworkSource"
ShapeFunction: TypeAlias = Callable[[Shape], Parts]
TaskFunction: TypeAlias = Callable[[Sequence[Shape], OnNote], Parts]
"""Takes an object's poses or its one shape, and a callback for notes."""
_Arguments = ParamSpec("_Arguments")


def _reject_unpacked_mesh(function: Callable[_Arguments, Parts]) -> Callable[_Arguments, Parts]:
    """Refuse `function(vertices, faces)`, which would take the vertices for a cloud and the faces for an option."""

    @wraps(function)
    def checked(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Parts:
        if len(arguments) > 1 and _are_vertices_and_faces(arguments[0], arguments[1]):
            call = f"{function.__name__}((vertices, faces))"
            raise PartwiseError(f"a mesh of arrays is one argument: write {call}, with both brackets")
        return function(*arguments, **options)

    return checked


@_reject_unpacked_mesh
def label(
    shape: ShapeSource,
    model: ModelSource | None = None,
    *,
    category: str | None = None,
    up: str | None = None,
    front: str | None = None,
    level: int | None = None,
    k: int = defaults.DEFAULT_PROPOSALS,
) -> Parts:
    """Name the parts of a mesh or a cloud in any orientation. The result's `recognition` says what it was taken for.

    Args:
        shape: a path, a trimesh object, `(vertices, faces)`, `(vertices, faces, groups)`, or an array of points.
        model: from `learn`, or the path of its file.
        category: a bundled model, in place of `model`. With neither, the category is found from the shape, and an
            object of none of them gets unnamed parts.
        up, front: the axes along which the object stands and faces, such as "z" and "-y". By default they are found.
        level: the depth of the labels, from 1 for the main parts. By default they are the finest.
        k: how many of the guide's best labellings the likelihoods choose among.
    """
    return run_task("label", shape, model=model, category=category, up=up, front=front, level=level, k=k)


@_reject_unpacked_mesh
def split(
    shape: ShapeSource, parts: int | None = None, *, method: str | None = None, model: "SplitModelSource | None" = None
) -> Parts:
    """Cut any object into parts, in any orientation and units. The result's `at` gives other numbers at no cost.

    Args:
        shape: a path, a trimesh object, `(vertices, faces)`, `(vertices, faces, groups)`, or an array of points:
            (N, 3), or (N, 6) with normals.
        parts: how many. By default the model chooses.
        method: "merge"; "network", for the point network's answer alone; or "both", to merge with its embeddings.
        model: from `train`, or the path of its file. If it is a point network, the default method is "network".
    """
    return run_task("split", shape, parts=parts, method=method, model=model)


@_reject_unpacked_mesh
def fit(
    shape: ShapeSource,
    *,
    tolerance: float | None = None,
    snap: bool = True,
    method: str | None = None,
    model: "NetworkSource | None" = None,
) -> Parts:
    """Find the planes, cylinders, cones, spheres and tori of a mesh or a cloud. Each part has a `primitive`.

    Args:
        shape: as for `split`, in any orientation and units.
        tolerance: how far a point may lie from its surface, in the shape's units. By default it is estimated.
        snap: make parallel, perpendicular, coaxial, coplanar and equal what is so within the residuals.
        method: "geometry"; "network", for the point network's segments alone; or "both", to start from those.
        model: a point network from `train`, or the path of its file. The default method is then "both".
    """
    return run_task("fit", shape, tolerance=tolerance, snap=snap, method=method, model=model)


@_reject_unpacked_mesh
def articulate(
    *poses: ShapeSource,
    method: str | None = None,
    model: "NetworkSource | None" = None,
    told: OnNote = lambda line: None,
) -> Parts:
    """Find what moves between two or more poses of one object. Each part but the base has a `joint`.

    The parts are those of the first pose's faces or points, and `later_poses` has the others'.

    Args:
        poses: meshes or clouds, as for `split`. They need not correspond, and may be rotated and moved as a whole.
        method: "geometry"; "network", for the point network's segments alone, with no joints; or "both".
        model: a point network from `train`, or the path of its file. With no `method`, geometry finds the links
            and joints, and the network decides the points that two links suit about equally.
        told: is given a line if much of the surface could not be tracked from pose to pose.
    """
    return run_task("articulate", *poses, on_note=told, method=method, model=model)


def run_task(name: str, *sources: ShapeSource, on_note: OnNote = lambda line: None, **options: Any) -> Parts:
    """Run a task of the table on one shape, or on an object's poses."""
    task = TASKS[name]
    if task.takes_poses:
        check_pose_count(len(sources))
    function = load_task(task, task.defaults | options)
    shapes = [as_shape(source) for source in sources]
    if not task.takes_poses:
        with prefix_if_path(sources[0]):
            return function(shapes, on_note)
    named = [replace(pose, name=f"pose {n}") if pose.name == Shape.name else pose for n, pose in enumerate(shapes, 1)]
    return function(named, on_note)


def load_task(task: Task, options: Mapping[str, Any]) -> TaskFunction:
    loader = pkgutil.resolve_name(task.loader) if isinstance(task.loader, str) else task.loader
    function = loader(**resolve_method(task, options))
    return function if task.takes_poses else lambda shapes, on_note: function(shapes[0])


def resolve_method(task: Task, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The options with their `method` checked, or chosen. One that runs a point network needs PyTorch."""
    if not task.method_with_model:
        return options
    methods = next(option.choices or () for option in task.options if option.name == "method")
    method, has_model = options["method"], options["model"] is not None
    if task.name == "split" and has_model and is_splitter(options["model"]):
        if (method or methods[0]) not in ("merge", "both"):
            raise PartwiseError(
                f"the model has no method `{method}`; `partwise train --method network` makes one that has"
            )
        method, has_model = method or methods[0], False
    if method is None:
        method = task.method_with_model if has_model else methods[0]
    elif method not in methods:
        raise PartwiseError(f"there is no method {method!r}, only {', '.join(methods)}")
    if method != methods[0]:
        require_extra("a point network", "torch")
    elif has_model:
        raise PartwiseError(f"the model is a point network, so its method is `network` or `both`, not `{method}`")
    return {**options, "method": method}


def check_pose_count(count: int) -> None:
    if not 2 <= count <= _MAX_POSES:
        raise PartwiseError(f"needs from 2 to {_MAX_POSES} poses of one object, and was given {count}")


def load_labeller(
    model: ModelSource | None, category: str | None, up: str | None, front: str | None, level: int | None, k: int
) -> ShapeFunction:
    hints = AxisHints(up, front)
    if not 1 <= k <= defaults.MAX_PROPOSALS:
        raise PartwiseError(f"k must be from 1 to {defaults.MAX_PROPOSALS:,}, not {k:,}")
    if level is not None and (not isinstance(level, Integral) or level < 1):
        raise PartwiseError(f"the level must be a whole number of 1 or more, not {level!r}")
    from partwise.labelling.inference import label_shape

    if loaded := resolve_model(model, category):
        loaded.recogniser.check(hints)
    return partial(label_shape, model=loaded, hints=hints, k=k, level=level)


def load_splitter(parts: int | None, method: str, model: "SplitModelSource | None") -> ShapeFunction:
    if parts is not None:
        check_part_count(parts)
    from partwise.segmentation.model import Splitter, bundled_splitter, read_splitter

    if isinstance(model, str | PathLike) and is_splitter(model):
        model = read_splitter(Path(model))
    splitter, network = (model, None) if isinstance(model, Splitter) else (bundled_splitter(), model)
    if method == "merge":
        return partial(splitter.split, count=parts)
    from partwise.autogpart.network import as_network
    from partwise.segmentation.point_network import SplitTask, split_by_network, with_embeddings

    if method == "both":
        return partial(with_embeddings(splitter, as_network(network, SplitTask())).split, count=parts)
    return partial(split_by_network, as_network(network, SplitTask()), count=parts)


def load_fitter(tolerance: float | None, snap: bool, method: str, model: "NetworkSource | None") -> ShapeFunction:
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
        raise PartwiseError(f"the tolerance must be a length above 0, not {tolerance!r}")
    from partwise.fitting.pipeline import FitMethod, fit_shape

    chosen = FitMethod()
    if method != "geometry":
        from partwise.autogpart.network import as_network
        from partwise.fitting.point_network import FitTask, network_fit_method

        chosen = network_fit_method(as_network(model, FitTask()), is_alone=method == "network")
    return partial(fit_shape, method=chosen, tolerance=tolerance and float(tolerance), snap=snap)


def load_articulator(method: str, model: "NetworkSource | None") -> TaskFunction:
    from partwise.articulation.pipeline import articulate_shapes

    if method == "geometry":
        return articulate_shapes
    from partwise.articulation.point_network import ArticulateTask, articulate_by_network
    from partwise.autogpart.network import as_network

    return partial(articulate_by_network, as_network(model, ArticulateTask()), method=method)


def _are_vertices_and_faces(vertices: object, faces: object) -> bool:
    """Rows of floats, and rows of indices into them. Two clouds of whole numbers may be two poses."""
    with suppress(TypeError, ValueError):
        if isinstance(faces, np.ndarray | list) and isinstance(vertices, np.ndarray | list):
            rows = np.asarray(faces)
            is_indices = rows.ndim == 2 and rows.dtype.kind in "iu" and 0 <= rows.min() <= rows.max() <= len(vertices)
            return is_indices and np.asarray(vertices).dtype.kind == "f"
    return False
