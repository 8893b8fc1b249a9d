"""A picture of a result: two views and a legend, side by side."""

import unicodedata
from collections import Counter
from contextlib import suppress
from functools import cache
from io import BytesIO
from math import ceil
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from partwise.export import colours
from partwise.export.colours import COLOUR_RAMP, PRIMITIVE_TYPE_COLOURS, UNLABELLED_COLOUR, Colour, part_colours
from partwise.export.names import printable
from partwise.export.rendering import SUPERSAMPLING, render_views
from partwise.geometry.grouping import concatenate_ranges, group_indices
from partwise.geometry.measures import primitive_distances
from partwise.io.writing import embed_png_checksum
from partwise.parts import PRIMITIVE_TYPES, Parts
from partwise.shape import Floats, Shape

_MARGIN = 20  # pixels
_RAMP_QUANTILE = 0.98  # The colour ramp spans this fraction of the residuals.
_MAX_ROWS, _MAX_COLUMNS, _MAX_INDENT = 24, 4, 6
# The legend's lengths are in samples. Pillow antialiases only text, so all is drawn large and then reduced.
_FONT_SIZE, _ROW_HEIGHT, _MAX_NAME_WIDTH = 46, 70, 720
_INDENT, _SWATCH_SIZE, _CROSS_SIZE, _SPACE, _GUTTER = 40, 40, 16, 20, 70
_TEXT_COLOUR, _FAINT_TEXT_COLOUR = (36, 40, 46), (112, 118, 128)
# Pillow's bundled font has little beyond ASCII. It looks for these in the font folders of Linux, macOS and Windows.
_SYSTEM_FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "arial.ttf", "msyh.ttc")
_MISSING_GLYPH = "\uffff"

_Font: TypeAlias = ImageFont.FreeTypeFont | ImageFont.ImageFont


class _LegendRow(NamedTuple):
    """A label with its colour and its number of parts, a part with its colour, or else a heading."""

    depth: int
    text: str
    colour: Colour | None = None
    instances: int = 0


def encode_png(shape: Shape, parts: Parts, colour: str = "part") -> bytes:
    """The parts from the front and from the rear, coloured by one of `defaults.COLOUR_MODES`. Needs no display."""
    element_colours, rows = colour_elements(shape, parts, colour)
    legend = draw_legend(rows, "labels" if parts.is_labelled else "parts")
    panels = [*render_views(shape, parts, element_colours), legend]
    width = sum(panel.width + _MARGIN for panel in panels) + _MARGIN
    height = max(panel.height for panel in panels) + 2 * _MARGIN
    picture, left = Image.new("RGB", (width, height), "white"), _MARGIN
    for panel in panels:
        picture.paste(panel, (left, (height - panel.height) // 2))
        left += panel.width + _MARGIN
    picture.save(file := BytesIO(), "PNG")
    return embed_png_checksum(file.getvalue())


def colour_elements(shape: Shape, parts: Parts, by: str) -> tuple[Floats, list[_LegendRow]]:
    """(elements, 3) sRGB from 0 to 255, and the legend: by "part", its primitive's "type", or "residual" from that."""
    if by == "part":
        return np.array(part_colours(parts), np.float32)[parts.part_of], legend_rows(parts)
    if by == "type":
        counts = sorted(Counter(types := colours.primitive_type_indices(parts)).items())
        rows = [_LegendRow(0, PRIMITIVE_TYPES[kind], PRIMITIVE_TYPE_COLOURS[kind], count) for kind, count in counts]
        return np.array(PRIMITIVE_TYPE_COLOURS, np.float32)[types][parts.part_of], rows

    residuals, last = primitive_residuals(shape, parts), len(COLOUR_RAMP) - 1
    is_known = np.isfinite(residuals)
    step = _nice_step(float(np.quantile(residuals[is_known], _RAMP_QUANTILE)) / last) if is_known.any() else 1.0
    band = np.where(is_known, np.minimum(residuals // step, last), -1).astype(int)
    rows = [_LegendRow(0, "distance from the surface")]
    rows += [_LegendRow(0, f"{rank * step:.3g} to {(rank + 1) * step:.3g}", COLOUR_RAMP[rank]) for rank in range(last)]
    rows += [_LegendRow(0, f"{last * step:.3g} or more", COLOUR_RAMP[last])]
    rows += [] if is_known.all() else [_LegendRow(0, "no surface", UNLABELLED_COLOUR)]
    return np.array([*COLOUR_RAMP, UNLABELLED_COLOUR], np.float32)[band], rows


def primitive_residuals(shape: Shape, parts: Parts) -> Floats:
    """(elements,) each point's distance from its primitive, or that of a face's farthest corner. NaN if it has none."""
    residuals, sizes = np.full(shape.element_count, np.nan), shape.face_sizes
    for part, members in zip(parts.parts, group_indices(parts.part_of, len(parts.parts)), strict=True):
        if part.primitive is None or not part.primitive.is_surface or not len(members):
            continue
        if shape.is_cloud:
            residuals[members] = primitive_distances(part.primitive, shape.vertices[members])
        else:
            corners = shape.vertices[shape.corners[concatenate_ranges(shape.face_starts[members], sizes[members])]]
            firsts = np.cumsum(sizes[members]) - sizes[members]
            residuals[members] = np.maximum.reduceat(primitive_distances(part.primitive, corners), firsts)
    return residuals


def _nice_step(length: float) -> float:
    """Round up to 1, 2 or 5 times a power of ten."""
    power = 10 ** np.floor(np.log10(max(length, 1e-12)))
    return float(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= length))


def legend_rows(parts: Parts) -> list[_LegendRow]:
    """The label hierarchy, depth first in alphabetical order, with unlabelled parts last. With no labels, the parts."""
    if not parts.is_labelled:
        return [_LegendRow(0, parts.name_of(index), colour) for index, colour in enumerate(part_colours(parts))]
    colour_of, counts = colours.label_colours(parts), Counter(part.label for part in parts.parts)
    rows, listed = [], set[tuple[str, ...]]()
    for path, label in sorted((tuple(label.split("/")), label) for label in counts if label):
        rows += [_LegendRow(depth, word) for depth, word in enumerate(path[:-1]) if path[: depth + 1] not in listed]
        rows.append(_LegendRow(len(path) - 1, path[-1], colour_of[label], counts[label]))
        listed.update(path[: depth + 1] for depth in range(len(path)))
    return rows + [_LegendRow(0, "unlabelled", colour_of[label], counts[label]) for label in counts if not label]


def draw_legend(rows: list[_LegendRow], noun: str) -> Image.Image:
    """The rows in columns, on white. Those beyond the last column become "and N more <noun>"."""
    if len(rows) > (capacity := _MAX_ROWS * _MAX_COLUMNS):
        left_out = sum(row.colour is not None for row in rows[capacity - 1 :])
        rows = [*rows[: capacity - 1], _LegendRow(0, f"and {left_out} more {noun}")]
    length = ceil(len(rows) / ceil(len(rows) / _MAX_ROWS))
    columns: list[list[_LegendRow]] = [[]]
    for row in rows:
        if len(columns[-1]) >= length and columns[-1][-1].colour:  # A heading stays with the row below it.
            columns.append([])
        columns[-1].append(row)

    max_column_width = _MAX_INDENT * _INDENT + 2 * _MAX_NAME_WIDTH
    canvas = Image.new("RGB", (len(columns) * max_column_width, max(map(len, columns)) * _ROW_HEIGHT), "white")
    draw, left = ImageDraw.Draw(canvas), 0.0
    for column in columns:
        left = _GUTTER + max(_draw_row(draw, row, left, (line + 0.5) * _ROW_HEIGHT) for line, row in enumerate(column))
    return canvas.crop((0, 0, ceil(left), canvas.height)).reduce(SUPERSAMPLING)


def _draw_row(draw: ImageDraw.ImageDraw, row: _LegendRow, left: float, y: float) -> float:
    """Draw the row with its middle at height `y`, and return where it ends."""
    x, half = left + min(row.depth, _MAX_INDENT) * _INDENT, _SWATCH_SIZE / 2
    if row.colour is None:
        return _draw_text(draw, row.text, x, y, _FAINT_TEXT_COLOUR)
    draw.rounded_rectangle((x, y - half, x + _SWATCH_SIZE, y + half), half / 2, row.colour)
    x = _draw_text(draw, row.text, x + _SWATCH_SIZE + _SPACE, y, _TEXT_COLOUR) + _SPACE
    if not row.instances:
        return x
    for rise in (-_CROSS_SIZE / 2, _CROSS_SIZE / 2):  # The bundled font has no multiplication sign.
        draw.line((x, y + 3 - rise, x + _CROSS_SIZE, y + 3 + rise), _FAINT_TEXT_COLOUR, width=3)
    return _draw_text(draw, str(row.instances), x + _CROSS_SIZE + _SPACE / 4, y, _FAINT_TEXT_COLOUR)


def _draw_text(draw: ImageDraw.ImageDraw, text: str, x: float, y: float, colour: Colour) -> float:
    text, font = choose_font(text, _FONT_SIZE)
    text = ellipsise(text, font, _MAX_NAME_WIDTH)
    draw.text((x, y + _FONT_SIZE / 3), text, colour, font, anchor="ls")
    return x + font.getlength(text)


def choose_font(text: str, size: int) -> tuple[str, _Font]:
    """A font that has all of `text`. Failing that, the bundled one, and the text respelt to suit it."""
    text = printable(unicodedata.normalize("NFC", text))
    for name in None, *_SYSTEM_FONTS:
        if (font := _load_font(name, size)) and all(_has_glyph(font, character) for character in text):
            return text, font
    font = _load_font(None, size) or ImageFont.load_default()
    unaccented = (letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    # Code points are ugly, but unlike empty boxes they keep two names distinct.
    return "".join(letter if _has_glyph(font, letter) else f"<{ord(letter):X}>" for letter in unaccented), font


def ellipsise(text: str, font: _Font, width: float) -> str:
    """Shorten text to `width` pixels in the middle, because long names tend to differ at their ends."""
    short, keep = text, min(len(text) // 2, int(width) // 4)
    while keep > 0 and font.getlength(short) > width:
        short = f"{text[:keep]}…{text[-keep:]}"
        keep -= 1
    return short


@cache
def _load_font(name: str | None, size: int) -> _Font | None:
    with suppress(OSError):
        return ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
    return None


@cache
def _has_glyph(font: _Font, character: str) -> bool:
    """Whether the font draws it as anything but the box that it has for missing characters."""
    return character.isascii() or bytes(font.getmask(character)) != bytes(font.getmask(_MISSING_GLYPH))
