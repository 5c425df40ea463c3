"""Other ways to a layout: over AoE, in pieces, by script, by sudo, in a sweep, without udev."""

import contextlib
import os
import signal
from pathlib import Path

from storage.commands import run
from storage.prepare.ensure import ensure_layout
from tests.guest.system import (
    FSTAB,
    apply,
    boot_files,
    finished,
    in_child,
    ingest,
    ingest_json,
    mounted,
    paths,
    sh,
    signatures,
    spare_drives,
    states,
    teardown,
    token_for,
    wait_for,
)

NOBODY = 65534
LUKS = {"encryption": "luks2", "key-file": "/run/spare.key", "key-derivation": "quick"}


def flags(table):
    return [f"--{name}={value}" for name, value in table.items()]


def an_aoe_disk_is_exported_attached_and_used():
    sh("ip", "link", "add", "server", "type", "veth", "peer", "name", "client")
    for end in ("server", "client"):
        sh("ip", "link", "set", end, "up", "mtu", "9000")
    layout = ("aoe:1.2", "--mount", "/mnt/remote", "--name", "remote")
    with spare_drives() as (disk, *_):
        export = ("storage", "export", disk, "--interface", "server", "--address", "1.2")
        server = in_child(lambda: ingest(*export))
        try:
            wait_for(lambda: Path(f"/proc/{server}/comm").read_text() == "vblade\n")
            listing, warning = ingest("storage", "attach", "--interface", "client")
            assert "/dev/etherd/e1.2" in listing and "no authentication" in warning
            assert set(apply(*layout).values()) == {"ok"}
            assert "_netdev" in FSTAB.read_text()
            Path("/mnt/remote/file").write_text("sent over the wire")
            sh("sync", "--file-system", "/mnt/remote")
            assert b"sent over the wire" in Path(disk).read_bytes()
            teardown(*layout)
            assert signatures(disk) == []
        finally:
            sh("umount", "/mnt/remote", check=False)
            sh("modprobe", "--remove", "aoe", check=False)
            os.kill(server, signal.SIGTERM)
            os.waitpid(server, 0)


def apply_in_pieces(table, stops, persist=True):
    """Interrupt it before each of these steps, and go on as a run would, with the same token."""
    table = {"devices": paths("SPARE"), **table}
    layout = (*table["devices"], *flags({k: v for k, v in table.items() if k != "devices"}))
    layout, table["persist"] = (*layout, "--persist" if persist else "--no-persist"), persist
    token, done = token_for(*layout), []

    def say(title):
        if stops and title.startswith(stops[0]):
            stops.pop(0)
            raise KeyboardInterrupt
        done.append(title)

    for _ in range(len(stops) + 1):
        with contextlib.suppress(KeyboardInterrupt):
            ensure_layout(table, token=token, protected=[], say=say)
    assert not stops
    assert set(states(ingest_json("storage", "status", *layout)).values()) == {"ok"}
    made = [title for title in done if title.startswith(("Create", "Encrypt", "Make"))]
    assert len(made) == len(set(made)), done
    teardown(*layout)
    assert signatures(*table["devices"]) == []


def an_interrupted_apply_goes_on():
    stops = ["Create the raid0", "Clear whatever", "Unlock", "Make the", "Edit /etc/fstab"]
    with spare_drives():
        apply_in_pieces({"mount": "/mnt/pieces", "name": "pieces", **LUKS}, stops)


def an_old_token_never_formats_again():
    with spare_drives() as disks:
        for devices, top in ((disks, "/dev/md/again"), (disks[:1], disks[0])):
            layout = (*devices, "--mount", "/mnt/again", "--name", "again", "--no-persist")
            for wipe in ((), ("--wipe",)):
                token = token_for(*layout, *wipe)
                ingest("storage", "apply", *layout, *wipe, "--token", token)
                sh("umount", "/mnt/again")
                sh("wipefs", "--all", top)
                _, said = ingest("storage", "apply", *layout, *wipe, "--token", token, status=2)
                assert "damaged filesystem" in said and signatures(top) == []
            apply(*layout, "--wipe")
            teardown(*layout)
        table = {"mount": "/mnt/again", "name": "again"}
        apply_in_pieces(table, ["Make the", "Note that the layout has"], persist=False)


def the_script_builds_the_layout():
    with spare_drives() as disks:
        layout = (*disks, "--mount", "/mnt/script", "--name", "script", "--profile", "fast")
        script = Path("/run/plan.sh")
        script.write_text(ingest("storage", "plan", *layout, "--script")[0])
        sh("sh", script)
        found = states(ingest_json("storage", "status", *layout))
        assert found.pop("options") == "warning" and set(found.values()) == {"ok"}
        assert {"nobarrier", "data=writeback"} < set(mounted("/mnt/script", "OPTIONS").split(","))
        again = run(["sh", script], check=False)
        assert again.returncode == 2 and "A disk has changed" in again.stderr
        teardown(*layout)


def an_ordinary_user_works_through_sudo():
    # The packages were unpacked by whoever runs the tests, who may also hide the checkout.
    sh("chown", "-R", "0:0", "/usr/bin/sudo", "/usr/libexec/sudo", "/etc/sudo.conf")
    sh("chmod", "4755", "/usr/bin/sudo")
    for file in (__file__, os.__file__, os.environ["PYTHONPYCACHEPREFIX"]):
        sh("chmod", "o+rx", *Path(file).resolve().parents)
    Path("/etc/sudoers").unlink()
    Path("/etc/sudoers").write_text("Defaults !fqdn\nnobody ALL=(ALL) NOPASSWD: ALL\n")
    Path("/etc/sudoers").chmod(0o440)
    Path("/etc/pam.d/sudo").write_text(
        "".join(f"{part} required pam_permit.so\n" for part in ("auth", "account", "session"))
    )
    with spare_drives() as (disk, *_):
        layout = (disk, "--mount", "/mnt/mine", "--name", "mine", "--no-persist")

        def as_nobody():
            os.setgroups([])
            os.setgid(NOBODY)
            os.setuid(NOBODY)
            apply(*layout)
            Path("/mnt/mine/file").touch()
            assert Path("/mnt/mine").stat().st_uid == NOBODY
            teardown(*layout)

        assert finished(in_child(as_nobody))


def a_sweep_ranks_two_layouts():
    with spare_drives() as disks:
        sweep = ("bench", "storage", *disks, "--array", "raid0,lvm", "--chunk", "64KiB")
        sweep += ("--filesystem", "ext4", "--size", "4MiB", "--seconds", "0.05", "--files", "50")
        sweep += ("--method", "builtin", "--markdown", "/run/sweep.md")
        before = boot_files()
        result = ingest_json(*sweep, "--token", ingest_json(*sweep, "--dry-run")["token"])
        best, other = result["trials"]
        assert {best["layout"], other["layout"]} == {"raid0 64KiB, ext4", "lvm 64KiB, ext4"}
        assert 100 >= best["score"] >= other["score"] > 0
        assert f"| {best['layout']} |" in Path("/run/sweep.md").read_text()
        assert (signatures(*disks), boot_files()) == ([], before)


def lvm_and_luks_work_without_udev():
    sh("udevadm", "control", "--exit")
    Path("/run/udev/control").unlink(missing_ok=True)
    stops = ["Create the volume group", "Create the striped volume"]
    apply_in_pieces({"mount": "/mnt/bare", "array": "lvm", **LUKS}, stops)
