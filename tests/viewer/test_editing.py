import json

import numpy as np
import pytest

import partwise
from partwise import Part, Parts, PartwiseError
from partwise.export.obj import encode_obj
from partwise.geometry.mesh import weld_and_ungroup
from partwise.geometry.sampling import sample_surface
from partwise.io.parts_file import encode_parts
from partwise.parts import MadeBy, Source

TOP, LEG, OTHER_LEG, FLAP = 0, 6, 12, 30
"""A face of each."""


def cell(annotation, face):
    return int(annotation.cells.cell_of[face])


def write_parts(mesh, parts, made_by=None):
    path = mesh.with_suffix(".parts.json")
    path.write_bytes(encode_parts(Parts(tuple(parts), np.arange(42) // 6, Source(mesh.name), made_by)))
    return path


def test_a_click_is_on_disk_at_once_with_null_elsewhere(opened, saved, mesh):
    annotation = opened()
    assert not mesh.with_suffix(".parts.json").exists()
    annotation.label(cell(annotation, LEG), "base/leg")
    assert saved().tolist() == [None] * 6 + ["base/leg"] * 6 + [None] * 30


def test_twins_and_repeats_follow_but_another_label_stays(opened, saved, mesh):
    annotation = opened()
    annotation.label(cell(annotation, OTHER_LEG), "prop")
    annotation.label(cell(annotation, LEG), "leg", with_matches=True)
    annotation.label(cell(annotation, FLAP), "flap", with_matches=True)
    assert saved()[::6].tolist() == [None, "leg", "prop", "leg", "leg", "flap", "flap"]
    names = [part.name for part in partwise.read_parts(mesh.with_suffix(".parts.json")).parts if part.label == "leg"]
    assert names == ["leg_1", "leg_2", "leg_3"]


def test_cuts_joins_and_labels_are_there_after_a_restart(opened):
    annotation = opened()
    annotation.label(cell(annotation, TOP), "top")
    annotation.cut(cell(annotation, TOP))
    annotation.join(cell(annotation, LEG), cell(annotation, FLAP))
    regions = annotation.cells.to_elements(annotation.regions.region_of)
    assert len(set(regions[:6])) > 1 and regions[LEG] == regions[FLAP]

    again = opened()
    assert np.array_equal(again.cells.to_elements(again.regions.region_of), regions)
    assert again.regions.labels == annotation.regions.labels
    again.cut(cell(again, LEG))
    parted = again.cells.to_elements(again.regions.region_of)
    assert len(set(parted[LEG : LEG + 6])) == 1 and parted[LEG] != parted[FLAP]


def test_a_join_keeps_the_one_label_that_there_is(opened, saved):
    annotation = opened()
    annotation.label(cell(annotation, FLAP), "flap")
    annotation.join(cell(annotation, TOP), cell(annotation, FLAP))
    assert saved()[TOP] == "flap"


def test_the_brush_labels_only_the_cells_under_it(opened, saved):
    annotation = opened()
    stroke = [cell(annotation, TOP + 3), cell(annotation, FLAP)]
    annotation.paint(stroke, "paint")
    assert np.array_equal(saved() == "paint", np.isin(annotation.cells.cell_of, stroke))


@pytest.mark.parametrize("seed", range(3))
def test_any_edits_are_undone_and_redone_byte_for_byte(opened, mesh, seed):
    annotation, rng, path = opened(), np.random.default_rng(seed), mesh.with_suffix(".parts.json")
    states = {}
    for _ in range(25):
        first, second = rng.integers(len(annotation.cells), size=2).tolist()
        label = [None, "a", "b/c"][rng.integers(3)]
        before, kind = annotation.regions, rng.integers(4)
        if kind == 0:
            annotation.label(first, label, with_matches=second % 2 == 0)
        elif kind == 1:
            annotation.join(first, second)
        elif kind == 2:
            annotation.paint([first, second], label)
        elif annotation.cells.split_region(before.region_of == before.region_of[first]).any():
            annotation.cut(first)
        if annotation.regions is not before:
            states[annotation.regions] = path.read_bytes()
            assert np.bincount(annotation.regions.region_of, minlength=len(annotation.regions.parts)).all()
    for data in reversed(states.values()):
        assert path.read_bytes() == data
        annotation.undo()
    assert not path.exists() and not annotation.can_undo
    for data in states.values():
        annotation.redo()
        assert path.read_bytes() == data


def test_an_edit_that_cannot_be_saved_does_not_show(opened, mesh):
    annotation = opened()
    mesh.with_suffix(".parts.json").mkdir()
    with pytest.raises(PartwiseError, match=r"table\.parts\.json"):
        annotation.label(0, "top")
    assert not any(annotation.regions.labels) and not annotation.can_undo


def test_a_prediction_is_suggested_and_saved_only_once_confirmed(opened, saved, mesh):
    labels = ["top", *["leg"] * 4, "flap", None]
    path = write_parts(mesh, (Part("guess", label, 0.6) for label in labels), MadeBy("label"))
    prediction, annotation = path.read_bytes(), opened()
    assert [suggestion and suggestion.label for suggestion in annotation.suggestions] == labels

    annotation.label(cell(annotation, LEG), "prop")
    assert saved()[::6].tolist() == [None, "prop", *[None] * 5]
    annotation.confirm()
    assert saved()[::6].tolist() == ["top", "prop", "leg", "leg", "leg", "flap", None]
    annotation.undo()
    annotation.undo()
    assert path.read_bytes() == prediction


def test_a_declined_suggestion_is_not_confirmed(opened, saved, mesh):
    write_parts(mesh, [Part(label="guess")] * 7, MadeBy("label"))
    annotation = opened()
    annotation.label(cell(annotation, TOP), None)
    annotation.confirm()
    assert saved()[::6].tolist() == [None, *["guess"] * 6] and not opened().regions.unresolved


def test_a_persons_names_are_kept(opened, mesh):
    path = write_parts(mesh, [Part("oak board", "top"), Part("wobbly"), *[Part()] * 5])
    annotation = opened()
    annotation.label(cell(annotation, LEG), "leg")
    assert partwise.read_parts(path).parts[:2] == (Part("oak board", "top"), Part("wobbly", "leg"))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"made_by": {"command": "fit"}}, "is a result of `fit`"),
        ({"made_by": {"command": "label", "digest": "0"}}, "someone has corrected"),
        ({"notes": "mine"}, 'has "notes"'),
        ({"object": {"category": "table", "maker": "me"}}, 'has "maker"'),
        ({"source": {"name": "table.obj", "licence": "CC0"}}, 'has "licence"'),
        ({"parts": [{"id": i, "primitive": {"type": "plane"}} for i in range(7)]}, 'has "primitive"'),
        ({"part_of": [0, 1]}, "gives parts for 2 faces"),
        ({"format": "partwise-parts/9"}, "newer format"),
    ],
)
def test_a_file_with_something_to_lose_needs_force(opened, saved, mesh, change, reason):
    path = write_parts(mesh, [Part()] * 7)
    path.write_text(text := json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(PartwiseError, match=reason):
        opened().label(0, "top")
    assert path.read_text() == text
    opened(force=True).label(0, "top")
    assert "top" in saved()


def test_not_even_force_takes_another_meshs_parts_file(opened, mesh, table):
    opened().label(0, "top")
    partwise.save(shape := table(2).shape, partwise.split(shape), mesh.parent / "other", to="ply")
    twin = (mesh.parent / "other.parts.ply").rename(mesh.with_suffix(".ply"))
    with pytest.raises(PartwiseError, match=r"is for table\.obj"):
        opened(twin, force=True).label(0, "top")


def test_a_fused_mesh_is_cut_ever_finer(opened, mesh, table):
    mesh.write_bytes(encode_obj(weld_and_ungroup(table(1).shape)))
    annotation = opened()
    with pytest.raises(PartwiseError, match="cannot be cut any finer"):
        for _ in range(20):
            count = len(annotation.regions.parts)
            annotation.cut(0)
            assert len(annotation.regions.parts) > count


def test_a_scans_missing_points_stay_invalid(opened, mesh, table):
    points = sample_surface(table(1).shape, 1500, np.random.default_rng(0)).points
    points[:5] = np.nan
    np.savetxt(cloud := mesh.with_name("scan.xyz"), points)
    opened(cloud).label_rest("all")
    opened(cloud).label(0, "some")
    parts = partwise.read_parts(cloud.with_suffix(".parts.json"))
    assert {parts.parts[part] for part in parts.part_of[:5]} == {Part("invalid")}
    assert {parts.parts[part].label for part in parts.part_of[5:]} == {"all", "some"}


def test_an_erased_label_stays_erased_through_cuts_joins_and_a_restart(opened, saved, mesh):
    write_parts(mesh, [Part(label="guess")] * 7, MadeBy("label"))
    annotation = opened()
    annotation.label(cell(annotation, TOP), "top")
    annotation.label(cell(annotation, TOP), None)
    annotation.join(cell(annotation, FLAP), cell(annotation, TOP))
    annotation.cut(cell(annotation, TOP))
    opened().confirm()
    assert saved()[::6].tolist() == [None, *["guess"] * 4, None, "guess"]


def test_a_predictions_suggestions_outlive_the_first_edit(opened, saved, mesh):
    labels = ["top", *["leg"] * 4, "flap", "flap"]
    path = write_parts(mesh, (Part(label=label) for label in labels), MadeBy("label"))
    annotation = opened()
    annotation.label(cell(annotation, TOP), "lid")
    annotation.undo()
    assert set(mesh.parent.iterdir()) == {mesh, path}
    annotation.redo()

    again = opened()
    again.confirm()
    assert saved()[::6].tolist() == ["lid", *labels[1:]] and set(mesh.parent.iterdir()) == {mesh, path}
    again.undo()
    assert [suggestion and suggestion.label for suggestion in opened().suggestions] == [None, *labels[1:]]


def test_edits_of_many_regions_leave_the_hidden_ones_alone(opened, saved):
    annotation = opened()
    hidden = [cell(annotation, OTHER_LEG)]
    annotation.label(cell(annotation, LEG), "leg", with_matches=True, hidden=hidden)
    annotation.label_rest("board", hidden)
    assert saved()[::6].tolist() == ["board", "leg", None, "leg", "leg", "board", "board"]


def test_an_edit_keeps_the_rest_of_a_persons_file(opened, mesh):
    parts = [Part("oak board", "top"), Part("leg_1", "leg"), *[Part("x", "y", 0.5)] * 5, Part("lost drawer", "drawer")]
    path, annotation = write_parts(mesh, parts), opened()
    annotation.label(cell(annotation, TOP), "lid")
    annotation.label(cell(annotation, LEG), "prop")
    assert partwise.read_parts(path).parts == (Part("oak board", "lid"), Part("prop_1", "prop"), *parts[2:])
