"""A glTF primitive as triangles: lists, strips and fans, plain or packed with Draco. Or as points."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.files.gltf_document import Document, Json
from partwise.files.indices import as_indices
from partwise.shape import FaceTable, Floats, Ints, Material, Shape

_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_ATTRIBUTES = ("POSITION", "TEXCOORD_0")


def read_primitive(document: Document, primitive: Json) -> Shape | None:
    """In the mesh's own frame. None for points, lines, and anything else that draws no triangle."""
    mode = primitive.get("mode", _TRIANGLES)
    if mode not in (_TRIANGLES, _STRIP, _FAN) or "POSITION" not in primitive["attributes"]:
        return None
    if draco := primitive.get("extensions", {}).get("KHR_draco_mesh_compression"):
        triangles, attributes = _decode_draco(document, primitive, draco)
    else:
        stored = primitive["attributes"]
        attributes = {name: document.accessor(stored[name]) for name in _ATTRIBUTES if name in stored}
        triangles = _triangles(_indices(document, primitive, len(attributes["POSITION"])), mode)
    if not len(triangles):
        return None

    positions = attributes["POSITION"]
    if triangles.max() >= len(positions):
        raise PartwiseError(f"a face uses a vertex that does not exist; there are {len(positions)}")
    uvs = attributes["TEXCOORD_0"][triangles.ravel()] if "TEXCOORD_0" in attributes else None
    if len(positions) > triangles.size:  # Primitives may share one long list of vertices. Don't copy it for each.
        used, renumbered = np.unique(triangles.ravel(), return_inverse=True)
        positions, triangles = positions[used], renumbered.reshape(-1, 3)
    shape = Shape.from_arrays(positions, triangles)
    if uvs is not None:  # glTF's v points down.
        shape = replace(shape, uvs=np.column_stack([uvs[:, 0], 1 - uvs[:, 1].astype(np.float64)]))
    if "material" in primitive:
        material = _material(document, primitive["material"])
        shape = replace(shape, materials=FaceTable((material,), np.zeros(shape.face_count, np.int64)))
    return shape


def read_points(document: Document, primitive: Json) -> Floats:
    """(N, 3) in the mesh's own frame. Empty for anything but points."""
    if primitive.get("mode") != _POINTS or "POSITION" not in primitive["attributes"]:
        return np.zeros((0, 3))
    if "KHR_draco_mesh_compression" in primitive.get("extensions", {}):
        raise PartwiseError("has points packed with Draco, which partwise does not read; export it without")
    positions = document.accessor(primitive["attributes"]["POSITION"])
    return positions[_indices(document, primitive, len(positions))].astype(np.float64)


def _indices(document: Document, primitive: Json, vertex_count: int) -> Ints:
    if "indices" in primitive:
        return as_indices(document.accessor(primitive["indices"]).ravel())
    return np.arange(vertex_count)


def _triangles(indices: Ints, mode: int) -> Ints:
    """(T, 3), with corners in the specification's order."""
    if mode == _TRIANGLES:
        if len(indices) % 3:
            raise PartwiseError(f"has a list of triangles with {len(indices)} corners")
        return indices.reshape(-1, 3)
    i = np.arange(len(indices) - 2)
    places = (i, i + 1 + i % 2, i + 2 - i % 2) if mode == _STRIP else (i + 1, i + 2, np.zeros_like(i))
    return indices[np.column_stack(places)]


def _decode_draco(document: Document, primitive: Json, draco: Json) -> tuple[Ints, dict[str, NDArray[Any]]]:
    import DracoPy  # Few files need it.

    packed = bytes(document.view(draco["bufferView"]))
    try:
        mesh = DracoPy.decode(packed)
    except Exception as error:  # DracoPy's errors have no narrower base.
        raise PartwiseError("has damaged Draco data") from error
    attributes = {}
    for name in _ATTRIBUTES:
        accessor = primitive["attributes"].get(name)
        if name in draco["attributes"]:
            values = mesh.get_attribute_by_unique_id(draco["attributes"][name])["data"]
            attributes[name] = document.normalised(accessor, values)
        elif accessor is not None:
            attributes[name] = document.accessor(accessor)
    return np.asarray(mesh.faces, np.int64).reshape(-1, 3), attributes


def _material(document: Document, index: int) -> Material:
    material = document.item("materials", index)
    name = str(material.get("name") or f"material_{index}")
    if (factor := material.get("pbrMetallicRoughness", {}).get("baseColorFactor")) is None:
        return Material(name)
    red, green, blue, alpha = map(float, factor)
    return Material(name, (red, green, blue, alpha))
