"""The tree's input: runs of domains, each with its value."""

from pathlib import Path

from ctmap.ids import ID, Ids, Records, id_array
from ctmap.sorted_runs import RunWriter, SortedRun, make_records, record_type
from db.connection import Database
from db.domains import domain_pages, latest_payloads
from stages.job import advance
from stages.parts import Part
from stages.stage import Stage

# Keyed by domain_id. The value NO_ID takes the domain out of the tree.
LEAF = record_type(("value", ID))


def leaf_records(domains: Ids, values: Ids) -> Records:
    return make_records(LEAF, key=domains, value=values)


def stored_leaves(stage: Stage, table: str) -> list[SortedRun]:
    """The present values of the domains in `dirty`, or of all those in `domain_payloads`."""
    found = stage.each_stored_part(_read, table, table, stage.scratch)
    return [run for runs in found for run in runs]


def _read(db: Database, part: Part, table: str, scratch: Path) -> list[SortedRun]:
    leaves = RunWriter(scratch / f"{table}{part}")
    for page in domain_pages(db, table, part.keys):
        payloads = latest_payloads(db, id_array(page))
        leaves.add(leaf_records(payloads.domains, payloads.hashes()[2]))
        advance(0)
    return leaves.finish()
