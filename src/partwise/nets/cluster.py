"""A Dask cluster as an executor.

A worker hands each call to a child process. So a call that crashes leaves the worker standing, and a worker's threads
share none of PyTorch's random numbers and settings. Dask sees only bytes, and never loads PyTorch itself.
"""

import asyncio
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import cloudpickle

from partwise.errors import PartwiseError
from partwise.nets.children import Children, ProcessDied, Refusal, answer
from partwise.version import __version__

if TYPE_CHECKING:
    import distributed

CONNECTING, FIRST_WORKER, NEXT_WORKER = 4, 10, 20
"""Seconds to wait for each. The last is for one that replaces the last to die."""
_children: dict[str, Children] = {}
"""On a worker, those of each connection."""


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """Connect to a Dask scheduler, such as "tcp://10.0.0.5:8786", for the `executor` of `search` or `split_files`.

    The scheduler and its workers need this version of partwise, and the workers the same files at the same paths.
    """
    try:
        import distributed
    except ImportError as error:
        advice = "run `pip install '.[cluster]'` in partwise's folder, or `pip install distributed`"
        raise PartwiseError(f"a cluster needs the `cluster` extra: {advice}") from error
    try:
        with ThreadPoolExecutor(1) as aside:  # A notebook's own thread already runs an event loop.
            aside.submit(asyncio.run, asyncio.wait_for(_greet(address), CONNECTING)).result()
        client = distributed.Client(address, timeout=2 * CONNECTING, set_as_default=False)
    except Exception as error:  # Another kind of server may answer with anything.
        raise PartwiseError(f"no Dask scheduler answers at {address!r}; an address is like tcp://HOST:8786") from error
    try:
        _check_workers(client, address)
        with _ClusterExecutor(client, address) as executor:
            yield executor
    finally:
        client.close()


class _ClusterExecutor(Executor):
    def __init__(self, client: "distributed.Client", address: str) -> None:
        self._client, self._address, self._name = client, address, secrets.token_hex(8)
        self._pickled = lru_cache(maxsize=1)(cloudpickle.dumps)
        self._waiting: dict[distributed.Future[bytes], Future[Any]] = {}
        self._is_shut = threading.Event()
        threading.Thread(target=self._watch_workers, daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        call = self._name, __version__, self._pickled(function), cloudpickle.dumps(arguments)
        try:
            remote = self._client.submit(_call, *call, key=f"partwise-{secrets.token_hex(16)}")
        except Exception as error:  # Dask has no narrower class for a client that has lost its scheduler.
            raise self._lost() from error
        future = self._waiting[remote] = Future()
        future.set_running_or_notify_cancel()
        remote.add_done_callback(self._settle)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_shut.set()
        if self._client.status == "running":
            with suppress(OSError):
                self._client.cancel(list(self._waiting))
                self._client.run(_end_children, self._name, on_error="ignore")

    def _watch_workers(self) -> None:
        """Dask would keep the calls of a cluster with no workers for ever."""
        last_seen = time.monotonic()
        while not self._is_shut.wait(NEXT_WORKER / 20):
            with suppress(Exception):  # Each call reports a lost scheduler itself.
                if not self._waiting or self._client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > NEXT_WORKER:
                    fault = (
                        f"every worker has died, and none came back in {NEXT_WORKER:g} s; start some and run this again"
                    )
                    while self._waiting:
                        self._waiting.popitem()[1].set_exception(Refusal(f"{self._address}: {fault}"))

    def _settle(self, remote: "distributed.Future[bytes]") -> None:
        if (future := self._waiting.pop(remote, None)) is None:
            return
        try:
            future.set_result(answer(self._reply(remote)))
        except Exception as error:
            future.set_exception(error)

    def _reply(self, remote: "distributed.Future[bytes]") -> bytes:
        from distributed import KilledWorker

        try:
            return remote.result()
        except PartwiseError:
            raise
        except KilledWorker as error:
            raise ProcessDied("every worker that took it died, perhaps for lack of memory") from error
        except (CancelledError, OSError) as error:
            raise self._lost() from error
        except Exception as error:
            raise Refusal(f"{self._address}: the scheduler and every worker need partwise {__version__}") from error

    def _lost(self) -> Refusal:
        return Refusal(f"{self._address}: the scheduler stopped answering; run this again to go on from here")


async def _greet(address: str) -> None:
    """A `Client` would wait for ever on a port that is open and silent."""
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as server:
        if (await server.identity())["type"] != "Scheduler":
            raise ConnectionError


def _check_workers(client: "distributed.Client", address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER)
    except TimeoutError as error:
        raise PartwiseError(f"{address}: has no workers; start some with `dask worker {address}`") from error
    for worker, fault in client.run(_check_version, __version__, on_error="return").items():
        if isinstance(fault, Refusal | ImportError):
            raise PartwiseError(f"{worker}: {fault if isinstance(fault, Refusal) else 'a worker needs partwise'}")


def _check_version(wanted: str) -> None:
    if wanted != __version__:
        raise Refusal(f"a worker has partwise {__version__}, and needs {wanted} as here")


def _call(connection: str, version: str, function: bytes, arguments: bytes) -> bytes:
    _check_version(version)  # Again, for a worker that has joined since.
    return _children.setdefault(connection, Children()).call(function, arguments)


def _end_children(connection: str) -> None:
    if children := _children.pop(connection, None):
        children.end()
