from storage.prepare import planning
from storage.prepare.devices import Signature
from storage.prepare.host import Host
from storage.prepare.planning import draft_apply, seal
from storage.prepare.stack import UNFINISHED, Stack
from tests.storage.prepare.examples import (
    MARKS,
    blank,
    built,
    commands,
    disk,
    empty_array,
    layout,
    recorded,
    titles,
)


def command(plan, program):
    (found,) = [text for text in commands(plan) if program in text]
    return found


def test_the_default_is_the_operators_array():
    plan = draft_apply(layout(), blank(), Host(initramfs_command=["update-initramfs", "-u"]))
    assert "--level=raid0 --chunk=64 --raid-devices=4" in command(plan, "mdadm --create")
    assert "-b 4096 -m 0" in command(plan, "mkfs.ext4")
    assert "-E stride=16,stripe-width=64" in command(plan, "mkfs.ext4")
    assert command(plan, "mount -t") == "mount -t ext4 -o noatime /dev/md/ctdata /mnt/example"
    assert titles(plan)[-3:] == [
        "Edit /etc/mdadm/mdadm.conf",
        "Edit /etc/fstab",
        "Rebuild the initramfs",
    ]
    assert (plan.erases, plan.warnings) == ([], [])


def test_the_fast_profile_is_applied_with_a_warning():
    plan = draft_apply(layout(profile="fast"), blank(), Host())
    assert "noatime,data=writeback,barrier=0" in command(plan, "mount -t")
    assert "power cut" in plan.warnings[0]


def test_xfs_on_luks_on_raid5_is_aligned_throughout():
    wanted = layout(array="raid5", filesystem="xfs", encryption="luks2", key_file="/etc/k")
    plan = draft_apply(wanted, blank(), Host())
    assert "--layout=left-symmetric" in command(plan, "mdadm --create")
    assert f"--offset={18 * 2048} " in command(plan, "luksFormat")
    assert "-d su=64k,sw=3" in command(plan, "mkfs.xfs")
    assert command(plan, "mkfs.xfs").endswith("/dev/mapper/ctdata_crypt")


def test_arrays_with_redundancy_get_a_bitmap():
    for array, wanted in {"raid0": False, "raid1": True, "raid5": True}.items():
        create = command(draft_apply(layout(array=array), blank(), Host()), "mdadm --create")
        assert ("--bitmap=internal" in create) == wanted


def test_lvm_without_udev_makes_its_own_device_files():
    plan = draft_apply(layout(2, array="lvm", chunk=128), blank(2), Host(udev=False))
    assert command(plan, "lvcreate").startswith("env DM_DISABLE_UDEV=1 lvm lvcreate")
    assert "--stripes 2 --stripesize 128k" in command(plan, "lvcreate")


def test_a_finished_layout_needs_nothing():
    plan = draft_apply(layout(), built(), recorded(mounted_source="/dev/md127"))
    assert (plan.steps, plan.refusals) == ([], [])


def test_an_interrupted_apply_goes_on_above_the_array():
    plan = draft_apply(layout(), empty_array(), Host())
    assert titles(plan)[:2] == ["Make the ext4 filesystem", "Mount it at /mnt/example"]


def test_half_a_filesystem_is_made_again():
    half = Signature(device="/dev/md127", type="ext4", uuid=MARKS.filesystem, label=UNFINISHED)
    plan = draft_apply(layout(), built(filesystem=half, mounted_at=[]), Host())
    assert "Make the ext4 filesystem" in titles(plan) and not plan.erases


def test_a_stopped_array_is_started_and_never_made_again():
    disks = [disk(n, "linux_raid_member") for n in range(4)]
    plan = draft_apply(layout(), Stack(disks, MARKS, disks, "md"), Host())
    assert titles(plan) == ["Start the array"] and plan.continues


def test_part_of_a_stopped_array_counts_as_data():
    disks = [disk(0), *(disk(n, "linux_raid_member") for n in (1, 2, 3))]
    plan = seal(draft_apply(layout(), Stack(disks, MARKS, disks[1:], "md"), Host()), wipe=False)
    assert plan.erases == disks[1:] and plan.needs_wipe


def test_another_filesystem_on_our_array_counts_as_data():
    stack = empty_array(Signature(device="/dev/md127", type="btrfs"))
    assert seal(draft_apply(layout(), stack, Host()), wipe=False).needs_wipe


def test_missing_tools_are_named_by_package(monkeypatch):
    monkeypatch.setattr(planning, "installed", lambda name: name not in ("lvm", "mkfs.xfs"))
    plan = draft_apply(layout(array="lvm", filesystem="xfs"), blank(), Host(udev=False))
    assert seal(plan, wipe=False).missing_packages == ["lvm2", "xfsprogs"]
