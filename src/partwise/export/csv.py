"""A result as CSV, with a row for each part."""

import csv
import io
import math
import re

from partwise.export.dimensions import EXTENT_DIMENSIONS, SURFACE_DIMENSIONS, primitive_dimensions
from partwise.geometry.measures import part_fractions
from partwise.io.writing import CHECKSUM_PLACEHOLDER, embed_checksum
from partwise.parts import PRISMATIC, Joint, Parts, Primitive
from partwise.shape import Shape

_AXIS_COLUMNS = "x", "y", "z", "axis_x", "axis_y", "axis_z"
_JOINT_AXIS_COLUMNS = [f"joint_{place}" for place in _AXIS_COLUMNS]
# Where lists are split at semicolons or tabs, a cell starts after those too, whatever the quotes say.
_FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=(?:[^\S\t\r\n]|")*+[=+\-@\uff1d\uff0b\uff0d\uff20])')


def encode_csv(shape: Shape, parts: Parts) -> bytes:
    """Angles are in degrees. A cell that does not apply is empty."""
    fitted = (
        ["type", "side", "feature", *_AXIS_COLUMNS, *SURFACE_DIMENSIONS, *EXTENT_DIMENSIONS, "rms"]
        if parts.is_fitted
        else []
    )
    labelled = ["label", "confidence"] if parts.is_labelled else []
    poses = [f"pose_{n + 1}" for n in range(max(len(joint.values or ()) if joint else 0 for joint in parts.joints))]
    jointed = ["joint", "parent", *_JOINT_AXIS_COLUMNS, "lower", "upper", *poses] if parts.is_jointed else []
    file = io.StringIO()
    columns = ["id", "name", "share", *labelled, *fitted, *jointed, "made_by"]
    writer = csv.DictWriter(file, columns, extrasaction="ignore")
    writer.writeheader()
    for index, (part, share) in enumerate(zip(parts.parts, part_fractions(shape, parts), strict=True)):
        cells = {
            "id": index,
            "name": parts.name_of(index),
            "share": share,
            "label": part.label,
            "made_by": CHECKSUM_PLACEHOLDER,
        }
        cells |= {"confidence": part.confidence, **(_primitive_cells(part.primitive) if part.primitive else {})}
        cells |= _joint_cells(part.joint, poses) if part.joint else {}
        writer.writerow({column: _format_cell(value) for column, value in cells.items()})
    return embed_checksum(file.getvalue().encode("utf-8-sig", "backslashreplace"))  # Excel needs the byte order mark.


def _primitive_cells(primitive: Primitive) -> dict[str, object]:
    noun, sizes = primitive_dimensions(primitive)
    places = dict(zip(_AXIS_COLUMNS, (*(primitive.point or ()), *(primitive.axis or ())), strict=False))
    return {"type": primitive.type, "side": primitive.side, "feature": noun, "rms": primitive.rms, **places, **sizes}


def _joint_cells(joint: Joint, poses: list[str]) -> dict[str, object]:
    length, factor = math.hypot(*joint.axis), 1.0 if joint.type == PRISMATIC else math.degrees(1)
    places = dict(zip(_JOINT_AXIS_COLUMNS, (*joint.origin, *(value / length for value in joint.axis)), strict=True))
    values = *zip(("lower", "upper"), joint.limits or (), strict=False), *zip(poses, joint.values or (), strict=False)
    return {"joint": joint.type, "parent": joint.parent, **places, **{key: factor * value for key, value in values}}


def _format_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", value)
    return f"{value:.10g}" if isinstance(value, float) else value
