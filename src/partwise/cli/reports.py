"""Results as lines of text."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from partwise.axes import axis_name
from partwise.defaults import CATEGORIES_TEXT, MIN_POINTS_TO_RECOGNISE
from partwise.export.dimensions import (
    ANGLE_DIMENSIONS,
    EXTENT_DIMENSIONS,
    CadFeature,
    format_direction,
    format_number,
    format_percent,
    format_point,
    group_cad_features,
)
from partwise.grammar import ROOT, Grammar, label_basename, parent_label, path_prefixes
from partwise.metrics import LabellingScore, SplitScore
from partwise.nn.store import (
    ModelCard,
    NetworkCard,
)
from partwise.parts import INVALID_PART, LEFTOVER_PART, PRIMITIVE_TYPES, REVOLUTE, Part, Parts, Primitive
from partwise.shape import Floats

if TYPE_CHECKING:
    from partwise.autogpart.search import SearchResult
    from partwise.labelling.card import LabellingCard


_MAX_ROWS = 12
_MAX_PATHS = 8
_MODEL_PURPOSES = {
    "recogniser": "the category and pose of any object",
    "encoder": "codes for the regions of any object, which `learn` starts from",
    "split": "unnamed parts of any object",
    "articulate": "links and joints of any object",
}


def labelling_report(source: str, parts: Parts, shares: Floats, was_told_axes: bool) -> list[str]:
    """What the object was taken for, and its parts. `shares` is (parts,)."""
    found = parts.recognition
    if not found or found.category:
        return parts_tree(source, parts)
    reason = f"{'Standing as it was said to, it' if was_told_axes else 'It'} looks like no {CATEGORIES_TEXT}"
    if parts.source.element == "point" and len(parts.part_of) < MIN_POINTS_TO_RECOGNISE:
        reason = f"Fewer than {MIN_POINTS_TO_RECOGNISE} points do not show what it is"
    return [
        *split_table(f"{source}: unknown object", replace(parts, tree=None), shares),
        f"{reason}, so its parts have no names.",
        f"`partwise learn` teaches a new kind of object, and --category {found.nearest} takes it for the nearest.",
    ]


def parts_tree(title: str, parts: Parts) -> list[str]:
    """The labels as a tree. Each terminal has its number of parts, and the range of their confidences."""
    if found := parts.recognition:
        axes = [f"{name} {axis_name(axis)}" for name, axis in (("up", found.up), ("front", found.front)) if axis]
        sureness = "" if found.confidence is None else f" ({found.confidence:.2f})"
        title = ", ".join([f"{title}: {found.category}{sureness}", *axes])
    by_label: dict[str, list[Part]] = {}
    for part in parts.parts:
        if part.label:
            by_label.setdefault(part.label, []).append(part)
    if not by_label:
        return [title, "No part could be labelled."]
    notes = {}
    for label, own in by_label.items():
        confidences = sorted({f"{part.confidence:.2f}" for part in own})
        notes[label] = f"{len(own):>3}   {' to '.join(dict.fromkeys([confidences[0], confidences[-1]]))}"
    return [title, *_label_tree_lines(notes)]


def split_table(title: str, parts: Parts, shares: Floats) -> list[str]:
    """The largest parts with their (parts,) shares, and the other numbers of parts that the shape can be cut into."""
    ranked = [index for index in np.argsort(-shares, kind="stable").tolist() if parts.parts[index].name != INVALID_PART]
    shown = ranked if len(ranked) <= _MAX_ROWS else ranked[: _MAX_ROWS - 1]
    rows = [(parts.name_of(index), shares[index]) for index in shown]
    if rest := ranked[len(shown) :]:
        rows.append((f"{len(rest)} more", shares[rest].sum()))
    width = max(len(name) for name, _ in rows)
    measure = "points" if parts.source.element == "point" else "area"
    lines = [f"{title}: {format_count(len(ranked), 'part')}, by share of the {measure}"]
    lines += [f"  {name:{width}}  {'<0.1%' if 0 < share < 0.001 else f'{share:.1%}':>6}" for name, share in rows]
    if invalid := int(np.isin(parts.part_of, ranked, invert=True).sum()):
        lines.append(f"One more part, `{INVALID_PART}`, holds {format_count(invalid, 'point')} with no position.")
    if parts.tree:
        most = parts.tree.leaf_count
        lines.append(f"--parts takes 1 to {most}." if most > 1 else "It cannot be cut any finer.")
    return lines


def score_table(score: LabellingScore | SplitScore) -> list[str]:
    if isinstance(score, SplitScore):
        return [
            f"{_format_scores(score)} on {format_count(score.shapes, 'shape')}",
            f"Parts a shape: {score.parts:.1f} predicted, and {score.true_parts:.1f} true",
        ]
    notes = {label: f"{100 * iou:5.1f}" for label, iou in score.ious.items()}
    return [
        "IoU by label",
        *_label_tree_lines(notes),
        "",
        f"{_format_scores(score)} on {format_count(score.shapes, 'shape')}",
    ]


def learning_report(card: "LabellingCard", grammar: Grammar) -> list[str]:
    from partwise.labelling.card import MIN_RELIABLE_EXAMPLES  # Here, so that splitting loads nothing of naming.

    notes = {}
    for label in grammar.terminals:
        scarce = "   too few" if label in card.scarce else ""
        iou = f"{100 * card.expected.ious.get(label, 0):5.1f}" if card.expected else "    -"
        notes[label] = f"{card.examples[label]:>4}   {iou}{scarce}"
    lines = ["Examples of each label, and its IoU on held-out shapes", *_label_tree_lines(notes), ""]
    if card.preset != "paper":
        lines += [f"Never mixed: {' | '.join(map(label_basename, choice))}" for choice in grammar.choices]
    if card.scarce:
        lines.append(
            f"Too few examples (under {MIN_RELIABLE_EXAMPLES}) of {format_count(len(card.scarce), 'label')}; add more."
        )
    if card.too_coarse:
        coarse = ", ".join(f"{label} ({format_count(count, 'example')})" for label, count in card.too_coarse.items())
        lines.append(f"Not learnt, because there are finer labels below: {coarse}")
    if card.unseen:
        lines.append(f"No example, so never given: {', '.join(card.unseen)}")
    if card.expected is None:
        why = (
            "The paper preset holds no example out"
            if card.preset == "paper"
            else "With one example nothing can be held out"
        )
        return [*lines, f"{why}, so there is no score to expect."]
    lines.append(f"Expected, by cross-validation on {card.expected.shapes} shapes: {_format_scores(card.expected)}.")
    if card.scarce:
        lines.append("That is hard on rare labels, as an example cannot be both learnt and held out.")
    return lines


def search_report(findings: "SearchResult") -> list[str]:
    lines = ["Gain in reward over no side loss, in points"]
    for trees, gain in findings.finalists:
        lines += [f"  {f'{100 * gain:+.2f}' if tree is trees[0] else 'and':>6}  {tree}" for tree in trees]
    if findings.gain <= 0:
        return [*lines, "None did better than no side loss. The first is the least harmful."]
    return [
        *lines,
        f"The first is chosen. As the best of {len(findings.finalists)} noisy figures, its gain is flattered.",
    ]


def model_summary(card: "LabellingCard | ModelCard | NetworkCard") -> list[str]:
    if isinstance(card, NetworkCard):
        trees = "; ".join(card.trees) or "none"
        title = [f"{card.name}: a point network, {card.backbone} with {card.head}", f"  Trees: {trees}"]
    elif isinstance(card, ModelCard):
        title = [
            f"{card.name}: {_MODEL_PURPOSES[card.name]}",
            f"  Saw:   {', '.join(card.categories)}",
        ]
    else:
        title = [f"{card.name}: {format_count(len(card.examples) - len(card.unseen), 'label')}"]
    return [*title, f"  Data:  {card.data}", f"  Terms: {card.terms}"]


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


def _format_scores(score: LabellingScore | SplitScore) -> str:
    if isinstance(score, SplitScore):
        return f"mIoU {100 * score.miou:.1f} and Rand error {100 * score.rand_error:.1f}"
    return f"mIoU {100 * score.miou:.1f} and accuracy {100 * score.accuracy:.1f}"


def format_paths(paths: Sequence[Path]) -> str:
    shown = paths if len(paths) <= _MAX_PATHS else paths[: _MAX_PATHS - 1]
    return ", ".join(map(str, shown)) + f" and {len(paths) - len(shown)} more" * (len(shown) < len(paths))


def format_count(number: int, noun: str) -> str:
    plural = {"torus": "tori", "freeform": "freeform"}.get(noun, noun + ("es" if noun.endswith("s") else "s"))
    return f"{number} {noun if number == 1 else plural}"


# MERGED: A fit as lines of text: equal features together, and where each is.

_MAX_FEATURES, _MAX_PLACEMENTS = 20, 4


def fit_table(title: str, parts: Parts, shares: Floats) -> list[str]:
    """With the (parts,) shares of the area or of the points."""
    primitives = [None if part.name in (LEFTOVER_PART, INVALID_PART) else part.primitive for part in parts.parts]
    size = max((_face_width(own) for own in primitives if own and own.extent), default=1.0) or 1.0
    magnitude = math.floor(math.log10(size * 1.0001))
    usual = float(np.quantile([own.rms for own in primitives if own and own.rms] or [0], 0.8))
    slack = 0.015 * size + 3 * usual if parts.source.element == "point" or usual > 2e-4 * size else 0
    digits = min(max(3, 4 - magnitude), 1 - math.floor(math.log10(usual or 1e-99)))
    rough = min(digits, max(1, 2 - magnitude)) if slack else None
    features = group_cad_features(primitives, 10.0**-digits, slack)
    features.sort(key=lambda feature: -round(shares[feature.members].sum(), 6))

    counts = Counter(own.type for own in primitives if own)
    summary = ", ".join(format_count(counts[kind], kind) for kind in PRIMITIVE_TYPES if counts[kind])
    lines = [f"{title}: {summary or 'no surface fits'}", "   share      rms"]
    for feature in features[:_MAX_FEATURES]:
        own = [primitive for index in feature.members if (primitive := primitives[index]) and primitive.is_surface]
        rms = f"{max(primitive.rms or 0 for primitive in own):.2g}" if own else ""
        lines.append(
            f"  {format_percent(shares[feature.members].sum())} {rms:>8}  {_format_feature(feature, digits, rough)}"
        )
        shown = own if len(own) <= _MAX_PLACEMENTS else own[: _MAX_PLACEMENTS - 1]
        lines += [f"{'':21}{_format_placement(primitive, digits)}" for primitive in shown]
        lines += [f"{'':21}and {len(own) - len(shown)} more"] * (len(shown) < len(own))
    if rest := [index for feature in features[_MAX_FEATURES:] for index in feature.members]:
        lines.append(
            f"  {format_percent(shares[rest].sum()):17}{format_count(len(rest), 'smaller face')}; --to csv lists all"
        )
    for part, share in zip(parts.parts, shares, strict=True):
        if part.name == LEFTOVER_PART:
            lines.append(f"  {format_percent(share):17}left over: outliers, and faces too small to fit")
    return lines


def _face_width(primitive: Primitive) -> float:
    """Roughly how far across the face is. A gentle arc's radius may be far more."""
    (u0, u1), (v0, v1) = primitive.extent or ((0, 0), (0, 0))
    if primitive.type == "plane":
        return u1 - u0
    if primitive.type == "sphere":
        return (primitive.radius or 0) * min(2, v1 - v0)
    reach = primitive.radius or v1 * math.tan(primitive.half_angle or 0)
    return max(reach * min(2, u1 - u0), 0 if primitive.type == "torus" else v1 - v0)


def _format_feature(feature: CadFeature, digits: int, rough: int | None) -> str:
    """`rough` is the digits of an extent, where it is not exact."""
    words = [format_count(len(feature.members), feature.kind)]
    for name, size in feature.dimensions.items():
        text = format_number(size, 3 if name in ANGLE_DIMENSIONS else digits)
        if name in EXTENT_DIMENSIONS or name in ANGLE_DIMENSIONS:
            text = (
                re.sub(r"(\.\d+?)0+$", r"\1", text)
                if rough is None
                else format_number(size, 1 if name in ANGLE_DIMENSIONS else rough)
            )
        words.append(f"{name.replace('_', ' ')} {text}{'°' * (name in ANGLE_DIMENSIONS)}")
    return ", ".join(words)


def _format_placement(primitive: Primitive, digits: int) -> str:
    point = format_point(primitive.point or (), digits)
    if primitive.type == "sphere":
        return f"centre {point}"
    where = {"plane": "at", "cylinder": "from", "cone": "apex", "torus": "centre"}[primitive.type]
    return (
        f"{where} {point} {'facing' if primitive.type == 'plane' else 'along'} {format_direction(primitive.axis or ())}"
    )


# MERGED: Links and their joints as lines of text.


def joint_table(title: str, parts: Parts, shares: Floats, size: float) -> list[str]:
    """With the (parts,) shares of the first pose's area or points. Lengths are given to a thousandth of its `size`."""
    if not parts.is_jointed:
        return [f"{title}: nothing moved, so there is no joint"]
    digits, joints = 3 - math.floor(math.log10(size)), sum(map(bool, parts.joints))
    width = max(len(parts.name_of(index)) for index in range(len(parts.parts)))
    lines = [f"{title}: {format_count(joints + 1, 'link')}, {format_count(joints, 'joint')}"]
    for index, (joint, share) in enumerate(zip(parts.joints, shares, strict=True)):
        if parts.name_of(index) == INVALID_PART:
            continue
        line = f"  {format_percent(share) if share else '':6}  {parts.name_of(index):{width}}"
        if joint and joint.limits:
            turns = joint.type == REVOLUTE
            low, high = (
                f"{format_number(math.degrees(own), 1)}°" if turns else format_number(own, digits)
                for own in joint.limits
            )
            line += f"  {joint.type} on {parts.name_of(joint.parent)}, {low} to {high}"
            line += f", {'about' if turns else 'along'} {format_direction(joint.axis, 3)}"
            line += f" through {format_point(joint.origin, digits)}" * turns
        lines.append(line.rstrip())
    return lines
