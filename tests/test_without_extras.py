"""Without the `learn` extra, all that needs it says so in one line before any work, and the rest still imports."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import partwise
from partwise.cli import main
from partwise.nn.store import bundled_path

MODULES = "torch", "sklearn", "matplotlib"
ADVICE = "needs the `learn` extra: run pip install '.[learn]'"
NETWORK_OPTIONS = ["--method network", "--method both", "--model in/a.model"]


@pytest.fixture
def hide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("partwise.batch.runner.ProcessExecutor", None)  # No process may start.
    Path("in").mkdir()
    shutil.copy(bundled_path("split-network"), "in/a.model")
    for name in "ab":
        Path(f"in/{name}.xyz").touch()  # Reading either would be another error.
    return lambda module: monkeypatch.setitem(sys.modules, module, None)


@pytest.mark.parametrize(
    ("command", "module"),
    [
        *((f"{task} in {option}", "torch") for task in ("split", "fit", "articulate") for option in NETWORK_OPTIONS),
        *(("learn in -o out", module) for module in ("torch", "sklearn")),
        *(("search split in in", module) for module in MODULES),
        ("train split in -o out", "torch"),
    ],
)
def test_a_command_gets_one_line(command, module, hide, capsys):
    hide(module)
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert ADVICE in line and [path.name for path in Path().iterdir()] == ["in"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: partwise.split("in/a.xyz", method="both"),
        lambda: partwise.fit("in/a.xyz", model="in/a.model"),
        lambda: partwise.articulate("in/a.xyz", "in/b.xyz", method="network"),
        lambda: partwise.split_files("in", method="network"),
        lambda: partwise.load_network("in/a.model"),
    ],
)
def test_a_function_raises_at_once(call, hide):
    hide("torch")
    with pytest.raises(partwise.PartwiseError) as raised:
        call()
    assert ADVICE in str(raised.value)


def test_every_public_name_and_all_help_still_load():
    script = f"""if True:
        import contextlib, pydoc
        from importlib.machinery import PathFinder
        find = PathFinder.find_spec  # SciPy would trip over a None in sys.modules.
        PathFinder.find_spec = lambda name, *rest: None if name in {MODULES} else find(name, *rest)
        import partwise, partwise.cli
        from partwise import *
        print(pydoc.plain(pydoc.render_doc(partwise)))
        for command in "learn", "train", "search":
            with contextlib.suppress(SystemExit):
                partwise.cli.main([command, "--help"])
    """
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "load_network(path" in printed and printed.count("usage: partwise") == 3
