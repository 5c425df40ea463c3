"""Measuring a step: its progress, its time, and what we and a local MySQL used meanwhile."""

import time
from contextlib import suppress

import psutil

from report.progress import Show
from report.record import StageRecord
from stages.job import Usage


def _idle_seconds() -> float:
    times = psutil.cpu_times()
    return float(times.idle + times.iowait)


class Meter:
    def __init__(self, record: StageRecord, show: Show, mysql: psutil.Process | None) -> None:
        self.record, self._show, self._mysql = record, show, mysql
        self.done = self.finished_jobs = self.scratch_peak = 0
        self._total, self._unit = 0, "items"
        self._began, self._ours, self._theirs = time.monotonic(), Usage.of_thread(), self._server()
        self._idle = _idle_seconds()

    def expect(self, total: int, unit: str = "items") -> None:
        self._total, self._unit = total, unit

    def expect_more(self, amount: int) -> None:
        self._total += amount

    def advance(self, amount: int) -> None:
        self.done += amount
        self.record.seconds = time.monotonic() - self._began
        self._show(self.done, self._total, self._unit)

    def add_job(self, usage: Usage) -> None:
        self.finished_jobs += 1
        self._add(usage)

    def stop(self) -> None:
        record = self.record
        record.seconds = time.monotonic() - self._began
        record.idle_seconds = _idle_seconds() - self._idle
        self._add(Usage.since(self._ours))
        if (before := self._theirs) and (after := self._server()):
            record.mysql_cpu_seconds = after.cpu_seconds - before.cpu_seconds
            record.disk_read += after.disk_read - before.disk_read
            record.disk_written += after.disk_written - before.disk_written

    def _add(self, usage: Usage) -> None:
        self.record.cpu_seconds += usage.cpu_seconds
        self.record.disk_read += usage.disk_read
        self.record.disk_written += usage.disk_written
        self.record.bytes += usage.bytes_loaded
        self.record.peak_memory = max(self.record.peak_memory, usage.peak_memory)

    def _server(self) -> Usage | None:
        usage = None
        if self._mysql:
            # Another user's process shows its CPU time and hides its disk traffic.
            with suppress(psutil.Error, OSError):
                times = self._mysql.cpu_times()
                usage = Usage(times.user + times.system, 0, 0)
                traffic = self._mysql.io_counters()
                usage.disk_read, usage.disk_written = traffic.read_bytes, traffic.write_bytes
        return usage
