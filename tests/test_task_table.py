"""One row of the table gives a task its function, its batch and its command."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import partwise
from partwise.api.saving import gather_physics
from partwise.api.task_table import TASKS, Option, Task
from partwise.api.tasks import run_task
from partwise.batch.runner import run_batch
from partwise.cli import main

HALVING = """
import numpy as np
from partwise import PartwiseError
from partwise.parts import MadeBy, Part, Parts, Source

def load_halver(axis):
    if axis not in (0, 1, 2):
        raise PartwiseError("the axis must be 0, 1 or 2")

    def halve(shape):
        is_high = shape.vertices[:, axis] > shape.vertices[:, axis].mean()
        return Parts((Part("low"), Part("high")), is_high.astype(int), Source.from_shape(shape), MadeBy("halve"))

    return halve
"""


def test_a_new_task_takes_a_loader_and_a_row(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("halving.py").write_text(HALVING)
    options = [Option("axis", "to cut across", "N", int, default=0)]
    monkeypatch.setitem(TASKS, "halve", Task("halve", "cut clouds in two", "Halved", "halving:load_halver", options))
    Path("in").mkdir()
    for name in "ab":
        np.savetxt(f"in/{name}.xyz", np.eye(3))

    assert run_task("halve", np.eye(3)).part_of.tolist() == [1, 0, 0]
    assert run_task("halve", "in/a.xyz", axis=2).part_of.tolist() == [0, 0, 1]

    assert main(["halve", "in", "--axis", "1", "--to", "csv", "--jobs", "1"]) == 0
    printed = capsys.readouterr()
    assert "  low    66.7%" in printed.out and printed.err == "Halved 2 of 2 files.\n"
    assert partwise.read_parts("parts/b.parts.json").part_of.tolist() == [0, 1, 0]
    assert [next(run_batch("halve", "in/a.xyz", axis=axis, to="csv")).status for axis in (1, 2)] == ["skipped", "done"]

    assert main(["halve", "in/a.xyz", "--axis", "3"]) == 1
    with pytest.raises(SystemExit):
        main(["halve", "--help"])
    printed = capsys.readouterr()
    assert printed.err == "error: the axis must be 0, 1 or 2\n" and "to cut across (default: 0)" in printed.out


def keyword_defaults(function, *ignored):
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty and p.name not in ignored}


@pytest.mark.parametrize("name", TASKS)
def test_the_typed_functions_have_the_options_of_their_row(name):
    task, for_files = TASKS[name], keyword_defaults(getattr(partwise, f"{name}_files"), "output")
    assert keyword_defaults(getattr(partwise, name), "told") == task.defaults
    if "physics" in for_files:
        for_files |= keyword_defaults(partwise.Physics)
        del for_files["physics"]
    assert for_files == {option.name: option.default for option in task.options}


def test_a_mistyped_option_is_not_ignored():
    with pytest.raises(TypeError, match="tolerance"):
        partwise.split_files("a.obj", tolerance=1)
    with pytest.raises(TypeError, match="tolerance"):
        run_task("split", np.eye(3), tolerance=1)


def test_a_unit_is_not_lost_beside_physics():
    gathered = gather_physics({"units": "mm", "up": None, "physics": partwise.Physics(up="z"), "to": "glb"})
    assert gathered == {"physics": partwise.Physics(units="mm", up="z"), "to": "glb"}
