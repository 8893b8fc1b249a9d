"""What each command calls and prints. Each takes the parsed options and returns the exit code."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

import partwise
from partwise import defaults
from partwise.batch.results import Result
from partwise.batch.running import Batch
from partwise.cli import printing, reports
from partwise.cli.batches import connected, note_passed_over, show_batch
from partwise.cli.fit_table import fit_table
from partwise.cli.joint_table import joint_table
from partwise.export.datum import aligned
from partwise.export.numbers import UNITS
from partwise.physics import Physics


def run_label(**options: Any) -> int:
    def report(result: Result) -> list[str]:
        was_told_axes = bool(options["up"] or options["front"])
        return reports.labelling_report(str(result.source), result.parts, result.shares, was_told_axes)

    return show_batch(partwise.label_files, report, "Labelled", **options)


def run_split(**options: Any) -> int:
    def report(result: Result) -> list[str]:
        return reports.split_table(str(result.source), result.parts, result.shares)

    return show_batch(partwise.split_files, report, "Split", **options)


def run_fit(**options: Any) -> int:
    def report(result: Result) -> list[str]:
        unit, align = UNITS.get(result.metres_per_unit or 0), options["align"]
        title = f"{result.source}{f', in {unit}' if unit else ''}{', aligned' * align}"
        return fit_table(title, aligned(result.parts, result.shares) if align else result.parts, result.shares)

    with _compiling_notice("fitting", options["sources"], most=1):
        return show_batch(partwise.fit_files, report, "Fitted", **options)


def run_articulate(**options: Any) -> int:
    def report(result: Result) -> list[str]:
        unit = UNITS.get(result.metres_per_unit or 0)
        title = f"{result.source}{f', in {unit}' if unit else ''}"
        if options["method"] == "network":
            return reports.split_table(title, result.parts, result.shares)
        return joint_table(title, result.parts, result.shares, result.size)

    def articulate(**given: Any) -> Batch:
        return partwise.articulate_files(**_with_physics(given))

    with _compiling_notice("matching", options["sources"], most=len(options["sources"])):
        return show_batch(articulate, report, "Articulated", "object", **options)


def run_export(**options: Any) -> int:
    notes: list[str] = []
    written = partwise.export_parts(told=notes.append, **_with_physics(options))
    printing.show([*notes, f"Wrote {reports.listed(written)}"])
    return 0


def run_view(**options: Any) -> int:
    notes: list[str] = []

    def showing(path: Path, others: Sequence[Path]) -> None:
        notes.extend([f"Showing {path}", *(f"{other} fits too; give it as PARTS to see it" for other in others)])

    def serving(address: str) -> None:
        for line in notes:  # Only now, so that a server that cannot start gets one line.
            printing.note(line)
        _show_address(address)

    partwise.view(told=serving, showing=showing, **options)
    return 0


def run_annotate(**options: Any) -> int:
    partwise.annotate(told=_show_address, passed_over=note_passed_over, **options)
    return 0


def run_learn(output: Path, **options: Any) -> int:
    with _listeners("Learning the ") as listeners:
        model = partwise.learn(output=output, **listeners, **options)
    printing.show([*reports.learning_report(model.card, model.grammar), "", f"Wrote {output}"])
    return 0


def run_search(output: Path, cluster: str | None, **options: Any) -> int:
    with connected(cluster) as executor, _listeners() as listeners:
        findings = partwise.search(output=output, executor=executor, **listeners, **options)
    _, trees, plot = (output / name for name in defaults.SEARCH_FILES)
    printing.show(
        [*reports.search_report(findings), "", f"Wrote {trees}, for `partwise train --supervise`, and {plot}"]
    )
    return 0


def run_train(output: Path, **options: Any) -> int:
    with _listeners() as listeners:
        network = partwise.train(output=output, **listeners, **options)
    printing.show(
        [*reports.model_summary(network.card), "", f"Wrote {output}, for `partwise {network.task.name} --model`"]
    )
    return 0


def run_eval(to: str | None, output: Path, force: bool, **options: Any) -> int:
    score = partwise.evaluate(warn=printing.note, **options)
    pages = partwise.save_differences(output=output, force=force, **options) if to else []
    printing.show([*reports.score_table(score), *(f"Wrote {page}" for page in pages)])
    return 0


def run_models() -> int:
    for card in partwise.models():
        printing.show(reports.model_summary(card))
    return 0


def run_demo(**options: Any) -> int:
    parts, (mesh, *results, picture) = partwise.demo(**options)
    printing.show(reports.parts_tree(str(mesh), parts))
    printing.show([f"Wrote {', '.join(map(str, results))}", f"The picture is at {picture.resolve()}"])
    return 0


def _show_address(address: str) -> None:
    printing.show([f"Open {address}", "Press Ctrl+C to stop."])


def _with_physics(options: dict[str, Any]) -> dict[str, Any]:
    physics = Physics(**{field.name: options[field.name] for field in fields(Physics)})
    return {name: value for name, value in options.items() if name not in vars(physics)} | {"physics": physics}


def _compiling_notice(loops: str, sources: list[Path], most: int) -> AbstractContextManager[None]:
    """For one object of at `most` so many files. A batch works in other processes, and has a bar to show for it."""
    if len(sources) > most or any(source.is_dir() for source in sources):
        return nullcontext()
    from partwise.geometry.compiled import has_cache, when_compiling  # Here, so that nothing else loads Numba.

    def tell() -> None:
        advice = (
            "Only the first runs wait for this"
            if has_cache()
            else "Set NUMBA_CACHE_DIR to a private folder to keep them"
        )
        printing.note(f"Compiling the {loops} loops. {advice}.")

    return when_compiling(tell)


@contextmanager
def _listeners(prefix: str = "") -> Iterator[dict[str, Any]]:
    """`progress` and `skipped`. Skips wait for the work to start, so that a folder with no examples gets one line."""
    skips: list[str] = []
    with printing.progress_display() as show_progress:

        def progress(stage: str, done: float) -> None:
            while skips:
                printing.note(skips.pop(0))
            show_progress(prefix + stage, done)

        yield {"progress": progress, "skipped": lambda origin, reason: skips.append(f"Skipped {origin}: {reason}")}
