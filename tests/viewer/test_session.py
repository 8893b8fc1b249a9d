import json
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest

import partwise
from partwise import Grammar, Part, Parts, PartwiseError
from partwise.export.obj import encode_obj
from partwise.io.parts_file import encode_parts
from partwise.io.read_options import ReadOptions
from partwise.labelling.inference import ConstrainedLabeller
from partwise.parts import MadeBy, Source
from partwise.viewer.editing import model_scorer, suggest_labels
from partwise.viewer.regions import Cells, RegionEdits
from partwise.viewer.session import AnnotationSession


@pytest.fixture
def start(mesh):
    with ExitStack() as stack:
        yield lambda grammar=None: stack.enter_context(
            closing(AnnotationSession(mesh.parent, grammar, None, 0.03, False))
        )


def edit(session, index):
    return session.editing(index, session.open(index).revision)


def test_it_resumes_at_the_unfinished_shape(start, mesh, table):
    for name in "ab":
        mesh.with_stem(name).write_bytes(encode_obj(table(3).shape))
    session = start()
    with edit(session, 0) as annotation:
        annotation.label_rest("all")
    assert start().resume_index() == 1
    with edit(session, 2) as annotation:
        annotation.label(0, "some")
    again = start()
    assert [entry.status for entry in again.entries] == ["done", "new", "started"]
    assert (again.resume_index(), again.queue(), list(again.labels)) == (2, [1, 2, 0], ["all", "some"])


def test_an_edit_of_a_stale_view_is_refused(start, mesh, saved):
    session = start()
    seen = session.open(0).revision
    with edit(session, 0) as annotation:
        annotation.label_rest("first")
    with pytest.raises(PartwiseError, match="another tab or program"), session.editing(0, seen):
        pass

    seen, path = session.open(0).revision, mesh.with_suffix(".parts.json")
    path.write_text(path.read_text().replace("first", "typed"))
    with pytest.raises(PartwiseError, match="another tab or program"), session.editing(0, seen):
        pass
    assert set(session.open(0).regions.labels) == set(saved()) == {"typed"}


def test_a_label_is_spelt_as_the_folder_spells_it(start):
    session = start()
    typed = "Base/Front leg", " base / front_LEG/", "BASE/foot", "../x", "<b>x</b>", "Füße"
    assert [*map(session.add_label, typed)] == ["Base/Front leg"] * 2 + ["Base/foot", "../x", "<b>x</b>", "Füße"]
    for bad in "", " / ", "a\0b", "x" * 201, "\ud800", 3:
        with pytest.raises(PartwiseError, match="a label"):
            session.add_label(bad)


def test_a_label_that_would_stop_another_being_learnt_is_refused(start):
    session = start()
    with edit(session, 0) as annotation:
        annotation.label_rest("base/leg")
    assert session.add_label("Leg") == "base/leg"
    for typed in "base", "base/leg/cap":
        with pytest.raises(PartwiseError, match="'base/leg' is in use"):
            session.add_label(typed)


def test_a_mesh_that_was_exported_again_is_read_again(start, mesh, table):
    session = start()
    seen = session.open(0).revision
    mesh.write_bytes(encode_obj(table(2).shape))
    with pytest.raises(PartwiseError, match="another tab or program"), session.editing(0, seen):
        pass
    assert session.open(0).shape.face_count == 30


def test_a_grammar_allows_only_its_labels(start):
    session = start(Grammar.parse("table/top\ntable/base/leg"))
    assert session.add_label("Leg") == "table/base/leg"
    with pytest.raises(PartwiseError, match="did you mean table/base/leg"):
        session.add_label("legs")


def test_nothing_outside_the_folder_is_read_or_written(start, mesh, tmp_path):
    (outside := tmp_path / "outside.obj").write_bytes(mesh.read_bytes())
    mesh.with_stem("a").symlink_to(outside)
    mesh.with_suffix(".parts.json").symlink_to(tmp_path / "outside.parts.json")
    (tmp_path / "outside.bin").write_bytes(np.eye(3, dtype="<f4").tobytes())
    gltf = {
        "asset": {"version": "2.0"},
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "accessors": [{"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3"}],
        "bufferViews": [{"buffer": 0, "byteLength": 36}],
        "buffers": [{"uri": "../outside.bin", "byteLength": 36}],
    }
    mesh.with_name("b.gltf").write_text(json.dumps(gltf))
    session = start()
    for index in range(3):
        with pytest.raises(PartwiseError, match=r"out(side| of) the (model's asset )?folder"):
            session.open(index)
    assert not (tmp_path / "outside.parts.json").exists()


def test_why_learning_failed_is_reported(start):
    session = start()
    with pytest.raises(PartwiseError, match="nothing to learn from"):
        session.train()
    with edit(session, 0) as annotation:
        annotation.label_rest("all")
    session.train()
    session.wait()
    assert session.training_progress is None and "two are needed" in session.training_notes[-1]


def test_it_learns_from_confirmed_labels_alone_and_ranks_the_rest(start, mesh, table, write_example):
    for seed in 3, 5, 7:
        write_example(table(seed), mesh.with_stem(f"done{seed}"))
    mesh.with_stem("unlike").write_bytes(encode_obj(table(2).shape))
    named = mesh.with_stem("named")
    named.write_text(mesh.read_text().replace("mesh0", "lid").replace("mesh1", "stick"))
    partwise.save(mesh, partwise.label(mesh, category="chair"), mesh.with_suffix(""), to=[])

    session = start()
    session.train()
    session.wait()
    model = partwise.load_model(mesh.parent / "annotated.model")
    assert model.card.examples == dict.fromkeys({part.label for part in table(1).parts.parts}, 3)
    scores = [session.entries[index].uncertainty for index in session.queue()[:3]]
    assert scores == sorted(scores, reverse=True) and scores[0] > scores[2] > 0
    assert {suggestion.label for suggestion in session.open(3).suggestions} == set(model.grammar.terminals)
    assert not named.with_suffix(".parts.json").exists()
    assert start().suggestion_model.model.card == model.card


def test_the_rest_of_a_shape_follows_a_correction(table):
    labeller = ConstrainedLabeller.of(table(1).shape, partwise.load_model("table"))
    region_of = labeller.prediction.oversegmentation.region_of
    legs, top, grammar = region_of[6:30:6], region_of[0], labeller.model.grammar
    known = np.full(7, -1)
    assert grammar.terminals[labeller.relabel(known).terminals[top]].startswith("table/regular_table/")

    known[legs[0]] = leg = grammar.terminal_index("picnic_table/regular_table/table_base/regular_leg_base/leg")
    after = labeller.relabel(known).terminals
    assert set(after[legs]) == {leg} and grammar.terminals[after[top]].startswith("table/picnic_table/")


def test_a_region_that_has_no_face_does_not_upset_the_suggestions(table):
    """Half of a quad can be such a region."""
    labeller, cells = (
        ConstrainedLabeller.of(shape := table(1).shape, partwise.load_model("table")),
        Cells.from_shape(shape, None),
    )
    segmentation = labeller.prediction.oversegmentation
    without_the_last = segmentation._replace(region_of=segmentation.region_of.clip(max=len(segmentation.regions) - 2))
    scorer = model_scorer(
        ConstrainedLabeller(labeller.model, labeller.prediction._replace(oversegmentation=without_the_last)),
        shape,
        cells,
    )
    assert all(suggest_labels(scorer, cells, RegionEdits.blank(cells.initial_region)))


@pytest.mark.parametrize(
    ("grammar", "typed", "suggested", "cause"),
    [
        (None, "base", "Base/Leg", "'base' is in use"),
        (None, "base/leg/cap", "base/leg", "'base/leg/cap' is in use"),
        ("top\nbase/leg", "base", "base/leg", "'base' is in use"),
        ("top\nbase/leg", "top", "wing", "not in the grammar"),
    ],
)
def test_confirming_keeps_to_the_rules_for_labels(start, mesh, table, grammar, typed, suggested, cause):
    mesh.with_stem("a").write_bytes(mesh.read_bytes())
    predicted = replace(table(1).parts, parts=(Part(label=suggested),) * 7, made_by=MadeBy("label"))
    (path := mesh.with_suffix(".parts.json")).write_bytes(encode_parts(predicted))
    session = start(grammar and Grammar.parse(grammar))
    with edit(session, 0) as annotation:
        annotation.label_rest(session.resolve_label(typed))
    with pytest.raises(PartwiseError, match=cause), edit(session, 1) as annotation:
        annotation.confirm()
    assert path.read_bytes() == encode_parts(predicted)


def test_undo_does_not_bring_back_an_ancestor_of_a_label_in_use(start, mesh):
    mesh.with_stem("a").write_bytes(mesh.read_bytes())
    session = start()
    for index, label in (0, "base"), (0, None), (1, "base/leg"):
        with edit(session, index) as annotation:
            annotation.label(0, label)
    with pytest.raises(PartwiseError, match="'base/leg' is in use"), edit(session, 0) as annotation:
        annotation.undo()


def test_what_is_passed_over_or_fails_to_open_is_listed_once(mesh):
    mesh.with_name("chair.fbx").write_bytes(b"Kaydara FBX Binary")
    mesh.with_name("broken.glb").write_bytes(b"glTF")
    listed = []
    with closing(AnnotationSession(mesh.parent, None, None, 0.03, False, lambda *line: listed.append(line))) as session:
        for _ in range(2):
            with pytest.raises(PartwiseError):
                session.open(0)
    assert [path for path, _ in listed] == [str(mesh.with_name(name)) for name in ("chair.fbx", "broken.glb")]
    assert all(reason and path not in reason for path, reason in listed)


def test_shapes_are_read_by_the_columns_given_and_keep_their_up_axis(start, mesh):
    rows = np.random.default_rng(0).random((200, 4))
    np.savetxt(cloud := mesh.with_name("a.csv"), rows, delimiter=",", header="a,b,c,d", comments="")
    source = Source(cloud.name, "point", up="z")
    (path := cloud.with_suffix(".parts.json")).write_bytes(encode_parts(Parts((Part(),), np.zeros(200, int), source)))
    with ReadOptions.of("b,c,d").activate():
        session = start()
    with edit(session, 0) as annotation:
        annotation.label_rest("all")
    assert annotation.shape.vertices == pytest.approx(rows[:, 1:]) and partwise.read_parts(path).source.up == "z"
