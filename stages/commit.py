"""The switch, at which a change comes to count, and the clearing up on either side of it."""

from collections.abc import Sequence
from dataclasses import replace
from time import monotonic

from db import aside, census, domains, ledger, myisam, policies, stamps, tree
from db.connection import Database
from db.journal import Journal, Phase
from db.keys import count_rows, empty, has_rows
from db.pieces import forget_pieces
from stages import heads
from stages.job import advance
from stages.map_server import MapServer
from stages.parse import ParsedWave
from stages.prune import delete_listed_certs
from stages.stage import Stage
from stages.way import Way


def switch(
    stage: Stage,
    journal: Journal,
    server: MapServer,
    root: bytes | None,
    parsed: ParsedWave | None,
    places: heads.Places,
) -> None:
    """Go from the old root to the new one. It can be entered again after a crash at any point."""
    db, before = stage.db, journal.state
    replacements, has_changes = aside.replacement_tables(db), aside.has_changes(db)
    next_root = before.next_root if before.is_switching else root.hex() if root else None
    is_news = bool(replacements or has_changes or next_root != before.root or before.damage)

    if before.phase == Phase.ADDING_TREE_ROWS:
        if is_news:
            server.refuse_if_one_has_started(journal)
        aside.outwait_readers(db, replacements)  # now, while the wait costs no outage
        # A crash before this commit leaves the old map. After it, the next run only rolls forward.
        # It holds the ledger and the head, so that the rest needs neither bundles nor scratch.
        _write_ledger(db, parsed)
        head = heads.record_switch(journal, root, parsed, places)
        unit = server.unit if is_news and server.is_active else None
        journal.decide_switch(next_root, head, unit, _myisam_certs(db))

    if journal.state.is_switching:
        # Once this is on disk, `ingest db ready` keeps the unit from starting, also after a reboot.
        db.make_durable()
        if is_news:
            server.stop(journal)

        # A crash here leaves some payloads of each root, and the unit stopped. Both steps can be
        # repeated: the changes stay aside until the tidying, and the RENAME is all or nothing.
        if has_changes:
            stage.each_key_range(aside.apply_changes, aside.CHANGED_PAYLOADS)
        aside.put_in_place(db, replacements)

        # A crash before this commit repeats those steps. After it, the map is fit to serve.
        tree.write_root(db, bytes.fromhex(next_root or ""))
        journal.commit_switch(tree.last_row_id(db))
        if is_news:
            server.stop(journal)  # somebody may have started it meanwhile, on the old root

    # A crash here leaves the unit stopped. The journal says so, and the next run starts it.
    if not server.stays_down:
        server.start(journal)


def commit_without_tree(journal: Journal, parsed: ParsedWave) -> None:
    """For a run that stops early: `dirty` holds what is left to do."""
    if journal.state.phase != Phase.IDLE:
        _write_ledger(journal.db, parsed)
        journal.end_before_tree(_myisam_certs(journal.db))


def _write_ledger(db: Database, parsed: ParsedWave | None) -> None:
    """The journal's next change commits it."""
    if parsed:
        forget_pieces(db)
    if parsed and not parsed.wave.expires:  # it may bring back what earlier waves took out
        stamps.settle(db)
    for place, (log, results) in enumerate(parsed.by_log() if parsed else ()):
        if parsed and (read := {b: each for b, each in results.items() if not each.unreadable}):
            stored, wave = replace(log, bundles=tuple(read)), parsed.wave
            ledger.record_log(db, stored, wave.number, wave.as_of, list(read.values()), place)
            if wave.is_small_news:
                ledger.join_parts(db, stored)


def _myisam_certs(db: Database) -> int:
    return count_rows(db, "certs") if myisam.myisam_tables(db) else 0


def tidy(stage: Stage, journal: Journal, server: MapServer, way: Way) -> None:
    """Delete what only the old root needed."""
    db, switched_at = stage.db, monotonic()
    if journal.state.phase == Phase.IDLE:
        return
    db.make_durable()  # a run that was killed may have left its commit in memory
    lists = tree.obsolete_lists(db)
    stage.meter.expect(sum(lists.values()))
    numbers, jobs = list(lists), min(len(lists), stage.workers.for_database)
    if stage.is_few(sum(lists.values())):
        stage.do_here(_delete_listed, numbers)
    else:
        stage.spread_connected(_delete_listed, ((numbers[job::jobs],) for job in range(jobs)))
    stage.meter.record.rows = sum(lists.values())
    aside.drop_all(db)
    stage.each_key_range(domains.forget_claimed, "dirty")
    if journal.state.cut and has_rows(db, "ingest_affected"):
        server.let_clients_fetch(db, switched_at)
        way.delete_pruned(stage)
    if has_rows(db, "ingest_leaving"):
        server.let_clients_fetch(db, switched_at)
        delete_listed_certs(stage, "ingest_leaving")
    if policy := journal.state.removed_policy:
        server.let_clients_fetch(db, switched_at)
        policies.delete_unlinked(db, bytes.fromhex(policy))
    census.sum_up(db)
    journal.end(domains.has_uncoalesced(db), _myisam_certs(db))


def take_back_tree_rows(stage: Stage, journal: Journal) -> None:
    """Delete the rows of a root that was never stored."""
    if journal.state.phase == Phase.ADDING_TREE_ROWS:
        forget_pieces(stage.db)  # some pieces stand for these rows
        empty(stage.db, "ingest_obsolete")
        stage.spread_connected(tree.delete_rows_after, [(journal.state.last_tree_id,)])
        journal.take_back_tree_rows()


def _delete_listed(db: Database, numbers: Sequence[int]) -> None:
    for number in numbers:
        deleted = tree.delete_obsolete(db, number)
        db.commit()
        advance(deleted)
