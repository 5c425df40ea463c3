"""Which tests make up a benchmark, and the files that they run on."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Literal

from common.errors import IngestError, Refused
from common.text import printable, size_text
from storage import filesystem
from storage.iobench import builtin, classic, fio
from storage.iobench.result import Figure, IoResult, Operation, Pattern
from storage.iobench.workload import PAGE, Workload, lanes_over

Method = Literal["auto", "fio", "builtin"]

DEFAULT_SIZE = 1 << 30
DEFAULT_SECONDS = 2.0
_SMALLEST_SIZE = 1 << 20
SEQUENTIAL_BLOCK = 4 << 20  # wide enough to keep every member of an array busy
RANDOM_BLOCKS = tuple(kib << 10 for kib in (4, 16, 32, 64, 128, 256))
MANY_STREAMS = 8
RANDOM_STREAMS = 16
_MOST_SOURCE_FILES = 64


def measure(
    folder: Path,
    *,
    size: int = DEFAULT_SIZE,
    seconds: float = DEFAULT_SECONDS,
    method: Method = "auto",
    quick: bool = False,
    dd: bool = False,
    hdparm: bool = False,
    say: Callable[[str], None] = lambda step: None,
) -> IoResult:
    """Measure on a file of our own of `size` bytes, for `seconds` in each test.

    `quick` is one sequential pass each way, and no more.
    """
    chosen = choose_method(method, seconds)
    _check_room(folder, size)
    # The file has no name, so not even a kill leaves it behind.
    with _explained(folder), tempfile.TemporaryFile(dir=folder, prefix=".iobench-") as handle:
        file = _reopenable(handle)
        bench = _Bench([file], size, seconds, chosen, filesystem.takes_direct_io(file), quick, say)
        say("Writing the test file.")
        bench.fill()
        result = bench.result(folder, ("write", "read"))
        if not quick:
            say("Measuring fsync.")
            latency = fio.sync_latency if chosen == "fio" else builtin.sync_latency
            result.fsync = latency(file, seconds)
        if dd:  # reading first, while the file holds noise and not zeros
            result.comparisons.append(classic.dd_read(file, bench.direct))
            result.comparisons.append(classic.dd_write(file, size, bench.direct))
    if hdparm:
        result.comparisons.append(classic.hdparm_read(folder))
    return result


def measure_source(
    files: Sequence[Path],
    *,
    seconds: float = DEFAULT_SECONDS,
    method: Method = "auto",
    quick: bool = False,
    dd: bool = False,
    hdparm: bool = False,
    say: Callable[[str], None] = lambda step: None,
) -> IoResult:
    """Measure reading on files that are already there. Nothing is written."""
    chosen = choose_method(method, seconds)
    sample, length = _sample(files)
    folder = sample[0].parent
    with _explained(folder), ExitStack() as stack:
        opened = [_reopenable(stack.enter_context(file.open("rb"))) for file in sample]
        direct = filesystem.takes_direct_io(opened[0])
        result = _Bench(opened, length, seconds, chosen, direct, quick, say).result(
            folder, ("read",)
        )
        if dd:
            result.comparisons.append(classic.dd_read(opened[0], direct))
    if hdparm:
        result.comparisons.append(classic.hdparm_read(folder))
    return result


@dataclass
class _Bench:
    files: list[Path]
    length: int  # of each file
    seconds: float
    method: Literal["fio", "builtin"]
    direct: bool
    quick: bool
    say: Callable[[str], None]

    def fill(self) -> None:
        """Write the whole file once: reading a hole would never reach the disk."""
        with self.files[0].open("r+b") as file:
            block = self._sequential_block()
            lanes = lanes_over(self.files, self.length, block, 1)
            limit = self.seconds if self.quick else float("inf")  # a slow disk gets a small file
            workload = Workload("write", "sequential", block, lanes, limit, self.direct, False)
            (self.length,), _ = builtin.transfer(workload)
            file.truncate(self.length)

    def result(self, folder: Path, operations: Sequence[Operation]) -> IoResult:
        streams = [1, MANY_STREAMS]
        if self.quick and "write" in operations:
            streams = [MANY_STREAMS]
        block = self._sequential_block()
        figures = [self._figure(o, "sequential", block, n) for o in operations for n in streams]
        for operation in () if self.quick else operations:
            blocks = (block for block in RANDOM_BLOCKS if block <= self.length)
            figures += [self._figure(operation, "random", b, RANDOM_STREAMS) for b in blocks]
        notes = []
        if not self.direct:
            notes.append("This filesystem refuses direct I/O: the page cache flatters it.")
        if filesystem.mount_of(folder)[1] in ("tmpfs", "ramfs"):
            notes.append("This filesystem is in memory: no disk was measured.")
        return IoResult(
            folder=printable(str(folder.absolute())),
            filesystem=filesystem.identity(folder),
            measured=datetime.now(UTC),
            method=self.method,
            direct=self.direct,
            read_only="write" not in operations,
            size=self.length * len(self.files),
            figures=figures,
            notes=notes,
        )

    def _sequential_block(self) -> int:
        share = self.length * len(self.files) // MANY_STREAMS
        return max(PAGE, min(SEQUENTIAL_BLOCK, share, self.length) // PAGE * PAGE)

    def _figure(self, operation: Operation, pattern: Pattern, block: int, streams: int) -> Figure:
        lanes = lanes_over(self.files, self.length, block, streams)
        self.say(f"Measuring {pattern} {operation}: {len(lanes)} x {block >> 10:,} KiB at a time.")
        # The next test starts elsewhere, not on what the drive's own cache has just seen.
        self.files = self.files[::-1]
        repeat = not self.quick
        workload = Workload(operation, pattern, block, lanes, self.seconds, self.direct, repeat)
        speed = fio.speed(workload) if self.method == "fio" else builtin.speed(workload)
        return Figure(
            operation=operation,
            pattern=pattern,
            block=block,
            streams=len(lanes),
            bytes_per_second=speed,
        )


def choose_method(method: Method, seconds: float) -> Literal["fio", "builtin"]:
    if not 0 < seconds < float("inf"):
        raise Refused(f"--seconds is {seconds}, and must be a number above 0.")
    if method == "auto":
        return "fio" if fio.is_installed() else "builtin"
    if method == "fio" and not fio.is_installed():
        raise Refused("fio is not installed. Install it, or use --method builtin.")
    return method


def check_size(size: int) -> None:
    if size < _SMALLEST_SIZE:
        raise Refused(f"--size is {size_text(size)}, and must be at least 1MiB.")


def _check_room(folder: Path, size: int) -> None:
    place = printable(str(folder))
    if not folder.is_dir():
        raise Refused(f"{place} is not a folder. Name a folder on the disk to measure.")
    if not os.access(folder, os.W_OK):
        raise Refused(f"Cannot write to {place}. Name a folder of yours, or use --read-only.")
    check_size(size)
    if size > (free := shutil.disk_usage(folder).free) // 2:
        raise Refused(
            f"A test file of {size_text(size)} would take over half of the {size_text(free)} "
            f"free at {place}. Give a smaller --size."
        )


def _sample(files: Sequence[Path]) -> tuple[list[Path], int]:
    """Readable files of like size from all over the list, and the length that they all have."""
    sizes = {}
    for file in files[:: max(1, len(files) // _MOST_SOURCE_FILES)]:
        with suppress(OSError):
            if file.is_file() and os.access(file, os.R_OK):
                sizes[file] = file.stat().st_size
    least = max(PAGE, max(sizes.values(), default=0) // 2)
    sample = [file for file, size in sizes.items() if size >= least][:_MOST_SOURCE_FILES]
    if not sample:
        raise Refused("There is no readable bundle of 4 KiB or more to measure reading on.")
    return sample, min(sizes[file] for file in sample)


def _reopenable(handle: IO[bytes]) -> Path:
    return Path(f"/proc/{os.getpid()}/fd/{handle.fileno()}")


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise IngestError(
            f"Cannot measure {printable(str(folder))}: {error.strerror}. "
            "Check that its disk is mounted and has room."
        ) from error
