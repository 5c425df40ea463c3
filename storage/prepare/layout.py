"""What the user asks for: the `[storage]` table, validated."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from common.errors import Refused, suggestion
from common.text import printable

KIB, MIB = 2**10, 2**20

Array = Literal["raid0", "raid1", "raid5", "lvm", "none"]
Parity = Literal[
    # In the order of the kernel's layout numbers.
    "left-asymmetric",
    "right-asymmetric",
    "left-symmetric",
    "right-symmetric",
    "parity-first",
    "parity-last",
]
STRIPED = ("raid0", "raid5", "lvm")
FAST_OPTIONS = ("data=writeback", "barrier=0")
_FEWEST_DISKS = {"raid0": 2, "raid1": 2, "raid5": 3, "lvm": 2, "none": 1}

# Nothing may be mounted at or below these.
_SYSTEM_TREES = "bin boot dev efi etc lib lib32 lib64 libx32 proc run sbin snap sys usr"
# These may hold a mount point, but not be one.
_SYSTEM_FOLDERS = (
    "home media mnt opt root srv tmp var var/cache var/lib var/lib/apt var/lib/dpkg var/lib/rpm "
    "var/lib/systemd var/lock var/log var/mail var/run var/spool var/tmp"
)


def _chunk_bytes(value: object) -> int:
    found = re.fullmatch(r"(\d{1,9})\s*(?:([km])(?:i?b)?)?", str(value).strip().lower())
    # A bare number is KiB, as for mdadm and lvcreate.
    size = int(found[1]) * (MIB if found[2] == "m" else KIB) if found else 0
    if size.bit_count() != 1 or not 4 * KIB <= size <= 4 * MIB:
        raise ValueError(f"{value!r} is not a power of two from 4KiB to 4MiB, such as 64KiB")
    return size


def _plain_path(path: Path) -> Path:
    if not path.is_absolute():
        raise ValueError(f"{path} must be an absolute path")
    real = Path(os.path.realpath(path))
    # These paths go into fstab and crypttab, whose fields end at a space.
    if not re.fullmatch(r"[\w./+@:=-]+", str(real)):
        raise ValueError(f"{real} may hold only letters, digits and . _ - + @ : =")
    return real


def _mount_point(path: Path) -> Path:
    real = _plain_path(path)
    inside = real.relative_to("/")
    if (
        not inside.parts
        or inside.parts[0] in _SYSTEM_TREES.split()
        or str(inside) in _SYSTEM_FOLDERS.split()
    ):
        raise ValueError(f"{real} is a system folder. Choose one of its own, such as /mnt/data")
    return real


def _text_like(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} must be {rule}")
        return text

    return AfterValidator(check)


# 12 characters is the longest XFS label. Device-mapper would double a hyphen.
_Name = Annotated[str, _text_like(r"[a-z][a-z0-9_]{0,11}", "up to 12 of a-z, 0-9 and _")]
_Owner = Annotated[str, _text_like(r"\w[\w.-]*", "a user's name or number")]
_MountOption = Annotated[str, _text_like(r"\w[\w.=:-]*", "one mount option, such as discard")]


class Layout(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    devices: list[str] = Field(min_length=1)
    mount: Annotated[Path, AfterValidator(_mount_point)]
    name: _Name = "ctdata"
    array: Array = "raid0"
    chunk: Annotated[int, BeforeValidator(_chunk_bytes)] = 64 * KIB
    parity: Parity = "left-symmetric"
    assume_clean: bool = False
    encryption: Literal["none", "luks2"] = "none"
    key_file: Annotated[Path, AfterValidator(_plain_path)] | None = None
    key_derivation: Literal["default", "quick"] = "default"
    filesystem: Literal["ext4", "xfs"] = "ext4"
    profile: Literal["safe", "fast"] = "safe"
    mount_options: list[_MountOption] = []
    owner: _Owner | None = None
    persist: bool = True

    @model_validator(mode="after")
    def _layers_fit(self) -> Self:
        given, count = self.model_fields_set, len(self.devices)
        if count < (fewest := _FEWEST_DISKS[self.array]):
            raise ValueError(f"array {self.array} needs at least {fewest} devices, not {count}")
        if self.array == "none" and count > 1:
            raise ValueError(f"array none takes one device, not {count}")
        if "chunk" in given and self.array not in STRIPED:
            raise ValueError(f"array {self.array} has no stripes: leave chunk out")
        if "parity" in given and self.array != "raid5":
            raise ValueError(f"array {self.array} has no parity: leave parity out")
        if self.assume_clean and not self.redundant:
            raise ValueError(f"array {self.array} has no first sync: leave assume_clean out")
        if self.encrypted != bool(self.key_file):
            raise ValueError("encryption luks2 and key_file go together: set both or neither")
        if self.key_file and self.key_file.is_relative_to(self.mount):
            raise ValueError(f"key_file would be locked inside {self.mount}: put it elsewhere")
        if self.profile == "fast" and self.filesystem != "ext4":
            raise ValueError("profile fast is for ext4 only: leave profile out")
        return self

    @property
    def encrypted(self) -> bool:
        return self.encryption != "none"

    @property
    def redundant(self) -> bool:
        return self.array in ("raid1", "raid5")

    @property
    def uses_md(self) -> bool:
        return self.array.startswith("raid")

    @property
    def options(self) -> list[str]:
        """Everything that the filesystem is mounted with."""
        return ["noatime", *(FAST_OPTIONS if self.profile == "fast" else ()), *self.mount_options]

    @property
    def summary(self) -> str:
        """The layers in a few words: raid0 64KiB, luks2, ext4."""
        array = array_text(self.array, self.chunk, self.parity)
        layers = [array, self.encryption, self.filesystem]
        return ", ".join(layer for layer in layers if layer != "none")


def array_text(array: str, chunk: int, parity: str) -> str:
    chunk_text = f" {chunk // KIB}KiB" if array in STRIPED else ""
    return array + chunk_text + (f" {parity}" if array == "raid5" else "")


def parse_layout(table: Mapping[str, Any]) -> Layout:
    values = {name.replace("-", "_"): value for name, value in table.items()}
    for name, value in values.items():
        if isinstance(value, str) and _choices(name):
            values[name] = value.strip().lower()
    if isinstance(values.get("devices"), list) and len(values["devices"]) == 1:
        values.setdefault("array", "none")
    try:
        return Layout(**values)
    except ValidationError as error:
        raise Refused("\n".join(printable(_explain(each)) for each in error.errors())) from None


def _choices(name: str) -> list[str]:
    field = Layout.model_fields.get(name)
    return [word for word in get_args(field and field.annotation) if isinstance(word, str)]


def _explain(problem: Mapping[str, Any]) -> str:
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"[storage]: {message}."
    name = str(problem["loc"][0])
    match problem["type"]:
        case "extra_forbidden":
            hint = suggestion(name.lower(), Layout.model_fields)
            known = f" It has: {', '.join(Layout.model_fields)}."
            return f"[storage] has no setting {name}.{hint or known}"
        case "missing":
            flag = "DEVICE..." if name == "devices" else f"--{name}"
            return f"storage.{name} is not set. Set it under [storage], or give {flag}."
        case "literal_error":
            word, choices = str(problem["input"]), _choices(name)
            hint = suggestion(word, choices)
            return f"storage.{name}: {word!r} is not one of {', '.join(choices)}.{hint}"
    return f"storage.{name}: {message}."
