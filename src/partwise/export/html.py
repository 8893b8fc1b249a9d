"""A script, all that it imports, a style sheet and some data, as one HTML file."""

import hashlib
import html
import json
import math
import re
import zlib
from base64 import b64encode
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import Template
from typing import NamedTuple

import numpy as np

from partwise.export.colours import (
    COLOUR_RAMP,
    UNLABELLED_COLOUR,
    Colour,
    instance_colours,
    palette,
    part_colours,
    primitive_colours,
)
from partwise.export.dimensions import (
    ANGLE_DIMENSIONS,
    UNIT_NAMES,
    format_direction,
    format_number,
    format_point,
    primitive_dimensions,
)
from partwise.export.frames import rotation_to_view
from partwise.export.rendering import SPLAT_RADIUS, points_to_draw, splat_spacing
from partwise.geometry.grouping import row_ids
from partwise.geometry.normalisation import robust_mesh_bounds
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.triangles import element_weights, triangulate
from partwise.geometry.vectors import norm
from partwise.io.parsing import Json
from partwise.io.writing import CHECKSUM_PLACEHOLDER, embed_checksum
from partwise.parts import REVOLUTE, Joint, MergeTree, Part, Parts, Primitive, Recognition, topological_order
from partwise.shape import Floats, Ints, Shape

_WEB_FOLDER = Path(__file__).with_name("web")
_JS_IMPORT = re.compile(r'^import [^;]* from "(.+)";\n', re.MULTILINE)


def bundle_page(script: Path, title: str, data: Json, styles: Sequence[Path] = ()) -> bytes:
    """The page may run only its own script, and reach only the server that it came from."""
    code = "\n".join(_js_modules(script, set()))
    style = "\n".join(path.read_text("utf-8") for path in (_WEB_FOLDER / "page.css", *styles))
    page = Template((_WEB_FOLDER / "page.html").read_text("utf-8")).substitute(
        seal=CHECKSUM_PLACEHOLDER,
        title=html.escape(title),
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c"),
        script=code,
        script_hash=_csp_hash(code),
        style=style,
        style_hash=_csp_hash(style),
    )
    return embed_checksum(page.encode(errors="replace"))


def _js_modules(script: Path, seen: set[Path]) -> Iterator[str]:
    """Each module once, after those that it imports. They share one scope, so their top-level names must differ."""
    if (script := script.resolve()) not in seen:
        seen.add(script)
        code = script.read_text("utf-8")
        for name in _JS_IMPORT.findall(code):
            yield from _js_modules(script.parent / name, seen)
        yield _JS_IMPORT.sub("", code)


def _csp_hash(text: str) -> str:
    return b64encode(hashlib.sha256(text.encode()).digest()).decode()


# MERGED: A shape as a page draws it. Its faces or points are gathered into cells, the least that can be picked or coloured.

_MAX_POINTS = 1_000_000
_MAX_SPLAT_RADIUS = 0.025


class PageGeometry(NamedTuple):
    """`data` is for `Stage.load`. Its positions are about the (3,) `centre`, with `radius` as their unit."""

    data: Json
    centre: Floats
    radius: float


def page_geometry(shape: Shape, cell_of: Ints, found: Recognition | None = None) -> PageGeometry:
    """`cell_of` is (elements,), and may be -1 for a point with no position."""
    shape = retract_outliers(shape)
    positions, cells, triangles = _cloud_arrays(shape, cell_of) if shape.is_cloud else _mesh_arrays(shape, cell_of)
    low, high = (
        (positions.min(axis=0), positions.max(axis=0)) if shape.is_cloud else robust_mesh_bounds(positions, triangles)
    )
    centre, radius = (low + high) / 2, float(norm(high - low)) / 2 or 1.0
    positions = (positions - centre) / radius
    weights = np.bincount(cell_of.clip(0), element_weights(shape))
    data = {
        "positions": _pack_array(positions.astype("<f4")),
        "cells": _pack_array(cells.astype("<u4")),
        "triangles": _pack_array(triangles.astype("<u4")),
        "shares": (weights / weights.sum()).round(8).tolist(),
        "dotRadius": min(SPLAT_RADIUS * splat_spacing(positions) or 1, _MAX_SPLAT_RADIUS) if shape.is_cloud else 0,
        "upright": rotation_to_view(shape, found).tolist(),
    }
    return PageGeometry(data, centre, radius)


def _cloud_arrays(shape: Shape, cell_of: Ints) -> tuple[Floats, Ints, Ints]:
    drawn = points_to_draw(shape.vertices, _MAX_POINTS)
    return shape.vertices[drawn], cell_of[drawn], np.zeros((0, 3), np.int64)


def _mesh_arrays(shape: Shape, cell_of: Ints) -> tuple[Floats, Ints, Ints]:
    """(V, 3) positions, their (V,) cells, and (T, 3) triangles. Each cell has its own copy of a vertex."""
    corners, face = triangulate(shape)
    copy = cell_of[face, None].astype(np.int64) * len(shape.vertices) + shape.corners[corners]
    copies, triangles = np.unique(copy, return_inverse=True)
    cells, originals = np.divmod(copies, len(shape.vertices))
    return shape.vertices[originals], cells, triangles.reshape(-1, 3)


def _pack_array(array: Floats | Ints) -> str:
    """Byte by byte, since the high bytes of neighbours repeat and the low ones do not."""
    return b64encode(zlib.compress(array.reshape(-1, 1).view(np.uint8).T.tobytes(), 3)).decode()


# MERGED: Any task's result as a page.


def encode_html(shape: Shape, parts: Parts, served: Json | None = None) -> bytes:
    """`served` is what `view` adds about the files. A page that is written to disk has none, and so holds no path."""
    leaf_of = parts.tree.leaf_of if parts.tree else np.zeros_like(parts.part_of)
    cell_of = row_ids(np.column_stack([parts.part_of, leaf_of]))
    an_element = np.unique(cell_of, return_index=True)[1]
    part_of_cell, drawing = parts.part_of[an_element], page_geometry(shape, cell_of, parts.recognition)
    digits = max(1, 4 - math.floor(math.log10(drawing.radius)))
    data = {
        "name": shape.name,
        "served": served,
        "summary": _summary(shape, parts),
        "element": shape.element,
        "drawing": drawing.data,
        "digits": digits,
        "partOf": part_of_cell.tolist(),
        "parts": [
            {
                "name": parts.name_of(index),
                "path": _tree_path(part, parts.is_labelled),
                "facts": _part_details(parts, index, digits),
                "axis": _axis_line(part, drawing),
            }
            for index, part in enumerate(parts.parts)
        ],
        "colourings": _colourings(parts),
        "levels": parts.tree and _merge_levels(parts.tree, leaf_of[an_element], part_of_cell, instance_colours(parts)),
        "joints": [
            _joint_slider(index, joint, drawing)
            for index in topological_order(parts.joints)
            if (joint := parts.parts[index].joint)
        ],
    }
    return bundle_page(_WEB_FOLDER / "result.js", shape.name, data)


def _summary(shape: Shape, parts: Parts) -> str:
    words = [f"{shape.element_count:,} {shape.element}{'s' * (shape.element_count > 1)}"]
    if (parts.is_fitted or parts.is_jointed) and shape.metres_per_unit in UNIT_NAMES:
        words.append(f"in {UNIT_NAMES[shape.metres_per_unit]}")
    if found := parts.recognition:
        words.append(found.category or "unknown object")
    return " · ".join([*words, f"by partwise {parts.made_by.command}" if parts.made_by else "a person's work"])


def _tree_path(part: Part, among_labelled: bool) -> list[str]:
    """The headings that it is listed under."""
    if among_labelled:
        return (part.label or "unlabelled").split("/")
    return [part.primitive.type] if part.primitive else []


def _colourings(parts: Parts) -> dict[str, list[Colour]]:
    """The first is that of the other formats."""
    colourings = {"label": part_colours(parts)} if parts.is_labelled else {}
    colourings["part"] = instance_colours(parts)
    if parts.is_fitted:
        colourings["type of surface"] = primitive_colours(parts)
    if any(part.confidence is not None for part in parts.parts):
        colourings["confidence: blue is sure, red under 0.5"] = [
            UNLABELLED_COLOUR
            if part.confidence is None
            else COLOUR_RAMP[min(int(10 * (1 - part.confidence)), len(COLOUR_RAMP) - 1)]
            for part in parts.parts
        ]
    return colourings


def _axis_line(part: Part, drawing: PageGeometry) -> Json | None:
    """The line to draw through a part that was clicked."""
    if part.joint:
        point, along = part.joint.origin, part.joint.axis
    elif part.primitive and part.primitive.point and part.primitive.axis and part.primitive.type != "sphere":
        point, along = part.primitive.point, part.primitive.axis
    else:
        return None
    point_drawn, length = (point - drawing.centre) / drawing.radius, math.hypot(*along) or 1
    return {"point": point_drawn.tolist(), "direction": [own / length for own in along]}


def _joint_slider(part: int, joint: Joint, drawing: PageGeometry) -> Json:
    """Its range is in degrees or in the file's unit. `scale` turns a length into the drawing's."""
    turns = joint.type == REVOLUTE
    reach = math.pi if turns else drawing.radius
    ends = [math.degrees(end) if turns else end for end in joint.limits or (-reach, reach)]
    return {"part": part, "parent": joint.parent, "turns": turns, "range": ends, "scale": 1 / drawing.radius}


def _merge_levels(tree: MergeTree, leaf_of_cell: Ints, part_of_cell: Ints, saved: list[Colour]) -> Json:
    """A part takes the colour of its lowest leaf, so a step of the slider changes the colour of one piece alone."""
    lowest, born = list(range(tree.leaf_count)), []
    for pair in tree.merges.tolist():
        kept, joined = sorted(lowest[node] for node in pair)
        lowest.append(kept)
        born.append((joined, kept))

    first_cells = np.unique(part_of_cell, return_index=True)[1]
    colours = {int(leaf_of_cell[cell]): saved[part_of_cell[cell]] for cell in first_cells}
    spare = iter(palette(len(saved) + tree.leaf_count)[len(saved) :])
    for leaf in 0, *(joined for joined, _ in reversed(born)):
        colours[leaf] = colours.get(leaf) or next(spare)
    return {
        "leafOf": leaf_of_cell.tolist(),
        "joins": born,
        "colours": [colours[leaf] for leaf in range(tree.leaf_count)],
        "saved": len(np.unique(part_of_cell[leaf_of_cell >= 0])),
    }


# MERGED: What a page says of the part that was clicked.

_POINT_NAMES = {"cone": "apex", "sphere": "centre", "torus": "centre"}


def _part_details(parts: Parts, index: int, digits: int) -> list[tuple[str, str]]:
    """Pairs of a heading and a value. Lengths are in the file's units, to so many `digits` after the point."""
    part, facts = parts.parts[index], []
    if part.label or parts.is_labelled:
        facts.append(("label", part.label or "none"))
    if part.confidence is not None:
        facts.append(("confidence", f"{part.confidence:.2f}"))
    if part.primitive:
        facts += _primitive_details(part.primitive, digits)
    if part.joint:
        facts += _joint_details(part.joint, parts.name_of(part.joint.parent), digits)
    return facts


def _primitive_details(primitive: Primitive, digits: int) -> Iterator[tuple[str, str]]:
    yield "surface", ", ".join(filter(None, (primitive.type, primitive.side)))
    sizes = primitive_dimensions(primitive)[1]
    if not sizes:  # An example's surface has no extent to measure.
        angle = primitive.half_angle and math.degrees(2 * primitive.half_angle)
        given = {"radius": primitive.radius, "minor_radius": primitive.minor_radius, "angle": angle}
        sizes = {name: size for name, size in given.items() if size}
    for name, size in sizes.items():
        yield (
            name.replace("_", " "),
            f"{format_number(size, 2)}°" if name in ANGLE_DIMENSIONS else format_number(size, digits),
        )
    if primitive.point:
        yield _POINT_NAMES.get(primitive.type, "point"), format_point(primitive.point, digits)
    if primitive.axis and primitive.type != "sphere":
        yield "normal" if primitive.type == "plane" else "axis", format_direction(primitive.axis)
    if primitive.rms is not None:
        yield "rms error", f"{primitive.rms:.2g}"


def _joint_details(joint: Joint, parent: str, digits: int) -> Iterator[tuple[str, str]]:
    yield "joint", f"{joint.type} on {parent}"
    yield "axis", format_direction(joint.axis, 3)
    if turns := joint.type == REVOLUTE:
        yield "through", format_point(joint.origin, digits)
    ends = (
        f"{format_number(math.degrees(end), 1)}°" if turns else format_number(end, digits) for end in joint.limits or ()
    )
    yield "range", " to ".join(ends) or "free"


# MERGED: Where two labellings of one shape differ, as a page.


def encode_difference_html(
    shape: Shape, cell_of: Ints, predicted: Sequence[str | None], true: Sequence[str | None], found: Recognition | None
) -> bytes:
    """`cell_of` is (elements,), and each side has a label for each cell. Where the true one is None, nothing counts."""
    labels = sorted({label for label in (*predicted, *true) if label})
    rank: dict[str | None, int] = {label: index for index, label in enumerate(labels)}
    data = {
        "name": shape.name,
        "element": shape.element,
        "drawing": page_geometry(shape, cell_of, found).data,
        "labels": labels,
        "colours": palette(len(labels)),
        "predicted": [rank.get(label, -1) for label in predicted],
        "truth": [rank.get(label, -1) for label in true],
    }
    return bundle_page(_WEB_FOLDER / "difference.js", f"{shape.name}: differences", data)
