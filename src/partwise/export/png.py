"""A picture of a result: two views and a legend, side by side."""

from io import BytesIO

from PIL import Image

from partwise.export.legend import draw_legend
from partwise.export.paints import paint
from partwise.export.views import draw_views
from partwise.files.seal import sealed_png
from partwise.parts import Parts
from partwise.shape import Shape

_MARGIN = 20  # pixels


def encode_png(shape: Shape, parts: Parts, colour: str) -> bytes:
    """The parts from the front and from the rear, as a PNG file. Needs no display."""
    painting = paint(shape, parts, colour)
    panels = [*draw_views(shape, parts, painting.colours), draw_legend(parts, painting.legend)]
    width = sum(panel.width + _MARGIN for panel in panels) + _MARGIN
    height = max(panel.height for panel in panels) + 2 * _MARGIN
    picture = Image.new("RGB", (width, height), "white")
    left = _MARGIN
    for panel in panels:
        picture.paste(panel, (left, (height - panel.height) // 2))
        left += panel.width + _MARGIN
    file = BytesIO()
    picture.save(file, "PNG")
    return sealed_png(file.getvalue())
