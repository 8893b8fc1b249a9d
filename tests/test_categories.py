"""`label` with no other word: the category, the pose, unknown objects and levels, with the bundled models."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import partwise
from partwise.cli import main
from partwise.defaults import CATEGORIES
from partwise.geometry.sampling import sample_surface
from partwise.io.labels import bundled_grammars, read_grammar
from partwise.nn.store import (
    BUNDLED,
)
from partwise.shape import FaceTable, Shape
from partwise.synth.assemblies import make_assembly
from partwise.synth.categories import GENERATORS

ARMCHAIR = GENERATORS["chair"](7432)
Z_UP = Rotation.from_euler("yx", [90, 90], degrees=True)


def rotate(shape, rotation):
    return replace(shape, vertices=1000 * rotation.apply(shape.vertices) + 500, up=None, metres_per_unit=None)


def labels(parts):
    return np.array([part.label for part in parts.parts])[parts.part_of]


@pytest.mark.parametrize("category", CATEGORIES)
def test_generated_shapes_that_no_model_saw_are_recognised_and_named_when_z_is_up(category):
    examples = [GENERATORS[category](seed) for seed in range(6)]
    answers = [partwise.label(rotate(example.shape, Z_UP)) for example in examples]
    right = [pair for pair in zip(answers, examples, strict=True) if pair[0].recognition.category == category]
    assert len(right) >= 5
    assert all(np.allclose(answer.recognition.up, (0, 0, 1), atol=0.1) for answer, _ in right)
    scores = [partwise.evaluate([answer], [truth.parts], [truth.shape]) for answer, truth in right]
    assert np.median([score.accuracy for score in scores]) > 0.9


@pytest.mark.parametrize("category", CATEGORIES)
def test_each_bundled_model_can_give_every_terminal_of_its_grammar(category):
    assert partwise.load_model(category).grammar.terminals == read_grammar(bundled_grammars()[category]).terminals


def test_the_bundled_weights_stay_small():
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 30e6


@pytest.mark.parametrize("seed", range(4))
def test_any_turn_gives_the_same_labels_and_axes_in_the_files_own_frame(seed):
    rotation = Rotation.random(rng=seed)
    parts = partwise.label(rotate(ARMCHAIR.shape, rotation))
    found = parts.recognition
    np.testing.assert_allclose([found.up, found.front], rotation.apply(np.eye(3)[1:]), atol=0.15)
    assert (labels(parts) == labels(partwise.label(ARMCHAIR.shape))).mean() > 0.9


def test_a_cloud_is_recognised_among_stray_and_missing_points():
    rng = np.random.default_rng(0)
    points = sample_surface(rotate(ARMCHAIR.shape, Z_UP), 4000, rng).points
    found = partwise.label(np.vstack([points, rng.uniform(-5000, 5000, (20, 3)), [[np.inf, 0, np.nan]]])).recognition
    assert (found.category, found.up, found.front) == ("chair", (0, 0, 1), (1, 0, 0))


def test_what_the_user_says_overrides_what_is_seen():
    found = partwise.label(ARMCHAIR.shape, category="Table", up="-x", front="z").recognition
    assert found == partwise.Recognition("table", None, (-1, 0, 0), (0, 0, 1))
    assert partwise.label(ARMCHAIR.shape, category="chair", up="z").recognition.up == (0, 0, 1)


def test_objects_of_no_kind_are_mostly_unknown():
    shapes = [make_assembly(seed, 32)[0] for seed in range(9)] + [trimesh.creation.torus(2, 0.5)]
    assert [partwise.label(shape).recognition.category for shape in shapes].count(None) >= 8


@pytest.mark.parametrize(
    "points", [np.eye(3)[:2], np.outer(range(50), [1, 2, 3]), np.indices((9, 9, 1)).reshape(3, -1).T]
)
def test_a_few_points_or_a_line_or_a_sheet_are_unknown(points):
    assert partwise.label(points).recognition.category is None


def test_an_unknown_object_gets_the_parts_of_split_and_is_told_of_learn(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shape = make_assembly(1, 32)[0]
    trimesh.Trimesh(shape.vertices, shape.corners.reshape(-1, 3), process=False).export("thing.stl")
    assert main(["label", "thing.stl", "--to", "png"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("thing.stl: unknown object")
    assert "`partwise learn`" in printed
    assert json.loads(Path("parts/thing.parts.json").read_text())["object"]["category"] is None
    parts = partwise.read_parts("parts/thing.parts.json")
    assert not parts.is_labelled
    assert (parts.part_of == partwise.split("thing.stl").part_of).all()
    assert main(["label", "thing.stl", "--category", "lamp"]) == 0


def test_what_was_found_is_printed_and_saved(tmp_path, write_example, capsys):
    path = write_example(replace(ARMCHAIR, shape=rotate(ARMCHAIR.shape, Z_UP)), tmp_path / "in" / "a.obj")
    assert main(["label", str(path), "-o", str(tmp_path), "--to", "png"]) == 0
    assert capsys.readouterr().out.splitlines()[0].endswith("), up +Z, front +X")
    assert partwise.read_parts(tmp_path / "a.parts.json").recognition == partwise.label(path).recognition


def test_level_one_gives_a_back_a_seat_a_base_and_two_arms():
    fine, coarse = (partwise.label(ARMCHAIR.shape, level=level) for level in (None, 1))
    names = ["chair_arm_1", "chair_arm_2", "chair_back_1", "chair_base_1", "chair_seat_1"]
    assert [part.name for part in coarse.parts] == names
    assert np.char.startswith(labels(fine), labels(coarse)).all()
    assert min(part.confidence for part in coarse.parts) > min(part.confidence for part in fine.parts)
    assert partwise.label(ARMCHAIR.shape, level=9).parts == fine.parts


def test_eval_scores_coarse_levels_and_counts_other_categories_and_unknown_objects_as_wrong():
    def accuracy(predicted, **options):
        return partwise.evaluate([predicted], [ARMCHAIR.parts], [ARMCHAIR.shape], warn=notes.append, **options).accuracy

    notes, coarse = [], partwise.label(ARMCHAIR.shape, level=1)
    assert accuracy(coarse) == accuracy(coarse, grammar="chair") > 0.95
    assert accuracy(partwise.label(ARMCHAIR.shape, category="lamp")) == 0
    assert accuracy(replace(partwise.split(ARMCHAIR.shape), recognition=partwise.Recognition(None))) == 0
    assert ["coarser" in note or "unknown" in note for note in notes] == [True] * 3


def test_at_level_one_each_drawer_is_one_part():
    chest = GENERATORS["storage"](10)
    fronts = sum(part.label.endswith("drawer_front") for part in chest.parts.parts)
    counts = Counter(part.label.split("/")[-1] for part in partwise.label(chest.shape, level=1).parts)
    assert (counts["drawer"], counts["cabinet_frame"]) == (fronts, 1)


def test_a_piece_that_runs_from_the_floor_to_the_top_of_the_back_is_divided(boxes):
    def post(x):
        solid = trimesh.creation.box(bounds=[(x, 0, 0), (x + 4, 95, 4)]).subdivide().subdivide().subdivide()
        return solid.vertices, solid.faces

    rest = [((x, 0, 38), (x + 4, 43, 42)) for x in (0, 38)] + [((-1, 43, 1), (43, 47, 44))]
    rest += [((4, y, 1), (38, y + 7, 3)) for y in (60, 74, 87)]
    solids = [post(0), post(38)] + [((box := trimesh.creation.box(bounds=b)).vertices, box.faces) for b in rest]
    mesh = trimesh.util.concatenate([trimesh.Trimesh(*solid, process=False) for solid in solids])
    group = np.repeat(range(len(solids)), [len(faces) for _, faces in solids])
    shape = Shape.from_arrays(mesh.vertices, mesh.faces, groups=FaceTable(tuple("abcdefgh"), group))
    on_post, height = labels(partwise.label(shape, level=1))[group == 0], mesh.triangles_center[group == 0, 1]
    assert set(on_post[height < 35]) == {"chair/chair_base"}
    assert set(on_post[height > 60]) == {"chair/chair_back"}


@pytest.mark.parametrize("category", CATEGORIES[1:])
def test_the_demo_of_each_category_finds_it(category, tmp_path):
    parts, paths = partwise.demo(tmp_path, category=category)
    assert (parts.recognition.category, paths[0].name) == (category, f"demo_{category}.obj")


@pytest.mark.parametrize("seed", range(3))
def test_every_part_of_a_mesh_of_bent_quads_owns_a_face(boxes, seed):
    slabs = boxes([((0, height, 0), (1, height + 0.3, 1)) for height in (0, 0.5, 1, 1.5)], grouped=False)
    bent = slabs.vertices + np.random.default_rng(seed).normal(0, [0.15, 0.05, 0.15], slabs.vertices.shape)
    result = partwise.label((bent, slabs.corners.reshape(-1, 4)), category="storage")
    assert set(result.part_of) == set(range(len(result.parts)))
