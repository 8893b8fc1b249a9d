"""`label` and `learn`."""

from collections.abc import Callable
from functools import partial
from numbers import Integral

from partwise import defaults
from partwise.api.inputs import ShapeSource
from partwise.api.models import ModelSource, resolve_model
from partwise.api.tasks import reject_unpacked_mesh, run_task
from partwise.axes import AxisHints
from partwise.errors import PartwiseError
from partwise.labelling.inference import label_shape
from partwise.parts import Parts
from partwise.shape import Shape


@reject_unpacked_mesh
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
    """Name the parts of a mesh or a cloud in any pose. The result's `recognition` says what it was taken for.

    Args:
        shape: a path, a trimesh object, `(vertices, faces)`, `(vertices, faces, groups)`, or an array of points.
        model: from `learn`, or the path of its file.
        category: a bundled model, in place of `model`. With neither, the category is found from the shape, and an
            object of none of them gets unnamed parts.
        up, front: the axes along which the object stands and faces, such as "z" and "-y". By default they are found.
        level: the depth of the labels, from 1 for the main parts. By default they are the finest.
        k: how many of the guide's best labellings the likelihoods choose among.
    """
    return run_task(load_labeller(model, category, AxisHints(up, front), level, k), shape)


def load_labeller(
    model: ModelSource | None, category: str | None, hints: AxisHints, level: int | None, k: int
) -> Callable[[Shape], Parts]:
    """A bad model or option is refused now, and not for every file."""
    if not 1 <= k <= defaults.MAX_PROPOSALS:
        raise PartwiseError(f"k must be from 1 to {defaults.MAX_PROPOSALS:,}, not {k:,}")
    if level is not None and (not isinstance(level, Integral) or level < 1):
        raise PartwiseError(f"the level must be a whole number of 1 or more, not {level!r}")
    if namer := resolve_model(model, category):
        namer.recogniser.check(hints)
    return partial(label_shape, model=namer, hints=hints, k=k, level=level)
