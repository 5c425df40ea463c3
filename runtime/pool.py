"""Local worker processes that leave Ctrl-C to the run and never outlive it."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from importlib import import_module
from types import ModuleType
from typing import Any

# Each worker is one thread, and gains from keeping freed memory for its next slice.
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # far fewer page faults
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


class LocalPool(ProcessPoolExecutor):
    def __init__(self, processes: int) -> None:
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        super().__init__(processes, multiprocessing.get_context("spawn"), _start_worker)
        self._size = processes

    def warm_up(self) -> "list[Future[None]]":
        """Start the workers now, beside whatever else the command has to start."""
        return [self.submit(_import_stages) for _ in range(self._size)]

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Future[Any]":
        # A new worker would import our main module, which can be Prefect's, and inherits this mask.
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return super().submit(fn, *args, **kwargs)
        finally:
            sys.modules["__main__"] = main
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Jobs can be repeated, so none is waited for."""
        for process in list((self._processes or {}).values()):
            process.kill()
        super().shutdown(wait, cancel_futures=cancel_futures)


def _start_worker() -> None:
    gc.set_threshold(100_000)  # each collection walks lists of millions, and jobs make no cycles
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _import_stages() -> None:
    for name in ("parse", "coalesce", "tree", "commit"):
        import_module(f"stages.{name}")
