"""The storage half of glTF 2.0: the GLB container, buffers, and the arrays in them."""

import base64
import json
import mmap
import struct
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.io.parsing import Json, decode_text
from partwise.io.side_files import find_side_file, side_file_errors
from partwise.shape import Floats, Ints

MALFORMED_JSON_ERRORS = TypeError, ValueError, AttributeError, LookupError, OverflowError, RecursionError
"""Any value in the JSON may be missing or of any type. One net under them all is clearer than a check on each."""

# An accessor with no buffer view is all zeros, so only this and the file's size bound the memory that it asks for.
_MAX_ENTRIES_WITHOUT_DATA = 1_000_000
_COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_ACCESSOR_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_BUFFER_SUFFIXES = ".bin", ".glbin", ".glbuf"
_MMAP_THRESHOLD = 2**20


class GltfDocument:
    """A glTF's JSON, with checked access to what it refers to. Buffers are read when first needed."""

    def __init__(self, data: bytes, path: Path) -> None:
        text, self._binary_chunk = _split_glb(data) if data.startswith(b"glTF") else (data, None)
        try:
            self.root: Json = _parse_json(text)
        except (ValueError, RecursionError) as error:
            raise PartwiseError(f"is cut short or is not glTF: its JSON cannot be read ({error})") from error
        self.path = path
        self.bytes_held = len(data)
        self._buffers: dict[int, memoryview] = {}
        self._files: dict[Path, memoryview] = {}

    def item(self, kind: str, index: int) -> Json:
        """An entry of a top-level list, such as "nodes"."""
        items = self.root.get(kind, [])
        if not 0 <= index < len(items):
            raise PartwiseError(f"refers to {kind}[{index}], which does not exist")
        return items[index]

    def view(self, index: int) -> memoryview:
        view = self.item("bufferViews", index)
        buffer, start = self._buffer(view["buffer"]), view.get("byteOffset", 0)
        if not 0 <= start <= start + view["byteLength"] <= len(buffer):
            raise PartwiseError(f"is cut short: bufferViews[{index}] reaches outside its buffer")
        return buffer[start : start + view["byteLength"]]

    def count(self, accessor: int) -> int:
        """How many entries an accessor has, once it is known that they are there. None of them is read."""
        return len(self._stored(accessor))

    def accessor(self, index: int, rows: Ints | None = None) -> NDArray[Any]:
        """(count, width) in the stored type, or float64 where the accessor is normalised.

        Many primitives may share one long accessor, so `rows` picks entries at no cost for the rest.
        """
        values = self._stored(index)
        if rows is not None:
            values = values[rows]
        if sparse := self.item("accessors", index).get("sparse"):
            index_type = np.dtype(_COMPONENT_TYPES[sparse["indices"]["componentType"]])
            changed = self._array(sparse["indices"], index_type, sparse["count"], 1)[:, 0]  # These ascend.
            changes = self._array(sparse["values"], values.dtype, sparse["count"], values.shape[1])
            rows = np.arange(len(values)) if rows is None else rows
            place = np.searchsorted(changed, rows.astype(index_type)).clip(max=len(changed) - 1)
            values = np.where((changed[place] == rows)[:, None], changes[place], values)
        return self.normalised(index, values)

    def normalised(self, accessor: int, values: NDArray[Any]) -> NDArray[Any]:
        """Integers as the fractions from -1 or 0 to 1 that they stand for, if the accessor says that they do."""
        if self.item("accessors", accessor).get("normalized") and values.dtype.kind in "iu":
            return np.maximum(values / np.iinfo(values.dtype).max, -1.0)
        return values

    def _stored(self, index: int) -> NDArray[Any]:
        accessor = self.item("accessors", index)
        count, width = accessor["count"], _ACCESSOR_WIDTHS[accessor["type"]]
        component = np.dtype(_COMPONENT_TYPES[accessor["componentType"]])
        if "bufferView" in accessor:
            return self._array(accessor, component, count, width)
        if count > max(_MAX_ENTRIES_WITHOUT_DATA, self.bytes_held):
            raise PartwiseError(f"has a false count: accessors[{index}] declares {count} entries and holds none")
        return np.broadcast_to(component.type(0), (count, width))

    def _array(self, place: Json, component: np.dtype[Any], count: int, width: int) -> NDArray[Any]:
        view, start = self.view(place["bufferView"]), place.get("byteOffset", 0)
        size = width * component.itemsize
        stride = self.item("bufferViews", place["bufferView"]).get("byteStride") or size
        if stride < size or start < 0 or start + (count - 1) * stride + size > len(view):
            raise PartwiseError(f"has a false count: {count} entries do not fit bufferViews[{place['bufferView']}]")
        return np.ndarray((count, width), component, view, start, (stride, component.itemsize))

    def _buffer(self, index: int) -> memoryview:
        if index not in self._buffers:
            uri = self.item("buffers", index).get("uri")
            if uri is None:
                if index != 0 or self._binary_chunk is None:
                    raise PartwiseError(f"has no data for buffers[{index}]")
                self._buffers[index] = self._binary_chunk
            elif uri.startswith("data:"):
                self._buffers[index] = memoryview(decode_data_uri(uri))
            else:
                self._buffers[index] = self._file(unquote(uri))
        return self._buffers[index]

    def _file(self, name: str) -> memoryview:
        """A large one is mapped, so that only what the scene uses of it is read. Each map holds its file open."""
        if (path := find_side_file(self.path, name, _BUFFER_SUFFIXES)) not in self._files:
            with side_file_errors(name), path.open("rb") as file:
                is_large = path.stat().st_size > _MMAP_THRESHOLD
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_large else file.read()
            self._files[path] = memoryview(data)
            self.bytes_held += len(data)
        return self._files[path]


def decode_data_uri(uri: str) -> bytes:
    """The bytes of a `data:` URI."""
    return base64.b64decode(uri.partition(",")[2])


def _parse_json(text: bytes) -> Json:
    """The format demands UTF-8, but some exporters write names in their code page."""
    try:
        return json.loads(text)
    except UnicodeDecodeError:
        return json.loads(decode_text(text))


def _split_glb(data: bytes) -> tuple[bytes, memoryview | None]:
    """The JSON chunk, and the binary chunk if there is one."""
    if len(data) < 20:
        raise PartwiseError("is cut short inside its header")
    version, length, json_length = struct.unpack_from("<III", data, 4)
    if version != 2:
        raise PartwiseError(f"is GLB version {version}; partwise reads version 2")
    if length > len(data):
        raise PartwiseError(f"is cut short: it declares {length} bytes, but has {len(data)}")
    json_end = 20 + json_length
    has_binary = data[json_end + 4 : json_end + 8] == b"BIN\0"
    binary_length = int.from_bytes(data[json_end : json_end + 4], "little")
    return data[20:json_end], memoryview(data)[json_end + 8 :][:binary_length] if has_binary else None


# MERGED: The node tree of a glTF's default scene: its order, its transforms, and which nodes are hidden.

IDENTITY_TRS = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}
HELPER_NODE_EXTRAS = {"partwise": "helper"}
"""In the extras of a node in our own GLB that is no part and no label. Its faces are those of the part above it."""


class GltfScene:
    """The scene's nodes depth first, and then those of any skeleton that lies outside it.

    Attributes:
        parents: the place of each node's parent in that order, or -1.
        place_of: the place of each node, by its index in the file.
        size: how many nodes the scene itself has.
        shown: the places of the nodes that are drawn.
    """

    def __init__(self, document: GltfDocument) -> None:
        self._document = document
        self.definition = _default_scene(document)
        self.nodes: list[Json] = []
        self.parents: list[int] = []
        self.place_of: dict[int, int] = {}
        self._walk(self.definition.get("nodes", []))
        self.size = len(self.nodes)
        self.shown = self._shown()
        self._add_skeletons()

    @cached_property
    def mesh_nodes(self) -> list[int]:
        """The places of the nodes whose meshes are drawn."""
        return [place for place in self.shown if self.nodes[place].get("mesh") is not None]

    @cached_property
    def local_matrices(self) -> Floats:
        """(nodes, 4, 4) to each one's parent."""
        columns = (np.array([node.get(key, rest) for node in self.nodes], float) for key, rest in IDENTITY_TRS.items())
        matrices = compose_trs(*columns)
        for place, node in enumerate(self.nodes):
            if "matrix" in node:
                matrices[place] = np.reshape(node["matrix"], (4, 4)).T
        return matrices

    @cached_property
    def world_matrices(self) -> Floats:
        """(nodes, 4, 4)."""
        matrices = self.local_matrices.copy()
        for place, parent in enumerate(self.parents):
            if parent >= 0:
                matrices[place] = matrices[parent] @ matrices[place]
        return matrices

    def instance_count(self, place: int) -> int:
        return max(map(self._document.count, self._copy_accessors(place).values()), default=1)

    def instance_matrices(self, place: int, matrix: Floats) -> Floats:
        """(N, 4, 4) a (4, 4) transform of the node's frame, times that of each copy of its mesh. Mostly N is 1."""
        if not (accessors := self._copy_accessors(place)):
            return matrix[None]
        at_rest = {key: np.tile(rest, (self.instance_count(place), 1)) for key, rest in IDENTITY_TRS.items()}
        columns = at_rest | {key: self._document.accessor(index) for key, index in accessors.items()}
        return matrix @ compose_trs(*(column.astype(np.float64) for column in columns.values()))

    def _copy_accessors(self, place: int) -> dict[str, int]:
        attributes = get_extension(self.nodes[place], "EXT_mesh_gpu_instancing").get("attributes", {})
        return {key: attributes[key.upper()] for key in IDENTITY_TRS if key.upper() in attributes}

    def _walk(self, roots: list[int]) -> None:
        pending = [(index, -1) for index in reversed(roots)]
        while pending:
            index, parent = pending.pop()
            if index in self.place_of:
                raise PartwiseError(f"its nodes are not a tree: nodes[{index}] is reached twice")
            node = self._document.item("nodes", index)
            self.place_of[index] = len(self.nodes)
            pending += [(child, len(self.nodes)) for child in reversed(node.get("children", []))]
            self.nodes.append(node)
            self.parents.append(parent)

    def _shown(self) -> list[int]:
        """A lower level of detail stands in for another node, so it is not drawn even where the scene lists it."""
        hidden = {
            self.place_of.get(index) for node in self.nodes for index in get_extension(node, "MSFT_lod").get("ids", [])
        }
        for place, (node, parent) in enumerate(zip(self.nodes, self.parents, strict=True)):
            if parent in hidden or not get_extension(node, "KHR_node_visibility").get("visible", True):
                hidden.add(place)
        return [place for place in range(self.size) if place not in hidden]

    def _add_skeletons(self) -> None:
        skins = {skin for place in self.mesh_nodes if (skin := self.nodes[place].get("skin")) is not None}
        joints = {joint for skin in skins for joint in self._document.item("skins", skin)["joints"]}
        if not joints <= self.place_of.keys():
            self._walk([root for root in _root_nodes(self._document.root["nodes"]) if root not in self.place_of])


def get_extension(holder: Json, name: str) -> Json:
    return holder.get("extensions", {}).get(name, {})


def get_extras(holder: Json) -> Json:
    """Empty unless they are an object."""
    return extras if isinstance(extras := holder.get("extras"), dict) else {}


def compose_trs(translations: Floats, rotations: Floats, scales: Floats) -> Floats:
    """(N, 4, 4), from (N, 3), (N, 4) quaternions and (N, 3)."""
    lengths = np.linalg.norm(rotations, axis=1)
    x, y, z, w = rotations.T / np.where(lengths > 0, lengths, 1)
    cross = np.stack([0 * w, -z, y, z, 0 * w, -x, -y, x, 0 * w], axis=1).reshape(-1, 3, 3)
    matrices = np.tile(np.eye(4), (len(cross), 1, 1))
    matrices[:, :3, :3] = (np.eye(3) + 2 * w[:, None, None] * cross + 2 * cross @ cross) * scales.reshape(len(w), 1, 3)
    matrices[:, :3, 3] = translations
    return matrices


def _default_scene(document: GltfDocument) -> Json:
    """A file with no scene stands for all its nodes, and one with no nodes for all its meshes."""
    root = document.root
    if root.get("scenes"):
        return document.item("scenes", root.get("scene", 0))
    return {
        "nodes": _root_nodes(
            root.setdefault("nodes", [{"mesh": index} for index in range(len(root.get("meshes", [])))])
        )
    }


def _root_nodes(nodes: list[Json]) -> list[int]:
    children = {child for node in nodes for child in node.get("children", [])}
    return [index for index in range(len(nodes)) if index not in children]
