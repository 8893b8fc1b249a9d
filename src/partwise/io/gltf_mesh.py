"""A glTF's meshes: triangles, points and Gaussian splats, plain or compressed with Draco, and their materials."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import BytesIO
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.grouping import sizes_to_starts
from partwise.geometry.transforms import MorphTarget
from partwise.geometry.vectors import unit
from partwise.io.appearance import MAX_UV_SETS, is_image, linear_to_srgb, material_from_gltf, material_requirements
from partwise.io.gltf_document import GltfDocument, decode_data_uri, get_extension
from partwise.io.parsing import Json, as_indices
from partwise.io.point_fields import Fields, add_field, is_splat, splat_colours
from partwise.io.scene_graph import concatenate_shapes
from partwise.io.side_files import ImageReader
from partwise.shape import Element, FaceTable, Floats, Ints, Material, MorphDisplacements, Shape, Texture

POINTS, LINE_MODES, _TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN = 0, {1, 2, 3}, 4, 5, 6
_MODES = {"face": (_TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN), "point": (POINTS,)}
MORPHED_ATTRIBUTES = "POSITION", "NORMAL", "TANGENT"
_MIN_MORPH_TARGET_COST = 1000  # In vertices: a target takes this long, however few it has.

_MAG_FILTERS, _MIPMAP_FILTERS, _WRAPS = (9728, 9729), (9984, 9985, 9986, 9987), (33071, 33648, 10497)
_SAMPLERS = {"magFilter": _MAG_FILTERS, "minFilter": _MAG_FILTERS + _MIPMAP_FILTERS, "wrapS": _WRAPS, "wrapT": _WRAPS}
_TEXTURE_SOURCE_EXTENSIONS = "EXT_texture_webp", "KHR_texture_basisu"
_MAX_EXTRA_IMAGE_BYTES = 2**28  # Buffer views may overlap, so a small file could ask for any number of copies.

_DRACO_EXTENSION = "KHR_draco_mesh_compression"
_DRACO_MESH, _DRACO_EDGEBREAKER, _DRACO_HAS_METADATA = 1, 1, 0x80

_SPLAT_PREFIX = "KHR_gaussian_splatting:"
_HIGHER_HARMONICS = [f"SH_DEGREE_{degree}_COEF_{order}" for degree in (1, 2, 3) for order in range(2 * degree + 1)]
_SCALE_FIELDS, _XYZW_FIELDS = ["scale_0", "scale_1", "scale_2"], ["rot_1", "rot_2", "rot_3", "rot_0"]
_MIN_SPLAT_SCALE, _MIN_SPLAT_OPACITY = 1e-30, 1e-7
_HARMONIC_FIT_DIRECTIONS = 64

# From an attribute's name and minimum width to a row for each vertex, or None if the primitive has no such attribute.
_AttributeReader: TypeAlias = Callable[[str, int], NDArray[Any] | None]


class GltfMesh(NamedTuple):
    """A mesh in its local frame, with what deforms its V vertices. `joints` and `weights` are (V, 0) if it has none."""

    shape: Shape
    joints: Ints
    weights: Floats
    targets: tuple[MorphTarget, ...]


class Materials:
    """A glTF's materials and images, each read once. `unreadable_images` gathers the embedded ones that fail."""

    def __init__(self, document: GltfDocument) -> None:
        self.unreadable_images: set[int] = set()
        self._document, self._side_files, self._copied_bytes = document, ImageReader(document.path), 0
        self._materials: dict[int, Material] = {}
        self._images: dict[int, bytes | None] = {}
        self._distinct_images: dict[bytes, bytes] = {}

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
            sampler = {key: int(sampler[key]) for key, valid in _SAMPLERS.items() if sampler.get(key) in valid}
            for definition in texture, *(get_extension(texture, name) for name in _TEXTURE_SOURCE_EXTENSIONS):
                if (source := definition.get("source")) is not None:
                    if source not in self._images:
                        self._images[source] = None  # One that fails is not tried again.
                        self._images[source] = self._read_image(source)
                    if image := self._images[source]:
                        return Texture(image, json.dumps(sampler))
        return None

    def _read_image(self, index: int) -> bytes | None:
        image = self._document.item("images", index)
        if (uri := image.get("uri")) is not None and not uri.startswith("data:"):
            return self._side_files.read(unquote(uri))
        self.unreadable_images.add(index)
        if uri is None and self._copied_bytes > self._document.loaded_bytes + _MAX_EXTRA_IMAGE_BYTES:
            return None
        data = decode_data_uri(uri) if uri else bytes(self._document.view(image["bufferView"]))
        self._copied_bytes += 0 if uri else len(data)
        if not is_image(BytesIO(data)):
            return None
        self.unreadable_images.remove(index)
        return self._distinct_images.setdefault(data, data)


def count_elements(document: GltfDocument, primitive: Json, element: Element) -> int:
    """How many faces, or how many points, a primitive declares."""
    mode = primitive.get("mode", _TRIANGLES)
    if mode not in _MODES[element] or "POSITION" not in primitive["attributes"]:
        return 0
    accessor = primitive.get("indices", primitive["attributes"]["POSITION"])
    is_draco = _DRACO_EXTENSION in primitive.get("extensions", {})
    count = max(0, int(document.item("accessors", accessor)["count"])) if is_draco else document.count(accessor)
    if mode == _TRIANGLES and count % 3 and not is_draco:
        raise PartwiseError(f"has a list of triangles with {count} corners")
    return count if mode == POINTS else count // 3 if mode == _TRIANGLES else max(0, count - 2)


def count_morph_vertices(document: GltfDocument, primitive: Json) -> int:
    """A primitive's vertices times its morph targets."""
    if not primitive.get("targets") or "POSITION" not in primitive["attributes"]:
        return 0
    vertex_count = document.item("accessors", primitive["attributes"]["POSITION"])["count"]
    return len(primitive["targets"]) * max(_MIN_MORPH_TARGET_COST, vertex_count)


def read_mesh(document: GltfDocument, materials: Materials, mesh: Json, element: Element) -> GltfMesh | None:
    """Concatenate a mesh's primitives. None if they draw no such `element`."""
    results = [_read_primitive(document, materials, primitive, element) for primitive in mesh["primitives"]]
    if len(primitives := list(filter(None, results))) < 2:
        return next(iter(primitives), None)
    shapes, joints, weights, targets = zip(*primitives, strict=True)
    starts = sizes_to_starts(np.array([len(shape.vertices) for shape in shapes]))[:-1]
    targets = tuple(_concatenate_morph_target(target, starts) for target in zip_longest(*targets, fillvalue={}))
    return GltfMesh(concatenate_shapes(shapes), _concatenate_padded(joints), _concatenate_padded(weights), targets)


def _concatenate_morph_target(targets: Sequence[MorphTarget], starts: Ints) -> MorphTarget:
    """One morph target from those of N primitives, whose first vertices are (N,) `starts`."""
    result = {}
    for name in MORPHED_ATTRIBUTES:
        if present := [(target[name], start) for target, start in zip(targets, starts, strict=True) if name in target]:
            rows = np.concatenate([displacements.rows + start for displacements, start in present])
            result[name] = MorphDisplacements(rows, np.concatenate([values for (_, values), _ in present]))
    return result


def _concatenate_padded(tables: Sequence[NDArray[Any]]) -> NDArray[Any]:
    width = max(table.shape[1] for table in tables)
    return np.concatenate([np.pad(table, ((0, 0), (0, width - table.shape[1]))) for table in tables])


def _read_primitive(document: GltfDocument, materials: Materials, primitive: Json, element: Element) -> GltfMesh | None:
    if not (count := count_elements(document, primitive, element)):
        return None
    accessors, decoded = primitive["attributes"], {}
    if draco := primitive.get("extensions", {}).get(_DRACO_EXTENSION):
        corners, raw = _decode_draco(bytes(document.view(draco["bufferView"])), draco["attributes"], element, count)
        decoded = {name: document.dequantise(accessors[name], raw[name]) for name in raw if name in accessors}
    else:
        corners = _read_indices(document, primitive)
    if not len(corners):
        return None

    def length_of(name: str) -> int:
        return len(decoded[name]) if name in decoded else document.count(accessors[name])

    length = length_of("POSITION")
    if corners.min() < 0 or corners.max() >= length:
        raise PartwiseError(f"a {element} uses a vertex that does not exist; there are {length}")
    used = corners if element == "point" else np.arange(min(length, len(corners)))
    if element == "face" and length > len(corners):  # Primitives may share one long list. Don't copy it for each.
        used, corners = np.unique(corners, return_inverse=True)

    def attribute(name: str, width: int) -> NDArray[Any] | None:
        if name not in accessors:
            return None
        if length_of(name) < length:
            raise PartwiseError(f"has a false count: {name} has {length_of(name)} entries for {length} vertices")
        values = decoded[name][used] if name in decoded else document.accessor(accessors[name], used)
        return values if values.shape[1] >= width else None

    positions = np.asarray(attribute("POSITION", 1), np.float64)
    fields = _read_vertex_fields(attribute, list(accessors))
    if element == "point":
        colours = splat_colours(fields) if is_splat(fields) else _read_colours(attribute)
        shape = Shape.from_points(positions, attribute("NORMAL", 3), colours=colours, vertex_fields=fields)
    else:
        material = materials.material(primitive["material"]) if "material" in primitive else None
        attributes = _read_shading_attributes(attribute, material)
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
    triangles = (i, i + 1 + i % 2, i + 2 - i % 2) if mode == _TRIANGLE_STRIP else (i + 1, i + 2, np.zeros_like(i))
    return indices[np.column_stack(triangles).ravel()]


def _read_shading_attributes(attribute: _AttributeReader, material: Material | None) -> dict[str, Any]:
    """Shape's corner attributes, but with a row for each vertex. Tangents only if the material needs them."""
    needs = material_requirements((material and material.gltf) or "{}")
    normals, tangents = attribute("NORMAL", 3), attribute("TANGENT", 4) if needs.tangents else None
    sets = (attribute(f"TEXCOORD_{number}", 2) for number in range(MAX_UV_SETS))
    uvs, *extra = (None if uvs is None else uvs[:, :2] * [1.0, -1.0] + [0, 1] for uvs in sets)  # glTF's v points down.
    while extra and extra[-1] is None:
        extra.pop()
    padded = [np.full_like(extra[-1], np.nan) if uv_set is None else uv_set for uv_set in extra]
    return {
        "corner_normals": None if normals is None else normals[:, :3].astype(np.float32),
        "tangents": None if tangents is None else tangents.astype(np.float32),
        "colours": _read_colours(attribute),
        "uvs": uvs,
        "extra_uvs": np.hstack(padded) if padded else None,
    }


def _read_colours(attribute: _AttributeReader) -> Ints | None:
    if (colours := attribute("COLOR_0", 3)) is None:
        return None
    # Some exporters forget to mark integer colours as normalised.
    return linear_to_srgb(colours / np.iinfo(colours.dtype).max if colours.dtype.kind in "iu" else colours)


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
    weights[~weights.any(axis=1), 0] = 1  # As viewers do, or the vertex would go to the origin.
    return joints * (weights > 0), weights / weights.sum(axis=1, keepdims=True)


def _read_morph_target(document: GltfDocument, accessors: Json, used: Ints, length: int) -> MorphTarget:
    """Only the vertices that move are kept, since a face may have hundreds of targets that each move a few."""
    target = {"POSITION": MorphDisplacements(np.zeros(0, np.int64), np.zeros((0, 3), np.float32))}
    for name in filter(accessors.__contains__, MORPHED_ATTRIBUTES):
        if (count := document.count(accessors[name])) < length:
            raise PartwiseError(f"has a false count: a morph target has {count} entries for {length} vertices")
        values = np.nan_to_num(document.accessor(accessors[name], used)[:, [0, 1, 2]].astype(np.float32))
        rows = np.flatnonzero(values.any(axis=1))
        target[name] = MorphDisplacements(rows, values[rows])
    return target


def _read_vertex_fields(attribute: _AttributeReader, names: list[str]) -> Fields:
    """Splats and custom attributes: `_INTENSITY` gives `intensity`, and `_FLOW` gives `flow_0` to `flow_2`."""
    tables = {name: np.asarray(attribute(name, 1)) for name in names if name.startswith(("_", _SPLAT_PREFIX))}
    splat = {name.removeprefix(_SPLAT_PREFIX): tables[name] for name in tables if name.startswith(_SPLAT_PREFIX)}
    custom = {name[1:].lower(): tables[name] for name in tables if name.startswith("_")}
    fields: Fields = {}
    for name, values in ((_splat_to_ply_layout(splat) if splat else {}) | custom).items():
        add_field(fields, name, values)
    return fields


def _splat_to_ply_layout(splat: Fields) -> Fields:
    """A PLY has the logit of the opacity, the log of the scale, w first, and the harmonics channel by channel."""
    opacity = splat["OPACITY"].astype(np.float64).clip(_MIN_SPLAT_OPACITY, 1 - _MIN_SPLAT_OPACITY)
    tables = {"f_dc": splat["SH_DEGREE_0_COEF_0"]}
    if higher := [splat[name] for name in _HIGHER_HARMONICS if name in splat]:
        tables["f_rest"] = np.stack(higher, axis=2).reshape(len(opacity), -1)
    tables["opacity"] = np.log(opacity / (1 - opacity))
    tables["scale"] = np.log(splat["SCALE"].astype(np.float64).clip(_MIN_SPLAT_SCALE))
    tables["rot"] = splat["ROTATION"][:, [3, 0, 1, 2]]
    return {name: values.astype(np.float32) for name, values in tables.items()}


def transform_splats(fields: Fields, matrices: Floats) -> Fields:
    """Transform the ellipsoids (by SVD) and harmonics of N copies of a set of splats, by (N, 3, 3) `matrices`."""
    from scipy.spatial.transform import Rotation  # Slow to import, and few files need it.

    def stack(names: list[str]) -> Floats:
        return np.nan_to_num(np.column_stack([fields[name] for name in names])).astype(np.float64)

    quaternions = stack(_XYZW_FIELDS)
    quaternions[~quaternions.any(axis=1), 3] = 1
    axes = Rotation.from_quat(quaternions).as_matrix() * np.exp(stack(_SCALE_FIELDS))[:, None]
    directions, scales, _ = np.linalg.svd((matrices[:, None] @ axes.reshape(len(matrices), -1, 3, 3)).reshape(-1, 3, 3))
    quaternions = Rotation.from_matrix(directions * np.linalg.det(directions)[:, None, None]).as_quat()
    columns = dict(zip(_XYZW_FIELDS, quaternions.T, strict=True))
    columns |= zip(_SCALE_FIELDS, np.log(scales.clip(_MIN_SPLAT_SCALE)).T, strict=True)
    if names := [name for name in fields if name.startswith("f_rest_")]:
        # The least-squares coefficients that give each transformed direction the colour that it had.
        count, samples = len(names) // 3, unit(np.random.default_rng(0).normal(size=(_HARMONIC_FIT_DIRECTIONS, 3)))
        before, after = _spherical_harmonics(samples, count), _spherical_harmonics(unit(samples @ matrices.mT), count)
        coefficients = stack(names).reshape(len(matrices), -1, count) @ (np.linalg.pinv(after) @ before).mT
        columns |= zip(names, coefficients.reshape(-1, len(names)).T, strict=True)
    return fields | {name: column.astype(np.float32) for name, column in columns.items()}


def _spherical_harmonics(directions: Floats, count: int) -> Floats:
    """(..., count) real spherical harmonics from degree 1 on, in a splat's signs, at (..., 3) unit vectors."""
    from scipy.special import factorial, lpmv

    degree = np.sqrt(np.arange(1, count + 1)).astype(int)
    order = np.arange(1, count + 1) - degree * (degree + 1)
    m = np.abs(order)
    squared_norm = (2 * degree + 1) * factorial(degree - m) / factorial(degree + m) / np.where(order, 2, 4) / np.pi
    x, y, z = np.moveaxis(directions, -1, 0)[..., None]
    angle = m * np.arctan2(y, x)
    return np.sqrt(squared_norm) * lpmv(m, degree, z.clip(-1, 1)) * np.where(order < 0, np.sin(angle), np.cos(angle))


def _decode_draco(data: bytes, ids: dict[str, int], element: Element, declared: int) -> tuple[Ints, Fields]:
    """The vertex of each corner or point, and the attributes with these ids. `declared` limits the elements."""
    import DracoPy  # Few files need it.

    def check_count(count: int) -> None:
        if count > declared:
            counts = f"holds {count:,} {element}s, and declares {declared:,}"
            raise PartwiseError(f"has a false count: its Draco data {counts}")

    check_count(_draco_header_count(data))  # First, since a few bytes can decode to any number.
    try:
        decoded = DracoPy.decode(data)
        corners = np.arange(len(decoded.points)) if element == "point" else np.ravel(decoded.faces).astype(np.int64)
        attributes = {name: decoded.get_attribute_by_unique_id(number) for name, number in ids.items()}
    except Exception as error:  # DracoPy's errors have no narrower base.
        raise PartwiseError("has damaged Draco data") from error
    check_count(len(corners) // (1 if element == "point" else 3))
    if not attributes.get("POSITION"):
        raise PartwiseError("has Draco data with no positions")
    return corners, {name: attribute["data"] for name, attribute in attributes.items() if attribute}


def _draco_header_count(data: bytes) -> int:
    """The number of faces or points. 0 for the older layouts, or if metadata precedes it."""
    stream = BytesIO(data)
    *_, major, minor, kind, method, _, flags = stream.read(11).ljust(11, b"\0")
    if not data.startswith(b"DRACO") or (major, minor) < (2, 2) or flags & _DRACO_HAS_METADATA:
        return 0
    if kind != _DRACO_MESH:
        return int.from_bytes(stream.read(4), "little")
    if method == _DRACO_EDGEBREAKER:  # Its traversal type and its vertex count come first.
        stream.read(1)
        _read_varint(stream)
    return _read_varint(stream)


def _read_varint(stream: BytesIO) -> int:
    """An unsigned LEB128 integer of up to five bytes."""
    value = 0
    for shift in range(0, 35, 7):
        byte = int.from_bytes(stream.read(1))
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value
