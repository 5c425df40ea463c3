"""A log's files in the static layout, in a folder or in numbered zip files."""

import os
import re
import threading
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from ctlog.errors import BadReply, Missing
from ctlog.packing import too_large

_ENTRIES_IN_A_ZIP = 1 << 24
_OPEN_ZIPS = 3  # the directory of each takes 70 MB


def is_archive(path: Path) -> bool:
    path = Path(os.path.expanduser(path))  # noqa: PTH111
    return os.path.isfile(path / "checkpoint") or bool(_zips_at(path))  # noqa: PTH113


def _zips_at(path: Path) -> list[Path]:
    """One zip file stands for its numbered neighbours too."""
    if path.suffix.lower() == ".zip" and os.path.isfile(path):  # noqa: PTH113
        return _zips_at(path.parent) if path.stem.isdecimal() else [path]
    files = path.glob("*") if os.path.isdir(path) else ()  # noqa: PTH112
    return sorted(file for file in files if re.fullmatch(r"(?i)[0-9]+\.zip", file.name))


class Archive:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._zips = [] if (path / "checkpoint").is_file() else _zips_at(path)
        self._opened: dict[Path, ZipFile] = {}  # the last used stands last
        self._lock = threading.Lock()

    @cached_property
    def has_issuers(self) -> bool:
        if not self._zips:
            return any(self._path.glob("issuer/*"))
        names = self._zip(self._zips[0]).namelist()
        return any(name.startswith("issuer/") and name != "issuer/" for name in names)

    def get(self, name: str, limit: int, index: int | None = None) -> bytes:
        """`index` is that of an entry which the file is about."""
        try:
            with self._open(name, index) as file:
                content = file.read(limit + 1)
        except (OSError, EOFError, BadZipFile, zlib.error, RuntimeError, ValueError) as error:
            raise BadReply(f"the archive is damaged ({error})") from None
        if len(content) > limit:
            raise too_large(limit)
        return content

    def _open(self, name: str, index: int | None) -> IO[bytes]:
        if not self._zips and (self._path / name).is_file():
            return (self._path / name).open("rb")
        for archive in map(self._zip, self._likeliest(index)):
            if member := archive.NameToInfo.get(name):
                if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                    raise BadReply("only stored and deflated zip members are read")
                return archive.open(member)
        raise Missing("the archive lacks it")

    def _likeliest(self, index: int | None) -> Iterator[Path]:
        number = None if index is None else f"{index // _ENTRIES_IN_A_ZIP:03}"
        with self._lock:
            opened = list(self._opened)[::-1]
        named = [path for path in self._zips if path.stem == number]
        return iter(dict.fromkeys([*named, *opened, *self._zips]))

    def _zip(self, path: Path) -> ZipFile:
        with self._lock:
            try:
                archive = self._opened.pop(path) if path in self._opened else ZipFile(path)
            except (OSError, BadZipFile, RuntimeError, ValueError) as error:
                raise BadReply(f"{path.name} cannot be opened ({error})") from None
            self._opened[path] = archive
            if len(self._opened) > _OPEN_ZIPS:  # it closes once its last reader is done
                del self._opened[next(iter(self._opened))]
            return archive
