"""STL, binary or text, as the triangle soup that the file holds."""

import re
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError
from partwise.io.parsing import check_element_limit, decode_text, parse_rows
from partwise.shape import FaceTable, Shape

_HEADER_SIZE = 84  # It ends in the triangle count.
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_SOLID_BOUNDARY = re.compile(r"^[ \t]*(solid|end ?solid)(.*)", re.MULTILINE | re.IGNORECASE)


def read_stl(data: bytes, path: Path) -> Shape:
    # Binary files may begin with "solid" too, but their triangle count holds a zero byte or fits their length.
    count = int.from_bytes(data[_HEADER_SIZE - 4 : _HEADER_SIZE], "little")
    spare_bytes = len(data) - _HEADER_SIZE - count * _FACET.itemsize
    is_padded = spare_bytes > 0 and count > 0 and not data[-spare_bytes:].strip(b"\0")
    if 0 <= spare_bytes < _FACET.itemsize or is_padded:
        check_element_limit(count, "faces")
        corners = np.frombuffer(data, _FACET, count, _HEADER_SIZE)["corners"]
        return Shape.from_arrays(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3))
    if "\0" not in decode_text(data[:_HEADER_SIZE]):
        return _read_text(decode_text(data))
    fault = "is cut short" if spare_bytes < 0 else "has a false count"
    actual = max(0, len(data) - _HEADER_SIZE) // _FACET.itemsize
    raise PartwiseError(f"{fault}: it declares {count} triangles, but holds {actual}")


def _read_text(text: str) -> Shape:
    check_element_limit(text.count("endloop"), "faces")
    _, *sections = _SOLID_BOUNDARY.split(text)
    if not sections:
        raise PartwiseError("is not an STL file")
    keywords, names, bodies = sections[0::3], sections[1::3], sections[2::3]
    if keywords[-1].lower() == "solid":
        raise PartwiseError("is cut short: it has no endsolid")
    solids, facet_counts, vertex_lines = [], [], []
    for name, body in zip(names, map(str.lower, bodies), strict=True):
        if len(lines := re.findall(r"vertex[ \t]+(\S.*)", body)) != 3 * body.count("endloop"):
            raise PartwiseError("has a facet that is not a triangle")
        if lines:
            solids.append(name.strip())
            facet_counts.append(len(lines) // 3)
            vertex_lines += lines
    vertices = parse_rows("\n".join(vertex_lines)).first_columns(3, "vertex")
    groups = FaceTable(tuple(solids), np.repeat(np.arange(len(solids)), facet_counts)) if solids else None
    return Shape.from_arrays(vertices, np.arange(len(vertices)).reshape(-1, 3), groups=groups)
