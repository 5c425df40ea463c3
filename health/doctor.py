"""`ingest doctor`: every check at once, each with its fix. It changes nothing."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

from common.errors import IngestError, Refused
from common.text import count_text
from db import preflight
from db.catalog import stored_procedures
from db.connection import Database
from db.grants import read_grants
from db.importing.eligibility import obstacles
from db.journal import stored_version
from db.myisam import myisam_tables
from db.server.process import data_folder
from db.setup import check_engine, check_schema
from db.updates import is_guarded
from report.progress import Watcher
from runtime.database import Server, explained, select_map
from runtime.folder_checks import check_store, refuse_writing_into
from runtime.settings import Settings
from storage import service
from storage.paths import nearest_existing
from storage.source import is_remote, list_logs

State = Literal["ok", "warning", "failed"]


class Checkup:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._checks: list[dict[str, str]] = []
        self._grants: list[str] = []

    def result(self) -> dict[str, Any]:
        ok = all(check["state"] != "failed" for check in self._checks)
        return {"ok": ok, "checks": self._checks, "grants": self._grants}

    def add(self, name: str, state: State, detail: str) -> None:
        self._checks.append({"name": name, "state": state, "detail": detail})

    @contextmanager
    def checking(self, name: str, if_well: str | None = None) -> Iterator[None]:
        """An error is this check's result, and the other checks go on."""
        before = len(self._checks)
        try:
            with explained():
                yield
        except IngestError as error:
            self.add(name, "failed", str(error))
        if if_well and len(self._checks) == before:
            self.add(name, "ok", if_well)

    def source(self) -> None:
        if source := self._settings.source:
            with self.checking("source"):
                refuse_writing_into([source], self._settings)
                if self._settings.fetch:  # it may still be empty
                    self._source_to_fetch_into(source)
                    return
                logs = list_logs(source, self._settings.loose)
                self.add("source", "ok", f"{count_text(len(logs), 'log')} in {source}.")

    def folders(self) -> None:
        settings = self._settings
        if settings.storage:
            with self.checking("storage", "The disks are as [storage] describes them."):
                self._storage(settings.storage)
        if settings.store:
            with self.checking("store", str(settings.store)):
                check_store(settings)
                _check_writable(settings.store)
        ours = {"data folder": settings.data_folder, "scratch": settings.scratch_folder}
        for name, folder in ours.items():
            with self.checking(name, str(folder)):
                _check_writable(folder)

    def mysql(self, db: Database) -> None:
        settings = self._settings
        with self.checking("MySQL", f"Version {db.variable('version')} at {db.target.address}."):
            for fault in preflight.server_faults(db, settings.db_processes + 1):
                self.add("MySQL", "failed", fault)
            tuning = preflight.tuning_advice(db) if settings.db else ()
            for advice in (*preflight.server_advice(db), *tuning):
                self.add("MySQL", "warning", advice)
        with self.checking("grants", "The MySQL user has all that it will need."):
            self._privileges(db)
        with self.checking("map"):
            self._map(db)
        if settings.load != "sql":
            with self.checking("import", "Nothing keeps a run from importing."):
                state: State = "failed" if settings.load == "import" else "warning"
                for obstacle in obstacles(db, settings.mysql_folder):
                    self.add("import", state, str(obstacle))
        with self.checking("MySQL's disk"):
            self.disk_of_mysql(settings.mysql_folder or data_folder(db))

    def disk_of_mysql(self, folder: Path | None) -> None:
        settings, name = self._settings, "MySQL's disk"
        if settings.storage:
            from storage.prepare.ensure import mount_point

            array, place = mount_point(settings.storage), "array"
        elif settings.store:
            array, place = settings.store, "store's disk"
        else:
            return
        if not folder:
            self.add(name, "warning", "It cannot be seen from here, so no run checks its space.")
        elif nearest_existing(folder).stat().st_dev == nearest_existing(array).stat().st_dev:
            self.add(name, "ok", f"{folder} is on the {place}.")
        else:
            fix = "Stop MySQL, move its datadir there" if settings.db else "Set --data-dir there"
            self.add(
                name,
                "warning",
                f"{folder} is not on the {place} ({array}), and the map takes several times "
                f"its bundles. {fix}, unless you meant this.",
            )

    def surroundings(self) -> None:
        settings = self._settings
        if unit := settings.map_server_unit:
            with self.checking("map server"):
                self.add("map server", "ok", f"{unit} is {service.state_of(unit)}.")
        if settings.notify:
            from health.alerts import receivers

            with self.checking("notify"):
                self.add("notify", "ok", f"{count_text(len(receivers(settings)), 'receiver')}.")
        if file := settings.metrics_file:
            with self.checking("metrics", str(file)):
                if not file.parent.is_dir():
                    raise Refused(f"{file.parent} does not exist. Create it for the metrics_file.")
                _check_writable(file.parent)

    def _source_to_fetch_into(self, source: str) -> None:
        if is_remote(source):
            raise Refused("The setting fetch needs a source on this machine.")
        if not (folder := Path(source)).is_dir():
            raise Refused(f"The source {source} does not exist. Mount its disk, or create it.")
        _check_writable(folder)
        self.add("source", "ok", f"Logs are fetched into {source}.")
        if not self._settings.contact:
            self.add("source", "warning", "Set contact: some logs slow down clients without one.")

    def _storage(self, table: dict[str, Any]) -> None:
        from storage.prepare.layout import parse_layout
        from storage.prepare.status import read_status

        for check in read_status(parse_layout(table)).checks:
            if check.state != "ok":
                detail = f"{check.name}: {check.detail}. See `ingest storage plan`."
                self.add("storage", check.state, detail)

    def _privileges(self, db: Database) -> None:
        grants = read_grants(db)
        self._grants = grants.statements
        if now := preflight.lacking_now(db, grants):
            self.add("grants", "failed", f"A run needs {', '.join(now)} now.")
        for privilege, purpose in grants.wanted.items():
            if privilege not in now:
                self.add("grants", "warning", f"{privilege} is needed {purpose}.")

    def _map(self, db: Database) -> None:
        check_schema(db, self._settings.engine)
        if not select_map(db):
            check_engine(db, self._settings.engine)
            self.add("map", "ok", f"There is none in {db.target} yet. A run makes it.")
            return
        self.add("map", "ok", f"{db.target}.")
        if stored_version(db) == 1:  # the next run renews its procedures
            return
        # Without EXECUTE, MySQL hides the procedures.
        if not (myisam_tables(db) or read_grants(db).lacking("EXECUTE") or is_guarded(db)):
            self.add(
                "map",
                "failed" if self._settings.sole_writer and stored_procedures(db) else "warning",
                "It lacks our procedures, so the map server is down for whole runs. "
                "Run `ingest db procedures`.",
            )


def doctor(settings: Settings, watcher: Watcher, sends_test: bool = False) -> dict[str, Any]:
    checkup = Checkup(settings)
    checkup.source()
    checkup.folders()
    with checkup.checking("MySQL"), ExitStack() as stack:
        server = stack.enter_context(Server(settings, watcher))
        if server.exists:
            checkup.mysql(stack.enter_context(server.connect()))
        else:
            checkup.add("MySQL", "ok", f"A run makes a private one in {settings.data_folder}.")
            checkup.disk_of_mysql(settings.data_folder)
    checkup.surroundings()
    if sends_test:
        from health.alerts import send

        with checkup.checking("notify", "Each receiver took a test message."):
            send(settings, "a test", "`ingest doctor --notify` sent this.", to_all=True)
    elif not settings.notify:
        checkup.add("notify", "warning", "Nobody hears of a failure. Set notify to an Apprise URL.")
    return checkup.result()


def _check_writable(folder: Path) -> None:
    existing = nearest_existing(folder)
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise Refused(f"This user cannot write in {existing}. Allow it, or choose another folder.")
