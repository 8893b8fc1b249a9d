"""All that happens to one input, in whichever process: read it, and then skip it, or run the task and save."""

import os
import time
import traceback
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from partwise.api.inputs import prefix_if_path
from partwise.api.output_files import Destination, existing_asset_meshes, location_digests, relative_path, result_path
from partwise.api.saving import SaveOptions, with_up_and_units, write_result
from partwise.api.task_table import Task
from partwise.api.tasks import TaskFunction, check_pose_count, load_task
from partwise.batch.cache import digest_values, up_to_date_files
from partwise.batch.planning import BatchItem
from partwise.errors import PartwiseError, prefix_errors
from partwise.geometry.measures import part_fractions
from partwise.io.loading import read_shape
from partwise.io.parts_file import answer_digest, is_corrected, read_parts
from partwise.io.read_options import ReadOptions
from partwise.parallel.processes import FatalError
from partwise.parallel.workers import single_threaded
from partwise.parts import MadeBy, Parts, Recognition, RunRecord, Source
from partwise.shape import Floats, Shape


@dataclass(frozen=True, eq=False)
class BatchResult:
    """What became of one input. From another process it comes without `cached_parts`, and `parts` reads the file.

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
    status: Literal["done", "skipped", "failed"]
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

    @property
    def part_count(self) -> int:
        return len(self.fractions)

    @property
    def parts(self) -> Parts:
        if self.error:
            raise PartwiseError(self.error)
        return self.cached_parts or read_parts(self.written[0])


@dataclass(frozen=True)
class BatchJob:
    """What all the inputs of a batch share. Its copies in other processes are equal, by their `key`.

    Attributes:
        request: a digest of the version, the models and the options, but for the formats.
        recorded_options: words of a command line, among which a file is a Path.
        keeps_corrections: whether a corrected result counts as done, and not as an error.
    """

    task: Task = field(compare=False)
    options: dict[str, Any] = field(compare=False)
    saving: SaveOptions = field(compare=False)
    reading: ReadOptions
    force: bool
    request: str
    recorded_options: tuple[str | Path, ...]
    keeps_corrections: bool
    key: bytes = field(default_factory=lambda: os.urandom(16))


def process_item(job: BatchJob, item: BatchItem, is_remote: bool) -> BatchResult:
    """Raises only a `FatalError`. Any other error fails this input alone."""
    source, start = item.files[0], time.perf_counter()
    try:
        result = _run_or_skip(job, item)
    except FatalError:
        raise
    except PartwiseError as error:
        result = BatchResult(source, "failed", error=str(error))
    except MemoryError:
        result = BatchResult(source, "failed", error=f"{source}: needs more memory than there is")
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        fault = f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"
        result = BatchResult(source, "failed", error=f"{source}: a fault in partwise, {fault}")
    return replace(result, seconds=time.perf_counter() - start, cached_parts=None if is_remote else result.cached_parts)


def _run_or_skip(job: BatchJob, item: BatchItem) -> BatchResult:
    origin: Path | None = item.files[0]
    if job.task.takes_poses:  # Its errors name their poses, but in a tree those names recur in every folder.
        origin = item.files[0].parent if item.folder else None
        with prefix_if_path(origin):
            check_pose_count(len(item.files))
    destination = Destination(item.stem, [*item.files, *item.protected], job.force)
    with prefix_errors(destination.parts_path):
        may_be_done = not job.force and destination.parts_path.is_file()
    if not may_be_done:
        _load_task(job)  # A bad model is refused before any file is blamed.
    with job.reading.activate():
        shape, *later_poses = shapes = [read_shape(file) for file in item.files]
    formats, sources = job.saving.formats_for(shape), [Source.from_shape(pose) for pose in shapes]
    run, previous = _run_record(job, item, shapes, formats), destination.previous() if may_be_done else None
    if previous and (files := up_to_date_files(previous, destination, job.task.name, run, sources[0])):
        corrected = is_corrected(previous)
        if job.keeps_corrections or not corrected:
            with prefix_errors(destination.parts_path):
                previous.check_fits(shape)
            return replace(_summarise(item, shape, previous, files), status="skipped", is_corrected=corrected)

    # What `write_result` would refuse after the slow work is refused now.
    with prefix_if_path(origin):
        job.saving.physics.check(shape, formats)
    files = [result_path(item.stem, kind) for kind in formats if not job.saving.is_separate(kind)]
    files = [destination.parts_path, *files, *existing_asset_meshes(item.stem, formats)]
    destination.check(files, MadeBy(job.task.name), sources, run)

    task, notes = _load_task(job), [f"{pose.name}: {line}" for pose in later_poses for line in pose.notes]
    with single_threaded():  # As in a child process, so that a file gets the same answer alone as among many.
        with prefix_if_path(origin):
            parts = with_up_and_units(shape, task(shapes, notes.append), job.saving.physics)
        poses, run = later_poses if parts.later_poses else [], replace(run, answer=answer_digest(parts))
        files = write_result(shape, parts, poses, destination, job.saving, notes.append, run)
    return replace(_summarise(item, shape, parts, [*files, *existing_asset_meshes(item.stem, formats)]), notes=notes)


@lru_cache(maxsize=1)
def _load_task(job: BatchJob) -> TaskFunction:
    try:
        return load_task(job.task, job.options)
    except PartwiseError as error:
        raise FatalError(str(error)) from error


def _run_record(job: BatchJob, item: BatchItem, shapes: list[Shape], formats: list[str]) -> RunRecord:
    """The record of a run, so far as it is known before the work."""
    content = digest_values(shapes)
    named = item.files[:1] if item.folder else item.files  # A folder is one object, whichever poses it holds.
    words = tuple(relative_path(word, item.stem) if isinstance(word, Path) else word for word in job.recorded_options)
    request, locations = digest_values(job.request, content), location_digests(named, item.stem)
    return RunRecord(request, formats=tuple(formats), content=content, locations=locations, options=words)


def _summarise(item: BatchItem, shape: Shape, parts: Parts, written: list[Path]) -> BatchResult:
    from partwise.geometry.outliers import retract_outliers  # The parent of a batch should not wait for SciPy.

    inliers = retract_outliers(shape)
    return BatchResult(
        item.files[0],
        "done",
        written=written,
        fractions=part_fractions(inliers, parts),
        size=float(np.ptp(inliers.vertices[shape.is_finite], axis=0).max()),
        metres_per_unit=parts.source.metres_per_unit or shape.metres_per_unit,
        recognition=parts.recognition,
        cached_parts=parts,
    )
