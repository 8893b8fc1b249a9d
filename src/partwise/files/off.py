"""Geomview's OFF, in text."""

import re
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.indices import as_indices
from partwise.files.text_rows import decode, parse_rows, without_comments
from partwise.geometry.ragged import spans, starts_of
from partwise.shape import Shape

# The keyword is optional, and ModelNet glues the counts to it.
_HEADER = re.compile(
    r"\s*+(?:(?P<textured>ST)?C?N?C?OFF)?\s*+(?P<vertices>\d{1,18})\s+(?P<faces>\d{1,18})(?:[ \t]+(?P<edges>\d{1,18}))?"
    r"[ \t]*$",
    re.MULTILINE | re.ASCII,
)


def read_off(data: bytes, path: Path) -> Shape:
    text = without_comments(decode(data))
    if not (header := _HEADER.match(text)):
        raise PartwiseError("does not start as a text OFF file in three dimensions does, with its counts")
    vertex_count, face_count = int(header["vertices"]), int(header["faces"])
    rows = parse_rows(text[header.end() :])
    declared = vertex_count + face_count
    if len(rows.sizes) not in (declared, declared + int(header["edges"] or 0)):  # A few programs list the edges.
        fault = "is cut short" if len(rows.sizes) < declared else "has false counts"
        raise PartwiseError(
            f"{fault}: it declares {vertex_count} vertices and {face_count} faces, but has {len(rows.sizes)} such lines"
        )

    vertices, faces = rows.section(0, vertex_count), rows.section(vertex_count, declared)
    sizes = as_indices(rows.values[faces.starts])
    if (short := np.flatnonzero((sizes < 0) | (sizes >= faces.sizes))).size:  # Longer lines end in a colour.
        raise PartwiseError(f"face {short[0] + 1} does not list the {sizes[short[0]]} corners that it declares")
    corners = as_indices(rows.values[spans(faces.starts + 1, sizes)])

    positions, uvs = vertices.leading(3, "vertex"), None
    if header["textured"] and vertex_count:
        last_two = (vertices.starts + vertices.sizes)[:, None] + [-2, -1]
        uvs = rows.values[last_two].take(corners, axis=0, mode="clip")
    return Shape(positions, corners, starts_of(sizes), uvs=uvs)
