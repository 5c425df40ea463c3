"""A Dask cluster in place of local workers."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, InvalidStateError
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pymysql import MySQLError

from common.errors import Refused
from db.connection import Database
from db.errors import explain
from db.target import Target
from stages.retries import ClusterAway

_TIMEOUT = 15
SECONDS_WITHOUT_WORKERS = 60


class Cluster(Executor):
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise Refused("--dask needs an extra: pip install 'ct-ingest[dask]'.") from None
        self._address = address
        library: Any = distributed
        try:
            self._client = library.Client(address, timeout=_TIMEOUT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterAway(
                f"Cannot reach a Dask scheduler at {address}: {error}. Check --dask."
            ) from None
        self._executor: Executor = self._client.get_executor(pure=False)
        self._open: set[Future[Any]] = set()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def threads(self) -> int:
        return sum(self._client.nthreads().values())

    def check(self, target: Target, scratch: Path, folders: Sequence[Path]) -> None:
        """Refuse a cluster unless each worker sees our folders and our database."""
        try:
            self._client.wait_for_workers(1, timeout=_TIMEOUT)
            ours = version("ct-ingest")
            answers = self._client.run(what_is_missing, ours, target, scratch, folders)
        except TimeoutError:
            raise ClusterAway(
                f"The Dask cluster at {self._address} has no worker. Start one with `dask worker`."
            ) from None
        except (ImportError, RuntimeError) as error:
            answers = {"": f"A worker cannot run our code ({error}). Install ct-ingest there."}
        if problems := [f"{worker} {text}".strip() for worker, text in answers.items() if text]:
            raise Refused(f"The Dask cluster at {self._address} cannot do the work: {problems[0]}")

    def on_each_worker(self, work: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Each worker's answer, by its address."""
        answers: dict[str, Any] = self._client.run(work, *arguments)
        return answers

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Future[Any]":
        # Wrapped, or Dask would look for its own keys and tasks among the arguments.
        outcome: Future[Any] = Future()

        def pass_on(done: "Future[Any]") -> None:
            error = CancelledError() if done.cancelled() else done.exception()
            with suppress(InvalidStateError):  # `_watch` gave up on it
                if error:
                    outcome.set_exception(self._translated(error))
                else:
                    outcome.set_result(done.result())

        self._open.add(outcome)
        outcome.add_done_callback(self._open.discard)
        try:
            self._executor.submit(_Call(fn, args)).add_done_callback(pass_on)
        except Exception as error:
            raise self._translated(error) from error
        return outcome

    def _watch(self) -> None:
        """Dask lets jobs wait for ever when all workers, or the scheduler, have gone."""
        last_seen = time.monotonic()
        while not self._closed.wait(1):
            with suppress(Exception):
                if self._client.sync(self._client.scheduler.ncores, callback_timeout=_TIMEOUT):
                    last_seen = time.monotonic()
            if time.monotonic() - last_seen > SECONDS_WITHOUT_WORKERS:
                for outcome in self._open.copy():
                    with suppress(InvalidStateError):
                        outcome.set_exception(
                            ClusterAway(f"The Dask cluster at {self._address} has no worker left.")
                        )

    def _translated(self, error: BaseException) -> BaseException:
        """Trouble with the cluster counts like a broken pool, which the run starts anew."""
        if isinstance(error, CancelledError) or type(error).__module__.startswith("distributed"):
            return BrokenExecutor(f"The Dask cluster at {self._address} failed: {error!r}.")
        return error

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed.set()
        self._client.close()


class _Call:
    def __init__(self, work: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self._work, self._arguments = work, arguments

    def __call__(self) -> Any:
        return self._work(*self._arguments)

    def __repr__(self) -> str:
        return "ct-ingest job"  # Dask logs this, and the arguments hold a password


def what_is_missing(ours: str, target: Target, scratch: Path, folders: Sequence[Path]) -> str:
    """Runs on each worker. The scratch folder and the lock have names of this run alone."""
    if version("ct-ingest") != ours:
        return f"has ct-ingest {version('ct-ingest')}. Install {ours} there."
    for folder, mode in ((scratch, os.W_OK), *((folder, os.R_OK) for folder in folders)):
        if not os.access(folder, mode):
            return f"cannot use {folder}. Share it with every worker, under the same path."
    try:
        with Database(target, select=False) as db:
            if db.user_of_lock(target.lock):
                return ""
        problem = "It finds another server there."
    except MySQLError as error:
        problem = explain(error)
    return f"cannot reach {target}. {problem} --db needs an address that every worker can reach."
