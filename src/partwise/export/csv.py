"""CSV, with a row for each part."""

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
_JOINT_AXIS_COLUMNS = [f"joint_{column}" for column in _AXIS_COLUMNS]
_PRIMITIVE_COLUMNS = ["type", "side", "feature", *_AXIS_COLUMNS, *SURFACE_DIMENSIONS, *EXTENT_DIMENSIONS, "rms"]
# Where lists are split at semicolons or tabs, a cell starts after those too, whatever the quotes say.
_FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=(?:[^\S\t\r\n]|")*+[=+\-@\uff1d\uff0b\uff0d\uff20])')


def encode_csv(shape: Shape, parts: Parts) -> bytes:
    """The table of parts. Angles are in degrees, and a cell that does not apply is empty."""
    poses = [f"pose_{n + 1}" for n in range(max(len(joint.values or ()) if joint else 0 for joint in parts.joints))]
    columns = ["id", "name", "share"]
    columns += ["label", "confidence"] if parts.is_labelled else []
    columns += _PRIMITIVE_COLUMNS if parts.is_fitted else []
    columns += ["joint", "parent", *_JOINT_AXIS_COLUMNS, "lower", "upper", *poses] if parts.is_jointed else []
    writer = csv.DictWriter(file := io.StringIO(), [*columns, "made_by"], extrasaction="ignore")
    writer.writeheader()
    for index, (part, fraction) in enumerate(zip(parts.parts, part_fractions(shape, parts), strict=True)):
        cells = {"id": index, "name": parts.name_of(index), "share": fraction, "made_by": CHECKSUM_PLACEHOLDER}
        cells |= {"label": part.label, "confidence": part.confidence}
        cells |= _primitive_cells(part.primitive) if part.primitive else {}
        cells |= _joint_cells(part.joint, poses) if part.joint else {}
        writer.writerow({column: _format_cell(value) for column, value in cells.items()})
    return embed_checksum(file.getvalue().encode("utf-8-sig", "backslashreplace"))  # Excel needs the byte order mark.


def _primitive_cells(primitive: Primitive) -> dict[str, object]:
    kind, sizes = primitive_dimensions(primitive)
    axis = dict(zip(_AXIS_COLUMNS, (*(primitive.point or ()), *(primitive.axis or ())), strict=False))
    return {"type": primitive.type, "side": primitive.side, "feature": kind, "rms": primitive.rms, **axis, **sizes}


def _joint_cells(joint: Joint, poses: list[str]) -> dict[str, object]:
    length, factor = math.hypot(*joint.axis), 1.0 if joint.type == PRISMATIC else math.degrees(1)
    axis = dict(zip(_JOINT_AXIS_COLUMNS, (*joint.origin, *(value / length for value in joint.axis)), strict=True))
    values = *zip(("lower", "upper"), joint.limits or (), strict=False), *zip(poses, joint.values or (), strict=False)
    return {"joint": joint.type, "parent": joint.parent, **axis, **{key: factor * value for key, value in values}}


def _format_cell(value: object) -> object:
    """Round a number, and quote text that a spreadsheet would run as a formula."""
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", value)
    return f"{value:.10g}" if isinstance(value, float) else value
