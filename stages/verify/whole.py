"""The check of the whole map, and the part of a repair that follows from it."""

from collections.abc import Iterable, Sequence

from ctmap.ids import id_array
from ctmap.runs import Run, count_records, delete_runs, merge
from db.certs import stored_parents
from db.connection import Database
from db.descent import restore_issuer
from db.journal import MapState
from db.setup import estimated_rows, table_engines
from db.tree import read_root
from stages.job import advance
from stages.myisam import rebuild_keys
from stages.nodes import NODE, compute_tree, difference_from_stored
from stages.stage import Stage
from stages.verify.certificates import check_certificates
from stages.verify.domains import check_domains
from stages.verify.links import Issuers
from stages.verify.problems import Problems


class Checked:
    """What the checks so far have found, and what the next one needs."""

    def __init__(self, problems: Iterable[Problems], runs: Iterable[Sequence[Run]]) -> None:
        self.problems = Problems()
        self.problems.add_all(problems)
        self.runs = [run for each in runs for run in each]
        self.parents: list[bytes] = []
        self.damaged: list[bytes] = []


def issuers_of(db: Database, state: MapState, parents: Sequence[bytes]) -> Issuers:
    root = read_root(db)
    adopted = state.adopted or not state.surveyed or state.root != (root and root.hex())
    return Issuers(id_array(parents), "ingest_issuers" in table_engines(db), adopted)


def check_all_certificates(stage: Stage, repair: bool) -> Checked:
    """Its runs are the links to expect."""
    db = stage.db
    if repair:
        rebuild_keys(stage)
    stage.meter.expect(estimated_rows(db, "certs"))
    shards = stage.each_shard(check_certificates, stage.scratch, repair)
    stage.meter.record.rows = sum(each.count for each in shards)
    found = Checked((each.problems() for each in shards), (each.links for each in shards))
    found.damaged = sorted(id_ for each in shards for id_ in each.damaged if len(id_) == 32)
    found.parents = sorted(set().union(*(each.parents for each in shards)))
    missing = sorted(set(found.parents) - stored_parents(db, found.parents).keys())
    if repair:
        missing = _restore(db, missing, found.damaged)
    found.problems.add("missing_parent", missing)
    return found


def _restore(db: Database, missing: Sequence[bytes], damaged: Sequence[bytes]) -> list[bytes]:
    """Store issuers from our own copies, with their ancestors. Gives those still missing."""
    lost, waiting = [], [*missing, *damaged]
    while waiting:
        id_ = waiting.pop()
        if restore_issuer(db, id_):
            parent = stored_parents(db, [id_])[id_]
            waiting += [parent] if any(parent) and not stored_parents(db, [parent]) else []
        elif id_ not in damaged:
            lost.append(id_)
    db.commit()
    return lost


def check_all_domains(stage: Stage, state: MapState, before: Checked, repair: bool) -> Checked:
    """Its runs are the tree's leaves. A repair leaves the wrong payloads dirty."""
    stage.meter.record.rows = count_records(before.runs)
    stage.meter.expect(stage.meter.record.rows)
    known = issuers_of(stage.db, state, before.parents), id_array(before.damaged)
    results = stage.each_shard(check_domains, before.runs, *known, stage.scratch, repair)
    leaves = [run for _, runs in results for run in runs]
    delete_runs([*before.runs, *(leaves if repair else ())])
    return Checked([before.problems, *(found for found, _ in results)], [leaves])


def check_tree(stage: Stage, before: Checked) -> Problems:
    problems = Problems()
    root, nodes = compute_tree(stage, None, before.runs)
    stage.meter.record.rows = count_records(nodes)
    stage.meter.expect(stage.meter.done + stage.meter.record.rows, "nodes")
    if root != (stored := read_root(stage.db)):
        found, right = (each.hex() if each else "none" for each in (stored, root))
        problems.add("wrong_root", [f"{found} should be {right}"])
    problems.add_all([before.problems, *stage.each_shard(_compare_rows, nodes)])
    delete_runs([*before.runs, *nodes])
    return problems


def _compare_rows(db: Database, shard: int, nodes: Sequence[Run]) -> Problems:
    problems = Problems()
    for piece in merge(nodes, NODE, shard):
        found = difference_from_stored(db, piece)
        problems.add("missing_tree_row", found.missing)
        problems.add("wrong_tree_row", found.wrong)
        problems.add("stray_tree_row", found.stray)
        advance(len(piece.records))
    return problems
