"""Find the disks that a layout names, and learn what is on them and who uses them."""

import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from common.errors import IngestError, Refused, suggestion
from common.text import printable, size_text
from storage.commands import run
from storage.prepare import claims, topology
from storage.prepare.privilege import is_root, read_device, run_as_root
from storage.prepare.topology import Node

AOE_FOLDER = "/dev/etherd/"
_SYSTEM_PATHS = ("/", "/boot", "/boot/efi", "/usr", "/var")


class Signature(BaseModel):
    """A filesystem, partition table or array record. Its text is safe to print."""

    device: str
    type: str
    uuid: str = ""
    label: str = ""

    def __str__(self) -> str:
        return self.type + (f' "{self.label}"' if self.label else "") + f" on {self.device}"


class Device(BaseModel):
    path: str
    size: int
    serial: str = ""
    model: str = ""
    identity: str = ""  # the serial number, with the path wherever that alone is not enough
    image: bool = False
    signatures: list[Signature] = []  # its partitions' first, then its own
    uses: list[str] = []
    lies_under: list[str] = []

    @property
    def over_network(self) -> bool:
        return self.path.startswith(AOE_FOLDER)

    @property
    def own_signatures(self) -> list[Signature]:
        return [signature for signature in self.signatures if signature.device == self.path]

    @property
    def contents(self) -> str:
        return ", ".join(map(str, self.signatures))

    @property
    def obstacles(self) -> list[str]:
        """Why it may not be written to, whatever the flags."""
        return [f"lies under {path}" for path in self.lies_under] + self.uses

    def __str__(self) -> str:
        facts = [size_text(self.size), self.model, self.serial and f"serial {self.serial}"]
        return f"{self.path} ({', '.join(filter(None, facts))})"


def block_devices() -> dict[Node, Device]:
    """Every block device, by its label alone: nothing is opened."""
    columns = "MAJ:MIN,SIZE,SERIAL,MODEL"
    listing = run(["lsblk", "--json", "--list", "--bytes", "--output", columns]).stdout
    rows = json.loads(listing or "{}", strict=False).get("blockdevices", [])
    found = {}
    for row in rows:
        node = Node.numbered(row["maj:min"])
        # udev takes a USB disk's serial from its bridge; sysfs keeps a virtio disk's apart.
        serial, model = (row["serial"] or node.read("serial")).strip(), (row["model"] or "").strip()
        found[node] = Device(
            path=node.path, size=row["size"], serial=printable(serial), model=printable(model)
        )
    serials = [device.serial for device in found.values()]
    for device in found.values():
        # NVMe namespaces and cheap USB bridges share serial numbers.
        unique = device.serial and serials.count(device.serial) == 1
        device.identity = device.serial if unique else f"{device.serial}@{device.path}"
    for node, device in found.items():
        if node.whole_disk in found:
            device.identity = f"{found[node.whole_disk].identity}#{node.read('partition')}"
    return found


def identify(names: Sequence[str]) -> list[Device]:
    """The device for each path, `serial:NUMBER` or `aoe:SHELF.SLOT`."""
    known = block_devices()
    devices = [_identify(name, known) for name in names]
    paths = [device.path for device in devices]
    for path in paths:
        if paths.count(path) > 1:
            raise Refused(f"{path} is named twice. Name each disk once.")
        if (node := Node.at(path)) and node.whole_disk and node.whole_disk.path in paths:
            raise Refused(f"{path} is part of {node.whole_disk.path}. Name only one of them.")
    return devices


def path_of(name: str) -> str:
    if address := re.fullmatch(r"aoe:e?(\d+\.\d+)", name):
        return f"{AOE_FOLDER}e{address[1]}"
    return os.path.realpath(name)


def _identify(name: str, known: dict[Node, Device]) -> Device:
    advice = "`ingest storage list` shows the disks."
    if not name.isprintable():
        raise Refused(f"{printable(name)} is not a device's name. {advice}")
    if name.startswith("serial:"):
        serial = name.removeprefix("serial:")
        matches = [device for device in known.values() if serial and device.serial == serial]
        if len(matches) > 1:
            raise Refused(f"Several disks have the serial number {serial}. Name them by path.")
        if not matches:
            hint = suggestion(serial, (device.serial for device in known.values()))
            raise Refused(f"No disk has the serial number {serial}.{hint} {advice}")
        return matches[0]
    path = path_of(name)
    if (node := Node.at(path)) in known:
        return known[node]
    if path.startswith(AOE_FOLDER):
        raise Refused(f"{name} is not attached. Run `ingest storage attach` to discover it.")
    if os.path.isfile(path) and path.isprintable():  # noqa: PTH113 (Path raises without access)
        return Device(path=path, size=Path(path).stat().st_size, identity=f"@{path}", image=True)
    raise Refused(f"{name} is not a disk. {advice}")


def list_disks(protected: Sequence[Path]) -> list[Device]:
    """Whole disks, each with what would keep it from being used."""
    disks = [
        device
        for node, device in block_devices().items()
        if device.size and not node.whole_disk and not node.members
    ]
    return examine(disks, protected)


def examine(devices: Sequence[Device], protected: Sequence[Path]) -> list[Device]:
    """Add each device's signatures and users. What cannot be found out counts as a use."""
    mounts, swaps, loops = topology.read_mounts(), topology.swap_nodes(), topology.loop_backers()
    places = {path: Path(path) for path in _SYSTEM_PATHS}
    places |= {f"the source {printable(str(path))}": path for path in protected}
    below = {place: topology.nodes_under(path, mounts) for place, path in places.items()}
    # A system folder is worth naming only where it has disks of its own.
    below |= {path: below[path] - below["/"] for path in _SYSTEM_PATHS[1:]}
    parts = {
        device.path: [*node.partitions, node] if (node := Node.at(device.path)) else []
        for device in devices
    }
    claimed = _claims([part.path for each in parts.values() for part in each])
    examined = []
    for device in devices:
        nodes, uses, signatures = parts[device.path], [], []
        for node in nodes:
            subject = "" if node.path == device.path else f"{node.path} is "
            found = [f"mounted at {mount.target}" for mount in mounts if mount.node == node]
            found += [f"held by {holder.path}" for holder in node.holders]
            found += ["in use as swap"] * (node in swaps) + ["read-only"] * node.number("ro")
            found += [f"behind {loops[each]}" for each in loops if each in (node, node.whole_disk)]
            uses += [subject + use for use in found]
        uses = uses or list(dict.fromkeys(use for node in nodes for use in claimed[node.path]))
        try:
            for path in [node.path for node in nodes] or [device.path]:
                signatures += read_signatures(path)
        except IngestError as error:
            uses.append(f"cannot be read ({str(error).rstrip('.')})")
        lies_under = [place for place, held in below.items() if held.intersection(nodes)]
        facts = {"signatures": signatures, "uses": list(map(printable, uses))}
        examined.append(device.model_copy(update={**facts, "lies_under": lies_under}))
    return examined


def read_signatures(path: str) -> list[Signature]:
    # Unlike blkid, wipefs also sees a backup GPT and the members of a stopped array.
    listing = read_device(["wipefs", "--no-act", "--json", "--output", "TYPE,UUID,LABEL"], path)
    rows = json.loads(listing or "{}", strict=False).get("signatures", [])
    distinct = {tuple(row.values()): row for row in rows}.values()
    return [
        Signature(device=path, **{key: printable(text or "") for key, text in row.items()})
        for row in distinct
    ]


def _claims(paths: list[str]) -> dict[str, list[str]]:
    if is_root() or not paths:
        return claims.find_claims(paths)
    try:
        answer = run_as_root([sys.executable, "-I", "-S", claims.__file__, *paths])
    except IngestError:
        return {path: ["cannot be checked without root"] for path in paths}
    found: dict[str, list[str]] = json.loads(answer.stdout)
    return found
