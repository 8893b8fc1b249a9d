"""The material library of an OBJ, in the words that Blender reads, and the images that it names."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from partwise.export.obj_textures import CLAMP, Map, Wraps, maps_of, mirrored, reading, relative_placement
from partwise.files.gltf_materials import definition_of
from partwise.files.images import for_gltf
from partwise.files.seal import BLANK, content_name
from partwise.shape import Floats, Material

_SUFFIXES = {"image/png": ".png", "image/jpeg": ".jpg", "image/webp": ".webp", "image/ktx2": ".ktx2"}


def encode_mtl(materials: Sequence[Material], folder: str) -> tuple[bytes, dict[str, bytes]]:
    """The library under a blank seal, and by name the images that it expects in `folder`, beside it."""
    images: dict[str, bytes] = {}

    @cache
    def path_of(image: bytes, wraps: Wraps) -> str | None:
        if (held := for_gltf(mirrored(image, wraps))) is None:
            return None
        images[name := content_name(held[0]) + _SUFFIXES[held[1]]] = held[0]
        return f"{folder}/{name}"

    lines = [f"# {BLANK}"]
    for material in materials:
        with reading(material):
            lines += ["", f"newmtl {material.name}", *_statements(material, path_of)]
    return "\n".join([*lines, ""]).encode(), images


def _statements(material: Material, path_of: Callable[[bytes, Wraps], str | None]) -> Iterator[str]:
    definition, _ = definition_of(material)
    surface, is_opaque = definition.get("pbrMetallicRoughness", {}), definition.get("alphaMode", "OPAQUE") == "OPAQUE"
    *colour, opacity = material.colour or (1, 1, 1, 1)
    yield f"Kd {_numbers(colour)}"
    yield f"d {_numbers(1 if is_opaque else opacity)}"
    # MTL cannot pick the channels of such a texture, and the factors alone would mislead.
    if surface and "metallicRoughnessTexture" not in surface:
        yield f"Pm {_numbers(surface.get('metallicFactor', 1))}"
        yield f"Pr {_numbers(surface.get('roughnessFactor', 1))}"
    if "emissiveFactor" in definition:
        yield f"Ke {_numbers(definition['emissiveFactor'])}"

    keywords = {
        "colour": ["map_Kd"] + ["map_d"] * (not is_opaque and opacity == 1),
        "emissive": ["map_Ke"],
        "normal": ["map_Bump", "norm"],
    }
    for kind, each in (maps := maps_of(material)).items():
        placement = relative_placement(each, next(iter(maps.values())))
        if placement and (path := path_of(each.image, each.wraps)):
            yield from (" ".join([keyword, *_options(each, *placement), path]) for keyword in keywords[kind])


def _options(texture: Map, offset: Floats, scale: Floats) -> Iterator[str]:
    if "scale" in texture.use:
        yield f"-bm {_numbers(texture.use['scale'])}"
    if texture.wraps == (CLAMP, CLAMP):
        yield "-clamp on"
    if offset.any() or (scale != 1).any():
        yield f"-o {_numbers([*offset.round(9), 0])} -s {_numbers([*scale, 1])}"


def _numbers(values: ArrayLike) -> str:
    return " ".join(f"{value:.6g}" for value in np.asarray(values, float).ravel())
