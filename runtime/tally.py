"""A run's counts. They come from the ledger, so a wave that is repeated counts once."""

from ctmap.logs import short_name
from db import ledger
from db.connection import Database
from db.state import State
from report.record import Counts, RunRecord, ServerRecord
from runtime.settings import Settings


class Tally:
    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self._first_wave: int | None = None
        self._servers: dict[str, ServerRecord] = {}
        self._unreadable: dict[str, set[str]] = {}

    def start_at(self, state: State) -> None:
        if self._first_wave is None:
            self._first_wave = state.wave.number if state.wave else state.last_wave + 1

    def server(self, folder: str) -> ServerRecord:
        if folder not in self._servers:
            self._servers[folder] = ServerRecord(name=short_name(folder))
            self._record.servers.append(self._servers[folder])
        return self._servers[folder]

    def unreadable(self, folder: str) -> set[str]:
        """The names of the log's bundles that this run could not read."""
        return self._unreadable.setdefault(folder, set())

    def refresh(self, db: Database) -> None:
        for folder, counts in ledger.totals(db, self._first_wave or 0).items():
            server = self.server(folder)
            for name, count in counts.items():
                setattr(server, name, count)
            server.ingested = server.rows - server.expired - server.rejected
        for folder, server in self._servers.items():
            server.unreadable_bundles = len(self.unreadable(folder))
        for name in Counts.model_fields:
            setattr(self._record, name, sum(getattr(each, name) for each in self._servers.values()))

    def interrupt(self) -> None:
        """A log counts as failed while its wave is under way, but a stop is no failure."""
        for server in self._servers.values():
            if server.status == "failed":
                server.status = "pending"

    def falls_short(self, settings: Settings) -> bool:
        return bool(self._record.unreadable_bundles or (settings.strict and self._record.rejected))
