"""Colours, texture images and materials, between the conventions of files and those of a Shape.

Materials are held whole, in glTF's terms, so that a model looks the same after it is split.
"""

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

WHITE, _WHITE_16_BIT = 255, 65_535
_WHITE_LEVEL_SAMPLES = 100_000
_WHITE_LEVEL_QUANTILE = 0.99  # Of integer channels. Fractional ones take the median.

_RGB_TO_LMS = np.array([[0.4122, 0.5363, 0.0515], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]], np.float32)
_LMS_TO_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]], np.float32)

_IMAGE_FORMATS = "PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "TGA"
_GLTF_MEDIA_TYPES = {"PNG": "image/png", "JPEG": "image/jpeg", "MPO": "image/jpeg", "WEBP": "image/webp"}
_KTX2_MAGIC = b"\xabKTX 20\xbb\r\n\x1a\n"

MAX_UV_SETS = 8
_DEFAULT_ROUGHNESS = 0.7
_UNIT_RANGE_FACTORS = "baseColorFactor", "emissiveFactor", "metallicFactor", "roughnessFactor"
_KEPT_EXTENSIONS = "KHR_materials_", "KHR_texture_transform"  # Others may refer to things that are not kept.


class MaterialRequirements(NamedTuple):
    """What a material needs of a primitive: how many sets of texture coordinates, and whether tangents."""

    uv_sets: int
    tangents: bool


def srgb_to_linear(colours: ArrayLike) -> Floats:
    """Decode (..., 3) sRGB from 0 to 255, to linear RGB from 0 to 1."""
    encoded = np.asarray(colours) / 255
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(colours: Floats) -> Ints:
    """Encode (N, 3 or 4) linear RGB and alpha from 0 to 1, as (N, 4) uint8 sRGB and alpha."""
    linear = colours[:, :3].clip(0, 1)
    encoded = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    rgba = np.full((len(colours), 4), WHITE, np.uint8)
    rgba[:, : colours.shape[1]] = np.rint(np.nan_to_num(np.hstack([encoded, colours[:, 3:]]), nan=1).clip(0, 1) * 255)
    return rgba


def linear_to_oklab(colours: Floats) -> Floats:
    """(N, 3) linear RGB as Oklab (Ottosson 2020): lightness from 0 to 1, and two opponent axes."""
    return np.cbrt(colours @ _RGB_TO_LMS.T) @ _LMS_TO_OKLAB.T


def linear_base_colour(srgb: Floats, alpha: float) -> tuple[float, float, float, float]:
    """A material's linear RGBA, from (3,) sRGB between 0 and 1."""
    red, green, blue = srgb_to_linear(srgb * WHITE).tolist()
    return red, green, blue, alpha


def to_rgba8(channels: NDArray[Any]) -> Ints:
    """Quantise (N, 3 or 4) RGB and perhaps alpha to (N, 4) uint8, on a scale that is inferred from the values."""
    colours = np.full((len(channels), 4), WHITE, np.uint8)
    colours[:, :3] = _quantise_channels(channels[:, :3])
    if channels[:, 3:].any():  # Scanners leave an unused alpha at 0.
        colours[:, 3:] = _quantise_channels(channels[:, 3:4])
    return colours


def _quantise_channels(channels: NDArray[Any]) -> Floats:
    """White is 1, 255 or 65,535, whatever a file declares. A quantile decides, as baked light and HDR pass white."""
    values, white = np.nan_to_num(channels.astype(np.float32), copy=False, posinf=0), 1
    if values.max(initial=0) >= 2:
        positive = values[values > 0]
        sample = positive[:: len(positive) // _WHITE_LEVEL_SAMPLES + 1]
        level = np.quantile(sample, 0.5 if (sample % 1).any() else _WHITE_LEVEL_QUANTILE, method="lower")
        if level >= 2 or channels.dtype.kind != "f":
            white = WHITE if level <= WHITE + 1 else _WHITE_16_BIT
    values = values.clip(0, white)
    return values // 256 if white == _WHITE_16_BIT else np.rint(values * (WHITE / white))


def is_eight_bit(channels: NDArray[Any], colours: Ints) -> bool:
    """Whether (N, 3) channels, on any scale, lost nothing when they were quantised to the (N, 3) bytes `colours`."""
    scales = (1, 256, 257) if channels.dtype.kind in "iu" else (1, 1 / WHITE, 256, 257)
    pairs = list(zip(channels.T, colours.T, strict=True))
    return any(all(np.allclose(raw, byte * float(scale), 0, scale / 50) for raw, byte in pairs) for scale in scales)


def unpack_argb(values: NDArray[Any]) -> Ints:
    """Unpack (N,) 0xAARRGGBB to (N, 4) uint8 RGBA, from integers of any type or else from the bits of float32."""
    finite = values[np.isfinite(values)]
    # The float with a colour's bits is an integer in this range only if the alpha is near 77 or 205.
    is_integral = finite.any() and ((finite == finite.round()) & (finite >= -(2.0**31)) & (finite < 2.0**32)).all()
    packed = np.nan_to_num(values).astype(np.int64).astype("<u4") if is_integral else values.astype("<f4")
    return packed.view(np.uint8).reshape(-1, 4)[:, [2, 1, 0, 3]]


def is_image(file: IO[bytes]) -> bool:
    """Whether the header is an image's, within Pillow's limit on pixels. No other file may be embedded in a result."""
    if file.read(len(_KTX2_MAGIC)) == _KTX2_MAGIC:
        return True
    with suppress(Exception), open_image(file):  # Pillow's errors for damaged files have no narrower base.
        return True
    return False


def to_gltf_image(data: bytes) -> tuple[bytes, str] | None:
    """An image file and its media type: unchanged if glTF can hold it, and else as PNG. None if it is damaged."""
    if data.startswith(_KTX2_MAGIC):
        return data, "image/ktx2"
    with suppress(Exception), open_image(BytesIO(data)) as image:
        if image.format in _GLTF_MEDIA_TYPES:
            return data, _GLTF_MEDIA_TYPES[image.format]
        return image_to_png(image), "image/png"
    return None


def image_to_png(image: "Image") -> bytes:
    if not image.mode.startswith("I;16"):  # Converting that would clip it to white, and PNG holds it as it is.
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.save(file := BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


@contextmanager
def open_image(file: IO[bytes]) -> Iterator["Image"]:
    from PIL import Image  # Most meshes have no texture.

    # Pillow warns of odd tags and of large images, and refuses the largest.
    with warnings.catch_warnings(action="ignore"), Image.open(file, formats=_IMAGE_FORMATS) as image:
        yield image


def material_from_gltf(name: str, definition: Json, texture_at: Callable[[Any], Texture | None]) -> Material:
    """Convert a glTF material. `texture_at` resolves a texture's "index"; one that gives None is left out."""
    maps: dict[Texture, int] = {}

    def renumber(index: Any) -> int | None:
        return maps.setdefault(texture, len(maps)) if (texture := texture_at(index)) else None

    definition = remap_textures(definition, renumber)
    metallic = definition.get("pbrMetallicRoughness", {})
    specular = definition.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
    colour = None
    if factor := specular.get("diffuseFactor") or metallic.get("baseColorFactor"):
        red, green, blue, alpha = map(float, factor)
        colour = red, green, blue, alpha
    base_texture = specular.get("diffuseTexture") or metallic.get("baseColorTexture")
    image = list(maps)[base_texture["index"]].image if base_texture else None
    return Material(name, colour, image, json.dumps(definition, allow_nan=False), tuple(maps))


def material_to_gltf(material: Material) -> tuple[Json, tuple[Texture, ...]]:
    """A glTF material, and the textures that it indexes. A plain one is matt, and double-sided for flipped faces."""
    if material.gltf is not None:
        return json.loads(material.gltf), material.maps
    pbr: Json = {"metallicFactor": 0, "roughnessFactor": _DEFAULT_ROUGHNESS}
    definition: Json = {"name": material.name, "pbrMetallicRoughness": pbr, "doubleSided": True}
    if material.colour:
        pbr["baseColorFactor"] = np.nan_to_num(material.colour, nan=1).tolist()
        if material.colour[3] < 1:
            definition["alphaMode"] = "BLEND"
    if not material.texture:
        return definition, ()
    pbr["baseColorTexture"] = {"index": 0}
    return definition, (Texture(material.texture),)


def remap_textures(definition: Json, renumber: Callable[[Any], int | None]) -> Json:
    """Copy a glTF material with its textures renumbered, or dropped for None, and its factors clipped to range."""
    copy: Json = {}
    for key, value in definition.items():
        if key in _UNIT_RANGE_FACTORS:
            value = np.clip(value, 0, 1).tolist()
        elif isinstance(value, dict) and key != "extras":
            if key == "extensions":
                value = {name: extension for name, extension in value.items() if name.startswith(_KEPT_EXTENSIONS)}
            value = remap_textures(value, renumber)
            if key.endswith("Texture"):
                value["index"] = renumber(value.get("index")) if _uv_set(value) in range(MAX_UV_SETS) else None
                if value["index"] is None:
                    continue
        copy[key] = value
    return copy


@lru_cache(maxsize=1024)
def material_requirements(material_json: str) -> MaterialRequirements:
    objects = list(_nested_objects(json.loads(material_json)))
    return MaterialRequirements(
        uv_sets=max((int(_uv_set(texture)) + 1 for key, texture in objects if key.endswith("Texture")), default=0),
        tangents=any(key.lower().endswith(("normaltexture", "anisotropy")) for key, _ in objects),
    )


def material_extensions(definition: Json) -> set[str]:
    return {name for key, names in _nested_objects(definition) if key == "extensions" for name in names}


def _uv_set(texture: Json) -> Any:
    transform = texture.get("extensions", {}).get("KHR_texture_transform", {})
    return max(texture.get("texCoord", 0), transform.get("texCoord", 0))


def _nested_objects(definition: Json) -> Iterator[tuple[str, Json]]:
    for key, value in definition.items():
        if isinstance(value, dict) and key != "extras":
            yield key, value
            yield from _nested_objects(value)
