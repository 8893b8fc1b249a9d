"""The pages, in headless Chromium."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import partwise
from partwise import Part, Parts
from partwise.cli import main
from partwise.export.colours import palette, part_colours
from partwise.export.obj import encode_obj
from partwise.geometry.measures import part_fractions
from partwise.geometry.sampling import sample_surface
from partwise.geometry.transforms import forward_kinematics
from partwise.parts import Source
from partwise.synth.mechanisms import make_cabinet
from partwise.synth.poses import apply_pose

HOSTILE = "<b>x</b>", "../x", "</script><img src=x onerror=alert(1)>", "<!--", "__proto__", "$script"


@pytest.fixture
def show(visit, tmp_path):
    return lambda shape, parts: visit(partwise.save(shape, parts, tmp_path / "result", to="html")[1])


def test_parts_are_coloured_picked_hidden_and_exploded(show, table):
    shape, parts = table(1).shape, table(1).parts
    parts = replace(
        parts, parts=tuple(Part(f"piece{i}", part.label, 0.5 + i / 20) for i, part in enumerate(parts.parts))
    )
    tab, (top, leg, *_) = show(shape, parts), part_colours(parts)
    tab.page.mouse.click(*tab.point_on(top))
    for text in "piece0", "Table/Top", "0.50":
        expect(tab.page.locator(".card")).to_contain_text(text)
    tab.page.keyboard.press("Escape")

    gap = tab.showing(leg)[:, 1].mean() - tab.showing(top)[:, 1].mean()
    size = len(tab.showing(top)) ** 0.5
    tab.page.get_by_label("Explode").fill("1.5")
    assert (tab.showing(leg)[:, 1].mean() - tab.showing(top)[:, 1].mean()) / len(tab.showing(top)) ** 0.5 > gap / size
    tab.page.get_by_label("Show Base").uncheck()
    assert not len(tab.showing(leg)) and len(tab.showing(top))
    tab.page.get_by_text("Show all").click()
    assert len(tab.showing(leg))


@pytest.mark.parametrize("form", ["mesh", "cloud"])
def test_the_slider_gives_the_levels_of_a_split(show, table, form):
    shape = table(1).shape
    if form == "cloud":
        shape = partwise.Shape.from_points(
            [*sample_surface(shape, 3000, np.random.default_rng(0)).points, [np.nan] * 3]
        )
    parts = partwise.split(shape)
    tab = show(shape, parts)
    for count in 2, 12:
        tab.page.get_by_role("slider", name="Parts").fill(str(count - 1))
        level = parts.at(count)
        expect(tab.page.locator(".tree .name")).to_have_text([part.name for part in level.parts])
        fractions = part_fractions(shape, level)
        tab.page.get_by_title(f"part_{fractions.argmax() + 1}", exact=True).click()
        expect(tab.page.locator(".card")).to_contain_text(f"{fractions.max():.1%}")


def test_a_primitive_shows_its_numbers(show, plate):
    hole = partwise.Primitive("cylinder", (10, 10, 0), (0, 0, 1), 3, side="hole", extent=((0, 2 * np.pi), (0, 12)))
    tab = show(plate, Parts((Part("bore", primitive=hole),), np.zeros(plate.face_count, int), Source("")))
    tab.page.get_by_text("bore").click()
    expect(tab.page.locator(".card dd")).to_contain_text(["hole", "6.000", "12.000", "(10.000, 10.000, 0.000)", "+z"])


@pytest.mark.parametrize("column", ["left", "drawers"])
def test_a_joints_slider_moves_its_link_as_the_joint_says(visit, tmp_path, column):
    shape, parts = (example := make_cabinet(0, (column,))).shape, example.parts
    tab = visit(partwise.save(shape, parts, tmp_path / "shut", to="html")[1])
    colour = part_colours(parts)[1]
    shut = tab.showing(colour).mean(axis=0)
    slider = tab.page.get_by_role("slider", name=parts.name_of(1))
    slider.evaluate("(slider) => { slider.value = slider.max; slider.dispatchEvent(new Event('input')); }")
    tab.page.keyboard.press("Escape")
    moved = tab.showing(colour).mean(axis=0) - shut

    motions = forward_kinematics(parts.joints, [0, parts.joints[1].limits[1], *[0] * len(parts.parts)])
    opened, link = apply_pose(shape, parts.part_of, motions), np.repeat(parts.part_of == 1, shape.face_sizes)
    shift = (opened.vertices[opened.corners] - shape.vertices[shape.corners])[link].mean(axis=0)
    rightwards = shift @ [np.cos(np.radians(34)), 0, np.sin(np.radians(34))]
    assert abs(moved[0]) > 5 and np.sign(moved[0]) == np.sign(rightwards)


def test_names_and_labels_stay_text(show, table):
    shape = replace(table(1).shape, name="</title><i>y</i>.obj")
    tab = show(shape, Parts(tuple(Part(text, text) for text in HOSTILE), np.arange(42) % 6, Source("")))
    for text in HOSTILE:
        tab.page.locator("div.row").get_by_text(text, exact=True).click()
        expect(tab.page.locator(".card dd").first).to_have_text(text)
    expect(tab.page.locator("b, i, img")).to_have_count(0)
    assert tab.page.title().startswith(shape.name)


def test_eval_shows_where_labellings_differ(visit, table, write_example, tmp_path):
    true = table(1)
    wrong = replace(true.parts, parts=(true.parts.parts[1], *true.parts.parts[1:]))
    write_example(true, tmp_path / "truth/a/table.obj")
    write_example(replace(true, parts=wrong), tmp_path / "guess/a/table.obj")
    assert (
        main(["eval", *(str(tmp_path / name) for name in ("guess", "truth")), "--to", "html", "-o", str(tmp_path)]) == 0
    )

    tab = visit(tmp_path / "a/table.diff.html")
    top = tab.showing((226, 72, 78))
    tab.page.mouse.click(*tab.point_on((226, 72, 78)))
    expect(tab.page.locator(".card dd")).to_contain_text(["Table/Base/Legs/Leg", "Table/Top"])
    tab.page.keyboard.press("Escape")
    tab.page.get_by_title("Table/Base/Legs/Leg").click()
    assert len(tab.showing((242, 142, 62))) == pytest.approx(len(top), rel=0.02) and len(tab.showing((116, 190, 150)))
    tab.page.get_by_title("Table/Top").click()
    assert len(tab.showing((66, 124, 200))) == pytest.approx(len(top), rel=0.02)


def test_view_serves_a_result_until_it_is_stopped(visit, launch, table, write_example, tmp_path):
    process, address = launch("view", write_example(table(1), tmp_path / "table.obj"))
    assert len(visit(address).showing(part_colours(table(1).parts)[0]))
    process.terminate()
    assert process.wait(10) == 0


def test_label_undo_reload_be_killed_learn_and_confirm(visit, launch, table, write_example, tmp_path):
    def on_disk(name):
        parts = partwise.read_parts(tmp_path / f"{name}.parts.json")
        assert parts.made_by is None
        return [parts.parts[part].label for part in parts.part_of[::6]]

    def give(label, target, **how):
        tab.page.get_by_label("Label", exact=True).fill(label)
        tab.page.keyboard.press("Enter")
        tab.settle()
        x, y = places[target]
        tab.page.locator("body").click(position={"x": x, "y": y}, **how)
        tab.settle()

    for name, seed in ("a", 1), ("b", 3), ("c", 5):
        (tmp_path / f"{name}.obj").write_bytes(encode_obj(table(seed).shape))
    true = [part.label for part in table(1).parts.parts]

    # With its true labels on, the first table shows where to click.
    write_example(table(1), tmp_path / "a.obj")
    process, address = launch("annotate", tmp_path, "--effort", 0.05)
    tab, colours = visit(address), dict(zip(sorted(set(true)), palette(4), strict=True))
    tab.page.get_by_text("a.obj").click()
    places = {label: tab.point_on(colours[label]) for label in true[:2]}
    (tmp_path / "a.parts.json").unlink()
    tab.page.reload()

    give(HOSTILE[0], true[0])
    assert on_disk("a") == [HOSTILE[0], *[None] * 6]
    give(HOSTILE[1], true[1], modifiers=["Shift"])
    assert on_disk("a") == [HOSTILE[0], *[HOSTILE[1]] * 4, None, None]
    expect(tab.page.locator("b")).to_have_count(0)
    tab.page.reload()
    expect(tab.page.get_by_text("5 of 7 regions confirmed")).to_be_visible(timeout=30_000)
    tab.page.keyboard.press("Control+z")
    tab.settle()
    assert on_disk("a") == [HOSTILE[0], *[None] * 6]

    process.kill()
    expect(tab.page.get_by_text("has stopped")).to_be_visible()
    tab = visit(launch("annotate", tmp_path, "--effort", 0.05)[1])
    expect(tab.page.get_by_text("1 of 7 regions confirmed")).to_be_visible(timeout=30_000)
    give("top", true[0])
    give("leg", true[1], modifiers=["Shift"])
    tab.page.get_by_label("Label", exact=True).fill("flap")
    tab.page.keyboard.press("Enter")
    tab.page.get_by_text("Label the rest").click()
    tab.settle()
    tab.page.get_by_text("Next shape").click()
    labels = ["top", *["leg"] * 4, "flap", "flap"]
    assert on_disk("a") == labels

    tab.page.get_by_text("Learn from 1 shape").click()
    expect(tab.page.get_by_label("Learning")).to_be_visible(timeout=30_000)
    expect(tab.page.get_by_text("Confirm 7 suggestions")).to_be_visible(timeout=120_000)
    assert not (tmp_path / "b.parts.json").exists()
    tab.settle()
    tab.page.keyboard.press("Enter")
    expect(tab.page.get_by_text("2 of 3 shapes done")).to_be_visible(timeout=30_000)
    assert on_disk("b") == labels
    tab.settle()
    tab.page.keyboard.press("Control+z")
    expect(tab.page.get_by_text("1 of 3 shapes done")).to_be_visible(timeout=30_000)
    assert not (tmp_path / "b.parts.json").exists()
    tab.settle()
    tab.page.keyboard.press("Enter")
    expect(tab.page.get_by_text("2 of 3 shapes done")).to_be_visible(timeout=30_000)
    assert set(partwise.load_model(tmp_path / "annotated.model").grammar.terminals) == set(labels)
    assert {path.name for path in tmp_path.iterdir()} - {"a.obj", "b.obj", "c.obj"} == {
        "a.parts.json",
        "b.parts.json",
        "annotated.model",
    }


def test_the_cut_join_brush_and_erase_tools(visit, launch, table, write_example, tmp_path):
    def use(key, *points):
        tab.page.keyboard.press(key)
        for point in points:
            tab.page.mouse.click(*point)
        tab.settle()
        return partwise.read_parts(tmp_path / "a.parts.json")

    write_example(table(1), tmp_path / "a.obj")
    tab = visit(launch("annotate", tmp_path)[1])
    leg, top = tab.point_on(palette(4)[0]), tab.point_on(palette(4)[3])
    assert len(use("j", top, leg).parts) == 6
    assert len(use("c", top).parts) == 7
    assert use("e", top).parts[0].label is None

    use("1")
    use("b")
    tab.page.mouse.move(*top)
    tab.page.mouse.down()
    tab.page.mouse.move(top[0] + 10, top[1])
    tab.page.mouse.up()
    parts = use("l")
    assert {parts.parts[part].label for part in parts.part_of[:6]} == {None, "Table/Base/Legs/Leg"}
