"""The four tasks, on files and folders."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from partwise import defaults
from partwise.api.articulating import load_articulator
from partwise.api.fitting import load_fitter
from partwise.api.inputs import AnyPath
from partwise.api.save_options import format_names
from partwise.api.splitting import load_splitter
from partwise.api.tasks import NetworkSource
from partwise.axes import Hints
from partwise.batch.running import Batch, Options, run_batch
from partwise.batch.working import Task
from partwise.errors import PartwiseError
from partwise.parts import Parts
from partwise.physics import ASSET_FORMATS, Physics
from partwise.shape import Shape

if TYPE_CHECKING:
    from partwise.api.naming import ModelSource


def label_files(
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = defaults.FOLDER,
    model: "ModelSource | None" = None,
    *,
    category: str | None = None,
    up: str | None = None,
    front: str | None = None,
    level: int | None = None,
    k: int = defaults.PROPOSALS,
    **options: Unpack[Options],
) -> Batch:
    """Label files, and the meshes and clouds in folders, into `output`. Yields what became of each, in turn."""
    load = partial(_labelling, model=model, category=category, hints=Hints(up, front), level=level, k=k)
    return run_batch("label", load, sources, output, physics=Physics(up=up), **options)


def split_files(
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = defaults.FOLDER,
    parts: int | None = None,
    *,
    method: str | None = None,
    model: "NetworkSource | None" = None,
    up: str | None = None,
    **options: Unpack[Options],
) -> Batch:
    """Split files, and the meshes and clouds in folders, into `output`. Yields what became of each, in turn.

    `up` is as in `Physics`. It stands the GLB and the pictures upright, and does not change the parts.
    """
    load = partial(_splitting, count=parts, method=method, model=model)
    return run_batch("split", load, sources, output, physics=Physics(up=up), **options)


def fit_files(
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = defaults.FOLDER,
    *,
    tolerance: float | None = None,
    snap: bool = True,
    method: str | None = None,
    model: "NetworkSource | None" = None,
    colour: str | None = None,
    align: bool = False,
    units: str | None = None,
    up: str | None = None,
    **options: Unpack[Options],
) -> Batch:
    """Fit files, and the meshes and clouds in folders, into `output`. Yields what became of each, in turn.

    `units` and `up` are as in `Physics`. They scale and place the STEP file and the GLB, and do not change the parts.
    """
    load = partial(_fitting, tolerance=tolerance, snap=snap, method=method, model=model)
    physics = Physics(units=units, up=up)
    return run_batch("fit", load, sources, output, colour=colour, align=align, physics=physics, **options)


def articulate_files(
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = defaults.FOLDER,
    *,
    method: str | None = None,
    model: "NetworkSource | None" = None,
    physics: Physics | None = None,
    **options: Unpack[Options],
) -> Batch:
    """Articulate objects into `output`, each under its first pose's stem. Yields what became of each, in turn.

    The files that are named are one object's poses, and so are the files of each folder in a tree.
    """
    if method == "network" and set(ASSET_FORMATS) & set(format_names(options.get("to"))):
        raise PartwiseError("the network alone gives no joints, so there is no URDF or MJCF; try --method both")
    load = partial(load_articulator, method=method, model=model)
    return run_batch("articulate", load, sources, output, physics=physics, **options)


def _labelling(**settings: Any) -> Task:
    from partwise.api.naming import load_labeller  # Only a process that labels should wait for this.

    return _of_one_shape(load_labeller(**settings))


def _splitting(**settings: Any) -> Task:
    return _of_one_shape(load_splitter(**settings))


def _fitting(**settings: Any) -> Task:
    return _of_one_shape(load_fitter(**settings))


def _of_one_shape(task: Callable[[Shape], Parts]) -> Task:
    return lambda shapes, told: task(shapes[0])
