"""Each script in examples/, run in an empty folder. Those that train do so for a few steps."""

import csv
import re
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

import partwise
from partwise.autogpart.finding import read_finding
from partwise.autogpart.presets import PRESETS
from partwise.synth.machined import make_machined

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(request, tmp_path, monkeypatch, capsys):
    """Calls the `main` of the example that the test is named after, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    # Each training process would spend seconds on importing PyTorch.
    monkeypatch.setattr("partwise.parallel.workers.ProcessExecutor", lambda count: ThreadPoolExecutor(1))

    def call(**settings):
        runpy.run_path(EXAMPLES / f"{request.node.name.removeprefix('test_')}.py")["main"](**settings)
        printed = capsys.readouterr().out
        assert all(Path(path).stat().st_size for path in re.findall(r"Wrote (.+)", printed))
        return printed

    return call


def test_every_example_has_a_test():
    assert {f"test_{path.stem}" for path in EXAMPLES.glob("*.py")} <= set(globals())


def test_01_split(run):
    printed = run()
    saved = partwise.read_parts("parts/assembly.parts.json")
    assert len(re.findall(r"part_\d+: \d+ faces", printed)) == len(saved.parts) > 1
    assert [len(sizes.split()) for sizes in re.findall(r"parts: \[(.+)\]", printed)] == [3, 8]
    assert "Wrote parts/assembly.parts.png" in printed


def test_02_label(run):
    printed = run()
    assert "A chair with up (0.0, 0.0, 1.0) and front (1.0, 0.0, 0.0)" in printed
    assert printed.count("/regular_leg_base/leg\n") == 4
    assert "chair_arm_1, chair_arm_2, chair_back_1, chair_base_1, chair_seat_1" in printed


def test_03_fit(run):
    printed = run()
    truth = [part.primitive for part in make_machined(1).parts.parts]
    (diameter,) = re.findall(r"A hole of diameter (\S+)", printed)
    assert diameter in {f"{2 * surface.radius:.3f}" for surface in truth if surface.type == "cylinder"}
    rows = csv.DictReader(Path("parts/machined.parts.csv").read_text("utf-8-sig").splitlines())
    assert sorted(row["type"] for row in rows) == sorted(surface.type for surface in truth)


def test_04_articulate(run):
    printed = run()
    robot = ElementTree.parse("parts/chest.parts.urdf")
    assert "revolute, by 70 degrees, with the axis (-1.00, 0.00, 0.00)" in printed
    assert "prismatic, by 250 mm, with the axis (0.00, 0.00, 1.00)" in printed
    assert sum(float(mass.get("value")) for mass in robot.iter("mass")) == pytest.approx(12, rel=1e-3)


def test_05_learn(run):
    printed = run(effort=0.01)
    assert partwise.load_model("parts/signpost.model").grammar.terminals == ("sign", "stand/foot", "stand/pole")
    assert int(re.search(r"the accuracy is (\d+)%", printed)[1]) > 80


def test_06_many_files(run):
    printed = run(jobs=1)
    assert re.findall(r"^  (\w+)", printed, re.MULTILINE) == ["done", "done", "failed", "skipped", "skipped", "failed"]
    assert "unfinished.xyz: is empty" in printed and "Wrote parts/table_0.parts.html" in printed


def test_07_own_backbone(run, tiny, monkeypatch):
    monkeypatch.setitem(PRESETS, "laptop", tiny)
    printed = run()
    settings, trees = read_finding("parts/search", "split")
    assert f"{settings} {[*map(str, trees)]}" in printed
    assert "The model 'own' cuts a new chair into" in printed
