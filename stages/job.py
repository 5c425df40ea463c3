"""The worker's side of a job: its connection, its progress, and what it cost."""

import os
import resource
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ctmap.sorted_runs import ScratchLost
from db.connection import Database
from db.target import Target
from stages.retries import repeat_job

T = TypeVar("T")

_worker = threading.local()  # a cluster runs several jobs in one process
# A worker's job reports through a file. One in the run's own thread calls its meter.
progress: ContextVar[Path | Callable[[int], None]] = ContextVar("progress")


@dataclass
class Usage:
    cpu_seconds: float
    disk_read: int
    disk_written: int
    peak_memory: int = 0
    bytes_loaded: int = 0

    @classmethod
    def of_thread(cls) -> "Usage":
        used = resource.getrusage(resource.RUSAGE_THREAD)
        return cls(used.ru_utime + used.ru_stime, used.ru_inblock * 512, used.ru_oublock * 512)

    @classmethod
    def since(cls, before: "Usage") -> "Usage":
        now = cls.of_thread()
        status = Path("/proc/self/status").read_text()
        return cls(
            now.cpu_seconds - before.cpu_seconds,
            now.disk_read - before.disk_read,
            now.disk_written - before.disk_written,
            int(status.partition("VmHWM:")[2].split()[0]) * 1024 if "VmHWM:" in status else 0,
        )


def advance(amount: int) -> None:
    """Report progress through a file, which also reaches the run from another machine.

    The run deletes the file when it stops, and that ends the job.
    """
    if not isinstance(way := progress.get(), Path):
        way(amount)
        return
    try:
        file = os.open(way, os.O_WRONLY | os.O_APPEND)
    except FileNotFoundError:
        raise ScratchLost(f"The scratch folder {way.parent} is gone.") from None
    try:
        os.write(file, amount.to_bytes(8, "little"))
    finally:
        os.close(file)


def reused(make: Callable[[], T]) -> T:
    """A buffer that passes from job to job of one kind, since fresh memory is slow to get."""
    if not isinstance(progress.get(), Path):
        return make()
    if make not in _worker.buffers:
        _worker.buffers[make] = make()
    buffer: T = _worker.buffers[make]
    return buffer


class _JobDatabase(Database):
    def commit(self) -> None:
        # On a cluster, a job that was given up for dead can wake after its stage has ended.
        advance(0)
        super().commit()


def run_job(
    work: Callable[..., Any], arguments: Sequence[Any], target: Target | None, file: Path
) -> tuple[Any, Usage]:
    """With a target, `work` gets a connection first, and is repeated after a deadlock."""
    progress.set(file)
    if getattr(_worker, "file", None) != file:  # each batch of jobs has a file of its own
        _worker.file, _worker.buffers = file, {}
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak memory
    before = Usage.of_thread()
    result, loaded = _connected(work, arguments, target) if target else (work(*arguments), 0)
    usage = Usage.since(before)
    usage.bytes_loaded = loaded
    return result, usage


def _connected(
    work: Callable[..., Any], arguments: Sequence[Any], target: Target
) -> tuple[Any, int]:
    def attempt() -> tuple[Any, int]:
        with _JobDatabase(target) as db:
            result = work(db, *arguments)
            db.commit()
            return result, db.bytes_loaded

    return repeat_job(attempt)
