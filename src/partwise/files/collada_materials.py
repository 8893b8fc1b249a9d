"""The diffuse colour or texture of COLLADA's materials."""

from functools import cache, partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from partwise.files.collada_document import Document, numbers_of
from partwise.files.colour_values import material_colour
from partwise.files.side_files import read_texture
from partwise.shape import Floats, Material


class Materials:
    """Each material and each image is read once, when a mesh first uses it."""

    def __init__(self, document: Document, path: Path) -> None:
        self._document = document
        self._read_image = cache(partial(read_texture, path))
        # The standard names no colour space. Blender writes linear light, and the others what their pickers show.
        self._is_linear = "Blender" in document.root.findtext("asset/contributor/authoring_tool", "")
        self.named = cache(self._read)

    def _read(self, url: str) -> Material | None:
        if (material := self._document.find("material", url)) is None:
            return None
        name = material.get("name") or material.get("id", "")
        effect = self._document.find("effect", _attribute(material, "instance_effect", "url"))
        if effect is None or (profile := effect.find("profile_COMMON")) is None:
            return Material(name)
        # An unlit material has only an emission.
        paint = next((each for tag in ("*/diffuse", "constant/emission") for each in _shading(profile, tag)), None)
        alpha = _opacity(profile)
        if paint is None or (rgba := _colour(paint)) is None:
            texture = None if paint is None else self._texture(effect, _attribute(paint, "texture", "texture"))
            return Material(name, (1.0, 1.0, 1.0, alpha) if alpha < 1 else None, texture)
        red, green, blue = rgba[:3].tolist()
        return Material(name, (red, green, blue, alpha) if self._is_linear else material_colour(rgba[:3], alpha))

    def _texture(self, effect: Element, name: str) -> bytes | None:
        """A sampler leads to an image, in version 1.4 by way of a surface. Some exporters name the image outright."""
        parameters = {each.get("sid"): each for each in effect.iter("newparam")}
        if (sampler := parameters.get(name)) is not None:
            name = sampler.findtext("sampler2D/source") or _attribute(sampler, "sampler2D/instance_image", "url")
        if (surface := parameters.get(name.strip())) is not None:
            name = surface.findtext("surface/init_from", "")
        if (image := self._document.find("image", name)) is None:
            return None
        file = (image.findtext("init_from/ref") or image.findtext("init_from", "")).strip().removeprefix("file://")
        return self._read_image(file)


def _shading(profile: Element, path: str) -> list[Element]:
    return profile.findall(f"technique/{path}")


def _attribute(parent: Element, path: str, key: str) -> str:
    return next((each.get(key, "") for each in parent.iterfind(path)), "")


def _colour(paint: Element) -> Floats | None:
    """(4,) from 0 to 1."""
    values = np.nan_to_num(numbers_of(paint.find("color"))).clip(0, 1)
    return np.append(values, 1)[:4] if len(values) >= 3 else None


def _opacity(profile: Element) -> float:
    for transparent in _shading(profile, "*/transparent"):
        if (rgba := _colour(transparent)) is not None:
            mode = transparent.get("opaque", "A_ONE")
            factor = np.prod(numbers_of(profile.find("technique/*/transparency/float")))
            amount = float(factor * (rgba[:3].mean() if mode.startswith("RGB") else rgba[3]))
            opacity = 1 - amount if mode.endswith("ZERO") else amount
            return opacity if 0 < opacity < 1 else 1.0  # Old exporters had it backwards, and wrote 0 for opaque.
    return 1.0
