"""Each refusal exits with 2, says why, and leaves its disk byte for byte as it was."""

import os
from pathlib import Path

from tests.guest.system import (
    apply,
    boot_files,
    checksum,
    drives,
    finished,
    in_child,
    ingest,
    ingest_json,
    mounted,
    overwrite,
    sh,
    signatures,
    spare_drives,
    teardown,
    token_for,
)

WHERE = ("--mount", "/mnt/refused", "--no-persist")
CONSENT = "erase 1 disk\n"


def refused(disk, reason, *flags, typed=CONSENT):
    before = checksum(disk), boot_files()
    _, said = ingest("storage", "apply", disk, *WHERE, *flags, status=2, typed=typed)
    assert reason in said, said
    assert (checksum(disk), boot_files()) == before
    assert not mounted("/mnt/refused")


def mount_new(device, folder):
    """Read-only, so that the kernel itself changes no byte."""
    sh("mkfs.ext4", "-q", device)
    sh("mount", "--mkdir", "-o", "ro", device, folder)


def partition(disk, table):
    sh("sfdisk", "--lock", "--label", table, disk, stdin=",,\n")
    sh("udevadm", "settle")
    return f"{disk}p1"


def make_array(*disks):
    sh("mdadm", "--create", "/dev/md/other", "--run", "--level=0", "--raid-devices=2", *disks)
    sh("udevadm", "settle")


def disks_in_use_are_refused():
    with spare_drives() as (first, second, third):
        with os.fdopen(os.open(first, os.O_RDONLY | os.O_EXCL)):
            refused(first, "claimed by the kernel or a program", "--wipe")
        with Path(first).open("r+b"):
            refused(first, "open for writing", "--wipe")
        sh("mkswap", first)
        sh("swapon", first)
        try:
            refused(first, "in use as swap", "--wipe")
        finally:
            sh("swapoff", first)
        mount_new(partition(third, "dos"), "/mnt/busy")
        refused(third, f"{third}p1 is mounted at /mnt/busy", "--wipe")
        make_array(first, second)
        refused(second, "held by /dev/md", "--wipe")
        listed = {disk["path"]: disk for disk in ingest_json("storage", "list")["disks"]}
        assert [listed[disk]["usable"] for disk in (first, second, third)] == [False] * 3
        assert listed[drives()["USB0"]]["verdict"] == "yes: blank"


def refused_while_written_through(way_in, device):
    with Path(way_in).open("r+b"):
        refused(device, "open for writing", "--wipe")
    sh("udevadm", "settle")
    loop = sh("losetup", "--find", "--show", way_in)
    try:
        refused(device, f"behind {loop}", "--wipe")
    finally:
        sh("losetup", "--detach", loop)
        sh("udevadm", "settle")


def disks_in_use_under_another_name_are_refused():
    """As by a virtual machine that was given a whole disk, or a logical volume."""
    with spare_drives() as (first, second, _):
        refused_while_written_through(first, partition(first, "dos"))
        sh("dmsetup", "create", "lent", "--table", f"0 30000 linear {second} 0")
        refused_while_written_through("/dev/mapper/lent", "/dev/mapper/lent")
        sh("dmsetup", "remove", "--retry", "lent")


def disks_under_root_boot_or_the_source_are_refused():
    usb = drives()["USB0"]
    mount_new(usb, "/mnt/external")
    refused(usb, "lies under the source", "--wipe", "--source", "/mnt/external/certificates")
    refused(usb, "mounted at /mnt/external", "--wipe")
    sh("mount", "--move", "/mnt/external", "/boot")
    try:
        refused(usb, "lies under /boot", "--wipe")
    finally:
        sh("umount", "/boot")
    with spare_drives() as (first, second, _):
        make_array(first, second)
        root = Path("/run/root")
        sh("mkfs.ext4", "-q", "/dev/md/other")
        sh("mount", "--mkdir", "/dev/md/other", root)
        # The guest's own root is in memory, so the command is given the array as its root.
        for entry in Path("/").iterdir():
            if entry.is_symlink():
                (root / entry.name).symlink_to(entry.readlink())
            elif entry.is_dir() and entry.name != "lost+found":
                sh("mount", "--mkdir", "--bind", entry, root / entry.name)
        sh("mount", "-o", "remount,ro", root)

        def with_that_root():
            os.chroot(root)
            os.chdir("/")
            refused(first, "lies under /;", "--wipe")

        assert finished(in_child(with_that_root))


def data_needs_wipe():
    with spare_drives() as (first, second, third):
        make_array(first, second)
        sh("mdadm", "--stop", "/dev/md/other")
        refused(first, "linux_raid_member")
        partition(third, "gpt")
        overwrite(third, 0, bytes(2**15))  # only the backup table is left
        refused(third, "gpt on")
        sh("mkfs.ext4", "-q", "-F", partition(third, "dos"))
        refused(third, "Add --wipe")
        assert apply(third, *WHERE, "--wipe")["mount"] == "ok"
        assert signatures(third) == ["ext4"]
        teardown(third, *WHERE)


def bad_mount_points_are_refused():
    with spare_drives() as (disk, *_):
        for folder in ("/", "/usr/local/data", "/var"):
            refused(disk, "is a system folder", "--mount", folder)
        Path("/mnt/full").mkdir()
        Path("/mnt/full/file").touch()
        refused(disk, "mounting would hide", "--mount", "/mnt/full")


def nothing_is_erased_without_consent():
    with spare_drives() as (disk, other, _):
        refused(disk, "no terminal to ask on", typed=None)
        refused(disk, "Nothing was changed", typed="yes\n")
        refused(disk, "not made for this plan", "--token", token_for(other, *WHERE))
        token = token_for(disk, *WHERE, "--wipe")
        sh("mkfs.ext4", "-q", "-L", "later", disk)
        refused(disk, 'does not cover erasing ext4 "later"', "--wipe", "--token", token)
