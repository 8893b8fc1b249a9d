"""The vertices of a glTF primitive, which has one index for all that a corner holds."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from partwise.files.gltf_materials import MOST_UV_SETS, Needs
from partwise.files.srgb import to_linear
from partwise.geometry.triangles import area_vectors
from partwise.shape import Displacements, Floats, Ints, Shape

_LEVELS = np.arange(256)
_LINEAR, _OPACITY = (np.rint(own * 65535).astype(np.uint16) for own in (to_linear(_LEVELS), _LEVELS / 255))


class Vertices(NamedTuple):
    """(N, 3) float64 `positions`, the other attributes by glTF's names, and (3T,) `indices`, or None for points.

    `rows` is (N,): a corner of the shape that each stands for, or its point. `targets` are its morph targets.
    """

    positions: Floats
    attributes: dict[str, NDArray[Any]]
    indices: Ints | None
    rows: Ints
    targets: tuple[dict[str, Displacements], ...] = ()

    def rotated(self, rotation: Floats) -> Self:
        """By a (3, 3) matrix that acts on column vectors."""

        def directions(values: Floats) -> Floats:
            return np.hstack([values[:, :3] @ rotation.T, values[:, 3:]], dtype=np.float32)

        rotated = {name: directions(self.attributes[name]) for name in ("NORMAL", "TANGENT") if name in self.attributes}
        targets = tuple(
            {name: Displacements(rows, directions(values)) for name, (rows, values) in target.items()}
            for target in self.targets
        )
        return self._replace(
            positions=self.positions @ rotation.T, attributes=self.attributes | rotated, targets=targets
        )


def of_points(shape: Shape, points: Ints, coloured: bool) -> Vertices:
    attributes = _colours(shape, points) if coloured else {}
    if shape.normals is not None and np.isfinite(normals := unit_or_nan(shape.normals[points])).all():
        attributes["NORMAL"] = normals
    return Vertices(shape.vertices[points].astype(np.float64, copy=False), _in_linear_light(attributes), None, points)


def of_triangles(shape: Shape, corners: Ints, needs: Needs, coloured: bool, scratch: Ints) -> Vertices:
    """For (3T,) indices into the shape's corners. `scratch` has room for a number for each of the shape's vertices."""
    vertex = shape.corners[corners]
    attributes = _directions(shape, corners, needs) | _uvs(shape, corners, needs)
    attributes |= _colours(shape, corners) if coloured else {}
    # Vertices that `--cap` has welded may still move apart.
    sources = [] if shape.rig_vertices is None else [shape.rig_vertices[corners]]
    leader = _first_alike(vertex, [*attributes.values(), *sources], scratch)
    is_kept = leader == np.arange(len(leader), dtype=leader.dtype)
    kept = np.flatnonzero(is_kept)
    # The highest number of a type may not be an index, as it would restart a strip.
    numbers: Ints = np.cumsum(is_kept, dtype=np.uint16 if len(kept) < 2**16 else np.uint32)
    return Vertices(
        positions=shape.vertices.take(vertex[kept], axis=0).astype(np.float64, copy=False),
        attributes=_in_linear_light({name: values.take(kept, axis=0) for name, values in attributes.items()}),
        indices=numbers[leader] - 1,
        rows=corners[kept],
    )


def _first_alike(vertex: Ints, attributes: Iterable[NDArray[Any]], scratch: Ints) -> Ints:
    """(C,) for each corner, the first with the same vertex and attributes. It takes linear time, as nothing is sorted.

    Corners go into slots, at first by their vertex. Those that differ from the first in their slot try again by a hash.
    """
    columns = [vertex, *(column for values in attributes for column in values.view(np.uint32).T)]
    pending = np.arange(len(vertex), dtype=scratch.dtype)
    scratch[vertex[::-1]] = pending[::-1]  # Of several numbers for one place, the last stays.
    leader = first = scratch[vertex]
    rng = np.random.default_rng(0)
    while True:
        differs = np.zeros(len(pending), bool)
        for column in columns:
            differs |= column[pending] != column[first]
        if not len(pending := pending[differs]):
            return leader
        slot = np.zeros(len(pending), np.uint64)
        for column in columns:
            slot += column[pending].astype(np.uint64) * rng.integers(2**64, dtype=np.uint64)
        slot = ((slot >> 32) * len(pending) >> 32).view(np.int64)
        table = np.empty_like(pending)
        table[slot[::-1]] = pending[::-1]
        leader[pending] = first = table[slot]


def _directions(shape: Shape, corners: Ints, needs: Needs) -> dict[str, NDArray[Any]]:
    """With no normals, glTF shades flat. So a triangle that lacks them among others that have them gets its own."""
    if shape.corner_normals is None:
        return {}
    normals = unit_or_nan(shape.corner_normals.take(corners, axis=0))
    if (is_missing := np.isnan(normals[:, 0])).all():
        return {}
    missing = np.flatnonzero(is_missing)
    triangles = shape.vertices[shape.corners[corners.reshape(-1, 3)[missing // 3]]]
    flat = unit_or_nan(area_vectors(triangles))
    normals[missing] = np.where(np.isnan(flat), (0, 1, 0), flat)
    if needs.tangents and shape.tangents is not None:
        given = shape.tangents.take(corners, axis=0)
        tangents = np.hstack([unit_or_nan(given[:, :3]), np.where(given[:, 3:] < 0, -1, 1)], dtype=np.float32)
        if not np.isnan(tangents).any():  # Otherwise the viewer makes its own.
            return {"NORMAL": normals, "TANGENT": tangents}
    return {"NORMAL": normals}


def unit_or_nan(vectors: Floats) -> Floats:
    """(N, 3) float32, and NaN where there is no direction. Those that are of unit length already do not change."""
    with np.errstate(all="ignore"):
        lengths = np.sqrt(np.einsum("nd,nd->n", vectors, vectors, dtype=np.float64))
        lengths[np.abs(lengths - 1) < 1e-5] = 1
        lengths[~np.isfinite(lengths) | (lengths == 0)] = np.nan
        return np.divide(vectors, lengths[:, None], out=np.empty(vectors.shape, np.float32))


def _uvs(shape: Shape, corners: Ints, needs: Needs) -> dict[str, NDArray[Any]]:
    """With v pointing down. Gaps go to the origin, and so does a whole set that is lacking before a needed one."""
    sets: dict[str, NDArray[Any]] = {}
    for number in reversed(range(MOST_UV_SETS)):
        given, is_needed = shape.uv_set(number), bool(sets) or number < needs.uv_sets
        if given is None and not is_needed:
            continue
        uvs = np.full((len(corners), 2), np.nan, np.float32)
        if given is not None:
            with np.errstate(over="ignore"):
                uvs[:, 0], uvs[:, 1] = given[:, 0][corners], 1 - given[:, 1][corners]
        if (is_known := np.isfinite(uvs)).any() or is_needed:
            np.copyto(uvs, (0.0, 1.0), where=~is_known)
            sets[f"TEXCOORD_{number}"] = uvs
    return dict(reversed(sets.items()))


def _colours(shape: Shape, rows: Ints) -> dict[str, NDArray[Any]]:
    if shape.colours is None or ((colours := shape.colours.take(rows, axis=0)) == 255).all():
        return {}
    return {"COLOR_0": colours.astype(np.uint8, copy=False)}


def _in_linear_light(attributes: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """In 16 bits, since 8 would lose the dark shades."""
    if (colours := attributes.get("COLOR_0")) is None:
        return attributes
    return attributes | {"COLOR_0": np.hstack([_LINEAR[colours[:, :3]], _OPACITY[colours[:, 3:]]])}
