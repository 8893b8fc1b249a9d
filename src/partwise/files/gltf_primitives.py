"""A glTF mesh's primitives as triangles (lists, strips and fans) or as points, plain or packed with Draco."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.files.assembly import joined
from partwise.files.draco import decode_draco
from partwise.files.gltf_document import Document, Json
from partwise.files.gltf_fields import is_field, vertex_fields
from partwise.files.gltf_looks import Looks
from partwise.files.gltf_materials import MOST_UV_SETS, Needs, needs_of
from partwise.files.indices import as_indices
from partwise.files.point_fields import is_splat, splat_colours
from partwise.files.srgb import rgba_from_linear
from partwise.geometry.ragged import starts_of
from partwise.shape import Displacements, Element, FaceTable, Floats, Ints, Shape

_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_MODES = {"face": (_TRIANGLES, _STRIP, _FAN), "point": (_POINTS,)}
_DRACO = "KHR_draco_mesh_compression"
MORPHED_ATTRIBUTES = "POSITION", "NORMAL", "TANGENT"

_Attribute: TypeAlias = Callable[[str, int], NDArray[Any] | None]
"""From a name and a least width to a row for each corner or point, or None if the primitive has no such thing."""


class Mesh(NamedTuple):
    """A mesh in its own frame, with what deforms its V vertices. `joints` and `weights` are (V, 0) if it has none."""

    shape: Shape
    joints: Ints
    weights: Floats
    targets: tuple[dict[str, Displacements], ...]


def count_elements(document: Document, primitive: Json, element: Element) -> int:
    """How many faces, or how many points, it declares."""
    mode = primitive.get("mode", _TRIANGLES)
    if mode not in _MODES[element] or "POSITION" not in primitive["attributes"]:
        return 0
    accessor = primitive.get("indices", primitive["attributes"]["POSITION"])
    is_packed = _DRACO in primitive.get("extensions", {})
    count = max(0, int(document.item("accessors", accessor)["count"])) if is_packed else document.count(accessor)
    if mode == _TRIANGLES and count % 3 and not is_packed:
        raise PartwiseError(f"has a list of triangles with {count} corners")
    return count if mode == _POINTS else count // 3 if mode == _TRIANGLES else max(0, count - 2)


def count_displacements(document: Document, primitive: Json) -> int:
    """Its vertices times its morph targets. A target takes as long as 1,000 vertices, however few it has."""
    if not primitive.get("targets") or "POSITION" not in primitive["attributes"]:
        return 0
    return len(primitive["targets"]) * max(
        1000, document.item("accessors", primitive["attributes"]["POSITION"])["count"]
    )


def read_mesh(document: Document, looks: Looks, mesh: Json, element: Element) -> Mesh | None:
    """Its primitives in turn. None if they draw no such `element`."""
    pieces = [piece for each in mesh["primitives"] if (piece := _read_primitive(document, looks, each, element))]
    if len(pieces) < 2:
        return next(iter(pieces), None)
    shapes, joints, weights, targets = zip(*pieces, strict=True)
    firsts = starts_of(np.array([len(shape.vertices) for shape in shapes]))[:-1]
    return Mesh(
        joined(shapes),
        _stacked(joints),
        _stacked(weights),
        tuple(_joined_target(target, firsts) for target in zip_longest(*targets, fillvalue={})),
    )


def _joined_target(pieces: Sequence[dict[str, Displacements]], firsts: Ints) -> dict[str, Displacements]:
    """One morph target from those of N runs of vertices, which start at (N,) `firsts`."""
    target = {}
    for name in MORPHED_ATTRIBUTES:
        if found := [(piece[name], first) for piece, first in zip(pieces, firsts, strict=True) if name in piece]:
            rows = np.concatenate([changes.rows + first for changes, first in found])
            target[name] = Displacements(rows, np.concatenate([changes.values for changes, _ in found]))
    return target


def _stacked(tables: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Padded with zeros to the widest."""
    width = max(table.shape[1] for table in tables)
    return np.concatenate([np.pad(table, ((0, 0), (0, width - table.shape[1]))) for table in tables])


def _read_primitive(document: Document, looks: Looks, primitive: Json, element: Element) -> Mesh | None:
    if not (count := count_elements(document, primitive, element)):
        return None
    stored, unpacked = primitive["attributes"], {}
    if draco := primitive.get("extensions", {}).get(_DRACO):
        corners, values = decode_draco(bytes(document.view(draco["bufferView"])), draco["attributes"], element, count)
        unpacked = {name: document.normalised(stored[name], own) for name, own in values.items() if name in stored}
    else:
        corners = _corners(document, primitive)
    if not len(corners):
        return None

    def length_of(name: str) -> int:
        return len(unpacked[name]) if name in unpacked else document.count(stored[name])

    length = length_of("POSITION")
    if corners.min() < 0 or corners.max() >= length:
        raise PartwiseError(f"a {element} uses a vertex that does not exist; there are {length}")
    used = corners if element == "point" else np.arange(min(length, len(corners)))
    if element == "face" and length > len(corners):  # Primitives may share one long list. Don't copy it for each.
        used, corners = np.unique(corners, return_inverse=True)

    def attribute(name: str, width: int) -> NDArray[Any] | None:
        if name not in stored:
            return None
        if length_of(name) < length:
            raise PartwiseError(f"has a false count: {name} has {length_of(name)} entries for {length} vertices")
        values = unpacked[name][used] if name in unpacked else document.accessor(stored[name], used)
        return values if values.shape[1] >= width else None

    positions = np.asarray(attribute("POSITION", 1), np.float64)
    fields = vertex_fields({name: np.asarray(attribute(name, 1)) for name in stored if is_field(name)})
    if element == "point":
        colours = splat_colours(fields) if is_splat(fields) else _colours(attribute)
        shape = Shape.from_points(positions, attribute("NORMAL", 3), colours=colours, vertex_fields=fields)
    else:
        material = looks.material(primitive["material"]) if "material" in primitive else None
        attributes = _at_vertices(attribute, needs_of((material and material.gltf) or "{}"))
        shape = Shape(
            positions,
            corners,
            np.arange(0, len(corners) + 1, 3),
            materials=FaceTable((material,), np.zeros(len(corners) // 3, np.int64)) if material else None,
            vertex_fields=fields,
            **{name: values.take(corners, axis=0) for name, values in attributes.items() if values is not None},
        )
    targets = tuple(_target(document, target, used, length) for target in primitive.get("targets", []))
    return Mesh(shape, *_influences(attribute, len(used)), targets)


def _influences(attribute: _Attribute, count: int) -> tuple[Ints, Floats]:
    """(V, 4 S) joints and weights from S sets. Each vertex's weights sum to 1, and the joint of a zero weight is 0."""
    sets: list[tuple[Ints, Floats]] = []
    while (joints := attribute(f"JOINTS_{len(sets)}", 4)) is not None:
        if (weights := attribute(f"WEIGHTS_{len(sets)}", 4)) is None:
            break
        sets.append((joints[:, :4].astype(np.uint16), np.nan_to_num(weights[:, :4].astype(np.float64)).clip(0)))
    if not sets:
        return np.zeros((count, 0), np.uint16), np.zeros((count, 0))
    joints, weights = map(np.hstack, zip(*sets, strict=True))
    weights[~weights.any(axis=1), 0] = 1  # As players do, or the vertex would go to the origin.
    return joints * (weights > 0), weights / weights.sum(axis=1, keepdims=True)


def _target(document: Document, target: Json, used: Ints, length: int) -> dict[str, Displacements]:
    """Only the vertices that change are held, since a face may have hundreds of targets that each move a few."""
    changes = {"POSITION": Displacements(np.zeros(0, np.int64), np.zeros((0, 3), np.float32))}
    for name in filter(target.__contains__, MORPHED_ATTRIBUTES):
        if (count := document.count(target[name])) < length:
            raise PartwiseError(f"has a false count: a morph target has {count} entries for {length} vertices")
        values = np.nan_to_num(document.accessor(target[name], used)[:, [0, 1, 2]].astype(np.float32))
        rows = np.flatnonzero(values.any(axis=1))
        changes[name] = Displacements(rows, values[rows])
    return changes


def _at_vertices(attribute: _Attribute, needs: Needs) -> dict[str, Any]:
    """Shape's attributes, but with a row for each vertex. Tangents only where they are needed."""
    normals = attribute("NORMAL", 3)
    tangents = attribute("TANGENT", 4) if needs.tangents else None
    uvs, *extra = (_uvs(attribute, number) for number in range(MOST_UV_SETS))
    while extra and extra[-1] is None:
        extra.pop()
    gap = next((np.full_like(own, np.nan) for own in extra if own is not None), None)
    return {
        "corner_normals": None if normals is None else normals[:, :3].astype(np.float32),
        "tangents": None if tangents is None else tangents.astype(np.float32),
        "colours": _colours(attribute),
        "uvs": uvs,
        "extra_uvs": None if gap is None else np.hstack([gap if own is None else own for own in extra]),
    }


def _uvs(attribute: _Attribute, number: int) -> Floats | None:
    """glTF's v points down."""
    uvs = attribute(f"TEXCOORD_{number}", 2)
    return None if uvs is None else uvs[:, :2] * [1.0, -1.0] + [0, 1]


def _colours(attribute: _Attribute) -> Ints | None:
    if (colours := attribute("COLOR_0", 3)) is None:
        return None
    # Some exporters forget to say that whole numbers are fractions.
    return rgba_from_linear(colours / np.iinfo(colours.dtype).max if colours.dtype.kind in "iu" else colours)


def _corners(document: Document, primitive: Json) -> Ints:
    """The vertex of each point, or of each corner of each triangle, in the specification's order."""
    if "indices" in primitive:
        (stored,) = document.accessor(primitive["indices"]).T
        indices = as_indices(stored)
    else:
        indices = np.arange(document.count(primitive["attributes"]["POSITION"]))
    if (mode := primitive.get("mode")) not in (_STRIP, _FAN):
        return indices
    i = np.arange(len(indices) - 2)
    places = (i, i + 1 + i % 2, i + 2 - i % 2) if mode == _STRIP else (i + 1, i + 2, np.zeros_like(i))
    return indices[np.column_stack(places).ravel()]
