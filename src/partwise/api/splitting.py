"""`split`."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, TypeAlias

from partwise import defaults
from partwise.api.inputs import AnyPath, Mesh, as_shape
from partwise.errors import PartwiseError, blaming
from partwise.parts import Parts, check_part_count
from partwise.shape import Shape

if TYPE_CHECKING:
    from partwise.autogpart.network import PartNetwork

NetworkSource: TypeAlias = "PartNetwork | AnyPath"


def split(
    shape: Mesh, parts: int | None = None, *, method: str | None = None, model: "NetworkSource | None" = None
) -> Parts:
    """Cut any object into parts, in any pose and units. The result's `at` gives other numbers of parts at no cost.

    Args:
        shape: a path, a trimesh object, `(vertices, faces)`, `(vertices, faces, groups)`, or an array of points:
            (N, 3), or (N, 6) with normals.
        parts: how many. By default the model chooses.
        method: "merge"; "network", for the point network's answer alone; or "both", to merge with its advice.
        model: a point network from `train`, or the path of its file. The default method is then "network".
    """
    if parts is not None:
        check_part_count(parts)
    read = as_shape(shape)
    splitter = load_splitter(method, model)
    with blaming(shape) if isinstance(shape, str | PathLike) else nullcontext():
        return splitter(read, parts)


def load_splitter(method: str | None, model: "NetworkSource | None") -> Callable[[Shape, int | None], Parts]:
    """A point network is read now, so that a bad model is refused once and not for every file."""
    if method not in (None, *defaults.METHODS):
        raise PartwiseError(f"there is no method {method!r}, only {', '.join(defaults.METHODS)}")
    if method == "merge" and model is not None:
        raise PartwiseError("a model is a point network, so its method is `network` or `both`, not `merge`")
    if method in (None, "merge") and model is None:
        return _split_by_merging
    from partwise.splitting.model import bundled_splitter
    from partwise.splitting.point_merging import with_codes
    from partwise.splitting.point_split import load_point_network, split_by_network

    network = load_point_network(model)
    return with_codes(bundled_splitter(), network).split if method == "both" else partial(split_by_network, network)


def _split_by_merging(shape: Shape, count: int | None) -> Parts:
    from partwise.splitting.model import bundled_splitter  # Bad input should not wait for PyTorch.

    return bundled_splitter().split(shape, count)
