"""`split`."""

from contextlib import nullcontext
from os import PathLike

from partwise.api.inputs import Mesh, as_shape
from partwise.errors import blaming
from partwise.parts import Parts, check_part_count


def split(shape: Mesh, parts: int | None = None) -> Parts:
    """Cut any object into parts, in any pose and units. The result's `at` gives other numbers of parts at no cost.

    Args:
        shape: a path, a trimesh object, `(vertices, faces)`, `(vertices, faces, groups)`, or an array of points:
            (N, 3), or (N, 6) with normals.
        parts: how many. By default the model chooses.
    """
    if parts is not None:
        check_part_count(parts)
    read = as_shape(shape)
    from partwise.splitting.model import bundled_splitter  # Bad input should not wait for PyTorch.

    with blaming(shape) if isinstance(shape, str | PathLike) else nullcontext():
        return bundled_splitter().split(read, parts)
