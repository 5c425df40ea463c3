"""Who has a block device for itself, or open for writing.

Only root can tell, so an ordinary user runs this file through sudo. It imports nothing of ours.
"""

import contextlib
import errno
import json
import os
import stat
import sys
from pathlib import Path


def find_claims(devices: list[str]) -> dict[str, list[str]]:
    writers = _writers()
    claims = {}
    for device in devices:
        uses = [use for number in _ways_in(device) for use in writers.get(number, [])]
        claims[device] = uses + _exclusive_claim(device)
    return claims


def _number(device: Path) -> str:
    """As below /sys/dev. Names differ: /dev/mapper/NAME shows as /dev/dm-N once it is open."""
    status = device.stat()
    kind = "block" if stat.S_ISBLK(status.st_mode) else "char"
    return f"{kind}/{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}"


def _ways_in(device: str) -> list[str]:
    """A partition is also written through its whole disk."""
    try:
        number = _number(Path(device))
        folder = Path("/sys/dev", number).resolve()
        if (folder / "partition").exists():
            return [number, f"block/{(folder.parent / 'dev').read_text().strip()}"]
    except OSError:
        return []  # it has gone, which the attempt to open it reports
    return [number]


def _exclusive_claim(device: str) -> list[str]:
    try:
        os.close(os.open(device, os.O_RDONLY | os.O_EXCL))
    except OSError as error:
        if error.errno == errno.EBUSY:
            return ["claimed by the kernel or a program, perhaps in another namespace"]
        return [f"cannot be opened ({error.strerror})"]
    return []


def _writers() -> dict[str, list[str]]:
    """vblade, dd and virtual machines write to a disk without claiming it."""
    writers: dict[str, list[str]] = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # processes end and files close while we look
            for link in (process / "fd").iterdir():
                with contextlib.suppress(OSError):
                    target = str(link.readlink())
                    if target.startswith("/dev/") and link.lstat().st_mode & 0o200:
                        name = (process / "comm").read_text(errors="replace").strip()
                        use = f"open for writing in {name} (process {process.name})"
                        writers.setdefault(_number(link), []).append(use)
    return writers


if __name__ == "__main__":
    print(json.dumps(find_claims(sys.argv[1:])))
