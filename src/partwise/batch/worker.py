"""What became of one file."""

import secrets
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from partwise.api.output_files import (
    check_outputs,
    check_same_input,
    existing_asset_meshes,
    read_previous_parts,
    result_path,
)
from partwise.api.saving import SaveOptions, with_up_and_units, write_result
from partwise.api.tasks import check_pose_count
from partwise.batch.cache import RunRequest, digest_values
from partwise.batch.planning import BatchItem
from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.measures import part_fractions
from partwise.io.loading import read_shape
from partwise.io.parts_file import PARTS_SUFFIX, answer_digest, is_corrected, read_parts
from partwise.io.read_options import ReadOptions
from partwise.parallel.processes import FatalError
from partwise.parts import MadeBy, Parts, Recognition, Source
from partwise.physics import Physics
from partwise.shape import Floats, Shape

_Status = Literal["done", "skipped", "failed"]


@dataclass(frozen=True, eq=False)
class BatchResult:
    """It is small enough to pass between processes, so `parts` is read from the parts file unless it is `cached_parts`.

    Attributes:
        source: the file, or the first of an object's poses.
        error: if it failed, one line that names the file and the cause.
        written: its results, the parts file first. If it was skipped, an earlier run wrote them.
        fractions: (parts,) how much of the area, or of the points, each part has.
        size: the longest side, in the file's units.
        is_corrected: whether it was skipped to keep a person's corrections.
        notes: what the task and the formats had to say.
    """

    source: Path
    status: _Status
    seconds: float = 0
    error: str | None = None
    written: list[Path] = field(default_factory=list)
    fractions: Floats = field(default_factory=lambda: np.zeros(0))
    size: float = 0
    metres_per_unit: float | None = None
    recognition: Recognition | None = None
    is_corrected: bool = False
    notes: list[str] = field(default_factory=list)
    cached_parts: Parts | None = field(default=None, repr=False)

    @classmethod
    def from_error(cls, source: Path, error: str) -> Self:
        return cls(source, "failed", error=error)

    @property
    def part_count(self) -> int:
        return len(self.fractions)

    @property
    def parts(self) -> Parts:
        if self.error:
            raise PartwiseError(self.error)
        return self.cached_parts or read_parts(self.written[0])


# MERGED: All that happens to one file, in whichever process: read it, and then skip it, or run the task and save.

TaskFunction: TypeAlias = Callable[[Sequence[Shape], Callable[[str], None]], Parts]
"""Takes an object's poses or its one shape, and a function to tell notes to."""


@dataclass(frozen=True)
class BatchJob:
    """What all the files of a batch share. Its copies in other processes are equal, by their `name`.

    Attributes:
        request: a digest of the version, the model and the options, but for the formats.
        options: those of the task that are not its defaults, as words of a command line.
        keeps_corrections: whether a corrected result counts as done, and not as an error.
    """

    command: str
    load: Callable[[], TaskFunction] = field(compare=False)
    save_options: SaveOptions = field(compare=False)
    read_options: ReadOptions
    request: str
    options: tuple[str | Path, ...]
    keeps_corrections: bool
    name: str = field(default_factory=secrets.token_hex)

    @property
    def is_articulated(self) -> bool:
        return self.command == "articulate"


def process_item(job: BatchJob, item: BatchItem) -> BatchResult:
    """Raises only a `FatalError`. Any other error is the file's own."""
    source, start = item.files[0], time.perf_counter()
    try:
        result = _run_or_skip(job, item)
    except FatalError:
        raise
    except PartwiseError as error:
        result = BatchResult.from_error(source, str(error))
    except MemoryError:
        result = BatchResult.from_error(source, f"{source}: needs more memory than there is")
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        fault = f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"
        result = BatchResult.from_error(source, f"{source}: a fault in partwise, {fault}")
    return replace(result, seconds=time.perf_counter() - start)


def process_item_remotely(job: BatchJob, item: BatchItem) -> BatchResult:
    return replace(process_item(job, item), cached_parts=None)


def _run_or_skip(job: BatchJob, item: BatchItem) -> BatchResult:
    if job.is_articulated:
        with _input_error_context(job, item):
            check_pose_count(len(item.files))
    with prefix_errors(parts_path := Path(f"{item.stem}{PARTS_SUFFIX}")):
        may_be_done = not job.save_options.force and parts_path.is_file()
    if not may_be_done:
        _load_task(job)  # A bad model is refused before any file is blamed.
    with job.read_options.activate():
        shapes = [read_shape(file) for file in item.files]
    formats = job.save_options.formats_for(shapes[0])
    named = item.files[:1] if item.folder else item.files  # A folder is one object, whichever poses it holds.
    sources = [Source.from_shape(shape) for shape in shapes]
    order = RunRequest(job.command, job.request, digest_values(shapes), named, job.options, formats, item.stem)
    earlier = read_previous_parts(item.stem) if may_be_done else None
    if earlier and (files := order.up_to_date_files(earlier, sources[0], job.keeps_corrections)):
        with prefix_errors(parts_path):
            earlier.check_fits(shapes[0])
        return _make_result("skipped", item, shapes[0], earlier, files, [])

    _check_before_running(job, item, order, shapes[0])
    if earlier:
        check_same_input(earlier, sources, order.run, item.stem)
    task, notes = _load_task(job), [f"{shape.name}: {line}" for shape in shapes[1:] for line in shape.notes]
    with _limit_threads():
        with _input_error_context(job, item):
            parts = with_up_and_units(shapes[0], task(shapes, notes.append), job.save_options.physics)
        saving = replace(job.save_options, poses=shapes[1:] if parts.later_poses else [], told=notes.append)
        run = replace(order.run, answer=answer_digest(parts))
        files = write_result(shapes[0], parts, item.stem, saving, item.inputs, run, with_parts=True)
    return _make_result("done", item, shapes[0], parts, [*files, *existing_asset_meshes(item.stem, formats)], notes)


@lru_cache(maxsize=1)
def _load_task(job: BatchJob) -> TaskFunction:
    try:
        return job.load()
    except PartwiseError as error:
        raise FatalError(str(error)) from error


def _check_before_running(job: BatchJob, item: BatchItem, order: RunRequest, shape: Shape) -> None:
    """What `write_result` would refuse after the slow work is refused now."""
    with _input_error_context(job, item):
        (job.save_options.physics or Physics()).check(shape, order.formats)
    files = [result_path(item.stem, kind) for kind in order.formats if not job.save_options.is_separate(kind)]
    paths = [order.parts_path, *files, *existing_asset_meshes(item.stem, order.formats)]
    check_outputs(paths, item.stem, item.inputs, MadeBy(job.command), job.save_options.force)


def _input_error_context(job: BatchJob, item: BatchItem) -> AbstractContextManager[None]:
    """The errors of `articulate` name their poses, but in a tree those names recur in every folder."""
    if not job.is_articulated:
        return prefix_errors(item.files[0])
    return prefix_errors(item.files[0].parent) if item.folder else nullcontext()


def _limit_threads() -> AbstractContextManager[object]:
    """As in a child process, so that a file alone gets the same answer as among many."""
    if "torch" not in sys.modules:
        return threadpool_limits(1)
    from partwise.parallel.workers import single_threaded

    return single_threaded()


def _make_result(
    status: _Status, item: BatchItem, shape: Shape, parts: Parts, written: list[Path], notes: list[str]
) -> BatchResult:
    from partwise.geometry.outliers import retract_outliers  # here, so that bad input does not wait for SciPy

    inliers = retract_outliers(shape)
    return BatchResult(
        item.files[0],
        status,
        written=written,
        fractions=part_fractions(inliers, parts),
        size=float(np.ptp(inliers.vertices[shape.is_finite], axis=0).max()),
        metres_per_unit=parts.source.metres_per_unit or shape.metres_per_unit,
        recognition=parts.recognition,
        is_corrected=status == "skipped" and is_corrected(parts),
        notes=notes,
        cached_parts=parts,
    )
