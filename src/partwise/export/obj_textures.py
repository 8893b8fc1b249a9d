"""Where a material's textures land on an OBJ, which has one set of UVs and no way to rotate or mirror a texture.

The first of a material's maps decides its UVs: they are that map's set, with its transform applied. The others are
placed relative to it.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from typing import NamedTuple, TypeAlias

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.gltf_document import MALFORMED, Json
from partwise.files.gltf_materials import definition_of
from partwise.files.gltf_scene import extension_of
from partwise.files.images import as_png
from partwise.geometry.ragged import members_of
from partwise.shape import Floats, Material, Shape

CLAMP, MIRROR = 33071, 33648
Wraps: TypeAlias = tuple[int | None, int | None]
"""glTF's wrapping modes along u and along v."""
_FLIP_V = np.array([[1, 0, 0], [0, -1, 1], [0, 0, 1]])


class Map(NamedTuple):
    """A texture as a material uses it.

    Attributes:
        use: glTF's reference to the texture.
        matrix: (3, 3) from the UV set, with v up, to the image as `mirrored` gives it.
    """

    use: Json
    image: bytes
    wraps: Wraps
    uv_set: int
    matrix: Floats


def maps_of(material: Material) -> dict[str, Map]:
    """Those that it has of "colour", "emissive" and "normal", in that order."""
    definition, textures = definition_of(material)
    older = extension_of(definition, "KHR_materials_pbrSpecularGlossiness").get("diffuseTexture")
    uses = {
        "colour": older or definition.get("pbrMetallicRoughness", {}).get("baseColorTexture"),
        "emissive": definition.get("emissiveTexture"),
        "normal": definition.get("normalTexture"),
    }
    maps = {}
    for kind, use in uses.items():
        if use:
            texture, transform = textures[use["index"]], extension_of(use, "KHR_texture_transform")
            sampler = json.loads(texture.sampler)
            wraps = sampler.get("wrapS"), sampler.get("wrapT")
            halving = np.diag([*(0.5 if wrap == MIRROR else 1 for wrap in wraps), 1])
            matrix = _FLIP_V @ halving @ _transform_matrix(transform) @ _FLIP_V
            maps[kind] = Map(use, texture.image, wraps, int(transform.get("texCoord", use.get("texCoord", 0))), matrix)
    return maps


def baked_uvs(shape: Shape) -> Floats | None:
    """(C, 2) where each corner lies on its material's first map, or NaN. Plain UVs stay exactly as they are."""
    assert shape.materials
    firsts = {}
    for index, material in enumerate(shape.materials.items):
        with reading(material):
            first = next(iter(maps_of(material).values()), None)
        if first and (first.uv_set or first.wraps.count(CLAMP) == 1 or not np.array_equal(first.matrix, np.eye(3))):
            firsts[index] = first
    if not firsts:
        return shape.uvs
    uvs = np.full((len(shape.corners), 2), np.nan) if shape.uvs is None else shape.uvs.astype(np.float64)
    corners = members_of(np.repeat(shape.materials.of_face, shape.face_sizes), len(shape.materials.items))
    for index, first in firsts.items():
        given = shape.uv_set(first.uv_set)
        baked = np.nan if given is None else given[corners[index]] @ first.matrix[:2, :2].T + first.matrix[:2, 2]
        if first.wraps.count(CLAMP) == 1:  # An MTL clamps along both axes or neither.
            baked = np.where(np.array(first.wraps) == CLAMP, np.clip(baked, 0, 1), baked)
        uvs[corners[index]] = baked
    return uvs


def relative_placement(other: Map, first: Map) -> tuple[Floats, Floats] | None:
    """The (2,) offset and (2,) scale from the baked UVs to another map, or None if those cannot place it."""
    if other.uv_set != first.uv_set:
        return None
    if np.array_equal(other.matrix, first.matrix):
        return np.zeros(2), np.ones(2)
    matrix = other.matrix @ np.linalg.pinv(first.matrix)
    is_aligned = np.allclose(matrix[[0, 1], [1, 0]], 0) and np.allclose(matrix @ first.matrix, other.matrix)
    return (matrix[:2, 2], matrix.diagonal()[:2]) if is_aligned else None


def mirrored(image: bytes, wraps: Wraps) -> bytes:
    """Beside its mirror image along each axis that mirrors, so that repeating it looks the same."""
    if MIRROR in wraps:
        from PIL import Image  # Most meshes have no texture.

        with suppress(OSError, ValueError), Image.open(BytesIO(image)) as opened:  # Pillow cannot read KTX2.
            pixels = np.asarray(opened.convert("RGBA" if opened.has_transparency_data else "RGB"))
            columns, rows = (size * (wrap == MIRROR) for size, wrap in zip(opened.size, wraps, strict=True))
            return as_png(Image.fromarray(np.pad(pixels, ((0, rows), (0, columns), (0, 0)), "symmetric")))
    return image


@contextmanager
def reading(material: Material) -> Iterator[None]:
    """A glTF material is kept unchecked until its values are needed."""
    try:
        yield
    except MALFORMED as error:
        raise PartwiseError(f"the material {material.name} is malformed; --part-colours leaves it out") from error


def _transform_matrix(transform: Json) -> Floats:
    """(3, 3) of KHR_texture_transform, for a v that points down."""
    (u, v), (width, height) = transform.get("offset", (0, 0)), transform.get("scale", (1, 1))
    cos, sin = np.cos(angle := transform.get("rotation", 0)), np.sin(angle)
    return np.array([[cos * width, sin * height, u], [-sin * width, cos * height, v], [0, 0, 1]], float)
