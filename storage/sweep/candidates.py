"""Every layout that the user's choices combine into."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common.errors import Refused
from storage.prepare.layout import STRIPED, Layout, parse_layout

NAME = "ctbench"
MOUNT = Path("/mnt/ct-ingest-bench")
# In memory, so that not even a killed sweep leaves a key past the next boot.
KEY_FILE = Path("/run/ct-ingest-bench.key")


def candidates(
    devices: Sequence[str],
    *,
    arrays: Sequence[str] = (),
    chunks: Sequence[str] = (),
    parities: Sequence[str] = (),
    encryptions: Sequence[str] = (),
    filesystems: Sequence[str] = (),
) -> list[Layout]:
    """Each choice may be a list with commas. A chunk or parity counts only where it applies."""
    array_words = _words(arrays) or (["raid0", "lvm"] if len(devices) > 1 else ["none"])
    combinations = itertools.product(
        array_words,
        _words(chunks) or ["64KiB", "512KiB"],
        _words(parities) or ["left-symmetric"],
        _words(encryptions) or ["none"],
        _words(filesystems) or ["ext4", "xfs"],
    )
    layouts = [_layout(devices, *combination) for combination in combinations]
    if parities and "raid5" not in array_words:
        raise Refused("--parity is for RAID5. Add --array raid5, or leave it out.")
    if chunks and not set(STRIPED).intersection(array_words):
        raise Refused(f"--chunk is for {', '.join(STRIPED)}. Add one to --array, or leave it out.")
    return list({layout.summary: layout for layout in layouts}.values())


def _words(choices: Sequence[str]) -> list[str]:
    return [word for each in choices for part in each.lower().split(",") if (word := part.strip())]


def _layout(
    devices: Sequence[str], array: str, chunk: str, parity: str, encryption: str, filesystem: str
) -> Layout:
    table: dict[str, Any] = {"devices": list(devices), "mount": MOUNT, "name": NAME}
    table |= {"array": array, "encryption": encryption, "filesystem": filesystem, "persist": False}
    if array in STRIPED:
        table["chunk"] = chunk
    if array == "raid5":
        table["parity"] = parity
    if encryption == "luks2":
        table |= {"key_file": KEY_FILE, "key_derivation": "quick"}
    # Neither md's first sync nor ext4's lazy zeroing may compete with the measurement.
    table["assume_clean"] = array in ("raid1", "raid5")
    table["mount_options"] = ["noinit_itable"] if filesystem == "ext4" else []
    return parse_layout(table)
