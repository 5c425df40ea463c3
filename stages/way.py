"""The two ways in which a change reaches the tables: by SQL, or by importing files that we build.

Both give the same map. A change takes one way through all its stages.
"""

from datetime import datetime
from typing import Protocol

from db import aside
from db.domains import has_uncoalesced
from db.journal import Journal
from stages import coalesce, load, prune, tree
from stages.coalesce import Leaves
from stages.importing import coalesce as import_coalesce
from stages.importing import load as import_load
from stages.importing import tree as import_tree
from stages.importing import upkeep as import_upkeep
from stages.importing.partitions import Folders
from stages.load import Loaded
from stages.parse import ParsedWave
from stages.stage import Stage


class Way(Protocol):
    def load(self, stage: Stage, parsed: ParsedWave) -> Loaded:
        """Store a wave's certificates, domains and links."""

    def unlink_doomed(self, stage: Stage, cut: datetime) -> None:
        """Delete the links of the certificates that a prune has listed, and mark their domains."""

    def needs_coalescing(self, journal: Journal) -> bool:
        """Whether a change without a wave must be coalesced before its tree is updated."""

    def coalesce(self, stage: Stage, loaded: Loaded | None) -> Leaves:
        """Put aside the new payloads of a wave's domains, if there is a wave, and of dirty ones."""

    def claim_dirty(self, stage: Stage, journal: Journal) -> None:
        """Tell the dirty domains that the tree will take in from any that are marked later."""

    def update_tree(self, stage: Stage, journal: Journal, leaves: Leaves) -> bytes | None:
        """Store the new tree beside the old one. Gives its root, which is not stored yet."""

    def delete_pruned(self, stage: Stage) -> None:
        """After the switch, delete the certificates that a prune has listed."""


class BySql:
    def load(self, stage: Stage, parsed: ParsedWave) -> Loaded:
        return load.load(stage, parsed)

    def unlink_doomed(self, stage: Stage, cut: datetime) -> None:
        prune.unlink_doomed(stage, cut)

    def needs_coalescing(self, journal: Journal) -> bool:
        return bool(journal.state.damage) or has_uncoalesced(journal.db)

    def coalesce(self, stage: Stage, loaded: Loaded | None) -> Leaves:
        return coalesce.coalesce(stage, loaded)

    def claim_dirty(self, stage: Stage, journal: Journal) -> None:
        tree.claim_dirty(stage)

    def update_tree(self, stage: Stage, journal: Journal, leaves: Leaves) -> bytes | None:
        return tree.update_tree(stage, journal, leaves.runs)

    def delete_pruned(self, stage: Stage) -> None:
        prune.delete_listed_certs(stage, "ingest_affected")


class ByImport:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def load(self, stage: Stage, parsed: ParsedWave) -> Loaded:
        return import_load.load(stage, parsed, self._folders)

    def unlink_doomed(self, stage: Stage, cut: datetime) -> None:
        import_upkeep.unlink_doomed(stage, cut, self._folders)

    def needs_coalescing(self, journal: Journal) -> bool:
        return has_uncoalesced(journal.db) or aside.holds_payloads(journal.db)

    def coalesce(self, stage: Stage, loaded: Loaded | None) -> Leaves:
        if loaded:
            return import_coalesce.coalesce(stage, loaded, self._folders)
        return import_upkeep.coalesce(stage, self._folders)

    def claim_dirty(self, stage: Stage, journal: Journal) -> None:
        import_tree.claim_dirty(stage, journal)

    def update_tree(self, stage: Stage, journal: Journal, leaves: Leaves) -> bytes | None:
        return import_tree.update_tree(stage, journal, leaves, self._folders)

    def delete_pruned(self, stage: Stage) -> None:
        import_upkeep.delete_pruned(stage, self._folders)


BY_SQL = BySql()
