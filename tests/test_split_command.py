"""All of `split` around the model, which a cut into slices along X stands in for."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh

import partwise
from partwise.api.inputs import as_examples
from partwise.cli import main
from partwise.export.obj import encode_obj
from partwise.io.parts_file import encode_parts
from partwise.parts import MadeBy, MergeTree, Part, Parts, Source


def slices(splitter, shape, count):
    x = shape.vertices[:, 0] if shape.is_cloud else shape.vertices[shape.corners[shape.face_starts[:-1]], 0]
    leaf_of = np.where(np.isfinite(x), np.unique(x // 10, return_inverse=True)[1], -1)
    leaves = leaf_of.max() + 1
    merges = np.array([[leaves + i - 1 if i else 0, i + 1] for i in range(leaves - 1)], int).reshape(-1, 2)
    tree = MergeTree(leaf_of, merges, np.zeros(leaves - 1))
    return Parts.from_tree(tree, count or leaves, Source.from_shape(shape), MadeBy("split"))


@pytest.fixture(autouse=True)
def folder(tmp_path, boxes, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("partwise.segmentation.model.Splitter.split", slices)
    monkeypatch.setattr("partwise.batch.runner.ProcessExecutor", lambda count: ThreadPoolExecutor(1))  # To see that.
    Path("in").mkdir()
    Path("in/boxes.obj").write_bytes(encode_obj(boxes([((0, 0, 0), (1, 1, 1)), ((10, 0, 0), (12, 2, 2))])))
    Path("in/scan.xyz").write_text("0 0 0\nnan nan nan\n1 0 0\n2 0 0\n10 0 0\n")


def written():
    return sorted(path.name for path in Path("parts").iterdir())


def test_a_mesh_gets_a_glb_and_a_cloud_a_ply_and_each_a_table(capsys):
    assert main(["split", "in"]) == 0
    assert written() == ["boxes.parts.glb", "boxes.parts.json", "scan.parts.json", "scan.parts.ply"]
    assert [line for line in capsys.readouterr().out.splitlines() if line and not line.startswith("Wrote")] == [
        f"{Path('in/boxes.obj')}: 2 parts, by share of the area",
        "  part_2   80.0%",
        "  part_1   20.0%",
        "--parts takes 1 to 2.",
        f"{Path('in/scan.xyz')}: 2 parts, by share of the points",
        "  part_1   75.0%",
        "  part_2   25.0%",
        "One more part, `invalid`, holds 1 point with no position.",
        "--parts takes 1 to 2.",
    ]
    assert partwise.read_parts("parts/scan.parts.json").at(1).part_of.tolist() == [0, 1, 0, 0, 0]


def test_a_long_table_is_cut_off(capsys):
    np.savetxt("line.xyz", np.outer(range(50), [10, 0, 0]))
    assert main(["split", "line.xyz", "--parts", "41"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert (lines[1].split(), lines[12].split()) == (["part_1", "20.0%"], ["30", "more", "60.0%"])


def test_every_format_can_be_written_twice_for_both_kinds():
    for words in [], ["--parts", "1"]:
        assert main(["split", "in", "--to", "glb", "--to", "ply", "--to", "png", *words]) == 0
    assert len(written()) == 8


def test_anothers_ply_is_replaced_only_by_force(capsys):
    Path("parts").mkdir()
    trimesh.PointCloud(np.eye(3)).export("parts/scan.parts.ply")
    assert main(["split", "in/scan.xyz"]) == 1
    assert "was not written by partwise" in capsys.readouterr().err
    assert written() == ["scan.parts.ply"]
    assert main(["split", "in/scan.xyz", "--force"]) == 0


@pytest.mark.parametrize("words", [["--parts", "0"], ["--parts", "-2"], ["--to", "fbx"], ["--jobs", "0"]])
def test_a_bad_option_is_refused_once_before_any_work(capsys, words):
    assert main(["split", "missing.obj", "in", *words]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words[1] in line
    assert not Path("parts").exists()


def test_a_file_with_too_few_patches_says_the_most_and_does_not_stop_the_rest(capsys):
    np.savetxt("line.xyz", np.outer(range(5), [10, 0, 0]))
    assert main(["split", "in/boxes.obj", "line.xyz", "--parts", "3"]) == 1
    assert capsys.readouterr().err.splitlines() == [
        f"error: {Path('in/boxes.obj')}: cannot be split into 3 parts; the most is 2",
        "Split 1 of 2 files; 1 failed.",
    ]
    assert written() == ["line.parts.json", "line.parts.ply"]


def test_paths_arrays_and_trimesh_clouds_agree():
    points = np.loadtxt("in/scan.xyz")
    for cloud in "in/scan.xyz", points, np.hstack([points, np.tile([0, 0, -1], (5, 1))]), trimesh.PointCloud(points):
        assert partwise.split(cloud).part_of.tolist() == [0, 2, 0, 0, 1]


@pytest.mark.parametrize("cloud", [np.zeros((5, 2)), np.zeros(3), np.zeros((0, 3)), np.full((5, 3), "1"), [[0, 0, 0]]])
def test_other_arrays_are_refused(cloud):
    with pytest.raises(partwise.PartwiseError):
        partwise.split(cloud)


def test_points_and_their_labels_are_an_example_but_vertices_and_faces_are_not():
    (example,) = as_examples([(np.eye(3), ["top", "leg", "top"])], False, print)
    assert example.shape.is_cloud and example.parts.part_of.tolist() == [0, 1, 0]
    with pytest.raises(partwise.PartwiseError, match="must be a pair"):
        list(as_examples([(np.eye(3), [[0, 1, 2]])], False, print))


def test_eval_weighs_each_finite_point_the_same():
    truth = Parts((Part(label="top"), Part(label="leg")), np.array([0, 0, 0, 0, 1]), Source("scan.xyz", "point"))
    Path("in/scan.parts.json").write_bytes(encode_parts(truth))
    Path("guess.json").write_bytes(encode_parts(replace(truth, part_of=np.array([0, 1, 0, 1, 1]))))
    assert partwise.evaluate("guess.json", "in/scan.parts.json").accuracy == 0.75


def test_eval_matches_the_parts_of_a_split_with_the_true_ones(capsys):
    truth = Parts((Part(label="top"), Part(label="leg")), np.array([0, 0, 0, 1, 1]), Source("scan.xyz", "point"))
    Path("in/scan.parts.json").write_bytes(encode_parts(truth))
    main(["split", "in"])
    capsys.readouterr()
    assert main(["eval", "parts", "in"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "mIoU 58.3 and Rand error 37.5 on 1 shape",
        "Parts a shape: 2.0 predicted, and 2.0 true",
    ]


def test_eval_of_a_split_passes_over_what_the_truth_leaves_unmarked():
    points = np.outer([0, 1, 10, 20], [1, 0, 0])
    score = partwise.evaluate([partwise.split(points)], [["top", "top", None, None]], [points])
    assert (score.miou, score.rand_error) == (1, 0)


def modules_loaded_by(*words):
    script = "import json, sys, partwise.cli as c; assert not c.main(); print(json.dumps([*sys.modules]))"
    return set(json.loads(subprocess.check_output([sys.executable, "-c", script, *words], text=True).splitlines()[-1]))


def test_a_single_file_loads_only_what_it_needs():
    unneeded = {"partwise.labelling", "partwise.io.datasets", "torch", "sklearn", "numba", "PIL", "tqdm", "cloudpickle"}
    assert not modules_loaded_by("split", "in/boxes.obj") & (unneeded | {"asyncio", "scipy.optimize", "threadpoolctl"})


def test_a_second_run_still_shows_the_table(capsys):
    assert main(["split", "in/boxes.obj"]) == 0
    *first, _ = capsys.readouterr().out.splitlines()
    assert main(["split", "in/boxes.obj"]) == 0
    *second, ending = capsys.readouterr().out.splitlines()
    assert second == first and ending.startswith("Skipped") and "--force" in ending


def test_a_long_batch_gets_a_line_a_file_and_its_errors_again(capsys):
    for number in range(9):
        Path(f"in/{number}.xyz").write_text("0 0 0\n10 0 0\n" * bool(number))
    assert main(["split", "in"]) == 1
    printed, error = capsys.readouterr(), f"{Path('in/0.xyz')}: is empty"
    assert [line.partition(": ")[2] for line in printed.out.splitlines()] == ["2 parts"] * 9 + ["3 parts"]
    assert printed.err.splitlines() == [f"error: {error}", "Split 10 of 11 files; 1 failed.", f"  {error}"]


def test_json_is_all_that_is_printed_whatever_happens(capsys):
    odd = Path('in/a "\n\udcff.obj')
    odd.touch()
    main(["split", "in/scan.xyz"])
    capsys.readouterr()
    assert main(["split", "in", "--json"]) == 1
    summary = json.loads(capsys.readouterr().out)
    assert [(row["input"], row["status"], row["parts"], len(row["files"])) for row in summary["inputs"]] == [
        (str(odd), "failed", None, 0),
        (str(Path("in/boxes.obj")), "done", 2, 2),
        (str(Path("in/scan.xyz")), "skipped", 3, 2),
    ]
    assert summary["totals"] | {"seconds": 0} == {"inputs": 3, "done": 1, "skipped": 1, "failed": 1, "seconds": 0}
    assert main(["split", "in", "--json", "--to", "fbx"]) == 1
    assert "fbx" in json.loads(capsys.readouterr().out)["error"]


def test_the_summary_says_what_was_passed_over(capsys):
    Path("in/rig.fbx").write_text("x")
    assert main(["split", "in", "--json"]) == 0
    printed = capsys.readouterr()
    assert [row["input"] for row in json.loads(printed.out)["passed_over"]] == [str(Path("in/rig.fbx"))]
    assert f"Passed over {Path('in/rig.fbx')}: partwise does not read FBX files" in printed.err


def test_export_writes_corrected_parts_in_other_formats():
    assert main(["split", "in/boxes.obj", "--to", "obj", "--part-colors", "--cap"]) == 0
    path = Path("parts/boxes.parts.json")
    path.write_text(path.read_text().replace("part_1", "lid"))
    assert main(["export", "in/boxes.obj", str(path), "--to", "stl", "glb", "--separate", "-o", "out"]) == 0
    assert sorted(file.name for file in Path("out").rglob("lid*")) == ["lid.glb", "lid.stl"]


def test_the_parent_of_a_batch_does_not_load_the_task():
    assert not modules_loaded_by("split", "in", "--jobs", "1") & {"partwise.segmentation", "scipy.spatial"}
