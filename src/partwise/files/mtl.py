"""The material libraries of an OBJ. They only add to its look, so a missing or faulty one is only noted."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from partwise.files.gltf_document import Json
from partwise.files.gltf_materials import definition_of, material_from
from partwise.files.side_files import SideFileError, find_image, find_side_file, needing, note_unread, read_image
from partwise.files.text import decode, spellings
from partwise.shape import Material, Texture

_MOST_BYTES = 2**26
_CLAMPED = '{"wrapS": 33071, "wrapT": 33071}'
# The offset, scale and turbulence take up to three numbers, and the range two. The other options take one word.
_OPTION = re.compile(
    r"-(o|s|t|mm)((?: +[-+]?[.,]?\d[\d.,e+-]*(?= )){1,3}) +"
    r"|-(blendu|blendv|bm|boost|cc|clamp|colorspace|imfchan|texres|type) +(\S+) +"
)

_Block: TypeAlias = dict[str, str]
"""What follows each keyword of one material. Keywords are in lower case."""


class _Map(NamedTuple):
    """A texture, and the options that came before its name."""

    texture: Texture
    options: _Block


def read_materials(mesh: Path, libraries: list[str], wanted: set[str]) -> dict[str, Material]:
    """Those of the `wanted` that are defined, by name. `libraries` holds what follows each `mtllib`."""
    image_at = cache(read_image)

    @cache
    def image(library: str, name: str) -> bytes | None:
        return image_at(path) if (path := find_image(mesh, name, library)) else None

    defined: dict[str, tuple[str, _Block]] = {}
    for library, text in _libraries(mesh, libraries):
        for name, block in _blocks(text).items():
            defined.setdefault(name, (library, block))
    # The OBJ and its library may have been decoded in different code pages.
    spelled = {each: name for name in defined if not name.isascii() for each in spellings(name)}
    materials: dict[str, Material] = {}
    for name in sorted(wanted):
        shared = sorted(spelled.keys() & spellings(name)) if spelled and name not in defined else []
        if found := defined.get(spelled[shared[0]] if shared else name):
            materials[name] = _material(name, found[1], partial(image, found[0]))
    return materials


def _libraries(mesh: Path, statements: list[str]) -> Iterator[tuple[str, str]]:
    """The name and text of each, once. A statement lists several files, or names one with spaces in it."""
    seen: set[Path] = set()
    for line in dict.fromkeys(statements):
        errors, names = [], dict.fromkeys(name.strip('"').replace("\\", "/") for name in (line, *line.split()))
        for name in names:
            try:
                if (path := find_side_file(mesh, name, [".mtl"])) not in seen:
                    seen.add(path)
                    with needing(name), path.open("rb") as file:
                        data = file.read(_MOST_BYTES)
                    yield name, decode(data)
            except SideFileError as error:
                errors.append(error)
        if errors and errors[0].name == next(iter(names)):  # The line is no file's name, but may be a list of them.
            for unread in errors[:1] if len(errors) == len(names) else errors[1:]:
                note_unread(unread)


def _blocks(text: str) -> dict[str, _Block]:
    blocks: dict[str, _Block] = {}
    block: _Block = {}
    for line in text.replace("\t", " ").split("\n"):
        keyword, _, rest = line.strip().partition(" ")
        rest = rest.partition(" # ")[0].strip()
        if keyword.lower() == "newmtl":
            block = blocks.setdefault(rest, {})
        else:
            block[keyword.lower()] = rest
    return blocks


def _material(name: str, block: _Block, image: Callable[[str], bytes | None]) -> Material:
    base = _map(block.get("map_kd"), image)
    colour = _colour(block, "kd")
    if base and not any(colour or ()):  # Maya writes black where a texture takes the colour's place.
        colour = None
    # MeshLab writes `Tr 1` for what is opaque.
    opacity = _fraction(block, "d", 1 - _fraction(block, "tr", 0) or 1)
    rgba = (*(colour or (1.0, 1.0, 1.0)), opacity) if colour or opacity < 1 else None
    plain = Material(name, rgba, base.texture.image if base else None)

    definition, _ = definition_of(plain)
    surface = definition["pbrMetallicRoughness"]
    surface["metallicFactor"] = _fraction(block, "pm", 0)
    if (shininess := _numbers(block.get("ns"))) and any(_colour(block, "ks") or ()):  # As Blender converts it.
        surface["roughnessFactor"] = 1 - math.sqrt(min(max(shininess[0], 0), 1000) / 1000)
    surface["roughnessFactor"] = _fraction(block, "pr", surface["roughnessFactor"])
    if base:
        surface["baseColorTexture"] = _placed(base)
        if (mask := _map(block.get("map_d"), image)) and mask.texture.image is base.texture.image:
            definition["alphaMode"] = "BLEND"
    if any(glow := _colour(block, "ke") or ()):
        definition["emissiveFactor"] = list(glow)
    if lights := _map(block.get("map_ke"), image):
        definition |= {"emissiveTexture": _placed(lights), "emissiveFactor": definition.get("emissiveFactor", [1] * 3)}
    if bumps := _map(block.get("norm") or _normal_map_as_bump(block), image):
        definition["normalTexture"] = _placed(bumps) | {"scale": (*_numbers(bumps.options.get("bm")), 1)[0]}

    _note_unused_maps(block)
    whole = material_from(name, definition, lambda texture: texture)
    return plain if definition_of(whole) == definition_of(plain) else whole


def _normal_map_as_bump(block: _Block) -> str | None:
    """A bump map holds heights, which glTF has no place for. But Blender puts normal maps there, which say so."""
    statement = block.get("map_bump") or block.get("bump") or ""
    return statement if re.search(r"normal|nrm|[_-](n|nor|norm)[_.-]", statement, re.IGNORECASE) else None


def _map(statement: str | None, image: Callable[[str], bytes | None]) -> _Map | None:
    if not statement:
        return None
    name, options = _name_and_options(statement)
    if (data := image(name)) is None:
        return None
    return _Map(Texture(data, _CLAMPED) if options.get("clamp") == "on" else Texture(data), options)


def _name_and_options(statement: str) -> tuple[str, _Block]:
    options: _Block = {}
    start = 0
    while option := _OPTION.match(statement, start):
        options[option[1] or option[3]], start = option[2] or option[4], option.end()
    return statement[start:].strip('"'), options


def _note_unused_maps(block: _Block) -> None:
    used = block.get("map_kd"), block.get("map_ke"), block.get("norm") or _normal_map_as_bump(block)
    names = {_name_and_options(statement)[0] for statement in used if statement}
    for keyword, statement in block.items():
        is_map = keyword.startswith(("map_", "bump", "disp", "decal", "refl"))
        if is_map and (name := _name_and_options(statement)[0]) and name not in names:
            note_unread(SideFileError(name, "is no colour, glow or normal map"))


def _placed(own: _Map) -> Json:
    """With its offset and scale, for a v that points down."""
    u, v = (*_numbers(own.options.get("o")), 0, 0)[:2]
    width, height = (*_numbers(own.options.get("s")), 1, 1)[:2]
    if (u, v, width, height) == (0, 0, 1, 1):
        return {"index": own.texture}
    transform = {"offset": [u, 1 - height - v], "scale": [width, height]}
    return {"index": own.texture, "extensions": {"KHR_texture_transform": transform}}


def _colour(block: _Block, keyword: str) -> tuple[float, float, float] | None:
    if not (numbers := [min(1.0, max(0.0, number)) for number in _numbers(block.get(keyword))]):
        return None
    red, green, blue = numbers[:3] if len(numbers) >= 3 else [numbers[0]] * 3
    return red, green, blue


def _fraction(block: _Block, keyword: str, default: float) -> float:
    return (_colour(block, keyword) or [default])[0]


def _numbers(text: str | None) -> list[float]:
    """Empty if any word is not a number of a sane size, as in `Kd spectral`."""
    with suppress(ValueError):
        numbers = [float(word) for word in (text or "").partition("#")[0].replace(",", ".").split()]
        return numbers if all(abs(number) < 1e30 for number in numbers) else []
    return []
