"""Wavefront OBJ. Only polygons count as faces: lines, points and free-form surfaces are passed over.

A file of vertices alone is a cloud.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.mtl import read_materials
from partwise.files.text_rows import decode, parse_rows, without_comments, words_per_line
from partwise.geometry.ragged import starts_of
from partwise.shape import FaceTable, Floats, Ints, Material, Node, Shape

T = TypeVar("T")

# Consecutive lines with one keyword. Taking them together keeps Python out of the loop over lines.
_RUN = re.compile(r"^ *(\S+)(?: .*)?\n(?: *\1 .*\n)*+", re.MULTILINE)
_CONTINUED_LINE = re.compile(r"^([^#\n]*)\\\n", re.MULTILINE)


class _FaceRun(NamedTuple):
    """Consecutive `f` lines, and what was in force when they came."""

    text: str
    vertices_before: int
    uvs_before: int
    node: int | None
    group: str | None
    material: str | None


class _Statements:
    """The file's lines, sorted by keyword, with their numbers still unparsed."""

    def __init__(self, text: str) -> None:
        self.vertices: list[str] = []
        self.uvs: list[str] = []
        self.normals: list[str] = []
        self.has_curves = False
        self.faces: list[_FaceRun] = []
        self.objects: list[str] = []
        self.libraries: list[str] = []
        vertex_count = uv_count = faces_before_group = 0
        node = group = material = None
        for run in _RUN.finditer(text):
            lines = run[0]
            match run[1]:
                case "v":
                    self.vertices.append(lines)
                    vertex_count += lines.count("\n")
                case "vt":
                    self.uvs.append(lines)
                    uv_count += lines.count("\n")
                case "vn":
                    self.normals.append(lines)
                case "l" | "curv" | "surf":
                    self.has_curves = True
                case "f":
                    self.faces.append(_FaceRun(lines, vertex_count, uv_count, node, group, material))
                case "g":
                    group, faces_before_group = _names(lines)[-1] or None, len(self.faces)
                case "o":
                    node = len(self.objects)
                    self.objects.append(_names(lines)[-1])
                    if len(self.faces) > faces_before_group:  # The group was the last object's.
                        group = None
                case "usemtl":
                    material = _names(lines)[-1] or None
                case "mtllib":
                    self.libraries += _names(lines)


def read_obj(data: bytes, path: Path) -> Shape:
    text = decode(data).removesuffix("\0").replace("\t", " ") + "\n"
    if "\0" in text:  # Unknown lines are passed over, so a blanked stretch would silently lose faces.
        raise PartwiseError("holds zero bytes: it is corrupt, or is not UTF-8 text")
    if "\\\n" in text:
        text = _CONTINUED_LINE.sub(r"\1 ", text)
    statements = _Statements(text)
    vertices = parse_rows(_arguments("v", statements.vertices)).leading(3, "vertex")
    if not (runs := statements.faces):
        return _cloud(vertices, statements)
    run_sizes = np.array([run.text.count("\n") for run in runs], np.int64)

    face_text = _arguments("f", [run.text for run in runs])
    face_starts = starts_of(words_per_line(face_text))
    # Each corner becomes a row of its own: vertex, then perhaps texture coordinate and normal.
    corners = parse_rows(face_text.replace(" ", "\n").replace("//", "/0/").replace("/", " "), int)
    if len(corners.sizes) != face_starts[-1] or " /" in face_text:
        raise PartwiseError("has a face corner with no vertex")
    corners_per_run = np.diff(face_starts[starts_of(run_sizes)])

    vertex_index = _from_zero(corners.values[corners.starts], [run.vertices_before for run in runs], corners_per_run)
    uvs = None
    if statements.uvs:
        uv_index = _from_zero(corners.column_or_zero(1), [run.uvs_before for run in runs], corners_per_run)
        uvs = _look_up_uvs(_arguments("vt", statements.uvs), uv_index)

    # Older Blenders write a loose edge as a face. It keeps its place in the count, as a triangle with no area.
    is_edge = (np.diff(face_starts) == 2) & (np.diff(face_starts).max() > 2)
    is_edge[-1] &= text.endswith("\n\n")  # A last line with no end may have been cut short.
    edge_ends = face_starts[1:][is_edge]

    library = read_materials(path, statements.libraries)
    materials = [library.get(run.material, Material(run.material)) if run.material else None for run in runs]
    nodes = _table([run.node for run in runs], run_sizes)
    return Shape(
        vertices=vertices,
        corners=np.insert(vertex_index, edge_ends, vertex_index[edge_ends - 1]),
        face_starts=face_starts + starts_of(is_edge.astype(np.int64)),
        groups=_table([run.group for run in runs], run_sizes),
        nodes=FaceTable(tuple(Node(statements.objects[i]) for i in nodes.items), nodes.of_face) if nodes else None,
        materials=_table(materials, run_sizes),
        uvs=None if uvs is None else np.insert(uvs, edge_ends, np.nan, axis=0),
    )


def _cloud(points: Floats, statements: _Statements) -> Shape:
    if statements.has_curves:
        raise PartwiseError("has lines or free-form surfaces but no faces; export it as polygons")
    if statements.uvs:
        raise PartwiseError("has texture coordinates but no faces; it may be cut short")
    normals = parse_rows(_arguments("vn", statements.normals)).leading(3, "normal")
    return Shape.from_points(points, normals if len(normals) == len(points) else None)


def _names(lines: str) -> list[str]:
    """What follows each line's keyword. `Material #25` is a name, so only a # that stands alone starts a comment."""
    return [line.strip().partition(" ")[2].partition(" # ")[0].strip() for line in lines[:-1].split("\n")]


def _arguments(keyword: str, runs: list[str]) -> str:
    """The lines without their keyword. An empty statement keeps it, and so fails to parse instead of vanishing."""
    text = without_comments("".join(runs))
    if " \n" in text:
        text = re.sub(rf"{keyword} +\n", f"{keyword}\n", text)
    return text.replace(f"{keyword} ", " ")


def _from_zero(indices: Ints, counts_before: list[int], corners_per_run: Ints) -> Ints:
    """OBJ counts from 1, or backwards from the latest entry. Its 0, which is nothing, becomes -1."""
    return np.where(indices < 0, indices + np.repeat(np.array(counts_before, np.int64), corners_per_run), indices - 1)


def _look_up_uvs(text: str, index: Ints) -> Floats:
    """(C, 2). Exporters leave stale texture indices behind, so those are NaN and no error."""
    rows = parse_rows(text)
    table = np.column_stack([rows.column_or_zero(0), rows.column_or_zero(1)])
    known = (index >= 0) & (index < len(table))
    return np.where(known[:, None], table.take(index, axis=0, mode="clip"), np.nan)


def _table(item_of_run: Sequence[T | None], run_sizes: Ints) -> FaceTable[T] | None:
    """The distinct items that have faces, in order of first use."""
    index: dict[T, int] = {}
    of_run = [-1 if item is None else index.setdefault(item, len(index)) for item in item_of_run]
    return FaceTable(tuple(index), np.repeat(of_run, run_sizes)) if index else None
