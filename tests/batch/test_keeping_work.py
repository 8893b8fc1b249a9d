"""A run replaces only its own input's prediction, and leaves nothing of an older answer or of a killed run."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise.cli import main
from partwise.export.obj import encode_obj
from partwise.io.parts_file import is_corrected
from partwise.io.writing import remove_stale_temp_files, write_files_atomically
from partwise.parts import MadeBy, Part, Parts, Recognition, Source

OTHER = "v 0 0 0\nv 2 0 0\nv 0 1 0\nf 1 2 3\n"


def statuses(results):
    return [result.status for result in results]


def names_in(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*")}


@pytest.mark.parametrize("given", ["tuesday", "tuesday/scan.obj", "tuesday/scan.off"])
def test_the_result_of_an_input_at_another_path_survives(write, toy, contents, given):
    write("monday/scan.obj")
    write("tuesday/scan.obj", text=OTHER)
    if given.endswith(".off"):
        write(given, text="OFF\n3 1 0\n0 0 0\n2 0 0\n0 1 0\n3 0 1 2\n")
    toy("monday")
    before = contents("parts")
    assert "is the result of scan.obj at another path" in toy(given)[0].error
    assert contents("parts") == before and toy.log() == []
    assert statuses(toy(given, force=True)) == ["done"] and contents("parts") != before


def test_a_copy_with_another_material_is_another_input(write, toy):
    for day, colour in ("monday", "1 0 0"), ("tuesday", "0 1 0"):
        write(f"{day}/scan.obj", text=f"mtllib a.mtl\nusemtl m\n{OTHER}")
        write(f"{day}/a.mtl", text=f"newmtl m\nKd {colour}\n")
    assert statuses(toy("monday") + toy("tuesday")) == ["done", "failed"]


def test_a_changed_input_is_redone_however_its_path_is_spelt_and_wherever_both_have_moved(write, toy, monkeypatch):
    write("project/in/a.obj")
    toy("project/in", "project/parts")
    Path("project").rename("moved")
    write("moved/in/a.obj", text=OTHER)
    monkeypatch.chdir("moved/in")
    assert statuses(toy("a.obj", Path("../parts").absolute())) == ["done"]


def test_an_input_that_has_only_moved_takes_other_options(write, toy):
    write("in/a.obj")
    toy("in")
    Path("in").rename("moved")
    assert statuses(toy("moved", to="ply")) == ["done"]
    write("moved/a.obj", text=OTHER)
    assert statuses(toy("moved")) == ["done"]


def test_neither_export_nor_save_replaces_the_files_of_another_input(write, toy, contents):
    write("monday/scan.obj")
    write("tuesday/scan.obj", text=OTHER)
    toy("monday")
    toy("tuesday", "other")
    before = contents("parts")
    with pytest.raises(partwise.PartwiseError, match="at another path"):
        partwise.export_parts("tuesday/scan.obj", "other/scan.parts.json")
    with pytest.raises(partwise.PartwiseError, match="at another path"):
        partwise.save("tuesday/scan.obj", partwise.read_parts("other/scan.parts.json"))
    assert contents("parts") == before


def test_other_later_poses_are_another_input_and_further_ones_are_not(boxes):
    for name, lift in ("shut", 0), ("ajar", 1), ("open", 2):
        shape = boxes([((0, 0, 0), (2, 1, 2)), ((0, 1.1 + lift, 0), (1, 1.5 + lift, 1))])
        Path(f"{name}.obj").write_bytes(encode_obj(shape))
    runs = "shut ajar", "shut open", "shut ajar open"
    results = [next(partwise.articulate_files([f"{name}.obj" for name in run.split()])) for run in runs]
    assert statuses(results) == ["done", "failed", "done"] and "shut.obj and ajar.obj at another" in results[1].error


@pytest.mark.parametrize(("during", "error"), [("another", "at another path"), ("edited", "has been corrected")])
def test_a_result_that_changes_during_the_work_survives(write, toy, monkeypatch, during, error):
    write("monday/scan.obj")
    write("tuesday/scan.obj", text=OTHER)
    toy("monday", "other")
    toy("tuesday")
    path = Path("parts/scan.parts.json")
    texts = {"another": Path("other", path.name).read_text(), "edited": path.read_text().replace("whole", "slice")}

    def finish_the_task(shape, parts, physics):
        path.write_text(texts[during])
        return parts

    monkeypatch.setattr("partwise.batch.worker.with_up_and_units", finish_the_task)
    assert error in toy("tuesday", part_name="new")[0].error and path.read_text() == texts[during]


@pytest.fixture
def labelled(write):
    write("a.obj")
    found, made_by = Recognition("chair", 0.9, (0.0, -0.0, 1.0)), MadeBy("label", "chair", "9")
    parts = Parts((Part("leg_1", "leg", 1.0),), np.zeros(1, int), Source("a.obj"), made_by, recognition=found)
    partwise.save("a.obj", parts, "a", to=[])
    return parts


@pytest.mark.parametrize(
    "edit",
    [
        lambda file: file.update(checked_by="me"),
        lambda file: file.update(weight=float("nan")),
        lambda file: file["object"].update(category="stool"),
        lambda file: file["object"].update(up=[0, 1, 0]),
        lambda file: file.pop("object"),
        lambda file: file["parts"][0].update(material="oak"),
        lambda file: file["parts"][0].update(confidence=0.5),
        lambda file: file["source"].update(url="here"),
        lambda file: file["made_by"].update(reviewed=True),
        lambda file: file["made_by"].pop("digest"),
    ],
)
def test_any_edit_protects_a_parts_file(labelled, edit):
    path = Path("a.parts.json")
    edit(document := json.loads(path.read_text()))
    path.write_text(text := json.dumps(document))
    with pytest.raises(partwise.PartwiseError, match="has been corrected"):
        partwise.save("a.obj", labelled, "a")
    assert path.read_text() == text


def test_another_layout_is_no_edit(labelled):
    path = Path("a.parts.json")
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
    path.write_text(text.replace("-0.0", "0").replace("1.0", "1"), "utf-16", newline="\r\n")
    assert not partwise.read_parts(path).made_by.edited


def test_blanks_that_reading_strips_are_no_correction(labelled):
    partwise.save("a.obj", replace(labelled, parts=(Part(" leg ", ""),)), "a")
    assert not is_corrected(partwise.read_parts("a.parts.json"))


def test_a_correction_by_script_is_kept(write, toy):
    write("in/a.obj")
    toy("in")
    partwise.save("in/a.obj", replace(partwise.read_parts("parts/a.parts.json"), parts=(Part("mine"),)), "parts/a")
    assert toy("in")[0].is_corrected and "has been corrected" in toy("in/a.obj")[0].error
    assert partwise.read_parts("parts/a.parts.json").name_of(0) == "mine"


def test_a_script_may_correct_again_but_a_fresh_prediction_does_not_replace_that(labelled):
    for name in "mine", "better":
        partwise.save("a.obj", replace(partwise.read_parts("a.parts.json"), parts=(Part(name),)), "a")
    with pytest.raises(partwise.PartwiseError, match="has been corrected"):
        partwise.save("a.obj", labelled, "a")
    assert partwise.read_parts("a.parts.json").name_of(0) == "better"


@pytest.fixture
def split(table, capsys):
    Path("t.obj").write_bytes(encode_obj(table(1).shape))

    def run(options):
        assert main(["split", "t.obj", *options.split()]) == 0
        return capsys.readouterr().out

    return run


def test_no_file_of_an_older_answer_stays(split):
    split("--parts 6 --to stl --to obj --to csv --to png")
    assert main(["export", "t.obj", "parts/t.parts.json", "--to", "html", "ply"]) == 0
    everything = names_in("parts")
    split("--parts 6")
    assert names_in("parts") == everything | {"t.parts.glb"}
    assert "Removed" in split("--parts 3")
    assert names_in("parts") == {"t.parts.json", "t.parts.glb"}


def test_but_one_that_someone_has_changed_does_with_what_it_needs(split):
    split("--parts 6 --to stl --to obj --to png")
    Path("parts/t.parts/part_1.stl").rename("parts/t.parts/mine.stl")
    with Path("parts/t.parts.obj").open("a") as file:
        file.write("# mine\n")
    with Image.open("parts/t.parts.png") as picture:
        picture.rotate(90).save("parts/t.parts.png")
    assert "Kept" in split("--parts 3")
    kept = {"t.parts", "t.parts/mine.stl", "t.parts.obj", "t.parts.mtl", "t.parts.png"}
    assert names_in("parts") == {"t.parts.json", "t.parts.glb", *kept}
    assert main(["split", "t.obj", "--to", "png"]) == 1


def test_a_renamed_obj_keeps_its_materials_and_a_deleted_parts_file_keeps_nothing(split):
    split("--parts 6 --to obj --to stl")
    Path("parts/t.parts.obj").rename("parts/final.obj")
    Path("parts/t.parts.json").unlink()
    split("--parts 3")
    assert names_in("parts") == {"t.parts.json", "t.parts.glb", "final.obj", "t.parts.mtl"}


def test_another_up_axis_outdates_only_the_formats_that_it_rotates(split):
    split("--parts 1 --to glb --to stl --separate")
    split("--parts 1 --to csv --up z")
    assert names_in("parts") == {"t.parts.json", "t.parts.csv", "t.parts", "t.parts/part_1.stl"}


def test_an_export_of_corrections_removes_the_files_from_before_them(split):
    split("--parts 2 --to csv --to stl")
    for path in Path("parts").rglob("*"):
        os.utime(path, (0, 0))
    (path := Path("parts/t.parts.json")).write_text(path.read_text().replace('"part_1"', '"top"'))
    for kind in "glb", "ply":
        assert main(["export", "t.obj", str(path), "--to", kind]) == 0
    assert names_in("parts") == {"t.parts.json", "t.parts.glb", "t.parts.ply"}


def test_export_gives_another_level_in_place_and_a_rerun_replaces_it(split):
    split("--parts 6 --to stl")
    assert main(["export", "t.obj", "parts/t.parts.json", "--parts", "2", "--to", "stl"]) == 0
    assert len(partwise.read_parts("parts/t.parts.json").parts) == len(names_in("parts/t.parts")) == 2
    split("--parts 6 --to stl")
    assert len(names_in("parts/t.parts")) == 6


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
def test_modes_are_kept(split):
    split("--parts 3 --to stl --to glb")
    modes = {"t.parts.json": 0o600, "t.parts.glb": 0o664, "t.parts": 0o700, "t.parts/part_1.stl": 0o640}
    for name, mode in modes.items():
        Path("parts", name).chmod(mode)
    split("--parts 2 --to stl --to glb")
    assert {name: Path("parts", name).stat().st_mode & 0o777 for name in modes} == modes


def test_the_drafts_of_a_killed_run_are_cleared_even_by_one_that_skips_everything(write, toy):
    write("in/a.obj")
    toy("in")
    before = names_in("parts")
    script = """if True:
        import os
        from pathlib import Path
        from partwise.io.writing import write_files_atomically
        files = {Path("parts/b/1"): lambda: b"1", Path("parts/2"): lambda: os._exit(9)}
        write_files_atomically(files, (), Path("parts"))
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9 and names_in("parts") > before
    assert statuses(toy("in")) == ["skipped"] and names_in("parts") == before


def test_the_drafts_of_a_live_run_are_not():
    def clear_and_encode():
        remove_stale_temp_files(Path("parts"))
        return b"2"

    write_files_atomically({Path("parts/1"): lambda: b"1", Path("parts/2"): clear_and_encode}, (), Path("parts"))
    assert names_in("parts") == {"1", "2"}
