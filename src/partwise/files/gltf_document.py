"""The storage half of glTF 2.0: the GLB container, buffers, and the arrays in them."""

import base64
import json
import struct
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.files.side_files import read_side_file

Json: TypeAlias = dict[str, Any]

# An accessor with no buffer view is all zeros, so nothing else bounds the memory that it asks for.
_MAX_ENTRIES_WITHOUT_DATA = 1_000_000
_COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3}


class Document:
    """A glTF's JSON, with checked access to what it refers to. Buffers are read when first needed."""

    def __init__(self, data: bytes, path: Path) -> None:
        text, self._binary_chunk = _split_glb(data) if data.startswith(b"glTF") else (data, None)
        try:
            self.root: Json = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise PartwiseError(f"is cut short or is not glTF: its JSON cannot be read ({error})") from error
        self._path = path
        self._buffers: dict[int, memoryview] = {}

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

    def accessor(self, index: int) -> NDArray[Any]:
        """(count, width) in the stored type, or float64 where the accessor is normalised."""
        accessor = self.item("accessors", index)
        count, width = accessor["count"], _WIDTHS[accessor["type"]]
        component = np.dtype(_COMPONENT_TYPES[accessor["componentType"]])
        if "bufferView" in accessor:
            values = self._array(accessor, component, count, width)
        elif count <= _MAX_ENTRIES_WITHOUT_DATA:
            values = np.zeros((count, width), component)
        else:
            raise PartwiseError(f"has a false count: accessors[{index}] declares {count} entries and holds none")
        if sparse := accessor.get("sparse"):
            index_type = np.dtype(_COMPONENT_TYPES[sparse["indices"]["componentType"]])
            changed = self._array(sparse["indices"], index_type, sparse["count"], 1).ravel()
            values = values.copy()
            values[changed] = self._array(sparse["values"], component, sparse["count"], width)
        return self.normalised(index, values)

    def normalised(self, accessor: int, values: NDArray[Any]) -> NDArray[Any]:
        """Integers as the fractions from -1 or 0 to 1 that they stand for, if the accessor says that they do."""
        if self.item("accessors", accessor).get("normalized") and values.dtype.kind in "iu":
            return np.maximum(values / np.iinfo(values.dtype).max, -1.0)
        return values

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
                self._buffers[index] = memoryview(base64.b64decode(uri.partition(",")[2]))
            else:
                self._buffers[index] = memoryview(read_side_file(self._path, unquote(uri)))
        return self._buffers[index]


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
