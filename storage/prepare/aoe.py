"""Disks on ATA over Ethernet: attach those that others export, or export one."""

import re
import socket
import time
from collections.abc import Sequence
from pathlib import Path

from common.errors import Refused, suggestion
from common.text import printable
from storage.commands import installed
from storage.prepare.devices import AOE_FOLDER, Device, block_devices, examine, identify, path_of
from storage.prepare.guards import unusable
from storage.prepare.privilege import as_root, run_as_root
from storage.prepare.recipes import PACKAGES

_LAST_SHELF, _LAST_SLOT = 65534, 254


def _require(*programs: str) -> None:
    if missing := [PACKAGES[program] for program in programs if not installed(program)]:
        raise Refused(f"Install these packages first: {' '.join(missing)}.")


def _check_interface(name: str) -> None:
    known = [interface for _, interface in socket.if_nameindex()]
    if name not in known:
        hint = suggestion(name, known) or f" It has: {', '.join(known)}."
        raise Refused(f"This machine has no network interface {printable(name)}.{hint}")


def attach(
    interfaces: Sequence[str] = (), *, wanted: Sequence[str] = (), seconds: float = 3
) -> list[Device]:
    """Ask the network for disks, and wait for answers or until the wanted paths are there."""
    _require("modprobe", "aoe-discover")
    for interface in interfaces:
        _check_interface(interface)
    run_as_root(["modprobe", "aoe"])
    if interfaces:
        run_as_root(["aoe-interfaces", *interfaces])
    run_as_root(["aoe-discover"])
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not (wanted and all(Path(p).exists() for p in wanted)):
        time.sleep(0.1)
    return [device for device in block_devices().values() if device.over_network]


def attach_missing(names: Sequence[str]) -> None:
    paths = [path_of(name) for name in names if name.isprintable()]
    if missing := [p for p in paths if p.startswith(AOE_FOLDER) and not Path(p).exists()]:
        attach(wanted=missing, seconds=10)


def export_command(
    name: str,
    protected: Sequence[Path],
    *,
    address: str,
    interface: str,
    clients: Sequence[str],
    read_only: bool,
    allow_data: bool,
) -> tuple[Device, list[str]]:
    """The disk, once it is known to be free, and the vblade command that serves it."""
    found = re.fullmatch(r"e?(\d{1,5})\.(\d{1,3})", address)
    if not found or int(found[1]) > _LAST_SHELF or int(found[2]) > _LAST_SLOT:
        raise Refused(f"--address takes SHELF.SLOT, from 0.0 to {_LAST_SHELF}.{_LAST_SLOT}.")
    for client in clients:
        if not re.fullmatch(r"([0-9a-fA-F]{2}:){5}[0-9a-fA-F]{2}", client):
            raise Refused(f"--client {printable(client)} is not like 02:00:00:00:00:01.")
    _check_interface(interface)
    (disk,) = examine(identify([name]), protected)
    if refusal := next(unusable(disk), None):
        raise Refused(refusal)
    if disk.signatures and not (read_only or allow_data):
        raise Refused(
            f"{disk} holds {disk.contents}, which any client could overwrite. "
            "Add --read-only, or --allow-data."
        )
    _require("vblade")
    # Synchronous, so that a write which the client saw finish is on the disk.
    options = ["-r"] if read_only else ["-s"]
    options += ["-m", ",".join(clients)] if clients else []
    return disk, as_root(["vblade", *options, found[1], found[2], interface, disk.path])
