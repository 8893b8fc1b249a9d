"""Binary PLY in the input's own frame and order, with a part and a colour for each point or face."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.export.colours import part_colours
from partwise.files.ply import WRITTEN_BY
from partwise.geometry.ragged import spans, starts_of
from partwise.parts import Parts
from partwise.shape import Floats, Shape
from partwise.version import __version__

_PART_PROPERTIES = ["property int part", "property uchar red", "property uchar green", "property uchar blue"]


def encode_ply(shape: Shape, parts: Parts) -> bytes:
    """Every vertex, point and polygon keeps its place, so the parts file's `part_of` holds for this file too."""
    header = ["ply", "format binary_little_endian 1.0", f"comment {WRITTEN_BY} {__version__}"]
    header.append(f"element vertex {len(shape.vertices)}")
    columns = []
    for prefix, vectors in (("", shape.vertices), ("n", shape.normals)):
        if vectors is not None:
            kind, narrowed = _narrowest(vectors)
            header += [f"property {kind} {prefix}{axis}" for axis in "xyz"]
            columns.append(_as_bytes(narrowed))

    ids = np.arange(len(parts.parts), dtype="<i4")
    tags = np.hstack([_as_bytes(ids), np.array(part_colours(parts), np.uint8)])[parts.part_of]
    if shape.is_cloud:
        body = [np.hstack([*columns, tags])]
    else:
        kind, code = ("uchar", "u1") if shape.face_sizes.max() < 256 else ("int", "<i4")
        header += [f"element face {shape.face_count}", f"property list {kind} int vertex_indices"]
        body = [*columns, _face_rows(shape, _as_bytes(shape.face_sizes.astype(code)), tags)]
    text = "\n".join([*header, *_PART_PROPERTIES, "end_header\n"])
    return b"".join([text.encode(), *(block.tobytes() for block in body)])


def _narrowest(vectors: Floats) -> tuple[str, Floats]:
    """PLY's name for the smallest type that holds (N, 3) numbers exactly, and the numbers in it."""
    with np.errstate(over="ignore"):
        single = vectors.astype("<f4")
    return ("float", single) if np.array_equal(single, vectors, equal_nan=True) else ("double", vectors.astype("<f8"))


def _as_bytes(rows: NDArray[Any]) -> NDArray[np.uint8]:
    """(N, ...) to (N, the bytes in a row)."""
    return np.ascontiguousarray(rows).view(np.uint8).reshape(len(rows), -1)


def _face_rows(shape: Shape, counts: NDArray[np.uint8], tags: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Each face's count, corners and tag, end to end. `counts` and `tags` are (F, bytes)."""
    starts = starts_of(counts.shape[1] + 4 * shape.face_sizes + tags.shape[1])
    rows = np.empty(starts[-1], np.uint8)
    rows[starts[:-1, None] + np.arange(counts.shape[1])] = counts
    corner_starts = spans(starts[:-1] + counts.shape[1], shape.face_sizes, 4)
    rows[corner_starts[:, None] + np.arange(4)] = _as_bytes(shape.corners.astype("<i4"))
    rows[starts[1:, None] + np.arange(-tags.shape[1], 0)] = tags
    return rows
