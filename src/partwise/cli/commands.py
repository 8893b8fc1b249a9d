"""What each command calls and prints. `run_task_command` serves every task, and `run_NAME` any other command."""

import json
import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import partwise
from partwise import defaults
from partwise.api.saving import gather_physics
from partwise.api.task_table import Task
from partwise.batch.runner import run_batch
from partwise.batch.worker import BatchResult
from partwise.cli import reports
from partwise.cli.console import FileProgressBar, print_lines, print_note, progress_display
from partwise.cli.reports import format_count, format_paths
from partwise.errors import PartwiseError
from partwise.nn.store import BUNDLED

_MAX_FULL_REPORTS = 10  # More files than this get one line each, and their notes.
_MAX_REPEATED_ERRORS = 20


def run_task_command(task: Task, as_json: bool, cluster: str | None, **options: Any) -> int:
    """Print each result as it comes, under a progress bar, and then a summary. Returns the exit code."""
    results: list[BatchResult] = []
    unread: dict[str, str] = {}
    start, stopped_by = time.perf_counter(), None
    try:
        with _connect_cluster(cluster) as executor, FileProgressBar() as bar:
            options |= {"executor": executor, "progress": bar.update, "passed_over": unread.__setitem__}
            with closing(run_batch(task.name, **options)) as batch, _compilation_notice(task, options["sources"]):
                for result in batch:
                    results.append(result)
                    if result.error:
                        with bar.paused():
                            print_note(f"error: {result.error}")
                    elif not as_json and (lines := _result_lines(task, options, result, bar.total)):
                        with bar.paused():
                            print_lines(lines)
    except (PartwiseError, KeyboardInterrupt) as error:
        stopped_by = str(error) or "interrupted"
        raise
    finally:
        if as_json:
            summary = _json_summary(results, unread, time.perf_counter() - start, stopped_by)
            print_lines(json.dumps(summary, indent=2).splitlines())
    for path, reason in unread.items():
        _print_passed_over(path, reason)
    if len(results) > 1:
        _print_summary(task, results)
    return int(any(result.error for result in results))


def run_export(**options: Any) -> None:
    notes: list[str] = []
    written = partwise.export_parts(told=notes.append, **gather_physics(options))
    print_lines([*notes, f"Wrote {format_paths(written)}"])


def run_view(**options: Any) -> None:
    notes: list[str] = []

    def showing(path: Path, others: Sequence[Path]) -> None:
        notes.extend([f"Showing {path}", *(f"{other} fits too; give it as PARTS to see it" for other in others)])

    def serving(address: str) -> None:
        for line in notes:  # Only now, so that a server that cannot start gets one line.
            print_note(line)
        _print_address(address)

    partwise.view(told=serving, showing=showing, **options)


def run_annotate(**options: Any) -> None:
    partwise.annotate(told=_print_address, passed_over=_print_passed_over, **options)


def run_learn(output: Path, **options: Any) -> None:
    with _training_callbacks("Learning the ") as callbacks:
        model = partwise.learn(output=output, **callbacks, **options)
    print_lines([*reports.learning_report(model.card, model.grammar), "", f"Wrote {output}"])


def run_search(output: Path, cluster: str | None, **options: Any) -> None:
    with _connect_cluster(cluster) as executor, _training_callbacks() as callbacks:
        findings = partwise.search(output=output, executor=executor, **callbacks, **options)
    wrote = f"Wrote {', '.join(defaults.SEARCH_FILES[1:])} in {output}, for `partwise train --finding {output}`"
    print_lines([*reports.search_report(findings), "", wrote])


def run_train(task: str, output: Path, **options: Any) -> None:
    with _training_callbacks() as callbacks:
        model = partwise.train(task, output=output, **callbacks, **options)
    print_lines([*reports.model_summary(model.card), "", f"Wrote {output}, for `partwise {task} --model`"])


def run_eval(to: str | None, output: Path, force: bool, **options: Any) -> None:
    score = partwise.evaluate(warn=print_note, **options)
    pages = partwise.save_differences(output=output, force=force, **options) if to else []
    print_lines([*reports.score_table(score), *(f"Wrote {page}" for page in pages)])


def run_models() -> None:
    for card in partwise.models():
        print_lines(reports.model_summary(card))
    print_lines(["", "Every bundled model may be used commercially.", f"The credits are in {BUNDLED / 'CREDITS.md'}"])


def run_demo(**options: Any) -> None:
    parts, (mesh, *results, picture) = partwise.demo(**options)
    print_lines(reports.parts_tree(str(mesh), parts))
    print_lines([f"Wrote {format_paths(results)}", f"The picture is at {picture.resolve()}"])


def _print_address(address: str) -> None:
    print_lines([f"Open {address}", "Press Ctrl+C to stop."])


def _print_passed_over(path: str, reason: str) -> None:
    print_note(f"Passed over {path}: {reason}")


def _connect_cluster(address: str | None) -> AbstractContextManager[Executor | None]:
    if address is None:
        return nullcontext()
    logging.getLogger("distributed.client").disabled = True  # It logs tracebacks for what gets one line here.
    return partwise.cluster(address)


def _compilation_notice(task: Task, sources: list[Path]) -> AbstractContextManager[None]:
    """Say when Numba compiles for a single object. A batch works in other processes, and has a bar to show for it."""
    if not task.jit_loops or (len(sources) > 1 and not task.takes_poses) or any(map(Path.is_dir, sources)):
        return nullcontext()
    from partwise.geometry.jit import has_jit_cache, on_first_compile  # It loads Numba.

    def notify() -> None:
        advice = "Set NUMBA_CACHE_DIR to a private folder to keep them"
        if has_jit_cache():
            advice = "Only the first runs wait for this"
        print_note(f"Compiling the {task.jit_loops} loops. {advice}.")

    return on_first_compile(notify)


@contextmanager
def _training_callbacks(prefix: str = "") -> Iterator[dict[str, Any]]:
    """`progress` and `skipped`. Skips wait for the work to start, so that a folder with no examples gets one line."""
    skips: list[str] = []
    with progress_display() as show_progress:

        def progress(stage: str, done: float) -> None:
            while skips:
                print_note(skips.pop(0))
            show_progress(prefix + stage, done)

        yield {"progress": progress, "skipped": lambda origin, reason: skips.append(f"Skipped {origin}: {reason}")}


def _result_lines(task: Task, options: Mapping[str, Any], result: BatchResult, total: int) -> list[str]:
    if result.is_corrected:
        return [f"{result.source}: kept {result.written[0]}, which has been corrected; --force replaces it"]
    if total > _MAX_FULL_REPORTS:
        found = f"{result.recognition.category or 'unknown object'}, " if result.recognition else ""
        line = f"{result.source}: {found}{format_count(result.part_count, 'part')}"
        return [line, *(f"  {note}" for note in result.notes)] if result.status == "done" else []
    files = format_paths(result.written)
    ending = f"Wrote {files}" if result.status == "done" else f"Skipped, as {files} are up to date; --force redoes them"
    lines = [*reports.task_report(task, options, result), *result.notes, ending]
    return [*lines, ""] if total > 1 else lines


def _print_summary(task: Task, results: Sequence[BatchResult]) -> None:
    counts, corrected = Counter(result.status for result in results), sum(result.is_corrected for result in results)
    others = {"up to date": counts["skipped"] - corrected, "kept as corrected": corrected, "failed": counts["failed"]}
    rest = ", ".join(f"{count} {state}" for state, count in others.items() if count)
    total = format_count(len(results), "object" if task.takes_poses else "file")
    print_note(f"{task.verb} {counts['done']} of {total}{f'; {rest}' if rest else ''}.")
    if len(results) > _MAX_FULL_REPORTS:  # The errors have scrolled away.
        errors = [result.error for result in results if result.error]
        for error in errors[:_MAX_REPEATED_ERRORS]:
            print_note(f"  {error}")
        if len(errors) > _MAX_REPEATED_ERRORS:
            print_note(f"  and {len(errors) - _MAX_REPEATED_ERRORS} more; --json lists all")


def _json_summary(
    results: Sequence[BatchResult], unread: dict[str, str], seconds: float, stopped_by: str | None
) -> dict[str, Any]:
    counts = Counter(result.status for result in results)
    totals = {"inputs": len(results), **{status: counts[status] for status in ("done", "skipped", "failed")}}
    inputs = [
        {
            "input": str(result.source),
            "status": result.status,
            "error": result.error,
            "files": [str(path) for path in result.written],
            "parts": None if result.error else result.part_count,
            "corrected": result.is_corrected,
            "notes": result.notes,
            "seconds": round(result.seconds, 3),
        }
        for result in results
    ]
    return {
        "inputs": inputs,
        "passed_over": [{"input": path, "reason": reason} for path, reason in unread.items()],
        "totals": totals | {"seconds": round(seconds, 3)},
        "error": stopped_by,
    }
