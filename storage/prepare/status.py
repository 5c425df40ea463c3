"""Compare what is mounted with the layout. Only the ext4 superblock needs root."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, computed_field

from common.errors import IngestError, Refused
from common.text import count_text, printable, size_text
from storage.prepare.devices import identify
from storage.prepare.geometry import SECTOR, stripe_of
from storage.prepare.host import FSTAB
from storage.prepare.layout import Layout, array_text
from storage.prepare.marks import stack_id_in
from storage.prepare.privilege import read_device
from storage.prepare.stack import shape_of
from storage.prepare.topology import Mount, Node, mount_at, read_mounts

STATUS_VERSION = 1
_NEARLY_FULL = 0.05
# How the kernel spells the options that give up crash safety.
_UNSAFE_OPTIONS = {"data=writeback", "nobarrier"}


class Check(BaseModel):
    name: str
    state: Literal["ok", "warning", "failed"]
    detail: str


class Status(BaseModel):
    version: int = STATUS_VERSION
    mount: Path
    mounted: bool
    size: int = 0
    free: int = 0
    checks: list[Check]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(check.state != "failed" for check in self.checks)


def _check(name: str, good: bool, detail: str, *, mild: bool = False) -> Check:
    state: Literal["warning", "failed"] = "warning" if mild else "failed"
    return Check(name=name, state="ok" if good else state, detail=printable(detail))


def _compare(name: str, found: str, wanted: str) -> Check:
    same = found == wanted
    return _check(name, same, found if same else f"{found}, but the layout has {wanted}")


def array_below(top: Node) -> Node:
    return top.members[0] if top.kind == "luks" and top.members else top


def read_status(layout: Layout, *, read_superblock: bool = False) -> Status:
    mount = mount_at(layout.mount, read_mounts())
    if not mount:
        absent = _check("mount", False, f"nothing is mounted at {layout.mount}")
        return Status(mount=layout.mount, mounted=False, checks=[absent])
    access = "read-write" if "rw" in mount.options else "read-only"
    checks = [_check("mount", "rw" in mount.options, f"{mount.source}, {access}")]
    if mount.node:
        array = array_below(mount.node)
        checks += [*_layer_checks(layout, mount.node, array), *_health(array)]
    else:
        checks.append(_check("disks", False, f"{mount.source} is not a block device"))
    checks.append(_compare("filesystem", mount.filesystem, layout.filesystem))
    if mount.filesystem == layout.filesystem:
        checks += _alignment(layout, mount, read_superblock)
    checks += [_options(layout, mount), *_persistence(layout)]
    usage = shutil.disk_usage(layout.mount)
    free = f"{size_text(usage.free)} free of {size_text(usage.total)}"
    checks.append(_check("space", usage.free > usage.total * _NEARLY_FULL, free, mild=True))
    return Status(
        mount=layout.mount, mounted=True, size=usage.total, free=usage.free, checks=checks
    )


def _layer_checks(layout: Layout, top: Node, array: Node) -> Iterator[Check]:
    shape, count = shape_of(array)
    wanted = array_text(layout.array, layout.chunk, layout.parity)
    yield _compare(
        "array",
        f"{shape} on {count_text(count, 'disk')}",
        f"{wanted} on {count_text(len(layout.devices), 'disk')}",
    )
    used = [member.path for member in ([array] if shape == "none" else array.members)]
    try:
        named = [disk.path for disk in identify(layout.devices)]
    except Refused as refusal:
        yield _check("disks", False, str(refusal))
    else:
        yield _compare("disks", " ".join(sorted(used)), " ".join(sorted(named)))
    cipher = top.read("dm/uuid").split("-")[1].lower() if top.kind == "luks" else "none"
    yield _compare("encryption", cipher, layout.encryption)


def _health(array: Node) -> Iterator[Check]:
    if array.kind != "md":
        return
    state, action = array.read("md/array_state"), array.read("md/sync_action")
    missing, mismatches = array.number("md/degraded"), array.number("md/mismatch_cnt")
    if action in ("resync", "recover", "reshape"):
        done = array.read("md/sync_completed")
        yield _check("health", False, f"{action} under way ({done} sectors)", mild=True)
    elif missing:
        advice = f"see `mdadm --detail {array.path}`"
        yield _check("health", False, f"degraded: {count_text(missing, 'disk')} lost; {advice}")
    elif mismatches and array.read("md/last_sync_action") == "check":
        found = f"the last scrub found {mismatches:,} mismatched sectors"
        yield _check("health", False, f"{found}; see `ingest storage scrub --help`")
    else:
        yield _check("health", state not in ("broken", "inactive", "readonly"), state)


def _alignment(layout: Layout, mount: Mount, read_superblock: bool) -> Iterator[Check]:
    stripe = stripe_of(layout)
    if not stripe or not mount.node:
        return
    values = dict(option.split("=", 1) for option in mount.options if "=" in option)
    if layout.filesystem == "xfs":
        found = f"sunit={values.get('sunit', 0)},swidth={values.get('swidth', 0)}"
        wanted = f"sunit={stripe.chunk // SECTOR},swidth={stripe.width // SECTOR}"
    else:
        found, wanted = (
            f"stripe-width={n}" for n in (values.get("stripe", 0), stripe.width_blocks)
        )
        if read_superblock and (recorded := _ext4_geometry(mount.node.path)):
            found, wanted = recorded, f"stride={stripe.stride_blocks},{wanted}"
    if offset := mount.node.number("alignment_offset"):
        found += f", {offset} bytes off the stripe"
    yield _compare("alignment", found, wanted)


def _ext4_geometry(device: str) -> str | None:
    try:
        header = read_device(["dumpe2fs", "-h"], device)
    except IngestError:
        return None  # without root, the mount options still give the width
    fields = dict(re.findall(r"^RAID (stride|stripe width):\s+(\d+)", header, re.MULTILINE))
    return f"stride={fields.get('stride', 0)},stripe-width={fields.get('stripe width', 0)}"


def _options(layout: Layout, mount: Mount) -> Check:
    wanted = {"noatime"} | (_UNSAFE_OPTIONS if layout.profile == "fast" else set())
    found = set(mount.options) & (_UNSAFE_OPTIONS | {"noatime"})
    detail = ",".join(mount.options)
    if found != wanted:
        differences = [f"lacks {option}" for option in sorted(wanted - found)]
        differences += [f"has {option}" for option in sorted(found - wanted)]
        advice = "unmount it and run `ingest storage apply`"
        return _check("options", False, f"{', '.join(differences)}: {advice}", mild=True)
    if layout.profile == "fast":
        return _check("options", False, f"{detail}: a power cut can corrupt it", mild=True)
    return _check("options", True, detail)


def _persistence(layout: Layout) -> Iterator[Check]:
    if layout.persist:
        lines = FSTAB.read_text(errors="replace").splitlines() if FSTAB.exists() else []
        entries = [line for line in lines if not line.lstrip().startswith("#")]
        there = [line for line in entries if line.split()[1:2] == [str(layout.mount)]]
        ours = any(stack_id_in(line, layout.name) for line in there)
        detail = f"in {FSTAB}" + ("" if ours else ", by a line that is not ours")
        yield _check("boot", bool(there), detail if there else f"not in {FSTAB}", mild=True)
