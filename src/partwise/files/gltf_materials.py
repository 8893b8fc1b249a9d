"""Materials to and from glTF's terms, which are kept whole so that a model looks the same after it is split."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from partwise.files.gltf_document import Json
from partwise.shape import Material, Texture

MOST_UV_SETS = 8
_FRACTIONS = "baseColorFactor", "emissiveFactor", "metallicFactor", "roughnessFactor"
_KEPT_EXTENSIONS = "KHR_materials_", "KHR_texture_transform"  # Others may refer to things that are not kept.


class Needs(NamedTuple):
    """What a material asks of a primitive: how many sets of texture coordinates, and whether tangents."""

    uv_sets: int
    tangents: bool


def material_from(name: str, definition: Json, texture_at: Callable[[Any], Texture | None]) -> Material:
    """`texture_at` gives what a texture's "index" stands for. One for which it has nothing is left out."""
    maps: dict[Texture, int] = {}

    def renumbered(index: Any) -> int | None:
        return maps.setdefault(texture, len(maps)) if (texture := texture_at(index)) else None

    definition = with_textures(definition, renumbered)
    base = definition.get("pbrMetallicRoughness", {})
    older = definition.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
    colour = None
    if factor := older.get("diffuseFactor") or base.get("baseColorFactor"):
        red, green, blue, alpha = map(float, factor)
        colour = red, green, blue, alpha
    shown = older.get("diffuseTexture") or base.get("baseColorTexture")
    image = list(maps)[shown["index"]].image if shown else None
    return Material(name, colour, image, json.dumps(definition, allow_nan=False), tuple(maps))


def definition_of(material: Material) -> tuple[Json, tuple[Texture, ...]]:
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


def with_textures(definition: Json, renumbered: Callable[[Any], int | None]) -> Json:
    """A copy with each texture's index changed, or the texture left out, and with stray factors put in range."""
    copy: Json = {}
    for key, value in definition.items():
        if key in _FRACTIONS:
            value = np.clip(value, 0, 1).tolist()
        elif isinstance(value, dict) and key != "extras":
            if key == "extensions":
                value = {name: own for name, own in value.items() if name.startswith(_KEPT_EXTENSIONS)}
            value = with_textures(value, renumbered)
            if key.endswith("Texture"):
                value["index"] = renumbered(value.get("index")) if _uv_set(value) in range(MOST_UV_SETS) else None
                if value["index"] is None:
                    continue
        copy[key] = value
    return copy


@lru_cache(maxsize=1024)
def needs_of(gltf: str) -> Needs:
    """From a material's JSON."""
    objects = list(_objects(json.loads(gltf)))
    return Needs(
        uv_sets=max((int(_uv_set(own)) + 1 for key, own in objects if key.endswith("Texture")), default=0),
        tangents=any(key.lower().endswith(("normaltexture", "anisotropy")) for key, _ in objects),
    )


def extensions_of(definition: Json) -> set[str]:
    return {name for key, own in _objects(definition) if key == "extensions" for name in own}


def _uv_set(texture: Json) -> Any:
    transform = texture.get("extensions", {}).get("KHR_texture_transform", {})
    return max(texture.get("texCoord", 0), transform.get("texCoord", 0))


def _objects(definition: Json) -> Iterator[tuple[str, Json]]:
    for key, value in definition.items():
        if isinstance(value, dict) and key != "extras":
            yield key, value
            yield from _objects(value)
