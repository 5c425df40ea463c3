"""The commands that work on the stored map alone: coalesce, smt, prune, verify and reset."""

from dataclasses import dataclass
from datetime import UTC, datetime

from db.keys import has_rows
from db.setup import create_missing, drop_map
from db.state import State
from flows.recovery import begin_writing, needs_recovery, tree_lags
from flows.wave import finish_dirty, prune_map, repair_map
from runtime.session import Session
from stages.coalesce import coalesce
from stages.map_server import stop_map_server
from stages.stage import Context
from stages.verify.problems import Problems
from stages.verify.sample import verify_sample
from stages.verify.whole import verify


def coalesce_dirty(session: Session) -> None:
    context = session.context
    if needs_recovery(context) or has_rows(context.db, "dirty", "NOT coalesced"):
        begin_writing(session)
        coalesce(context)
    else:
        session.watcher.say("No domain waits to be coalesced.")


def finish_tree(session: Session) -> None:
    context = session.context
    if needs_recovery(context) or tree_lags(context):
        begin_writing(session)
        finish_dirty(context)
    else:
        session.watcher.say("No domain waits for the tree.")


def prune(session: Session) -> None:
    record = session.record
    record.as_of = (
        record.as_of or session.settings.as_of or datetime.now(UTC).replace(microsecond=0)
    )
    begin_writing(session)
    prune_map(session.context, record.as_of)


@dataclass(frozen=True)
class Verdict:
    problems: Problems  # those that the map has now
    repaired: Problems


def verify_map(session: Session, sample: bool = False, repair: bool = False) -> Verdict:
    """With `repair` the session must be one that writes."""
    context, repaired = session.context, Problems()
    if repair and (context.myisam or needs_recovery(context)):
        begin_writing(session)
    problems = _check(context, sample)
    if problems and repair:
        begin_writing(session)
        if "dangling_link" in repair_map(context).counts:
            context.note(
                "Links to certificates that are not stored were deleted. Unless a prune took "
                "those, they are lost from the map: `ingest run --force` brings them back."
            )
        before, problems = problems, _check(context, sample)
        for kind in before.counts.keys() - problems.counts.keys():
            repaired.add(kind, before.examples[kind], before.counts[kind])
    return Verdict(problems, repaired)


def _check(context: Context, sample: bool) -> Problems:
    problems = verify_sample(context) if sample else verify(context)
    problems.add("unfinished", [context.state.unfinished] if context.state.unfinished else [])
    problems.add("dirty", [], context.db.value("SELECT COUNT(*) FROM dirty"))
    return problems


def reset(session: Session, engine: str | None) -> None:
    """An empty map, with the engine that it had unless another is named."""
    context, state = session.context, session.context.state
    stop_map_server(context, session.settings.map_server_unit)
    drop_map(context.db)
    create_missing(context.db, engine or ("myisam" if context.myisam else "innodb"))
    for name, value in State(holder=state.holder, stopped_unit=state.stopped_unit):
        setattr(state, name, value)
    context.save()
    context.db.make_durable()
