"""Geomview's OFF, in text."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError
from partwise.geometry.grouping import concatenate_ranges
from partwise.io import parsing
from partwise.io.appearance import WHITE, to_rgba8
from partwise.io.point_fields import extract_normals
from partwise.shape import Floats, Ints, Shape

# The keyword is optional, and ModelNet glues the counts to it.
_HEADER = re.compile(
    r"\s*+(?:(?P<prefix>(?:ST)?C?N?C?)OFF)?\s*+(?P<vertices>\d{1,18})\s+(?P<faces>\d{1,18})"
    r"(?:[ \t]+(?P<edges>\d{1,18}))?[ \t]*$",
    re.MULTILINE | re.ASCII,
)


def read_off(data: bytes, path: Path) -> Shape:
    text = parsing.strip_comments(parsing.decode_text(data))
    if not (header := _HEADER.match(text)):
        raise PartwiseError("does not start as a text OFF file in three dimensions does, with its counts")
    vertex_count, face_count = int(header["vertices"]), int(header["faces"])
    if (declared := vertex_count + face_count) <= len(text):  # Any more is a false count, and is reported as one.
        parsing.check_element_limit(face_count or vertex_count, "faces" if face_count else "points")
    rows = parsing.parse_rows(text[header.end() :])
    if (lines := len(rows.sizes)) not in (declared, declared + int(header["edges"] or 0)):  # Some programs list edges.
        fault = "is cut short" if lines < declared else "has false counts"
        counts = f"{vertex_count} vertices and {face_count} faces"
        raise PartwiseError(f"{fault}: it declares {counts}, but has {lines} such lines")

    vertices, faces = rows.slice(0, vertex_count), rows.slice(vertex_count, declared)
    sizes = parsing.as_indices(rows.values[faces.starts])
    if (short := np.flatnonzero((sizes < 0) | (sizes >= faces.sizes))).size:  # Longer lines end in a colour.
        raise PartwiseError(f"face {short[0] + 1} does not list the {sizes[short[0]]} corners that it declares")
    corners = parsing.as_indices(rows.values[concatenate_ranges(faces.starts + 1, sizes)])
    normals, colours, uvs = _vertex_attributes(vertices, header["prefix"] or "")
    if not face_count:
        return Shape.from_points(vertices.first_columns(3, "vertex"), normals, colours=colours)
    mesh = Shape(vertices.first_columns(3, "vertex"), *parsing.pad_degenerate_faces(corners, sizes))
    return replace(
        mesh,
        uvs=None if uvs is None else uvs[mesh.corners],
        corner_normals=None if normals is None else normals.astype(np.float32)[mesh.corners],
        colours=_face_colours(faces, sizes, mesh) if colours is None else colours[mesh.corners],
    )


def _vertex_attributes(vertices: parsing.RaggedRows, prefix: str) -> tuple[Floats | None, Ints | None, Floats | None]:
    """The (V, 3) normals, (V, 4) colours and (V, 2) UVs that the keyword's prefix declares and every line has."""
    if not prefix or not len(vertices.sizes):
        return None, None, None
    extras, normals, uvs = vertices.first_columns(max(3, vertices.sizes.min()), "vertex")[:, 3:], None, None
    if "ST" in prefix and extras.shape[1] >= 2:
        extras, uvs = extras[:, :-2], extras[:, -2:]
    if "N" in prefix and extras.shape[1] >= 3:
        normals, rest = extract_normals(extras)  # The format has them before the colour, and some programs after.
        normals, extras = (extras[:, :3], extras[:, 3:]) if normals is None else (normals, rest)
    return normals, to_rgba8(extras[:, :4]) if "C" in prefix and extras.shape[1] >= 3 else None, uvs


def _face_colours(faces: parsing.RaggedRows, sizes: Ints, mesh: Shape) -> Ints | None:
    """(C, 4) from the three or four numbers after each face's corners. One alone indexes an external colour map."""
    channel_counts = faces.sizes - sizes - 1
    if not (is_coloured := channel_counts >= 3).any():
        return None
    colours = np.full((len(sizes), 4), WHITE, np.uint8)
    starts, width = (faces.starts + sizes + 1)[is_coloured], min(4, channel_counts[is_coloured].min())
    colours[is_coloured] = to_rgba8(faces.values[starts[:, None] + np.arange(width)])
    return np.repeat(colours, mesh.face_sizes, axis=0)
