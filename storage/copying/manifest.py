"""A log's manifest: one JSON line for each copy, of which the last for a name counts.

Lines are appended, so that a log of 15,000 bundles is not rewritten for each of them.
Writers hold the folder's lock.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ValidationError

from common.errors import Refused
from common.text import printable
from ctmap.bundles import bundle_named, storable_time

MANIFEST_NAME = ".manifest.jsonl"
MANIFEST_VERSION = 1


class _Versioned(BaseModel, frozen=True):
    version: int = MANIFEST_VERSION


class ManifestLine(_Versioned, frozen=True):
    name: str
    size: int
    mtime_ns: Annotated[int, AfterValidator(storable_time)]  # of the source, when it was listed
    xxh3_128: str


@dataclass
class Manifest:
    entries: dict[str, ManifestLine] = field(default_factory=dict)
    damaged: bool = False  # a whole line could not be read


def read(folder: Path) -> Manifest:
    file, manifest = folder / MANIFEST_NAME, Manifest()
    try:
        *lines, _cut_short = file.read_bytes().split(b"\n")
    except (FileNotFoundError, NotADirectoryError):
        return manifest
    for line in lines:
        try:
            if (version := _Versioned.model_validate_json(line).version) > MANIFEST_VERSION:
                raise Refused(
                    f"{printable(str(file))} has version {version}, and this ct-ingest reads "
                    f"version {MANIFEST_VERSION}. Upgrade ct-ingest, or use another --store."
                )
            entry = ManifestLine.model_validate_json(line)
        except ValidationError:
            manifest.damaged = True
            continue
        if bundle_named(entry.name, 0, 0):  # no other name may lead us out of the folder
            manifest.entries[entry.name] = entry
        else:
            manifest.damaged = True
    return manifest


def append(folder: Path, entries: Iterable[ManifestLine]) -> None:
    with (folder / MANIFEST_NAME).open("a+b") as file:
        size = file.tell()
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # a writer died in mid-line
            file.truncate(os.pread(file.fileno(), size, 0).rfind(b"\n") + 1)
        file.writelines(map(_line, entries))


def rewrite(folder: Path, entries: Iterable[ManifestLine], staging: Path) -> None:
    with (staging / MANIFEST_NAME).open("wb") as file:
        file.writelines(map(_line, entries))
        file.flush()
        os.fsync(file.fileno())
    (staging / MANIFEST_NAME).replace(folder / MANIFEST_NAME)


def _line(entry: ManifestLine) -> bytes:
    return entry.model_dump_json().encode() + b"\n"
