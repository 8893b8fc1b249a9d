from pathlib import Path

import pytest

from partwise.batch.planning import plan_batch
from partwise.errors import PartwiseError
from partwise.io.datasets import find_example_candidates


def stems(*sources, output="out", **options):
    return [item.stem.as_posix() for item in plan_batch([*map(Path, sources)], Path(output), **options)]


def test_results_never_collide(write):
    write("a/m.obj", "b/m.obj", "b/m.stl", "b/deep/v1.2.obj", "b/.hidden.obj", "b/m.parts.glb")
    assert stems("a/m.obj", "b", "a/../a/m.obj") == ["out/a/m", "out/deep/v1.2", "out/b/m.obj", "out/b/m.stl"]


def test_two_formats_of_one_model_stay_in_its_folder(write):
    write("in/printed/knob.stl", "in/printed/knob.stp")
    assert stems("in") == ["out/printed/knob.stl", "out/printed/knob.stp"]


def test_thousands_of_files_with_one_name_are_told_apart():
    assert stems(*(f"in/{n}/model.obj" for n in range(2000))) == [f"out/{n}/model" for n in range(2000)]


def test_the_output_folder_is_not_input(write):
    write("in/a.obj", "in/out/copy.obj", "only/out/b.obj")
    assert stems("in", output="in/out") == ["in/out/a"]
    assert stems("in", output="in") == ["in/a", "in/out/copy"]
    with pytest.raises(PartwiseError, match="which is for results"):
        stems("only", output="only/out")


def test_each_folder_of_poses_is_one_object_in_natural_order(write):
    write("in/door/pose10.obj", "in/door/pose2.obj", "in/door/Pose1.obj", "in/deep/box/pose1.obj", "in/deep/box/z.obj")
    items = plan_batch([Path("b.obj"), Path("in"), Path("a.obj")], Path("out"), takes_poses=True)
    assert [([file.stem for file in item.files], item.stem.as_posix()) for item in items] == [
        (["b", "a"], "out/b"),
        (["pose1", "z"], "out/deep/box/pose1"),
        (["Pose1", "pose2", "pose10"], "out/door/Pose1"),
    ]


def test_what_a_folder_holds_but_is_not_read_is_told(write):
    write("in/a.obj", "in/deep/b.FBX", "in/c.blend", "in/.d.usd", "in/notes.txt", "elsewhere/e.obj", "given/f.obj")
    for link, target in ("away", "../elsewhere"), ("again", "deep"), ("also", "../given"):
        Path("in", link).symlink_to(target)
    heard = {}
    assert stems("in", "given", passed_over=heard.__setitem__) == ["out/a", "out/f"]
    assert sorted(heard) == ["in/.d.usd", "in/away", "in/c.blend", "in/deep/b.FBX", "in/notes.txt"]
    assert "FBX files; export it as GLB" in heard["in/deep/b.FBX"] and "link to a folder" in heard["in/away"]


@pytest.mark.parametrize("command", ["split", "learn"])
def test_every_file_and_unreadable_folder_is_told_but_side_files_and_results(write, monkeypatch, command):
    passed = ["in/.old", "in/b.e57", "in/c.bin", "in/deep/d.csv", "in/locked"]
    write("in/.old/a.obj", "in/locked/a.obj", *passed[1:-1], text="a,b\n")
    write("in/a.obj", "in/a.mtl", "in/textures/a.png", "in/a.parts.glb", "in/a.parts.json", "in/a.parts/leg.stl")
    real = Path.iterdir

    def iterdir(path):  # No mode keeps root out.
        if path.name == "locked":
            raise PermissionError(13, "Permission denied")
        return real(path)

    monkeypatch.setattr(Path, "iterdir", iterdir)
    heard = {}
    if command == "split":
        assert stems("in", passed_over=heard.__setitem__) == ["out/a"]
    else:
        assert find_example_candidates(Path("in"), False, heard.__setitem__) == [Path("in/a.obj")]
    heard = {str(path): reason for path, reason in heard.items()}
    assert sorted(heard) == passed and heard["in/locked"] == "is a folder that cannot be read: permission denied"


def test_a_mesh_that_only_looks_like_a_result_is_told(write):
    write("in/a.obj", "in/car.parts.obj", "in/spare.parts/b.obj", "in/out/c.obj")
    heard = {}
    assert stems("in", output="in/out", passed_over=heard.__setitem__) == ["in/out/a"]
    assert sorted(heard) == ["in/car.parts.obj", "in/out/c.obj", "in/spare.parts"]


def test_a_folder_with_only_a_link_says_so(write):
    write("elsewhere/a.obj", "in/notes.txt")
    Path("in/away").symlink_to("../elsewhere")
    with pytest.raises(PartwiseError, match="in/away is a link to a folder"):
        stems("in")


def test_a_batch_goes_on_past_what_it_passes_over(write, toy):
    write("in/a.obj", "in/b.usdz")
    heard = {}
    assert [result.status for result in toy("in", passed_over=heard.__setitem__)] == ["done"]
    assert list(heard) == ["in/b.usdz"]
