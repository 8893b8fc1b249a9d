"""One runner for every task: here for a single file, and else in child processes or on any executor."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypedDict, Unpack

from partwise import defaults
from partwise.api.saving import SaveOptions, normalise_formats
from partwise.api.tasks import NetworkSource, load_articulator, load_fitter, load_splitter
from partwise.axes import AxisHints
from partwise.batch.cache import digest_models, digest_values
from partwise.batch.planning import BatchItem, plan_batch
from partwise.batch.worker import BatchJob, BatchResult, TaskFunction, process_item, process_item_remotely
from partwise.errors import PartwiseError
from partwise.io.read_options import AnyPath, Columns, ReadOptions
from partwise.io.writing import remove_stale_temp_files
from partwise.parallel.processes import ProcessDiedError, ProcessExecutor, available_cores
from partwise.parts import Parts
from partwise.physics import ASSET_FORMATS, Physics
from partwise.shape import Shape
from partwise.version import __version__

if TYPE_CHECKING:
    from partwise.api.models import ModelSource


Batch: TypeAlias = Generator[BatchResult, None, None]
"""The work goes on as it is iterated, and closing it stops the work."""

_MAX_SUBMITTED = 1000


class BatchOptions(TypedDict, total=False):
    """What every `*_files` function takes.

    Attributes:
        to, part_colours, separate, cap: as for `save`.
        columns, assets: as for `read_shape`.
        force: redo what is done, and replace what `save` otherwise would not.
        jobs: how many processes work, by default one a core. The results do not depend on it.
        executor: works in place of those processes, such as `cluster(address)`. It must see the same files.
        progress: hears how many files are finished, and of how many.
        passed_over: hears of each file and folder within a folder that is not read, and why.
    """

    to: str | Sequence[str] | None
    part_colours: bool
    separate: bool
    cap: bool
    columns: Columns | None
    assets: AnyPath | Iterable[AnyPath]
    force: bool
    jobs: int | None
    executor: Executor | None
    progress: Callable[[int, int], None]
    passed_over: Callable[[str, str], None]


def run_batch(
    command: str,
    load: "partial[TaskFunction]",
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath,
    *,
    to: str | Sequence[str] | None = None,
    part_colours: bool = False,
    separate: bool = False,
    cap: bool = False,
    columns: Columns | None = None,
    assets: AnyPath | Iterable[AnyPath] = (),
    force: bool = False,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Callable[[int, int], None] = lambda finished, total: None,
    passed_over: Callable[[str, str], None] = lambda path, reason: None,
    **saving: Any,
) -> Batch:
    """`load` makes the task from its keywords, once in each process that needs it. `saving` is more for `save`."""
    if jobs is not None and jobs < 1:
        raise PartwiseError(f"the jobs must be 1 or more, not {jobs}")
    saving |= {"to": to, "part_colours": part_colours, "separate": separate, "cap": cap}
    paths = [Path(sources)] if isinstance(sources, str | os.PathLike) else [*map(Path, sources)]
    if executor:  # Its workers have working folders of their own.
        paths, output, load = [path.absolute() for path in paths], Path(output).absolute(), _with_absolute_model(load)
    with (reading := ReadOptions.of(columns, assets)).activate():
        items = plan_batch(paths, Path(output), in_poses=command == "articulate", passed_over=passed_over)
    settings = load.keywords | {"model": digest_models(command, load.keywords.get("model"))}
    job = BatchJob(
        command,
        load,
        SaveOptions(force=force, **saving),
        reading,
        request=digest_values(command, __version__, settings, saving | {"to": None}),
        options=_command_line_options(load.keywords, saving, reading),
        keeps_corrections=len(items) > 1 or any(item.folder for item in items),
    )
    job.save_options.check(is_fitted=command == "fit", is_articulated=job.is_articulated)

    progress(0, len(items))
    folders = {item.stem.parent for item in items}
    for folder in folders:
        remove_stale_temp_files(folder)
    if len(items) == 1 and not executor:
        result = process_item(job, items[0])
        progress(1, 1)
        yield result
    elif items:
        try:
            yield from _run_in_processes(job, items, jobs, executor, progress)
        finally:
            for folder in folders:  # Of the processes that crashed.
                remove_stale_temp_files(folder)


def _command_line_options(
    settings: dict[str, Any], saving: dict[str, Any], reading: ReadOptions
) -> tuple[str | Path, ...]:
    """The options that, given again with another `--parts`, give another level of the same split."""
    words: list[str | Path] = ["--method", settings["method"]] if settings.get("method") else []
    if "count" in settings and isinstance(model := settings.get("model"), str | os.PathLike):
        words += "--model", Path(model)
    words += [f"--{name.replace('_', '-')}" for name in ("part_colours", "separate", "cap") if saving[name]]
    if (physics := saving.get("physics")) and physics.up:
        words.append(f"--up={physics.up}")
    if reading.columns:
        words += "--columns", ",".join(reading.columns)
    return tuple(words)


def _run_in_processes(
    job: BatchJob,
    items: list[BatchItem],
    jobs: int | None,
    executor: Executor | None,
    progress: Callable[[int, int], None],
) -> Batch:
    room, finished = ResourceLimits(_MAX_SUBMITTED) if executor else _local_limits(jobs or available_cores()), count(1)
    with ExitStack() as stack:
        executor = executor or stack.enter_context(ProcessExecutor(room.files))
        yield from schedule(
            partial(process_item_remotely, job), items, executor, room, lambda: progress(next(finished), len(items))
        )


def _with_absolute_model(load: "partial[TaskFunction]") -> "partial[TaskFunction]":
    model = load.keywords.get("model")
    is_file = isinstance(model, str | os.PathLike) and Path(model).is_file()
    return partial(load, model=Path(model).absolute()) if model and is_file else load


# MERGED: The four tasks, on files and folders.


def label_files(
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = defaults.OUTPUT_FOLDER,
    model: "ModelSource | None" = None,
    *,
    category: str | None = None,
    up: str | None = None,
    front: str | None = None,
    level: int | None = None,
    k: int = defaults.DEFAULT_PROPOSALS,
    **options: Unpack[BatchOptions],
) -> Batch:
    """Label files, and the meshes and clouds in folders, into `output`. Yields what became of each, in turn."""
    load = partial(_load_label_task, model=model, category=category, hints=AxisHints(up, front), level=level, k=k)
    return run_batch("label", load, sources, output, physics=Physics(up=up), **options)


def split_files(
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = defaults.OUTPUT_FOLDER,
    parts: int | None = None,
    *,
    method: str | None = None,
    model: "NetworkSource | None" = None,
    up: str | None = None,
    **options: Unpack[BatchOptions],
) -> Batch:
    """Split files, and the meshes and clouds in folders, into `output`. Yields what became of each, in turn.

    `up` is as in `Physics`. It stands the GLB and the pictures upright, and does not change the parts.
    """
    load = partial(_load_split_task, count=parts, method=method, model=model)
    return run_batch("split", load, sources, output, physics=Physics(up=up), **options)


def fit_files(
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = defaults.OUTPUT_FOLDER,
    *,
    tolerance: float | None = None,
    snap: bool = True,
    method: str | None = None,
    model: "NetworkSource | None" = None,
    colour: str | None = None,
    align: bool = False,
    units: str | None = None,
    up: str | None = None,
    **options: Unpack[BatchOptions],
) -> Batch:
    """Fit files, and the meshes and clouds in folders, into `output`. Yields what became of each, in turn.

    `units` and `up` are as in `Physics`. They scale and place the STEP file and the GLB, and do not change the parts.
    """
    load = partial(_load_fit_task, tolerance=tolerance, snap=snap, method=method, model=model)
    physics = Physics(units=units, up=up)
    return run_batch("fit", load, sources, output, colour=colour, align=align, physics=physics, **options)


def articulate_files(
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = defaults.OUTPUT_FOLDER,
    *,
    method: str | None = None,
    model: "NetworkSource | None" = None,
    physics: Physics | None = None,
    **options: Unpack[BatchOptions],
) -> Batch:
    """Articulate objects into `output`, each under its first pose's stem. Yields what became of each, in turn.

    The files that are named are one object's poses, and so are the files of each folder in a tree.
    """
    if method == "network" and set(ASSET_FORMATS) & set(normalise_formats(options.get("to"))):
        raise PartwiseError("the network alone gives no joints, so there is no URDF or MJCF; try --method both")
    load = partial(load_articulator, method=method, model=model)
    return run_batch("articulate", load, sources, output, physics=physics, **options)


def _load_label_task(**settings: Any) -> TaskFunction:
    from partwise.api.labelling import load_labeller  # Only a process that labels should wait for this.

    return _single_shape_task(load_labeller(**settings))


def _load_split_task(**settings: Any) -> TaskFunction:
    return _single_shape_task(load_splitter(**settings))


def _load_fit_task(**settings: Any) -> TaskFunction:
    return _single_shape_task(load_fitter(**settings))


def _single_shape_task(task: Callable[[Shape], Parts]) -> TaskFunction:
    return lambda shapes, told: task(shapes[0])


# MERGED: Deal the files out to an executor, so that neither a crash nor the size of the files stops the rest.

_BASE_PROCESS_BYTES = 400 << 20
_MEMORY_PER_FILE_BYTE = 60
"""Ten million faces are 200 MB as a binary PLY, and may need 12 GB."""


class ResourceLimits(NamedTuple):
    """How many files may be in hand at once, and how many bytes of memory they may need between them."""

    files: int
    memory: float = float("inf")


def _local_limits(count: int) -> ResourceLimits:
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else 8 << 30
    return ResourceLimits(count, 0.75 * total)


def schedule(
    work: Callable[[BatchItem], BatchResult],
    items: Sequence[BatchItem],
    executor: Executor,
    room: ResourceLimits,
    finished: Callable[[], None],
) -> Iterator[BatchResult]:
    """The results in the order of `items`.

    A file whose process dies is tried once more, alone, as it may have been killed to make room for another.
    """
    waiting, suspects = deque(range(len(items))), set[int]()
    needs = [_estimate_memory(item) for item in items]
    running: dict[Future[BatchResult], int] = {}
    results: dict[int, BatchResult] = {}

    def has_room_for(index: int) -> bool:
        together = [index, *running.values()]
        fits = len(together) <= room.files and sum(needs[own] for own in together) <= room.memory
        return not running or (fits and suspects.isdisjoint(together))

    for due in range(len(items)):
        while due not in results:
            while waiting and has_room_for(waiting[0]):
                index = waiting.popleft()
                running[executor.submit(work, items[index])] = index
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index = running.pop(future)
                try:
                    results[index] = future.result()
                except ProcessDiedError as error:
                    if index not in suspects:
                        suspects.add(index)
                        waiting.appendleft(index)
                        continue
                    source = items[index].files[0]
                    results[index] = BatchResult.from_error(source, f"{source}: {error}")
                finished()
        yield results.pop(due)


def _estimate_memory(item: BatchItem) -> int:
    """A guess. Where compression belies it, the second try makes up for that."""
    with suppress(OSError, ValueError):  # Reading the file will say what is wrong with it.
        return _BASE_PROCESS_BYTES + _MEMORY_PER_FILE_BYTE * sum(file.stat().st_size for file in item.files)
    return _BASE_PROCESS_BYTES
