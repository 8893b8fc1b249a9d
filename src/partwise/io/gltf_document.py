"""The structure of a glTF 2.0 file: the GLB container, buffers, accessors, and the node tree of its default scene."""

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
from partwise.geometry.transforms import make_transform, quaternion_to_matrix
from partwise.io.parsing import Json, decode_text
from partwise.io.side_files import BUFFER_SUFFIXES, find_side_file, side_file_errors
from partwise.shape import Floats, Ints, RigBinding

# Any value in the JSON may be missing or of any type. Catching these once is clearer than checking each value.
MALFORMED_JSON_ERRORS = TypeError, ValueError, AttributeError, LookupError, OverflowError, RecursionError
IDENTITY_TRS = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}
LIGHTS_EXTENSION = "KHR_lights_punctual"
# Marks a node of partwise's GLB that is no part and no label. Its faces belong to the part above it.
HELPER_NODE_EXTRAS = {"partwise": "helper"}

_GLB_HEADER = struct.Struct("<4xIII4x")  # The version, the file's length and the JSON chunk's length.
_COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_ACCESSOR_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
# An accessor with no buffer view is all zeros, so only this and the file's size bound the memory that it asks for.
_MAX_ENTRIES_WITHOUT_DATA = 1_000_000
_MMAP_THRESHOLD = 2**20


class GltfDocument:
    """A glTF's JSON, with bounds-checked access to what it refers to. Buffers are read on first use."""

    def __init__(self, data: bytes, path: Path) -> None:
        text, self._binary_chunk = _split_glb(data) if data.startswith(b"glTF") else (data, None)
        try:
            try:
                self.root: Json = json.loads(text)
            except UnicodeDecodeError:  # The format demands UTF-8, but some exporters write names in their code page.
                self.root = json.loads(decode_text(text))
        except (ValueError, RecursionError) as error:
            raise PartwiseError(f"is cut short or is not glTF: its JSON cannot be read ({error})") from error
        self.path, self.loaded_bytes = path, len(data)
        self._buffers: dict[int, memoryview] = {}
        self._files: dict[Path, memoryview] = {}

    def item(self, kind: str, index: int) -> Json:
        """An entry of a top-level list, such as "nodes"."""
        if not 0 <= index < len(items := self.root.get(kind, [])):
            raise PartwiseError(f"refers to {kind}[{index}], which does not exist")
        return items[index]

    def view(self, index: int) -> memoryview:
        view = self.item("bufferViews", index)
        if view["buffer"] not in self._buffers:
            self._buffers[view["buffer"]] = self._read_buffer(view["buffer"])
        buffer, start = self._buffers[view["buffer"]], view.get("byteOffset", 0)
        if not 0 <= start <= start + view["byteLength"] <= len(buffer):
            raise PartwiseError(f"is cut short: bufferViews[{index}] reaches outside its buffer")
        return buffer[start : start + view["byteLength"]]

    def count(self, accessor: int) -> int:
        """The number of an accessor's entries, checked against its buffer. None of them is read."""
        return len(self._dense_values(accessor))

    def accessor(self, index: int, rows: Ints | None = None) -> NDArray[Any]:
        """(count, width) in the stored type, or float64 where the accessor is normalised.

        Many primitives may share one long accessor, so `rows` picks entries at no cost for the rest.
        """
        values = self._dense_values(index) if rows is None else self._dense_values(index)[rows]
        if sparse := self.item("accessors", index).get("sparse"):
            index_type = np.dtype(_COMPONENT_TYPES[sparse["indices"]["componentType"]])
            sparse_rows = self._strided_array(sparse["indices"], index_type, sparse["count"], 1)[:, 0]  # These ascend.
            sparse_values = self._strided_array(sparse["values"], values.dtype, sparse["count"], values.shape[1])
            rows = np.arange(len(values)) if rows is None else rows
            match = np.searchsorted(sparse_rows, rows.astype(index_type)).clip(max=len(sparse_rows) - 1)
            values = np.where((sparse_rows[match] == rows)[:, None], sparse_values[match], values)
        return self.dequantise(index, values)

    def dequantise(self, accessor: int, values: NDArray[Any]) -> NDArray[Any]:
        """Scale a normalised accessor's integers to the range from -1 or 0 to 1. Other values are unchanged."""
        if self.item("accessors", accessor).get("normalized") and values.dtype.kind in "iu":
            return np.maximum(values / np.iinfo(values.dtype).max, -1.0)
        return values

    def _dense_values(self, index: int) -> NDArray[Any]:
        accessor = self.item("accessors", index)
        count, width = accessor["count"], _ACCESSOR_WIDTHS[accessor["type"]]
        dtype = np.dtype(_COMPONENT_TYPES[accessor["componentType"]])
        if "bufferView" in accessor:
            return self._strided_array(accessor, dtype, count, width)
        if count > max(_MAX_ENTRIES_WITHOUT_DATA, self.loaded_bytes):
            raise PartwiseError(f"has a false count: accessors[{index}] declares {count} entries and holds none")
        return np.broadcast_to(dtype.type(0), (count, width))

    def _strided_array(self, location: Json, dtype: np.dtype[Any], count: int, width: int) -> NDArray[Any]:
        index, start, size = location["bufferView"], location.get("byteOffset", 0), width * dtype.itemsize
        view, stride = self.view(index), self.item("bufferViews", index).get("byteStride") or size
        if stride < size or start < 0 or start + (count - 1) * stride + size > len(view):
            raise PartwiseError(f"has a false count: {count} entries do not fit bufferViews[{index}]")
        return np.ndarray((count, width), dtype, view, start, (stride, dtype.itemsize))

    def _read_buffer(self, index: int) -> memoryview:
        """A large file is mapped, so that only what the scene uses of it is read. Each map holds its file open."""
        if (uri := self.item("buffers", index).get("uri")) is None:
            if index != 0 or self._binary_chunk is None:
                raise PartwiseError(f"has no data for buffers[{index}]")
            return self._binary_chunk
        if uri.startswith("data:"):
            return memoryview(decode_data_uri(uri))
        if (path := find_side_file(self.path, name := unquote(uri), BUFFER_SUFFIXES)) not in self._files:
            with side_file_errors(name), path.open("rb") as file:
                is_large = path.stat().st_size > _MMAP_THRESHOLD
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_large else file.read()
            self._files[path] = memoryview(data)
            self.loaded_bytes += len(data)
        return self._files[path]


class GltfScene:
    """The default scene's N nodes, numbered depth first, and then those of any skeleton that lies outside it.

    Attributes:
        nodes: the JSON of each node.
        parents: the parent of each node, or -1.
        node_of_index: the number of each node, by its index in the file.
        size: how many nodes the scene itself has.
        visible_nodes: those that are drawn.
        mesh_nodes: the index of the mesh of each visible node that has one.
    """

    def __init__(self, document: GltfDocument) -> None:
        self._document, root = document, document.root
        if root.get("scenes"):
            self.definition = document.item("scenes", root.get("scene", 0))
        else:  # A file with no scene stands for all its nodes, and one with no nodes for all its meshes.
            root.setdefault("nodes", [{"mesh": index} for index in range(len(root.get("meshes", [])))])
            self.definition = {"nodes": _root_indices(root["nodes"])}
        self.nodes: list[Json] = []
        self.parents: list[int] = []
        self.node_of_index: dict[int, int] = {}
        self._add_trees(self.definition.get("nodes", []))
        self.size, self.visible_nodes = len(self.nodes), self._find_visible_nodes()
        self.mesh_nodes = {n: mesh for n in self.visible_nodes if (mesh := self.nodes[n].get("mesh")) is not None}

        skins = {skin for node in self.mesh_nodes if (skin := self.nodes[node].get("skin")) is not None}
        if not {joint for skin in skins for joint in document.item("skins", skin)["joints"]} <= set(self.node_of_index):
            self._add_trees([index for index in _root_indices(root["nodes"]) if index not in self.node_of_index])

    @cached_property
    def local_matrices(self) -> Floats:
        """(N, 4, 4) from each node's frame to its parent's."""
        trs = ([node.get(key, default) for node in self.nodes] for key, default in IDENTITY_TRS.items())
        matrices = compose_trs(*(np.array(values, float) for values in trs))
        for node, definition in enumerate(self.nodes):
            if "matrix" in definition:
                matrices[node] = np.reshape(definition["matrix"], (4, 4)).T
        return matrices

    @cached_property
    def world_matrices(self) -> Floats:
        matrices = self.local_matrices.copy()
        for node, parent in enumerate(self.parents):
            if parent >= 0:
                matrices[node] = matrices[parent] @ matrices[node]
        return matrices

    def instance_count(self, node: int) -> int:
        return max(map(self._document.count, self._instancing_accessors(node).values()), default=1)

    def instance_matrices(self, node: int, matrix: Floats) -> Floats:
        """(I, 4, 4) a (4, 4) transform of the node's frame, times that of each GPU instance. Usually I is 1."""
        if not (accessors := self._instancing_accessors(node)):
            return matrix[None]
        trs = {key: np.tile(default, (self.instance_count(node), 1)) for key, default in IDENTITY_TRS.items()}
        trs |= {key: self._document.accessor(index) for key, index in accessors.items()}
        return matrix @ compose_trs(*(values.astype(np.float64) for values in trs.values()))

    def _instancing_accessors(self, node: int) -> dict[str, int]:
        attributes = get_extension(self.nodes[node], "EXT_mesh_gpu_instancing").get("attributes", {})
        return {key: attributes[key.upper()] for key in IDENTITY_TRS if key.upper() in attributes}

    def _add_trees(self, roots: list[int]) -> None:
        pending = [(index, -1) for index in reversed(roots)]
        while pending:
            index, parent = pending.pop()
            if index in self.node_of_index:
                raise PartwiseError(f"its nodes are not a tree: nodes[{index}] is reached twice")
            node = self.node_of_index[index] = len(self.nodes)
            self.nodes.append(self._document.item("nodes", index))
            self.parents.append(parent)
            pending += [(child, node) for child in reversed(self.nodes[node].get("children", []))]

    def _find_visible_nodes(self) -> list[int]:
        """A lower level of detail stands in for another node, so it is not drawn even where the scene lists it."""
        lower_levels = (index for node in self.nodes for index in get_extension(node, "MSFT_lod").get("ids", []))
        hidden = set(map(self.node_of_index.get, lower_levels))
        for node, parent in enumerate(self.parents):
            if parent in hidden or not get_extension(self.nodes[node], "KHR_node_visibility").get("visible", True):
                hidden.add(node)
        return [node for node in range(len(self.nodes)) if node not in hidden]


def get_extension(definition: Json, name: str) -> Json:
    return definition.get("extensions", {}).get(name, {})


def get_extras(definition: Json) -> Json:
    return extras if isinstance(extras := definition.get("extras"), dict) else {}


def compose_trs(translations: Floats, rotations: Floats, scales: Floats) -> Floats:
    """(N, 4, 4) transforms, from (N, 3) translations, (N, 4) quaternions and (N, 3) scales."""
    return make_transform(quaternion_to_matrix(rotations) * scales.reshape(len(rotations), 1, 3), translations)


def is_mirrored(binding: RigBinding) -> bool:
    """Whether its faces are wound the other way in bind space than in the world."""
    return binding.skin is None and bool(np.linalg.det(binding.matrices[0, :3, :3]) < 0)


def decode_data_uri(uri: str) -> bytes:
    return base64.b64decode(uri.partition(",")[2])


def _split_glb(data: bytes) -> tuple[bytes, memoryview | None]:
    """The JSON chunk, and the binary chunk if there is one."""
    if len(data) < _GLB_HEADER.size:
        raise PartwiseError("is cut short inside its header")
    version, length, json_length = _GLB_HEADER.unpack_from(data)
    if version != 2:
        raise PartwiseError(f"is GLB version {version}; partwise reads version 2")
    if length > len(data):
        raise PartwiseError(f"is cut short: it declares {length} bytes, but has {len(data)}")
    json_end = _GLB_HEADER.size + json_length
    chunk = memoryview(data)[json_end:]  # Its length, its type and its data.
    binary = chunk[8:][: int.from_bytes(chunk[:4], "little")] if bytes(chunk[4:8]) == b"BIN\0" else None
    return data[_GLB_HEADER.size : json_end], binary


def _root_indices(nodes: list[Json]) -> list[int]:
    children = {child for node in nodes for child in node.get("children", [])}
    return [index for index in range(len(nodes)) if index not in children]
