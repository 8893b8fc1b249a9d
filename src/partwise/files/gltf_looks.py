"""A glTF's materials, with their samplers and images. An image that is missing or damaged is no error."""

import json
from contextlib import suppress
from functools import cache
from io import BytesIO
from urllib.parse import unquote

from partwise.errors import PartwiseError
from partwise.files.gltf_document import Document, data_in
from partwise.files.gltf_materials import material_from
from partwise.files.images import is_image
from partwise.files.side_files import find_image, read_image
from partwise.shape import Material, Texture

_WRAPS = 33071, 33648, 10497
_SAMPLER_VALUES = {
    "magFilter": (9728, 9729),
    "minFilter": (9728, 9729, 9984, 9985, 9986, 9987),
    "wrapS": _WRAPS,
    "wrapT": _WRAPS,
}
_OTHER_SOURCES = "EXT_texture_webp", "KHR_texture_basisu"


class Looks:
    """Reads each material and each image once, when it is first needed."""

    def __init__(self, document: Document) -> None:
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
            self._materials[index] = material_from(name, definition | {"name": name}, self._texture)
        return self._materials[index]

    def _texture(self, index: int) -> Texture | None:
        with suppress(PartwiseError, KeyError, TypeError, ValueError):
            texture = self._document.item("textures", index)
            sampler = self._document.item("samplers", texture["sampler"]) if "sampler" in texture else {}
            sampler = {key: int(sampler[key]) for key, known in _SAMPLER_VALUES.items() if sampler.get(key) in known}
            for holder in texture, *(texture.get("extensions", {}).get(name, {}) for name in _OTHER_SOURCES):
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
            data = data_in(uri)
        if not is_image(BytesIO(data)):
            return None
        self._unread.remove(index)
        return self._distinct.setdefault(data, data)
