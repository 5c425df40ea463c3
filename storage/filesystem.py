"""What lies under a path: its filesystem, its block device and its cached pages."""

import errno
import os
from contextlib import suppress
from pathlib import Path

import psutil

_BLOCK_DEVICES = Path("/sys/dev/block")


def identity(path: Path) -> str:
    """A name for the filesystem that lasts over a reboot, and changes when it is made anew."""
    status = os.statvfs(path)
    return f"{status.f_fsid or path.stat().st_dev:x}-{status.f_blocks * status.f_frsize:x}"


def mount_of(path: Path) -> tuple[str, str]:
    """The device and the type of the filesystem, as the mount table has them."""
    real = path.resolve()
    above = [m for m in psutil.disk_partitions(all=True) if real.is_relative_to(m.mountpoint)]
    above.sort(key=lambda mount: len(mount.mountpoint))  # stable: the last mounted is on top
    return (above[-1].device, above[-1].fstype) if above else ("", "")


def block_device(path: Path) -> Path | None:
    """The device's folder in sysfs. None for memory, the network, or a path that is not there."""
    with suppress(OSError):
        number = path.stat().st_dev
        if os.major(number) == 0 and (device := mount_of(path)[0]).startswith("/dev/"):
            number = Path(device).stat().st_rdev  # btrfs hides its device's number
        return (_BLOCK_DEVICES / f"{os.major(number)}:{os.minor(number)}").resolve(strict=True)
    return None


def is_spinning(path: Path) -> bool:
    if not (device := block_device(path)):
        return False
    disk = device.parent if (device / "partition").exists() else device
    with suppress(OSError):
        return (disk / "queue" / "rotational").read_text().strip() == "1"
    return False


def takes_direct_io(file: Path) -> bool:
    try:
        os.close(os.open(file, os.O_RDONLY | os.O_DIRECT))
    except OSError as error:
        if error.errno == errno.EINVAL:
            return False
        raise
    return True
