"""The binary half of a GLB, and the container round both halves."""

import json
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.files.gltf_document import Json
from partwise.shape import Displacements

VERTICES, INDICES = 34962, 34963
_COMPONENT_TYPES = {"uint16": 5123, "uint32": 5125, "float32": 5126}
_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
_MOST_BYTES = 2**32 - 1


class Buffer:
    """Arrays and images, each in a view of its own. None is copied until the file is put together."""

    def __init__(self) -> None:
        self._chunks: list[bytes | memoryview] = []
        self._length = 0
        self._views: list[Json] = []
        self._accessors: list[Json] = []
        self._zeros: dict[int, int] = {}

    def view(self, data: bytes | memoryview, target: int | None = None) -> int:
        where = {"buffer": 0, "byteOffset": self._length, "byteLength": len(data)}
        self._views.append(where | {"target": target} if target else where)
        self._chunks += [data, padding := bytes(-len(data) % 4)]
        self._length += len(data) + len(padding)
        return len(self._views) - 1

    def accessor(
        self, rows: NDArray[Any], target: int | None = None, *, bounded: bool = False, normalised: bool = False
    ) -> int:
        """For (N,), (N, 2 to 4) or (N, 16) of float32, uint16 or uint32. `normalised` integers stand for fractions."""
        accessor = {"bufferView": self._array(rows, target)} | _layout(rows) | (_bounds(rows) if bounded else {})
        return self._add(accessor | {"normalized": True} if normalised else accessor)

    def displacements(self, changes: Displacements, count: int) -> int:
        """The accessor of a morph target of `count` vertices: sparse, unless most of them change."""
        if not len(changes.rows):
            if count not in self._zeros:  # Some players fail on an accessor with no data at all.
                zero = Displacements(np.zeros(1, np.int64), np.zeros((1, 3), np.float32))
                self._zeros[count] = self.displacements(zero, count)
            return self._zeros[count]
        if 2 * len(changes.rows) > count:
            values = np.zeros((count, 3), np.float32)
            values[changes.rows] = changes.values
            return self.accessor(values, VERTICES, bounded=True)
        rows = {"bufferView": self._array(changes.rows.astype(np.uint32)), "componentType": _COMPONENT_TYPES["uint32"]}
        sparse = {"count": len(changes.rows), "indices": rows, "values": {"bufferView": self._array(changes.values)}}
        bounds = _bounds(np.pad(changes.values, ((0, 1), (0, 0))))
        return self._add(_layout(changes.values) | bounds | {"count": count, "sparse": sparse})

    def _array(self, rows: NDArray[Any], target: int | None = None) -> int:
        return self.view(np.ascontiguousarray(rows, rows.dtype.newbyteorder("<")).data.cast("B"), target)

    def _add(self, accessor: Json) -> int:
        self._accessors.append(accessor)
        return len(self._accessors) - 1

    def file_with(self, document: Json) -> bytes:
        """The whole GLB. Both of its chunks fill whole 4-byte words."""
        storage = {"accessors": self._accessors, "bufferViews": self._views, "buffers": [{"byteLength": self._length}]}
        text = json.dumps(document | storage, separators=(",", ":"), allow_nan=False).encode()
        text += b" " * (-len(text) % 4)
        if (length := 28 + len(text) + self._length) > _MOST_BYTES:
            raise PartwiseError("is too large for a GLB, which holds 4 GB at most")
        header = struct.pack("<4sIII4s", b"glTF", 2, length, len(text), b"JSON")
        return b"".join([header, text, struct.pack("<I4s", self._length, b"BIN\0"), *self._chunks])


def _layout(rows: NDArray[Any]) -> Json:
    return {"componentType": _COMPONENT_TYPES[rows.dtype.name], "count": len(rows), "type": _TYPES[rows[0].size]}


def _bounds(rows: NDArray[Any]) -> Json:
    columns = rows.reshape(len(rows), -1).T
    return {"min": [float(column.min()) for column in columns], "max": [float(column.max()) for column in columns]}
