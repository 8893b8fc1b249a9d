"""Results as lines of text."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from partwise.api.task_table import Task
from partwise.axes import axis_name
from partwise.batch.worker import BatchResult
from partwise.defaults import CATEGORIES_TEXT, MIN_POINTS_TO_RECOGNISE
from partwise.errors import abbreviate_list
from partwise.export import dimensions
from partwise.export.dimensions import format_direction, format_number, format_percent, format_point
from partwise.export.frames import align_to_datum
from partwise.grammar import ROOT, Grammar, label_basename, parent_label, path_prefixes
from partwise.metrics import LabellingScore, SplitScore
from partwise.nn.store import ModelCard, NetworkCard
from partwise.parts import FLOOR_PART, INVALID_PART, LEFTOVER_PART, PRIMITIVE_TYPES, REVOLUTE, Part, Parts, Primitive
from partwise.shape import Floats

if TYPE_CHECKING:
    from partwise.autogpart.search import SearchResult
    from partwise.labelling.card import LabellingCard

_MAX_ROWS, _MAX_PATHS, _MAX_FEATURES, _MAX_PLACEMENTS = 12, 8, 20, 4
_TYPICAL_RMS_QUANTILE = 0.8
_MAX_EXACT_RMS = 2e-4  # Of the widest face. A mesh that fits worse is taken for a scan, whose extents are rough.
_SLACK_PER_WIDTH, _SLACK_PER_RMS = 0.015, 3  # By which equal extents of a scan may differ.
_MODEL_PURPOSES = {
    "recogniser": "the category and pose of any object",
    "encoder": "embeddings of the regions of any object, which `learn` starts from",
    "split": "unnamed parts of any object",
    "articulate": "links and joints of any object",
}

T = TypeVar("T")


def task_report(task: Task, options: Mapping[str, Any], result: BatchResult) -> list[str]:
    """The report that suits the task's kind of result."""
    title, parts, fractions = str(result.source), result.parts, result.fractions
    if task.result in ("surfaces", "joints") and (unit := dimensions.UNIT_NAMES.get(result.metres_per_unit or 0)):
        title += f", in {unit}"
    if task.result == "labels":
        return _labelling_report(title, parts, fractions, has_hints=bool(options.get("up") or options.get("front")))
    if task.result == "surfaces":
        if options.get("align"):
            title, parts = f"{title}, aligned", align_to_datum(parts, fractions)
        return _surface_table(title, parts, fractions)
    if task.result == "joints" and options.get("method") != "network":
        return _joint_table(title, parts, fractions, result.size)
    return _parts_table(title, parts, fractions)


def parts_tree(title: str, parts: Parts) -> list[str]:
    """The labels as a tree. Each terminal has its number of parts, and the range of their confidences."""
    if found := parts.recognition:
        axes = [f"{name} {axis_name(axis)}" for name, axis in (("up", found.up), ("front", found.front)) if axis]
        confidence = "" if found.confidence is None else f" ({found.confidence:.2f})"
        title = ", ".join([f"{title}: {found.category}{confidence}", *axes])
    by_label: dict[str, list[Part]] = {}
    for part in parts.parts:
        if part.label:
            by_label.setdefault(part.label, []).append(part)
    if not by_label:
        return [title, "No part could be labelled."]
    notes = {}
    for label, members in by_label.items():
        confidences = sorted({f"{part.confidence:.2f}" for part in members})
        notes[label] = f"{len(members):>3}   {' to '.join(dict.fromkeys([confidences[0], confidences[-1]]))}"
    has_floor = any(part.name == FLOOR_PART and not part.label for part in parts.parts)
    return [title, *_label_tree_lines(notes), *[f"It stands on a floor, which is the part `{FLOOR_PART}`."] * has_floor]


def score_table(score: LabellingScore | SplitScore) -> list[str]:
    total = f"{_format_scores(score)} on {format_count(score.shapes, 'shape')}"
    if isinstance(score, SplitScore):
        return [total, f"Parts a shape: {score.parts:.1f} predicted, and {score.true_parts:.1f} true"]
    notes = {label: f"{100 * iou:5.1f}" for label, iou in score.ious.items()}
    return ["IoU by label", *_label_tree_lines(notes), "", total]


def learning_report(card: "LabellingCard", grammar: Grammar) -> list[str]:
    from partwise.labelling.card import MIN_RELIABLE_EXAMPLES  # Here, so that `split` loads nothing of labelling.

    notes = {}
    for label in grammar.terminals:
        scarce = "   too few" if label in card.scarce else ""
        iou = f"{100 * card.expected.ious.get(label, 0):5.1f}" if card.expected else "    -"
        notes[label] = f"{card.examples[label]:>4}   {iou}{scarce}"
    lines = ["Examples of each label, and its IoU on held-out shapes", *_label_tree_lines(notes), ""]
    if card.preset != "paper":
        lines += [f"Never mixed: {' | '.join(map(label_basename, choice))}" for choice in grammar.choices]
    if card.scarce:
        labels = format_count(len(card.scarce), "label")
        lines.append(f"Too few examples (under {MIN_RELIABLE_EXAMPLES}) of {labels}; add more.")
    if card.too_coarse:
        coarse = ", ".join(f"{label} ({format_count(count, 'example')})" for label, count in card.too_coarse.items())
        lines.append(f"Not learnt, because there are finer labels below: {coarse}")
    if card.unseen:
        lines.append(f"No example, so never given: {', '.join(card.unseen)}")
    if card.expected is None:
        why = "With one example nothing can be held out"
        if card.preset == "paper":
            why = "The paper preset holds no example out"
        return [*lines, f"{why}, so there is no score to expect."]
    lines.append(f"Expected, by cross-validation on {card.expected.shapes} shapes: {_format_scores(card.expected)}.")
    if card.scarce:
        lines.append("That is hard on rare labels, as an example cannot be both learnt and held out.")
    return lines


def search_report(result: "SearchResult") -> list[str]:
    lines = ["The finalists' gains over the preset with no auxiliary loss, in points"]
    for finalist in result.finalists:
        for number, item in enumerate(finalist.setup.items):
            lines.append(f"  {'and' if number else f'{100 * finalist.gain:+.2f}':>6}  {item}")
    return [*lines, result.verdict]


def model_summary(card: "LabellingCard | ModelCard | NetworkCard") -> list[str]:
    if isinstance(card, NetworkCard):
        trees = "; ".join(card.trees) or "none"
        title = [
            f"{card.name}: a point network, {card.backbone} with {card.head}, on {card.inputs} inputs",
            f"  Trees: {trees}",
        ]
    elif isinstance(card, ModelCard):
        is_bundled = bool(card.categories)
        title = [f"{card.name}: {_MODEL_PURPOSES[card.name] if is_bundled else 'your own idea of a part'}"]
        title += [f"  Saw:   {', '.join(card.categories)}"] * is_bundled
    else:
        title = [f"{card.name}: {format_count(len(card.examples) - len(card.unseen), 'label')}"]
    return [*title, f"  Data:  {card.data}", f"  Terms: {card.terms}"]


def format_paths(paths: Sequence[Path]) -> str:
    return abbreviate_list(paths, len(_head(paths, _MAX_PATHS)))


def format_count(number: int, noun: str) -> str:
    plural = {"torus": "tori", "freeform": "freeform"}.get(noun, noun + ("es" if noun.endswith("s") else "s"))
    return f"{number} {noun if number == 1 else plural}"


def _head(items: Sequence[T], limit: int) -> Sequence[T]:
    """All the items if they are within the limit, or else one fewer, to leave room for a count of the rest."""
    return items if len(items) <= limit else items[: limit - 1]


def _format_scores(score: LabellingScore | SplitScore) -> str:
    if isinstance(score, SplitScore):
        return f"mIoU {100 * score.miou:.1f} and Rand error {100 * score.rand_error:.1f}"
    return f"mIoU {100 * score.miou:.1f} and accuracy {100 * score.accuracy:.1f}"


def _label_tree_lines(notes: Mapping[str, str]) -> list[str]:
    """The labels of `notes` and their ancestors as a tree, with the notes in one column."""
    labels = list(dict.fromkeys(ancestor for label in notes for ancestor in path_prefixes(label)))

    def branches(above: str, indent: str) -> Iterator[tuple[str, str]]:
        children = [label for label in labels if parent_label(label) == above]
        for child in children:
            fork, stem = ("└── ", "    ") if child == children[-1] else ("├── ", "│   ")
            yield indent + fork + label_basename(child), notes.get(child, "")
            yield from branches(child, indent + stem)

    rows = list(branches(ROOT, ""))
    width = max(len(branch) for branch, _ in rows)
    return [f"{branch:{width}} {note}".rstrip() for branch, note in rows]


def _labelling_report(source: str, parts: Parts, fractions: Floats, has_hints: bool) -> list[str]:
    """What the object was taken for, and its parts."""
    found = parts.recognition
    if not found or found.category:
        return parts_tree(source, parts)
    reason = f"{'Standing as it was said to, it' if has_hints else 'It'} looks like no {CATEGORIES_TEXT}"
    if parts.source.element == "point" and len(parts.part_of) < MIN_POINTS_TO_RECOGNISE:
        reason = f"Fewer than {MIN_POINTS_TO_RECOGNISE} points do not show what it is"
    return [
        *_parts_table(f"{source}: unknown object", replace(parts, tree=None), fractions),
        f"{reason}, so its parts have no labels.",
        f"`partwise learn` teaches a new kind of object, and --category {found.nearest} takes it for the nearest.",
    ]


def _parts_table(title: str, parts: Parts, fractions: Floats) -> list[str]:
    """The largest parts with their (parts,) fractions of the shape, and the numbers of parts it can be cut into."""
    ranked = [i for i in np.argsort(-fractions, kind="stable").tolist() if parts.parts[i].name != INVALID_PART]
    rows = [(parts.name_of(index), fractions[index]) for index in _head(ranked, _MAX_ROWS)]
    if rest := ranked[len(rows) :]:
        rows.append((f"{len(rest)} more", fractions[rest].sum()))
    width = max(len(name) for name, _ in rows)
    measure = "points" if parts.source.element == "point" else "area"
    lines = [f"{title}: {format_count(len(ranked), 'part')}, by share of the {measure}"]
    lines += [f"  {name:{width}}  {'<0.1%' if 0 < size < 0.001 else f'{size:.1%}':>6}" for name, size in rows]
    if invalid := int(np.isin(parts.part_of, ranked, invert=True).sum()):
        lines.append(f"One more part, `{INVALID_PART}`, holds {format_count(invalid, 'point')} with no position.")
    if parts.tree:
        leaves = parts.tree.leaf_count
        lines.append(f"--parts takes 1 to {leaves}." if leaves > 1 else "It cannot be cut any finer.")
    return lines


def _surface_table(title: str, parts: Parts, fractions: Floats) -> list[str]:
    """A fit's equal features together, the largest first, and where each is."""
    primitives = [None if part.name in (LEFTOVER_PART, INVALID_PART) else part.primitive for part in parts.parts]
    fitted = [primitive for primitive in primitives if primitive]
    digits, rough_digits, slack = _precision(fitted, is_cloud=parts.source.element == "point")
    features = dimensions.group_cad_features(primitives, 10.0**-digits, slack)
    features.sort(key=lambda feature: -round(fractions[feature.members].sum(), 6))

    counts = Counter(primitive.type for primitive in fitted)
    summary = ", ".join(format_count(counts[kind], kind) for kind in PRIMITIVE_TYPES if counts[kind])
    lines = [f"{title}: {summary or 'no surface fits'}", "   share      rms"]

    def add_row(fraction: float, rms: str, text: str) -> None:
        lines.append(f"  {format_percent(fraction)} {rms:>8}  {text}")

    for feature in features[:_MAX_FEATURES]:
        surfaces = [surface for index in feature.members if (surface := primitives[index]) and surface.is_surface]
        rms = f"{max(surface.rms or 0 for surface in surfaces):.2g}" if surfaces else ""
        add_row(fractions[feature.members].sum(), rms, _format_feature(feature, digits, rough_digits))
        placements = [_format_placement(surface, digits) for surface in _head(surfaces, _MAX_PLACEMENTS)]
        if len(placements) < len(surfaces):
            placements.append(f"and {len(surfaces) - len(placements)} more")
        lines += [f"{'':21}{placement}" for placement in placements]
    if rest := [index for feature in features[_MAX_FEATURES:] for index in feature.members]:
        add_row(fractions[rest].sum(), "", f"{format_count(len(rest), 'smaller face')}; --to csv lists all")
    for part, fraction in zip(parts.parts, fractions, strict=True):
        if part.name == LEFTOVER_PART:
            add_row(fraction, "", "left over: outliers, and faces too small to fit")
    return lines


def _precision(primitives: list[Primitive], is_cloud: bool) -> tuple[int, int | None, float]:
    """The decimals of a dimension; those of an extent, if it is rough; and by how much equal extents may differ."""
    size = max((_face_width(primitive) for primitive in primitives if primitive.extent), default=1.0) or 1.0
    magnitude = math.floor(math.log10(size * 1.0001))  # A width of 99.999 counts as 100.
    rms = float(np.quantile([primitive.rms for primitive in primitives if primitive.rms] or [0], _TYPICAL_RMS_QUANTILE))
    digits = min(max(3, 4 - magnitude), 1 - math.floor(math.log10(rms or 1e-99)))
    if is_cloud or rms > _MAX_EXACT_RMS * size:
        return digits, min(digits, max(1, 2 - magnitude)), _SLACK_PER_WIDTH * size + _SLACK_PER_RMS * rms
    return digits, None, 0


def _face_width(primitive: Primitive) -> float:
    """Roughly how far across the face is. A gentle arc's radius may be far more."""
    (u0, u1), (v0, v1) = primitive.extent or ((0, 0), (0, 0))
    if primitive.type == "plane":
        return u1 - u0
    if primitive.type == "sphere":
        return (primitive.radius or 0) * min(2, v1 - v0)
    radius = primitive.radius or v1 * math.tan(primitive.half_angle or 0)
    return max(radius * min(2, u1 - u0), 0 if primitive.type == "torus" else v1 - v0)


def _format_feature(feature: dimensions.CadFeature, digits: int, rough_digits: int | None) -> str:
    words = [format_count(len(feature.members), feature.kind)]
    for name, size in feature.dimensions.items():
        is_angle = name in dimensions.ANGLE_DIMENSIONS
        text = format_number(size, 3 if is_angle else digits)
        if is_angle or name in dimensions.EXTENT_DIMENSIONS:
            trimmed = re.sub(r"(\.\d+?)0+$", r"\1", text)
            text = trimmed if rough_digits is None else format_number(size, 1 if is_angle else rough_digits)
        words.append(f"{name.replace('_', ' ')} {text}{'°' if is_angle else ''}")
    return ", ".join(words)


def _format_placement(primitive: Primitive, digits: int) -> str:
    where = {"plane": "at", "cylinder": "from", "cone": "apex"}.get(primitive.type, "centre")
    text = f"{where} {format_point(primitive.point or (), digits)}"
    if primitive.type == "sphere":
        return text
    return f"{text} {'facing' if primitive.type == 'plane' else 'along'} {format_direction(primitive.axis or ())}"


def _joint_table(title: str, parts: Parts, fractions: Floats, size: float) -> list[str]:
    """Each link's fraction of the first pose, and its joint. Lengths are given to a thousandth of the `size`."""
    if not parts.is_jointed:
        return [f"{title}: nothing moved, so there is no joint"]
    digits, count = 3 - math.floor(math.log10(size)), sum(map(bool, parts.joints))
    names = [parts.name_of(index) for index in range(len(parts.parts))]
    lines = [f"{title}: {format_count(count + 1, 'link')}, {format_count(count, 'joint')}"]
    for name, joint, fraction in zip(names, parts.joints, fractions, strict=True):
        if name == INVALID_PART:
            continue
        line = f"  {format_percent(fraction) if fraction else '':6}  {name:{max(map(len, names))}}"
        if joint and joint.limits:
            axis = format_direction(joint.axis, 3)
            if joint.type == REVOLUTE:
                low, high = (f"{format_number(math.degrees(limit), 1)}°" for limit in joint.limits)
                placement = f"about {axis} through {format_point(joint.origin, digits)}"
            else:
                low, high = (format_number(limit, digits) for limit in joint.limits)
                placement = f"along {axis}"
            line += f"  {joint.type} on {names[joint.parent]}, {low} to {high}, {placement}"
        lines.append(line.rstrip())
    return lines
