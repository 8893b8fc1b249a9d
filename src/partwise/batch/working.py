"""All that happens to one file, in whichever process: read it, and then skip it, or run the task and save."""

import secrets
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from partwise.api.articulating import check_pose_count
from partwise.api.delivery import deliver, with_frame
from partwise.api.earlier_result import check_same_input
from partwise.api.ownership import check_destinations, earlier_parts
from partwise.api.save_options import SaveOptions, asset_meshes, result_path
from partwise.batch.digests import digest
from partwise.batch.planning import Item
from partwise.batch.records import Order
from partwise.batch.results import Result, Status
from partwise.errors import PartwiseError, blaming
from partwise.files.meshes import read_shape
from partwise.files.parts_file import PARTS_SUFFIX, answer_digest, is_corrected
from partwise.files.read_options import ReadOptions
from partwise.geometry.shares import part_shares
from partwise.nets.children import Refusal
from partwise.parts import MadeBy, Parts, Source
from partwise.physics import Physics
from partwise.shape import Shape

Task: TypeAlias = Callable[[Sequence[Shape], Callable[[str], None]], Parts]
"""Takes an object's poses or its one shape, and a function to tell notes to."""


@dataclass(frozen=True)
class Job:
    """What all the files of a batch share. Its copies in other processes are equal, by their `name`.

    Attributes:
        request: a digest of the version, the model and the options, but for the formats.
        options: those of the task that are not its defaults, as words of a command line.
        keeps_corrections: whether a corrected result counts as done, and not as an error.
    """

    command: str
    load: Callable[[], Task] = field(compare=False)
    saving: SaveOptions = field(compare=False)
    reading: ReadOptions
    request: str
    options: tuple[str | Path, ...]
    keeps_corrections: bool
    name: str = field(default_factory=secrets.token_hex)

    @property
    def is_articulated(self) -> bool:
        return self.command == "articulate"


def work(job: Job, item: Item) -> Result:
    """Raises only a `Refusal`. Any other error is the file's own."""
    source, start = item.files[0], time.perf_counter()
    try:
        result = _work(job, item)
    except Refusal:
        raise
    except PartwiseError as error:
        result = Result.of_error(source, str(error))
    except MemoryError:
        result = Result.of_error(source, f"{source}: needs more memory than there is")
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        fault = f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"
        result = Result.of_error(source, f"{source}: a fault in partwise, {fault}")
    return replace(result, seconds=time.perf_counter() - start)


def work_elsewhere(job: Job, item: Item) -> Result:
    return replace(work(job, item), held=None)


def _work(job: Job, item: Item) -> Result:
    if job.is_articulated:
        with _blaming_input(job, item):
            check_pose_count(len(item.files))
    with blaming(parts_path := Path(f"{item.stem}{PARTS_SUFFIX}")):
        may_be_done = not job.saving.force and parts_path.is_file()
    if not may_be_done:
        _task(job)  # A bad model is refused before any file is blamed.
    with job.reading.applied():
        shapes = [read_shape(file) for file in item.files]
    formats = job.saving.formats_for(shapes[0])
    named = item.files[:1] if item.folder else item.files  # A folder is one object, whichever poses it holds.
    sources = [Source.of(shape) for shape in shapes]
    order = Order(job.command, job.request, digest(shapes), named, job.options, formats, item.stem)
    earlier = earlier_parts(item.stem) if may_be_done else None
    if earlier and (files := order.files_if_done(earlier, sources[0], job.keeps_corrections)):
        with blaming(parts_path):
            earlier.check_fits(shapes[0])
        return _result("skipped", item, shapes[0], earlier, files, [])

    _check_outputs(job, item, order, shapes[0])
    if earlier:
        check_same_input(earlier, sources, order.run, item.stem)
    task, notes = _task(job), [f"{shape.name}: {line}" for shape in shapes[1:] for line in shape.notes]
    with _one_thread():
        with _blaming_input(job, item):
            parts = with_frame(shapes[0], task(shapes, notes.append), job.saving.physics)
        saving = replace(job.saving, poses=shapes[1:] if parts.later_poses else [], told=notes.append)
        run = replace(order.run, answer=answer_digest(parts))
        files = deliver(shapes[0], parts, item.stem, saving, item.inputs, run, with_parts=True)
    return _result("done", item, shapes[0], parts, [*files, *asset_meshes(item.stem, formats)], notes)


@lru_cache(maxsize=1)
def _task(job: Job) -> Task:
    try:
        return job.load()
    except PartwiseError as error:
        raise Refusal(str(error)) from error


def _check_outputs(job: Job, item: Item, order: Order, shape: Shape) -> None:
    """What `deliver` would refuse after the slow work is refused now."""
    with _blaming_input(job, item):
        (job.saving.physics or Physics()).check(shape, order.formats)
    files = [result_path(item.stem, kind) for kind in order.formats if not job.saving.is_apart(kind)]
    paths = [order.parts_path, *files, *asset_meshes(item.stem, order.formats)]
    check_destinations(paths, item.stem, item.inputs, MadeBy(job.command), job.saving.force)


def _blaming_input(job: Job, item: Item) -> AbstractContextManager[None]:
    """The errors of `articulate` name their poses, but in a tree those names recur in every folder."""
    if not job.is_articulated:
        return blaming(item.files[0])
    return blaming(item.files[0].parent) if item.folder else nullcontext()


def _one_thread() -> AbstractContextManager[object]:
    """As in a child process, so that a file alone gets the same answer as among many."""
    if "torch" not in sys.modules:
        return threadpool_limits(1)
    from partwise.nets.threads import one_thread

    return one_thread()


def _result(status: Status, item: Item, shape: Shape, parts: Parts, written: list[Path], notes: list[str]) -> Result:
    from partwise.geometry.outliers import without_outliers  # here, so that bad input does not wait for SciPy

    inliers = without_outliers(shape)
    return Result(
        item.files[0],
        status,
        written=written,
        shares=part_shares(inliers, parts),
        size=float(np.ptp(inliers.vertices[shape.is_finite], axis=0).max()),
        metres_per_unit=parts.source.metres_per_unit or shape.metres_per_unit,
        recognition=parts.recognition,
        is_corrected=status == "skipped" and is_corrected(parts),
        notes=notes,
        held=parts,
    )
