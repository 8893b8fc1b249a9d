from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mujoco
import numpy as np
import pytest
from scipy.spatial import KDTree

import partwise
from partwise.cli import main
from partwise.export.obj import encode_obj
from partwise.geometry.sampling import sample_surface
from partwise.geometry.transforms import transform_points

OPEN = 0.9, 0.12, 0.25


@pytest.fixture(autouse=True)
def folder(tmp_path, cabinet, elsewhere, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shut.obj").write_bytes(encode_obj(cabinet.mesh()))
    Path("open.obj").write_bytes(encode_obj(cabinet.mesh(*OPEN, whole=elsewhere)))


def test_the_table_and_the_files(capsys):
    assert main(["articulate", "shut.obj", "open.obj"]) == 0
    title, *rows, wrote = capsys.readouterr().out.splitlines()
    assert title == "shut.obj: 4 links, 3 joints" and rows[0].endswith("%  base")
    assert sorted(row[18:].partition(" through")[0] for row in rows[1:]) == [
        "prismatic on base, 0.000 to 0.120, along +z",
        "prismatic on base, 0.000 to 0.250, along +z",
        "revolute on base, 0.0° to 51.6°, about -y",
    ]
    assert wrote == f"Wrote {Path('parts/shut.parts.json')}, {Path('parts/shut.parts.glb')}"
    parts = partwise.read_parts("parts/shut.parts.json")
    assert not parts.made_by.edited and parts.later_poses[0].source.name == "open.obj"
    assert main(["articulate", "shut.obj", "open.obj"]) == 0


@pytest.mark.parametrize("suffix", ["obj", "xyz"])
def test_both_assets_reach_the_second_pose_and_stay_at_rest(suffix, cabinet, elsewhere, capsys):
    np.savetxt("shut.xyz", cabinet.cloud(seed=0, count=8000)[0])
    np.savetxt("open.xyz", cabinet.cloud(*OPEN, seed=1, count=8000, whole=elsewhere)[0])
    assert main(f"articulate shut.{suffix} open.{suffix} --to urdf --to mjcf --units m --up z --mass 20".split()) == 0
    assert ("skin" in capsys.readouterr().out) == (suffix == "xyz")
    parts, rng = partwise.read_parts("parts/shut.parts.json"), np.random.default_rng(0)
    second = sample_surface(cabinet.mesh(*OPEN, whole=elsewhere), 100_000, rng).points
    for name in "shut.parts.urdf", "shut.parts.xml":
        data = mujoco.MjData(model := mujoco.MjModel.from_xml_path(f"parts/{name}"))
        for part in parts.parts[1:]:
            data.joint(f"{part.name}_joint").qpos = part.joint.values[1]
        mujoco.mj_forward(model, data)
        for geom in np.flatnonzero(model.geom_contype == 0):
            mesh = model.geom_dataid[geom]
            local = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
            world = local @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
            distances = KDTree(second).query(transform_points(parts.later_poses[0].placement, world))[0]
            assert np.quantile(distances, 0.95) < 0.03
        start = data.qpos.copy()
        mujoco.mj_step(model, data, 250)
        assert model.njnt == 3 and not data.warning.number.any() and np.abs(data.qpos - start).max() < 0.02


def test_a_pose_is_never_written_over(capsys):
    assert main(["articulate", "shut.obj", "open.obj"]) == 0
    before = Path("parts/shut.parts.glb").read_bytes()
    assert main(["articulate", "shut.obj", "parts/shut.parts.glb", "--force"]) == 1
    assert "is an input" in capsys.readouterr().err and Path("parts/shut.parts.glb").read_bytes() == before


def test_a_tree_of_folders_is_a_batch(monkeypatch, capsys):
    monkeypatch.setattr("partwise.batch.runner.ProcessExecutor", ThreadPoolExecutor)  # The loops are compiled here.
    for name in "in/still/pose10.obj", "in/still/pose2.obj", "in/lone/pose1.obj":
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(Path("shut.obj").read_bytes())
    assert main(["articulate", "in", "--jobs", "1"]) == 1
    assert f"{Path('in/lone')}: needs from 2 to 100 poses" in capsys.readouterr().err
    assert partwise.read_parts("parts/still/pose2.parts.json").source.name == "pose2.obj"


def test_nothing_moved_is_an_answer(capsys):
    assert main(["articulate", "shut.obj", "shut.obj"]) == 0
    assert capsys.readouterr().out.startswith("shut.obj: nothing moved, so there is no joint\n")
    assert not partwise.read_parts("parts/shut.parts.json").is_jointed


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("shut.obj", "needs from 2 to 100 poses"),
        ("shut.obj gone.obj", "gone.obj: no such file"),
        ("shut.obj carton.obj", "shut.obj and carton.obj are not two poses of one object"),
        ("shut.obj open.obj --to urdf", "give --units"),
        ("shut.obj open.obj --mass 5", "--mass is for an asset"),
        ("shut.obj open.obj -o shut.obj", "shut.obj is a file, not a folder"),
        ("shut.obj open.obj --to urdf --units m --limits link_2=110", "link_2 slides, so its range is in metres"),
        ("shut.obj open.obj --to step", "only a result of `fit`"),
        ("shut.obj open.obj --to mjcf --units m --method network", "the network alone gives no joints"),
        ("shut.obj open.obj --to mjcf --units m --limits door=90", "link_1"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(words, cause, carton, capsys):
    Path("carton.obj").write_bytes(encode_obj(carton.mesh()))
    assert main(["articulate", *words.split()]) == 1
    (line,) = [line for line in capsys.readouterr().err.splitlines() if not line.startswith("Compiling")]
    assert line.startswith("error: ") and cause in line and not Path("parts").exists()
