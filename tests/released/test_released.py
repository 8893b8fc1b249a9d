"""What a release stored opens whole, and gives the answers that it gave then. `freeze.py` made each folder here."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise.autogpart import cross_validation
from partwise.cli import main
from partwise.io.parts_file import encode_parts, is_corrected

RELEASES = [path.parent for path in sorted(Path(__file__).parent.glob("*/results"))]
SEARCH = partwise.Preset(batch=2, trial=2, final=2, search_views=1, scored=2, rounds=2, candidates=2, finalists=1)
SIGNPOST = "shapes/signpost.obj"
POSES = "shapes/shut.obj", "shapes/open.obj"
RESULTS = {
    "results/split/signpost": SIGNPOST,
    "results/label/signpost": SIGNPOST,
    "results/fit/machined": "shapes/machined.obj",
    "results/articulate/shut": POSES[0],
}


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))


def answer_in(text):
    return {key: value for key, value in json.loads(text).items() if key != "made_by"}


def agreement(parts, name):
    """The fraction of pairs of faces on which two answers agree whether they are of one part."""
    first, second = parts.part_of, partwise.read_parts(f"answers/{name}.parts.json").part_of
    return np.mean((first[:, None] == first) == (second[:, None] == second))


@pytest.mark.parametrize("stem", [*RESULTS, "annotated/signpost"])
def test_a_parts_file_opens_whole(stem):
    parts = partwise.read_parts(path := Path(f"{stem}.parts.json"))
    parts.check_fits(partwise.read_shape(RESULTS.get(stem, SIGNPOST)))
    assert answer_in(encode_parts(parts)) == answer_in(path.read_bytes())
    assert (parts.made_by is None) == (stem not in RESULTS) and not is_corrected(parts)


def test_the_parts_files_mean_what_they_meant():
    split, label, fit, articulate = (partwise.read_parts(f"{stem}.parts.json") for stem in RESULTS)
    assert np.array_equal(split.at(len(split.parts)).part_of, split.part_of) and len(split.at(2).parts) == 2
    assert (label.recognition.category, label.parts[label.part_of[12]].name) == ("lamp", "lamp_pole_1")
    assert [part.primitive.type for part in fit.parts] == ["sphere", "plane", "plane", "cylinder", "cylinder"]
    assert fit.parts[3].primitive.radius == pytest.approx(19.98556)
    assert [(joint.type, joint.parent) for joint in articulate.joints[1:]] == [("revolute", 0), ("revolute", 1)]
    assert articulate.joints[1].values == pytest.approx((0, 1)) and articulate.later_poses[0].source.name == "open.obj"
    annotated = partwise.read_parts("annotated/signpost.parts.json")
    assert [annotated.parts[annotated.part_of[face]].label for face in (0, 12, -1)] == ["stand/foot", None, "sign"]


@pytest.mark.parametrize(
    ("old", "new"),
    [('"lamp_pole_1"', '"mine"'), ('"category": "lamp"', '"category": "sign"'), ('"id": 1,', '"id": 1, "mass": 2,')],
)
def test_an_edit_to_a_released_result_protects_it(old, new, capsys):
    path = Path("results/label/signpost.parts.json")
    path.write_text(edited := path.read_text().replace(old, new))
    assert main(["label", SIGNPOST, "--category", "lamp", "-o", "results/label"]) == 1
    assert "has been corrected" in capsys.readouterr().err and path.read_text() == edited


def test_a_corrected_released_result_counts_as_kept_in_a_folder():
    path = Path("results/split/signpost.parts.json")
    path.write_text(path.read_text().replace("part_1", "mine"))
    (result,) = partwise.split_files("annotated", "results/split")
    assert result.is_corrected and result.parts.name_of(0) == "mine"


def test_a_released_result_is_redone_only_for_its_own_input(capsys):
    Path("other").mkdir()
    shutil.copy(POSES[0], "other/signpost.obj")
    assert main(["split", "other/signpost.obj", "-o", "results/split"]) == 1
    assert "another or an earlier signpost.obj" in capsys.readouterr().err
    Image.new("RGB", (1, 1)).save("results/split/signpost.parts.png")  # Pictures had no seal.
    os.utime("results/split/signpost.parts.png", (0, 0))
    for options in [], ["--parts", "2"]:
        assert main(["split", SIGNPOST, "-o", "results/split", "--to", "ply", *options]) == 0
    assert {path.suffix for path in Path("results/split").iterdir()} == {".json", ".ply"}


def test_a_model_from_learn_gives_its_answer():
    then, now = partwise.read_parts("answers/learn.parts.json"), partwise.label(SIGNPOST, "models/learn.model")
    assert [now.parts[part].label for part in now.part_of] == [then.parts[part].label for part in then.part_of]
    assert now.recognition == then.recognition and agreement(now, "learn") == 1


@pytest.mark.parametrize(
    ("task", "shapes"), [("split", [SIGNPOST]), ("fit", ["shapes/machined.obj"]), ("articulate", POSES)]
)
def test_a_model_from_train_gives_its_answer(task, shapes, monkeypatch):
    """From the same surface samples, which follow the vertices' order. Another CPU may round a few faces otherwise."""
    monkeypatch.setattr("partwise.geometry.mesh.radial_order", lambda points: np.arange(len(points)))
    parts = getattr(partwise, task)(*shapes, method="network", model=f"models/{task}.model")
    assert agreement(parts, task) > 0.95


def test_a_search_resumes_after_its_saved_round(monkeypatch):
    run, real = [], cross_validation.run_trial
    monkeypatch.setattr(cross_validation, "run_trial", lambda trial: run.append(trial) or real(trial))
    with ThreadPoolExecutor(1) as executor:
        findings = partwise.search("split", ["examples/0", "examples/1"], "search", preset=SEARCH, executor=executor)
    then = re.findall(r"<Tree (.*?)>,\), gain=(.*?)\)", Path("answers/search.txt").read_text())
    assert [(str(tried.trees[0]), repr(tried.gain)) for tried in findings.rounds[0]] == then[:2]
    assert len(findings.rounds) == 2 and len(run) == 2 * (3 + 2)  # Two folds of a round, and of the final choice.
    assert partwise.search("split", ["examples/0", "examples/1"], "search", preset=SEARCH, jobs=1) == findings
