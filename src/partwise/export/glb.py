"""Binary glTF with one named node a part, nested as the label hierarchy."""

import json
import struct
from dataclasses import asdict
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from partwise.errors import PartwiseError
from partwise.export.colours import Colour, label_colours, to_linear
from partwise.export.frame import rotation_to_y_up
from partwise.geometry.triangles import triangulate
from partwise.parts import Part, Parts
from partwise.shape import Floats, Ints, Shape
from partwise.version import __version__

Json: TypeAlias = dict[str, Any]

_UNSIGNED_INT, _FLOAT = 5125, 5126
_ARRAY_BUFFER, _ELEMENT_ARRAY_BUFFER = 34962, 34963
_INDEX_VIEW, _POSITION_VIEW, _UV_VIEW = range(3)


class _Meshes(NamedTuple):
    """The geometry of the M parts that have faces, part after part.

    Attributes:
        part: (M,) each mesh's index among all the parts.
        centres: (M, 3) float64, the middle of each mesh's bounding box.
        indices: (3T,) uint32, counted from the mesh's own first vertex.
        index_starts: (M + 1,).
        positions: (N, 3) float32, relative to the mesh's centre.
        uvs: (N, 2) float32 with v pointing down, NaN where there is none.
        vertex_starts: (M + 1,).
    """

    part: Ints
    centres: Floats
    indices: Ints
    index_starts: Ints
    positions: Floats
    uvs: Floats | None
    vertex_starts: Ints


def encode_glb(shape: Shape, parts: Parts) -> bytes:
    """The parts as a GLB file, coloured by label. A part with no faces is left out.

    Each part's origin is its centre, which JSON holds in float64, so far-off coordinates keep their precision.
    No normals are written: glTF then asks for flat shading.
    """
    meshes = _split_into_meshes(shape, parts)
    accessors, primitives = _accessors_and_primitives(meshes)
    views, binary = _views_and_buffer(meshes)
    colours = label_colours(parts)
    material_of = {label: index for index, label in enumerate(colours)}

    part_nodes, mesh_entries, labels = [], [], []
    for mesh, (index, centre) in enumerate(zip(meshes.part.tolist(), meshes.centres.tolist(), strict=True)):
        part = parts.parts[index]
        name = part.name or f"part_{index}"
        part_nodes.append({"name": name, "mesh": mesh, "translation": centre, "extras": _extras(part)})
        mesh_entries.append({"name": name, "primitives": [primitives[mesh] | {"material": material_of[part.label]}]})
        labels.append(part.label)
    nodes, roots = _nest(part_nodes, labels)

    transform = np.eye(4)
    transform[:3, :3] = rotation_to_y_up(shape) * (shape.metres_per_unit or 1)
    if not np.array_equal(transform, np.eye(4)):
        nodes.append({"name": shape.name, "matrix": transform.ravel(order="F").tolist(), "children": roots})
        roots = [len(nodes) - 1]

    scene: Json = {"nodes": roots}
    if parts.made_by:
        scene["extras"] = {"made_by": {key: value for key, value in asdict(parts.made_by).items() if value}}
    document = {
        "asset": {"version": "2.0", "generator": f"partwise {__version__}"},
        "scene": 0,
        "scenes": [scene],
        "nodes": nodes,
        "meshes": mesh_entries,
        "materials": _materials(colours),
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": len(binary)}],
    }
    return _container(document, binary)


def _split_into_meshes(shape: Shape, parts: Parts) -> _Meshes:
    corners, face = triangulate(shape)
    present, mesh_of_triangle = np.unique(parts.part_of[face], return_inverse=True)
    order = np.argsort(mesh_of_triangle, kind="stable")
    corner, mesh = corners[order].ravel(), np.repeat(mesh_of_triangle[order], 3)

    # glTF indexes all attributes together, so a vertex is copied for each part and each UV that it has.
    identity = shape.corners[corner].astype(np.int64)
    uvs = None
    if shape.uvs is not None:
        uvs = np.ascontiguousarray(shape.uvs[corner] * [1, -1] + [0, 1], "<f4")
        uv_identity = np.unique(uvs.view(np.int64).ravel(), return_inverse=True)[1]
        identity = np.unique(identity * len(corner) + uv_identity, return_inverse=True)[1]
    _, first_use, vertex = np.unique(mesh * (identity.max() + 1) + identity, return_index=True, return_inverse=True)

    every_mesh = np.arange(len(present) + 1)
    vertex_starts = np.searchsorted(mesh[first_use], every_mesh)
    positions = shape.vertices[shape.corners[corner[first_use]]].astype(np.float64)
    centres = np.mean(_bounds(positions, vertex_starts), axis=0)
    positions -= centres[mesh[first_use]]
    if np.abs(positions).max() > np.finfo(np.float32).max:
        raise PartwiseError("is too large for a GLB, whose coordinates are 32-bit numbers")
    return _Meshes(
        part=present,
        centres=centres,
        indices=(vertex - vertex_starts[mesh]).astype("<u4"),
        index_starts=np.searchsorted(mesh, every_mesh),
        positions=positions.astype("<f4"),
        uvs=None if uvs is None else uvs[first_use],
        vertex_starts=vertex_starts,
    )


def _bounds(positions: Floats, starts: Ints) -> tuple[Floats, Floats]:
    """The (M, 3) lowest and highest coordinates in each run of (N, 3) positions."""
    return np.minimum.reduceat(positions, starts[:-1]), np.maximum.reduceat(positions, starts[:-1])


def _accessors_and_primitives(meshes: _Meshes) -> tuple[list[Json], list[Json]]:
    accessors: list[Json] = []

    def add(view: int, component: int, kind: str, width: int, run: list[int], **limits: list[float]) -> int:
        where = {"bufferView": view, "byteOffset": 4 * width * run[0], "count": run[1] - run[0]}
        accessors.append(where | {"componentType": component, "type": kind} | limits)
        return len(accessors) - 1

    lowest, highest = (bound.tolist() for bound in _bounds(meshes.positions, meshes.vertex_starts))
    index_starts, vertex_starts = meshes.index_starts.tolist(), meshes.vertex_starts.tolist()
    primitives = []
    for mesh in range(len(meshes.part)):
        run = vertex_starts[mesh : mesh + 2]
        attributes = {"POSITION": add(_POSITION_VIEW, _FLOAT, "VEC3", 3, run, min=lowest[mesh], max=highest[mesh])}
        if meshes.uvs is not None and np.isfinite(meshes.uvs[run[0] : run[1]]).any():
            attributes["TEXCOORD_0"] = add(_UV_VIEW, _FLOAT, "VEC2", 2, run)
        indices = add(_INDEX_VIEW, _UNSIGNED_INT, "SCALAR", 1, index_starts[mesh : mesh + 2])
        primitives.append({"attributes": attributes, "indices": indices})
    return accessors, primitives


def _views_and_buffer(meshes: _Meshes) -> tuple[list[Json], bytes]:
    arrays: list[Ints | Floats] = [meshes.indices, meshes.positions]
    if meshes.uvs is not None:
        arrays.append(np.where(np.isfinite(meshes.uvs), meshes.uvs, np.array([0, 1], "<f4")))  # gaps go to the origin
    views, offset = [], 0
    for array in arrays:
        view = {"buffer": 0, "byteOffset": offset, "byteLength": array.nbytes, "target": _ELEMENT_ARRAY_BUFFER}
        if array is not meshes.indices:  # attributes that share a view must state its stride
            view |= {"target": _ARRAY_BUFFER, "byteStride": array[0].nbytes}
        views.append(view)
        offset += array.nbytes
    return views, b"".join(array.tobytes() for array in arrays)


def _extras(part: Part) -> Json:
    extras: Json = {"label": part.label}
    if part.confidence is not None:
        extras["confidence"] = float(part.confidence)
    return extras


def _nest(part_nodes: list[Json], labels: list[str | None]) -> tuple[list[Json], list[int]]:
    """All nodes and the roots among them, with an empty node for each word of a label but its last."""
    nodes = list(part_nodes)
    children_of: dict[tuple[str, ...], list[int]] = {(): []}
    for node, label in enumerate(labels):
        ancestors = tuple((label or "").split("/")[:-1])
        for depth, word in enumerate(ancestors):
            if (path := ancestors[: depth + 1]) not in children_of:
                children_of[path] = []
                children_of[path[:-1]].append(len(nodes))
                nodes.append({"name": word, "children": children_of[path]})
        children_of[ancestors].append(node)
    return nodes, children_of[()]


def _materials(colours: dict[str | None, Colour]) -> list[Json]:
    """Matt, and double-sided because real files have flipped faces."""
    return [
        {
            "name": label or "unlabelled",
            "pbrMetallicRoughness": {"baseColorFactor": [*linear, 1], "metallicFactor": 0, "roughnessFactor": 0.7},
            "doubleSided": True,
        }
        for label, linear in zip(colours, to_linear(list(colours.values())).round(5).tolist(), strict=True)
    ]


def _container(document: Json, binary: bytes) -> bytes:
    """Both chunks must fill whole 4-byte words. The binary one holds only 4-byte numbers, so it does already."""
    text = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
    text += b" " * (-len(text) % 4)
    chunks = [struct.pack("<I4s", len(text), b"JSON"), text, struct.pack("<I4s", len(binary), b"BIN\0"), binary]
    return b"".join([struct.pack("<4sII", b"glTF", 2, 12 + sum(map(len, chunks))), *chunks])
