"""Local worker processes that leave signals to the run and never outlive it.

The pool is our own because Prefect's task runners import Prefect in each worker.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

from common.memory import keep_freed_buffers

_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # each worker is one thread
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # far fewer page faults
}


class LocalPool(ProcessPoolExecutor):
    def __init__(self, processes: int) -> None:
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        spawning = multiprocessing.get_context("spawn")
        lifeline, self._lifeline = spawning.Pipe(duplex=False)
        with _starting_processes():
            super().__init__(processes, spawning, _start_worker, (lifeline,))

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Future[Any]":
        with _starting_processes():
            return super().submit(fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Jobs can be repeated, so none is waited for."""
        self._lifeline.close()
        # A worker can end halfway through a result. Its reader gives up only with no writer left.
        if results := vars(self)["_result_queue"]:
            results._writer.close()
        super().shutdown(wait, cancel_futures=cancel_futures)


@contextmanager
def _starting_processes() -> Iterator[None]:
    # A new process would import our main module, which can be Prefect's. It inherits this mask.
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGHUP])
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _start_worker(lifeline: Connection) -> None:
    keep_freed_buffers()
    gc.set_threshold(100_000)  # each collection walks lists of millions, and jobs make no cycles
    threading.Thread(target=_exit_with, args=(lifeline,), daemon=True).start()


def _exit_with(lifeline: Connection) -> None:
    lifeline.poll(None)  # nothing is ever sent: it returns when the pool closes or the run dies
    os._exit(1)
