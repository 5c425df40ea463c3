from pathlib import Path

import pytest

from storage.prepare.host import FSTAB, Host, KeyFile
from storage.prepare.planning import draft_apply, seal
from tests.storage.prepare.examples import blank, built, empty_array, layout, recorded

LUKS = {"encryption": "luks2", "key_file": "/etc/k"}


@pytest.mark.parametrize(
    ("reason", "settings", "stack", "host"),
    [
        ("mounted at /srv", {}, blank(uses=["mounted at /srv"]), Host()),
        ("lies under /", {}, blank(lies_under=["/"]), Host()),
        ("Use larger disks", {"array": "raid1"}, blank(size=2**20), Host()),
        ("is not this layout's", {}, blank(), Host(mounted_source="/dev/other")),
        ("Choose an empty", {}, blank(), Host(mount_obstacle="holds files")),
        ("another name", {}, blank(), Host(taken_names=["/dev/md/ctdata"])),
        ("not ours", {}, blank(), Host(files={FSTAB: "/dev/md0 /mnt/example/ ext4 defaults"})),
        ("is empty", LUKS, blank(), Host(key_file=KeyFile(0, 0o600))),
        ("Restore it", LUKS, built(has_luks=True, filesystem=None, mounted_at=[]), Host()),
        ("not raid0 512KiB", {"chunk": 512}, built(), Host()),
        ("array md, not lvm", {"array": "lvm"}, built(), Host()),
        ("ext4, not xfs", {"filesystem": "xfs"}, built(), Host()),
        ("none, not luks2", LUKS, built(), Host()),
        ("Unmount it there", {}, built(mounted_at=[Path("/srv")]), Host()),
        ("also uses", {}, built(strangers=["md127 also uses /dev/other"]), Host()),
        ("Repair it", {}, empty_array(), recorded()),
        ("Repair it", {"count": 1}, blank(1), recorded()),
    ],
)
def test_wipe_overrides_no_refusal(reason, settings, stack, host):
    plan = seal(draft_apply(layout(**settings), stack, host), wipe=True)
    assert reason in " ".join(plan.refusals)
    assert (plan.steps, plan.token) == ([], None)


def test_an_fstab_line_for_erased_data_is_pointed_out():
    host = Host(files={FSTAB: "UUID=1111 /srv/old ext4 defaults 0 2\n"})
    assert "/srv/old" in draft_apply(layout(), blank(holds="ext4"), host).warnings[-1]


def test_a_volume_that_systemd_would_not_unlock_is_pointed_out():
    def warnings(stack, **facts):
        return " ".join(draft_apply(layout(**LUKS), stack, Host(systemd=True, **facts)).warnings)

    assert "stays locked" not in warnings(blank())
    assert "Install systemd-cryptsetup" in warnings(blank(), systemd_reads_crypttab=False)
    remote = blank()
    remote.disks[0].path = "/dev/etherd/e1.2"
    assert "remote-cryptsetup.target" in warnings(remote)
