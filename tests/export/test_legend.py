import numpy as np

from partwise.export import png
from partwise.export.png import draw_legend, legend_rows


def test_rows_follow_the_hierarchy(boxes):
    _, parts = boxes(["chair/seat", None, "chair/base/leg", "chair/arm/bar", "chair/base/leg", "chair/arm"])
    assert [(row.depth, row.text, row.instances) for row in legend_rows(parts)] == [
        (0, "chair", 0),
        (1, "arm", 1),
        (2, "bar", 1),
        (1, "base", 0),
        (2, "leg", 2),
        (1, "seat", 1),
        (0, "unlabelled", 1),
    ]


def test_forty_labels_all_get_a_swatch(boxes):
    _, parts = boxes([f"machine/unit_{index // 5}/piece_{index}" for index in range(40)])
    legend = draw_legend(legend_rows(parts), "labels")
    swatches = {colour for count, colour in legend.getcolors(1 << 24) if count > 250}
    assert len(swatches & {row.colour for row in legend_rows(parts)}) == 40
    assert legend.height < 900


def test_hundreds_of_long_labels_stay_within_bounds(boxes):
    legend = draw_legend(legend_rows(boxes([f"{'long' * 30}_{index}" for index in range(300)])[1]), "labels")
    assert legend.width < 2200 and legend.height < 900
    assert (np.asarray(legend)[:, -1] == 255).all()


def test_long_names_keep_both_ends():
    text, font = png.choose_font("left_" + "very_" * 40 + "long_7", 20)
    short = png.ellipsise(text, font, 200)
    assert short.startswith("left_") and short.endswith("long_7") and font.getlength(short) <= 200
    assert png.ellipsise("leg", font, 200) == "leg"


def test_names_stay_distinct_on_a_system_with_no_fonts(monkeypatch):
    monkeypatch.setattr(png, "_SYSTEM_FONTS", ("no such font.ttf",))
    assert png.choose_font("Rückenlehne\n2", 20)[0] == "Ruckenlehne 2"
    assert png.choose_font("脚", 20)[0] == "<811A>"
