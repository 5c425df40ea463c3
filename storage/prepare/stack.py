"""How much of a layout stands on its disks, read from the disks themselves."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from common.errors import Refused
from storage.commands import installed
from storage.prepare.devices import Device, Signature, examine, identify
from storage.prepare.layout import Layout, Parity, array_text
from storage.prepare.marks import Marks, digest, stack_id_in
from storage.prepare.privilege import run_as_root
from storage.prepare.topology import Node, read_mounts

LOGICAL_VOLUME = "data"
# A filesystem bears this label until mkfs has ended, so that half of one is never mounted.
UNFINISHED = "ct-unready"
_ARRAY_KINDS = {"linux_raid_member": "md", "LVM2_member": "lvm"}


@dataclass
class Stack:
    """The layers that this layout made, from the bottom up, as far as they can be seen."""

    disks: list[Device]
    marks: Marks
    members: list[Device] = field(default_factory=list)  # the disks that bear our mark
    array_kind: str = "none"  # md, lvm or none
    stalled_array: str | None = None  # an md device that holds members but does not run
    has_volume_group: bool = False
    has_logical_volume: bool = False
    volume: Device | None = None  # the running array, or the only disk
    array_shape: str = "none"
    array_disks: int = 1
    has_luks: bool = False
    unlocked: Device | None = None
    filesystem: Signature | None = None
    mounted_at: list[Path] = field(default_factory=list)
    strangers: list[str] = field(default_factory=list)  # others' parts inside our layers

    @property
    def top(self) -> Device | None:
        """The device that holds the filesystem, or will."""
        return self.unlocked if self.has_luks else self.volume

    @property
    def complete(self) -> bool:
        return len(self.members) == len(self.disks)

    @property
    def running(self) -> bool:
        """Whether one of our own layers is what keeps the members busy."""
        array_runs = self.array_kind != "none" and self.volume
        return bool(array_runs or self.stalled_array or self.unlocked or self.mounted_at)


def new_marks(layout: Layout, disks: Sequence[Device]) -> Marks:
    machine = Path("/etc/machine-id")
    seed = machine.read_text() if machine.exists() else ""
    shape = [(disk.identity, disk.size) for disk in disks]
    return Marks(layout.name, digest(seed, shape, layout.summary)[:12])


def shape_of(array: Node) -> tuple[str, int]:
    """A running array in the words of `array_text`, and its number of disks."""
    if array.kind == "md":
        parity = dict(enumerate(get_args(Parity))).get(array.number("md/layout"), "other")
        text = array_text(array.read("md/level"), array.number("md/chunk_size"), parity)
        return text, array.number("md/raid_disks")
    if array.kind == "lvm":
        chunk = array.number("queue/minimum_io_size")
        return array_text("lvm", chunk, ""), len(array.members)
    return "none", 1


def observe(layout: Layout, protected: Sequence[Path]) -> Stack:
    disks = examine(identify(layout.devices), protected)
    marked = {
        disk.path: (stack_id, _ARRAY_KINDS.get(signature.type, "none"))
        for disk in disks
        for signature in disk.own_signatures
        if (stack_id := stack_id_in(signature.uuid, layout.name))
    }
    # Leftovers of several stacks are only data.
    if len(origins := set(marked.values())) != 1:
        return Stack(disks, new_marks(layout, disks))
    stack_id, kind = origins.pop()
    members = [disk for disk in disks if disk.path in marked]
    stack = Stack(disks, Marks(layout.name, stack_id), members, kind)
    if kind == "none":
        stack.volume = members[0]
    else:
        _observe_array(stack)
    if stack.volume:
        _observe_above(stack, stack.volume)
    return stack


def _holders(devices: Sequence[Device], kind: str) -> list[Node]:
    nodes = filter(None, (Node.at(device.path) for device in devices))
    return list({holder: 0 for node in nodes for holder in node.holders if holder.kind == kind})


def _examine(node: Node) -> Device:
    device = Device(path=node.path, size=node.number("size") * 512, identity="layer")
    return examine([device], ())[0]


def _observe_array(stack: Stack) -> None:
    if stack.array_kind == "lvm":
        _observe_volume_group(stack)
    holders = _holders(stack.members, stack.array_kind)
    if not holders:
        return
    array, *others = holders
    named = {disk.path for disk in stack.members}
    stack.strangers += [f"{other.path} also lies on the disks" for other in others]
    stack.strangers += [
        f"{array.path} also uses {member.path}, which the layout does not name"
        for member in array.members
        if member.path not in named
    ]
    if array.read("md/array_state") in ("inactive", "clear"):
        stack.stalled_array = array.path
    else:
        stack.volume = _examine(array)
        stack.array_shape, stack.array_disks = shape_of(array)


def _observe_volume_group(stack: Stack) -> None:
    if not installed("lvm"):
        # A group that cannot be seen would be planned as one that was never made.
        raise Refused(f"The disks hold layout {stack.marks.name} on LVM. Install lvm2 to read it.")
    report = ["lvm", "pvs", "--readonly", "--reportformat", "json"]
    report += ["--options", "vg_name,pv_count,lv_name", *(disk.path for disk in stack.members)]
    rows = json.loads(run_as_root(report).stdout)["report"][0]["pv"]
    name = stack.marks.name
    groups, volumes = ({row[key] for row in rows} - {""} for key in ("vg_name", "lv_name"))
    stack.has_volume_group, stack.has_logical_volume = name in groups, LOGICAL_VOLUME in volumes
    stack.strangers += [f"the disks are in volume group {other}" for other in groups - {name}]
    stack.strangers += [f"{name} also holds volume {other}" for other in volumes - {LOGICAL_VOLUME}]
    if any(int(row["pv_count"] or 0) > len(stack.members) for row in rows):
        stack.strangers.append(f"{name} also uses disks that the layout does not name")


def _observe_above(stack: Stack, volume: Device) -> None:
    stack.has_luks = any(each.uuid == stack.marks.luks for each in volume.own_signatures)
    if stack.has_luks and (opened := _holders([volume], "luks")):
        stack.unlocked = _examine(opened[0])
    if top := stack.top:
        ours = (each for each in top.own_signatures if each.uuid == stack.marks.filesystem)
        stack.filesystem = next(ours, None)
        if stack.filesystem and (node := Node.at(top.path)):
            stack.mounted_at = [mount.target for mount in read_mounts() if mount.node == node]
