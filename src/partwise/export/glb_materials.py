"""The materials of a GLB: the shape's own, or a colour for each part."""

import json
from collections.abc import Iterable
from functools import cache

from partwise.export.colours import part_colours
from partwise.export.glb_buffer import Buffer
from partwise.files.gltf_document import Json
from partwise.files.gltf_materials import Needs, definition_of, extensions_of, needs_of, with_textures
from partwise.files.images import for_gltf
from partwise.files.srgb import to_linear
from partwise.parts import Parts
from partwise.shape import Material, Shape, Texture

_PART_COLOUR = {"partwise": "part colour"}
_EXTENSION_FOR = {"image/webp": "EXT_texture_webp", "image/ktx2": "KHR_texture_basisu"}


def has_own_look(shape: Shape) -> bool:
    """A material that is only a name is none. Nor is one shade of grey all over, or an earlier result's colours."""
    if shape.materials and any(map(_is_a_look, shape.materials.items)):
        return True
    if shape.colours is None or shape.predicted:
        return False
    return bool((shape.colours[:, :3] != shape.colours[0, 0]).any())


def part_materials(parts: Parts) -> list[Material]:
    """One for each part, named for its label or, where no part has one, for the part."""
    materials, is_labelled = [], parts.is_labelled
    for index, (red, green, blue) in enumerate(to_linear(part_colours(parts)).round(5).tolist()):
        name = (parts.parts[index].label or "unlabelled") if is_labelled else parts.name_of(index)
        definition, _ = definition_of(Material(name, (red, green, blue, 1)))
        materials.append(Material(name, gltf=json.dumps(definition | {"extras": _PART_COLOUR})))
    return materials


def _is_a_look(material: Material) -> bool:
    if material.gltf is None:
        return bool(material.colour or material.texture)
    return bool(json.loads(material.gltf).get("extras") != _PART_COLOUR)


class Materials:
    """Writes each material, texture, sampler and image once, when it is first used."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self._lists: dict[str, list[Json]] = {}
        self._used: set[str] = set()
        self.add = cache(self._add_material)
        self._texture = cache(self._add_texture)
        self._sampler = cache(lambda text: self._append("samplers", json.loads(text)))
        self._image = cache(self._add_image)

    def entries(self, other_extensions: Iterable[str]) -> Json:
        """What they add to the document. An image in an extension's format has no stand-in, so that is required."""
        required = self._used & {*_EXTENSION_FOR.values()}
        extensions = {
            "extensionsUsed": sorted({*self._used, *other_extensions}),
            "extensionsRequired": sorted(required),
        }
        return {key: value for key, value in (self._lists | extensions).items() if value}

    def _add_material(self, material: Material) -> tuple[int, Needs]:
        definition, maps = definition_of(material)
        definition = with_textures(definition, lambda index: self._texture(maps[index]))
        self._used |= extensions_of(definition)
        return self._append("materials", definition), needs_of(json.dumps(definition))

    def _add_texture(self, texture: Texture) -> int | None:
        if (image := self._image(texture.image)) is None:
            return None
        entry: Json = {"source": image}
        if extension := _EXTENSION_FOR.get(self._lists["images"][image]["mimeType"]):
            entry = {"extensions": {extension: entry}}
            self._used.add(extension)
        if json.loads(texture.sampler):
            entry["sampler"] = self._sampler(texture.sampler)
        return self._append("textures", entry)

    def _add_image(self, data: bytes) -> int | None:
        if (held := for_gltf(data)) is None:
            return None
        return self._append("images", {"bufferView": self._buffer.view(held[0]), "mimeType": held[1]})

    def _append(self, kind: str, entry: Json) -> int:
        self._lists.setdefault(kind, []).append(entry)
        return len(self._lists[kind]) - 1
