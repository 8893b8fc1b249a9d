"""What each command calls and prints. Each takes the parsed options and returns the exit code."""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

import partwise
from partwise import defaults
from partwise.batch.runner import Batch
from partwise.batch.worker import BatchResult
from partwise.cli import console, reports
from partwise.cli.reports import fit_table, format_count, format_paths, joint_table
from partwise.errors import PartwiseError
from partwise.export.dimensions import UNIT_NAMES
from partwise.export.frames import align_to_datum
from partwise.physics import Physics


def run_label(**options: Any) -> int:
    def report(result: BatchResult) -> list[str]:
        was_told_axes = bool(options["up"] or options["front"])
        return reports.labelling_report(str(result.source), result.parts, result.fractions, was_told_axes)

    return _run_and_print_batch(partwise.label_files, report, "Labelled", **options)


def run_split(**options: Any) -> int:
    def report(result: BatchResult) -> list[str]:
        return reports.split_table(str(result.source), result.parts, result.fractions)

    return _run_and_print_batch(partwise.split_files, report, "Split", **options)


def run_fit(**options: Any) -> int:
    def report(result: BatchResult) -> list[str]:
        unit, align = UNIT_NAMES.get(result.metres_per_unit or 0), options["align"]
        title = f"{result.source}{f', in {unit}' if unit else ''}{', aligned' * align}"
        return fit_table(
            title, align_to_datum(result.parts, result.fractions) if align else result.parts, result.fractions
        )

    with _compilation_notice("fitting", options["sources"], most=1):
        return _run_and_print_batch(partwise.fit_files, report, "Fitted", **options)


def run_articulate(**options: Any) -> int:
    def report(result: BatchResult) -> list[str]:
        unit = UNIT_NAMES.get(result.metres_per_unit or 0)
        title = f"{result.source}{f', in {unit}' if unit else ''}"
        if options["method"] == "network":
            return reports.split_table(title, result.parts, result.fractions)
        return joint_table(title, result.parts, result.fractions, result.size)

    def articulate(**given: Any) -> Batch:
        return partwise.articulate_files(**_with_physics(given))

    with _compilation_notice("matching", options["sources"], most=len(options["sources"])):
        return _run_and_print_batch(articulate, report, "Articulated", "object", **options)


def run_export(**options: Any) -> int:
    notes: list[str] = []
    written = partwise.export_parts(told=notes.append, **_with_physics(options))
    console.print_lines([*notes, f"Wrote {reports.format_paths(written)}"])
    return 0


def run_view(**options: Any) -> int:
    notes: list[str] = []

    def showing(path: Path, others: Sequence[Path]) -> None:
        notes.extend([f"Showing {path}", *(f"{other} fits too; give it as PARTS to see it" for other in others)])

    def serving(address: str) -> None:
        for line in notes:  # Only now, so that a server that cannot start gets one line.
            console.print_note(line)
        _print_address(address)

    partwise.view(told=serving, showing=showing, **options)
    return 0


def run_annotate(**options: Any) -> int:
    partwise.annotate(told=_print_address, passed_over=_print_passed_over, **options)
    return 0


def run_learn(output: Path, **options: Any) -> int:
    with _training_callbacks("Learning the ") as listeners:
        model = partwise.learn(output=output, **listeners, **options)
    console.print_lines([*reports.learning_report(model.card, model.grammar), "", f"Wrote {output}"])
    return 0


def run_search(output: Path, cluster: str | None, **options: Any) -> int:
    with _connect_cluster(cluster) as executor, _training_callbacks() as listeners:
        findings = partwise.search(output=output, executor=executor, **listeners, **options)
    _, trees, plot = (output / name for name in defaults.SEARCH_FILES)
    console.print_lines(
        [*reports.search_report(findings), "", f"Wrote {trees}, for `partwise train --supervise`, and {plot}"]
    )
    return 0


def run_train(output: Path, **options: Any) -> int:
    with _training_callbacks() as listeners:
        network = partwise.train(output=output, **listeners, **options)
    console.print_lines(
        [*reports.model_summary(network.card), "", f"Wrote {output}, for `partwise {network.task.name} --model`"]
    )
    return 0


def run_eval(to: str | None, output: Path, force: bool, **options: Any) -> int:
    score = partwise.evaluate(warn=console.print_note, **options)
    pages = partwise.save_differences(output=output, force=force, **options) if to else []
    console.print_lines([*reports.score_table(score), *(f"Wrote {page}" for page in pages)])
    return 0


def run_models() -> int:
    for card in partwise.models():
        console.print_lines(reports.model_summary(card))
    return 0


def run_demo(**options: Any) -> int:
    parts, (mesh, *results, picture) = partwise.demo(**options)
    console.print_lines(reports.parts_tree(str(mesh), parts))
    console.print_lines([f"Wrote {', '.join(map(str, results))}", f"The picture is at {picture.resolve()}"])
    return 0


def _print_address(address: str) -> None:
    console.print_lines([f"Open {address}", "Press Ctrl+C to stop."])


def _with_physics(options: dict[str, Any]) -> dict[str, Any]:
    physics = Physics(**{field.name: options[field.name] for field in fields(Physics)})
    return {name: value for name, value in options.items() if name not in vars(physics)} | {"physics": physics}


def _compilation_notice(loops: str, sources: list[Path], most: int) -> AbstractContextManager[None]:
    """For one object of at `most` so many files. A batch works in other processes, and has a bar to show for it."""
    if len(sources) > most or any(source.is_dir() for source in sources):
        return nullcontext()
    from partwise.geometry.jit import has_jit_cache, on_first_compile  # Here, so that nothing else loads Numba.

    def tell() -> None:
        advice = (
            "Only the first runs wait for this"
            if has_jit_cache()
            else "Set NUMBA_CACHE_DIR to a private folder to keep them"
        )
        console.print_note(f"Compiling the {loops} loops. {advice}.")

    return on_first_compile(tell)


@contextmanager
def _training_callbacks(prefix: str = "") -> Iterator[dict[str, Any]]:
    """`progress` and `skipped`. Skips wait for the work to start, so that a folder with no examples gets one line."""
    skips: list[str] = []
    with console.progress_display() as show_progress:

        def progress(stage: str, done: float) -> None:
            while skips:
                console.print_note(skips.pop(0))
            show_progress(prefix + stage, done)

        yield {"progress": progress, "skipped": lambda origin, reason: skips.append(f"Skipped {origin}: {reason}")}


# MERGED: A batch as it goes: reports or one line a file, under a bar, and then its summary in words or in JSON.

_MAX_FULL_REPORTS = 10
"""More files than this get one line each, and their notes."""
_MAX_REPEATED_ERRORS = 20


def _connect_cluster(address: str | None) -> AbstractContextManager[Executor | None]:
    if address is None:
        return nullcontext()
    logging.getLogger("distributed.client").disabled = True  # It logs tracebacks for what gets one line here.
    return partwise.cluster(address)


def _run_and_print_batch(
    run: Callable[..., Batch],
    report: Callable[[BatchResult], list[str]],
    verb: str,
    noun: str = "file",
    *,
    as_json: bool,
    cluster: str | None,
    **options: Any,
) -> int:
    """Run one of the `*_files` functions. Returns the exit code."""
    results: list[BatchResult] = []
    unread: dict[str, str] = {}
    start, stopped_by = time.perf_counter(), None
    try:
        with (
            _connect_cluster(cluster) as executor,
            closing(console.FileProgressBar()) as bar,
            closing(run(executor=executor, progress=bar.update, passed_over=unread.__setitem__, **options)) as batch,
        ):
            for result in batch:
                results.append(result)
                if result.error:
                    console.print_note(f"error: {result.error}")
                elif not as_json and (lines := _result_lines(result, report, bar.total)):
                    with bar.paused():
                        console.print_lines(lines)
    except (PartwiseError, KeyboardInterrupt) as error:
        stopped_by = str(error) or "interrupted"
        raise
    finally:
        if as_json:
            summary = _json_summary(results, unread, time.perf_counter() - start, stopped_by)
            console.print_lines(json.dumps(summary, indent=2).splitlines())
    for path, reason in unread.items():
        _print_passed_over(path, reason)
    for line in _summary_lines(results, verb, noun):
        console.print_note(line)
    return int(any(result.error for result in results))


def _print_passed_over(path: str, reason: str) -> None:
    console.print_note(f"Passed over {path}: {reason}")


def _result_lines(result: BatchResult, report: Callable[[BatchResult], list[str]], total: int) -> list[str]:
    if result.is_corrected:
        return [f"{result.source}: kept {result.written[0]}, which has been corrected; --force replaces it"]
    if total > _MAX_FULL_REPORTS:
        found = result.recognition and f"{result.recognition.category or 'unknown object'}, "
        line = f"{result.source}: {found or ''}{format_count(result.part_count, 'part')}"
        return [line, *(f"  {note}" for note in result.notes)] if result.status == "done" else []
    files = format_paths(result.written)
    ending = f"Wrote {files}" if result.status == "done" else f"Skipped, as {files} are up to date; --force redoes them"
    return [*report(result), *result.notes, ending, *[""] * (total > 1)]


def _summary_lines(results: Sequence[BatchResult], verb: str, noun: str) -> list[str]:
    """In a long batch the errors have scrolled away, so they are given again."""
    if len(results) < 2:
        return []
    counts, corrected = Counter(result.status for result in results), sum(result.is_corrected for result in results)
    others = {"up to date": counts["skipped"] - corrected, "kept as corrected": corrected, "failed": counts["failed"]}
    rest = ", ".join(f"{count} {state}" for state, count in others.items() if count)
    errors = [result.error for result in results if result.error and len(results) > _MAX_FULL_REPORTS]
    return [
        f"{verb} {counts['done']} of {format_count(len(results), noun)}{f'; {rest}' if rest else ''}.",
        *(f"  {error}" for error in errors[:_MAX_REPEATED_ERRORS]),
        *[f"  and {len(errors) - _MAX_REPEATED_ERRORS} more; --json lists all"] * (len(errors) > _MAX_REPEATED_ERRORS),
    ]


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
