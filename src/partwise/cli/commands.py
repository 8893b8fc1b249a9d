"""What each command calls and prints. Each takes the parsed options and returns the exit code."""

from pathlib import Path
from typing import Any

import partwise
from partwise import defaults
from partwise.cli import printing, reports
from partwise.errors import PartwiseError


def run_label(model: Path | None, category: str | None, to: list[str] | None, **options: Any) -> int:
    failures = successes = 0
    for outcome in partwise.label_files(model=model, category=category, to=to or defaults.FORMATS, **options):
        if isinstance(outcome, PartwiseError):
            printing.note(f"error: {outcome}")
            failures += 1
            continue
        if not successes and model is None and category is None:
            printing.note(
                f"Using the default model, {defaults.CATEGORY}, which expects Y up and the front towards +Z. "
                "For other objects, see `partwise learn`."
            )
        successes += 1
        printing.show(reports.parts_tree(str(outcome.source), outcome.parts))
        printing.show([f"Wrote {', '.join(map(str, outcome.written))}", ""])
    if failures and successes:
        printing.note(f"Labelled {successes} of {successes + failures} files.")
    return int(failures > 0)


def run_learn(output: Path, **options: Any) -> int:
    skips: list[str] = []
    with printing.progress_display() as show_progress:
        # Skips wait for the training to start, so that a folder with no examples gets its one line and no more.
        def progress(stage: str, done: float) -> None:
            while skips:
                printing.note(skips.pop(0))
            show_progress(f"Learning the {stage}", done)

        def skipped(origin: str, reason: str) -> None:
            skips.append(f"Skipped {origin}: {reason}")

        model = partwise.learn(output=output, progress=progress, skipped=skipped, **options)
    printing.show([*reports.learning_report(model.card, model.grammar), "", f"Wrote {output}"])
    return 0


def run_eval(**options: Any) -> int:
    printing.show(reports.score_table(partwise.evaluate(warn=printing.note, **options)))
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
