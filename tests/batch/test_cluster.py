"""Against a real scheduler on loopback, with workers that are processes of their own."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from distributed import LocalCluster

import partwise
from partwise.cli import main


@pytest.fixture(scope="module")
def scheduler():
    nowhere = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=0, host="127.0.0.1", protocol="tcp", scheduler_kwargs=nowhere, dashboard_address=None
    ) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def two_workers(scheduler, tmp_path_factory):
    """Makes their number up to two, and gives them. Nothing restarts one that dies."""
    workers, home = [], tmp_path_factory.mktemp("workers")
    command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, "--host", "127.0.0.1"]
    command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def top_up():
        workers[:] = [worker for worker in workers if worker.poll() is None]
        workers.extend(subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL) for _ in range(2 - len(workers)))
        scheduler.wait_for_workers(2, timeout=60)
        return workers

    yield top_up
    for worker in workers:
        worker.kill()
        worker.wait()


def test_a_batch_survives_a_killed_worker_and_a_file_that_always_crashes(
    scheduler, two_workers, write, toy, eventually, contents
):
    write("in/a.obj", "in/crash.obj", "in/slow.obj", "in/z.obj")
    workers = two_workers()

    def kill_the_worker_of_the_slow_file():
        eventually(Path("log.pids").exists)
        os.kill(int(Path("log.pids").read_text().split()[1]), signal.SIGKILL)

    with partwise.cluster(scheduler.scheduler_address) as executor, ThreadPoolExecutor(1) as killer:
        killer.submit(kill_the_worker_of_the_slow_file)
        results = toy("in", "remote", executor=executor)
    # A worker may die after it saves a file and before it says so. The second try then finds that file done.
    first, crashed, slow, last = (result.status for result in results)
    assert (crashed, slow) == ("failed", "done") and {first, last} <= {"done", "skipped"}
    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    for name in "a", "z":
        toy(f"in/{name}.obj", "local")
    remote = contents("remote")
    assert contents("local") == {path: data for path, data in remote.items() if "slow" not in path.name}
    assert toy("in/slow.obj", "remote")[0].status == "skipped"


def test_a_search_and_a_split_equal_local_ones_though_a_worker_is_killed(
    scheduler, two_workers, table, write_example, tiny, contents
):
    for seed in range(2):
        write_example(table(seed), Path(f"in/{seed}/table.obj"))
    workers, domains = two_workers(), ["in/0", "in/1"]
    torch.manual_seed(0)
    small = {"preset": tiny, "backbone": torch.nn.Linear(54, 8)}

    def kill_one(stage, done):
        if stage.startswith("Searching"):
            workers[0].kill()

    with partwise.cluster(scheduler.scheduler_address) as executor:
        remote = partwise.search("split", domains, "remote", **small, executor=executor, progress=kill_one)
        assert [result.status for result in partwise.split_files("in", "remote", executor=executor)] == ["done"] * 2
    with ThreadPoolExecutor(1) as executor:
        assert remote == partwise.search("split", domains, "local", **small, executor=executor)
        list(partwise.split_files("in", "local", executor=executor))
    assert contents("remote") == contents("local") and workers[0].wait() == -signal.SIGKILL


def test_a_batch_gives_up_once_every_worker_is_dead(scheduler, two_workers, write, toy, monkeypatch):
    write("a.obj")
    workers = two_workers()
    monkeypatch.setattr("partwise.parallel.cluster._REPLACEMENT_WORKER_TIMEOUT", 0.5)
    with partwise.cluster(scheduler.scheduler_address) as executor:
        for worker in workers:
            worker.kill()
            worker.wait()
        with pytest.raises(partwise.PartwiseError, match="every worker has died"):
            toy("a.obj", executor=executor)


def test_a_worker_of_another_version_is_refused(scheduler, two_workers, write, monkeypatch, capsys):
    write("a.obj")
    two_workers()
    monkeypatch.setattr("partwise.parallel.cluster.__version__", "99")
    assert main(["split", "a.obj", "--cluster", scheduler.scheduler_address]) == 1
    assert "and needs 99" in capsys.readouterr().err


def test_no_scheduler_and_no_extra_each_get_one_line(monkeypatch, capsys):
    monkeypatch.setattr("partwise.parallel.cluster._CONNECT_TIMEOUT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        command = ["search", "split", "a", "b", "--cluster", f"127.0.0.1:{silent.getsockname()[1]}"]
        assert main(command) == 1
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert main(command) == 1
    unreachable, missing = capsys.readouterr().err.splitlines()
    assert "no Dask scheduler answers" in unreachable and "pip install '.[cluster]'" in missing
