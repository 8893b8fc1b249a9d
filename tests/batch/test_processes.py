"""Batches in real child processes."""

import os
import signal
import subprocess
import sys
from concurrent.futures import Executor, Future
from pathlib import Path

import psutil
import pytest

from partwise.batch.planning import plan_batch
from partwise.batch.runner import ResourceLimits, schedule
from partwise.errors import PartwiseError


def test_no_bad_file_stops_the_rest_or_gets_another_blamed(write, toy, capfd):
    write("in/a.obj", "in/bug.obj", "in/crash.obj", "in/unlucky.obj", "in/z.obj")
    write("in/empty.obj", text="")
    reports = []
    results = {result.source.stem: result for result in toy("in", jobs=2, progress=lambda *done: reports.append(done))}
    assert [name for name, result in results.items() if result.status == "done"] == ["a", "unlucky", "z"]
    assert "bug.obj: a fault in partwise, KeyError: 'oops'" in results["bug"].error
    assert "crash.obj: its process crashed" in results["crash"].error
    assert results["empty"].error.endswith("empty.obj: is empty")
    assert results["z"].cached_parts is None and results["z"].parts.name_of(0) == "whole"
    assert reports == [(done, 6) for done in range(7)] and not capfd.readouterr().out


def test_a_process_loads_once_and_the_results_do_not_depend_on_the_jobs(write, toy, contents):
    write("in/a.obj", "in/b.obj", "in/c.obj")
    toy("in", "one", jobs=1)
    assert toy.log() == ["load", "a.obj", "b.obj", "c.obj"]
    toy("in", "two", jobs=2)
    for name in "abc":
        toy(f"in/{name}.obj", "here")
    assert contents("one") == contents("two") == contents("here") != {}


def test_a_bad_setting_is_refused_once(write, toy):
    write("a.obj")
    with pytest.raises(PartwiseError, match="needs a name"):
        toy(["missing.obj", "a.obj"], part_name="", jobs=1)


def test_files_that_are_too_large_together_run_one_after_another(write):
    write("a.obj", "b.obj", "d.obj", "e.obj")
    with Path("c.obj").open("wb") as file:
        file.truncate(100 << 20)
    events = []

    class AtOnce(Executor):
        def submit(self, function, item):
            events.append(item.stem.name)
            future = Future()
            future.set_result(item.stem.name)
            return future

    results = schedule(
        print, plan_batch([Path()], Path()), AtOnce(), ResourceLimits(4, 4 << 30), lambda: events.append(".")
    )
    assert "".join(results) == "abcde" and "".join(events) == "ab..c.de.."


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_an_ended_command_leaves_no_process_and_nothing_half_written(write, ending, eventually):
    write("in/a.obj", "in/b.obj")
    Path("parts").mkdir()
    script = """if True:
        import os, sys, time, partwise.cli
        from partwise.api.task_table import TASKS

        def stall_while_writing(**settings):
            import pathlib
            from partwise.io.writing import write_atomically
            os.fsync = lambda file: [time.sleep(0.01) for _ in range(6000)]
            write_atomically(pathlib.Path("parts/a.parts.glb"), b"half")

        TASKS["split"] = TASKS["split"]._replace(loader=stall_while_writing)
        sys.exit(partwise.cli.main(["split", "in", "--jobs", "1"]))
    """
    with subprocess.Popen([sys.executable, "-c", script]) as command:
        eventually(lambda: any(Path().glob("parts/.*")))
        (child,) = psutil.Process(command.pid).children()
        os.kill(command.pid, ending)
    assert command.returncode == (130 if ending == signal.SIGTERM else -ending)
    eventually(lambda: not any(Path("parts").iterdir()))
    eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_a_child_finds_a_notebooks_module_and_may_print_at_any_time(tmp_path):
    """The notebook has left the folder of its module, and Python's start-up prints among the replies."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('starting', end='', flush=True)")
    (tmp_path / "mine.py").write_text("def double(number):\n    print('doubling')\n    return 2 * number")
    script = """if True:
        import os, mine, partwise
        os.chdir("site")
        from partwise.parallel.processes import ProcessExecutor
        with ProcessExecutor(1) as executor:
            print(executor.submit(mine.double, 21).result())
    """
    path = os.pathsep.join([str(tmp_path / "site"), *sys.path[1:]])
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"} | {
        "PYTHONPATH": path
    }
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.stdout == "starting42\n" and "doubling" in run.stderr
