"""One runner for every task: here for a single file, and else in child processes or on any executor."""

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

from partwise.api.inputs import AnyPath
from partwise.api.save_options import SaveOptions
from partwise.batch.dealing import Room, deal, local_room
from partwise.batch.digests import digest, models_digest
from partwise.batch.planning import Item, plan
from partwise.batch.results import Result
from partwise.batch.working import Job, Task, work, work_elsewhere
from partwise.errors import PartwiseError
from partwise.files.atomic import clear_drafts
from partwise.files.read_options import Columns, ReadOptions
from partwise.nets.children import ChildExecutor
from partwise.version import __version__

Batch: TypeAlias = Generator[Result, None, None]
"""The work goes on as it is iterated, and closing it stops the work."""

_MOST_SUBMITTED = 1000


class Options(TypedDict, total=False):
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
    load: "partial[Task]",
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
    with (reading := ReadOptions.of(columns, assets)).applied():
        items = plan(paths, Path(output), in_poses=command == "articulate", passed_over=passed_over)
    settings = load.keywords | {"model": models_digest(command, load.keywords.get("model"))}
    job = Job(
        command,
        load,
        SaveOptions(force=force, **saving),
        reading,
        request=digest(command, __version__, settings, saving | {"to": None}),
        options=_command_words(load.keywords, saving, reading),
        keeps_corrections=len(items) > 1 or any(item.folder for item in items),
    )
    job.saving.check(is_fitted=command == "fit", is_articulated=job.is_articulated)

    progress(0, len(items))
    folders = {item.stem.parent for item in items}
    for folder in folders:
        clear_drafts(folder)
    if len(items) == 1 and not executor:
        result = work(job, items[0])
        progress(1, 1)
        yield result
    elif items:
        try:
            yield from _in_processes(job, items, jobs, executor, progress)
        finally:
            for folder in folders:  # Of the processes that crashed.
                clear_drafts(folder)


def _command_words(settings: dict[str, Any], saving: dict[str, Any], reading: ReadOptions) -> tuple[str | Path, ...]:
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


def _in_processes(
    job: Job, items: list[Item], jobs: int | None, executor: Executor | None, progress: Callable[[int, int], None]
) -> Batch:
    from joblib import cpu_count  # It knows a container's share of the cores.

    room, finished = Room(_MOST_SUBMITTED) if executor else local_room(jobs or cpu_count()), count(1)
    with ExitStack() as stack:
        executor = executor or stack.enter_context(ChildExecutor(room.files))
        yield from deal(
            partial(work_elsewhere, job), items, executor, room, lambda: progress(next(finished), len(items))
        )


def _with_absolute_model(load: "partial[Task]") -> "partial[Task]":
    model = load.keywords.get("model")
    is_file = isinstance(model, str | os.PathLike) and Path(model).is_file()
    return partial(load, model=Path(model).absolute()) if model and is_file else load
