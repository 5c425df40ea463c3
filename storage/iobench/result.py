"""What a disk benchmark found."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel

RESULT_VERSION = 1

Operation = Literal["read", "write"]
Pattern = Literal["sequential", "random"]


class Figure(BaseModel):
    operation: Operation
    pattern: Pattern
    block: int  # bytes in one request
    streams: int
    bytes_per_second: float


class SyncLatency(BaseModel):
    """Seconds for an fsync after a 4 KiB write."""

    median: float
    p99: float


class Comparison(BaseModel):
    """A figure from dd or hdparm, or why there is none."""

    command: str
    bytes_per_second: float | None = None
    problem: str | None = None


class IoResult(BaseModel):
    version: int = RESULT_VERSION
    folder: str
    filesystem: str  # see filesystem.identity
    measured: AwareDatetime
    method: Literal["fio", "builtin"]
    direct: bool  # False where the filesystem refuses O_DIRECT
    read_only: bool
    size: int  # bytes that the tests ranged over
    figures: list[Figure]
    fsync: SyncLatency | None = None
    comparisons: list[Comparison] = []
    notes: list[str] = []

    def limit(self, operation: Operation) -> float | None:
        """The best sequential speed, in bytes a second."""
        sequential = (f for f in self.figures if f.pattern == "sequential")
        speeds = (f.bytes_per_second for f in sequential if f.operation == operation)
        return max(speeds, default=None) or None
