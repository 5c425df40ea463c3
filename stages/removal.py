"""Removal: a log leaves the map, which keeps only what the other logs' bundles hold.

The map does not know where a certificate came from, so those bundles are read again. This
settles the certificates and the ledger. A repair then derives all else from them. Proofs of the
old root name the certificates that go, so those are only listed, and deleted after the switch.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from common.errors import Refused
from common.text import count_text
from ctmap.ids import SHARDS, Ids, among, first_of_each, id_array, id_list
from ctmap.logs import Log, log_in, log_key, short_name
from ctmap.parse import CERTIFICATE, LINK
from ctmap.sorted_runs import SortedRun, delete_runs
from db import census, descent, ledger, removal, verify_queries
from db.certs import parent_or_none
from db.connection import Database
from db.intents import Removal
from db.journal import Journal
from db.keys import count_rows, empty
from db.setup import estimated_rows
from stages.job import advance
from stages.parts import Part
from stages.prune import unlink_doomed
from stages.stage import Stage
from stages.verify.full_check import Checked, has_other_writer
from stages.verify.reading import Reread, read_logs
from stages.verify.rows import check_rows

_ACCEPT = "--accept-loss drops those too"


def lacking_bundles(count: int, examples: Sequence[str]) -> Refused:
    return Refused(
        f"The map is rebuilt from the other logs' bundles, and {count:,} of them cannot be used: "
        f"{'; '.join(examples)}. Name their place with --source, --store or the server folders. "
        f"`ingest run` takes in one that has changed. {_ACCEPT}. Nothing was changed."
    )


def prepare(
    stage: Stage, journal: Journal, log: str, places: Sequence[Log], accept_loss: bool
) -> tuple[Removal, Reread]:
    """Read the other logs, and refuse to lose more than this one. Changes nothing."""
    read = _read_others(stage, journal, log, places)
    if read.unchecked and not accept_loss:
        raise lacking_bundles(len(read.unchecked), read.problems.examples["unchecked_bundle"])
    foreign = _foreign_certificates(stage, journal, log, places, read)
    if foreign and not accept_loss:
        raise Refused(f"{foreign} {_ACCEPT}. Nothing was changed.")
    folders = [each.location for each in places if each.key != log]
    lost = len(read.unchecked)
    return Removal(log=log, folders=folders, lost_bundles=lost, drops_foreign=bool(foreign)), read


def withdraw(stage: Stage, journal: Journal, plan: Removal, read: Reread | None) -> None:
    """It can be repeated until its last commit, which takes the log out of the ledger."""
    db = stage.db
    if plan.log not in ledger.known_logs(db):
        return
    if not read:
        read = _read_others(stage, journal, plan.log, list(_logs_at(plan.folders)))
    if len(read.unchecked) > plan.lost_bundles:
        stage.note(
            f"{short_name(plan.log)} is not removed: the other logs' bundles have gone or changed "
            "since its removal began. The map is repaired, and may lack some of that log. Run "
            "`ingest remove` again, or `ingest run` to have the log back."
        )
        removal.distrust(db, plan.log)
        db.commit()
        return
    _keep_only(stage, read)
    removal.forget_log(db, plan.log)
    removal.forget_bundles(db, read.unchecked)
    if plan.drops_foreign:
        removal.forget_fetches_of_map_server(db, ledger.logs_in_ledger(db))
    waiting = [each for each in journal.state.requests if plan.log not in map(log_key, each.logs)]
    journal.set_open_requests(waiting)
    db.make_durable()
    delete_runs([*read.certificates, *_links(read)])


def _logs_at(folders: Iterable[str]) -> Iterable[Log]:
    for folder in map(Path, folders):
        if folder.is_dir() and (log := log_in(folder, loose=True)):
            yield log


def _read_others(stage: Stage, journal: Journal, log: str, places: Sequence[Log]) -> Reread:
    others = [key for key in ledger.logs_in_ledger(stage.db) if key != log]
    return read_logs(stage, journal.state, places, others, "The removal")


def _links(read: Reread) -> list[SortedRun]:
    return [run for runs in read.links_by_cut.values() for run in runs]


def _foreign_certificates(
    stage: Stage, journal: Journal, log: str, places: Sequence[Log], others: Reread
) -> str | None:
    """A sentence about them, if there may be any. Only then are the log's own bundles needed."""
    if not has_other_writer(stage.db, journal.state):
        least = census.least_certs(journal)
        if least is None or least >= count_rows(stage.db, "certs"):
            return None
    own = read_logs(stage, journal.state, places, [log], "The removal", "own")
    runs = [*others.certificates, *own.certificates]
    count = sum(stage.each_part(_count_others, runs, shards=range(SHARDS)))
    delete_runs([*own.certificates, *_links(own)])
    if count and own.unchecked:
        return (
            f"Another program has written to the map. Without all bundles of {short_name(log)}, "
            "there is no telling whether it stored some of the certificates that would go. Name "
            "the place of those bundles."
        )
    stored = f"The map holds {count_text(count, 'certificate')} that no ingested bundle has"
    return f"{stored}, such as the map server's own update stores." if count else None


def _count_others(db: Database, part: Part, runs: Sequence[SortedRun]) -> int:
    count = 0
    for piece in part.merge(runs, CERTIFICATE, with_blobs=False):
        for rows in removal.stored_pages(db, (piece.low, piece.high)):
            count += int((~among(id_array(row[0] for row in rows), piece.records["key"])).sum())
            advance(0)
    return count


@dataclass
class _Kept:
    leaving: int = 0
    absent: int = 0  # of the bundles' certificates
    issuers: list[bytes] = field(default_factory=list)


def _keep_only(stage: Stage, read: Reread) -> None:
    db = stage.db
    empty(db, "ingest_leaving")  # an earlier try may have left some
    stage.meter.expect(estimated_rows(db, "certs"))
    parts = stage.each_part(_keep_part, read.certificates, shards=range(SHARDS))

    # An issuer has links only if some log has it as an entry of its own.
    issuers = sorted(id_ for each in parts for id_ in each.issuers)
    logged = stage.each_part(_logged_among, _links(read), id_array(issuers))
    removal.unlink(db, sorted(set(issuers).difference(*logged)))

    # A prune may have taken a certificate that is still live as of another log's time.
    if any(each.absent for each in parts):
        read.is_everything = True
        check_rows(stage, read, Checked(), repair=True)
    unlink_doomed(stage, None)
    stage.meter.record.rows = sum(each.leaving for each in parts)


def _keep_part(db: Database, part: Part, runs: Sequence[SortedRun]) -> _Kept:
    """Each certificate that stays gets the parent of its first appearance."""
    kept = _Kept()
    for piece in part.merge(runs, CERTIFICATE, with_blobs=False):
        firsts, keys = piece.records[first_of_each(piece.records["key"])], (piece.low, piece.high)
        wanted = np.ascontiguousarray(firsts["key"])
        kept.absent += len(wanted)
        for rows in removal.stored_pages(db, keys):
            ids = id_array(row[0] for row in rows)
            stays = among(ids, wanted)
            removal.list_as_leaving(db, id_list(ids[~stays]))
            kept.leaving += int((~stays).sum())
            parents = firsts["parent"][np.searchsorted(wanted, ids[stays])]
            differs = parents != id_array(parent_or_none(row[1]) for row in rows)[stays]
            changed = id_list(ids[stays][differs]), id_list(parents[differs])
            for id_, parent in zip(*changed, strict=True):
                verify_queries.set_parent(db, id_, parent)
            db.commit()
            kept.absent -= len(parents)
            advance(len(rows))
        issuers = id_array(removal.issuers_in(db, keys))
        removal.forget_issuers(db, id_list(issuers[~among(issuers, wanted)]))
        kept.issuers += id_list(issuers[among(issuers, wanted)])
    descent.copy_issuers_parents(db, part.keys)
    return kept


def _logged_among(_: Database, part: Part, runs: Sequence[SortedRun], issuers: Ids) -> set[bytes]:
    found = set[bytes]()
    for piece in part.merge(runs, LINK, with_blobs=False):
        found.update(id_list(piece.records["cert"][among(piece.records["cert"], issuers)]))
        advance(0)
    return found
