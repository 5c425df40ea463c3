"""Three layouts, from blank drives through a reboot to their teardown."""

import os
import re
from pathlib import Path

from common.errors import Refused
from storage.prepare.ensure import ensure_layout
from tests.guest.system import (
    CRYPTTAB,
    FSTAB,
    INITRAMFS,
    MDADM_CONF,
    apply,
    boot_files,
    checksum,
    drives,
    ingest,
    ingest_json,
    md_attribute,
    mounted,
    paths,
    recall,
    remember,
    settings,
    sh,
    signatures,
    states,
    teardown,
    token_for,
)

KEY = "/etc/keys/vault.key"
RAID = [f"serial:RAID{n}" for n in range(4)]
OPERATOR = (*RAID, "--mount", "/mnt/data")
STRIPED = ("serial:LVM0", "serial:LVM1", "--mount", "/mnt/striped", "--name", "striped")
STRIPED += ("--array", "lvm", "--chunk", "128KiB", "--filesystem", "xfs")
VAULT_TABLE = {"devices": ["serial:CRYPT0", "serial:CRYPT1"], "mount": "/mnt/vault"}
VAULT_TABLE |= {"name": "vault", "array": "raid1", "encryption": "luks2"}
VAULT_TABLE |= {"key-file": KEY, "key-derivation": "quick"}
VAULT = (*VAULT_TABLE["devices"], *(f"--{k}={v}" for k, v in VAULT_TABLE.items() if k != "devices"))
SECRET = b"only for those with the key\n"


def write_data(name, data):
    with Path("/mnt", name, "payload").open("wb") as file:
        file.write(data)
        os.fsync(file.fileno())
    remember(name, checksum(file.name))


def has_its_data(name):
    return checksum(f"/mnt/{name}/payload") == recall(name)


def the_operators_layout_is_built():
    remember("drives", drives())
    with settings(f'[storage]\ndevices = {RAID}\nmount = "/mnt/data"\n'):
        before = boot_files()
        assert "stride=16,stripe-width=64" in ingest("storage", "plan")[0]
        assert (signatures(*paths("RAID")), boot_files()) == ([], before)
        ingest("storage", "status", status=1)
        ingest("storage", "apply", typed="erase 4 disks\n")
        assert set(states(ingest_json("storage", "status")).values()) == {"ok"}
    facts = [md_attribute("ctdata", name).read_text() for name in ("level", "chunk_size")]
    assert facts == ["raid0\n", "65536\n"]
    header = dict(re.findall(r"(.+):\s+(.+)", sh("dumpe2fs", "-h", "/dev/md/ctdata")))
    geometry = [header[key] for key in ("Block size", "RAID stride", "RAID stripe width")]
    assert geometry == ["4096", "16", "64"]
    assert "noatime" in mounted("/mnt/data", "OPTIONS")
    assert f"UUID={header['Filesystem UUID']} /mnt/data ext4" in FSTAB.read_text()
    uuid = re.search(r"UUID=\S+", sh("mdadm", "--detail", "--brief", "/dev/md/ctdata"))[0]
    assert uuid in MDADM_CONF.read_text() and uuid in INITRAMFS.read_text()
    assert Path("/etc/fstab.ct-ingest.bak").read_text() == before[FSTAB][0]
    other = states(ingest_json("storage", "status", *OPERATOR, "--chunk", "512", status=1))
    assert (other["array"], other["alignment"]) == ("failed", "failed")
    write_data("data", os.urandom(2**20))


def xfs_on_lvm_is_built():
    assert set(apply(*STRIPED).values()) == {"ok"}
    assert " striped 2 256 " in sh("dmsetup", "table", "striped-data")
    geometry = sh("xfs_spaceman", "-c", "info", "/mnt/striped")
    assert re.search(r"sunit=32\s+swidth=64 blks", geometry), geometry
    write_data("striped", os.urandom(2**20))


def luks_on_raid1_is_built():
    found = apply(*VAULT)
    assert (found["encryption"], found["array"], found["boot"]) == ("ok", "ok", "ok")
    assert Path(KEY).stat().st_mode & 0o777 == 0o600
    write_data("vault", SECRET * 1000)
    assert SECRET not in Path("/dev/md/vault").read_bytes()
    sh("mdadm", "--wait", "/dev/md/vault", check=False)


def data_survives_a_reboot_with_the_drives_reordered():
    before, now = recall("drives"), drives()
    assert all(before[serial] != now[serial] for serial in now if serial.startswith("RAID"))
    # udev has assembled the arrays from mdadm.conf. The rest is an init system's part.
    sh("vgchange", "--activate", "ay")
    sh("cryptdisks_start", "vault_crypt")
    sh("udevadm", "settle")
    for name in ("data", "striped", "vault"):
        Path("/mnt", name).mkdir()
    sh("mount", "--all")
    assert all(map(has_its_data, ("data", "striped", "vault")))
    assert "noatime" in mounted("/mnt/data", "OPTIONS")
    assert Path("/dev/md/ctdata").resolve() == Path(mounted("/mnt/data"))


def a_second_apply_changes_nothing():
    before = boot_files()
    for layout in (OPERATOR, STRIPED, VAULT):
        assert "There is nothing to do." in ingest("storage", "apply", *layout)[1]
    assert boot_files() == before
    assert all(map(has_its_data, ("data", "striped", "vault")))


def a_run_starts_stopped_layers_only_with_a_token():
    token, said = token_for(*VAULT), []
    sh("umount", "/mnt/vault")
    sh("cryptsetup", "close", "vault_crypt")
    sh("mdadm", "--stop", "/dev/md/vault")
    try:
        ensure_layout(VAULT_TABLE, token=None, protected=[], say=said.append)
    except Refused as refusal:
        said.append(str(refusal))
    assert "Nothing is mounted" in said.pop() and not mounted("/mnt/vault")
    ensure_layout(VAULT_TABLE, token=token, protected=[], say=said.append)
    assert said == ["Start the array", "Unlock the volume", "Mount it at /mnt/vault"]
    assert has_its_data("vault")


def teardown_is_guarded():
    def refused(reason, *words):
        _, said = ingest("storage", *words, status=2, typed="erase 4 disks\n")
        assert reason in said, said

    before = boot_files()
    refused("Add --wipe", "teardown", *OPERATOR)
    refused("under the source", "teardown", *OPERATOR, "--wipe", "--source", "/mnt/data/logs")
    refused("does not name", "teardown", *OPERATOR[1:], "--wipe")
    refused("not raid0 512KiB", "apply", *OPERATOR, "--wipe", "--chunk", "512")
    with Path("/mnt/data/payload").open():
        refused("Stop whatever uses", "teardown", *OPERATOR, "--wipe")
    assert has_its_data("data") and boot_files() == before
    # With a damaged superblock the array looks blank, but must not be formatted.
    token = token_for(*OPERATOR)
    sh("umount", "/mnt/data")
    sh("wipefs", "--all", "/dev/md/ctdata")
    refused("Repair it", "apply", *OPERATOR, "--token", token)
    sh("e2fsck", "-y", "-b", "32768", "/dev/md/ctdata", check=False)
    sh("mount", "/dev/md/ctdata", "/mnt/data")
    assert has_its_data("data")


def teardown_leaves_nothing():
    sh("umount", "/mnt/striped")
    sh("vgchange", "--activate", "n", "striped")  # a stopped layer is cleared as well
    for layout in (OPERATOR, STRIPED, VAULT):
        teardown(*layout)
    assert signatures(*paths(("RAID", "LVM", "CRYPT"))) == []
    assert sh("dmsetup", "ls") == "No devices found"
    assert not list(Path("/sys/block").glob("*/holders/*"))
    assert FSTAB.read_text() == "# the operator's own\ntmpfs /srv/own tmpfs noauto 0 0\n"
    assert (MDADM_CONF.read_text(), CRYPTTAB.read_text()) == ("MAILADDR root\n", "")
    assert INITRAMFS.read_text() == "MAILADDR root\n"
    again = ("--run", "--level=0", "--chunk=64", "--raid-devices=4", *paths("RAID"))
    sh("mdadm", "--create", "/dev/md/again", *again)
    assert signatures("/dev/md/again") == []
    sh("udevadm", "settle")
    sh("mdadm", "--stop", "/dev/md/again")
