"""Any task's result as a page."""

import math

import numpy as np

from partwise.export.colours import UNLABELLED, Colour, own_colours, palette, part_colours
from partwise.export.numbers import UNITS
from partwise.export.page.bundling import WEB, encode_page
from partwise.export.page.drawing import Drawing, draw
from partwise.export.page.facts import part_facts
from partwise.export.paints import RAMP, type_colours
from partwise.files.gltf_document import Json
from partwise.geometry.pieces import row_ids
from partwise.joints import REVOLUTE, Joint, parents_first
from partwise.parts import MergeTree, Part, Parts
from partwise.shape import Ints, Shape


def encode_html(shape: Shape, parts: Parts, served: Json | None = None) -> bytes:
    """`served` is what `view` adds about the files. A page that is written to disk has none, and so holds no path."""
    leaf_of = parts.tree.leaf_of if parts.tree else np.zeros_like(parts.part_of)
    cell_of = row_ids(np.column_stack([parts.part_of, leaf_of]))
    an_element = np.unique(cell_of, return_index=True)[1]
    part_of_cell, drawing = parts.part_of[an_element], draw(shape, cell_of, parts.recognition)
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
                "path": _path(part, parts.is_labelled),
                "facts": part_facts(parts, index, digits),
                "axis": _axis(part, drawing),
            }
            for index, part in enumerate(parts.parts)
        ],
        "colourings": _colourings(parts),
        "levels": parts.tree and _levels(parts.tree, leaf_of[an_element], part_of_cell, own_colours(parts)),
        "joints": [
            _slider(index, joint, drawing)
            for index in parents_first(parts.joints)
            if (joint := parts.parts[index].joint)
        ],
    }
    return encode_page(WEB / "result.js", shape.name, data)


def _summary(shape: Shape, parts: Parts) -> str:
    words = [f"{shape.element_count:,} {shape.element}{'s' * (shape.element_count > 1)}"]
    if (parts.is_fitted or parts.is_jointed) and shape.metres_per_unit in UNITS:
        words.append(f"in {UNITS[shape.metres_per_unit]}")
    if found := parts.recognition:
        words.append(found.category or "unknown object")
    return " · ".join([*words, f"by partwise {parts.made_by.command}" if parts.made_by else "a person's work"])


def _path(part: Part, among_labelled: bool) -> list[str]:
    """The headings that it is listed under."""
    if among_labelled:
        return (part.label or "unlabelled").split("/")
    return [part.primitive.type] if part.primitive else []


def _colourings(parts: Parts) -> dict[str, list[Colour]]:
    """The first is that of the other formats."""
    colourings = {"label": part_colours(parts)} if parts.is_labelled else {}
    colourings["part"] = own_colours(parts)
    if parts.is_fitted:
        colourings["type of surface"] = type_colours(parts)
    if any(part.confidence is not None for part in parts.parts):
        colourings["confidence: blue is sure, red under 0.5"] = [
            UNLABELLED if part.confidence is None else RAMP[min(int(10 * (1 - part.confidence)), len(RAMP) - 1)]
            for part in parts.parts
        ]
    return colourings


def _axis(part: Part, drawing: Drawing) -> Json | None:
    """The line to draw through a part that was clicked."""
    if part.joint:
        point, along = part.joint.origin, part.joint.axis
    elif part.primitive and part.primitive.point and part.primitive.axis and part.primitive.type != "sphere":
        point, along = part.primitive.point, part.primitive.axis
    else:
        return None
    point_drawn, length = (point - drawing.centre) / drawing.radius, math.hypot(*along) or 1
    return {"point": point_drawn.tolist(), "direction": [own / length for own in along]}


def _slider(part: int, joint: Joint, drawing: Drawing) -> Json:
    """Its range is in degrees or in the file's unit. `scale` turns a length into the drawing's."""
    turns = joint.type == REVOLUTE
    reach = math.pi if turns else drawing.radius
    ends = [math.degrees(end) if turns else end for end in joint.limits or (-reach, reach)]
    return {"part": part, "parent": joint.parent, "turns": turns, "range": ends, "scale": 1 / drawing.radius}


def _levels(tree: MergeTree, leaf_of_cell: Ints, part_of_cell: Ints, saved: list[Colour]) -> Json:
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
