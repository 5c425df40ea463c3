"""Reasons to refuse a plan, and things to warn of. Each is a sentence for the user."""

import os
from collections.abc import Iterator
from pathlib import Path

from common.text import printable, size_text
from storage.prepare.devices import Device
from storage.prepare.geometry import capacity, smallest_filesystem
from storage.prepare.host import CRYPTTAB, FSTAB, Host, luks_name, luks_path, lvm_path, md_path
from storage.prepare.layout import Layout, array_text
from storage.prepare.persistence import foreign_entries, recorded_stacks
from storage.prepare.stack import Stack

AOE_WARNING = (
    "ATA over Ethernet has no authentication or encryption: "
    "any machine on the same network segment can read and overwrite the disk."
)


def unusable(device: Device) -> Iterator[str]:
    if device.obstacles:
        yield f"{device} cannot be used: {'; '.join(device.obstacles)}. No flag overrides this."


def _shared_refusals(layout: Layout, stack: Stack, host: Host) -> Iterator[str]:
    for disk in stack.disks:
        if not (stack.running and disk in stack.members):
            yield from unusable(disk)
    for stranger in stack.strangers:
        yield f"{printable(stranger)}. Name all of the layout's disks, or undo that by hand."
    if stack.top and stack.top not in stack.disks and not stack.mounted_at:
        yield from unusable(stack.top)
    if host.mounted_source and layout.mount not in stack.mounted_at:
        yield (
            f"{host.mounted_source} is mounted at {layout.mount}, and is not this layout's. "
            "Unmount it, or choose another mount point."
        )


def _elsewhere(layout: Layout, stack: Stack) -> Iterator[str]:
    for folder in stack.mounted_at:
        if folder != layout.mount:
            yield f"The filesystem is mounted at {printable(str(folder))}. Unmount it there first."


def apply_refusals(layout: Layout, stack: Stack, host: Host) -> Iterator[str]:
    yield from _shared_refusals(layout, stack, host)
    for layer, found, wanted in _differences(layout, stack):
        yield (
            f"The disks hold layout {layout.name} with {layer} {found}, not {wanted}. "
            "Change the setting back, or erase it with `ingest storage teardown`."
        )
    if layout.mount not in stack.mounted_at:
        yield from _elsewhere(layout, stack)
        if host.mount_obstacle and not host.mounted_source:
            yield f"{layout.mount} {host.mount_obstacle}. Choose an empty or new folder."
    room = capacity(layout, [disk.size for disk in stack.disks])
    if room < (least := smallest_filesystem(layout)):
        yield (
            f"The disks leave {size_text(room)}, and {layout.filesystem} needs "
            f"{size_text(least)}. Use larger disks."
        )
    yield from _name_clashes(layout, stack, host)
    if layout.encrypted and not stack.unlocked:
        if host.key_file and not host.key_file.size:
            yield f"{layout.key_file} is empty or not a file. Set key_file to a key or a new path."
        if not host.key_file and stack.has_luks:
            yield f"The key file {layout.key_file} is missing. Restore it to unlock the volume."


def lost_filesystem(layout: Layout, stack: Stack, host: Host) -> Iterator[str]:
    """A damaged superblock looks like a blank device, and an old token would still format it."""
    if not stack.filesystem and stack.marks.stack_id in recorded_stacks(host, layout.name):
        yield (
            f"Layout {layout.name} was finished on these disks, but its filesystem cannot be "
            "found. Repair it to keep the data. To start afresh, remove the lines under "
            f'"# ct-ingest layout {layout.name}" from {FSTAB}, crypttab and mdadm.conf.'
        )


def _differences(layout: Layout, stack: Stack) -> Iterator[tuple[str, object, object]]:
    """Layers that exist, but not as the layout asks."""
    if not stack.members:
        return
    kind = "md" if layout.uses_md else layout.array
    shape = array_text(layout.array, layout.chunk, layout.parity)
    if stack.array_kind != kind:
        yield "array", stack.array_kind, layout.array
    elif stack.volume and stack.array_shape != shape:
        yield "array", stack.array_shape, shape
    elif stack.volume and stack.array_disks != len(layout.devices):
        yield "a disk count of", stack.array_disks, len(layout.devices)
    elif stack.has_volume_group and not stack.complete:
        yield "a disk count of", len(stack.members), len(layout.devices)
    if (stack.has_luks or stack.filesystem) and stack.has_luks != layout.encrypted:
        yield "encryption", "luks2" if stack.has_luks else "none", layout.encryption
    if stack.filesystem and stack.filesystem.type != layout.filesystem:
        yield "filesystem", stack.filesystem.type, layout.filesystem


def _name_clashes(layout: Layout, stack: Stack, host: Host) -> Iterator[str]:
    name = layout.name
    needed = {
        md_path(name): layout.uses_md and not stack.running,
        lvm_path(name): layout.array == "lvm" and not stack.volume,
        luks_path(name): layout.encrypted and not stack.unlocked,
    }
    for path in host.taken_names:
        if needed[path]:
            yield f"{path} exists on other disks. Give this layout another name."
    if not layout.persist:
        return
    keys = [(FSTAB, 1, str(layout.mount))]
    keys += [(host.mdadm_conf, 1, md_path(name))] * layout.uses_md
    keys += [(CRYPTTAB, 0, luks_name(name))] * layout.encrypted
    for file, column, key in keys:
        entries = foreign_entries(host, file, name)
        if any(len(each) > column and os.path.normpath(each[column]) == key for each in entries):
            yield f"{file} has a line for {key} that is not ours. Remove it, or choose another."


def teardown_refusals(layout: Layout, stack: Stack, host: Host) -> Iterator[str]:
    yield from _shared_refusals(layout, stack, host)
    yield from _elsewhere(layout, stack)
    for folder in host.mounts_inside if stack.mounted_at else []:
        yield f"{printable(str(folder))} is mounted inside {layout.mount}. Unmount it first."
    for disk in stack.disks:
        if disk in stack.members and stack.running:
            yield from unusable(disk.model_copy(update={"uses": []}))
        elif disk not in stack.members and disk.signatures:
            yield (
                f"{disk} holds {disk.contents}, which layout {layout.name} did not make. "
                "Teardown removes only its own layers: check the devices and the name."
            )


def apply_warnings(layout: Layout, stack: Stack, host: Host) -> Iterator[str]:
    if layout.profile == "fast":
        yield (
            "Profile fast mounts with data=writeback and barrier=0: synced writes never reach "
            "the drives for certain, so a power cut can corrupt the filesystem and the database."
        )
    if layout.assume_clean:
        yield "assume_clean skips the first sync: unless the disks are zeroed, parity is wrong."
    if any(disk.over_network for disk in stack.disks):
        yield AOE_WARNING
    sizes = [disk.size for disk in stack.disks]
    if max(sizes) > 1.01 * min(sizes):
        yield "The disks differ in size: the rest of a larger one is unused or on fewer stripes."
    if layout.encrypted and not host.key_file:
        yield f"Keep a copy of {layout.key_file} elsewhere: without it the data is lost."
    if host.key_file and host.key_file.mode & 0o077:
        yield f"Other users can read {layout.key_file}. Run `chmod 600` on it."
    if layout.persist and layout.uses_md and not host.initramfs_command:
        yield "No initramfs tool was found. If this machine boots from one, rebuild it by hand."
    if layout.persist and layout.encrypted and host.systemd:
        if not host.systemd_reads_crypttab:
            yield "Install systemd-cryptsetup, or the volume stays locked at boot."
        if any(disk.over_network for disk in stack.disks):
            yield "Unless remote-cryptsetup.target is enabled, the volume stays locked at boot."
    if stack.volume and stack.array_kind == "md" and not stack.complete:
        yield "Some disks are not in the running array, and are left alone: see `mdadm --add`."


def stale_fstab_lines(erased: list[Device], host: Host, name: str) -> Iterator[str]:
    signatures = [signature for device in erased for signature in device.signatures]
    names = {f"UUID={each.uuid}" for each in signatures} | {each.device for each in signatures}
    names |= {f"LABEL={each.label}" for each in signatures}
    for source, target, *_ in (each for each in foreign_entries(host, FSTAB, name) if each[1:]):
        if source.replace('"', "") in names:
            folder = printable(str(Path(target)))
            yield f"{FSTAB} mounts what is erased at {folder}. Remove that line before a reboot."
