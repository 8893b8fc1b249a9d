"""The colours of labels and parts, which are the same in every format, and materials made from them."""

import json
from dataclasses import replace
from functools import cache
from typing import TypeAlias

import numpy as np

from partwise.io.appearance import material_to_gltf, srgb_to_linear
from partwise.io.scene_graph import distinct_face_table
from partwise.parts import FREEFORM, INVALID_PART, PRIMITIVE_TYPES, Parts
from partwise.shape import FaceTable, Ints, Material, Shape

Colour: TypeAlias = tuple[int, int, int]
"""sRGB, from 0 to 255."""

_ORANGE, _RED, _BLUE, _SKY = (242, 142, 62), (226, 88, 92), (66, 124, 200), (116, 204, 222)
_VIOLET, _JADE, _PINK, _YELLOW = (156, 122, 208), (62, 168, 132), (244, 160, 186), (248, 208, 92)
_BROWN, _LIME, _PLUM, _PETROL = (158, 110, 80), (170, 208, 96), (176, 66, 138), (36, 112, 124)
# Labels take these in alphabetical order, which keeps siblings together, so neighbours here differ most.
_BASE_PALETTE = _ORANGE, _RED, _BLUE, _SKY, _VIOLET, _JADE, _PINK, _YELLOW, _BROWN, _LIME, _PLUM, _PETROL
UNLABELLED_COLOUR = 176, 179, 184
PRIMITIVE_TYPE_COLOURS = _BLUE, _ORANGE, _JADE, _RED, _VIOLET, UNLABELLED_COLOUR
COLOUR_RAMP = _BLUE, _SKY, _LIME, _YELLOW, _ORANGE, (200, 50, 60)

_MAX_COLOURS = 512
_MIN_CHROMA, _MAX_CHROMA, _MIN_BRIGHTNESS, _MAX_BRIGHTNESS = 50, 160, 75, 215
_CHANNEL_WEIGHTS = 3, 4, 2  # A cheap approximation of perceptual distance.
_PART_COLOUR_EXTRAS = {"partwise": "part colour"}


def part_colours(parts: Parts) -> list[Colour]:
    """For each part, its label's colour or, where no part has a label, its instance colour."""
    if not parts.is_labelled:
        return instance_colours(parts)
    by_label = label_colours(parts)
    return [by_label[part.label] for part in parts.parts]


def instance_colours(parts: Parts) -> list[Colour]:
    pairs = zip(parts.parts, palette(len(parts.parts)), strict=True)
    return [UNLABELLED_COLOUR if part.name == INVALID_PART else colour for part, colour in pairs]


def label_colours(parts: Parts) -> dict[str | None, Colour]:
    """A colour for each label in `parts`, and grey for None."""
    labels = sorted({part.label for part in parts.parts if part.label})
    colours = dict(zip(labels, palette(len(labels)), strict=True))
    return {part.label: colours.get(part.label or "", UNLABELLED_COLOUR) for part in parts.parts}


def primitive_type_indices(parts: Parts) -> list[int]:
    """For each part, an index into `PRIMITIVE_TYPES` and `PRIMITIVE_TYPE_COLOURS`."""
    return [PRIMITIVE_TYPES.index(part.primitive.type if part.primitive else FREEFORM) for part in parts.parts]


def palette(count: int) -> list[Colour]:
    """`count` colours, distinct up to `_MAX_COLOURS`. A shorter palette is a prefix of a longer one."""
    distinct = _BASE_PALETTE if count <= len(_BASE_PALETTE) else _extended_palette(min(count, _MAX_COLOURS))
    return [distinct[rank % len(distinct)] for rank in range(count)]


@cache
def _extended_palette(count: int) -> tuple[Colour, ...]:
    """The base palette, continued by farthest-point sampling of a grid of colours that are neither dull nor loud."""
    levels = np.arange(40, 256, 19)
    grid = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3)
    chroma, brightness = np.ptp(grid, axis=1), grid.mean(axis=1)
    is_moderate = (chroma > _MIN_CHROMA) & (chroma < _MAX_CHROMA)
    candidates = grid[is_moderate & (brightness > _MIN_BRIGHTNESS) & (brightness < _MAX_BRIGHTNESS)]
    colours = [UNLABELLED_COLOUR, *_BASE_PALETTE]
    distances = np.full(len(candidates), np.inf)
    for rank in range(count):
        np.minimum(distances, (candidates - colours[rank]) ** 2 @ _CHANNEL_WEIGHTS, out=distances)
        if rank == len(colours) - 1:
            colours.append(tuple(candidates[distances.argmax()].tolist()))
    return tuple(colours[1:])


def has_appearance(shape: Shape) -> bool:
    """Whether it has materials or colours to keep. Bare names, uniform grey and a result's colours do not count."""
    if shape.materials and any(map(_defines_appearance, shape.materials.items)):
        return True
    if shape.colours is None or shape.predicted:
        return False
    return bool((shape.colours[:, :3] != shape.colours[0, 0]).any())


def _defines_appearance(material: Material) -> bool:
    if material.gltf is None:
        return bool(material.colour or material.texture)
    return bool(json.loads(material.gltf).get("extras") != _PART_COLOUR_EXTRAS)


def part_materials(parts: Parts) -> list[Material]:
    """A plain material for each part, named for its label or, where no part has one, for the part."""
    materials, is_labelled = [], parts.is_labelled
    for index, (red, green, blue) in enumerate(srgb_to_linear(part_colours(parts)).round(5).tolist()):
        name = (parts.parts[index].label or "unlabelled") if is_labelled else parts.name_of(index)
        materials.append(Material(name, (red, green, blue, 1)))
    return materials


def mark_as_part_colour(material: Material) -> Material:
    """As a glTF material that `has_appearance` ignores when the file is read again."""
    return Material(material.name, gltf=json.dumps(material_to_gltf(material)[0] | {"extras": _PART_COLOUR_EXTRAS}))


def apply_part_colours(shape: Shape, parts: Parts) -> Shape:
    """Give each face its part's material, or each point its part's colour."""
    if shape.is_cloud:
        opaque = np.array([(*colour, 255) for colour in part_colours(parts)], np.uint8)
        return replace(shape, colours=opaque[parts.part_of])
    return replace(shape, materials=_compact_materials(part_materials(parts), parts.part_of), colours=None)


def fill_missing_materials(shape: Shape) -> Shape:
    """Give each face a material with a colour, which is white where the file has none."""
    if shape.is_cloud:
        return shape
    table = shape.materials or FaceTable[Material]((), np.full(shape.face_count, -1))
    materials = [replace(item, colour=item.colour or (1.0,) * 4) for item in (*table.items, Material("plain"))]
    return replace(shape, materials=_compact_materials(materials, table.of_face % len(materials)))


def _compact_materials(materials: list[Material], of_face: Ints) -> FaceTable[Material] | None:
    """A table of the distinct materials that are in use."""
    uses = zip(materials, np.bincount(of_face, minlength=len(materials)), strict=True)
    return distinct_face_table([material if count else None for material, count in uses], of_face)
