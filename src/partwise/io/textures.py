"""How a material maps its textures onto a mesh, and the base colour that results at each face."""

import json
from contextlib import suppress
from io import BytesIO
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from partwise.geometry.grouping import group_indices
from partwise.io.appearance import WHITE, material_to_gltf, open_image, srgb_to_linear
from partwise.io.gltf_document import get_extension
from partwise.shape import Floats, Ints, Material, Shape

CLAMP_TO_EDGE, MIRRORED_REPEAT = 33071, 33648
_FLIP_V = np.array([[1, 0, 0], [0, -1, 1], [0, 0, 1]])
_DRAFT_SIZE = 512, 512  # A JPEG decodes several times as fast at a fraction of its size.
_LINEAR = srgb_to_linear(np.arange(WHITE + 1)).astype(np.float32)

WrapModes: TypeAlias = tuple[int | None, int | None]  # glTF's, along u and along v


class TextureMap(NamedTuple):
    """A texture as a material uses it."""

    info: dict[str, Any]  # glTF's textureInfo
    image: bytes
    wraps: WrapModes
    uv_set: int
    matrix: Floats  # (3, 3) from the UV set, with v up, to one period: along an axis that mirrors, that is two images


def texture_maps(material: Material) -> dict[str, TextureMap]:
    """Those that it has of "colour", "emissive" and "normal", in that order."""
    definition, textures = material_to_gltf(material)
    diffuse = get_extension(definition, "KHR_materials_pbrSpecularGlossiness").get("diffuseTexture")
    colour = diffuse or definition.get("pbrMetallicRoughness", {}).get("baseColorTexture")
    infos = {"colour": colour, "emissive": definition.get("emissiveTexture"), "normal": definition.get("normalTexture")}
    maps = {}
    for kind, info in infos.items():
        if info:
            texture, transform = textures[info["index"]], get_extension(info, "KHR_texture_transform")
            (u, v), (width, height) = transform.get("offset", (0, 0)), transform.get("scale", (1, 1))
            cos, sin = np.cos(angle := transform.get("rotation", 0)), np.sin(angle)
            matrix = np.array([[cos * width, sin * height, u], [-sin * width, cos * height, v], [0, 0, 1]], float)
            sampler = json.loads(texture.sampler)
            wraps = sampler.get("wrapS"), sampler.get("wrapT")
            halving = np.diag([*(0.5 if wrap == MIRRORED_REPEAT else 1 for wrap in wraps), 1])
            uv_set = int(transform.get("texCoord", info.get("texCoord", 0)))
            maps[kind] = TextureMap(info, texture.image, wraps, uv_set, _FLIP_V @ halving @ matrix @ _FLIP_V)
    return maps


def base_colours(shape: Shape) -> Floats:
    """(elements, 3) float32 linear RGB: the product of vertex colour, material and texture at each face's centre."""
    colours = np.ones((shape.element_count, 3), np.float32)
    if shape.colours is not None:
        colours *= _face_means(shape, _LINEAR[shape.colours[:, :3]])
    if not shape.materials:
        return colours
    materials, uv_sets, images = shape.materials.items, dict[int, Floats](), dict[bytes, Ints]()
    for material, faces in zip(materials, group_indices(shape.materials.of_face, len(materials)), strict=True):
        if material.colour:
            colours[faces] *= np.nan_to_num(material.colour[:3], nan=1).clip(0, 1)
        # Colour is only a hint, so a damaged image, a KTX2 one or a malformed material counts as no texture.
        with suppress(Exception):
            texture = texture_maps(material).get("colour") if faces.size else None
            if texture and (uvs := shape.uv_set(texture.uv_set)) is not None:
                if texture.uv_set not in uv_sets:
                    uv_sets[texture.uv_set] = _face_means(shape, uvs)
                if texture.image not in images:  # Only the last is kept, as each may take 200 MB.
                    images = {texture.image: _decode(texture.image)}
                colours[faces] *= _sample_texture(texture, images[texture.image], uv_sets[texture.uv_set][faces])
    return colours


def _face_means(shape: Shape, rows: Floats) -> Floats:
    return rows if shape.is_cloud else np.add.reduceat(rows, shape.face_starts[:-1]) / shape.face_sizes[:, None]


def _decode(image: bytes) -> Ints:
    """(H, W, 3) uint8 sRGB, with the bottom row first."""
    with open_image(BytesIO(image)) as opened:
        opened.draft("RGB", _DRAFT_SIZE)
        return np.asarray(opened if opened.mode == "RGB" else opened.convert("RGB"))[::-1]


def _sample_texture(texture: TextureMap, pixels: Ints, uvs: Floats) -> Floats:
    """(n, 3) linear RGB of the nearest texel to each of (n, 2) UVs, and white where there are none."""
    is_mapped = np.isfinite(uvs).all(axis=1, keepdims=True)
    placed = np.where(is_mapped, uvs, 0) @ texture.matrix[:2, :2].T + texture.matrix[:2, 2]
    texels = []
    for along, wrap, size, first in zip(placed.T, texture.wraps, pixels.shape[1::-1], (0, 1), strict=True):
        along = along.clip(0, 1) if wrap == CLAMP_TO_EDGE else along % 1
        if wrap == MIRRORED_REPEAT:  # The image itself is the left half of a period, and the top half.
            along = np.abs(1 - first - np.abs(2 * along - 1))
        texels.append((along * size).astype(np.int64).clip(0, size - 1))
    return np.where(is_mapped, _LINEAR[pixels[texels[1], texels[0]]], 1)
