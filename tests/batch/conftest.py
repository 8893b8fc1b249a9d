import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from partwise.api.task_table import TASKS, Option, Task
from partwise.batch.runner import run_batch
from partwise.errors import PartwiseError
from partwise.parts import MadeBy, Part, Parts, Source
from partwise.version import __version__


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write():
    """Writes a triangle under each name."""

    def write_triangles(*names, text="v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"):
        for path in map(Path, names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    return write_triangles


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Runs a batch of a task that needs no model. It keeps a `log`, and misbehaves as a file's name says."""
    log = tmp_path / "log"

    def note(line):
        with log.open("a") as file:
            file.write(f"{line}\n")

    def load(model, part_name):
        if not part_name:
            raise PartwiseError("needs a name")
        note("load")

        def task(shape):
            note(shape.name)
            is_first_try = log.read_text().count(shape.name) == 1
            if shape.name == "crash.obj" or (shape.name == "unlucky.obj" and is_first_try):
                os.kill(os.getpid(), signal.SIGKILL)
            if shape.name == "bug.obj":
                raise KeyError("oops")
            if shape.name == "slow.obj" and is_first_try:
                Path(f"{log}.tmp").write_text(f"{os.getpid()} {os.getppid()}")
                Path(f"{log}.tmp").replace(f"{log}.pids")
                time.sleep(60)
            print("noise")
            return Parts(
                (Part(part_name),),
                np.zeros(shape.element_count, int),
                Source.from_shape(shape),
                MadeBy("toy", None, __version__),
            )

        return task

    options = Option("model", "a file"), Option("part_name", "of the one part", default="whole")
    monkeypatch.setitem(TASKS, "toy", Task("toy", "make one part", "Toyed with", load, options))

    def run(sources, output="parts", **options):
        log.write_text("")
        return list(run_batch("toy", sources, output, **options))

    run.log = lambda: log.read_text().splitlines()
    return run


@pytest.fixture
def eventually():
    def wait_for(condition):
        for _ in range(1500):
            if condition():
                return
            time.sleep(0.02)
        pytest.fail("it never happened")

    return wait_for


@pytest.fixture
def contents():
    def read_all(folder):
        return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}

    return read_all
