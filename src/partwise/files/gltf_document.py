"""The storage half of glTF 2.0: the GLB container, buffers, and the arrays in them."""

import base64
import json
import mmap
import struct
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.files.side_files import find_side_file, needing
from partwise.files.text import decode
from partwise.shape import Ints

Json: TypeAlias = dict[str, Any]

MALFORMED = TypeError, ValueError, AttributeError, LookupError, OverflowError, RecursionError
"""Any value in the JSON may be missing or of any type. One net under them all is clearer than a check on each."""

# An accessor with no buffer view is all zeros, so only this and the file's size bound the memory that it asks for.
_MAX_ENTRIES_WITHOUT_DATA = 1_000_000
_COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_BUFFER_SUFFIXES = ".bin", ".glbin", ".glbuf"
_MOST_BYTES_READ_AT_ONCE = 2**20


class Document:
    """A glTF's JSON, with checked access to what it refers to. Buffers are read when first needed."""

    def __init__(self, data: bytes, path: Path) -> None:
        text, self._binary_chunk = _split_glb(data) if data.startswith(b"glTF") else (data, None)
        try:
            self.root: Json = _parsed(text)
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
        count, width = accessor["count"], _WIDTHS[accessor["type"]]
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
                self._buffers[index] = memoryview(data_in(uri))
            else:
                self._buffers[index] = self._file(unquote(uri))
        return self._buffers[index]

    def _file(self, name: str) -> memoryview:
        """A large one is mapped, so that only what the scene uses of it is read. Each map holds its file open."""
        if (path := find_side_file(self.path, name, _BUFFER_SUFFIXES)) not in self._files:
            with needing(name), path.open("rb") as file:
                is_large = path.stat().st_size > _MOST_BYTES_READ_AT_ONCE
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_large else file.read()
            self._files[path] = memoryview(data)
            self.bytes_held += len(data)
        return self._files[path]


def data_in(uri: str) -> bytes:
    """The bytes of a `data:` URI."""
    return base64.b64decode(uri.partition(",")[2])


def _parsed(text: bytes) -> Json:
    """The format demands UTF-8, but some exporters write names in their code page."""
    try:
        return json.loads(text)
    except UnicodeDecodeError:
        return json.loads(decode(text))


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
