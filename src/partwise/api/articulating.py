"""`articulate`: the links and joints of an object, from its poses."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from partwise import defaults
from partwise.api.inputs import Mesh, as_shape
from partwise.api.tasks import NetworkSource, chosen_method, refusing_loose_faces
from partwise.errors import PartwiseError
from partwise.parts import Parts
from partwise.shape import Shape

MOST_POSES = 100
Articulator: TypeAlias = Callable[[Sequence[Shape], Callable[[str], None]], Parts]
"""Takes the poses, and a function to tell notes to."""


@refusing_loose_faces
def articulate(
    *poses: Mesh,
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
    if not 2 <= count <= MOST_POSES:
        raise PartwiseError(f"needs from 2 to {MOST_POSES} poses of one object, and was given {count}")


def load_articulator(method: str | None, model: "NetworkSource | None") -> Articulator:
    method = chosen_method(method, model, defaults.GEOMETRIC_METHODS, with_model="ties")
    from partwise.articulation.articulator import articulate_shapes

    if method == "geometry":
        return articulate_shapes
    # Here, so that only these wait for PyTorch.
    from partwise.articulation.point_articulate import articulate_by_network, load_articulate_network

    return partial(articulate_by_network, load_articulate_network(model), method=method)
