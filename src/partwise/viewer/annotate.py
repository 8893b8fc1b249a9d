"""`annotate`, and the requests that its page makes."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flask import Blueprint, abort, request

from partwise import defaults
from partwise.api.inputs import GrammarSource, as_grammar
from partwise.api.models import ModelSource, resolve_model
from partwise.errors import PartwiseError
from partwise.export.colours import palette
from partwise.export.html import bundle_page, page_geometry
from partwise.io.parsing import Json
from partwise.io.read_options import AnyPath
from partwise.parallel.workers import single_threaded
from partwise.viewer.editing import Annotation
from partwise.viewer.regions import DECLINED
from partwise.viewer.server import serve
from partwise.viewer.session import AnnotationSession

_WEB_FOLDER = Path(__file__).with_name("web")


def annotate(
    folder: AnyPath,
    model: ModelSource | None = None,
    *,
    category: str | None = None,
    grammar: GrammarSource | None = None,
    effort: float = defaults.ANNOTATE_EFFORT,
    force: bool = False,
    port: int = 0,
    browse: bool = True,
    told: Callable[[str], None] = print,
    passed_over: Callable[[str, str], None] = lambda path, reason: None,
) -> None:
    """Label a folder's meshes and clouds in the browser, until interrupted. Each gets a parts file beside it.

    Args:
        model, category: as for `label`, to suggest labels until one is learnt. By default the folder's own model.
        grammar: the only labels that may be given. By default any may be typed.
        effort: scales the time that the page's button takes to learn, as for `learn`.
        force: replace parts files that hold something that would be lost.
        port, browse, told: as for `view`.
        passed_over: is given the path and the reason of each file or folder that is left out, and of each shape when
            it fails to open.
    """
    if not 0 < effort <= 100:
        raise PartwiseError("the effort must be above 0 and at most 100")
    grammar = None if grammar is None else as_grammar(grammar)
    chosen = resolve_model(model, category)
    with (
        single_threaded(),
        closing(AnnotationSession(Path(folder), grammar, chosen, effort, force, passed_over)) as course,
    ):
        serve(annotate_routes(course), port, browse, told)


def annotate_routes(course: AnnotationSession) -> Blueprint:
    routes = Blueprint("annotate", __name__)

    @routes.before_request
    def check_index() -> None:
        if (request.view_args or {}).get("index", 0) >= len(course.entries):
            abort(404)

    @routes.get("/")
    def page() -> bytes:
        data = {"name": course.folder.name, "start": course.resume_index()}
        return bundle_page(_WEB_FOLDER / "annotate.js", course.folder.name, data, [_WEB_FOLDER / "annotate.css"])

    @routes.get("/course")
    def overview() -> Json:
        return _session_state(course)

    @routes.post("/learn")
    def learn() -> Json:
        course.learn()
        return _session_state(course)

    @routes.post("/spelling")
    def spelling() -> Json:
        return {"label": course.add_label(request.get_json())}

    @routes.get("/shapes/<int:index>")
    def shape(index: int) -> Json:
        """With its drawing, unless the page has `drawn` that already."""
        models, annotation = course.models, course.open(index)
        answer = {"model": models, "shape": _shape_state(annotation), "course": _session_state(course)}
        if request.args.get("drawn") != annotation.identity:
            found = annotation.file.prediction or annotation.file.found
            framed = found.source.apply_up_and_unit(annotation.shape) if found else annotation.shape
            answer["drawing"] = page_geometry(
                framed, annotation.cells.cell_of, found.recognition if found else None
            ).data
        return answer

    @routes.get("/shapes/<int:index>/model")
    def ready_model(index: int) -> Json:
        return {"model": course.ready_model_version(index)}

    @routes.get("/shapes/<int:index>/followers/<int:cell>")
    def followers(index: int, cell: int) -> list[int]:
        with course.editing(index, request.args["revision"]) as annotation:
            return annotation.matching_regions(cell)

    @routes.post("/shapes/<int:index>")
    def edit(index: int) -> Json:
        with course.editing(index, request.args["revision"]) as annotation:
            _apply_edit(
                request.get_json(), annotation, lambda label: None if label is None else course.resolve_label(label)
            )
        return {"shape": _shape_state(annotation), "course": _session_state(course)}

    return routes


def _apply_edit(edit: Any, annotation: Annotation, spelt: Callable[[Any], str | None]) -> None:
    hidden = edit.get("hidden", []) if isinstance(edit, dict) else None
    if not isinstance(hidden, list):
        abort(400)
    match edit:
        case {"do": "label", "cell": cell, "label": label, "follow": bool(follow)}:
            annotation.label(cell, spelt(label), follow, hidden)
        case {"do": "paint", "cells": [_, *_] as cells, "label": label}:
            annotation.paint(cells, spelt(label))
        case {"do": "rest", "label": label}:
            annotation.label_rest(spelt(label), hidden)
        case {"do": "cut", "cell": cell}:
            annotation.cut(cell)
        case {"do": "join", "cells": [cell, other]}:
            annotation.join(cell, other)
        case {"do": "confirm"}:
            annotation.confirm(hidden)
        case {"do": "undo"}:
            annotation.undo()
        case {"do": "redo"}:
            annotation.redo()
        case _:
            abort(400)


def _shape_state(annotation: Annotation) -> Json:
    """A region that is confirmed has only its label."""
    revision = annotation.revision  # First, so that an edit in another tab meanwhile makes this state a stale one.
    regions = [
        {"label": guess.label, "confidence": round(guess.confidence, 3), "runnerUp": guess.runner_up}
        if guess
        else {"label": part.label, "erased": part == DECLINED}
        for part, guess in zip(annotation.region_labels.parts, annotation.suggested, strict=True)
    ]
    return {
        "identity": annotation.identity,
        "revision": revision,
        "regionOf": annotation.region_labels.region_of.tolist(),
        "regions": regions,
        "open": len(annotation.region_labels.unresolved_regions),
        "canUndo": annotation.can_undo,
        "canRedo": annotation.can_redo,
        "refusal": annotation.file.refusal,
    }


def _session_state(course: AnnotationSession) -> Json:
    card = course.suggestion_model and course.suggestion_model.model.card
    shapes = [
        {"name": str(entry.mesh.relative_to(course.folder.path)), "status": entry.status, "doubt": entry.uncertainty}
        for entry in course.entries
    ]
    return {
        "shapes": shapes,
        "queue": course.queue(),
        "labels": [*zip(labels := course.labels, palette(len(labels)), strict=True)],
        "learning": asdict(course.learning),
        "model": card and {"expected": card.expected and card.expected.accuracy},
    }
