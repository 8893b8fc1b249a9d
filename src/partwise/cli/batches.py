"""A batch as it goes: reports or one line a file, under a bar, and then its summary in words or in JSON."""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import partwise
from partwise.batch.results import Result
from partwise.batch.running import Batch
from partwise.cli import printing
from partwise.cli.reports import counted, listed
from partwise.errors import PartwiseError

_MOST_REPORTS = 10
"""More files than this get one line each, and their notes."""
_MOST_REPEATED = 20


def connected(address: str | None) -> AbstractContextManager[Executor | None]:
    if address is None:
        return nullcontext()
    logging.getLogger("distributed.client").disabled = True  # It logs tracebacks for what gets one line here.
    return partwise.cluster(address)


def show_batch(
    run: Callable[..., Batch],
    report: Callable[[Result], list[str]],
    verb: str,
    noun: str = "file",
    *,
    as_json: bool,
    cluster: str | None,
    **options: Any,
) -> int:
    """Run one of the `*_files` functions. Returns the exit code."""
    results: list[Result] = []
    unread: dict[str, str] = {}
    start, stopped_by = time.perf_counter(), None
    try:
        with (
            connected(cluster) as executor,
            closing(printing.FileBar()) as bar,
            closing(run(executor=executor, progress=bar.update, passed_over=unread.__setitem__, **options)) as batch,
        ):
            for result in batch:
                results.append(result)
                if result.error:
                    printing.note(f"error: {result.error}")
                elif not as_json and (lines := _lines(result, report, bar.total)):
                    with bar.lifted():
                        printing.show(lines)
    except (PartwiseError, KeyboardInterrupt) as error:
        stopped_by = str(error) or "interrupted"
        raise
    finally:
        if as_json:
            summary = _summary(results, unread, time.perf_counter() - start, stopped_by)
            printing.show(json.dumps(summary, indent=2).splitlines())
    for path, reason in unread.items():
        note_passed_over(path, reason)
    for line in _closing_lines(results, verb, noun):
        printing.note(line)
    return int(any(result.error for result in results))


def note_passed_over(path: str, reason: str) -> None:
    printing.note(f"Passed over {path}: {reason}")


def _lines(result: Result, report: Callable[[Result], list[str]], total: int) -> list[str]:
    if result.is_corrected:
        return [f"{result.source}: kept {result.written[0]}, which has been corrected; --force replaces it"]
    if total > _MOST_REPORTS:
        found = result.recognition and f"{result.recognition.category or 'unknown object'}, "
        line = f"{result.source}: {found or ''}{counted(result.part_count, 'part')}"
        return [line, *(f"  {note}" for note in result.notes)] if result.status == "done" else []
    files = listed(result.written)
    ending = f"Wrote {files}" if result.status == "done" else f"Skipped, as {files} are up to date; --force redoes them"
    return [*report(result), *result.notes, ending, *[""] * (total > 1)]


def _closing_lines(results: Sequence[Result], verb: str, noun: str) -> list[str]:
    """In a long batch the errors have scrolled away, so they are given again."""
    if len(results) < 2:
        return []
    counts, corrected = Counter(result.status for result in results), sum(result.is_corrected for result in results)
    others = {"up to date": counts["skipped"] - corrected, "kept as corrected": corrected, "failed": counts["failed"]}
    rest = ", ".join(f"{count} {state}" for state, count in others.items() if count)
    errors = [result.error for result in results if result.error and len(results) > _MOST_REPORTS]
    return [
        f"{verb} {counts['done']} of {counted(len(results), noun)}{f'; {rest}' if rest else ''}.",
        *(f"  {error}" for error in errors[:_MOST_REPEATED]),
        *[f"  and {len(errors) - _MOST_REPEATED} more; --json lists all"] * (len(errors) > _MOST_REPEATED),
    ]


def _summary(
    results: Sequence[Result], unread: dict[str, str], seconds: float, stopped_by: str | None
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
