"""A picture of a result: two views and a legend, side by side."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from io import BytesIO
from math import ceil
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from partwise.export.colours import (
    COLOUR_RAMP,
    PRIMITIVE_TYPE_COLOURS,
    UNLABELLED_COLOUR,
    Colour,
    label_colours,
    part_colours,
    primitive_colours,
    primitive_type_indices,
)
from partwise.export.rendering import render_views
from partwise.geometry.measures import primitive_distances
from partwise.geometry.ragged import concatenate_ranges, group_indices
from partwise.io.writing import embed_png_checksum
from partwise.parts import PRIMITIVE_TYPES, Parts
from partwise.shape import Floats, Shape

_MARGIN = 20  # pixels


def encode_png(shape: Shape, parts: Parts, colour: str) -> bytes:
    """The parts from the front and from the rear, as a PNG file. Needs no display."""
    painting = colour_elements(shape, parts, colour)
    panels = [*render_views(shape, parts, painting.colours), draw_legend(parts, painting.legend)]
    width = sum(panel.width + _MARGIN for panel in panels) + _MARGIN
    height = max(panel.height for panel in panels) + 2 * _MARGIN
    picture = Image.new("RGB", (width, height), "white")
    left = _MARGIN
    for panel in panels:
        picture.paste(panel, (left, (height - panel.height) // 2))
        left += panel.width + _MARGIN
    file = BytesIO()
    picture.save(file, "PNG")
    return embed_png_checksum(file.getvalue())


# MERGED: Fonts for names in any script. Pillow's bundled one has little beyond ASCII.

_Font: TypeAlias = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Common on Linux, macOS and Windows. Pillow looks for them in the system's font folders.
_SYSTEM_FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "arial.ttf", "msyh.ttc")
_MISSING_GLYPH = "\uffff"


def choose_font(text: str, size: int) -> tuple[str, _Font]:
    """A font that has all of `text`. Failing that, the bundled one, and the text respelt to suit it."""
    text = "".join(character if character.isprintable() else " " for character in unicodedata.normalize("NFC", text))
    for font in _available_fonts(size):
        if all(_has_glyph(font, character) for character in text):
            return text, font
    font = next(_available_fonts(size))
    unaccented = (each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    # Code points are ugly, but unlike empty boxes they tell two names apart.
    return "".join(each if _has_glyph(font, each) else f"<{ord(each):X}>" for each in unaccented), font


def ellipsise(text: str, font: _Font, width: float) -> str:
    """Cut to `width` pixels in the middle, because long names tend to differ at their ends."""
    short, keep = text, min(len(text) // 2, int(width) // 4)
    while keep > 0 and font.getlength(short) > width:
        short = f"{text[:keep]}…{text[-keep:]}"
        keep -= 1
    return short


def _available_fonts(size: int) -> Iterator[_Font]:
    for name in (None, *_SYSTEM_FONTS):
        if font := _load_font(name, size):
            yield font


@cache
def _load_font(name: str | None, size: int) -> _Font | None:
    with suppress(OSError):
        return ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
    return None


@cache
def _has_glyph(font: _Font, character: str) -> bool:
    """A font draws every character that it lacks as one same box."""
    return character.isascii() or bytes(font.getmask(character)) != bytes(font.getmask(_MISSING_GLYPH))


# MERGED: The picture's legend: the label hierarchy, with a swatch and a count for each label. With no labels, the parts.

_MAX_ROWS, _MAX_COLUMNS, _MAX_INDENT = 24, 4, 6

# Lengths are in samples. Pillow smooths only text, so all is drawn large and then reduced.
_SUPERSAMPLING = 2
_FONT_SIZE, _ROW_HEIGHT, _INDENT, _SWATCH_SIZE, _CROSS_SIZE, _SPACE, _GUTTER, _MAX_NAME_WIDTH = (
    46,
    70,
    40,
    40,
    16,
    20,
    70,
    720,
)
_TEXT_COLOUR, _FAINT_TEXT_COLOUR = (36, 40, 46), (112, 118, 128)


class _LegendRow(NamedTuple):
    """A label with its colour and its number of parts, a part with its colour, or else a heading."""

    depth: int
    text: str
    colour: Colour | None = None
    instances: int = 0


def legend_rows(parts: Parts) -> list[_LegendRow]:
    """Depth first through the hierarchy, in alphabetical order, with unlabelled parts last."""
    if not parts.is_labelled:
        return [_LegendRow(0, parts.name_of(index), colour) for index, colour in enumerate(part_colours(parts))]
    colours = label_colours(parts)
    counts = Counter(part.label for part in parts.parts)
    rows, listed = [], set[tuple[str, ...]]()
    for path, label in sorted((tuple(label.split("/")), label) for label in counts if label):
        rows += [_LegendRow(depth, word) for depth, word in enumerate(path[:-1]) if path[: depth + 1] not in listed]
        rows.append(_LegendRow(len(path) - 1, path[-1], colours[label], counts[label]))
        listed.update(path[: depth + 1] for depth in range(len(path)))
    return rows + [_LegendRow(0, "unlabelled", colours[label], counts[label]) for label in counts if not label]


def draw_legend(parts: Parts, rows: list[_LegendRow] | None = None) -> Image.Image:
    """On white, in as many columns as it needs. `rows` stand in for the parts' own."""
    columns = _split_into_columns(rows or legend_rows(parts), "labels" if parts.is_labelled else "parts")
    widest_column = _MAX_INDENT * _INDENT + 2 * _MAX_NAME_WIDTH
    canvas = Image.new("RGB", (len(columns) * widest_column, max(map(len, columns)) * _ROW_HEIGHT), "white")
    draw = ImageDraw.Draw(canvas)
    left = 0.0
    for column in columns:
        left = _GUTTER + max(_draw_row(draw, row, left, (line + 0.5) * _ROW_HEIGHT) for line, row in enumerate(column))
    return canvas.crop((0, 0, ceil(left), canvas.height)).reduce(_SUPERSAMPLING)


def _split_into_columns(rows: list[_LegendRow], things: str) -> list[list[_LegendRow]]:
    room = _MAX_ROWS * _MAX_COLUMNS
    if len(rows) > room:
        left_out = sum(row.colour is not None for row in rows[room - 1 :])
        rows = [*rows[: room - 1], _LegendRow(0, f"and {left_out} more {things}")]
    length = ceil(len(rows) / ceil(len(rows) / _MAX_ROWS))
    columns: list[list[_LegendRow]] = [[]]
    for row in rows:
        if len(columns[-1]) >= length and columns[-1][-1].colour:  # a heading stays with what it heads
            columns.append([])
        columns[-1].append(row)
    return columns


def _draw_row(draw: ImageDraw.ImageDraw, row: _LegendRow, left: float, y: float) -> float:
    """Draw the row with its middle at height `y`, and return where it ends."""
    x = left + min(row.depth, _MAX_INDENT) * _INDENT
    if row.colour is None:
        return _draw_text(draw, row.text, x, y, _FAINT_TEXT_COLOUR)
    draw.rounded_rectangle(
        (x, y - _SWATCH_SIZE / 2, x + _SWATCH_SIZE, y + _SWATCH_SIZE / 2), _SWATCH_SIZE / 4, row.colour
    )
    x = _draw_text(draw, row.text, x + _SWATCH_SIZE + _SPACE, y, _TEXT_COLOUR) + _SPACE
    if not row.instances:
        return x
    for rise in (-_CROSS_SIZE / 2, _CROSS_SIZE / 2):  # the bundled font has no multiplication sign
        draw.line((x, y + 3 - rise, x + _CROSS_SIZE, y + 3 + rise), _FAINT_TEXT_COLOUR, width=3)
    return _draw_text(draw, str(row.instances), x + _CROSS_SIZE + _SPACE / 4, y, _FAINT_TEXT_COLOUR)


def _draw_text(draw: ImageDraw.ImageDraw, text: str, x: float, y: float, ink: Colour) -> float:
    text, font = choose_font(text, _FONT_SIZE)
    text = ellipsise(text, font, _MAX_NAME_WIDTH)
    draw.text((x, y + _FONT_SIZE / 3), text, ink, font, anchor="ls")
    return x + font.getlength(text)


# MERGED: What a picture's colours say: each face's or point's part, its type of surface, or its distance from that.


class _Colouring(NamedTuple):
    """`colours` is (elements, 3) sRGB from 0 to 255."""

    colours: Floats
    legend: list[_LegendRow]


def colour_elements(shape: Shape, parts: Parts, by: str) -> _Colouring:
    """`by` is one of `defaults.PAINTS`."""
    if by == "part":
        return _Colouring(np.array(part_colours(parts), np.float32)[parts.part_of], legend_rows(parts))
    if by == "type":
        counts = Counter(primitive_type_indices(parts))
        rows = [
            _LegendRow(0, PRIMITIVE_TYPES[kind], PRIMITIVE_TYPE_COLOURS[kind], count)
            for kind, count in sorted(counts.items())
        ]
        return _Colouring(np.array(primitive_colours(parts), np.float32)[parts.part_of], rows)

    misses = primitive_residuals(shape, parts)
    is_known = np.isfinite(misses)
    step = _nice_step(float(np.quantile(misses[is_known], 0.98)) / (len(COLOUR_RAMP) - 1)) if is_known.any() else 1.0
    band = np.where(is_known, np.minimum(misses // step, len(COLOUR_RAMP) - 1), -1).astype(int)
    texts = [f"{rank * step:.3g} to {(rank + 1) * step:.3g}" for rank in range(len(COLOUR_RAMP) - 1)]
    rows = [_LegendRow(0, *own) for own in zip([*texts, f"{len(texts) * step:.3g} or more"], COLOUR_RAMP, strict=True)]
    rows += [_LegendRow(0, "no surface", UNLABELLED_COLOUR)] * (not is_known.all())
    return _Colouring(
        np.array([*COLOUR_RAMP, UNLABELLED_COLOUR], np.float32)[band],
        [_LegendRow(0, "distance from the surface"), *rows],
    )


def primitive_residuals(shape: Shape, parts: Parts) -> Floats:
    """(elements,) each point's distance from its primitive, or that of a face's farthest corner. NaN if it has none."""
    misses, sizes = np.full(shape.element_count, np.nan), shape.face_sizes
    for part, members in zip(parts.parts, group_indices(parts.part_of, len(parts.parts)), strict=True):
        if part.primitive is None or not part.primitive.is_surface or not len(members):
            continue
        if shape.is_cloud:
            misses[members] = primitive_distances(part.primitive, shape.vertices[members])
        else:
            corners = shape.vertices[shape.corners[concatenate_ranges(shape.face_starts[members], sizes[members])]]
            firsts = np.cumsum(sizes[members]) - sizes[members]
            misses[members] = np.maximum.reduceat(primitive_distances(part.primitive, corners), firsts)
    return misses


def _nice_step(length: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10 ** np.floor(np.log10(max(length, 1e-12)))
    return float(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= length))
