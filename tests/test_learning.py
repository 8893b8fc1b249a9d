"""`learn`, end to end. One small model is shared, as each takes some seconds."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import trimesh
from scipy.spatial.transform import Rotation

import partwise
from partwise.cli import main
from partwise.geometry.sampling import sample_surface
from partwise.nn.store import LABELLER, encode_model, read_header
from partwise.parallel.workers import WorkerPool
from partwise.parts import MadeBy

EFFORT = 0.15


@pytest.fixture(scope="module")
def examples(tmp_path_factory, table, write_example):
    folder = tmp_path_factory.mktemp("tables")
    for seed in range(8):
        write_example(table(seed), folder / f"{seed}.obj")
    return folder


@pytest.fixture(scope="module")
def model_path(examples, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "new" / "table"
    assert main(["learn", str(examples), "-o", str(path), "--effort", str(EFFORT), "--up", "y"]) == 0
    return path


def face_labels(parts):
    return [parts.parts[index].label for index in parts.part_of]


@pytest.mark.parametrize("seed", range(100, 104))
def test_unseen_shapes_get_their_labels_as_they_were_spelt(model_path, table, seed):
    assert face_labels(partwise.label(table(seed).shape, model_path)) == face_labels(table(seed).parts)


@pytest.mark.parametrize("angles", [(0, 90), (180, 90), (0, 180)])
def test_a_learnt_model_finds_the_orientation(model_path, table, angles):
    shape, rotation = table(101).shape, Rotation.from_euler("yx", angles, degrees=True)
    parts = partwise.label(replace(shape, vertices=rotation.apply(shape.vertices)), model_path)
    np.testing.assert_allclose(parts.recognition.up, rotation.apply((0, 1, 0)), atol=1e-9)
    assert face_labels(parts)[:30] == face_labels(table(101).parts)[:30]  # Which flap is left cannot be seen.


def test_an_axis_can_be_given_only_if_the_examples_had_one(model_path, table):
    assert partwise.label(table(101).shape, model_path, up="-x").recognition.up == (-1, 0, 0)
    with pytest.raises(partwise.PartwiseError, match="learn it again with --front"):
        partwise.label(table(101).shape, model_path, front="z")


def test_four_legs_are_four_parts(model_path, table):
    parts = partwise.label(table(101).shape, model_path).parts
    assert [part.name for part in parts if part.label.endswith("Leg")] == ["Leg_1", "Leg_2", "Leg_3", "Leg_4"]
    assert all(0.5 < part.confidence <= 1 for part in parts)


def test_a_model_learnt_from_groups_names_a_cloud(model_path, table):
    points, _, face = sample_surface(table(101).shape, 4000, np.random.default_rng(0))
    truth = np.array(face_labels(table(101).parts))[face]
    assert (face_labels(partwise.label(points, model_path)) == truth).mean() > 0.85


def test_examples_labelled_by_point_serve_too(table):
    def cloud(seed):
        points, _, face = sample_surface(table(seed).shape, 2000, np.random.default_rng(seed))
        return points, np.array(face_labels(table(seed).parts))[face]

    model = partwise.learn([cloud(1), cloud(3), cloud(5)], effort=EFFORT)
    points, truth = cloud(101)
    assert (face_labels(partwise.label(points, model)) == truth).mean() > 0.85


def test_a_learnt_choice_is_never_mixed(model_path, table):
    legs, pedestal = table(101).shape, table(100).shape
    vertices = np.vstack([legs.vertices, pedestal.vertices[8:24]])
    faces = np.vstack([legs.corners.reshape(-1, 4), pedestal.corners.reshape(-1, 4)[6:18] - 8 + len(legs.vertices)])
    labels = {part.label for part in partwise.label((vertices, faces), model_path).parts}
    assert len({label.split("/")[2] for label in labels if label.startswith("Table/Base/")}) == 1


def test_the_card_reports_examples_and_the_expected_score(model_path):
    card = partwise.load_model(model_path).card
    assert (card.examples["Table/Top"], card.examples["Table/Base/Legs/Leg"]) == (8, 4)
    assert (card.expected.shapes, card.name) == (8, "table")
    assert card.expected.accuracy > 0.9


def test_the_same_seed_gives_the_same_file_on_any_number_of_cores(examples, model_path, tmp_path):
    partwise.learn(examples, tmp_path / "table", up="y", effort=EFFORT, jobs=1)
    assert (tmp_path / "table").read_bytes() == model_path.read_bytes()


def test_scenes_and_arrays_are_examples_too(table):
    def scene(example):
        meshes = trimesh.Scene()
        for index, part in enumerate(example.parts.parts):
            corners = example.shape.vertices[8 * index : 8 * index + 8]
            box = trimesh.creation.box(bounds=[corners.min(axis=0), corners.max(axis=0)])
            meshes.add_geometry(box, node_name=f"{part.label.split('/')[-1]}.{index:03}")
        return meshes

    shape = table(3).shape
    arrays = (shape.vertices, shape.corners.reshape(-1, 4)), [x.split("/")[-1] for x in face_labels(table(3).parts)]
    stages = set()
    model = partwise.learn([scene(table(1)), arrays], effort=EFFORT, progress=lambda stage, done: stages.add(stage))
    assert model.card.examples == model.card.scarce == {"Left Flap": 2, "Leg": 2, "Right Flap": 2, "Top": 2}
    assert sum(part.label == "Leg" for part in partwise.label(scene(table(5)), model).parts) == 4
    assert stages == {"guide", "likelihoods", "pose"}


def test_one_example_gives_a_model_and_promises_nothing(examples, table, tmp_path, capsys):
    assert main(["learn", str(examples / "1.obj"), "-o", str(tmp_path / "model"), "--effort", str(EFFORT)]) == 0
    assert "no score to expect" in capsys.readouterr().out
    model = partwise.load_model(tmp_path / "model")
    assert (model.card.expected, set(model.card.examples.values())) == (None, {1})
    assert face_labels(partwise.label(table(3).shape, model)) == face_labels(table(3).parts)


def test_predictions_in_memory_are_not_truth(table):
    guess = replace(table(0).parts, made_by=MadeBy("label"))
    with pytest.raises(partwise.PartwiseError, match=r"example 1: .*own predictions"):
        partwise.learn([(table(0).shape, guess)])


def refusal(capsys, *words):
    assert main(list(map(str, words))) == 1
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_bad_examples_get_one_line_and_no_model(examples, table, write_example, tmp_path, capsys):
    model = tmp_path / "out" / "model"
    (empty := tmp_path / "empty").mkdir()
    assert f"{empty}: has no examples" in refusal(capsys, "learn", empty, "-o", model)
    line = refusal(capsys, "learn", examples, "-o", model, "--grammar", "chair")
    assert "0.parts.json: the label 'Table/Top' is not in the grammar" in line

    write_example(table(0), tmp_path / "unfit" / "a.obj")
    parts_path = tmp_path / "unfit" / "a.parts.json"
    parts_path.write_text(json.dumps(json.loads(parts_path.read_text()) | {"part_of": [0]}))
    assert f"{parts_path}: gives parts for 1 faces" in refusal(capsys, "learn", parts_path.parent, "-o", model)
    assert not model.parent.exists()


def test_learn_does_not_write_over_what_is_no_model(examples, tmp_path, capsys):
    assert "is not a partwise model" in refusal(capsys, "learn", examples, "-o", examples / "0.obj")
    assert "is a folder" in refusal(capsys, "learn", examples, "-o", tmp_path)


def test_an_interrupted_run_leaves_the_old_model(examples, model_path, tmp_path):
    def interrupt(stage, done):
        raise KeyboardInterrupt

    (path := tmp_path / "model").write_bytes(model_path.read_bytes())
    with pytest.raises(KeyboardInterrupt):
        partwise.learn(examples, path, progress=interrupt)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == model_path.read_bytes()


def test_a_killed_worker_gets_one_line():
    with pytest.raises(partwise.PartwiseError, match="--jobs 1"), WorkerPool(1) as workers:
        workers.run([lambda rng, report: os._exit(9)], np.random.default_rng(0), lambda done: None)


def test_damaged_and_foreign_models_get_one_line(examples, model_path, tmp_path, capsys):
    header, arrays = read_header(model_path), safetensors.numpy.load_file(model_path)
    damaged = {
        "cut short": model_path.read_bytes()[:-100],
        "not a partwise model": safetensors.numpy.save({"x": np.zeros(1)}),
        "upgrade partwise": encode_model(LABELLER, header | {"format": "partwise-model/9"}, arrays),
        "is damaged": encode_model(LABELLER, header, arrays | {"weights": arrays["weights"] * np.nan}),
    }
    for cause, data in damaged.items():
        (path := tmp_path / "model").write_bytes(data)
        line = refusal(capsys, "label", examples / "0.obj", "--model", path, "-o", tmp_path / "out")
        assert line.startswith(f"error: {path}: ")
        assert cause in line
    narrow = {key: array[..., 1:] if key.endswith("to_labels.1.bias") else array for key, array in arrays.items()}
    path.write_bytes(encode_model(LABELLER, header, narrow))
    assert "is damaged" in refusal(capsys, "label", examples / "0.obj", "--model", path)
    for field in {"up": "w"}, {"kinds": ["other"]}, {"lying": [5]}, {"as_saved": "a"}:
        path.write_bytes(encode_model(LABELLER, header | {"orienter": header["orienter"] | field}, arrays))
        assert "is damaged" in refusal(capsys, "label", examples / "0.obj", "--model", path)
