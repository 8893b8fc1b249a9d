"""The one kind of child process, and the training pool on top of it."""

import os
import threading
import time
from queue import SimpleQueue

import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from partwise.parallel import processes
from partwise.parallel.processes import ProcessDiedError, ProcessExecutor, available_cores
from partwise.parallel.workers import WorkerPool, single_threaded


def test_events_arrive_in_order_before_the_reply_and_a_crash_fails_only_its_call():
    def count(limit, on_event):
        for number in range(limit):
            on_event(number)
        return "counted"

    events = []
    with ProcessExecutor(1) as executor:
        assert executor.submit(count, 3, on_event=events.append).result() == "counted" and events == [0, 1, 2]
        with pytest.raises(ZeroDivisionError):
            executor.submit(divmod, 1, 0).result()
        with pytest.raises(TypeError, match="pickle"):
            executor.submit(threading.Lock).result()
        crashed, after = executor.submit(os._exit, 9), executor.submit(abs, -1)
        assert isinstance(crashed.exception(), ProcessDiedError) and after.result() == 1


def test_shutting_down_stops_a_running_call_and_the_processes_that_it_started():
    def start_a_pool(on_event):
        with WorkerPool(1) as workers:
            on_event([os.getpid(), *workers.map(lambda _: os.getpid(), [0])])
            while True:
                time.sleep(0.01)

    events = SimpleQueue()
    with ProcessExecutor(1) as executor:
        future = executor.submit(start_a_pool, on_event=events.put)
        pids = events.get(timeout=60)
    assert isinstance(future.exception(), ProcessDiedError) and not any(map(psutil.pid_exists, pids))


@pytest.mark.parametrize(("quota", "cores"), [("150000 100000", 2), ("max 100000", 8), ("-1 100000", 8)])
def test_a_container_has_only_the_cores_of_its_quota(quota, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(processes, "_CPU_QUOTA_FILES", [[tmp_path / "cpu.max"]])
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    assert available_cores() == cores


def test_blas_is_limited_even_if_the_user_set_its_variables_too_late(monkeypatch):
    for library in "OMP", "OPENBLAS", "MKL":
        monkeypatch.setenv(f"{library}_NUM_THREADS", "1")
    with threadpool_limits(2), single_threaded():
        assert {pool["num_threads"] for pool in threadpool_info()} <= {1}
