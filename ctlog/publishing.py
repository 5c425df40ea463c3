"""Writing a bundle, so that it appears whole and only once it is proved.

A last bundle that is not full grows: the new file begins with the old one's bytes, and takes its
place under a new name. The map knows those bytes, and reads only what follows. Growing copies the
file, so a bundle that is far larger than its addition is left as it is.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from xxhash import xxh3_128

from common.files import sync
from ctlog.errors import LogError
from ctlog.store import Store
from ctmap.bundles import BUNDLE_FOLDER, Bundle, bundle_named
from ctmap.logs import bundle_folders

BUNDLE_ENTRIES = 102_400  # 400 tiles
_ALWAYS_GROWS, _COPIED_FOR_AN_ENTRY = 4096, 32  # entries


class Publisher:
    """Its store is locked, and has a head."""

    def __init__(self, store: Store, need_room: Callable[[Path], None]) -> None:
        assert store.state
        self._need_room = need_room
        self._store, self._state, self._folder = store, store.state, store.server_folder
        self._bundled = next(iter(bundle_folders(self._folder)), BUNDLE_FOLDER)
        self._draft = self._folder / self._bundled / ".fetching.part"
        self._draft.parent.mkdir(exist_ok=True)
        self._file: IO[bytes] | None = None
        self._finish()

    def begin(self, first: int, expected: int = 0) -> None:
        """Start a bundle, and drop any that was begun. With no `expected` entries, none grows."""
        self.discard()
        self._need_room(self._draft.parent)
        self._file, self._checksum = self._draft.open("xb"), xxh3_128()
        self._first, self._replaces, self._copied = first, None, 0
        before = self._bundle_before(first) if expected else None
        if before and before.entries < max(_ALWAYS_GROWS, _COPIED_FOR_AN_ENTRY * expected):
            with suppress(FileNotFoundError), (self._folder / before.name).open("rb") as old:
                while block := old.read(1 << 20):
                    self.write(block)
            if self._checksum.hexdigest() == self._state.bundles[before.name][1]:
                self._first, self._replaces = before.first, before.name
                self._copied = self._file.tell()
            else:  # somebody moved or changed it
                self.begin(first)

    def write(self, packed: bytes) -> None:
        assert self._file
        self._file.write(packed)
        self._checksum.update(packed)

    def publish(self, last: int) -> tuple[str, str | None, int]:
        """Gives the bundle's name, that of the one which it replaces, and its new bytes."""
        assert self._file
        name, size = self._free_name(last), self._file.tell()
        self._file.close()
        sync(self._draft)
        sync(self._draft.parent)
        # From here on, the next fetch finishes what a crash leaves.
        self._state.publishing = name, size, self._checksum.hexdigest(), self._replaces
        self._store.save()
        self._finish()
        return name, self._replaces, size - self._copied

    def discard(self) -> None:
        if self._file:
            with suppress(OSError):  # a full disk has been reported
                self._file.close()
        if not self._state.publishing:
            self._draft.unlink(missing_ok=True)

    def _finish(self) -> None:
        if self._state.publishing:
            name, size, checksum, replaces = self._state.publishing
            path = self._folder / name
            if self._draft.exists() and not os.path.lexists(path):
                self._draft.rename(path)
            if path.exists() and path.stat().st_size == size:
                sync(path.parent)
                self._state.bundles[name] = size, checksum
                if replaces:
                    (self._folder / replaces).unlink(missing_ok=True)
                    self._state.bundles.pop(replaces, None)
                    sync(path.parent)
            self._state.publishing = None
            self._store.save()
        self.discard()

    def _bundle_before(self, index: int) -> Bundle | None:
        end = f"-{index - 1}."
        latest = next((name for name in reversed(self._state.bundles) if end in name), "")
        return bundle_named(latest, 0, 0) if index % BUNDLE_ENTRIES else None

    def _free_name(self, last: int) -> str:
        """No file is ever overwritten, not even an unreadable one."""
        names = [f"{self._bundled}/{self._first}-{last}{end}" for end in (".gz", ".csv.gz")]
        for name in names:
            if not os.path.lexists(self._folder / name):
                return name
        raise LogError(f"{self._folder / names[0]} lacks its rows, and is in the way. Delete it.")
