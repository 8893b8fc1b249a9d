"""Between linear light, in which glTF and materials give colours, and the sRGB bytes of pictures and scans."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from io import BytesIO
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise.io.parsing import Json
from partwise.shape import Floats, Ints, Material, Texture

if TYPE_CHECKING:
    from PIL.Image import Image


def srgb_to_linear(colours: ArrayLike) -> Floats:
    """(..., 3) sRGB from 0 to 255, to linear light from 0 to 1."""
    encoded = np.asarray(colours) / 255
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(colours: Floats) -> Ints:
    """(N, 3) or (N, 4) linear light and alpha from 0 to 1, to (N, 4) uint8 sRGB and alpha."""
    light = colours[:, :3].clip(0, 1)
    encoded = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    rgba = np.full((len(colours), 4), 255, np.uint8)
    rgba[:, : colours.shape[1]] = np.rint(np.nan_to_num(np.hstack([encoded, colours[:, 3:]]), nan=1).clip(0, 1) * 255)
    return rgba


# MERGED: Colours as files spell them, to those that a Shape holds.

WHITE = 255
_WHITE_16_BIT = 65_535
_SCALE_SAMPLE_SIZE = 100_000


def to_rgba8(channels: NDArray[Any]) -> Ints:
    """(N, 3 or 4) RGB and perhaps alpha, to (N, 4) uint8.

    The values tell their own scale, 1, 255 or 65,535, since files often declare one and use another.
    """
    colours = np.full((len(channels), 4), WHITE, np.uint8)
    colours[:, :3] = _quantise_channels(channels[:, :3])
    if channels[:, 3:].any():  # Scanners leave an alpha that they do not use at 0.
        colours[:, 3:] = _quantise_channels(channels[:, 3:4])
    return colours


def is_eight_bit(channels: NDArray[Any], colours: Ints) -> bool:
    """Whether (N, 3) channels say no more than the (N, 3) bytes that were made of them, on whatever scale."""
    scales = (1, 256, 257) if channels.dtype.kind in "iu" else (1, 1 / WHITE, 256, 257)
    return any(
        all(np.allclose(a, b * float(scale), 0, scale / 50) for a, b in zip(channels.T, colours.T, strict=True))
        for scale in scales
    )


def unpack_argb(values: NDArray[Any]) -> Ints:
    """(N, 4) uint8 from (N,) 0xAARRGGBB: whole numbers of any type, or else the bits of 32-bit floats."""
    known = values[np.isfinite(values)]
    # As bits, a colour is a whole number in this range only if its alpha is near 77 or 205.
    is_whole = known.any() and ((known == known.round()) & (known >= -(2.0**31)) & (known < 2.0**32)).all()
    packed = np.nan_to_num(values).astype(np.int64).astype("<u4") if is_whole else values.astype("<f4")
    return packed.view(np.uint8).reshape(-1, 4)[:, [2, 1, 0, 3]]


def linear_base_colour(srgb: Floats, alpha: float) -> tuple[float, float, float, float]:
    """Linear RGBA, from (3,) sRGB between 0 and 1."""
    red, green, blue = srgb_to_linear(srgb * WHITE).tolist()
    return red, green, blue, alpha


def _quantise_channels(values: NDArray[Any]) -> Floats:
    known = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0)
    full = _infer_white_level(known, values.dtype.kind == "f")
    known = known.clip(0, full)
    return known // 256 if full == _WHITE_16_BIT else np.rint(known * (WHITE / full))


def _infer_white_level(values: Floats, is_float: bool) -> int:
    """The value of white. Most values decide it, since baked light and HDR pass white by any amount."""
    if values.max(initial=0) < 2:
        return 1
    lit = values[values > 0]
    lit = lit[:: len(lit) // _SCALE_SAMPLE_SIZE + 1]
    level = np.quantile(lit, 0.5 if (lit % 1).any() else 0.99, method="lower")
    return 1 if level < 2 and is_float else WHITE if level <= WHITE + 1 else _WHITE_16_BIT


# MERGED: The image files of textures. Only what is an image may be passed on, whatever a mesh calls it.

_IMAGE_FORMATS = "PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "TGA"
_GLTF_MEDIA_TYPES = {"PNG": "image/png", "JPEG": "image/jpeg", "MPO": "image/jpeg", "WEBP": "image/webp"}
_KTX2_MAGIC = b"\xabKTX 20\xbb\r\n\x1a\n"


def is_image(file: IO[bytes]) -> bool:
    """By its header alone. One with more pixels than Pillow will unpack is not."""
    if file.read(len(_KTX2_MAGIC)) == _KTX2_MAGIC:
        return True
    with suppress(Exception), _open_image(file):  # Pillow's errors for damaged files have no narrower base.
        return True
    return False


def to_gltf_image(data: bytes) -> tuple[bytes, str] | None:
    """The file and its media type: unchanged if glTF can hold it, and else as PNG. None if it is no sound image."""
    if data.startswith(_KTX2_MAGIC):
        return data, "image/ktx2"
    with suppress(Exception), _open_image(BytesIO(data)) as image:
        if image.format in _GLTF_MEDIA_TYPES:
            return data, _GLTF_MEDIA_TYPES[image.format]
        return encode_png(image), "image/png"
    return None


def encode_png(image: "Image") -> bytes:
    if not image.mode.startswith("I;16"):  # Converting that would clip it to white, and PNG holds it as it is.
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.save(file := BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


@contextmanager
def _open_image(file: IO[bytes]) -> Iterator["Image"]:
    from PIL import Image  # Most meshes have no texture.

    # Pillow warns of odd tags and of large images, and refuses the largest.
    with warnings.catch_warnings(action="ignore"), Image.open(file, formats=_IMAGE_FORMATS) as image:
        yield image


# MERGED: Materials to and from glTF's terms, which are kept whole so that a model looks the same after it is split.

MAX_UV_SETS = 8
_UNIT_RANGE_FACTORS = "baseColorFactor", "emissiveFactor", "metallicFactor", "roughnessFactor"
_KEPT_EXTENSIONS = "KHR_materials_", "KHR_texture_transform"  # Others may refer to things that are not kept.


class MaterialRequirements(NamedTuple):
    """What a material asks of a primitive: how many sets of texture coordinates, and whether tangents."""

    uv_sets: int
    tangents: bool


def material_from_gltf(name: str, definition: Json, texture_at: Callable[[Any], Texture | None]) -> Material:
    """`texture_at` gives what a texture's "index" stands for. One for which it has nothing is left out."""
    maps: dict[Texture, int] = {}

    def renumbered(index: Any) -> int | None:
        return maps.setdefault(texture, len(maps)) if (texture := texture_at(index)) else None

    definition = remap_textures(definition, renumbered)
    base = definition.get("pbrMetallicRoughness", {})
    older = definition.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
    colour = None
    if factor := older.get("diffuseFactor") or base.get("baseColorFactor"):
        red, green, blue, alpha = map(float, factor)
        colour = red, green, blue, alpha
    shown = older.get("diffuseTexture") or base.get("baseColorTexture")
    image = list(maps)[shown["index"]].image if shown else None
    return Material(name, colour, image, json.dumps(definition, allow_nan=False), tuple(maps))


def material_to_gltf(material: Material) -> tuple[Json, tuple[Texture, ...]]:
    """The glTF material, and the textures that it counts. A plain one is matt, and double-sided for flipped faces."""
    if material.gltf is not None:
        return json.loads(material.gltf), material.maps
    base: Json = {"metallicFactor": 0, "roughnessFactor": 0.7}
    definition: Json = {"name": material.name, "pbrMetallicRoughness": base, "doubleSided": True}
    if material.colour:
        base["baseColorFactor"] = np.nan_to_num(material.colour, nan=1).tolist()
        if material.colour[3] < 1:
            definition["alphaMode"] = "BLEND"
    if not material.texture:
        return definition, ()
    base["baseColorTexture"] = {"index": 0}
    return definition, (Texture(material.texture),)


def remap_textures(definition: Json, renumbered: Callable[[Any], int | None]) -> Json:
    """A copy with each texture's index changed, or the texture left out, and with stray factors put in range."""
    copy: Json = {}
    for key, value in definition.items():
        if key in _UNIT_RANGE_FACTORS:
            value = np.clip(value, 0, 1).tolist()
        elif isinstance(value, dict) and key != "extras":
            if key == "extensions":
                value = {name: own for name, own in value.items() if name.startswith(_KEPT_EXTENSIONS)}
            value = remap_textures(value, renumbered)
            if key.endswith("Texture"):
                value["index"] = renumbered(value.get("index")) if _uv_set(value) in range(MAX_UV_SETS) else None
                if value["index"] is None:
                    continue
        copy[key] = value
    return copy


@lru_cache(maxsize=1024)
def material_requirements(gltf: str) -> MaterialRequirements:
    """From a material's JSON."""
    objects = list(_nested_objects(json.loads(gltf)))
    return MaterialRequirements(
        uv_sets=max((int(_uv_set(own)) + 1 for key, own in objects if key.endswith("Texture")), default=0),
        tangents=any(key.lower().endswith(("normaltexture", "anisotropy")) for key, _ in objects),
    )


def material_extensions(definition: Json) -> set[str]:
    return {name for key, own in _nested_objects(definition) if key == "extensions" for name in own}


def _uv_set(texture: Json) -> Any:
    transform = texture.get("extensions", {}).get("KHR_texture_transform", {})
    return max(texture.get("texCoord", 0), transform.get("texCoord", 0))


def _nested_objects(definition: Json) -> Iterator[tuple[str, Json]]:
    for key, value in definition.items():
        if isinstance(value, dict) and key != "extras":
            yield key, value
            yield from _nested_objects(value)
