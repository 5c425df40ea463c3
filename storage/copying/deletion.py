"""Delete copies that are no longer needed."""

from collections.abc import Sequence
from pathlib import Path

from ctmap.bundles import Bundle
from ctmap.logs import Log
from storage.copying import manifest
from storage.copying.folder import locked, looks_copied, staging_in, store_errors, sync_names
from storage.copying.overlap import folder_in_store, refuse_remote_view


def delete_copies(log: Log, bundles: Sequence[Bundle], store: Path) -> None:
    """Delete these bundles' copies. A file that is no copy of ours or of the bundle stays."""
    folder = folder_in_store(log, bundles, store)
    if not bundles or not folder.is_dir():
        return
    with store_errors(folder), staging_in(folder) as staging:
        refuse_remote_view(log, staging)
        with locked(folder):
            entries = manifest.read(folder).entries
            copies = [b for b in bundles if entries.pop(b.name, None) or looks_copied(folder, b)]
            # The manifest first: after a kill, a scrub must not take a deleted copy for a lost one.
            manifest.rewrite(folder, entries.values(), staging)
            for bundle in copies:
                (folder / bundle.name).unlink(missing_ok=True)
        sync_names(folder)
