import csv
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import partwise
from partwise.cli import main
from partwise.export.obj import encode_obj
from partwise.export.png import colour_elements
from partwise.geometry.sampling import sample_surface


@pytest.fixture(autouse=True)
def folder(tmp_path, plate, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plate.obj").write_bytes(encode_obj(plate))
    turned = Rotation.random(random_state=0).apply(plate.vertices) + 100
    Path("turned.obj").write_bytes(encode_obj(replace(plate, vertices=turned)))


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_table_groups_equal_features(capsys):
    assert main(["fit", "plate.obj"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "plate.obj: 6 planes, 4 cylinders"
    assert [line[19:] for line in lines[2:] if "%" in line] == [
        "2 planes, length 60.0, width 40.0",
        "2 planes, length 60.0, width 12.0",
        "2 planes, length 40.0, width 12.0",
        "4 holes, diameter 6.000, depth 12.0",
    ]
    assert "from (50.000, 10.000, 0.000) along +z" in map(str.strip, lines)
    assert sorted(path.name for path in Path("parts").iterdir()) == ["plate.parts.glb", "plate.parts.json"]


def test_small_holes_in_a_large_part_keep_their_digits(plate, capsys):
    is_corner = np.isin(plate.vertices[:, 0], [0, 60])[:, None]
    Path("large.obj").write_bytes(
        encode_obj(replace(plate, vertices=np.where(is_corner, plate.vertices * [30, 30, 1], plate.vertices)))
    )
    assert main(["fit", "large.obj"]) == 0 and "4 holes, diameter 6.000" in capsys.readouterr().out


def test_the_title_names_a_unit_that_the_file_declares(capsys):
    assert main(["fit", "plate.obj"]) == main(["fit", "parts/plate.parts.glb", "-o", "again"]) == 0
    assert "plate.parts.glb, in metres: " in capsys.readouterr().out


def test_a_scan_groups_its_holes_too(plate, capsys):
    np.savetxt("scan.xyz", sample_surface(plate, 8000, np.random.default_rng(0), 0.002).points)
    assert main(["fit", "scan.xyz"]) == 0
    assert any(
        "4 holes, diameter" in line and line.endswith("depth 12.0") for line in capsys.readouterr().out.splitlines()
    )


def test_align_turns_the_table_and_the_csv_but_not_the_parts_file(capsys):
    assert main(["fit", "turned.obj", "--align", "--to", "csv"]) == 0
    assert "at (20.000, 10.000, 0.000) facing -z" in capsys.readouterr().out.replace("-20.", "20.").replace(
        "-10.", "10."
    )
    holes = [row for row in rows("parts/turned.parts.csv") if row["feature"] == "hole"]
    assert {(round(abs(float(row["x"])), 3), round(abs(float(row["y"])), 3)) for row in holes} == {
        (0, 0),
        (0, 20),
        (40, 0),
        (40, 20),
    }
    assert {(row["side"], round(float(row["diameter"]), 3), round(float(row["depth"]), 3)) for row in holes} == {
        ("hole", 6, 12)
    }
    assert np.linalg.norm(partwise.read_parts("parts/turned.parts.json").parts[0].primitive.point) > 100


def test_primitives_survive_the_parts_file_and_an_edit_is_noticed(plate, capsys):
    parts = partwise.fit("plate.obj")
    (path,) = partwise.save("plate.obj", parts, "parts/plate", to=[])
    assert partwise.read_parts(path).parts == parts.parts and not partwise.read_parts(path).made_by.edited
    document = json.loads(path.read_text())
    document["parts"][-1]["primitive"]["radius"] = 3.1
    path.write_text(json.dumps(document))
    assert main(["fit", "plate.obj"]) == 1 and "has been corrected" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("primitive", "message"),
    [({"type": "blob"}, "type must be one of"), ({"type": "plane", "axis": [0, 1]}, "three numbers"), (5, "an object")],
)
def test_a_bad_primitive_is_refused(primitive, message):
    Path("a.parts.json").write_text(json.dumps({"parts": [{"id": 0, "primitive": primitive}], "part_of": [0]}))
    with pytest.raises(partwise.PartwiseError, match=message):
        partwise.read_parts("a.parts.json")


@pytest.mark.parametrize("suffix", ["csv", "step"])
def test_a_file_that_someone_has_saved_is_not_replaced(suffix, capsys):
    command, path = ["fit", "plate.obj", "--to", suffix], Path(f"parts/plate.parts.{suffix}")
    assert main(command) == main(command) == 0
    path.write_bytes(edited := path.read_bytes() + b"a note\n")
    assert main(["fit", "plate.obj"]) == 0
    assert main(command) == 1 and "not as partwise wrote it" in capsys.readouterr().err and path.read_bytes() == edited
    assert main([*command, "--force"]) == 0 and path.read_bytes() != edited


def test_a_name_stays_text_in_a_spreadsheet(plate):
    parts = partwise.fit(plate)
    named = replace(parts, parts=(replace(parts.parts[0], name='=HYPERLINK("x"),é'), *parts.parts[1:]))
    first = rows(partwise.save(plate, named, "plate", to="csv")[1])[0]
    assert first["name"] == '\'=HYPERLINK("x"),é' and first["type"] == "plane"


def test_pictures_by_type_and_by_residual(plate):
    assert main(["fit", "plate.obj", "--colour", "type"]) == 0
    assert Image.open("parts/plate.parts.png").width > 1000
    parts = partwise.fit(plate)
    _, legend = colour_elements(plate, parts, "type")
    assert [(row.text, row.instances) for row in legend] == [("plane", 6), ("cylinder", 4)]
    dented = replace(plate, vertices=plate.vertices + 0.5 * (np.arange(len(plate.vertices)) == 0)[:, None])
    colours, legend = colour_elements(dented, parts, "residual")
    is_far = (colours != legend[1].colour).any(axis=1)
    assert is_far[(plate.corners.reshape(-1, 3) == 0).any(axis=1)].all() and is_far.mean() < 0.1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit plate.obj --tolerance 0", "above 0"),
        ("fit plate.obj --tolerance nan", "above 0"),
        ("fit plate.obj --method geometry --model m", "not `geometry`"),
        ("fit line.xyz", "line.xyz: its points lie on a line"),
        ("split plate.obj --to step", "only a result of `fit`"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(command, message, capsys):
    np.savetxt("line.xyz", np.linspace([0, 0, 0], [1, 1, 1], 99))
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not Path("parts").exists()


def test_the_default_does_not_wait_for_pytorch():
    script = "import sys, partwise.cli as c; sys.exit(c.main(['fit', 'plate.obj']) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
