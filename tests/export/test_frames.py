"""`--units`, `--up` and `--columns`: what they change, and that the parts file remembers them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import partwise
from partwise.cli import main
from partwise.export.obj import encode_obj
from partwise.geometry.sampling import sample_surface
from partwise.parts import Part, Parts, Primitive, Source


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sides(path):
    return np.ptp(partwise.read_shape(path).vertices, axis=0)


def radii(path):
    return [float(radius) for radius in re.findall(r"CYLINDRICAL_SURFACE\('',#\d+,(.*?)\)", Path(path).read_text())]


def test_a_scan_in_metres_is_never_taken_for_millimetres(plate, capsys):
    np.savetxt("scan.xyz", sample_surface(plate, 8000, np.random.default_rng(0)).points / 1000)
    assert main(["fit", "scan.xyz", "--to", "step"]) == 1
    assert "give --units" in capsys.readouterr().err and not Path("parts").exists()
    assert main(["fit", "scan.xyz", "--to", "step", "--units", "m"]) == 0
    assert "scan.xyz, in metres" in capsys.readouterr().out
    assert main(["export", "scan.xyz", "parts/scan.parts.json", "--to", "step", "-o", "later"]) == 0
    assert radii("parts/scan.parts.step") == radii("later/scan.parts.step") == pytest.approx([3] * 4, rel=0.02)


def test_nor_is_a_site_in_map_coordinates(plate, capsys):
    np.savetxt(
        "site.xyz", sample_surface(plate, 3000, np.random.default_rng(0)).points + np.array([612345, 5612345, 200])
    )
    assert main(["fit", "site.xyz", "--to", "step"]) == 1
    assert "map coordinates; give --units" in capsys.readouterr().err


def test_a_design_with_no_unit_is_in_millimetres_and_another_unit_outdates_its_step(plate, capsys):
    Path("plate.obj").write_bytes(encode_obj(plate))
    assert main(["fit", "plate.obj", "--to", "step"]) == 0
    assert "taken to be 60 mm long" in capsys.readouterr().out
    assert radii("parts/plate.parts.step") == pytest.approx([3] * 4)
    assert main(["fit", "plate.obj", "--units", "cm", "--up", "z"]) == 0
    assert sides("parts/plate.parts.glb") == pytest.approx([0.6, 0.12, 0.4])
    assert not Path("parts/plate.parts.step").exists()


def test_a_step_file_with_no_face_is_refused(plate):
    parts = Parts((Part(primitive=Primitive("freeform")),), np.zeros(plate.face_count, int), Source.from_shape(plate))
    with pytest.raises(partwise.PartwiseError, match="would hold no face"):
        partwise.save(plate, parts, "parts/plate", to="step")
    assert not Path("parts").exists()


@pytest.mark.parametrize("task", ["split", "label"])
def test_up_stands_the_glb_upright_now_and_later(plate, task):
    Path("plate.obj").write_bytes(encode_obj(plate))
    assert main([task, "plate.obj", "--up=-z", "--to", "glb", "--to", "ply"]) == 0
    assert json.loads(Path("parts/plate.parts.json").read_text())["source"]["up"] == "-z"
    assert main(["export", "plate.obj", "parts/plate.parts.json", "-o", "later"]) == 0
    for folder in "parts", "later":
        heights = partwise.read_shape(f"{folder}/plate.parts.glb").vertices[:, 1]
        assert (heights.min(), heights.max()) == pytest.approx((-12, 0))
    assert sides("parts/plate.parts.ply") == pytest.approx([60, 40, 12])


def test_chosen_columns_are_used_again_and_no_others(plate):
    points = sample_surface(plate, 300, np.random.default_rng(0)).points
    np.savetxt("scan.xyz", points)
    assert main(["split", "scan.xyz", "--columns", "2,1,3", "--to", "csv"]) == 0
    assert main(["export", "scan.xyz", "parts/scan.parts.json"]) == 0
    assert np.array_equal(partwise.read_shape("parts/scan.parts.ply").vertices, points[:, [1, 0, 2]])
    with pytest.raises(partwise.PartwiseError, match="with --columns 2,1,3"):
        partwise.save("scan.xyz", partwise.read_parts("parts/scan.parts.json"), "other/scan")
