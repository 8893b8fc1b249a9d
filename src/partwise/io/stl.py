"""STL, binary or text. Every triangle has three vertices of its own, as in the file."""

import re
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError
from partwise.io.parsing import check_element_limit, decode_text, parse_rows
from partwise.shape import FaceTable, Shape

_HEADER_SIZE = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_SOLID_BOUNDARY = re.compile(r"^[ \t]*(solid|end ?solid)(.*)", re.MULTILINE | re.IGNORECASE)


def read_stl(data: bytes, path: Path) -> Shape:
    # Binary files may begin with "solid" too, but their triangle count holds a zero byte or fits their length.
    count = int.from_bytes(data[80:_HEADER_SIZE], "little")
    spare_bytes = len(data) - _HEADER_SIZE - count * _FACET.itemsize
    is_padded = spare_bytes > 0 and count > 0 and not data[-spare_bytes:].strip(b"\0")
    if 0 <= spare_bytes < _FACET.itemsize or is_padded:
        check_element_limit(count, "faces")
        corners = np.frombuffer(data, _FACET, count, _HEADER_SIZE)["corners"]
        return Shape.from_arrays(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3))
    if "\0" not in decode_text(data[:_HEADER_SIZE]):
        return _read_text(decode_text(data))
    fault = "is cut short" if spare_bytes < 0 else "has a false count"
    held = max(0, len(data) - _HEADER_SIZE) // _FACET.itemsize
    raise PartwiseError(f"{fault}: it declares {count} triangles, but holds {held}")


def _read_text(text: str) -> Shape:
    check_element_limit(text.count("endloop"), "faces")
    _, *pieces = _SOLID_BOUNDARY.split(text)
    if not pieces:
        raise PartwiseError("is not an STL file")
    keywords, names, bodies = pieces[0::3], pieces[1::3], pieces[2::3]
    if keywords[-1].lower() == "solid":
        raise PartwiseError("is cut short: it has no endsolid")

    solids: list[str] = []
    facet_counts: list[int] = []
    vertex_lines: list[str] = []
    for name, body in zip(names, map(str.lower, bodies), strict=True):
        lines = re.findall(r"vertex[ \t]+(\S.*)", body)
        if len(lines) != 3 * body.count("endloop"):
            raise PartwiseError("has a facet that is not a triangle")
        if lines:
            solids.append(name.strip())
            facet_counts.append(len(lines) // 3)
            vertex_lines += lines
    vertices = parse_rows("\n".join(vertex_lines)).leading(3, "vertex")
    groups = FaceTable(tuple(solids), np.repeat(np.arange(len(solids)), facet_counts)) if solids else None
    return Shape.from_arrays(vertices, np.arange(len(vertices)).reshape(-1, 3), groups=groups)
