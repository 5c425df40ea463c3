"""The guest's first process: start the system, run the wanted scenarios, and power off."""

import json
import os
import shutil
import sys
import time
import traceback
from pathlib import Path

from tests.guest.machine import KERNEL_FLAG
from tests.guest.scenarios import BOOTS
from tests.guest.system import EXCHANGE, INITRAMFS, MDADM_CONF, drives, sh, wait_for

# The root filesystem is in memory, so these are carried from one boot to the next.
KEPT = ("/etc/fstab", "/etc/crypttab", str(MDADM_CONF), "/etc/keys/vault.key")
MODULES = ("nvme", "xhci_pci", "usb_storage", "sd_mod", "ext4", "xfs", "dm_mod", "md_mod", "veth")
MODULES += ("loop",)
# The real tool takes minutes under emulation. This one keeps the part that matters here.
INITRAMFS_STAND_IN = f"#!/bin/sh\ncp {MDADM_CONF} {INITRAMFS}\n"


def start_system():
    for old in Path("/boot").glob("init*"):
        old.unlink()
    Path("/usr/sbin/update-initramfs").write_text(INITRAMFS_STAND_IN)
    Path("/usr/sbin/update-initramfs").chmod(0o755)
    Path("/etc/fstab").write_text("# the operator's own\ntmpfs /srv/own tmpfs noauto 0 0\n")
    Path("/etc/crypttab").write_text("")
    MDADM_CONF.parent.mkdir(exist_ok=True)
    MDADM_CONF.write_text("MAILADDR root\n")
    if (EXCHANGE / "etc").exists():
        shutil.copytree(EXCHANGE / "etc", "/etc", dirs_exist_ok=True)
    sh("mount", "-t", "tmpfs", "tmpfs", "/mnt")
    Path("/run/lock").mkdir()
    os.chdir("/mnt")
    sh("modprobe", "--all", *MODULES)
    count = int((EXCHANGE / "drives").read_text())
    wait_for(lambda: len(list(Path("/sys/block").glob("[ns]*"))) == count)
    # Rules that only rename network cards or load drivers for the emulated board cost seconds.
    for rules in ("75-net-description", "80-drivers", "80-net-setup-link"):
        Path(f"/usr/lib/udev/rules.d/{rules}.rules").unlink()
    os.spawnl(os.P_WAIT, "/usr/lib/systemd/systemd-udevd", "systemd-udevd", "--daemon")
    sh("udevadm", "trigger", "--action=add", "--subsystem-match=block")
    sh("udevadm", "settle")
    wait_for(lambda: len(drives()) == count)


def run_scenarios(boot):
    wanted, results = json.loads((EXCHANGE / "wanted.json").read_text()), {}
    for scenario in BOOTS[boot]:
        if (name := scenario.__name__) not in wanted:
            continue
        start = time.monotonic()
        try:
            scenario()
            results[name] = "passed"
        except Exception:
            results[name] = traceback.format_exc()
        print(f"{name} ({time.monotonic() - start:.0f} s): {results[name]}")
        (EXCHANGE / f"{boot}.json").write_text(json.dumps(results))


def shut_down():
    for file in filter(os.path.exists, KEPT):
        copy = EXCHANGE / file.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    sh("umount", "--all", "--types", "ext4,xfs", check=False)
    sh("busybox", "poweroff", "-f")


if __name__ == "__main__":
    if os.getpid() != 1 or KERNEL_FLAG not in Path("/proc/cmdline").read_text().split():
        sys.exit("This erases disks, and runs only in the guest: pytest -m guest tests/guest")
    start_system()
    print(f"Started in {time.clock_gettime(time.CLOCK_BOOTTIME):.0f} s")
    run_scenarios(sys.argv[1])
    shut_down()
