"""`annotate`, and the HTTP API of its page. `web/session.js` is the client."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from flask import Blueprint, abort, request

from partwise import defaults
from partwise.api.inputs import GrammarSource, as_grammar
from partwise.api.models import ModelSource, resolve_model
from partwise.errors import OnSkip, PartwiseError, require_extra
from partwise.export.colours import palette
from partwise.export.html import bundle_page, page_geometry
from partwise.io.parsing import Json
from partwise.io.read_options import AnyPath
from partwise.parallel.workers import single_threaded
from partwise.viewer.editing import Annotation
from partwise.viewer.regions import ERASED
from partwise.viewer.server import WEB_FOLDER, serve
from partwise.viewer.session import AnnotationSession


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
    passed_over: OnSkip = lambda path, reason: None,
) -> None:
    """Label a folder's meshes and clouds in the browser, until interrupted. Each gets a parts file beside it.

    Args:
        model, category: as for `label`, to suggest labels until one is learnt. By default the folder's model.
        grammar: the only labels that may be given. By default any may be typed.
        effort: scales the time that the page's button takes to learn, as for `learn`.
        force: replace parts files that hold something that would be lost.
        port, browse, told: as for `view`.
        passed_over: is given the path and the reason of each file or folder that is left out, or that fails to open.
    """
    require_extra("`annotate`", "torch", "sklearn")
    if not 0 < effort <= 100:
        raise PartwiseError("the effort must be above 0 and at most 100")
    grammar, chosen = None if grammar is None else as_grammar(grammar), resolve_model(model, category)
    session = AnnotationSession(Path(folder), grammar, chosen, effort, force, passed_over)
    with closing(session), single_threaded():
        serve(annotate_routes(session), port, browse, told)


def annotate_routes(session: AnnotationSession) -> Blueprint:
    routes = Blueprint("annotate", __name__)

    @routes.before_request
    def check_index() -> None:
        if (request.view_args or {}).get("index", 0) >= len(session.entries):
            abort(404)

    @routes.get("/")
    def page() -> bytes:
        data = {"name": session.folder.name, "start": session.resume_index()}
        return bundle_page(WEB_FOLDER / "annotate.js", session.folder.name, data, [WEB_FOLDER / "annotate.css"])

    @routes.get("/folder")
    def folder() -> Json:
        return _folder_state(session)

    @routes.post("/train")
    def train() -> Json:
        session.train()
        return _folder_state(session)

    @routes.post("/labels")
    def add_label() -> Json:
        return {"label": session.add_label(request.get_json())}

    @routes.get("/shapes/<int:index>")
    def shape(index: int) -> Json:
        """With its geometry, unless the page has `loaded` that already."""
        version, annotation = session.model_version, session.open(index)
        answer = {"modelVersion": version, "shape": _shape_state(annotation), "folder": _folder_state(session)}
        if request.args.get("loaded") != annotation.identity:
            saved = annotation.file.prediction or annotation.file.existing
            oriented = saved.source.apply_up_and_unit(annotation.shape) if saved else annotation.shape
            recognition = saved.recognition if saved else None
            answer["geometry"] = page_geometry(oriented, annotation.cells.cell_of, recognition).data
        return answer

    @routes.get("/shapes/<int:index>/model")
    def ready_model(index: int) -> Json:
        return {"modelVersion": session.ready_model_version(index)}

    @routes.get("/shapes/<int:index>/matches/<int:cell>")
    def matches(index: int, cell: int) -> list[int]:
        with session.editing(index, request.args["revision"]) as annotation:
            return annotation.matching_regions(cell)

    @routes.post("/shapes/<int:index>")
    def edit(index: int) -> Json:
        with session.editing(index, request.args["revision"]) as annotation:
            _apply_edit(request.get_json(), annotation, session)
        return {"shape": _shape_state(annotation), "folder": _folder_state(session)}

    return routes


def _apply_edit(edit: Any, annotation: Annotation, session: AnnotationSession) -> None:
    if not (isinstance(edit, dict) and isinstance(hidden := edit.get("hidden", []), list)):
        abort(400)
    label = None if edit.get("label") is None else session.resolve_label(edit["label"])
    match edit:
        case {"action": "label", "cell": cell, "label": _, "withMatches": bool(with_matches)}:
            annotation.label(cell, label, with_matches, hidden)
        case {"action": "paint", "cells": [_, *_] as cells, "label": _}:
            annotation.paint(cells, label)
        case {"action": "labelRest", "label": _}:
            annotation.label_rest(label, hidden)
        case {"action": "cut", "cell": cell}:
            annotation.cut(cell)
        case {"action": "join", "cells": [first, second]}:
            annotation.join(first, second)
        case {"action": "confirm"}:
            annotation.confirm(hidden)
        case {"action": "undo"}:
            annotation.undo()
        case {"action": "redo"}:
            annotation.redo()
        case _:
            abort(400)


def _shape_state(annotation: Annotation) -> Json:
    """Its regions and their labels. Only a suggested label has a confidence."""
    revision = annotation.revision  # First, so that an edit in another tab meanwhile makes this state a stale one.
    regions = [
        {"label": suggestion.label, "confidence": round(suggestion.confidence, 3), "runnerUp": suggestion.runner_up}
        if suggestion
        else {"label": part.label, "erased": part == ERASED}
        for part, suggestion in zip(annotation.regions.parts, annotation.suggestions, strict=True)
    ]
    return {
        "identity": annotation.identity,
        "revision": revision,
        "regionOf": annotation.regions.region_of.tolist(),
        "regions": regions,
        "unresolved": len(annotation.regions.unresolved),
        "canUndo": annotation.can_undo,
        "canRedo": annotation.can_redo,
        "refusal": annotation.file.refusal,
    }


def _folder_state(session: AnnotationSession) -> Json:
    card, root = session.suggestion_model and session.suggestion_model.model.card, session.folder.path
    shapes = [
        {"name": str(entry.mesh.relative_to(root)), "status": entry.status, "uncertainty": entry.uncertainty}
        for entry in session.entries
    ]
    return {
        "shapes": shapes,
        "queue": session.queue(),
        "labels": [*zip(labels := session.labels, palette(len(labels)), strict=True)],
        "training": {"progress": session.training_progress, "notes": session.training_notes},
        "model": card and {"expectedAccuracy": card.expected and card.expected.accuracy},
    }
