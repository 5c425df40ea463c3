"""Read every copy again against its checksum, and replace the damaged ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from common.files import drop_from_cache
from ctmap.bundle_file import checksum_of
from ctmap.logs import read_log
from storage.copying import manifest
from storage.copying.copier import copy_bundles
from storage.copying.folder import locked, require_store, store_errors
from storage.source import list_logs


@dataclass(frozen=True)
class DamagedCopy:
    folder: str  # the log's folder
    name: str  # the bundle's name in it
    reason: str

    @property
    def path(self) -> str:
        """Inside the store."""
        return f"{self.folder}/{self.name}"


def check_copies(store: Path) -> list[DamagedCopy]:
    """Changes nothing, and may run beside a copy or a deletion."""
    require_store(store)
    with store_errors(store):
        manifests = sorted(store.glob(f"*/{manifest.MANIFEST_NAME}"))
        return [damaged for file in manifests for damaged in _check_log(file.parent)]


def recopy(source: str, store: Path, damaged: Sequence[DamagedCopy]) -> dict[str, str]:
    """Copy these again. One that cannot be stays as it is, and is returned: its path, and why."""
    problems: dict[str, str] = {}
    folders = sorted({copy.folder for copy in damaged})
    logs = {log.folder: log for log in list_logs(source, loose=True, needed=folders)}
    for folder in folders:
        names = {copy.name for copy in damaged if copy.folder == folder}
        failed = dict.fromkeys(sorted(names), "the source no longer has it")
        if log := logs.get(folder):
            bundles = [bundle for bundle in log.bundles if failed.pop(bundle.name, None)]
            failed |= copy_bundles(log, bundles, store, force=True).failed
        problems |= {f"{folder}/{name}": reason for name, reason in failed.items()}
    return problems


def _check_log(folder: Path) -> Iterator[DamagedCopy]:
    with locked(folder):
        listed = manifest.read(folder)
        present = read_log(folder, loose=True).bundles if listed.damaged else ()
    for bundle in present:
        if bundle.name not in listed.entries:
            yield DamagedCopy(folder.name, bundle.name, "its line in the manifest is damaged")
    for name, entry in listed.entries.items():
        if not _damage(folder, entry):
            continue
        # It may have been deleted or replaced under us: look again while nobody can do that.
        with locked(folder):
            current = manifest.read(folder).entries.get(name)
            reason = current and _damage(folder, current)
        if reason:
            yield DamagedCopy(folder.name, name, reason)


def _damage(folder: Path, entry: manifest.ManifestLine) -> str | None:
    file = folder / entry.name
    try:
        if (size := file.stat().st_size) != entry.size:
            return f"it has {size:,} bytes, and had {entry.size:,}"
        drop_from_cache(file)  # the disk is on trial, not the page cache
        digest = checksum_of(file)
        drop_from_cache(file)
    except FileNotFoundError:
        return "it is missing"
    except OSError as error:
        return f"it cannot be read: {error.strerror}"
    return None if digest == entry.xxh3_128 else "its checksum has changed"
