"""What `label`, `split`, `fit` and `articulate` share.

Each has a `load_` function, which checks its options, reads its model, and gives a function from a shape to its parts.
So a batch refuses a bad option once, and not for every file.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import wraps
from os import PathLike
from typing import TYPE_CHECKING, ParamSpec, TypeAlias

import numpy as np

from partwise.api.inputs import AnyPath, Mesh, as_shape
from partwise.errors import PartwiseError, blaming
from partwise.parts import Parts
from partwise.shape import Shape

if TYPE_CHECKING:
    from partwise.autogpart.network import PartNetwork

NetworkSource: TypeAlias = "PartNetwork | AnyPath"
_Arguments = ParamSpec("_Arguments")


def refusing_loose_faces(task: Callable[_Arguments, Parts]) -> Callable[_Arguments, Parts]:
    """Refuse `task(vertices, faces)`, which would take the vertices for a cloud and the faces for something else."""

    @wraps(task)
    def checked(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Parts:
        if len(arguments) > 1 and _are_faces(arguments[1], arguments[0]):
            name = task.__name__
            raise PartwiseError(
                f"a mesh of arrays is one argument: write {name}((vertices, faces)), with both brackets"
            )
        return task(*arguments, **options)

    return checked


def _are_faces(faces: object, vertices: object) -> bool:
    """Rows of indices into rows of floats. Two clouds of whole numbers may be two poses."""
    with suppress(TypeError, ValueError):
        if isinstance(faces, np.ndarray | list) and isinstance(vertices, np.ndarray | list):
            table = np.asarray(faces)
            is_indices = (
                table.ndim == 2 and table.dtype.kind in "iu" and 0 <= table.min() <= table.max() <= len(vertices)
            )
            return is_indices and np.asarray(vertices).dtype.kind == "f"
    return False


def run_task(task: Callable[[Shape], Parts], mesh: Mesh) -> Parts:
    """Its errors name the file, if `mesh` is one."""
    shape = as_shape(mesh)
    with blaming(mesh) if isinstance(mesh, str | PathLike) else nullcontext():
        return task(shape)


def chosen_method(method: str | None, model: "NetworkSource | None", methods: Sequence[str], with_model: str) -> str:
    """The first of `methods` needs no point network, and is the default. Given a `model`, `with_model` is."""
    if method is None:
        return methods[0] if model is None else with_model
    if method not in methods:
        raise PartwiseError(f"there is no method {method!r}, only {', '.join(methods)}")
    if method == methods[0] and model is not None:
        raise PartwiseError(f"a model is a point network, so its method is `network` or `both`, not `{method}`")
    return method
