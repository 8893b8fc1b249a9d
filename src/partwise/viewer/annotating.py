"""`annotate`, and the requests that its page makes."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flask import Blueprint, abort, request

from partwise import defaults
from partwise.api.inputs import AnyPath, GrammarSource, as_grammar
from partwise.api.naming import ModelSource, chosen_model
from partwise.errors import PartwiseError
from partwise.export.colours import palette
from partwise.export.page.bundling import encode_page
from partwise.export.page.drawing import draw
from partwise.files.gltf_document import Json
from partwise.nets.threads import one_thread
from partwise.teaching.annotation import Annotation
from partwise.teaching.course import Course
from partwise.teaching.marks import DECLINED
from partwise.viewer.server import serve

_WEB = Path(__file__).with_name("web")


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
    chosen = chosen_model(model, category)
    with one_thread(), closing(Course(Path(folder), grammar, chosen, effort, force, passed_over)) as course:
        serve(course_routes(course), port, browse, told)


def course_routes(course: Course) -> Blueprint:
    routes = Blueprint("annotate", __name__)

    @routes.before_request
    def check_index() -> None:
        if (request.view_args or {}).get("index", 0) >= len(course.entries):
            abort(404)

    @routes.get("/")
    def page() -> bytes:
        data = {"name": course.folder.name, "start": course.resume_at()}
        return encode_page(_WEB / "annotate.js", course.folder.name, data, [_WEB / "annotate.css"])

    @routes.get("/course")
    def overview() -> Json:
        return _course_state(course)

    @routes.post("/learn")
    def learn() -> Json:
        course.learn()
        return _course_state(course)

    @routes.post("/spelling")
    def spelling() -> Json:
        return {"label": course.add_label(request.get_json())}

    @routes.get("/shapes/<int:index>")
    def shape(index: int) -> Json:
        """With its drawing, unless the page has `drawn` that already."""
        models, annotation = course.models, course.open(index)
        answer = {"model": models, "shape": _shape_state(annotation), "course": _course_state(course)}
        if request.args.get("drawn") != annotation.identity:
            found = annotation.record.prediction or annotation.record.found
            framed = found.source.framed(annotation.shape) if found else annotation.shape
            answer["drawing"] = draw(framed, annotation.cells.cell_of, found.recognition if found else None).data
        return answer

    @routes.get("/shapes/<int:index>/model")
    def ready_model(index: int) -> Json:
        return {"model": course.ready_model(index)}

    @routes.get("/shapes/<int:index>/followers/<int:cell>")
    def followers(index: int, cell: int) -> list[int]:
        with course.editing(index, request.args["revision"]) as annotation:
            return annotation.followers(cell)

    @routes.post("/shapes/<int:index>")
    def edit(index: int) -> Json:
        with course.editing(index, request.args["revision"]) as annotation:
            _apply(request.get_json(), annotation, lambda label: None if label is None else course.spelling(label))
        return {"shape": _shape_state(annotation), "course": _course_state(course)}

    return routes


def _apply(edit: Any, annotation: Annotation, spelt: Callable[[Any], str | None]) -> None:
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
        for part, guess in zip(annotation.marks.parts, annotation.suggested, strict=True)
    ]
    return {
        "identity": annotation.identity,
        "revision": revision,
        "regionOf": annotation.marks.region_of.tolist(),
        "regions": regions,
        "open": len(annotation.marks.open_regions),
        "canUndo": annotation.can_undo,
        "canRedo": annotation.can_redo,
        "refusal": annotation.record.refusal,
    }


def _course_state(course: Course) -> Json:
    card = course.adviser and course.adviser.model.card
    shapes = [
        {"name": str(entry.mesh.relative_to(course.folder.path)), "status": entry.status, "doubt": entry.doubt}
        for entry in course.entries
    ]
    return {
        "shapes": shapes,
        "queue": course.queue(),
        "labels": [*zip(labels := course.labels, palette(len(labels)), strict=True)],
        "learning": asdict(course.learning),
        "model": card and {"expected": card.expected and card.expected.accuracy},
    }
