"""The four tasks on files and folders: in this process for one file, and else in child processes or on an executor."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypedDict, Unpack

from partwise import defaults
from partwise.api.models import ModelSource
from partwise.api.saving import SaveOptions, gather_physics
from partwise.api.task_table import TASKS, Task
from partwise.api.tasks import NetworkSource, SplitModelSource, resolve_method
from partwise.batch.cache import digest_models, digest_values
from partwise.batch.planning import BatchItem, plan_batch
from partwise.batch.worker import BatchJob, BatchResult, process_item
from partwise.errors import OnSkip, PartwiseError
from partwise.io.read_options import AnyPath, Columns, ReadOptions
from partwise.io.writing import remove_stale_temp_files
from partwise.parallel.processes import ProcessDiedError, ProcessExecutor, available_cores
from partwise.physics import ASSET_FORMATS, Physics
from partwise.version import __version__

_MAX_SUBMITTED = 1000  # To an executor that the caller gives.
_USABLE_MEMORY_FRACTION = 0.75
_ASSUMED_MEMORY_BYTES = 8 << 30  # Where the system does not say.
_BASE_PROCESS_BYTES = 400 << 20
_MEMORY_PER_FILE_BYTE = 60  # Ten million faces are 200 MB as a binary PLY, and may need 12 GB.

_OnCount: TypeAlias = Callable[[int, int], None]
Batch: TypeAlias = Generator[BatchResult, None, None]
"""The work goes on as it is iterated, and closing it stops the work."""


class BatchOptions(TypedDict, total=False):
    """What every `*_files` function takes.

    Attributes:
        to, part_colours, separate, cap: as for `save`.
        columns, assets: as for `read_shape`.
        force: redo what is done, and replace what `save` otherwise would not.
        jobs: how many processes work, by default one a core. The results do not depend on it.
        executor: works in place of those processes, such as `cluster(address)`. It must see the same files.
        progress: is given how many files are finished, and of how many.
        passed_over: is given each file and folder within a folder that is not read, and why.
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
    progress: _OnCount
    passed_over: OnSkip


class ResourceLimits(NamedTuple):
    """How many files may be running at once, and how many bytes of memory they may need between them."""

    files: int
    memory: float = float("inf")


def label_files(
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = defaults.OUTPUT_FOLDER,
    model: ModelSource | None = None,
    *,
    category: str | None = None,
    up: str | None = None,
    front: str | None = None,
    level: int | None = None,
    k: int = defaults.DEFAULT_PROPOSALS,
    **options: Unpack[BatchOptions],
) -> Batch:
    """Label files, and the meshes and clouds in folders, into `output`. Yields what became of each, in order."""
    hints: dict[str, Any] = {"category": category, "up": up, "front": front}
    return run_batch("label", sources, output, model=model, level=level, k=k, **hints, **options)


def split_files(
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = defaults.OUTPUT_FOLDER,
    parts: int | None = None,
    *,
    method: str | None = None,
    model: "SplitModelSource | None" = None,
    up: str | None = None,
    **options: Unpack[BatchOptions],
) -> Batch:
    """Split files, and the meshes and clouds in folders, into `output`. Yields what became of each, in order.

    `up` is as in `Physics`. It stands the GLB and the pictures upright, and does not change the parts.
    """
    return run_batch("split", sources, output, parts=parts, method=method, model=model, up=up, **options)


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
    """Fit files, and the meshes and clouds in folders, into `output`. Yields what became of each, in order.

    `units` and `up` are as in `Physics`. They scale and place the STEP file and the GLB, and do not change the parts.
    """
    saving: dict[str, Any] = {"colour": colour, "align": align, "units": units, "up": up, **options}
    return run_batch("fit", sources, output, tolerance=tolerance, snap=snap, method=method, model=model, **saving)


def articulate_files(
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = defaults.OUTPUT_FOLDER,
    *,
    method: str | None = None,
    model: "NetworkSource | None" = None,
    physics: Physics | None = None,
    **options: Unpack[BatchOptions],
) -> Batch:
    """Articulate objects into `output`, each under its first pose's stem. Yields what became of each, in order.

    The files that are named are one object's poses, and so are the files of each folder in a tree.
    """
    return run_batch("articulate", sources, output, method=method, model=model, physics=physics or Physics(), **options)


def run_batch(
    name: str,
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = defaults.OUTPUT_FOLDER,
    *,
    columns: Columns | None = None,
    assets: AnyPath | Iterable[AnyPath] = (),
    force: bool = False,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: _OnCount = lambda finished, total: None,
    passed_over: OnSkip = lambda path, reason: None,
    **given: Any,
) -> Batch:
    """Run a task of the table on files and folders. `given` has the task's options, and those of `SaveOptions`."""
    task, reading = TASKS[name], ReadOptions.of(columns, assets)
    options = {key: given.get(key, default) for key, default in task.defaults.items()}
    task_only = {option.name for option in task.options if option.scope == "task"}
    saving = SaveOptions(**gather_physics({key: value for key, value in given.items() if key not in task_only}))
    if jobs is not None and jobs < 1:
        raise PartwiseError(f"the jobs must be 1 or more, not {jobs}")
    saving.check(has_surfaces=task.result == "surfaces", has_joints=task.result == "joints")
    if options.get("method") == "network" and set(ASSET_FORMATS) & set(saving.requested_formats):
        raise PartwiseError("the network alone gives no joints, so there is no URDF or MJCF; try --method both")
    resolve_method(task, options)  # Before any process starts.

    paths = [Path(sources)] if isinstance(sources, str | os.PathLike) else [*map(Path, sources)]
    if executor:  # Its workers have other working folders.
        paths, output = [path.absolute() for path in paths], Path(output).absolute()
        if isinstance(model := options.get("model"), str | os.PathLike) and Path(model).is_file():
            options["model"] = Path(model).absolute()

    def results() -> Batch:
        with reading.activate():
            items = plan_batch(paths, Path(output), task.takes_poses, passed_over)
        settings = options | {"model": digest_models(options.get("model"))}
        request = digest_values(name, __version__, settings, replace(saving, to=None))
        words = _recorded_options(task, options, saving, reading)
        is_many = len(items) > 1 or any(item.folder for item in items)
        job = BatchJob(task, options, saving, reading, force, request, words, keeps_corrections=is_many)
        yield from _run_items(job, items, jobs, executor, progress)

    return results()


def schedule(
    work: Callable[[BatchItem], BatchResult],
    items: Sequence[BatchItem],
    executor: Executor,
    limits: ResourceLimits,
    on_finished: Callable[[], None],
) -> Iterator[BatchResult]:
    """Submit the items within the limits, and yield their results in order.

    A file whose process dies is tried once more, alone, as it may have been killed to make room for another.
    """
    waiting, retried = deque(range(len(items))), set[int]()
    needs = [_estimate_memory(item) for item in items]
    running: dict[Future[BatchResult], int] = {}
    results: dict[int, BatchResult] = {}

    def has_room_for(index: int) -> bool:
        together = [index, *running.values()]
        fits = len(together) <= limits.files and sum(needs[other] for other in together) <= limits.memory
        return not running or (fits and retried.isdisjoint(together))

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
                    if index not in retried:
                        retried.add(index)
                        waiting.appendleft(index)
                        continue
                    source = items[index].files[0]
                    results[index] = BatchResult(source, "failed", error=f"{source}: {error}")
                on_finished()
        yield results.pop(due)


def _run_items(
    job: BatchJob, items: list[BatchItem], jobs: int | None, executor: Executor | None, progress: _OnCount
) -> Batch:
    progress(0, len(items))
    folders, finished = {item.stem.parent for item in items}, count(1)
    for folder in folders:
        remove_stale_temp_files(folder)
    if len(items) == 1 and not executor:
        result = process_item(job, items[0], is_remote=False)
        progress(1, 1)
        yield result
        return
    limits = ResourceLimits(_MAX_SUBMITTED) if executor else ResourceLimits(jobs or available_cores(), _usable_memory())
    work = partial(process_item, job, is_remote=True)
    try:
        with nullcontext(executor) if executor else ProcessExecutor(limits.files) as running:
            yield from schedule(work, items, running, limits, lambda: progress(next(finished), len(items)))
    finally:
        for folder in folders:  # Of the processes that crashed.
            remove_stale_temp_files(folder)


def _recorded_options(
    task: Task, options: dict[str, Any], saving: SaveOptions, reading: ReadOptions
) -> tuple[str | Path, ...]:
    """The words of a command line that `view` shows, to save another level of the same split."""
    words: list[str | Path] = []
    for option in task.options:
        if option.is_recorded and isinstance(value := options[option.name], str | os.PathLike):
            words += f"--{option.name}", option.type(os.fspath(value))
    words += [f"--{name.replace('_', '-')}" for name in ("part_colours", "separate", "cap") if getattr(saving, name)]
    if saving.physics.up:
        words.append(f"--up={saving.physics.up}")
    if reading.columns:
        words += "--columns", ",".join(reading.columns)
    return tuple(words)


def _usable_memory() -> float:
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else _ASSUMED_MEMORY_BYTES
    return _USABLE_MEMORY_FRACTION * total


def _estimate_memory(item: BatchItem) -> int:
    """Bytes, from the files' sizes. Where compression makes that too low, the second try makes up for it."""
    with suppress(OSError, ValueError):  # Reading the file will say what is wrong with it.
        return _BASE_PROCESS_BYTES + _MEMORY_PER_FILE_BYTE * sum(file.stat().st_size for file in item.files)
    return _BASE_PROCESS_BYTES
