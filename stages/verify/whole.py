"""The check of the whole map, and the part of a repair that follows from it."""

from collections.abc import Sequence

from ctmap.ids import id_array
from ctmap.runs import Run, count_records, delete_runs, merge
from db.certs import stored_parents
from db.connection import Database
from db.descent import restore_issuer
from db.setup import estimated_rows, table_engines
from db.tree import read_root
from stages.job import advance
from stages.myisam import rebuild_keys
from stages.nodes import NODE, compute_tree, difference_from_stored
from stages.stage import Context, Stage, stage
from stages.verify.certificates import check_certificates
from stages.verify.domains import check_domains
from stages.verify.links import Issuers
from stages.verify.problems import Problems


def verify(context: Context) -> Problems:
    """Writes nothing to the database."""
    problems = Problems()
    leaves = _check_domains(
        context, *_check_certificates(context, problems, False), problems, False
    )
    _check_tree(context, leaves, problems)
    return problems


def repair_links(context: Context) -> Problems:
    """Correct all below the payloads, and leave the wrong payloads dirty. Gives what it found."""
    problems = Problems()
    delete_runs(
        _check_domains(context, *_check_certificates(context, problems, True), problems, True)
    )
    return problems


def issuers_of(context: Context, parents: Sequence[bytes]) -> Issuers:
    state, root = context.state, read_root(context.db)
    adopted = state.adopted or not state.surveyed or state.root != (root and root.hex())
    return Issuers(id_array(parents), "ingest_issuers" in table_engines(context.db), adopted)


@stage("check certificates")
def _check_certificates(
    stage: Stage, problems: Problems, repair: bool
) -> tuple[list[Run], list[bytes], list[bytes]]:
    """Gives the links to expect, all parents, and the damaged certificates."""
    db = stage.context.db
    if repair:
        rebuild_keys(stage)
    stage.expect(estimated_rows(db, "certs"))
    shards = stage.each_shard(check_certificates, stage.context.scratch, repair)
    stage.record.rows = sum(each.count for each in shards)
    problems.add_all(each.problems() for each in shards)
    damaged = sorted(id_ for each in shards for id_ in each.damaged if len(id_) == 32)
    parents = sorted(set().union(*(each.parents for each in shards)))
    missing = sorted(set(parents) - stored_parents(db, parents).keys())
    if repair:
        missing = _restore(db, missing, damaged)
    problems.add("missing_parent", missing)
    return [run for each in shards for run in each.links], parents, damaged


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


@stage("check domains")
def _check_domains(
    stage: Stage,
    links: list[Run],
    parents: list[bytes],
    damaged: list[bytes],
    problems: Problems,
    repair: bool,
) -> list[Run]:
    context = stage.context
    stage.record.rows = count_records(links)
    stage.expect(stage.record.rows)
    known = issuers_of(context, parents), id_array(damaged)
    results = stage.each_shard(check_domains, links, *known, context.scratch, repair)
    delete_runs(links)
    problems.add_all(found for found, _ in results)
    return [run for _, runs in results for run in runs]


@stage("check tree")
def _check_tree(stage: Stage, leaves: list[Run], problems: Problems) -> None:
    root, nodes = compute_tree(stage, None, leaves)
    stage.record.rows = count_records(nodes)
    stage.expect(stage.done + stage.record.rows, "nodes")
    if root != (stored := read_root(stage.context.db)):
        found, right = (each.hex() if each else "none" for each in (stored, root))
        problems.add("wrong_root", [f"{found} should be {right}"])
    problems.add_all(stage.each_shard(_compare_rows, nodes))
    delete_runs([*leaves, *nodes])


def _compare_rows(db: Database, shard: int, nodes: Sequence[Run]) -> Problems:
    problems = Problems()
    for piece in merge(nodes, NODE, shard):
        found = difference_from_stored(db, piece)
        problems.add("missing_tree_row", found.missing)
        problems.add("wrong_tree_row", found.wrong)
        problems.add("stray_tree_row", found.stray)
        advance(len(piece.records))
    return problems
