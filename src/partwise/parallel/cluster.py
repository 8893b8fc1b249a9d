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

from partwise.errors import PartwiseError, require_extra
from partwise.parallel.processes import FatalError, ProcessDiedError, ProcessPool, pickle_value, unpickle_reply
from partwise.version import __version__

if TYPE_CHECKING:
    import distributed

_CONNECT_TIMEOUT, _FIRST_WORKER_TIMEOUT, _REPLACEMENT_WORKER_TIMEOUT = 4, 10, 20  # Seconds.
_pools: dict[str, ProcessPool] = {}  # On a worker: one for each connection.


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """Connect to a Dask scheduler, such as "tcp://10.0.0.5:8786", for the `executor` of `search` or `split_files`.

    The scheduler and its workers need this version of partwise, and the workers the same files at the same paths.
    """
    require_extra("a cluster", "distributed")
    import distributed

    try:
        with ThreadPoolExecutor(1) as thread:  # A notebook's main thread already runs an event loop.
            thread.submit(asyncio.run, asyncio.wait_for(_probe_scheduler(address), _CONNECT_TIMEOUT)).result()
        client = distributed.Client(address, timeout=2 * _CONNECT_TIMEOUT, set_as_default=False)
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
        self._pickle_function = lru_cache(maxsize=1)(pickle_value)
        self._waiting: dict[distributed.Future[bytes], Future[Any]] = {}
        self._is_shut_down = threading.Event()
        threading.Thread(target=self._watch_workers, daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        call = self._name, __version__, self._pickle_function(function), pickle_value(arguments)
        try:
            remote = self._client.submit(_call_in_child, *call, key=f"partwise-{secrets.token_hex(16)}")
        except Exception as error:  # Dask has no narrower class for a client that has lost its scheduler.
            raise self._lost_scheduler_error() from error
        future = self._waiting[remote] = Future()
        future.set_running_or_notify_cancel()
        remote.add_done_callback(self._resolve_future)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_shut_down.set()
        if self._client.status == "running":
            with suppress(OSError):
                self._client.cancel(list(self._waiting))
                self._client.run(_shut_down_pool, self._name, on_error="ignore")

    def _watch_workers(self) -> None:
        """Dask would keep the calls of a cluster with no workers for ever."""
        last_seen = time.monotonic()
        while not self._is_shut_down.wait(_REPLACEMENT_WORKER_TIMEOUT / 20):
            with suppress(Exception):  # Each call reports a lost scheduler itself.
                if not self._waiting or self._client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > _REPLACEMENT_WORKER_TIMEOUT:
                    fault = f"every worker has died, and none came back in {_REPLACEMENT_WORKER_TIMEOUT:g} s"
                    while self._waiting:
                        error = FatalError(f"{self._address}: {fault}; start some and run this again")
                        self._waiting.popitem()[1].set_exception(error)

    def _resolve_future(self, remote: "distributed.Future[bytes]") -> None:
        if (future := self._waiting.pop(remote, None)) is None:
            return
        try:
            future.set_result(unpickle_reply(self._reply(remote)))
        except Exception as error:
            future.set_exception(error)

    def _reply(self, remote: "distributed.Future[bytes]") -> bytes:
        from distributed import KilledWorker

        try:
            return remote.result()
        except PartwiseError:
            raise
        except KilledWorker as error:
            raise ProcessDiedError("every worker that took it died, perhaps for lack of memory") from error
        except (CancelledError, OSError) as error:
            raise self._lost_scheduler_error() from error
        except Exception as error:
            raise FatalError(f"{self._address}: the scheduler and every worker need partwise {__version__}") from error

    def _lost_scheduler_error(self) -> FatalError:
        return FatalError(f"{self._address}: the scheduler stopped answering; run this again to go on from here")


async def _probe_scheduler(address: str) -> None:
    """A `Client` would wait for ever on a port that is open and silent."""
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as server:
        if (await server.identity())["type"] != "Scheduler":
            raise ConnectionError


def _check_workers(client: "distributed.Client", address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_FIRST_WORKER_TIMEOUT)
    except TimeoutError as error:
        raise PartwiseError(f"{address}: has no workers; start some with `dask worker {address}`") from error
    for worker, fault in client.run(_check_version, __version__, on_error="return").items():
        if isinstance(fault, FatalError | ImportError):
            raise PartwiseError(f"{worker}: {fault if isinstance(fault, FatalError) else 'a worker needs partwise'}")


def _check_version(wanted: str) -> None:
    if wanted != __version__:
        raise FatalError(f"a worker has partwise {__version__}, and needs {wanted} as here")


def _call_in_child(connection: str, version: str, function: bytes, arguments: bytes) -> bytes:
    _check_version(version)  # Again, for a worker that has joined since.
    return _pools.setdefault(connection, ProcessPool()).call(function, arguments)


def _shut_down_pool(connection: str) -> None:
    if pool := _pools.pop(connection, None):
        pool.shutdown()
