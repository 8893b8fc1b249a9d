"""A result as CSV, with a row for each part."""

import csv
import io

from partwise.export.features import EXTENTS, SURFACE_SIZES, dimension
from partwise.export.seal import BLANK, sealed
from partwise.geometry.shares import part_shares
from partwise.parts import Parts
from partwise.primitives import Primitive
from partwise.shape import Shape

_PLACES = "x", "y", "z", "axis_x", "axis_y", "axis_z"


def encode_csv(shape: Shape, parts: Parts) -> bytes:
    """Angles are in degrees. A cell that does not apply is empty."""
    fitted = ["type", "side", "feature", *_PLACES, *SURFACE_SIZES, *EXTENTS, "rms"] if parts.is_fitted else []
    labelled = ["label", "confidence"] if parts.is_labelled else []
    file = io.StringIO()
    writer = csv.DictWriter(file, ["id", "name", "share", *labelled, *fitted, "made_by"], extrasaction="ignore")
    writer.writeheader()
    for index, (part, share) in enumerate(zip(parts.parts, part_shares(shape, parts), strict=True)):
        cells = {"id": index, "name": parts.name_of(index), "share": share, "label": part.label, "made_by": BLANK}
        cells |= {"confidence": part.confidence, **(_numbers(part.primitive) if part.primitive else {})}
        writer.writerow({column: _cell(value) for column, value in cells.items()})
    return sealed(file.getvalue().encode("utf-8-sig", "backslashreplace"))  # Excel needs the byte order mark.


def _numbers(primitive: Primitive) -> dict[str, object]:
    noun, sizes = dimension(primitive)
    places = dict(zip(_PLACES, (*(primitive.point or ()), *(primitive.axis or ())), strict=False))
    return {"type": primitive.type, "side": primitive.side, "feature": noun, "rms": primitive.rms, **places, **sizes}


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return f"{value:.10g}" if isinstance(value, float) else value
