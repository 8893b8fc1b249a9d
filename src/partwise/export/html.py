"""Self-contained HTML pages of a result, and of the differences between two labellings. The scripts are in `web/`.

A page draws cells: sets of faces or points, which are the smallest units that it can pick or colour.
"""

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

from partwise.export import colours, dimensions, rendering
from partwise.export.colours import COLOUR_RAMP, UNLABELLED_COLOUR, Colour, instance_colours, palette
from partwise.export.dimensions import format_direction, format_number, format_point
from partwise.export.frames import rotation_to_view
from partwise.geometry.grouping import first_indices, row_ids
from partwise.geometry.normalisation import Normalisation, robust_mesh_bounds
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.triangles import element_weights, triangulate
from partwise.io.parsing import Json
from partwise.io.writing import CHECKSUM_PLACEHOLDER, embed_checksum
from partwise.parts import REVOLUTE, Joint, MergeTree, Part, Parts, Primitive, Recognition, topological_order
from partwise.shape import Floats, Ints, Shape

_WEB_FOLDER = Path(__file__).with_name("web")
_JS_IMPORT = re.compile(r'^import [^;]* from "(.+)";\n', re.MULTILINE)
_MAX_POINTS = 1_000_000
_MAX_SPLAT_RADIUS = 0.025  # in radii of the shape
_POINT_NAMES = {"cone": "apex", "sphere": "centre", "torus": "centre"}


class PageGeometry(NamedTuple):
    """`data` is for `Viewport.load`. Its positions are about the (3,) `centre`, with `radius` as their unit."""

    data: Json
    centre: Floats
    radius: float


def encode_html(shape: Shape, parts: Parts, served: Json | None = None) -> bytes:
    """The page of any task's result. `served` is what `view` adds about the files; without it, it holds no path."""
    leaf_of = parts.tree.leaf_of if parts.tree else np.zeros_like(parts.part_of)
    cell_of = row_ids(np.column_stack([parts.part_of, leaf_of]))
    first_elements, geometry = first_indices(cell_of), page_geometry(shape, cell_of, parts.recognition)
    part_of_cell, digits = parts.part_of[first_elements], max(1, 4 - math.floor(math.log10(geometry.radius)))
    joints = [(index, joint) for index in topological_order(parts.joints) if (joint := parts.parts[index].joint)]
    data = {
        "name": shape.name,
        "served": served,
        "summary": _summary(shape, parts),
        "element": shape.element,
        "geometry": geometry.data,
        "digits": digits,
        "partOf": part_of_cell.tolist(),
        "parts": [_part_entry(parts, index, geometry, digits) for index in range(len(parts.parts))],
        "colourings": _colourings(parts),
        "levels": parts.tree and _merge_levels(parts, parts.tree, leaf_of[first_elements], part_of_cell),
        "joints": [_joint_slider(index, joint, geometry.radius) for index, joint in joints],
    }
    return bundle_page(_WEB_FOLDER / "result.js", shape.name, data)


def encode_difference_html(
    shape: Shape, cell_of: Ints, predicted: Sequence[str | None], true: Sequence[str | None], found: Recognition | None
) -> bytes:
    """The page that compares two labellings of the cells in (elements,) `cell_of`. A true None is not scored."""
    labels = sorted({label for label in (*predicted, *true) if label})
    rank: dict[str | None, int] = {label: index for index, label in enumerate(labels)}
    data = {
        "name": shape.name,
        "element": shape.element,
        "geometry": page_geometry(shape, cell_of, found).data,
        "labels": labels,
        "colours": palette(len(labels)),
        "predicted": [rank.get(label, -1) for label in predicted],
        "truth": [rank.get(label, -1) for label in true],
    }
    return bundle_page(_WEB_FOLDER / "difference.js", f"{shape.name}: differences", data)


def bundle_page(script: Path, title: str, data: Json, styles: Sequence[Path] = ()) -> bytes:
    """Inline a script, its imports, styles and data. The page may run only that script, and reach only its server."""
    source = "\n".join(_js_modules(script, set()))
    style = "\n".join(path.read_text("utf-8") for path in (_WEB_FOLDER / "page.css", *styles))
    page = Template((_WEB_FOLDER / "page.html").read_text("utf-8")).substitute(
        checksum=CHECKSUM_PLACEHOLDER,
        title=html.escape(title),
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c"),
        script=source,
        script_hash=b64encode(hashlib.sha256(source.encode()).digest()).decode(),
        style=style,
        style_hash=b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )
    return embed_checksum(page.encode(errors="replace"))


def _js_modules(script: Path, seen: set[Path]) -> Iterator[str]:
    """Each module once, after those that it imports. They run in one scope, so their top-level names must differ."""
    if (script := script.resolve()) not in seen:
        seen.add(script)
        source = script.read_text("utf-8")
        for name in _JS_IMPORT.findall(source):
            yield from _js_modules(script.parent / name, seen)
        yield _JS_IMPORT.sub("", source)


def page_geometry(shape: Shape, cell_of: Ints, recognition: Recognition | None) -> PageGeometry:
    """A shape's normalised vertex buffers. `cell_of` is (elements,), and may be -1 for a point with no position."""
    shape = retract_outliers(shape)
    triangles: Ints = np.zeros((0, 3), np.int64)
    if shape.is_cloud:
        drawn = rendering.points_to_draw(shape.vertices, _MAX_POINTS)
        positions, cells = shape.vertices[drawn], cell_of[drawn]
        low, high = positions.min(axis=0), positions.max(axis=0)
    else:
        corners, face = triangulate(shape)
        positions, cells, triangles = rendering.unweld_by_label(shape.vertices, shape.corners[corners], cell_of[face])
        low, high = robust_mesh_bounds(positions, triangles)
    normalisation = Normalisation.from_bounds(low, high)
    positions = normalisation.apply(positions)
    weights = np.bincount(cell_of.clip(0), element_weights(shape))
    data = {
        "positions": _pack_array(positions.astype("<f4")),
        "cells": _pack_array(cells.astype("<u4")),
        "triangles": _pack_array(triangles.astype("<u4")),
        "fractions": (weights / weights.sum()).round(8).tolist(),
        "splatRadius": min(rendering.splat_radius(positions) or 1, _MAX_SPLAT_RADIUS) if shape.is_cloud else 0,
        "orientation": rotation_to_view(shape, recognition).tolist(),
    }
    return PageGeometry(data, normalisation.centre, normalisation.scale)


def _pack_array(array: Floats | Ints) -> str:
    """Byte-shuffle, deflate and encode. The high bytes of neighbours repeat, and the low ones do not."""
    return b64encode(zlib.compress(array.reshape(-1, 1).view(np.uint8).T.tobytes(), 3)).decode()


def _summary(shape: Shape, parts: Parts) -> str:
    words = [f"{shape.element_count:,} {shape.element}{'s' * (shape.element_count > 1)}"]
    if (parts.is_fitted or parts.is_jointed) and shape.metres_per_unit in dimensions.UNIT_NAMES:
        words.append(f"in {dimensions.UNIT_NAMES[shape.metres_per_unit]}")
    if parts.recognition:
        words.append(parts.recognition.category or "unknown object")
    return " · ".join([*words, f"by partwise {parts.made_by.command}" if parts.made_by else "a person's work"])


def _colourings(parts: Parts) -> dict[str, list[Colour]]:
    """The choices of the "Colour by" menu. The first is that of the other formats."""
    colourings = {"label": colours.part_colours(parts)} if parts.is_labelled else {}
    colourings["part"] = instance_colours(parts)
    if parts.is_fitted:
        types = colours.primitive_type_indices(parts)
        colourings["type of surface"] = [colours.PRIMITIVE_TYPE_COLOURS[index] for index in types]
    if any(part.confidence is not None for part in parts.parts):
        bands = [None if part.confidence is None else int(10 * (1 - part.confidence)) for part in parts.parts]
        colourings["confidence: blue is sure, red under 0.5"] = [
            UNLABELLED_COLOUR if band is None else COLOUR_RAMP[min(band, len(COLOUR_RAMP) - 1)] for band in bands
        ]
    return colourings


def _merge_levels(parts: Parts, tree: MergeTree, leaf_of_cell: Ints, part_of_cell: Ints) -> Json:
    """The merge tree for the slider. A part takes its lowest leaf's colour, so a step recolours one piece alone."""
    lowest, merges = list(range(tree.leaf_count)), []
    for pair in tree.merges.tolist():
        kept, absorbed = sorted(lowest[node] for node in pair)
        lowest.append(kept)
        merges.append((absorbed, kept))

    saved, first_cells = instance_colours(parts), np.unique(part_of_cell, return_index=True)[1]
    of_leaf = {int(leaf_of_cell[cell]): saved[part_of_cell[cell]] for cell in first_cells}
    spare = iter(palette(len(saved) + tree.leaf_count)[len(saved) :])
    for leaf in 0, *(absorbed for absorbed, _ in reversed(merges)):
        of_leaf[leaf] = of_leaf.get(leaf) or next(spare)
    return {
        "leafOf": leaf_of_cell.tolist(),
        "merges": merges,
        "colours": [of_leaf[leaf] for leaf in range(tree.leaf_count)],
        "names": [[name, leaves.tolist()] for name, leaves in tree.names.items()],
        "savedCount": len(np.unique(part_of_cell[leaf_of_cell >= 0])),
    }


def _joint_slider(part: int, joint: Joint, radius: float) -> Json:
    """A slider's range, in degrees or in the file's unit. `scale` converts a length to the page's unit."""
    if is_revolute := joint.type == REVOLUTE:
        ends = [math.degrees(end) for end in joint.limits or (-math.pi, math.pi)]
    else:
        ends = list(joint.limits or (-radius, radius))
    return {"part": part, "parent": joint.parent, "isRevolute": is_revolute, "range": ends, "scale": 1 / radius}


def _part_entry(parts: Parts, index: int, geometry: PageGeometry, digits: int) -> Json:
    """A part's path in the tree, and the details and axis shown when it is picked. Lengths have `digits` decimals."""
    part, details = parts.parts[index], []
    path = [part.primitive.type] if part.primitive else []
    if parts.is_labelled:
        path = (part.label or "unlabelled").split("/")
        details.append(("label", part.label or "none"))
    if part.confidence is not None:
        details.append(("confidence", f"{part.confidence:.2f}"))
    if part.primitive:
        details += _primitive_details(part.primitive, digits)
    if part.joint:
        details += _joint_details(part.joint, parts.name_of(part.joint.parent), digits)
    return {"name": parts.name_of(index), "path": path, "details": details, "axis": _axis_line(part, geometry)}


def _axis_line(part: Part, geometry: PageGeometry) -> Json | None:
    if part.joint:
        point, axis = part.joint.origin, part.joint.axis
    elif part.primitive and part.primitive.point and part.primitive.axis and part.primitive.type != "sphere":
        point, axis = part.primitive.point, part.primitive.axis
    else:
        return None
    position, length = (point - geometry.centre) / geometry.radius, math.hypot(*axis) or 1
    return {"point": position.tolist(), "direction": [value / length for value in axis]}


def _primitive_details(primitive: Primitive, digits: int) -> Iterator[tuple[str, str]]:
    yield "surface", ", ".join(filter(None, (primitive.type, primitive.side)))
    if not (sizes := dimensions.primitive_dimensions(primitive)[1]):  # An example's surface has no extent to measure.
        angle = primitive.half_angle and math.degrees(2 * primitive.half_angle)
        given = {"radius": primitive.radius, "minor_radius": primitive.minor_radius, "angle": angle}
        sizes = {name: size for name, size in given.items() if size}
    for name, size in sizes.items():
        text = f"{format_number(size, 2)}°" if name in dimensions.ANGLE_DIMENSIONS else format_number(size, digits)
        yield name.replace("_", " "), text
    if primitive.point:
        yield _POINT_NAMES.get(primitive.type, "point"), format_point(primitive.point, digits)
    if primitive.axis and primitive.type != "sphere":
        yield "normal" if primitive.type == "plane" else "axis", format_direction(primitive.axis)
    if primitive.rms is not None:
        yield "rms error", f"{primitive.rms:.2g}"


def _joint_details(joint: Joint, parent: str, digits: int) -> Iterator[tuple[str, str]]:
    yield "joint", f"{joint.type} on {parent}"
    yield "axis", format_direction(joint.axis, 3)
    if joint.type == REVOLUTE:
        yield "through", format_point(joint.origin, digits)
        yield "range", " to ".join(f"{format_number(math.degrees(end), 1)}°" for end in joint.limits or ()) or "free"
    else:
        yield "range", " to ".join(format_number(end, digits) for end in joint.limits or ()) or "free"
