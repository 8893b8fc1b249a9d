"""A COLLADA geometry's polygons, in the file's order."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.files.collada_document import Document, check_declared, numbers_of
from partwise.files.colour_values import WHITE, as_colours
from partwise.files.indices import as_count, as_faces, rows_at
from partwise.files.limits import check_count
from partwise.files.text_rows import parse_rows
from partwise.geometry.ragged import spans, starts_of
from partwise.geometry.triangles import triangulate_with_holes
from partwise.shape import FaceTable, Floats, Ints, Material, Shape

_WITH_FACES = "triangles", "polylist", "polygons", "tristrips", "trifans"
_WIDTHS = {"POSITION": 3, "NORMAL": 3, "TEXCOORD": 2, "COLOR": 3}


class _Primitive(NamedTuple):
    """(F,) corners in each face, and for each semantic the id of its source and (C,) indices into that."""

    sizes: Ints
    inputs: dict[str, tuple[str, Ints]]


def read_geometry(document: Document, geometry: Element) -> Shape | None:
    """None if it has no faces. Its materials are only the symbols that each instance binds."""
    elements = [each for each in geometry.iterfind("mesh/*") if each.tag in _WITH_FACES]
    check_count(sum(as_count(each.get("count", "0"), "count") for each in elements), "faces")
    shared = geometry.findall("mesh/vertices/input")
    sources = {source.get("id"): source for source in geometry.iterfind("mesh/source")}

    @cache
    def table(semantic: str, name: str) -> NDArray[Any]:
        if name not in sources:
            raise PartwiseError(f"names the source {name[:60]!r}, which is not in its mesh")
        rows = document.rows_of(sources[name], _WIDTHS[semantic])
        return as_colours(rows) if semantic == "COLOR" else np.ascontiguousarray(rows[:, : _WIDTHS[semantic]])

    positions = partial(table, "POSITION")
    read = {each: found for each in elements if len((found := _read_primitive(each, shared, positions)).sizes)}
    if not (primitives := list(read.values())):
        return None

    def at_corners(semantic: str, width: int, missing: float, kind: type) -> NDArray[Any] | None:
        if not any(semantic in primitive.inputs for primitive in primitives):
            return None
        pieces: list[NDArray[Any]] = []
        for sizes, inputs in primitives:
            if semantic in inputs:
                name, index = inputs[semantic]
                pieces.append(rows_at(table(semantic, name), index, missing).astype(kind, copy=False))
            else:
                pieces.append(np.full((sizes.sum(), width), missing, kind))
        return np.concatenate(pieces)

    symbols = tuple(Material(element.get("material", "")) for element in read)
    return Shape(
        vertices=positions(primitives[0].inputs["POSITION"][0]),
        corners=np.concatenate([primitive.inputs["POSITION"][1] for primitive in primitives]),
        face_starts=starts_of(np.concatenate([primitive.sizes for primitive in primitives])),
        materials=FaceTable(symbols, np.repeat(np.arange(len(symbols)), [len(each.sizes) for each in primitives])),
        uvs=at_corners("TEXCOORD", 2, np.nan, np.float64),
        corner_normals=at_corners("NORMAL", 3, np.nan, np.float32),
        colours=at_corners("COLOR", 4, WHITE, np.uint8),
    )


def _read_primitive(element: Element, shared: list[Element], positions: Callable[[str], Floats]) -> _Primitive:
    """`shared` are the inputs of the mesh's <vertices>, which all go by the index of the VERTEX input.

    `positions` gives the (V, 3) of a source.
    """
    offsets = {each: as_count(each.get("offset", "0"), "offset") for each in element.iterfind("input")}
    sizes, corners = _faces(element, max(offsets.values(), default=0) + 1)
    columns: dict[str, tuple[str, int]] = {}
    for own, offset in offsets.items():
        for each in shared if own.get("semantic") == "VERTEX" else [own]:
            source = each.get("source", "").removeprefix("#")
            columns.setdefault(each.get("semantic", ""), (source, offset))
    if len(sizes) and "POSITION" not in columns:
        raise PartwiseError(f"has <{element.tag}> with no positions")
    if len(sizes) and element.tag == "polygons" and element.find("ph/h") is not None:
        source, offset = columns["POSITION"]
        sizes, corners = _with_holes(element, sizes, corners, positions(source), offset)
    return _Primitive(sizes, {semantic: (source, corners[:, offset]) for semantic, (source, offset) in columns.items()})


def _with_holes(element: Element, sizes: Ints, corners: Ints, vertices: Floats, offset: int) -> tuple[Ints, Ints]:
    """The faces of `_faces`, with each polygon that has holes as its triangles. `offset` is that of the positions."""
    holes_of = {each.find("p"): each.findall("h") for each in element.iterfind("ph")}
    outlines = (each for each in element.iter("p") if (each.text or "").strip())
    faces: list[Ints] = []
    for outline, face in zip(outlines, np.split(corners, np.cumsum(sizes)[:-1]), strict=False):
        if not holes_of.get(outline):
            faces.append(face)
            continue
        hole_sizes, hole_corners = _lists(holes_of[outline], corners.shape[1])
        rings = np.vstack([face, hole_corners])
        if not np.isfinite(points := rows_at(vertices, rings[:, offset], np.nan)).all():
            raise PartwiseError("has a polygon with holes whose vertices do not exist or are not finite")
        faces.extend(rings[triangulate_with_holes(points, np.cumsum([len(face), *hole_sizes]).tolist())])
    return np.array([len(face) for face in faces]), np.vstack(faces)


def _lists(elements: Iterable[Element], stride: int) -> tuple[Ints, Ints]:
    """(N,) corners in each <p> or <h> that is not blank, and (C, stride) indices at each corner."""
    lists = parse_rows("\n".join((each.text or "").replace("\n", " ") for each in elements), int)
    if (lists.sizes % stride).any():
        raise PartwiseError("has faces whose indices do not fit their inputs")
    return lists.sizes // stride, lists.values.reshape(-1, stride)


def _faces(element: Element, stride: int) -> tuple[Ints, Ints]:
    """(F,) corners in each face, and (C, stride) indices at each corner. A polygon with holes gives its outline."""
    sizes, corners = _lists(element.iter("p"), stride)
    if element.tag == "triangles":
        sizes = np.full(len(corners) // 3, 3)
    elif element.tag == "polylist":
        sizes = numbers_of(element.find("vcount"), int)
    check_declared(element, len(sizes))
    if ((sizes < 0) | (sizes > len(corners))).any() or sizes.sum() != len(corners):
        raise PartwiseError(f"has false counts: <{element.tag}> does not list the corners that it declares")
    if element.tag in ("tristrips", "trifans"):
        triangles = _unrolled(sizes, is_fan=element.tag == "trifans")
        return np.full(len(triangles), 3), corners[triangles.ravel()]
    corners, starts = as_faces(corners, sizes)
    return np.diff(starts), corners


def _unrolled(sizes: Ints, is_fan: bool) -> Ints:
    """(T, 3) places in strips or fans of these sizes, laid end to end."""
    counts = (sizes - 2).clip(0)
    check_count(int(counts.sum()), "faces")
    first, step = np.repeat(starts_of(sizes)[:-1], counts), spans(np.zeros_like(counts), counts)
    if is_fan:
        return np.column_stack([first, first + step + 1, first + step + 2])
    odd = step % 2  # Every other triangle of a strip runs backwards.
    return (first + step)[:, None] + np.column_stack([odd, 1 - odd, np.full_like(odd, 2)])
