"""The check of the whole map, and the part of a repair that follows from it."""

from collections.abc import Sequence

from common.errors import IngestError, Refused
from ctmap.ids import SHARDS, id_array
from ctmap.sorted_runs import SortedRun, count_records, delete_runs
from db import census, verify_queries
from db.certs import parent_or_none, stored_parents
from db.connection import Database
from db.descent import restore_issuer
from db.journal import Journal, MapState
from db.keys import count_rows
from db.setup import estimated_rows, table_engines
from db.tree import read_root
from stages.job import advance
from stages.leaves import stored_leaves
from stages.myisam import rebuild_keys
from stages.nodes import NODE, compute_tree, difference_from_stored
from stages.parts import Part
from stages.scratch_space import need_scratch, scratch_for_check
from stages.stage import Stage
from stages.verify.certificates import check_certificates
from stages.verify.domains import check_domains
from stages.verify.links import Issuers
from stages.verify.problems import Problems


class Checked:
    """What the checks so far have found, and what the next one needs."""

    def __init__(self) -> None:
        self.problems = Problems()
        self.count = 0  # of the stored certificates
        self.least: int | None = None  # what the census said before they were counted
        self.parents: list[bytes] = []
        self.missing: list[bytes] = []  # of those parents
        self.damaged: list[bytes] = []
        self.links: list[SortedRun] = []  # those to expect
        self.leaves: list[SortedRun] = []  # of the stored payloads
        self.repaired_leaves: list[SortedRun] = []  # what a repair would put in their place
        self.signs_of_loss = Problems()  # void if a repair gives the root that the map has
        self.suspects: set[bytes] = set()  # parents that a certificate may have lost or gained


def has_other_writer(db: Database, state: MapState) -> bool:
    root = read_root(db)
    return state.adopted or not state.surveyed or state.root != (root and root.hex())


def issuers_of(db: Database, state: MapState, parents: Sequence[bytes]) -> Issuers:
    listed = "ingest_issuers" in table_engines(db)
    return Issuers(id_array(parents), listed, has_other_writer(db, state))


def open_work(stage: Stage, state: MapState) -> Problems:
    db, problems = stage.db, Problems()
    if (missing := verify_queries.missing_procedures(db)) is None:
        stage.note("The procedures are not checked: this MySQL user needs EXECUTE to see them.")
    problems.add("missing_procedure", missing or [])
    problems.add("unfinished", [state.unfinished] if state.unfinished else [])
    problems.add("dirty", [], count_rows(db, "dirty"))
    problems.add("distrusted_bundle", [], verify_queries.count_distrusted(db))
    return problems


def check_all_certificates(stage: Stage, journal: Journal, repair: bool) -> Checked:
    db, found = stage.db, Checked()
    work = ("The repair", IngestError) if repair else ("The check", Refused)
    need_scratch(stage, work[0], scratch_for_check(db), work[1])
    if repair:
        rebuild_keys(stage)
    found.least = census.least_certs(journal)
    stage.meter.expect(estimated_rows(db, "certs"))
    choices = stage.scratch, repair, journal.state.link_looked_up
    parts = stage.each_stored_part(check_certificates, "certs", *choices)
    stage.meter.record.rows = found.count = sum(each.count for each in parts)
    found.problems.add("fewer_certificates", [], max(0, (found.least or 0) - found.count))
    found.problems.add_all(each.problems() for each in parts)
    found.links = [run for each in parts for run in each.links]
    found.damaged = sorted(id_ for each in parts for id_ in each.damaged if len(id_) == 32)
    found.parents = sorted(set().union(*(each.parents for each in parts)))
    found.missing = sorted(set(found.parents) - stored_parents(db, found.parents).keys())
    found.suspects = set(found.missing)
    found.problems.add("missing_parent", _restore(db, found) if repair else found.missing)
    return found


def restore_issuers(db: Database, found: Checked) -> None:
    """From our own copies. A copy can be out of date, so only a suspect's child gets its parent."""
    copies = {id_: parent_or_none(parent) for id_, parent, _ in verify_queries.issuer_copies(db)}
    for id_, parent in stored_parents(db, sorted(copies)).items():
        if parent != copies[id_] and {parent, copies[id_]} & found.suspects:
            verify_queries.set_parent(db, id_, copies[id_])
    _restore(db, found)


def _restore(db: Database, found: Checked) -> list[bytes]:
    """Store lost and damaged issuers, with their ancestors. Gives those still missing."""
    lost, waiting = [], [*found.missing, *found.damaged]
    while waiting:
        id_ = waiting.pop()
        if restore_issuer(db, id_):
            parent = stored_parents(db, [id_])[id_]
            waiting += [parent] if any(parent) and not stored_parents(db, [parent]) else []
        elif id_ not in found.damaged:
            lost.append(id_)
    db.commit()
    return lost


def check_all_domains(stage: Stage, state: MapState, found: Checked, repair: bool) -> Checked:
    """A repair leaves the wrong payloads dirty."""
    stage.meter.record.rows = count_records(found.links)
    stage.meter.expect(stage.meter.record.rows)
    known = issuers_of(stage.db, state, found.parents), id_array(found.damaged)
    for part in stage.each_part(
        check_domains, found.links, *known, stage.scratch, repair, shards=range(SHARDS)
    ):
        found.problems.add_all([part.problems])
        found.signs_of_loss.add_all([part.signs_of_loss])
        found.suspects |= part.suspects
        found.leaves += part.leaves
        found.repaired_leaves += part.repaired_leaves
    delete_runs(found.links)
    return found


def check_tree(stage: Stage, state: MapState, found: Checked) -> Checked:
    db, problems = stage.db, open_work(stage, state)
    root, nodes = compute_tree(stage, None, found.leaves)
    stage.meter.record.rows = count_records(nodes)
    stage.meter.expect(stage.meter.done + stage.meter.record.rows, "nodes")
    if root != (stored := read_root(db)):
        shown, right = (each.hex() if each else "none" for each in (stored, root))
        problems.add("wrong_root", [f"{shown} where the payloads give {right}"])
    problems.add_all(stage.each_part(_compare_rows, nodes, shards=range(SHARDS)))
    delete_runs(nodes)

    # The root is a digest of every domain's certificates and their ancestors.
    committed, repaired = _committed_root(db, state), root
    if found.repaired_leaves and (found.signs_of_loss or root != committed):
        repaired, nodes = compute_tree(stage, None, [*found.leaves, *found.repaired_leaves])
    is_settled = not state.intent and state.damage != "tables"
    if is_settled and not (committed and repaired == committed):
        problems.add_all([found.signs_of_loss])
        if committed and root != committed and "dirty" not in problems.counts:
            problems.add("unexplained_root", [committed])
    delete_runs([*found.leaves, *found.repaired_leaves, *nodes])
    found.problems.add_all([problems])
    return found


def gives_root(stage: Stage, root: bytes | None) -> bool:
    """Whether this is the stored root, that of the payloads, and has all its tree rows."""
    leaves = stored_leaves(stage, "domain_payloads")
    computed, nodes = compute_tree(stage, None, leaves)
    problems = Problems()
    problems.add_all(stage.each_part(_compare_rows, nodes))
    delete_runs([*leaves, *nodes])
    return root == computed == read_root(stage.db) and not problems.without({"stray_tree_row"})


def _committed_root(db: Database, state: MapState) -> bytes | None:
    """The last root that a writer stored, even if the row in `root` is damaged."""
    stored, ours = read_root(db), bytes.fromhex(state.root) if state.root else None
    if stored == ours and state.surveyed:
        return stored
    return next(
        (root for root in (stored, ours) if root and verify_queries.has_tree_row(db, root)), None
    )


def _compare_rows(db: Database, part: Part, nodes: Sequence[SortedRun]) -> Problems:
    problems = Problems()
    for piece in part.merge(nodes, NODE):
        found = difference_from_stored(db, piece)
        problems.add("missing_tree_row", found.missing)
        problems.add("wrong_tree_row", found.wrong)
        problems.add("stray_tree_row", found.stray)
        advance(len(piece.records))
    return problems
