"""The facts about this machine, beyond its disks, that a plan depends on."""

import os
import pwd
import stat
from dataclasses import dataclass, field
from pathlib import Path

from common.errors import Refused
from common.text import printable
from storage.commands import CommandFailed, installed
from storage.prepare.layout import Layout
from storage.prepare.privilege import run_as_root
from storage.prepare.stack import LOGICAL_VOLUME
from storage.prepare.topology import mount_at, read_mounts

FSTAB, CRYPTTAB = Path("/etc/fstab"), Path("/etc/crypttab")
MODULES = Path("/etc/modules-load.d/ct-ingest.conf")
NOTES = Path("/var/lib/ct-ingest-layouts")
_DEBIAN_MDADM, _OTHER_MDADM = Path("/etc/mdadm/mdadm.conf"), Path("/etc/mdadm.conf")
_BOOT = Path("/boot")
_CRYPTTAB_READER = Path("/lib/systemd/system-generators/systemd-cryptsetup-generator")
_INITRAMFS_COMMANDS = (["update-initramfs", "-u"], ["dracut", "--force"], ["mkinitcpio", "-P"])


@dataclass(frozen=True)
class KeyFile:
    size: int
    mode: int


@dataclass(frozen=True)
class Host:
    udev: bool = True
    systemd: bool = False
    systemd_reads_crypttab: bool = True
    mdadm_conf: Path = _DEBIAN_MDADM
    files: dict[Path, str] = field(default_factory=dict)  # those of ours that exist
    initramfs_command: list[str] | None = None
    initramfs_is_stale: bool = False
    taken_names: list[str] = field(default_factory=list)
    mounted_source: str | None = None  # what is mounted at the mount point
    mount_obstacle: str | None = None  # why mounting there would hide something
    mounts_inside: list[Path] = field(default_factory=list)
    key_file: KeyFile | None = None
    owner: str | None = None  # uid:gid of whoever is to ingest, unless that is root
    owner_is_pending: bool = False
    notes: dict[Path, int] = field(default_factory=dict)  # with the time of each


def md_path(name: str) -> str:
    return f"/dev/md/{name}"


def lvm_path(name: str) -> str:
    return f"/dev/mapper/{name}-{LOGICAL_VOLUME}"


def luks_name(name: str) -> str:
    return f"{name}_crypt"


def luks_path(name: str) -> str:
    return f"/dev/mapper/{luks_name(name)}"


def udev_runs() -> bool:
    return Path("/run/udev/control").exists() and installed("udevadm")


def read_host(layout: Layout) -> Host:
    debian = _DEBIAN_MDADM.parent.is_dir() or Path("/etc/debian_version").exists()
    mdadm_conf = _DEBIAN_MDADM if debian else _OTHER_MDADM
    files = (FSTAB, CRYPTTAB, MODULES, mdadm_conf)
    names = (md_path(layout.name), lvm_path(layout.name), luks_path(layout.name))
    mounts = read_mounts()
    mounted = mount_at(layout.mount, mounts)
    obstacle, owner = _mount_obstacle(layout.mount), _owner(layout)
    # A filesystem that is in service changes hands only on request.
    may_change_hands = mounted and (layout.owner or not obstacle)
    return Host(
        udev=udev_runs(),
        systemd=Path("/run/systemd/system").is_dir(),
        systemd_reads_crypttab=_CRYPTTAB_READER.exists(),
        mdadm_conf=mdadm_conf,
        files={file: _read(file) for file in files if file.exists()},
        initramfs_command=next((each for each in _INITRAMFS_COMMANDS if installed(each[0])), None),
        initramfs_is_stale=_initramfs_older_than(mdadm_conf),
        taken_names=[name for name in names if Path(name).exists()],
        mounted_source=printable(mounted.source) if mounted else None,
        mount_obstacle=obstacle,
        mounts_inside=[each.target for each in mounts if layout.mount in each.target.parents],
        key_file=_key_file(layout.key_file) if layout.key_file else None,
        owner=owner,
        owner_is_pending=bool(owner and may_change_hands and layout.mount.stat().st_uid == 0),
        notes={note: note.stat().st_mtime_ns for note in NOTES.glob(f"{layout.name}-*")},
    )


def _read(file: Path) -> str:
    try:
        return file.read_bytes().decode(errors="surrogateescape")
    except PermissionError:
        return run_as_root(["cat", file]).stdout


def _initramfs_older_than(file: Path) -> bool:
    # A link such as initrd.img.old can outlive its kernel.
    built = [image.stat().st_mtime for image in _BOOT.glob("init*") if image.exists()]
    return bool(built) and file.exists() and max(built) < file.stat().st_mtime


def _mount_obstacle(folder: Path) -> str | None:
    try:
        used = any(entry.name != "lost+found" for entry in folder.iterdir())
    except FileNotFoundError:
        return None
    except OSError as error:
        return f"cannot be listed ({error.strerror})"
    return "holds files, which mounting would hide" if used else None


def _key_file(path: Path) -> KeyFile | None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PermissionError:
        try:
            size, mode = run_as_root(["stat", "--format", "%s %f", path]).stdout.split()
        except CommandFailed:
            return None
        return KeyFile(int(size) if stat.S_ISREG(int(mode, 16)) else 0, int(mode, 16))
    return KeyFile(status.st_size if stat.S_ISREG(status.st_mode) else 0, status.st_mode)


def _owner(layout: Layout) -> str | None:
    user = layout.owner or os.environ.get("SUDO_UID") or str(os.getuid())
    try:
        account = pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user)
    except (KeyError, OverflowError):
        if layout.owner:
            raise Refused(f"storage.owner: this machine has no user {user}.") from None
        return user
    return f"{account.pw_uid}:{account.pw_gid}" if account.pw_uid else None
