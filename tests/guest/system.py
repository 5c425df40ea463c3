"""What scenarios use inside the guest: the `ingest` command, and independent looks at the disks."""

import contextlib
import io
import json
import os
import sys
import time
import traceback
from pathlib import Path
from unittest import mock

import xxhash

from cli.main import main
from storage.commands import run
from storage.prepare.host import NOTES

EXCHANGE = Path("/exchange")
FSTAB, CRYPTTAB = Path("/etc/fstab"), Path("/etc/crypttab")
MDADM_CONF, INITRAMFS = Path("/etc/mdadm/mdadm.conf"), Path("/boot/initrd.img-guest")


def sh(*words, check=True, stdin=""):
    return run(words, check=check, stdin=stdin).stdout.strip()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def ingest(*words, status=0, typed=None):
    """The command's output and errors. It runs in this process: a new one takes many seconds."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    streams = {"stdin": Terminal(typed) if typed else io.StringIO(), "stdout": out, "stderr": err}
    with mock.patch.multiple(sys, argv=["ingest", *map(str, words)], **streams):
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
    assert code == status, f"{words} exited with {code}:\n{out.getvalue()}{err.getvalue()}"
    return out.getvalue(), err.getvalue()


def ingest_json(*words, status=0):
    return json.loads(ingest(*words, "--json", status=status)[0])


def token_for(*layout):
    return ingest_json("storage", "plan", *layout)["token"]


def apply(*layout):
    return states(ingest_json("storage", "apply", *layout, "--token", token_for(*layout)))


def teardown(*layout):
    command = ("storage", "teardown", *layout, "--wipe")
    ingest(*command, "--token", ingest_json(*command, "--dry-run")["token"])


def states(status):
    return {check["name"]: check["state"] for check in status["checks"]}


@contextlib.contextmanager
def settings(text):
    Path("ingest.toml").write_text(text)
    try:
        yield
    finally:
        Path("ingest.toml").unlink()


def in_child(work):
    """Start `work` in a copy of this process, and return its id."""
    if child := os.fork():
        return child
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def finished(child):
    return os.waitpid(child, 0)[1] == 0


def drives():
    rows = sh("lsblk", "--nodeps", "--noheadings", "--output", "SERIAL,PATH").splitlines()
    return dict(row.split() for row in rows if len(row.split()) == 2)


def paths(prefix):
    return [path for serial, path in sorted(drives().items()) if serial.startswith(prefix)]


def checksum(path):
    digest = xxhash.xxh3_128()
    with Path(path).open("rb", buffering=0) as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def overwrite(path, offset, data):
    with Path(path).open("r+b", buffering=0) as file:
        file.seek(offset)
        file.write(data)
        os.fsync(file.fileno())


def signatures(*devices):
    return sh("wipefs", "--noheadings", "--output", "TYPE", *devices).split()


def mounted(folder, column="SOURCE"):
    return sh("findmnt", "--noheadings", "--output", column, "--mountpoint", folder, check=False)


def md_attribute(name, attribute):
    return Path("/sys/block", Path("/dev/md", name).resolve().name, "md", attribute)


def boot_files():
    files = (FSTAB, CRYPTTAB, MDADM_CONF, INITRAMFS)
    return {file: (file.read_text(), file.stat().st_mtime_ns) for file in files if file.exists()}


def remember(name, value):
    (EXCHANGE / f"{name}.memo").write_text(json.dumps(value))


def recall(name):
    return json.loads((EXCHANGE / f"{name}.memo").read_text())


@contextlib.contextmanager
def spare_drives():
    """Blank drives, which are blank again afterwards whatever the scenario did."""
    spares = paths("SPARE")
    try:
        yield spares
    finally:
        sh("udevadm", "settle")
        for drive in spares:
            take_apart(Path("/sys/block", Path(drive).name))
        sh("wipefs", "--all", *spares)
        sh("rm", "--recursive", "--force", NOTES)
        sh("udevadm", "settle")


def take_apart(node):
    for upper in [*node.glob("holders/*"), *(each.parent for each in node.glob("*/partition"))]:
        take_apart(upper.resolve())
    sh("umount", "--all-targets", "--recursive", f"/dev/{node.name}", check=False)
    if (node / "md").exists():
        sh("mdadm", "--stop", f"/dev/{node.name}")
    elif (node / "dm").exists():
        sh("dmsetup", "remove", "--retry", f"/dev/{node.name}")
