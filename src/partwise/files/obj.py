"""Wavefront OBJ. Only polygons count as faces: lines, points and free-form surfaces are passed over.

A file of vertices alone is a cloud.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.colour_values import WHITE, as_colours
from partwise.files.indices import rows_at
from partwise.files.limits import check_lines
from partwise.files.mtl import read_materials
from partwise.files.obj_statements import Statements
from partwise.files.seal import MARK
from partwise.files.text import decode
from partwise.files.text_rows import Rows
from partwise.geometry.ragged import starts_of
from partwise.shape import FaceTable, Floats, Ints, Material, Node, Shape

T = TypeVar("T")

_FOREIGN_COMMENT = re.compile(rb"(?m)^#[^\r\n\x80-\xff]*+[\x80-\xff][^\r\n]*")
"""An exporter's banner may be in another encoding than the names, and must not decide how they are read."""


def read_obj(data: bytes, path: Path) -> Shape:
    check_lines(data, rb"f[ \t]", "faces")
    text = decode(data if data.isascii() else _FOREIGN_COMMENT.sub(b"#", data))
    statements, opening, is_ended = Statements(text), text[:256].encode(), text.endswith(("\n", "\n\0"))
    del text  # It is as large as the file.
    vertices, colours = _positions_and_colours(statements.vertices)
    if not statements.counts["f"]:
        return _cloud(vertices, colours, statements)
    sizes = np.concatenate(statements.face_sizes)

    # Older Blenders write a loose edge as a face. It keeps its place in the count, as a triangle with no area.
    is_edge = (sizes == 2) & (sizes.max() > 2)
    is_edge[-1] &= is_ended  # A last line with no end may have been cut short.
    edge_ends = np.cumsum(sizes)[is_edge]

    def at_corners(keyword: str) -> Ints:
        index = np.concatenate(statements.indices.pop(keyword))
        return np.insert(index, edge_ends, index[edge_ends - 1])

    corners = at_corners("v").astype(np.int64)
    run_sizes = np.diff([run.first_face for run in statements.runs], append=len(sizes))
    runs = [run for run, size in zip(statements.runs, run_sizes, strict=True) if size]
    run_sizes = run_sizes[run_sizes > 0]
    library = read_materials(path, statements.libraries, {run.material for run in runs if run.material})
    materials = [library.get(run.material, Material(run.material)) if run.material else None for run in runs]
    nodes = _table([run.node for run in runs], run_sizes)
    return Shape(
        vertices=vertices,
        corners=corners,
        face_starts=starts_of(sizes + is_edge),
        groups=_table([run.group for run in runs], run_sizes),
        nodes=FaceTable(tuple(Node(statements.objects[i]) for i in nodes.items), nodes.of_face) if nodes else None,
        materials=_table(materials, run_sizes),
        uvs=_looked_up(statements.uvs, at_corners("vt"), np.float64),
        corner_normals=_looked_up(statements.normals, at_corners("vn"), np.float32),
        colours=None if colours is None else colours.take(corners, axis=0, mode="clip"),
        predicted=opening.startswith(b"# ") and bool(MARK.match(opening, 2)),
        notes=tuple(f"left out its {things}" for things in sorted(statements.left_out)),
    )


def _positions_and_colours(blocks: list[Rows]) -> tuple[Floats, Ints | None]:
    """(V, 3), and (V, 4) where `r g b` follow. A negative one shows that they are normals."""
    sizes = np.concatenate([np.zeros(0, np.int64), *(block.sizes for block in blocks)])
    rows = Rows(np.concatenate([[], *(block.values for block in blocks)]), starts_of(sizes)[:-1], sizes)
    positions, is_coloured = rows.leading(3, "vertex"), sizes >= 6
    given = rows.values[rows.starts[is_coloured, None] + np.arange(3, 6)]
    if not len(given) or (given < -0.01).any():
        return positions, None
    colours = np.full((len(sizes), 4), WHITE, np.uint8)
    colours[is_coloured] = as_colours(given)
    return positions, colours


def _cloud(points: Floats, colours: Ints | None, statements: Statements) -> Shape:
    if statements.left_out - {"points"}:
        raise PartwiseError("has lines or free-form surfaces but no faces; export it as polygons")
    if statements.counts["vt"]:
        raise PartwiseError("has texture coordinates but no faces; it may be cut short")
    has_normals = statements.counts["vn"] == len(points) > 0
    return Shape.from_points(points, np.concatenate(statements.normals) if has_normals else None, colours=colours)


def _looked_up(blocks: list[Floats], index: Ints, kind: type[np.float32 | np.float64]) -> Floats | None:
    """A row for each corner, if any has one. Exporters leave stale indices behind, so those are NaN and no error."""
    table = np.concatenate(blocks, dtype=kind)
    return rows_at(table, index, np.nan) if len(table) and index.max() >= 0 else None


def _table(item_of_run: Sequence[T | None], run_sizes: Ints) -> FaceTable[T] | None:
    """The distinct items that have faces, in order of first use."""
    index: dict[T, int] = {}
    of_run = [-1 if item is None else index.setdefault(item, len(index)) for item in item_of_run]
    return FaceTable(tuple(index), np.repeat(of_run, run_sizes)) if index else None
