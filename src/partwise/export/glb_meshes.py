"""The binary half of a GLB, and the container round both halves."""

import json
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.export.colours import part_materials
from partwise.geometry.ragged import group_indices
from partwise.geometry.transforms import SkinnedVertices, select_displacements, skin_rest_pose, transform_vectors
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import dot
from partwise.io.appearance import (
    MAX_UV_SETS,
    MaterialRequirements,
    material_extensions,
    material_requirements,
    material_to_gltf,
    remap_textures,
    srgb_to_linear,
    to_gltf_image,
)
from partwise.io.gltf_rig import is_mirrored
from partwise.io.parsing import Json
from partwise.parts import Parts
from partwise.shape import (
    Bools,
    Floats,
    Ints,
    Material,
    MorphDisplacements,
    Rig,
    RigBinding,
    Shape,
    Texture,
    remove_scale,
)

_ARRAY_BUFFER, _ELEMENT_ARRAY_BUFFER = 34962, 34963
_COMPONENT_TYPES = {"uint16": 5123, "uint32": 5125, "float32": 5126}
_ACCESSOR_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
_MAX_GLB_BYTES = 2**32 - 1


class BufferWriter:
    """Arrays and images, each in a view of its own. None is copied until the file is put together."""

    def __init__(self) -> None:
        self._chunks: list[bytes | memoryview] = []
        self._length = 0
        self._views: list[Json] = []
        self._accessors: list[Json] = []
        self._zeros: dict[int, int] = {}

    def add_view(self, data: bytes | memoryview, target: int | None = None) -> int:
        where = {"buffer": 0, "byteOffset": self._length, "byteLength": len(data)}
        self._views.append(where | {"target": target} if target else where)
        self._chunks += [data, padding := bytes(-len(data) % 4)]
        self._length += len(data) + len(padding)
        return len(self._views) - 1

    def add_accessor(
        self, rows: NDArray[Any], target: int | None = None, *, bounded: bool = False, normalised: bool = False
    ) -> int:
        """For (N,), (N, 2 to 4) or (N, 16) of float32, uint16 or uint32. `normalised` integers stand for fractions."""
        accessor = (
            {"bufferView": self._array(rows, target)}
            | _accessor_layout(rows)
            | (_accessor_bounds(rows) if bounded else {})
        )
        return self._add(accessor | {"normalized": True} if normalised else accessor)

    def add_morph_target(self, changes: MorphDisplacements, count: int) -> int:
        """The accessor of a morph target of `count` vertices: sparse, unless most of them change."""
        if not len(changes.rows):
            if count not in self._zeros:  # Some players fail on an accessor with no data at all.
                zero = MorphDisplacements(np.zeros(1, np.int64), np.zeros((1, 3), np.float32))
                self._zeros[count] = self.add_morph_target(zero, count)
            return self._zeros[count]
        if 2 * len(changes.rows) > count:
            values = np.zeros((count, 3), np.float32)
            values[changes.rows] = changes.values
            return self.add_accessor(values, _ARRAY_BUFFER, bounded=True)
        rows = {"bufferView": self._array(changes.rows.astype(np.uint32)), "componentType": _COMPONENT_TYPES["uint32"]}
        sparse = {"count": len(changes.rows), "indices": rows, "values": {"bufferView": self._array(changes.values)}}
        bounds = _accessor_bounds(np.pad(changes.values, ((0, 1), (0, 0))))
        return self._add(_accessor_layout(changes.values) | bounds | {"count": count, "sparse": sparse})

    def _array(self, rows: NDArray[Any], target: int | None = None) -> int:
        return self.add_view(np.ascontiguousarray(rows, rows.dtype.newbyteorder("<")).data.cast("B"), target)

    def _add(self, accessor: Json) -> int:
        self._accessors.append(accessor)
        return len(self._accessors) - 1

    def to_glb(self, document: Json) -> bytes:
        """The whole GLB. Both of its chunks fill whole 4-byte words."""
        storage = {"accessors": self._accessors, "bufferViews": self._views, "buffers": [{"byteLength": self._length}]}
        text = json.dumps(document | storage, separators=(",", ":"), allow_nan=False).encode()
        text += b" " * (-len(text) % 4)
        if (length := 28 + len(text) + self._length) > _MAX_GLB_BYTES:
            raise PartwiseError("is too large for a GLB, which holds 4 GB at most")
        header = struct.pack("<4sIII4s", b"glTF", 2, length, len(text), b"JSON")
        return b"".join([header, text, struct.pack("<I4s", self._length, b"BIN\0"), *self._chunks])


def _accessor_layout(rows: NDArray[Any]) -> Json:
    return {
        "componentType": _COMPONENT_TYPES[rows.dtype.name],
        "count": len(rows),
        "type": _ACCESSOR_TYPES[rows[0].size],
    }


def _accessor_bounds(rows: NDArray[Any]) -> Json:
    columns = rows.reshape(len(rows), -1).T
    return {"min": [float(column.min()) for column in columns], "max": [float(column.max()) for column in columns]}


# MERGED: The materials of a GLB: the shape's own, or a colour for each part.
_IMAGE_EXTENSIONS = {"image/webp": "EXT_texture_webp", "image/ktx2": "KHR_texture_basisu"}


class MaterialWriter:
    """Writes each material, texture, sampler and image once, when it is first used."""

    def __init__(self, buffer: BufferWriter) -> None:
        self._buffer = buffer
        self._lists: dict[str, list[Json]] = {}
        self._used: set[str] = set()
        self.add = cache(self._add_material)
        self._texture = cache(self._add_texture)
        self._sampler = cache(lambda text: self._append("samplers", json.loads(text)))
        self._image = cache(self._add_image)

    def entries(self, other_extensions: Iterable[str]) -> Json:
        """What they add to the document. An image in an extension's format has no stand-in, so that is required."""
        required = self._used & {*_IMAGE_EXTENSIONS.values()}
        extensions = {
            "extensionsUsed": sorted({*self._used, *other_extensions}),
            "extensionsRequired": sorted(required),
        }
        return {key: value for key, value in (self._lists | extensions).items() if value}

    def _add_material(self, material: Material) -> tuple[int, MaterialRequirements]:
        definition, maps = material_to_gltf(material)
        definition = remap_textures(definition, lambda index: self._texture(maps[index]))
        self._used |= material_extensions(definition)
        return self._append("materials", definition), material_requirements(json.dumps(definition))

    def _add_texture(self, texture: Texture) -> int | None:
        if (image := self._image(texture.image)) is None:
            return None
        entry: Json = {"source": image}
        if extension := _IMAGE_EXTENSIONS.get(self._lists["images"][image]["mimeType"]):
            entry = {"extensions": {extension: entry}}
            self._used.add(extension)
        if json.loads(texture.sampler):
            entry["sampler"] = self._sampler(texture.sampler)
        return self._append("textures", entry)

    def _add_image(self, data: bytes) -> int | None:
        if (held := to_gltf_image(data)) is None:
            return None
        return self._append("images", {"bufferView": self._buffer.add_view(held[0]), "mimeType": held[1]})

    def _append(self, kind: str, entry: Json) -> int:
        self._lists.setdefault(kind, []).append(entry)
        return len(self._lists[kind]) - 1


# MERGED: The vertices of a glTF primitive, which has one index for all that a corner holds.

_BYTE_VALUES = np.arange(256)
_SRGB_TO_LINEAR_16, _ALPHA_TO_16 = (
    np.rint(own * 65535).astype(np.uint16) for own in (srgb_to_linear(_BYTE_VALUES), _BYTE_VALUES / 255)
)


class _VertexData(NamedTuple):
    """(N, 3) float64 `positions`, the other attributes by glTF's names, and (3T,) `indices`, or None for points.

    `rows` is (N,): a corner of the shape that each stands for, or its point. `targets` are its morph targets.
    """

    positions: Floats
    attributes: dict[str, NDArray[Any]]
    indices: Ints | None
    rows: Ints
    targets: tuple[dict[str, MorphDisplacements], ...] = ()

    def rotated(self, rotation: Floats) -> Self:
        """By a (3, 3) matrix that acts on column vectors."""

        def directions(values: Floats) -> Floats:
            return np.hstack([values[:, :3] @ rotation.T, values[:, 3:]], dtype=np.float32)

        rotated = {name: directions(self.attributes[name]) for name in ("NORMAL", "TANGENT") if name in self.attributes}
        targets = tuple(
            {name: MorphDisplacements(rows, directions(values)) for name, (rows, values) in target.items()}
            for target in self.targets
        )
        return self._replace(
            positions=self.positions @ rotation.T, attributes=self.attributes | rotated, targets=targets
        )


def _point_vertices(shape: Shape, points: Ints, coloured: bool) -> _VertexData:
    attributes = _colour_attributes(shape, points) if coloured else {}
    if shape.normals is not None and np.isfinite(normals := _unit_or_nan(shape.normals[points])).all():
        attributes["NORMAL"] = normals
    return _VertexData(
        shape.vertices[points].astype(np.float64, copy=False), _linearise_colours(attributes), None, points
    )


def _triangle_vertices(
    shape: Shape, corners: Ints, needs: MaterialRequirements, coloured: bool, scratch: Ints
) -> _VertexData:
    """For (3T,) indices into the shape's corners. `scratch` has room for a number for each of the shape's vertices."""
    vertex = shape.corners[corners]
    attributes = _normal_attributes(shape, corners, needs) | _uv_attributes(shape, corners, needs)
    attributes |= _colour_attributes(shape, corners) if coloured else {}
    # Vertices that `--cap` has welded may still move apart.
    sources = [] if shape.rig_vertices is None else [shape.rig_vertices[corners]]
    leader = _deduplicate_corners(vertex, [*attributes.values(), *sources], scratch)
    is_kept = leader == np.arange(len(leader), dtype=leader.dtype)
    kept = np.flatnonzero(is_kept)
    # The highest number of a type may not be an index, as it would restart a strip.
    numbers: Ints = np.cumsum(is_kept, dtype=np.uint16 if len(kept) < 2**16 else np.uint32)
    return _VertexData(
        positions=shape.vertices.take(vertex[kept], axis=0).astype(np.float64, copy=False),
        attributes=_linearise_colours({name: values.take(kept, axis=0) for name, values in attributes.items()}),
        indices=numbers[leader] - 1,
        rows=corners[kept],
    )


def _deduplicate_corners(vertex: Ints, attributes: Iterable[NDArray[Any]], scratch: Ints) -> Ints:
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


def _normal_attributes(shape: Shape, corners: Ints, needs: MaterialRequirements) -> dict[str, NDArray[Any]]:
    """With no normals, glTF shades flat. So a triangle that lacks them among others that have them gets its own."""
    if shape.corner_normals is None:
        return {}
    normals = _unit_or_nan(shape.corner_normals.take(corners, axis=0))
    if (is_missing := np.isnan(normals[:, 0])).all():
        return {}
    missing = np.flatnonzero(is_missing)
    triangles = shape.vertices[shape.corners[corners.reshape(-1, 3)[missing // 3]]]
    flat = _unit_or_nan(area_vectors(triangles))
    normals[missing] = np.where(np.isnan(flat), (0, 1, 0), flat)
    if needs.tangents and shape.tangents is not None:
        given = shape.tangents.take(corners, axis=0)
        tangents = np.hstack([_unit_or_nan(given[:, :3]), np.where(given[:, 3:] < 0, -1, 1)], dtype=np.float32)
        if not np.isnan(tangents).any():  # Otherwise the viewer makes its own.
            return {"NORMAL": normals, "TANGENT": tangents}
    return {"NORMAL": normals}


def _unit_or_nan(vectors: Floats) -> Floats:
    """(N, 3) float32, and NaN where there is no direction. Those that are of unit length already do not change."""
    with np.errstate(all="ignore"):
        lengths = np.sqrt(np.einsum("nd,nd->n", vectors, vectors, dtype=np.float64))
        lengths[np.abs(lengths - 1) < 1e-5] = 1
        lengths[~np.isfinite(lengths) | (lengths == 0)] = np.nan
        return np.divide(vectors, lengths[:, None], out=np.empty(vectors.shape, np.float32))


def _uv_attributes(shape: Shape, corners: Ints, needs: MaterialRequirements) -> dict[str, NDArray[Any]]:
    """With v pointing down. Gaps go to the origin, and so does a whole set that is lacking before a needed one."""
    sets: dict[str, NDArray[Any]] = {}
    for number in reversed(range(MAX_UV_SETS)):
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


def _colour_attributes(shape: Shape, rows: Ints) -> dict[str, NDArray[Any]]:
    if shape.colours is None or ((colours := shape.colours.take(rows, axis=0)) == 255).all():
        return {}
    return {"COLOR_0": colours.astype(np.uint8, copy=False)}


def _linearise_colours(attributes: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """In 16 bits, since 8 would lose the dark shades."""
    if (colours := attributes.get("COLOR_0")) is None:
        return attributes
    return attributes | {"COLOR_0": np.hstack([_SRGB_TO_LINEAR_16[colours[:, :3]], _ALPHA_TO_16[colours[:, 3:]]])}


# MERGED: The vertices of a GLB's parts back in the input's bind space, with their joints, weights and morph targets.


def _assign_bindings(shape: Shape) -> tuple[Shape, Ints | None]:
    """The shape with one binding to a face, and the binding of each face or point, or -1 if it cannot move.

    A cap may span two bindings. A corner of another than its face's then follows the nearest vertex that fits.
    """
    if not shape.rig or shape.rig_vertices is None:
        return shape, None
    sources = shape.rig_vertices[:, 0].astype(np.int64)
    firsts = np.array([binding.first_vertex for binding in shape.rig.bindings])
    ends = firsts + [len(binding.attributes["POSITION"]) for binding in shape.rig.bindings]

    found = np.searchsorted(firsts, sources, side="right") - 1
    actual = np.where(sources < ends[found], found, -1)
    if shape.is_cloud:
        return shape, actual
    of_face = actual[shape.face_starts[:-1]]
    if (is_stray := actual != (wanted := np.repeat(of_face, shape.face_sizes))).any():
        from partwise.geometry.points import knn_query  # here, so that only caps wait for SciPy

        strays = group_indices(np.where(is_stray, wanted, -1), len(firsts))
        for corners, among in zip(strays, group_indices(actual, len(firsts)), strict=True):
            if len(corners):
                _, closest = knn_query(shape.vertices[shape.corners[among]], shape.vertices[shape.corners[corners]])
                sources[corners] = sources[among[closest]]
    return replace(shape, rig_vertices=sources[:, None].astype(np.float64)), of_face


def _to_bind_space(shape: Shape, vertices: _VertexData, binding: RigBinding) -> _VertexData:
    """From the world. They are the input's own numbers, which hold even where the rest pose has a scale of zero.

    One that is not where its rig vertex is, as a cap's may not be, is moved by the difference.
    """
    assert shape.rig_vertices is not None
    rows = shape.rig_vertices[vertices.rows, 0].astype(np.int64) - binding.first_vertex
    stored, posed = {name: values[rows] for name, values in binding.attributes.items()}, skin_rest_pose(binding, rows)
    positions, expected = stored["POSITION"], posed.attributes["POSITION"]
    is_off = ~np.isclose(vertices.positions, expected, rtol=1e-12, atol=1e-12).all(axis=1)
    positions[is_off] += transform_vectors(
        np.linalg.pinv(posed.matrices[is_off]), (vertices.positions - expected)[is_off]
    )

    attributes = {name: values for name, values in vertices.attributes.items() if name not in ("NORMAL", "TANGENT")}
    if "NORMAL" in stored and (normals := _bind_space_normals(stored["NORMAL"], vertices, posed)) is not None:
        attributes["NORMAL"] = normals
        if "TANGENT" in vertices.attributes and "TANGENT" in stored:
            tangents = np.hstack(
                [_unit_or_nan(stored["TANGENT"][:, :3]), np.where(stored["TANGENT"][:, 3:] < 0, -1, 1)]
            )
            attributes |= {"TANGENT": tangents.astype(np.float32)} if np.isfinite(tangents).all() else {}
    if "JOINTS" in stored:
        for number in range(stored["JOINTS"].shape[1] // 4):
            columns = slice(4 * number, 4 * number + 4)
            attributes[f"JOINTS_{number}"] = stored["JOINTS"][:, columns]
            attributes[f"WEIGHTS_{number}"] = stored["WEIGHTS"][:, columns].astype(np.float32)
    targets = tuple(
        {
            name: select_displacements(changes, rows)
            for name, changes in target.items()
            if name in {"POSITION", *attributes}
        }
        for target in binding.targets
    )
    indices = vertices.indices
    if indices is not None and is_mirrored(binding):
        indices = indices.reshape(-1, 3)[:, ::-1].ravel()
    return _VertexData(positions, attributes, indices, vertices.rows, targets)


def _bind_space_normals(stored: Floats, vertices: _VertexData, posed: SkinnedVertices) -> Floats | None:
    """(N, 3) in bind space: as `stored`, unless they were made up or flipped since. None for flat shading."""
    normals, is_invertible = _unit_or_nan(stored), _are_invertible(posed.matrices)
    if (given := vertices.attributes.get("NORMAL")) is not None:
        is_new = is_invertible & ~(dot(given, posed.attributes["NORMAL"]) > 0.999) | np.isnan(normals[:, 0])
        normals[is_new] = _unit_or_nan(transform_vectors(posed.matrices[is_new].mT, given[is_new]))
    elif is_invertible.any():
        return None
    return normals if np.isfinite(normals).all() else None


def _are_invertible(matrices: Floats) -> Bools:
    with np.errstate(all="ignore"):
        return np.abs(np.linalg.det(remove_scale(matrices))) > 1e-9


# MERGED: The meshes of a GLB: one for each part, or one for each piece of a part whose pieces do not move as one.

_POINTS_MODE = 0
_MAX_PIVOT_DISTANCE = 10_000
"""In lengths of its part."""


class PrimitiveGroup(NamedTuple):
    """Primitives, each with its material's index, that move as `binding` does. With none they are in the world."""

    binding: RigBinding | None
    primitives: list[tuple[_VertexData, int | None]]


class PartGeometry(NamedTuple):
    """A part's index, its faces or points, its pieces, and whether those keep the order of the faces."""

    part: int
    elements: Ints
    pieces: list[PrimitiveGroup]
    is_in_order: bool


def part_geometries(shape: Shape, parts: Parts, materials: MaterialWriter, by_part: bool) -> Iterator[PartGeometry]:
    """Of each part with something to draw."""
    shape, binding_of = _assign_bindings(shape)
    element: Ints
    rows: Ints
    if shape.is_cloud:
        element = rows = np.flatnonzero(shape.is_finite)
    else:
        rows, element = triangulate(shape)
    table, swatches = None if by_part else shape.materials, part_materials(parts) if by_part else None
    # Faces with no material looked like glTF's default one if they came from glTF. That is metal, so others are matt.
    bare = None if shape.name.lower().endswith((".glb", ".gltf")) else Material("plain")
    scratch = np.empty(len(shape.vertices), np.int32)

    def primitive(
        chosen: Ints, material: Material | None, binding: RigBinding | None
    ) -> tuple[_VertexData, int | None]:
        number, needs = materials.add(material) if material else (None, MaterialRequirements(0, False))
        if shape.is_cloud:
            vertices = _point_vertices(shape, rows[chosen], not by_part)
        else:
            vertices = _triangle_vertices(shape, rows.take(chosen, axis=0).ravel(), needs, not by_part, scratch)
        return _to_bind_space(shape, vertices, binding) if binding else vertices, number

    def grouped(members: Ints, of_element: Ints | None) -> dict[int, Ints]:
        return {-1: members} if of_element is None else _group_by_label(members, of_element[element[members]])

    for index, members in enumerate(group_indices(_narrow_dtype(parts.part_of)[element], len(parts.parts))):
        if not len(members):
            continue
        pieces: dict[object, PrimitiveGroup] = {}
        order = []
        for number, bound in grouped(members, binding_of).items():
            binding = shape.rig.bindings[number] if shape.rig and number >= 0 else None
            piece = pieces.setdefault(
                shape.rig and binding and _binding_key(shape.rig, binding), PrimitiveGroup(binding, [])
            )
            for own, chosen in grouped(bound, table.of_face if table else None).items():
                material = swatches[index] if swatches else table.items[own] if table and own >= 0 else bare
                piece.primitives.append(primitive(chosen, material, binding))
                order.append(chosen)
        is_in_order = len(pieces) == 1 and np.array_equal(np.concatenate(order), members)
        yield PartGeometry(index, element[members], list(pieces.values()), is_in_order)


def node_origin(piece: PrimitiveGroup, pivot: Floats | None = None) -> Floats:
    """(3,) the `pivot`, or the middle of its box if there is none, or one so far off that float32 would blur it."""
    columns = [[(column.min(), column.max()) for column in vertices.positions.T] for vertices, _ in piece.primitives]
    lowest, highest = np.min(columns, axis=(0, 2)), np.max(columns, axis=(0, 2))
    centre = lowest / 2 + highest / 2
    is_near = pivot is not None and np.abs(pivot - centre).max() <= _MAX_PIVOT_DISTANCE * (highest - lowest).max()
    return pivot if pivot is not None and is_near else centre


def write_gltf_mesh(
    buffer: BufferWriter, name: str, piece: PrimitiveGroup, origin: Floats, rotation: Floats | None = None
) -> Json:
    """In the frame of a node at the (3,) `origin`, perhaps with a (3, 3) `rotation`."""
    primitives = []
    for vertices, material in piece.primitives:
        local = vertices._replace(positions=vertices.positions - origin)
        primitives.append(_write_primitive(buffer, local if rotation is None else local.rotated(rotation.T), material))
    mesh: Json = {"name": name, "primitives": primitives}
    if (binding := piece.binding) and binding.targets:
        mesh["weights"] = binding.weights.tolist()
        mesh |= {"extras": {"targetNames": binding.target_names}} if binding.target_names else {}
    return mesh


def _binding_key(rig: Rig, binding: RigBinding) -> tuple[str, int]:
    """Equal for the bindings that can share one mesh."""
    if binding.targets:
        return "weights", binding.node
    return ("anchor", int(rig.anchors[binding.node])) if binding.skin is None else ("skin", binding.skin)


def _group_by_label(members: Ints, label: Ints) -> dict[int, Ints]:
    """Ascending `members` by their labels, from -1 up. The groups come in the order of their first."""
    order = np.argsort(_narrow_dtype(label + 1), kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(label[order])) + 1)
    return {int(label[group[0]]): members[group] for group in sorted(groups, key=lambda group: group[0])}


def _narrow_dtype(labels: Ints) -> Ints:
    """In the smallest type that holds them. NumPy sorts numbers of up to 16 bits in linear time."""
    return labels.astype(np.min_scalar_type(labels.max()))


def _write_primitive(buffer: BufferWriter, vertices: _VertexData, material: int | None) -> Json:
    with np.errstate(over="ignore"):
        positions = vertices.positions.astype(np.float32)
    if not np.isfinite(positions).all():
        raise PartwiseError("is too large for a GLB, whose coordinates are 32-bit numbers")
    attributes = {"POSITION": buffer.add_accessor(positions, _ARRAY_BUFFER, bounded=True)}
    for name, values in vertices.attributes.items():
        attributes[name] = buffer.add_accessor(values, _ARRAY_BUFFER, normalised=name == "COLOR_0")
    primitive: Json = {"attributes": attributes}
    primitive |= (
        {"mode": _POINTS_MODE}
        if vertices.indices is None
        else {"indices": buffer.add_accessor(vertices.indices, _ELEMENT_ARRAY_BUFFER)}
    )
    if vertices.targets:
        primitive["targets"] = [
            {name: buffer.add_morph_target(changes, len(positions)) for name, changes in target.items()}
            for target in vertices.targets
        ]
    return primitive if material is None else primitive | {"material": material}
