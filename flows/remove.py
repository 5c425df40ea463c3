"""`ingest remove`: the map becomes that of the other logs."""

from collections.abc import Sequence
from pathlib import Path

from answers.removal_cost import log_named
from common.errors import Refused
from ctmap.logs import short_name
from db.intents import Repair
from db.ledger import known_logs
from db.lock import is_followed
from flows.change import change_map
from flows.compact import compact_if_due
from flows.recovery import take_over
from runtime.following.source import logs_in_source
from runtime.run import Run
from tasks.preparing import open_map
from tasks.removing import forget_fetch_position, read_other_logs


def remove(run: Run, server: str, folders: Sequence[Path] = (), accept_loss: bool = False) -> None:
    open_map(run)
    log = log_named(run.db, server)
    if is_followed(run.db) and _is_in_source(run, log):
        raise Refused(
            f"`ingest follow` would take {short_name(log)} in again at once. Stop it, remove the "
            "log, and move its folder out of the source. Nothing was changed."
        )
    take_over(run)  # this finishes a removal that was cut short
    if log in known_logs(run.db):
        plan, read = read_other_logs(run, log, folders, accept_loss)
        forget_fetch_position(run, log)
        change_map(run, Repair(removes=plan), others=read)
    compact_if_due(run)
    run.record.outcome = (
        f"{short_name(log)} is out of the map. While its folder is in the source, "
        "`ingest run --all` takes it in again."
    )


def _is_in_source(run: Run, key: str) -> bool:
    return any(log.key == key for log in logs_in_source(run.settings, True, lambda _: None))
