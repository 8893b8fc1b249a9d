"""What `label`, `split`, `fit` and `articulate` share.

Each has a `load_` function, which checks its options, reads its model, and gives a function from a shape to its parts.
So a batch refuses a bad option once, and not for every file.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial, wraps
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, ParamSpec, TypeAlias

import numpy as np

from partwise import defaults
from partwise.api.inputs import ShapeSource, as_shape
from partwise.errors import PartwiseError, prefix_errors
from partwise.io.read_options import AnyPath
from partwise.parts import Parts, check_part_count
from partwise.shape import Shape

if TYPE_CHECKING:
    from partwise.autogpart.network import PartNetwork


NetworkSource: TypeAlias = "PartNetwork | AnyPath"
_Arguments = ParamSpec("_Arguments")


def reject_unpacked_mesh(task: Callable[_Arguments, Parts]) -> Callable[_Arguments, Parts]:
    """Refuse `task(vertices, faces)`, which would take the vertices for a cloud and the faces for something else."""

    @wraps(task)
    def checked(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Parts:
        if len(arguments) > 1 and _is_vertex_face_pair(arguments[1], arguments[0]):
            name = task.__name__
            raise PartwiseError(
                f"a mesh of arrays is one argument: write {name}((vertices, faces)), with both brackets"
            )
        return task(*arguments, **options)

    return checked


def _is_vertex_face_pair(faces: object, vertices: object) -> bool:
    """Rows of indices into rows of floats. Two clouds of whole numbers may be two poses."""
    with suppress(TypeError, ValueError):
        if isinstance(faces, np.ndarray | list) and isinstance(vertices, np.ndarray | list):
            table = np.asarray(faces)
            is_indices = (
                table.ndim == 2 and table.dtype.kind in "iu" and 0 <= table.min() <= table.max() <= len(vertices)
            )
            return is_indices and np.asarray(vertices).dtype.kind == "f"
    return False


def run_task(task: Callable[[Shape], Parts], mesh: ShapeSource) -> Parts:
    """Its errors name the file, if `mesh` is one."""
    shape = as_shape(mesh)
    with prefix_errors(mesh) if isinstance(mesh, str | PathLike) else nullcontext():
        return task(shape)


def _resolve_method(method: str | None, model: "NetworkSource | None", methods: Sequence[str], with_model: str) -> str:
    """The first of `methods` needs no point network, and is the default. Given a `model`, `with_model` is."""
    if method is None:
        return methods[0] if model is None else with_model
    if method not in methods:
        raise PartwiseError(f"there is no method {method!r}, only {', '.join(methods)}")
    if method == methods[0] and model is not None:
        raise PartwiseError(f"a model is a point network, so its method is `network` or `both`, not `{method}`")
    return method


# MERGED: `split`: the unnamed parts of any object.


@reject_unpacked_mesh
def split(
    shape: ShapeSource, parts: int | None = None, *, method: str | None = None, model: "NetworkSource | None" = None
) -> Parts:
    """Cut any object into parts, in any pose and units. The result's `at` gives other numbers of parts at no cost.

    Args:
        shape: a path, a trimesh object, `(vertices, faces)`, `(vertices, faces, groups)`, or an array of points:
            (N, 3), or (N, 6) with normals.
        parts: how many. By default the model chooses.
        method: "merge"; "network", for the point network's answer alone; or "both", to merge with its advice.
        model: a point network from `train`, or the path of its file. The default method is then "network".
    """
    return run_task(load_splitter(parts, method, model), shape)


def load_splitter(count: int | None, method: str | None, model: "NetworkSource | None") -> Callable[[Shape], Parts]:
    if count is not None:
        check_part_count(count)
    method = _resolve_method(method, model, defaults.SPLIT_METHODS, with_model="network")
    if method == "merge":
        return partial(_split_by_merging, count=count)
    from partwise.segmentation.model import bundled_splitter
    from partwise.segmentation.point_network import load_split_network, split_by_network, with_embeddings

    if method == "both":
        return partial(with_embeddings(bundled_splitter(), load_split_network(model)).split, count=count)
    return partial(split_by_network, load_split_network(model), count=count)


def _split_by_merging(shape: Shape, count: int | None) -> Parts:
    from partwise.segmentation.model import bundled_splitter  # Bad input should not wait for PyTorch.

    return bundled_splitter().split(shape, count)


# MERGED: `fit`: the CAD surfaces of a part.


@reject_unpacked_mesh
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
        shape: as for `split`, in any pose and units.
        tolerance: how far a point may lie from its surface, in the shape's units. By default it is estimated.
        snap: make parallel, square, coaxial, coplanar and equal what is so within the residuals.
        method: "geometry"; "network", for the point network's segments alone; or "both", to start from those.
        model: a point network from `train`, or the path of its file. The default method is then "both".
    """
    return run_task(load_fitter(tolerance, snap, method, model), shape)


def load_fitter(
    tolerance: float | None, snap: bool, method: str | None, model: "NetworkSource | None"
) -> Callable[[Shape], Parts]:
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
        raise PartwiseError(f"the tolerance must be a length above 0, not {tolerance!r}")
    method = _resolve_method(method, model, defaults.GEOMETRIC_METHODS, with_model="both")
    from partwise.fitting.pipeline import FitMethod, fit_shape  # Here, so that only a fit waits for Numba.

    chosen = FitMethod()
    if method != "geometry":
        from partwise.fitting.point_network import load_fit_network, network_fit_method  # And only these for PyTorch.

        chosen = network_fit_method(load_fit_network(model), is_alone=method == "network")
    return partial(fit_shape, method=chosen, tolerance=tolerance and float(tolerance), snap=snap)


# MERGED: `articulate`: the links and joints of an object, from its poses.

_MAX_POSES = 100
_ArticulateFunction: TypeAlias = Callable[[Sequence[Shape], Callable[[str], None]], Parts]
"""Takes the poses, and a function to tell notes to."""


@reject_unpacked_mesh
def articulate(
    *poses: ShapeSource,
    method: str | None = None,
    model: "NetworkSource | None" = None,
    told: Callable[[str], None] = lambda line: None,
) -> Parts:
    """Find what moves between two or more poses of one object. Each part but the base has a `joint`.

    The parts are those of the first pose's faces or points, and `later_poses` has the others'.

    Args:
        poses: meshes or clouds, as for `split`. They need not correspond, and may be turned and shifted as a whole.
        method: "geometry"; "network", for the point network's segments alone, with no joints; or "both".
        model: a point network from `train`, or the path of its file. With no `method`, geometry finds the links
            and joints, and the network decides the points that two links suit about equally.
        told: is given a line if much of the surface could not be followed from pose to pose.
    """
    check_pose_count(len(poses))
    articulator = load_articulator(method, model)
    shapes = [as_shape(pose) for pose in poses]
    named = [replace(own, name=f"pose {n}") if own.name == Shape.name else own for n, own in enumerate(shapes, 1)]
    return articulator(named, told)


def check_pose_count(count: int) -> None:
    if not 2 <= count <= _MAX_POSES:
        raise PartwiseError(f"needs from 2 to {_MAX_POSES} poses of one object, and was given {count}")


def load_articulator(method: str | None, model: "NetworkSource | None") -> _ArticulateFunction:
    method = _resolve_method(method, model, defaults.GEOMETRIC_METHODS, with_model="ties")
    from partwise.articulation.pipeline import articulate_shapes

    if method == "geometry":
        return articulate_shapes
    # Here, so that only these wait for PyTorch.
    from partwise.articulation.point_network import articulate_by_network, load_articulate_network

    return partial(articulate_by_network, load_articulate_network(model), method=method)
