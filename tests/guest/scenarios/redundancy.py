"""RAID5: its geometry, damage behind its back, and a lost disk."""

from pathlib import Path

from ctmap.logs import read_log
from storage.copying.copier import copy_bundles
from tests.guest.system import (
    apply,
    ingest,
    ingest_json,
    md_attribute,
    overwrite,
    settings,
    sh,
    spare_drives,
    states,
    teardown,
)

BUNDLE = b"a bundle's bytes" * 256
LAYOUT = """
source = "/mnt/logs"
store = "/mnt/five/store"
[storage]
devices = ["serial:SPARE0", "serial:SPARE1", "serial:SPARE2"]
mount = "/mnt/five"
name = "five"
array = "raid5"
chunk = "32KiB"
parity = "right-asymmetric"
persist = false
"""


def copy_a_bundle():
    Path("/mnt/logs/xenon/bundled").mkdir(parents=True)
    Path("/mnt/logs/xenon/bundled/0-9.gz").write_bytes(BUNDLE)
    Path("/mnt/five/store").mkdir()
    log = read_log(Path("/mnt/logs/xenon"))
    copy_bundles(log, log.bundles, Path("/mnt/five/store"), streams=1)
    return Path("/mnt/five/store/xenon/bundled/0-9.gz")


def raid5_scrub_finds_an_injected_mismatch():
    with spare_drives() as disks, settings(LAYOUT):
        assert apply()["alignment"] == "ok"
        detail = sh("mdadm", "--detail", "/dev/md/five")
        assert "Layout : right-asymmetric" in detail and "Intent Bitmap : Internal" in detail
        copy = copy_a_bundle()
        assert ingest_json("storage", "scrub")["array"]["state"] == "clean"

        sh("umount", "/mnt/five")
        sh("mdadm", "--stop", "/dev/md/five")
        # Parity beside empty blocks equals the data, so every copy of it gets different damage.
        for number, disk in enumerate(disks):
            if (offset := Path(disk).read_bytes().find(BUNDLE)) >= 0:
                overwrite(disk, offset, b"rot %d" % number)
        apply()
        found = ingest_json("storage", "scrub", status=1)
        assert found["array"]["state"] == "mismatched" and found["array"]["mismatched_sectors"] == 8
        assert [each["bundle"] for each in found["damaged"]] == ["xenon/bundled/0-9.gz"]
        assert states(ingest_json("storage", "status", status=1))["health"] == "failed"

        assert "copied again" in ingest("storage", "scrub", "--repair", "--recopy")[0]
        assert copy.read_bytes() == BUNDLE
        assert ingest_json("storage", "scrub")["array"]["state"] == "clean"

        sh("mdadm", "/dev/md/five", "--fail", disks[0])
        assert md_attribute("five", "degraded").read_text() == "1\n"
        assert "1 disk lost" in ingest("storage", "status", status=1)[0]
        assert "has lost a disk" in ingest("storage", "scrub", status=1)[0]
        teardown()
