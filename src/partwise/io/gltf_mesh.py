"""A glTF's materials, with their samplers and images. An image that is missing or damaged is no error."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from io import BytesIO
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.ragged import sizes_to_starts
from partwise.geometry.vectors import unit
from partwise.io.appearance import (
    MAX_UV_SETS,
    MaterialRequirements,
    is_image,
    linear_to_srgb,
    material_from_gltf,
    material_requirements,
)
from partwise.io.gltf_document import GltfDocument, decode_data_uri
from partwise.io.parsing import Json, as_indices
from partwise.io.point_fields import Fields, add_field, is_splat, splat_colours
from partwise.io.scene_graph import concatenate_shapes
from partwise.io.side_files import find_image, read_image
from partwise.shape import Element, FaceTable, Floats, Ints, Material, MorphDisplacements, Shape, Texture

_WRAP_MODES = 33071, 33648, 10497
_SAMPLER_VALUES = {
    "magFilter": (9728, 9729),
    "minFilter": (9728, 9729, 9984, 9985, 9986, 9987),
    "wrapS": _WRAP_MODES,
    "wrapT": _WRAP_MODES,
}
_TEXTURE_SOURCE_EXTENSIONS = "EXT_texture_webp", "KHR_texture_basisu"


class GltfMaterialReader:
    """Reads each material and each image once, when it is first needed."""

    def __init__(self, document: GltfDocument) -> None:
        self._document = document
        self._materials: dict[int, Material] = {}
        self._images: dict[int, bytes | None] = {}
        self._read_image = cache(read_image)
        self._distinct: dict[bytes, bytes] = {}
        self._copied = 0
        self._unread: set[int] = set()

    @property
    def notes(self) -> list[str]:
        """On the embedded images that materials have asked for in vain. Side files are noted where they are read."""
        return [f"left out its embedded images that cannot be read ({len(self._unread):,})"] if self._unread else []

    def material(self, index: int) -> Material:
        if index not in self._materials:
            definition = self._document.item("materials", index)
            name = str(definition.get("name") or f"material_{index}")
            self._materials[index] = material_from_gltf(name, definition | {"name": name}, self._texture)
        return self._materials[index]

    def _texture(self, index: int) -> Texture | None:
        with suppress(PartwiseError, KeyError, TypeError, ValueError):
            texture = self._document.item("textures", index)
            sampler = self._document.item("samplers", texture["sampler"]) if "sampler" in texture else {}
            sampler = {key: int(sampler[key]) for key, known in _SAMPLER_VALUES.items() if sampler.get(key) in known}
            for holder in (
                texture,
                *(texture.get("extensions", {}).get(name, {}) for name in _TEXTURE_SOURCE_EXTENSIONS),
            ):
                if (source := holder.get("source")) is not None:
                    if source not in self._images:
                        self._images[source] = None  # One that fails is not tried again.
                        self._images[source] = self._image(source)
                    if image := self._images[source]:
                        return Texture(image, json.dumps(sampler))
        return None

    def _image(self, index: int) -> bytes | None:
        image = self._document.item("images", index)
        if (uri := image.get("uri")) is not None and not uri.startswith("data:"):
            return self._read_image(path) if (path := find_image(self._document.path, unquote(uri))) else None
        self._unread.add(index)
        if uri is None:
            # Views may overlap, so a small file could ask for any number of copies.
            if self._copied > 2**28 + self._document.bytes_held:
                return None
            data = bytes(self._document.view(image["bufferView"]))
            self._copied += len(data)
        else:
            data = decode_data_uri(uri)
        if not is_image(BytesIO(data)):
            return None
        self._unread.remove(index)
        return self._distinct.setdefault(data, data)


# MERGED: A glTF mesh's primitives as triangles (lists, strips and fans) or as points, plain or packed with Draco.

_POINTS, _TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN = 0, 4, 5, 6
_MODES = {"face": (_TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN), "point": (_POINTS,)}
_DRACO_EXTENSION = "KHR_draco_mesh_compression"
MORPHED_ATTRIBUTES = "POSITION", "NORMAL", "TANGENT"

_AttributeReader: TypeAlias = Callable[[str, int], NDArray[Any] | None]
"""From a name and a least width to a row for each corner or point, or None if the primitive has no such thing."""


class GltfMesh(NamedTuple):
    """A mesh in its own frame, with what deforms its V vertices. `joints` and `weights` are (V, 0) if it has none."""

    shape: Shape
    joints: Ints
    weights: Floats
    targets: tuple[dict[str, MorphDisplacements], ...]


def count_elements(document: GltfDocument, primitive: Json, element: Element) -> int:
    """How many faces, or how many points, it declares."""
    mode = primitive.get("mode", _TRIANGLES)
    if mode not in _MODES[element] or "POSITION" not in primitive["attributes"]:
        return 0
    accessor = primitive.get("indices", primitive["attributes"]["POSITION"])
    is_packed = _DRACO_EXTENSION in primitive.get("extensions", {})
    count = max(0, int(document.item("accessors", accessor)["count"])) if is_packed else document.count(accessor)
    if mode == _TRIANGLES and count % 3 and not is_packed:
        raise PartwiseError(f"has a list of triangles with {count} corners")
    return count if mode == _POINTS else count // 3 if mode == _TRIANGLES else max(0, count - 2)


def count_morph_vertices(document: GltfDocument, primitive: Json) -> int:
    """Its vertices times its morph targets. A target takes as long as 1,000 vertices, however few it has."""
    if not primitive.get("targets") or "POSITION" not in primitive["attributes"]:
        return 0
    return len(primitive["targets"]) * max(
        1000, document.item("accessors", primitive["attributes"]["POSITION"])["count"]
    )


def read_gltf_mesh(document: GltfDocument, looks: GltfMaterialReader, mesh: Json, element: Element) -> GltfMesh | None:
    """Its primitives in turn. None if they draw no such `element`."""
    pieces = [piece for each in mesh["primitives"] if (piece := _read_primitive(document, looks, each, element))]
    if len(pieces) < 2:
        return next(iter(pieces), None)
    shapes, joints, weights, targets = zip(*pieces, strict=True)
    firsts = sizes_to_starts(np.array([len(shape.vertices) for shape in shapes]))[:-1]
    return GltfMesh(
        concatenate_shapes(shapes),
        _concatenate_padded(joints),
        _concatenate_padded(weights),
        tuple(_concatenate_morph_target(target, firsts) for target in zip_longest(*targets, fillvalue={})),
    )


def _concatenate_morph_target(
    pieces: Sequence[dict[str, MorphDisplacements]], firsts: Ints
) -> dict[str, MorphDisplacements]:
    """One morph target from those of N runs of vertices, which start at (N,) `firsts`."""
    target = {}
    for name in MORPHED_ATTRIBUTES:
        if found := [(piece[name], first) for piece, first in zip(pieces, firsts, strict=True) if name in piece]:
            rows = np.concatenate([changes.rows + first for changes, first in found])
            target[name] = MorphDisplacements(rows, np.concatenate([changes.values for changes, _ in found]))
    return target


def _concatenate_padded(tables: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Padded with zeros to the widest."""
    width = max(table.shape[1] for table in tables)
    return np.concatenate([np.pad(table, ((0, 0), (0, width - table.shape[1]))) for table in tables])


def _read_primitive(
    document: GltfDocument, looks: GltfMaterialReader, primitive: Json, element: Element
) -> GltfMesh | None:
    if not (count := count_elements(document, primitive, element)):
        return None
    stored, unpacked = primitive["attributes"], {}
    if draco := primitive.get("extensions", {}).get(_DRACO_EXTENSION):
        corners, values = _decode_draco(bytes(document.view(draco["bufferView"])), draco["attributes"], element, count)
        unpacked = {name: document.normalised(stored[name], own) for name, own in values.items() if name in stored}
    else:
        corners = _read_indices(document, primitive)
    if not len(corners):
        return None

    def length_of(name: str) -> int:
        return len(unpacked[name]) if name in unpacked else document.count(stored[name])

    length = length_of("POSITION")
    if corners.min() < 0 or corners.max() >= length:
        raise PartwiseError(f"a {element} uses a vertex that does not exist; there are {length}")
    used = corners if element == "point" else np.arange(min(length, len(corners)))
    if element == "face" and length > len(corners):  # Primitives may share one long list. Don't copy it for each.
        used, corners = np.unique(corners, return_inverse=True)

    def attribute(name: str, width: int) -> NDArray[Any] | None:
        if name not in stored:
            return None
        if length_of(name) < length:
            raise PartwiseError(f"has a false count: {name} has {length_of(name)} entries for {length} vertices")
        values = unpacked[name][used] if name in unpacked else document.accessor(stored[name], used)
        return values if values.shape[1] >= width else None

    positions = np.asarray(attribute("POSITION", 1), np.float64)
    fields = _attributes_to_fields(
        {name: np.asarray(attribute(name, 1)) for name in stored if _is_custom_attribute(name)}
    )
    if element == "point":
        colours = splat_colours(fields) if is_splat(fields) else _read_colours(attribute)
        shape = Shape.from_points(positions, attribute("NORMAL", 3), colours=colours, vertex_fields=fields)
    else:
        material = looks.material(primitive["material"]) if "material" in primitive else None
        attributes = _read_vertex_attributes(attribute, material_requirements((material and material.gltf) or "{}"))
        shape = Shape(
            positions,
            corners,
            np.arange(0, len(corners) + 1, 3),
            materials=FaceTable((material,), np.zeros(len(corners) // 3, np.int64)) if material else None,
            vertex_fields=fields,
            **{name: values.take(corners, axis=0) for name, values in attributes.items() if values is not None},
        )
    targets = tuple(_read_morph_target(document, target, used, length) for target in primitive.get("targets", []))
    return GltfMesh(shape, *_read_skin_weights(attribute, len(used)), targets)


def _read_skin_weights(attribute: _AttributeReader, count: int) -> tuple[Ints, Floats]:
    """(V, 4 S) joints and weights from S sets. Each vertex's weights sum to 1, and the joint of a zero weight is 0."""
    sets: list[tuple[Ints, Floats]] = []
    while (joints := attribute(f"JOINTS_{len(sets)}", 4)) is not None:
        if (weights := attribute(f"WEIGHTS_{len(sets)}", 4)) is None:
            break
        sets.append((joints[:, :4].astype(np.uint16), np.nan_to_num(weights[:, :4].astype(np.float64)).clip(0)))
    if not sets:
        return np.zeros((count, 0), np.uint16), np.zeros((count, 0))
    joints, weights = map(np.hstack, zip(*sets, strict=True))
    weights[~weights.any(axis=1), 0] = 1  # As players do, or the vertex would go to the origin.
    return joints * (weights > 0), weights / weights.sum(axis=1, keepdims=True)


def _read_morph_target(document: GltfDocument, target: Json, used: Ints, length: int) -> dict[str, MorphDisplacements]:
    """Only the vertices that change are held, since a face may have hundreds of targets that each move a few."""
    changes = {"POSITION": MorphDisplacements(np.zeros(0, np.int64), np.zeros((0, 3), np.float32))}
    for name in filter(target.__contains__, MORPHED_ATTRIBUTES):
        if (count := document.count(target[name])) < length:
            raise PartwiseError(f"has a false count: a morph target has {count} entries for {length} vertices")
        values = np.nan_to_num(document.accessor(target[name], used)[:, [0, 1, 2]].astype(np.float32))
        rows = np.flatnonzero(values.any(axis=1))
        changes[name] = MorphDisplacements(rows, values[rows])
    return changes


def _read_vertex_attributes(attribute: _AttributeReader, needs: MaterialRequirements) -> dict[str, Any]:
    """Shape's attributes, but with a row for each vertex. Tangents only where they are needed."""
    normals = attribute("NORMAL", 3)
    tangents = attribute("TANGENT", 4) if needs.tangents else None
    uvs, *extra = (_read_uvs(attribute, number) for number in range(MAX_UV_SETS))
    while extra and extra[-1] is None:
        extra.pop()
    gap = next((np.full_like(own, np.nan) for own in extra if own is not None), None)
    return {
        "corner_normals": None if normals is None else normals[:, :3].astype(np.float32),
        "tangents": None if tangents is None else tangents.astype(np.float32),
        "colours": _read_colours(attribute),
        "uvs": uvs,
        "extra_uvs": None if gap is None else np.hstack([gap if own is None else own for own in extra]),
    }


def _read_uvs(attribute: _AttributeReader, number: int) -> Floats | None:
    """glTF's v points down."""
    uvs = attribute(f"TEXCOORD_{number}", 2)
    return None if uvs is None else uvs[:, :2] * [1.0, -1.0] + [0, 1]


def _read_colours(attribute: _AttributeReader) -> Ints | None:
    if (colours := attribute("COLOR_0", 3)) is None:
        return None
    # Some exporters forget to say that whole numbers are fractions.
    return linear_to_srgb(colours / np.iinfo(colours.dtype).max if colours.dtype.kind in "iu" else colours)


def _read_indices(document: GltfDocument, primitive: Json) -> Ints:
    """The vertex of each point, or of each corner of each triangle, in the specification's order."""
    if "indices" in primitive:
        (stored,) = document.accessor(primitive["indices"]).T
        indices = as_indices(stored)
    else:
        indices = np.arange(document.count(primitive["attributes"]["POSITION"]))
    if (mode := primitive.get("mode")) not in (_TRIANGLE_STRIP, _TRIANGLE_FAN):
        return indices
    i = np.arange(len(indices) - 2)
    places = (i, i + 1 + i % 2, i + 2 - i % 2) if mode == _TRIANGLE_STRIP else (i + 1, i + 2, np.zeros_like(i))
    return indices[np.column_stack(places).ravel()]


# MERGED: A glTF's custom attributes as vertex fields, and its Gaussian splats in the fields that a splat PLY has.

_SPLAT_PREFIX = "KHR_gaussian_splatting:"
_HIGHER_HARMONICS = [f"SH_DEGREE_{degree}_COEF_{order}" for degree in (1, 2, 3) for order in range(2 * degree + 1)]
_SCALE_FIELDS = ["scale_0", "scale_1", "scale_2"]
_ROTATION_FIELDS = ["rot_0", "rot_1", "rot_2", "rot_3"]
_MIN_SPLAT_SCALE = 1e-30


def _is_custom_attribute(attribute: str) -> bool:
    return attribute.startswith(("_", _SPLAT_PREFIX))


def _attributes_to_fields(attributes: Fields) -> Fields:
    """(V,) arrays from (V, k) attributes: `_INTENSITY` gives `intensity`, and `_FLOW` gives `flow_0` to `flow_2`."""
    splat = {
        name.removeprefix(_SPLAT_PREFIX): values
        for name, values in attributes.items()
        if name.startswith(_SPLAT_PREFIX)
    }
    custom = {name[1:].lower(): values for name, values in attributes.items() if name.startswith("_")}
    fields: Fields = {}
    for name, values in ((_splat_to_ply_layout(splat) if splat else {}) | custom).items():
        add_field(fields, name, values)
    return fields


def transform_splats(fields: Fields, matrices: Floats) -> Fields:
    """The fields of N copies of some splats, with their ellipsoids and harmonics under (N, 3, 3) `matrices`."""
    from scipy.spatial.transform import Rotation  # Slow to import, and few files need it.

    quaternions, scales = (
        _stack_fields(fields, _ROTATION_FIELDS)[:, [1, 2, 3, 0]],
        np.exp(_stack_fields(fields, _SCALE_FIELDS)),
    )
    quaternions[~quaternions.any(axis=1), 3] = 1
    axes = Rotation.from_quat(quaternions).as_matrix() * scales[:, None]
    directions, scales, _ = np.linalg.svd((matrices[:, None] @ axes.reshape(len(matrices), -1, 3, 3)).reshape(-1, 3, 3))
    quaternions = Rotation.from_matrix(directions * np.linalg.det(directions)[:, None, None]).as_quat()
    columns = dict(
        zip(
            _SCALE_FIELDS + _ROTATION_FIELDS,
            [*np.log(scales.clip(_MIN_SPLAT_SCALE)).T, *quaternions.T[[3, 0, 1, 2]]],
            strict=True,
        )
    )
    if names := [name for name in fields if name.startswith("f_rest_")]:
        # The least-squares coefficients that give each transformed direction the colour that it had.
        count, samples = len(names) // 3, unit(np.random.default_rng(0).normal(size=(64, 3)))
        mixing = np.linalg.pinv(_spherical_harmonics(unit(samples @ matrices.mT), count)) @ _spherical_harmonics(
            samples, count
        )
        coefficients = _stack_fields(fields, names).reshape(len(matrices), -1, count) @ mixing.mT
        columns |= dict(zip(names, coefficients.reshape(-1, len(names)).T, strict=True))
    return fields | {name: column.astype(np.float32) for name, column in columns.items()}


def _splat_to_ply_layout(splat: Fields) -> Fields:
    """A PLY has the logit of the opacity, the log of the scale, w first, and the harmonics channel by channel."""
    opacity = splat["OPACITY"].astype(np.float64).clip(1e-7, 1 - 1e-7)
    tables = {"f_dc": splat["SH_DEGREE_0_COEF_0"]}
    if higher := [splat[name] for name in _HIGHER_HARMONICS if name in splat]:
        tables["f_rest"] = np.stack(higher, axis=2).reshape(len(opacity), -1)
    tables["opacity"] = np.log(opacity / (1 - opacity))
    tables["scale"] = np.log(splat["SCALE"].astype(np.float64).clip(_MIN_SPLAT_SCALE))
    tables["rot"] = splat["ROTATION"][:, [3, 0, 1, 2]]
    return {name: values.astype(np.float32) for name, values in tables.items()}


def _stack_fields(fields: Fields, names: list[str]) -> Floats:
    return np.nan_to_num(np.column_stack([fields[name] for name in names])).astype(np.float64)


def _spherical_harmonics(directions: Floats, count: int) -> Floats:
    """(..., count) real spherical harmonics from degree 1 on, in a splat's signs, at (..., 3) unit vectors."""
    from scipy.special import factorial, lpmv

    degree = np.sqrt(np.arange(1, count + 1)).astype(int)
    order = np.arange(1, count + 1) - degree * (degree + 1)
    size = np.abs(order)
    squared_norm = (
        (2 * degree + 1) * factorial(degree - size) / factorial(degree + size) / np.where(order, 2, 4) / np.pi
    )
    x, y, z = np.moveaxis(directions, -1, 0)[..., None]
    angle = size * np.arctan2(y, x)
    return np.sqrt(squared_norm) * lpmv(size, degree, z.clip(-1, 1)) * np.where(order < 0, np.sin(angle), np.cos(angle))


# MERGED: Meshes and clouds that are packed with Draco.

_DRACO_MESH, _DRACO_EDGEBREAKER, _DRACO_HAS_METADATA = 1, 1, 0x80


def _decode_draco(
    packed: bytes, ids: dict[str, int], element: Element, declared: int
) -> tuple[Ints, dict[str, NDArray[Any]]]:
    """The vertex of each corner or point, and the attributes with the given ids. No more than `declared` may come."""
    import DracoPy  # Few files need it.

    _check_draco_count(_draco_header_count(packed), declared, element)
    try:
        decoded = DracoPy.decode(packed)
        corners = np.arange(len(decoded.points)) if element == "point" else np.ravel(decoded.faces).astype(np.int64)
        attributes = {name: decoded.get_attribute_by_unique_id(number) for name, number in ids.items()}
    except Exception as error:  # DracoPy's errors have no narrower base.
        raise PartwiseError("has damaged Draco data") from error
    _check_draco_count(len(corners) // (1 if element == "point" else 3), declared, element)
    if not attributes.get("POSITION"):
        raise PartwiseError("has Draco data with no positions")
    return corners, {name: own["data"] for name, own in attributes.items() if own}


def _check_draco_count(count: int, declared: int, element: Element) -> None:
    if count > declared:
        raise PartwiseError(f"has a false count: its Draco data holds {count:,} {element}s, and declares {declared:,}")


def _draco_header_count(packed: bytes) -> int:
    """Of faces or points, since a few bytes can unpack to any number. 0 for the older layouts, or after metadata."""
    stream = BytesIO(packed)
    *_, major, minor, kind, method, _, flags = stream.read(11).ljust(11, b"\0")
    if not packed.startswith(b"DRACO") or (major, minor) < (2, 2) or flags & _DRACO_HAS_METADATA:
        return 0
    if kind != _DRACO_MESH:
        return int.from_bytes(stream.read(4), "little")
    if method == _DRACO_EDGEBREAKER:  # Its way of traversal and its count of vertices come first.
        stream.read(1)
        _read_varint(stream)
    return _read_varint(stream)


def _read_varint(stream: BytesIO) -> int:
    """Seven bits a byte, lowest first, while the eighth is set."""
    value = 0
    for shift in range(0, 35, 7):
        byte = int.from_bytes(stream.read(1))
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value
