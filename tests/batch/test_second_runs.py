import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import partwise

MESH = "mtllib a.mtl\nusemtl paint\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
FIRST = {"model": "model", "to": ["glb", "ply"]}


@pytest.fixture(autouse=True)
def first_run(folder, write, toy):
    write("in/a.obj", text=MESH)
    write("in/a.mtl", text="newmtl paint\nKd 1 0 0\n")
    write("model", text="weights")
    toy("in", **FIRST)


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def export_other_parts():
    parts = replace(partwise.read_parts("parts/a.parts.json"), parts=(partwise.Part("mine"),))
    partwise.export_parts("in/a.obj", parts, "parts")
    os.utime("parts/a.parts.json", (0, 0))  # The clock may not have ticked since.


def test_what_is_current_is_skipped_wherever_it_has_moved(toy, tmp_path):
    assert tmp_path.name not in Path("parts/a.parts.json").read_text()
    Path("in").rename("moved")
    Path("model").rename("same")
    (result,) = toy("moved", model="same", to="PLY")
    assert (result.status, result.part_count, toy.log()) == ("skipped", 1, [])
    assert Path("parts/a.parts.ply") in result.written


@pytest.mark.parametrize(
    "change",
    [
        lambda: edit("in/a.obj", "v 1", "v 2"),
        lambda: edit("in/a.mtl", "1 0 0", "0 1 0"),
        lambda: edit("model", "weights", "others"),
        lambda: Path("parts/a.parts.ply").unlink(),
        export_other_parts,
        lambda: {"to": "csv"},
        lambda: {"part_colours": True},
        lambda: {"part_name": "other"},
        lambda: {"force": True},
    ],
)
def test_anything_else_is_redone(toy, change):
    assert [result.status for result in toy("in", **FIRST | (change() or {}))] == ["done"]


def test_a_new_version_redoes_it(toy, monkeypatch):
    monkeypatch.setattr("partwise.batch.runner.__version__", "99")
    assert toy("in", **FIRST)[0].status == "done"


def test_a_retrained_bundled_model_redoes_it(toy, monkeypatch, tmp_path):
    monkeypatch.setattr("partwise.batch.cache.BUNDLED", tmp_path)
    statuses = []
    for seed in 0, 0, 1:
        Path("split.safetensors").write_bytes(b"header" * 100 + np.random.default_rng(seed).bytes(10_000))
        statuses.append(toy("in", **FIRST)[0].status)
    assert statuses == ["done", "skipped", "done"]


def test_the_old_parts_file_is_parsed_once(toy, monkeypatch):
    parsed = []
    monkeypatch.setattr(
        "partwise.api.output_files.read_parts", lambda path: parsed.append(path) or partwise.read_parts(path)
    )
    assert toy("in", part_name="other")[0].status == "done" and len(parsed) == 1


def test_a_file_that_is_left_from_other_options_is_not_taken_for_current(toy):
    assert [toy("in", to=to)[0].status for to in ("glb", "ply", "ply")] == ["done", "done", "skipped"]


def test_one_missing_file_of_a_part_is_noticed(toy):
    toy("in", "apart", to="stl", separate=True)
    assert toy("in", "apart", to="stl", separate=True)[0].status == "skipped"
    next(Path("apart").rglob("*whole*.stl")).unlink()
    assert toy("in", "apart", to="stl", separate=True)[0].status == "done"


def test_a_correction_is_kept_and_refused_before_any_work_once_it_is_out_of_date(toy):
    edit("parts/a.parts.json", "whole", "mine")
    (kept,) = toy("in", **FIRST)
    assert (kept.status, kept.is_corrected, kept.parts.name_of(0)) == ("skipped", True, "mine")
    edit("model", "weights", "others")
    assert "has been corrected" in toy("in", **FIRST)[0].error and toy.log() == []
    assert toy("in", force=True)[0].parts.name_of(0) == "whole"


def test_one_input_is_not_replaced_by_the_result_of_another(toy):
    before = Path("parts/a.parts.glb").read_bytes()
    with ThreadPoolExecutor(1) as executor:
        first, second = toy(["in/a.obj", "parts/a.parts.glb"], part_colours=True, force=True, executor=executor)
    assert "is an input" in first.error and second.status == "done"
    assert Path("parts/a.parts.glb").read_bytes() == before
