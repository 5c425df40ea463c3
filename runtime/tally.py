"""A run's counts. They come from the ledger, so a wave that is repeated counts once."""

from collections import Counter
from collections.abc import Mapping

from common.errors import IngestError
from ctmap.bundles import Bundle
from ctmap.logs import log_key, short_name
from ctmap.parse import Parsed
from db import ledger
from db.connection import Database
from db.intents import Wave
from db.journal import MapState
from report.record import Counts, RunRecord, ServerRecord

_OF_ROWS = ("rows", "ingested", "expired", "rejected", "warnings", "unfindable")


class Tally:
    def __init__(self, record: RunRecord) -> None:
        self._record, self._first_wave = record, 0
        self._open_wave: Wave | None = None  # that an earlier run left to this one
        self._logs: dict[str, ServerRecord] = {}
        self._unreadable: dict[str, set[str]] = {}
        self._stored: dict[str, Mapping[str, int]] = {}
        self._parsed: dict[str, Counter[str]] = {}  # of the wave that is under way

    @property
    def has_started(self) -> bool:
        return bool(self._first_wave)

    def start_at(self, state: MapState) -> None:
        self._open_wave = state.intent if isinstance(state.intent, Wave) else None
        self._first_wave = state.last_wave if self._open_wave else state.last_wave + 1

    def count_growth(self, planned_at: int, now: int) -> None:
        """From the map's sizes. An earlier run's wave counts whole, as its rows do."""
        before = self._open_wave.map_bytes if self._open_wave else planned_at
        self._record.database_growth = None if before is None else now - before

    def log(self, folder: str) -> ServerRecord:
        if (key := log_key(folder)) not in self._logs:
            self._logs[key] = ServerRecord(name=short_name(folder))
            self._record.servers.append(self._logs[key])
        return self._logs[key]

    def unreadable(self, folder: str) -> set[str]:
        """The names of the log's bundles that this run could not read."""
        return self._unreadable.setdefault(log_key(folder), set())

    def add_parsed(self, folder: str, results: Mapping[Bundle, Parsed]) -> None:
        """Show a wave's rows until its commit brings them into the ledger."""
        self.log(folder)
        self.unreadable(folder).difference_update(bundle.name for bundle in results)
        counts = self._parsed[log_key(folder)] = Counter()
        for bundle, parsed in results.items():
            counts.update({name: getattr(parsed, name) for name in _OF_ROWS})
            counts.update(bundles=1, bytes=bundle.size)
        self._add_up()

    def keep_parsed(self) -> None:
        """After a small wave's commit, for which a look at the whole ledger would cost too much."""
        for key, counts in self._parsed.items():
            self._stored[key] = counts + Counter(self._stored.get(key, {}))
            self.log(key).status = "done"
        self._parsed = {}

    def refresh(self, db: Database) -> None:
        if self._record.following:  # its ledger rows can hold earlier runs' parts too
            self.keep_parsed()
        else:
            self._stored, self._parsed = dict(ledger.totals(db, self._first_wave)), {}
        self._add_up()

    def close(self, has_failed: bool) -> None:
        self._parsed = {}
        self._add_up()
        for log in self._logs.values():
            if log.status == "running":
                log.status = "failed" if has_failed else "pending"

    def _add_up(self) -> None:
        for key in dict.fromkeys([*self._logs, *self._stored]):
            log, counts = self.log(key), Counter(self._stored.get(key, {}))
            counts.update(self._parsed.get(key, {}))
            for name in (*_OF_ROWS, "bundles", "bytes"):
                setattr(log, name, counts[name])
            log.unreadable_bundles = len(self.unreadable(key))
            if log.rows != log.ingested + log.expired + log.rejected:
                self._stored, self._parsed = {}, {}  # so that the run can still end
                raise IngestError(
                    f"{log.name} had {log.rows:,} rows, but {log.ingested:,} were "
                    f"ingested, {log.expired:,} had expired and {log.rejected:,} were rejected. "
                    "`ingest verify --bundles` shows whether the map lacks any."
                )
        for name in Counts.model_fields:
            setattr(self._record, name, sum(getattr(each, name) for each in self._logs.values()))
