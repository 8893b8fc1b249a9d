"""`label`, `eval`, `models` and `demo`, end to end, with the bundled models."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

import partwise
from partwise.cli import main
from partwise.cli.console import print_lines
from partwise.geometry.sampling import sample_surface
from partwise.geometry.triangles import triangulate
from partwise.shape import FaceTable, Shape
from partwise.synth.chairs import make_chair

ARMCHAIR = 7432


@pytest.fixture
def chair(tmp_path, write_example, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_example(make_chair(ARMCHAIR), Path("in/chair.obj"))


def labels(parts):
    return np.array([part.label for part in parts.parts])[parts.part_of]


def test_label_prints_a_tree_and_writes_a_nested_glb(chair, capsys):
    assert main(["label", str(chair)]) == 0
    printed = capsys.readouterr()
    assert printed.out.startswith(f"{chair}: chair (")
    assert re.search(r"─ leg +4 +[01]\.\d\d", printed.out)
    assert sorted(path.name for path in Path("parts").iterdir()) == ["chair.parts.glb", "chair.parts.json"]
    assert json.loads(Path("parts/chair.parts.json").read_text())["made_by"]["model"] == "chair"
    parents = trimesh.load("parts/chair.parts.glb").graph.transforms.parents
    assert [parents[name] for name in ("leg_4", "regular_leg_base")] == ["regular_leg_base", "chair_base"]


def test_to_replaces_the_glb(chair):
    assert main(["label", str(chair), "--to", "png", "-k", "1"]) == 0
    assert sorted(path.suffix for path in Path("parts").iterdir()) == [".json", ".png"]


def test_paths_trimesh_objects_and_arrays_agree(chair):
    shape = make_chair(ARMCHAIR).shape
    corners, face = triangulate(shape)
    expected = labels(partwise.label(chair))[face]
    triangles = shape.corners[corners]
    assert (labels(partwise.label((shape.vertices, triangles, shape.groups.of_face[face]))) == expected).all()
    ungrouped = labels(partwise.label((shape.vertices, triangles)))
    assert (labels(partwise.label(trimesh.Trimesh(shape.vertices, triangles, process=False))) == ungrouped).all()


def test_hundreds_of_tiny_regions_leave_the_large_ones_alone(boxes):
    shape = make_chair(ARMCHAIR).shape
    places = shape.vertices[np.random.default_rng(0).integers(len(shape.vertices), size=600)]
    studs = boxes(list(zip(places, places + 0.002, strict=True)))
    triangles = [s.corners[triangulate(s).corners] for s in (shape, studs)]
    plain = partwise.label((shape.vertices, triangles[0]))
    faces = np.vstack([triangles[0], triangles[1] + len(shape.vertices)])
    studded = partwise.label((np.vstack([shape.vertices, studs.vertices]), faces))
    assert len(studded.part_of) == len(faces)
    assert (labels(studded)[: len(triangles[0])] == labels(plain)).mean() > 0.9


@pytest.mark.parametrize("form", ["one group", "two materials", "cloud"])
def test_chairs_with_no_regions_of_their_own_are_named(form):
    shapes, truths = [], []
    for chair in map(make_chair, range(4)):
        shape, truth = replace(chair.shape, groups=None), labels(chair.parts)
        if form == "two materials":
            shape = replace(shape, groups=FaceTable(("wood", "cloth"), np.char.endswith(truth, "surface").astype(int)))
        elif form == "cloud":
            points, _, face = sample_surface(shape, 5000, np.random.default_rng(0))
            shape, truth = Shape.from_points(points), truth[face]
        shapes.append(shape)
        truths.append(truth)
    assert partwise.evaluate([partwise.label(shape) for shape in shapes], truths, shapes).accuracy > 0.8


def test_points_with_no_position_get_no_label():
    points = sample_surface(make_chair(ARMCHAIR).shape, 2000, np.random.default_rng(0)).points
    parts = partwise.label(np.vstack([points, np.full((3, 3), np.nan)]))
    assert (parts.parts[-1].name, parts.parts[-1].label) == ("invalid", None)
    assert np.flatnonzero(parts.part_of == len(parts.parts) - 1).tolist() == [2000, 2001, 2002]


def test_one_triangle_is_not_given_a_label():
    (part,) = partwise.label((np.eye(3), [[0, 1, 2]])).parts
    assert part.label is None


def test_a_bad_file_gets_one_line_and_does_not_stop_the_rest(chair, capsys, monkeypatch):
    monkeypatch.setattr("partwise.batch.runner.ProcessExecutor", ThreadPoolExecutor)  # The models are loaded here.
    Path("empty.obj").touch()
    assert main(["label", "missing.obj"]) == 1
    assert capsys.readouterr().err == "error: missing.obj: no such file or directory\n"
    assert main(["label", "empty.obj", str(chair), "--jobs", "1"]) == 1
    assert "error: empty.obj: is empty\n" in capsys.readouterr().err
    assert Path("parts/chair.parts.json").exists()


@pytest.mark.parametrize(
    "words",
    [["--to", "fbx"], ["-k", "0"], ["--category", "boat"], ["--model", "nowhere"], ["--up", "w"], ["--level", "0"]],
)
def test_a_bad_option_gets_one_line_and_writes_nothing(chair, capsys, words):
    assert main(["label", str(chair), *words]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not Path("parts").exists()


def test_a_persons_parts_file_is_replaced_only_by_force(chair, capsys):
    truth = Path("in/chair.parts.json")
    before = truth.read_bytes()
    assert main(["label", str(chair), "-o", "in"]) == 1
    assert "is a person's work" in capsys.readouterr().err
    assert truth.read_bytes() == before
    assert not Path("in/chair.parts.glb").exists()
    assert main(["label", str(chair), "-o", "in", "--force"]) == 0
    assert main(["label", "in", "-o", "in"]) == 0
    assert len(list(Path("in").iterdir())) == 3


def test_a_corrected_prediction_is_not_replaced(chair, capsys):
    main(["label", str(chair)])
    result = Path("parts/chair.parts.json")
    result.write_text(json.dumps(json.loads(result.read_text()), indent=4))
    assert main(["label", str(chair)]) == 0
    result.write_text(corrected := result.read_text().replace('/leg"', '/foot"', 1))
    assert main(["label", str(chair)]) == 1
    assert "has been corrected" in capsys.readouterr().err
    assert result.read_text() == corrected


def test_a_closed_pipe_does_not_stop_the_labelling(chair):
    Path("in/second.obj").write_bytes(chair.read_bytes())
    words = [sys.executable, "-m", "partwise", "label", "in", "--jobs", "1"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as command:
        command.stdout.close()
    assert command.returncode == 0
    assert Path("parts/second.parts.json").exists()


@pytest.mark.parametrize(
    "call",
    [
        lambda mesh: partwise.learn([]),
        lambda mesh: partwise.learn([(mesh, [-1] * mesh.face_count)]),
        lambda mesh: partwise.learn([(mesh, "missing.parts.json")]),
        lambda mesh: partwise.label((mesh.vertices, [[0, 1, 2], [0, 1, 2, 3]])),
        lambda mesh: partwise.label((mesh.vertices, [[0, 1, 2]], [None, 1])),
        lambda mesh: partwise.label(42),
        lambda mesh: partwise.read_parts("missing.parts.json"),
    ],
)
def test_bad_input_from_python_is_a_partwise_error(call, table):
    with pytest.raises(partwise.PartwiseError):
        call(table(0).shape)


@pytest.mark.parametrize("truth", [("Top", "Leg/shaft"), ("t/top", "t/leg/shaft"), ("top", "leg")])
def test_eval_sees_through_spelling_and_depth(boxes, truth):
    shape = boxes([((0, 1, 0), (2, 2, 2)), ((0, 0, 0), (1, 1, 1))])
    score = partwise.evaluate([np.repeat(["t/top", "t/leg"], 6)], [np.repeat(truth, 6)], [shape])
    assert score.ious == {"t/leg": 1, "t/top": 1}


def test_another_tasks_result_needs_force(chair, capsys):
    main(["split", str(chair)])
    assert main(["label", str(chair)]) == 1
    assert "is a result of `split`" in capsys.readouterr().err


def test_eval_scores_each_label_by_area(tmp_path, table, write_example, capsys):
    mesh = write_example(table(1), tmp_path / "true" / "t.obj")
    guess = json.loads(mesh.with_suffix(".parts.json").read_text())
    guess["parts"][-1]["label"] = "Table/Left Flap"
    (tmp_path / "t.parts.json").write_text(json.dumps(guess))
    assert main(["eval", str(tmp_path), str(mesh.parent)]) == 0
    rows = {line[:-5].strip("│├└─ "): line[-5:].strip() for line in capsys.readouterr().out.splitlines()}
    assert (rows["Left Flap"], rows["Right Flap"], rows["Top"], rows["Base"]) == ("50.0", "0.0", "100.0", "100.0")


def test_eval_maps_finer_truth_up_and_names_a_missing_prediction(chair, capsys):
    main(["label", str(chair)])
    plain = partwise.evaluate("parts", "in")
    truth = Path("in/chair.parts.json")
    truth.write_text(truth.read_text().replace('/leg"', '/leg/turned_leg"'))
    assert partwise.evaluate("parts", "in") == plain
    Path("parts/chair.parts.json").unlink()
    assert main(["eval", "parts", "in"]) == 1
    assert "chair.parts.json: no such file" in capsys.readouterr().err


def test_models_gives_data_and_terms(capsys):
    assert main(["models"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("chair: ")
    assert "\nsplit: " in printed
    assert printed.count("Terms: Any use, commercial too") == printed.count("Data: ") == 13
    assert Path(printed.split("The credits are in ")[1].strip()).is_file()


def test_demo_says_where_its_picture_is(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    picture = capsys.readouterr().out.splitlines()[-1].removeprefix("The picture is at ")
    assert len(Image.open(picture).convert("RGB").getcolors(1 << 24)) > 100


def test_labels_stay_text_on_the_terminal(capsys):
    print_lines(["[red]a\x1b[2J\nb"])
    assert capsys.readouterr().out == "[red]a\\x1b[2J\\nb\n"


@pytest.mark.parametrize(("words", "unloaded"), [("--help", "numpy"), ("models", "torch")])
def test_commands_load_only_what_they_need(words, unloaded):
    command = [sys.executable, "-X", "importtime", "-m", "partwise", words]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "partwise.cli" in imported
    assert unloaded not in imported
