"""`ingest db backup` and `restore`, on a run that holds the map."""

from collections.abc import Callable
from pathlib import Path

from common.errors import IngestError, Refused
from db.journal import MapState
from db.server.install import find_client
from flows.compact import compact_if_due
from runtime.run import Run
from stages.backup import Backup, back_up, holds_a_map, load_tables
from stages.heads import record_restore
from stages.map_settings import settle
from stages.one_writer import shut_out_updates
from stages.verify.full_check import gives_root


def backup(run: Run, folder: Path) -> Backup:
    with run.timed("backup") as meter:
        made = back_up(run.journal, folder, meter, run.watcher.say)
    run.record.root, run.record.outcome = made.root, f"The map is backed up in {folder}."
    return made


def restore(run: Run, folder: Path, backup: Backup, may_replace: Callable[[], bool]) -> None:
    journal, say = run.journal, run.watcher.say
    if not journal.state.restoring and holds_a_map(run.db) and not may_replace():
        raise Refused(
            f"{run.db.target} holds a map, and nothing was restored. --yes replaces it without "
            "asking, or --db names another database."
        )
    program = find_client("mysql", say)
    run.map_server.keep_down(journal, "a restore replaces its tables.")
    shut_out_updates(journal, run.map_server)
    with run.timed("restore") as meter:
        load_tables(journal, folder, program, meter)
    with run.stage("check root") as stage:
        is_sound = gives_root(stage, bytes.fromhex(backup.root) if backup.root else None)
    head = record_restore(run.db, MapState.model_validate(backup.journal))
    journal.end_restore(backup.journal | {"last_head": head}, is_sound)
    run.db.make_durable()
    for text in settle(journal, None, run.settings.sole_writer):
        run.note(text)
    if not is_sound:
        raise IngestError(
            f"The tables are restored, but they do not give the backup's root, {backup.root}: the "
            "map was damaged before. Restore another backup, or see `ingest verify --bundles`."
        )
    run.record.outcome = f"The map is restored from {folder}, as of {backup.made}."
    compact_if_due(run)
    run.wind_up(run.journal)
