"""Wavefront OBJ, in the shape's own frame and with its polygons whole. Coordinates read back exactly."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from io import BytesIO
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise.errors import PartwiseError
from partwise.export.names import OBJ_DEFAULT_GROUP, safe_obj_names
from partwise.geometry.ragged import group_indices
from partwise.geometry.submesh import remove_unreferenced, split_seam_vertices
from partwise.io.appearance import encode_png, material_to_gltf, to_gltf_image
from partwise.io.gltf_document import MALFORMED_JSON_ERRORS, get_extension
from partwise.io.parsing import Json
from partwise.io.writing import CHECKSUM_PLACEHOLDER, checksum_name
from partwise.shape import Floats, Ints, Material, Shape

_UV_LINE, _NORMAL_LINE = "vt %r %r\n", "vn %.9g %.9g %.9g\n"
_CORNER_FORMATS = "%d", "%d/%d", "%d//%d", "%d/%d/%d"
_CORNER_TEMPLATES = np.array(
    [form.format(corner) for corner in _CORNER_FORMATS for form in ("f {}", " {}", " {}\n")], object
)
"""The first, a middle and the last corner of a face: with a vertex alone, a UV too, a normal too, or both."""


def encode_obj(shape: Shape) -> bytes:
    """The vertices, polygons and groups as they stand, for saving meshes that are to be read again."""
    headings = {}
    if shape.groups:
        names, group_of = [*safe_obj_names(shape.groups.items), OBJ_DEFAULT_GROUP], shape.groups.of_face
        headings = {face: f"g {names[group_of[face]]}\n" for face in _run_starts(group_of)}
    index = np.column_stack([shape.corners + 1, np.zeros((len(shape.corners), 2), np.int64)])
    return b"".join([*_vertex_lines(shape.vertices, None), *_face_lines(shape, index, headings)])


def encode_obj_parts(shape: Shape, part_of: Ints, words: Sequence[str], library: str) -> bytes:
    """An object and a group for each part, under a blank seal.

    Args:
        shape: sorted by part. Each face has a material, whose name is one word, in the MTL file `library`.
        part_of: (elements,) indices into `words`, which name the parts.
    """
    headings = {first: "o {0}\ng {0}\n".format(words[part_of[first]]) for first in _run_starts(part_of)}
    if shape.is_cloud:
        return b"".join([f"# {CHECKSUM_PLACEHOLDER}\n".encode(), *_cloud_lines(shape, headings)])

    assert shape.materials
    for face in {*headings, *_run_starts(shape.materials.of_face)}:
        headings[face] = f"{headings.get(face, '')}usemtl {shape.materials.items[shape.materials.of_face[face]].name}\n"
    corners, vertices, colours = shape.corners, shape.vertices, None
    if shape.colours is not None:
        corners, original, colours = split_seam_vertices(
            corners, len(vertices), shape.colours[:, :3].astype(np.float32)
        )
        vertices = vertices[original]
    uv_index, uv_lines = _attribute_lines(shape, _bake_uvs(shape), _UV_LINE)
    normal_index, normal_lines = _attribute_lines(shape, shape.corner_normals, _NORMAL_LINE)
    faces = _face_lines(shape, np.column_stack([corners + 1, uv_index, normal_index]), headings)
    opening = f"# {CHECKSUM_PLACEHOLDER}\nmtllib {library}\n".encode()
    return b"".join([opening, *_vertex_lines(vertices, colours), *uv_lines, *normal_lines, *faces])


def _run_starts(item_of: Ints) -> list[int]:
    """Where each run of one item starts. A first run of -1, for none, does not count."""
    return list(np.flatnonzero(np.diff(item_of.astype(np.int64), prepend=-1)).tolist())


def _vertex_lines(vertices: Floats, colours: Floats | Ints | None) -> list[bytes]:
    """`colours` is (V, 3) from 0 to 255."""
    if colours is None:
        return format_rows("v %r %r %r\n", vertices)
    return format_rows("v %r %r %r %.4g %.4g %.4g\n", np.hstack([vertices, colours / 255]))


def _cloud_lines(cloud: Shape, headings: dict[int, str]) -> list[bytes]:
    lines = []
    for first, end in pairwise([*headings, len(cloud.vertices)]):
        lines.append(headings[first].encode())
        lines += _vertex_lines(
            cloud.vertices[first:end], None if cloud.colours is None else cloud.colours[first:end, :3]
        )
        if cloud.normals is not None:
            lines += format_rows(_NORMAL_LINE, np.nan_to_num(cloud.normals[first:end], posinf=0, neginf=0))
        lines += format_rows("p %d\n", np.arange(first, end) + 1)
    return lines


def _attribute_lines(shape: Shape, values: Floats | None, line: str) -> tuple[Ints, list[bytes]]:
    """(C,) the number of each corner's line among those returned, or 0 throughout a face that lacks a value."""
    numbers = np.zeros(len(shape.corners), np.int64)
    if values is None:
        return numbers, []
    is_whole = np.logical_and.reduceat(np.isfinite(values).all(axis=1), shape.face_starts[:-1])
    has_value = np.repeat(is_whole, shape.face_sizes)
    index, _, rows = split_seam_vertices(shape.corners[has_value], len(shape.vertices), values[has_value])
    index, rows = remove_unreferenced(index, rows)
    numbers[has_value] = index + 1
    return numbers, format_rows(line, rows)


def _face_lines(shape: Shape, index: Ints, headings: dict[int, str]) -> list[bytes]:
    """`index` is (C, 3): the vertex, UV and normal, from 1, or 0 for none. `headings` go before their faces."""
    place = np.ones(len(index), np.int8)
    place[shape.face_starts[:-1]], place[shape.face_starts[1:] - 1] = 0, 2
    templates = _CORNER_TEMPLATES[place + 3 * (index[:, 1] > 0) + 6 * (index[:, 2] > 0)]
    for face, heading in headings.items():
        templates[shape.face_starts[face]] = heading.replace("%", "%%") + templates[shape.face_starts[face]]
    lines = []
    for first in range(0, len(index), _ROWS_PER_BLOCK):
        block = index[first : first + _ROWS_PER_BLOCK]
        lines.append(
            ("".join(templates[first : first + _ROWS_PER_BLOCK].tolist()) % tuple(block[block > 0].tolist())).encode()
        )
    return lines


# MERGED: Millions of numbers as text. One `%` formats a whole block, so Python does no work for each.

_ROWS_PER_BLOCK = 1 << 16


def format_rows(template: str, rows: NDArray[Any]) -> list[bytes]:
    """`template` once for each of the (N, k) rows, in blocks. `%r` writes the fewest digits that read back exactly."""
    blocks = (rows[first : first + _ROWS_PER_BLOCK] for first in range(0, len(rows), _ROWS_PER_BLOCK))
    return [(template * len(block) % tuple(block.ravel().tolist())).encode() for block in blocks]


# MERGED: Where a material's textures land on an OBJ, which has one set of UVs and no way to rotate or mirror a texture.
# MERGED: The first of a material's maps decides its UVs: they are that map's set, with its transform applied. The others are
# MERGED: placed relative to it.

_CLAMP_TO_EDGE, _MIRRORED_REPEAT = 33071, 33648
_WrapModes: TypeAlias = tuple[int | None, int | None]
"""glTF's wrapping modes along u and along v."""
_FLIP_V = np.array([[1, 0, 0], [0, -1, 1], [0, 0, 1]])


class TextureMap(NamedTuple):
    """A texture as a material uses it.

    Attributes:
        use: glTF's reference to the texture.
        matrix: (3, 3) from the UV set, with v up, to the image as `mirrored` gives it.
    """

    use: Json
    image: bytes
    wraps: _WrapModes
    uv_set: int
    matrix: Floats


def texture_maps(material: Material) -> dict[str, TextureMap]:
    """Those that it has of "colour", "emissive" and "normal", in that order."""
    definition, textures = material_to_gltf(material)
    older = get_extension(definition, "KHR_materials_pbrSpecularGlossiness").get("diffuseTexture")
    uses = {
        "colour": older or definition.get("pbrMetallicRoughness", {}).get("baseColorTexture"),
        "emissive": definition.get("emissiveTexture"),
        "normal": definition.get("normalTexture"),
    }
    maps = {}
    for kind, use in uses.items():
        if use:
            texture, transform = textures[use["index"]], get_extension(use, "KHR_texture_transform")
            sampler = json.loads(texture.sampler)
            wraps = sampler.get("wrapS"), sampler.get("wrapT")
            halving = np.diag([*(0.5 if wrap == _MIRRORED_REPEAT else 1 for wrap in wraps), 1])
            matrix = _FLIP_V @ halving @ _uv_transform_matrix(transform) @ _FLIP_V
            maps[kind] = TextureMap(
                use, texture.image, wraps, int(transform.get("texCoord", use.get("texCoord", 0))), matrix
            )
    return maps


def _bake_uvs(shape: Shape) -> Floats | None:
    """(C, 2) where each corner lies on its material's first map, or NaN. Plain UVs stay exactly as they are."""
    assert shape.materials
    firsts = {}
    for index, material in enumerate(shape.materials.items):
        with material_errors(material):
            first = next(iter(texture_maps(material).values()), None)
        if first and (
            first.uv_set or first.wraps.count(_CLAMP_TO_EDGE) == 1 or not np.array_equal(first.matrix, np.eye(3))
        ):
            firsts[index] = first
    if not firsts:
        return shape.uvs
    uvs = np.full((len(shape.corners), 2), np.nan) if shape.uvs is None else shape.uvs.astype(np.float64)
    corners = group_indices(np.repeat(shape.materials.of_face, shape.face_sizes), len(shape.materials.items))
    for index, first in firsts.items():
        given = shape.uv_set(first.uv_set)
        baked = np.nan if given is None else given[corners[index]] @ first.matrix[:2, :2].T + first.matrix[:2, 2]
        if first.wraps.count(_CLAMP_TO_EDGE) == 1:  # An MTL clamps along both axes or neither.
            baked = np.where(np.array(first.wraps) == _CLAMP_TO_EDGE, np.clip(baked, 0, 1), baked)
        uvs[corners[index]] = baked
    return uvs


def relative_uv_transform(other: TextureMap, first: TextureMap) -> tuple[Floats, Floats] | None:
    """The (2,) offset and (2,) scale from the baked UVs to another map, or None if those cannot place it."""
    if other.uv_set != first.uv_set:
        return None
    if np.array_equal(other.matrix, first.matrix):
        return np.zeros(2), np.ones(2)
    matrix = other.matrix @ np.linalg.pinv(first.matrix)
    is_aligned = np.allclose(matrix[[0, 1], [1, 0]], 0) and np.allclose(matrix @ first.matrix, other.matrix)
    return (matrix[:2, 2], matrix.diagonal()[:2]) if is_aligned else None


def _mirror_image(image: bytes, wraps: _WrapModes) -> bytes:
    """Beside its mirror image along each axis that mirrors, so that repeating it looks the same."""
    if _MIRRORED_REPEAT in wraps:
        from PIL import Image  # Most meshes have no texture.

        with suppress(OSError, ValueError), Image.open(BytesIO(image)) as opened:  # Pillow cannot read KTX2.
            pixels = np.asarray(opened.convert("RGBA" if opened.has_transparency_data else "RGB"))
            columns, rows = (size * (wrap == _MIRRORED_REPEAT) for size, wrap in zip(opened.size, wraps, strict=True))
            return encode_png(Image.fromarray(np.pad(pixels, ((0, rows), (0, columns), (0, 0)), "symmetric")))
    return image


@contextmanager
def material_errors(material: Material) -> Iterator[None]:
    """A glTF material is kept unchecked until its values are needed."""
    try:
        yield
    except MALFORMED_JSON_ERRORS as error:
        raise PartwiseError(f"the material {material.name} is malformed; --part-colours leaves it out") from error


def _uv_transform_matrix(transform: Json) -> Floats:
    """(3, 3) of KHR_texture_transform, for a v that points down."""
    (u, v), (width, height) = transform.get("offset", (0, 0)), transform.get("scale", (1, 1))
    cos, sin = np.cos(angle := transform.get("rotation", 0)), np.sin(angle)
    return np.array([[cos * width, sin * height, u], [-sin * width, cos * height, v], [0, 0, 1]], float)


# MERGED: The material library of an OBJ, in the words that Blender reads, and the images that it names.

_IMAGE_SUFFIXES = {"image/png": ".png", "image/jpeg": ".jpg", "image/webp": ".webp", "image/ktx2": ".ktx2"}


def encode_mtl(materials: Sequence[Material], folder: str) -> tuple[bytes, dict[str, bytes]]:
    """The library under a blank seal, and by name the images that it expects in `folder`, beside it."""
    images: dict[str, bytes] = {}

    @cache
    def path_of(image: bytes, wraps: _WrapModes) -> str | None:
        if (held := to_gltf_image(_mirror_image(image, wraps))) is None:
            return None
        images[name := checksum_name(held[0]) + _IMAGE_SUFFIXES[held[1]]] = held[0]
        return f"{folder}/{name}"

    lines = [f"# {CHECKSUM_PLACEHOLDER}"]
    for material in materials:
        with material_errors(material):
            lines += ["", f"newmtl {material.name}", *_material_statements(material, path_of)]
    return "\n".join([*lines, ""]).encode(), images


def _material_statements(material: Material, path_of: Callable[[bytes, _WrapModes], str | None]) -> Iterator[str]:
    definition, _ = material_to_gltf(material)
    surface, is_opaque = definition.get("pbrMetallicRoughness", {}), definition.get("alphaMode", "OPAQUE") == "OPAQUE"
    *colour, opacity = material.colour or (1, 1, 1, 1)
    yield f"Kd {_format_floats(colour)}"
    yield f"d {_format_floats(1 if is_opaque else opacity)}"
    # MTL cannot pick the channels of such a texture, and the factors alone would mislead.
    if surface and "metallicRoughnessTexture" not in surface:
        yield f"Pm {_format_floats(surface.get('metallicFactor', 1))}"
        yield f"Pr {_format_floats(surface.get('roughnessFactor', 1))}"
    if "emissiveFactor" in definition:
        yield f"Ke {_format_floats(definition['emissiveFactor'])}"

    keywords = {
        "colour": ["map_Kd"] + ["map_d"] * (not is_opaque and opacity == 1),
        "emissive": ["map_Ke"],
        "normal": ["map_Bump", "norm"],
    }
    for kind, each in (maps := texture_maps(material)).items():
        placement = relative_uv_transform(each, next(iter(maps.values())))
        if placement and (path := path_of(each.image, each.wraps)):
            yield from (" ".join([keyword, *_map_options(each, *placement), path]) for keyword in keywords[kind])


def _map_options(texture: TextureMap, offset: Floats, scale: Floats) -> Iterator[str]:
    if "scale" in texture.use:
        yield f"-bm {_format_floats(texture.use['scale'])}"
    if texture.wraps == (_CLAMP_TO_EDGE, _CLAMP_TO_EDGE):
        yield "-clamp on"
    if offset.any() or (scale != 1).any():
        yield f"-o {_format_floats([*offset.round(9), 0])} -s {_format_floats([*scale, 1])}"


def _format_floats(values: ArrayLike) -> str:
    return " ".join(f"{value:.6g}" for value in np.asarray(values, float).ravel())
