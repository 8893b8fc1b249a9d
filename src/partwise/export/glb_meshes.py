"""The buffer, materials and meshes of a GLB. Skinned and morphed vertices go back to the input's bind space."""

import json
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.export.colours import mark_as_part_colour, part_materials
from partwise.geometry.grouping import group_indices
from partwise.geometry.transforms import SkinnedVertices, select_displacements, skin_rest_pose, transform_vectors
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import dot
from partwise.io import appearance
from partwise.io.appearance import MaterialRequirements
from partwise.io.gltf_document import is_mirrored
from partwise.io.parsing import Json
from partwise.io.writing import CHECKSUM_PLACEHOLDER
from partwise.parts import Parts
from partwise.shape import Floats, Ints, Material, MorphDisplacements, Rig, RigBinding, Shape, Texture, remove_scale

_ARRAY_BUFFER, _ELEMENT_ARRAY_BUFFER, _POINTS_MODE = 34962, 34963, 0
_COMPONENT_TYPES = {"uint16": 5123, "uint32": 5125, "float32": 5126}
_ACCESSOR_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
_IMAGE_EXTENSIONS = {"image/webp": "EXT_texture_webp", "image/ktx2": "KHR_texture_basisu"}
_HEADER_BYTES, _MAX_GLB_BYTES = 28, 2**32 - 1
_CHECKSUM_ENTRY = f'"extras":{{"seal":"{CHECKSUM_PLACEHOLDER}"}},  '  # The spaces fill a 4-byte word.
# Colours take 16 bits in linear light, since 8 would lose the dark shades.
_SRGB_TO_LINEAR_16 = np.rint(appearance.srgb_to_linear(np.arange(256)) * 65535).astype(np.uint16)
_ALPHA_TO_16 = np.arange(256, dtype=np.uint16) * 257
_MAX_PIVOT_DISTANCE = 10_000  # in lengths of its part
_UNIT_LENGTH_TOLERANCE, _SAME_NORMAL_COSINE, _MIN_DETERMINANT = 1e-5, 0.999, 1e-9

_Attributes: TypeAlias = dict[str, NDArray[Any]]  # by glTF's names


def append(items: list[Json], item: Json) -> int:
    """Append to one of a document's lists. Returns the index by which glTF refers to the item."""
    items.append(item)
    return len(items) - 1


class BufferWriter:
    """Arrays and images, each in its own buffer view. None is copied until the file is put together."""

    def __init__(self) -> None:
        self._chunks: list[bytes | memoryview] = []
        self._length = 0
        self._views: list[Json] = []
        self._accessors: list[Json] = []
        # Some players fail on an accessor with no data at all.
        zero = MorphDisplacements(np.zeros(1, np.int64), np.zeros((1, 3), np.float32))
        self._zero_target = cache(lambda count: self.add_morph_target(zero, count))

    def add_view(self, data: bytes | memoryview, target: int | None = None) -> int:
        view = {"buffer": 0, "byteOffset": self._length, "byteLength": len(data)}
        self._chunks += [data, padding := bytes(-len(data) % 4)]
        self._length += len(data) + len(padding)
        return append(self._views, view | {"target": target} if target else view)

    def add_accessor(
        self, rows: NDArray[Any], target: int | None = None, *, bounded: bool = False, normalised: bool = False
    ) -> int:
        """Add (N,), (N, 2 to 4) or (N, 16) of float32, uint16 or uint32. `normalised` integers stand for fractions."""
        accessor = self._add_array(rows, target) | _accessor_fields(rows, bounded)
        return append(self._accessors, accessor | {"normalized": True} if normalised else accessor)

    def add_morph_target(self, changes: MorphDisplacements, count: int) -> int:
        """Add the accessor of a morph target of `count` vertices: sparse, unless over half of them change."""
        rows, values = changes
        if not len(rows):
            return self._zero_target(count)
        if 2 * len(rows) > count:
            dense = np.zeros((count, 3), np.float32)
            dense[rows] = values
            return self.add_accessor(dense, _ARRAY_BUFFER, bounded=True)
        indices = self._add_array(rows.astype(np.uint32)) | {"componentType": _COMPONENT_TYPES["uint32"]}
        sparse = {"count": len(rows), "indices": indices, "values": self._add_array(values)}
        fields = _accessor_fields(np.pad(values, ((0, 1), (0, 0))), bounded=True)  # The bounds include zero.
        return append(self._accessors, fields | {"count": count, "sparse": sparse})

    def to_glb(self, document: Json) -> bytes:
        """The whole file, with a checksum placeholder as the first key. Both chunks fill whole 4-byte words."""
        storage = {"accessors": self._accessors, "bufferViews": self._views, "buffers": [{"byteLength": self._length}]}
        text = json.dumps(document | storage, separators=(",", ":"), allow_nan=False).encode()
        text = b"{" + _CHECKSUM_ENTRY.encode() + text[1:]
        text += b" " * (-len(text) % 4)
        if (length := _HEADER_BYTES + len(text) + self._length) > _MAX_GLB_BYTES:
            raise PartwiseError("is too large for a GLB, which holds 4 GB at most")
        header = struct.pack("<4sIII4s", b"glTF", 2, length, len(text), b"JSON")
        return b"".join([header, text, struct.pack("<I4s", self._length, b"BIN\0"), *self._chunks])

    def _add_array(self, rows: NDArray[Any], target: int | None = None) -> Json:
        little_endian = np.ascontiguousarray(rows, rows.dtype.newbyteorder("<"))
        return {"bufferView": self.add_view(little_endian.data.cast("B"), target)}


def _accessor_fields(rows: NDArray[Any], bounded: bool) -> Json:
    columns = rows.reshape(len(rows), -1).T
    component = _COMPONENT_TYPES[rows.dtype.name]
    fields = {"componentType": component, "count": len(rows), "type": _ACCESSOR_TYPES[len(columns)]}
    if bounded:
        fields["min"], fields["max"] = ([float(bound(column)) for column in columns] for bound in (np.min, np.max))
    return fields


class MaterialWriter:
    """Writes each material, texture, sampler and image once, when it is first used."""

    def __init__(self, buffer: BufferWriter) -> None:
        self._buffer = buffer
        self._lists: dict[str, list[Json]] = defaultdict(list)
        self._extensions: set[str] = set()
        self.add = cache(self._add_material)
        self._texture, self._image = cache(self._add_texture), cache(self._add_image)
        self._sampler = cache(lambda text: append(self._lists["samplers"], json.loads(text)))

    def entries(self, other_extensions: Iterable[str]) -> Json:
        """What the materials add to the document. An image's extension is required, as it has no fallback."""
        used, required = {*self._extensions, *other_extensions}, self._extensions & {*_IMAGE_EXTENSIONS.values()}
        entries = {**self._lists, "extensionsUsed": sorted(used), "extensionsRequired": sorted(required)}
        return {key: value for key, value in entries.items() if value}

    def _add_material(self, material: Material) -> tuple[int, MaterialRequirements]:
        definition, textures = appearance.material_to_gltf(material)
        definition = appearance.remap_textures(definition, lambda index: self._texture(textures[index]))
        self._extensions |= appearance.material_extensions(definition)
        return append(self._lists["materials"], definition), appearance.material_requirements(json.dumps(definition))

    def _add_texture(self, texture: Texture) -> int | None:
        if (image := self._image(texture.image)) is None:
            return None
        entry: Json = {"source": image}
        if extension := _IMAGE_EXTENSIONS.get(self._lists["images"][image]["mimeType"]):
            entry = {"extensions": {extension: entry}}
            self._extensions.add(extension)
        if json.loads(texture.sampler):
            entry["sampler"] = self._sampler(texture.sampler)
        return append(self._lists["textures"], entry)

    def _add_image(self, data: bytes) -> int | None:
        if (image := appearance.to_gltf_image(data)) is None:
            return None
        return append(self._lists["images"], {"bufferView": self._buffer.add_view(image[0]), "mimeType": image[1]})


class _Primitive(NamedTuple):
    """A glTF primitive of N vertices, which has one index for all that a corner holds."""

    positions: Floats  # (N, 3) float64
    attributes: _Attributes  # all but the positions
    indices: Ints | None  # (3T,), or None for points
    rows: Ints  # (N,) a corner of the shape that each vertex stands for, or its point
    material: int | None = None
    targets: tuple[dict[str, MorphDisplacements], ...] = ()

    def rotate(self, rotation: Floats) -> Self:
        """Apply a (3, 3) matrix that acts on column vectors."""

        def directions(values: Floats) -> Floats:
            return np.hstack([values[:, :3] @ rotation.T, values[:, 3:]], dtype=np.float32)

        frame = {name: directions(self.attributes[name]) for name in ("NORMAL", "TANGENT") if name in self.attributes}
        targets = tuple(
            {name: MorphDisplacements(rows, directions(values)) for name, (rows, values) in target.items()}
            for target in self.targets
        )
        return self._replace(positions=self.positions @ rotation.T, attributes=self.attributes | frame, targets=targets)

    def write(self, buffer: BufferWriter) -> Json:
        with np.errstate(over="ignore"):
            positions = self.positions.astype(np.float32)
        if not np.isfinite(positions).all():
            raise PartwiseError("is too large for a GLB, whose coordinates are 32-bit numbers")
        attributes = {"POSITION": buffer.add_accessor(positions, _ARRAY_BUFFER, bounded=True)}
        for name, values in self.attributes.items():
            if is_colour := name == "COLOR_0":
                values = np.hstack([_SRGB_TO_LINEAR_16[values[:, :3]], _ALPHA_TO_16[values[:, 3:]]])
            attributes[name] = buffer.add_accessor(values, _ARRAY_BUFFER, normalised=is_colour)
        entry: Json = {"attributes": attributes}
        if self.indices is None:
            entry["mode"] = _POINTS_MODE
        else:
            entry["indices"] = buffer.add_accessor(self.indices, _ELEMENT_ARRAY_BUFFER)
        for target in self.targets:
            accessors = {name: buffer.add_morph_target(changes, len(positions)) for name, changes in target.items()}
            entry.setdefault("targets", []).append(accessors)
        return entry if self.material is None else entry | {"material": self.material}


class Mesh(NamedTuple):
    """Primitives that move together, as `binding` does. With none, they are in the world."""

    binding: RigBinding | None
    primitives: list[_Primitive]

    def origin(self, pivot: Floats | None = None) -> Floats:
        """(3,) the `pivot`, or the box centre if there is none, or one so far off that float32 would blur the mesh."""
        bounds = [[(column.min(), column.max()) for column in primitive.positions.T] for primitive in self.primitives]
        low, high = np.min(bounds, axis=(0, 2)), np.max(bounds, axis=(0, 2))
        centre, max_distance = low / 2 + high / 2, _MAX_PIVOT_DISTANCE * (high - low).max()
        return pivot if pivot is not None and np.abs(pivot - centre).max() <= max_distance else centre

    def write(self, buffer: BufferWriter, name: str, origin: Floats, rotation: Floats | None) -> Json:
        """Write it in the frame of a node at the (3,) `origin`, perhaps with a (3, 3) `rotation`."""
        entry: Json = {"name": name, "primitives": []}
        for primitive in self.primitives:
            local = primitive._replace(positions=primitive.positions - origin)
            entry["primitives"].append((local if rotation is None else local.rotate(rotation.T)).write(buffer))
        if self.binding and self.binding.targets:
            entry["weights"] = self.binding.weights.tolist()
            entry |= {"extras": {"targetNames": self.binding.target_names}} if self.binding.target_names else {}
        return entry


class PartMeshes(NamedTuple):
    part: int
    elements: Ints  # its faces or points
    meshes: list[Mesh]  # one, unless pieces of it move separately
    is_in_order: bool  # whether they keep the order of the faces


def part_meshes(shape: Shape, parts: Parts, materials: MaterialWriter, by_part: bool) -> Iterator[PartMeshes]:
    """The meshes of each part with something to draw, with a primitive for each binding and material."""
    shape, binding_of = _assign_bindings(shape)
    element: Ints
    rows: Ints
    if shape.is_cloud:
        element = rows = np.flatnonzero(shape.is_finite)
    else:
        rows, element = triangulate(shape)
    table, scratch = shape.materials, np.empty(len(shape.vertices), np.int32)
    if by_part:
        shape, table = replace(shape, colours=None), None
        defaults: list[Material | None] = [mark_as_part_colour(material) for material in part_materials(parts)]
    else:  # Faces with no material keep glTF's default if they came from glTF. That is metal, so others are matt.
        defaults = [None if shape.name.lower().endswith((".glb", ".gltf")) else Material("plain")] * len(parts.parts)

    def make_primitive(members: Ints, material: Material | None, binding: RigBinding | None) -> _Primitive:
        number, needs = materials.add(material) if material else (None, MaterialRequirements(0, False))
        chosen = rows.take(members, axis=0).ravel()
        primitive = _points(shape, chosen) if shape.is_cloud else _triangle_primitive(shape, chosen, needs, scratch)
        return (_to_bind_space(shape, primitive, binding) if binding else primitive)._replace(material=number)

    def group_by(members: Ints, of_element: Ints | None) -> dict[int, Ints]:
        """Groups by a label from -1 up, in the order of their first members."""
        if of_element is None:
            return {-1: members}
        label = of_element[element[members]]
        order = np.argsort(_narrow_dtype(label + 1), kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(label[order])) + 1)
        return {int(label[group[0]]): members[group] for group in sorted(groups, key=lambda group: group[0])}

    for index, members in enumerate(group_indices(_narrow_dtype(parts.part_of)[element], len(parts.parts))):
        if not len(members):
            continue
        meshes: dict[object, Mesh] = {}
        order = []
        for number, bound in group_by(members, binding_of).items():
            binding = shape.rig.bindings[number] if shape.rig and number >= 0 else None
            mesh = meshes.setdefault(shape.rig and binding and _binding_key(shape.rig, binding), Mesh(binding, []))
            for item, chosen in group_by(bound, table.of_face if table else None).items():
                material = table.items[item] if table and item >= 0 else defaults[index]
                mesh.primitives.append(make_primitive(chosen, material, binding))
                order.append(chosen)
        is_in_order = len(meshes) == 1 and np.array_equal(np.concatenate(order), members)
        yield PartMeshes(index, element[members], list(meshes.values()), is_in_order)


def _narrow_dtype(labels: Ints) -> Ints:
    """Cast to the smallest type that holds them, since NumPy radix-sorts numbers of up to 16 bits."""
    return labels.astype(np.min_scalar_type(labels.max()))


def _points(shape: Shape, points: Ints) -> _Primitive:
    attributes = _colour_attributes(shape, points)
    if shape.normals is not None and np.isfinite(normals := _unit_or_nan(shape.normals[points])).all():
        attributes["NORMAL"] = normals
    return _Primitive(shape.vertices[points].astype(np.float64, copy=False), attributes, None, points)


def _triangle_primitive(shape: Shape, corners: Ints, needs: MaterialRequirements, scratch: Ints) -> _Primitive:
    """An indexed glTF primitive from (3T,) of the shape's corners. `scratch` is a (V,) work array."""
    vertex = shape.corners[corners]
    attributes = _normal_attributes(shape, corners, needs) | _uv_attributes(shape, corners, needs)
    attributes |= _colour_attributes(shape, corners)
    # Vertices that `--cap` has welded may still move apart.
    sources = [] if shape.rig_vertices is None else [shape.rig_vertices[corners]]
    first = _first_equal_corners(vertex, [*attributes.values(), *sources], scratch)
    kept = np.flatnonzero(is_kept := first == np.arange(len(first), dtype=first.dtype))
    # The highest number of a type may not be an index, as it would restart a strip.
    numbers: Ints = np.cumsum(is_kept, dtype=np.uint16 if len(kept) < 2**16 else np.uint32)
    positions = shape.vertices.take(vertex[kept], axis=0).astype(np.float64, copy=False)
    attributes = {name: values.take(kept, axis=0) for name, values in attributes.items()}
    return _Primitive(positions, attributes, numbers[first] - 1, corners[kept])


def _first_equal_corners(vertex: Ints, attributes: Iterable[NDArray[Any]], scratch: Ints) -> Ints:
    """(C,) for each corner, the first with the same vertex and attributes, by vectorised hashing in linear time.

    Corners go into slots, at first by their vertex. Those that differ from the first in their slot are hashed again.
    """
    columns = [vertex, *(column for values in attributes for column in values.view(np.uint32).T)]
    pending = np.arange(len(vertex), dtype=scratch.dtype)
    scratch[vertex[::-1]] = pending[::-1]  # Of several writes to one slot, the last stays.
    result = first = scratch[vertex]
    rng = np.random.default_rng(0)
    while True:
        differs = np.zeros(len(pending), bool)
        for column in columns:
            differs |= column[pending] != column[first]
        if not len(pending := pending[differs]):
            return result
        slot = np.zeros(len(pending), np.uint64)
        for column in columns:
            slot += column[pending].astype(np.uint64) * rng.integers(2**64, dtype=np.uint64)
        slot = ((slot >> 32) * len(pending) >> 32).view(np.int64)
        table = np.empty_like(pending)
        table[slot[::-1]] = pending[::-1]
        result[pending] = first = table[slot]


def _normal_attributes(shape: Shape, corners: Ints, needs: MaterialRequirements) -> _Attributes:
    """Normals and tangents. With none glTF shades flat, so a triangle that alone lacks them gets its face normal."""
    if shape.corner_normals is None:
        return {}
    normals = _unit_or_nan(shape.corner_normals.take(corners, axis=0))
    if len(missing := np.flatnonzero(np.isnan(normals[:, 0]))) == len(normals):
        return {}
    flat = _unit_or_nan(area_vectors(shape.vertices[shape.corners[corners.reshape(-1, 3)[missing // 3]]]))
    normals[missing] = np.where(np.isnan(flat), (0, 1, 0), flat)
    if needs.tangents and shape.tangents is not None:
        return {"NORMAL": normals} | _tangent_attributes(shape.tangents.take(corners, axis=0))
    return {"NORMAL": normals}


def _tangent_attributes(given: Floats) -> _Attributes:
    """Unit tangents with their handedness, from (N, 4). If any is missing there are none, and viewers compute them."""
    tangents = np.hstack([_unit_or_nan(given[:, :3]), np.where(given[:, 3:] < 0, -1, 1)], dtype=np.float32)
    return {} if np.isnan(tangents).any() else {"TANGENT": tangents}


def _uv_attributes(shape: Shape, corners: Ints, needs: MaterialRequirements) -> _Attributes:
    """UV sets, with v down. Missing UVs go to the origin, as does a whole set that is missing before a needed one."""
    sets: _Attributes = {}
    for number in reversed(range(appearance.MAX_UV_SETS)):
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


def _colour_attributes(shape: Shape, rows: Ints) -> _Attributes:
    """8-bit sRGB vertex colours, unless all are white."""
    if shape.colours is None or ((colours := shape.colours.take(rows, axis=0)) == 255).all():
        return {}
    return {"COLOR_0": colours.astype(np.uint8, copy=False)}


def _unit_or_nan(vectors: Floats) -> Floats:
    """(N, 3) float32, and NaN where there is no direction. Those that are of unit length already do not change."""
    with np.errstate(all="ignore"):
        lengths = np.sqrt(np.einsum("nd,nd->n", vectors, vectors, dtype=np.float64))
        lengths[np.abs(lengths - 1) < _UNIT_LENGTH_TOLERANCE] = 1
        lengths[~np.isfinite(lengths) | (lengths == 0)] = np.nan
        return np.divide(vectors, lengths[:, None], out=np.empty(vectors.shape, np.float32))


def _assign_bindings(shape: Shape) -> tuple[Shape, Ints | None]:
    """The shape with one rig binding to a face, and the binding of each face or point, or -1 if it cannot move.

    A cap may span two bindings. A corner in another than its face's then follows the nearest vertex that is in it.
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
    if (differs := actual != (wanted := np.repeat(of_face, shape.face_sizes))).any():
        from partwise.geometry.points import knn_query  # here, so that only caps wait for SciPy

        to_rebind = group_indices(np.where(differs, wanted, -1), len(firsts))
        for corners, bound in zip(to_rebind, group_indices(actual, len(firsts)), strict=True):
            if len(corners):
                _, nearest = knn_query(shape.vertices[shape.corners[bound]], shape.vertices[shape.corners[corners]])
                sources[corners] = sources[bound[nearest]]
    return replace(shape, rig_vertices=sources[:, None].astype(np.float64)), of_face


def _binding_key(rig: Rig, binding: RigBinding) -> tuple[str, int]:
    """A key that is equal for the bindings that can be in one mesh."""
    if binding.targets:
        return "weights", binding.node
    return ("anchor", int(rig.anchors[binding.node])) if binding.skin is None else ("skin", binding.skin)


def _to_bind_space(shape: Shape, primitive: _Primitive, binding: RigBinding) -> _Primitive:
    """Replace world positions with the input's stored ones, which hold even where the rest pose has a scale of zero.

    A vertex that is not where its rig vertex is, as a cap's may not be, is moved by the difference.
    """
    assert shape.rig_vertices is not None
    rows = shape.rig_vertices[primitive.rows, 0].astype(np.int64) - binding.first_vertex
    stored, posed = {name: values[rows] for name, values in binding.attributes.items()}, skin_rest_pose(binding, rows)
    positions, expected = stored["POSITION"], posed.attributes["POSITION"]
    moved = ~np.isclose(primitive.positions, expected, rtol=1e-12, atol=1e-12).all(axis=1)
    offsets = (primitive.positions - expected)[moved]
    positions[moved] += transform_vectors(np.linalg.pinv(posed.matrices[moved]), offsets)

    attributes = {name: values for name, values in primitive.attributes.items() if name not in ("NORMAL", "TANGENT")}
    if "NORMAL" in stored and (normals := _bind_space_normals(stored["NORMAL"], primitive, posed)) is not None:
        attributes["NORMAL"] = normals
        if "TANGENT" in primitive.attributes and "TANGENT" in stored:
            attributes |= _tangent_attributes(stored["TANGENT"])
    for first in range(0, stored["JOINTS"].shape[1] if "JOINTS" in stored else 0, 4):
        attributes[f"JOINTS_{first // 4}"] = stored["JOINTS"][:, first : first + 4]
        attributes[f"WEIGHTS_{first // 4}"] = stored["WEIGHTS"][:, first : first + 4].astype(np.float32)
    kept = {"POSITION", *attributes}
    targets = tuple(
        {name: select_displacements(changes, rows) for name, changes in target.items() if name in kept}
        for target in binding.targets
    )
    if (indices := primitive.indices) is not None and is_mirrored(binding):
        indices = indices.reshape(-1, 3)[:, ::-1].ravel()
    return primitive._replace(positions=positions, attributes=attributes, indices=indices, targets=targets)


def _bind_space_normals(stored: Floats, primitive: _Primitive, posed: SkinnedVertices) -> Floats | None:
    """(N, 3) in bind space: as `stored`, unless they were generated or flipped since. None for flat shading."""
    with np.errstate(all="ignore"):
        is_invertible = np.abs(np.linalg.det(remove_scale(posed.matrices))) > _MIN_DETERMINANT
    normals = _unit_or_nan(stored)
    if (given := primitive.attributes.get("NORMAL")) is not None:
        is_same = dot(given, posed.attributes["NORMAL"]) > _SAME_NORMAL_COSINE
        is_new = is_invertible & ~is_same | np.isnan(normals[:, 0])
        normals[is_new] = _unit_or_nan(transform_vectors(posed.matrices[is_new].mT, given[is_new]))
    elif is_invertible.any():
        return None
    return normals if np.isfinite(normals).all() else None
