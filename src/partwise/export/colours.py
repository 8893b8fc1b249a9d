"""One colour a label, or a part where there are no labels. They are the same in every format."""

import json
from dataclasses import replace
from functools import cache
from typing import TypeAlias

import numpy as np

from partwise.io.appearance import material_to_gltf, srgb_to_linear
from partwise.parts import FREEFORM, INVALID_PART, PRIMITIVE_TYPES, Parts
from partwise.shape import FaceTable, Ints, Material, Shape

Colour: TypeAlias = tuple[int, int, int]
"""sRGB, from 0 to 255."""

UNLABELLED_COLOUR: Colour = (176, 179, 184)

# Labels take these in alphabetical order, which keeps siblings together, so neighbours here differ most.
_BASE_PALETTE: tuple[Colour, ...] = (
    (242, 142, 62),  # orange
    (226, 88, 92),  # red
    (66, 124, 200),  # blue
    (116, 204, 222),  # sky
    (156, 122, 208),  # violet
    (62, 168, 132),  # jade
    (244, 160, 186),  # pink
    (248, 208, 92),  # yellow
    (158, 110, 80),  # brown
    (170, 208, 96),  # lime
    (176, 66, 138),  # plum
    (36, 112, 124),  # petrol
)
_MAX_COLOURS = 512


def part_colours(parts: Parts) -> list[Colour]:
    """Each part's label's colour or, where no part has a label, one of its own."""
    if parts.is_labelled:
        by_label = label_colours(parts)
        return [by_label[part.label] for part in parts.parts]
    return instance_colours(parts)


def instance_colours(parts: Parts) -> list[Colour]:
    own = zip(parts.parts, palette(len(parts.parts)), strict=True)
    return [UNLABELLED_COLOUR if part.name == INVALID_PART else colour for part, colour in own]


def label_colours(parts: Parts) -> dict[str | None, Colour]:
    """A colour for each label in `parts`, and grey for None."""
    labels = sorted({part.label for part in parts.parts if part.label})
    colours = dict(zip(labels, palette(len(labels)), strict=True))
    return {part.label: colours.get(part.label or "", UNLABELLED_COLOUR) for part in parts.parts}


def palette(count: int) -> list[Colour]:
    """A longer one starts with a shorter. Colours repeat only beyond `_MAX_COLOURS`."""
    distinct = _BASE_PALETTE if count <= len(_BASE_PALETTE) else _extended_palette(min(count, _MAX_COLOURS))
    return [distinct[rank % len(distinct)] for rank in range(count)]


@cache
def _extended_palette(count: int) -> tuple[Colour, ...]:
    """The favourites, then again and again the colour that is farthest from all before it."""
    levels = np.arange(40, 256, 19)
    candidates = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3)
    chroma, brightness = np.ptp(candidates, axis=1), candidates.mean(axis=1)
    candidates = candidates[(chroma > 50) & (chroma < 160) & (brightness > 75) & (brightness < 215)]  # not dull or loud
    palette = [UNLABELLED_COLOUR, *_BASE_PALETTE]
    distances = np.full(len(candidates), np.inf)
    for rank in range(count):
        # The weights are a cheap stand-in for the eye's sensitivity to each channel.
        np.minimum(distances, (candidates - palette[rank]) ** 2 @ [3, 4, 2], out=distances)
        if rank == len(palette) - 1:
            palette.append(tuple(candidates[distances.argmax()].tolist()))
    return tuple(palette[1:])


PRIMITIVE_TYPE_COLOURS = (
    (66, 124, 200),
    (242, 142, 62),
    (62, 168, 132),
    (226, 88, 92),
    (156, 122, 208),
    UNLABELLED_COLOUR,
)
COLOUR_RAMP = (66, 124, 200), (116, 204, 222), (170, 208, 96), (248, 208, 92), (242, 142, 62), (200, 50, 60)


def primitive_colours(parts: Parts) -> list[Colour]:
    return [PRIMITIVE_TYPE_COLOURS[kind] for kind in primitive_type_indices(parts)]


def primitive_type_indices(parts: Parts) -> list[int]:
    return [PRIMITIVE_TYPES.index(part.primitive.type if part.primitive else FREEFORM) for part in parts.parts]


_PART_COLOUR_EXTRAS = {"partwise": "part colour"}


def has_appearance(shape: Shape) -> bool:
    """A material that is only a name is none. Nor is one shade of grey all over, or an earlier result's colours."""
    if shape.materials and any(map(_defines_appearance, shape.materials.items)):
        return True
    if shape.colours is None or shape.predicted:
        return False
    return bool((shape.colours[:, :3] != shape.colours[0, 0]).any())


def part_materials(parts: Parts) -> list[Material]:
    """One for each part, named for its label or, where no part has one, for the part."""
    materials, is_labelled = [], parts.is_labelled
    for index, (red, green, blue) in enumerate(srgb_to_linear(part_colours(parts)).round(5).tolist()):
        name = (parts.parts[index].label or "unlabelled") if is_labelled else parts.name_of(index)
        definition, _ = material_to_gltf(Material(name, (red, green, blue, 1)))
        materials.append(Material(name, gltf=json.dumps(definition | {"extras": _PART_COLOUR_EXTRAS})))
    return materials


def _defines_appearance(material: Material) -> bool:
    if material.gltf is None:
        return bool(material.colour or material.texture)
    return bool(json.loads(material.gltf).get("extras") != _PART_COLOUR_EXTRAS)


# MERGED: A shape with a look all over, which any piece of it keeps.

_WHITE = 1.0, 1.0, 1.0, 1.0


def apply_part_colours(shape: Shape, parts: Parts) -> Shape:
    """Each face has its part's material, or each point its part's colour."""
    swatches = np.array(part_colours(parts), np.uint8)
    if shape.is_cloud:
        return replace(shape, colours=np.pad(swatches, ((0, 0), (0, 1)), constant_values=255)[parts.part_of])
    named = zip(part_materials(parts), srgb_to_linear(swatches).round(5).tolist(), strict=True)
    materials = [Material(material.name, (red, green, blue, 1)) for material, (red, green, blue) in named]
    return replace(shape, materials=_compact_materials(materials, parts.part_of), colours=None)


def fill_missing_materials(shape: Shape) -> Shape:
    """Each face has a material, which is plain white where the file gave it no look."""
    if shape.is_cloud:
        return shape
    own = shape.materials or FaceTable[Material]((), np.full(shape.face_count, -1))
    materials = [replace(each, colour=each.colour or _WHITE) for each in (*own.items, Material("plain"))]
    return replace(shape, materials=_compact_materials(materials, own.of_face % len(materials)))


def _compact_materials(materials: list[Material], of_face: Ints) -> FaceTable[Material]:
    """Those that have faces, each once."""
    numbers: dict[Material, int] = {}
    uses = zip(materials, np.bincount(of_face, minlength=len(materials)), strict=True)
    number_of = np.array([numbers.setdefault(material, len(numbers)) if count else -1 for material, count in uses])
    return FaceTable(tuple(numbers), number_of[of_face])
