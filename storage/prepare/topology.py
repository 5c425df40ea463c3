"""How the kernel has stacked and mounted block devices. None of this needs root."""

import json
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from storage.commands import run


@dataclass(frozen=True)
class Node:
    """A block device's folder in sysfs."""

    folder: Path

    @classmethod
    def numbered(cls, number: str) -> Self:
        # By number, because names differ between /dev and sysfs.
        return cls(Path("/sys/dev/block", number).resolve())

    @classmethod
    def at(cls, path: str) -> Self | None:
        try:
            status = Path(path).stat()
        except OSError:
            return None
        if not stat.S_ISBLK(status.st_mode):
            return None
        return cls.numbered(f"{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}")

    def read(self, attribute: str) -> str:
        """An attribute's value, or nothing if this kind of device has none."""
        try:
            return (self.folder / attribute).read_text(errors="replace").strip()
        except OSError:
            return ""

    def number(self, attribute: str) -> int:
        return int((self.read(attribute) or "0").split()[0])

    @property
    def path(self) -> str:
        mapped = self.read("dm/name")
        return f"/dev/mapper/{mapped}" if mapped else f"/dev/{self.folder.name.replace('!', '/')}"

    @property
    def kind(self) -> str:
        """md, lvm, luks or disk."""
        if (self.folder / "md").is_dir():
            return "md"
        owner = self.read("dm/uuid").partition("-")[0]
        return {"LVM": "lvm", "CRYPT": "luks"}.get(owner, "disk")

    @property
    def whole_disk(self) -> "Node | None":
        return Node(self.folder.parent) if self.read("partition") else None

    @property
    def partitions(self) -> list["Node"]:
        return [Node(file.parent) for file in sorted(self.folder.glob("*/partition"))]

    @property
    def holders(self) -> list["Node"]:
        return self._linked("holders")

    @property
    def members(self) -> list["Node"]:
        return self._linked("slaves")

    def _linked(self, relation: str) -> list["Node"]:
        return [Node(link.resolve()) for link in sorted((self.folder / relation).glob("*"))]

    def with_all_below(self) -> set["Node"]:
        lower = [self.whole_disk] if self.whole_disk else self.members
        return {self}.union(*(node.with_all_below() for node in lower))


@dataclass(frozen=True)
class Mount:
    target: Path
    source: str
    filesystem: str
    options: list[str]
    node: Node | None


def read_mounts() -> list[Mount]:
    columns = "TARGET,SOURCE,FSTYPE,OPTIONS,MAJ:MIN"
    listing = run(["findmnt", "--json", "--list", "--nofsroot", "--output", columns]).stdout
    mounts = []
    for row in json.loads(listing, strict=False)["filesystems"]:
        # util-linux pads this column for tables, and some of its tools have in JSON too.
        source, number = row["source"] or "", row["maj:min"].strip()
        # btrfs and FUSE report a number of their own, with major 0.
        node = Node.at(source) if number.startswith("0:") else Node.numbered(number)
        options = row["options"].split(",")
        mounts.append(Mount(Path(row["target"]), source, row["fstype"], options, node))
    return mounts


def mount_at(folder: Path, mounts: list[Mount]) -> Mount | None:
    """The last mount at a folder hides the earlier ones."""
    return next((mount for mount in reversed(mounts) if mount.target == folder), None)


def nodes_under(path: Path, mounts: list[Mount]) -> set[Node]:
    """Every block device that holds the path, or a folder mounted inside it (except for /)."""
    real = Path(os.path.realpath(path))
    holding = next(filter(None, (mount_at(each, mounts) for each in (real, *real.parents))), None)
    inside = [mount for mount in mounts if real.name and mount.target.is_relative_to(real)]
    nodes = [mount.node for mount in (holding, *inside) if mount and mount.node]
    return set().union(*(node.with_all_below() for node in nodes))


def swap_nodes() -> set[Node]:
    swaps = Path("/proc/swaps")
    lines = swaps.read_text(errors="replace").splitlines()[1:] if swaps.exists() else []
    return {node for line in lines if (node := Node.at(line.split()[0]))}


def loop_backers() -> dict[Node, str]:
    """The loop device on each block device that has one. A loop does not claim its device."""
    loops = map(Node, Path("/sys/block").glob("loop*"))
    return {node: loop.path for loop in loops if (node := Node.at(loop.read("loop/backing_file")))}
