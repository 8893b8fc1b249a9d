"""`split`: the unnamed parts of any object."""

from collections.abc import Callable
from functools import partial

from partwise import defaults
from partwise.api.inputs import Mesh
from partwise.api.tasks import NetworkSource, chosen_method, refusing_loose_faces, run_task
from partwise.parts import Parts, check_part_count
from partwise.shape import Shape


@refusing_loose_faces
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
    return run_task(load_splitter(parts, method, model), shape)


def load_splitter(count: int | None, method: str | None, model: "NetworkSource | None") -> Callable[[Shape], Parts]:
    if count is not None:
        check_part_count(count)
    method = chosen_method(method, model, defaults.SPLIT_METHODS, with_model="network")
    if method == "merge":
        return partial(_split_by_merging, count=count)
    from partwise.splitting.model import bundled_splitter
    from partwise.splitting.point_merging import with_codes
    from partwise.splitting.point_split import load_split_network, split_by_network

    if method == "both":
        return partial(with_codes(bundled_splitter(), load_split_network(model)).split, count=count)
    return partial(split_by_network, load_split_network(model), count=count)


def _split_by_merging(shape: Shape, count: int | None) -> Parts:
    from partwise.splitting.model import bundled_splitter  # Bad input should not wait for PyTorch.

    return bundled_splitter().split(shape, count)
