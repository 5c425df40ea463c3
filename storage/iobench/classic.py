"""dd and hdparm, for comparison with figures that an operator already has."""

import re
from collections.abc import Sequence
from pathlib import Path

from common.files import drop_from_cache
from storage import commands
from storage.filesystem import mount_of
from storage.iobench.result import Comparison

_MIB = 1 << 20


def dd_write(file: Path, size: int, direct: bool) -> Comparison:
    """Overwrite the benchmark's own file."""
    options = ["bs=1M", *(["oflag=direct"] if direct else []), "conv=notrunc,fsync"]
    return _dd("write", options, ["if=/dev/zero", f"of={file}", f"count={size // _MIB}"])


def dd_read(file: Path, direct: bool) -> Comparison:
    drop_from_cache(file)
    options = ["bs=1M", *(["iflag=direct"] if direct else [])]
    return _dd("read", options, [f"if={file}", "of=/dev/null"])


def hdparm_read(folder: Path) -> Comparison:
    """Reads the raw device under the folder, which needs root. -T would measure memory."""
    device = mount_of(folder)[0]
    if not device.startswith("/dev/"):
        return Comparison(command="hdparm -t", problem="the folder is not on a block device")
    arguments = ["hdparm", "-t", "--direct", device]
    return _timed(" ".join(arguments), arguments, r"(\d+) MB in +([\d.]+) seconds", _MIB)


def _dd(operation: str, options: Sequence[str], files: Sequence[str]) -> Comparison:
    label = f"dd {options[0]}, {operation}"
    return _timed(label, ["dd", *files, *options], r"(\d+) bytes.* copied, ([\d.e+-]+) s", 1)


def _timed(label: str, arguments: Sequence[str], amount_and_time: str, unit: int) -> Comparison:
    try:
        answer = commands.run(arguments)
    except commands.CommandFailed as error:
        return Comparison(command=label, problem=str(error))
    match = re.search(amount_and_time, answer.stdout + answer.stderr)
    if not match or not float(match[2]):
        return Comparison(command=label, problem="it printed no timing")
    return Comparison(command=label, bytes_per_second=int(match[1]) * unit / float(match[2]))
