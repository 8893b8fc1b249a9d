"""The picture's legend: the label hierarchy, with a swatch and a count for each label. With no labels, the parts."""

from collections import Counter
from math import ceil
from typing import NamedTuple

from PIL import Image, ImageDraw

from partwise.export.colours import Colour, label_colours, part_colours
from partwise.export.lettering import legible, shortened
from partwise.parts import Parts

_MOST_ROWS, _MOST_COLUMNS, _DEEPEST_INDENT = 24, 4, 6

# Lengths are in samples. Pillow smooths only text, so all is drawn large and then reduced.
_OVERSAMPLING = 2
_FONT_SIZE, _ROW_HEIGHT, _INDENT, _SWATCH, _CROSS, _SPACE, _GUTTER, _WIDEST_NAME = 46, 70, 40, 40, 16, 20, 70, 720
_INK, _FAINT_INK = (36, 40, 46), (112, 118, 128)


class Row(NamedTuple):
    """A label with its colour and its number of parts, a part with its colour, or else a heading."""

    depth: int
    text: str
    colour: Colour | None = None
    instances: int = 0


def legend_rows(parts: Parts) -> list[Row]:
    """Depth first through the hierarchy, in alphabetical order, with unlabelled parts last."""
    if not parts.is_labelled:
        return [Row(0, parts.name_of(index), colour) for index, colour in enumerate(part_colours(parts))]
    colours = label_colours(parts)
    counts = Counter(part.label for part in parts.parts)
    rows, listed = [], set[tuple[str, ...]]()
    for path, label in sorted((tuple(label.split("/")), label) for label in counts if label):
        rows += [Row(depth, word) for depth, word in enumerate(path[:-1]) if path[: depth + 1] not in listed]
        rows.append(Row(len(path) - 1, path[-1], colours[label], counts[label]))
        listed.update(path[: depth + 1] for depth in range(len(path)))
    return rows + [Row(0, "unlabelled", colours[label], counts[label]) for label in counts if not label]


def draw_legend(parts: Parts, rows: list[Row] | None = None) -> Image.Image:
    """On white, in as many columns as it needs. `rows` stand in for the parts' own."""
    columns = _columns(rows or legend_rows(parts), "labels" if parts.is_labelled else "parts")
    widest_column = _DEEPEST_INDENT * _INDENT + 2 * _WIDEST_NAME
    canvas = Image.new("RGB", (len(columns) * widest_column, max(map(len, columns)) * _ROW_HEIGHT), "white")
    draw = ImageDraw.Draw(canvas)
    left = 0.0
    for column in columns:
        left = _GUTTER + max(_draw_row(draw, row, left, (line + 0.5) * _ROW_HEIGHT) for line, row in enumerate(column))
    return canvas.crop((0, 0, ceil(left), canvas.height)).reduce(_OVERSAMPLING)


def _columns(rows: list[Row], things: str) -> list[list[Row]]:
    room = _MOST_ROWS * _MOST_COLUMNS
    if len(rows) > room:
        left_out = sum(row.colour is not None for row in rows[room - 1 :])
        rows = [*rows[: room - 1], Row(0, f"and {left_out} more {things}")]
    length = ceil(len(rows) / ceil(len(rows) / _MOST_ROWS))
    columns: list[list[Row]] = [[]]
    for row in rows:
        if len(columns[-1]) >= length and columns[-1][-1].colour:  # a heading stays with what it heads
            columns.append([])
        columns[-1].append(row)
    return columns


def _draw_row(draw: ImageDraw.ImageDraw, row: Row, left: float, y: float) -> float:
    """Draw the row with its middle at height `y`, and return where it ends."""
    x = left + min(row.depth, _DEEPEST_INDENT) * _INDENT
    if row.colour is None:
        return _write(draw, row.text, x, y, _FAINT_INK)
    draw.rounded_rectangle((x, y - _SWATCH / 2, x + _SWATCH, y + _SWATCH / 2), _SWATCH / 4, row.colour)
    x = _write(draw, row.text, x + _SWATCH + _SPACE, y, _INK) + _SPACE
    if not row.instances:
        return x
    for rise in (-_CROSS / 2, _CROSS / 2):  # the bundled font has no multiplication sign
        draw.line((x, y + 3 - rise, x + _CROSS, y + 3 + rise), _FAINT_INK, width=3)
    return _write(draw, str(row.instances), x + _CROSS + _SPACE / 4, y, _FAINT_INK)


def _write(draw: ImageDraw.ImageDraw, text: str, x: float, y: float, ink: Colour) -> float:
    text, font = legible(text, _FONT_SIZE)
    text = shortened(text, font, _WIDEST_NAME)
    draw.text((x, y + _FONT_SIZE / 3), text, ink, font, anchor="ls")
    return x + font.getlength(text)
