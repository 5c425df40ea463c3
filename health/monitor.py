"""Passing the map's health on to people and to Prometheus: after each run, and during `serve`."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from pymysql import MySQLError

from common.errors import IngestError, Refused
from common.text import printable
from db.connection import Database
from db.lock import lock_holder
from db.server.private import PrivateServer, Tuning
from db.target import target_from_url
from health.checks.following import following_status
from health.status import health, map_status
from report.history import live_runs
from report.progress import Watcher
from report.record import RunRecord
from runtime.database import explained, no_map, select_map
from runtime.settings import Settings

Warn = Callable[[str], None]

SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_LAGS = 300, 5
_CANNOT_TELL = "Cannot tell of new certificates"


def after_run(settings: Settings, record: RunRecord, warn: Warn) -> None:
    if (settings.notify or settings.metrics_file) and record.status != "interrupted":
        with _only_warning("Cannot check the map's health", warn):
            found = health(settings, _peek(settings, bool(settings.metrics_file)), record)
            publish(settings, found, warn, notifies=not record.refused_at_terminal)


class Courier:
    """Tells of a session's sightings, in a thread, so that a slow receiver holds up no wave."""

    def __init__(self, settings: Settings, warn: Warn) -> None:
        self._settings, self._warn = settings, warn
        self._thread: threading.Thread | None = None
        self._wake, self._has_ended, self._sightings = threading.Event(), False, 0

    def tell_soon(self, sightings: int) -> None:
        """Takes the number that the session has stored so far."""
        if not self._thread and self._settings.watch and self._settings.notify:
            self._thread = threading.Thread(target=self._keep_telling, daemon=True)
            self._thread.start()
        if sightings != self._sightings:
            self._sightings = sightings
            self._wake.set()

    def end(self, tells_the_rest: bool) -> None:
        self._has_ended = True
        self._wake.set()
        if tells_the_rest:
            if self._thread:
                self._thread.join()
            _tell_sightings(self._settings, self._warn)

    def _keep_telling(self) -> None:
        from health.messenger import SECONDS_BETWEEN_TRIES, Messenger

        messenger = Messenger(self._settings)
        while not self._has_ended:
            with _only_warning(_CANNOT_TELL, self._warn), _connection(self._settings) as db:
                if db and select_map(db):
                    messenger.tell(db)
            self._wake.wait(SECONDS_BETWEEN_TRIES)
            self._wake.clear()


def _tell_sightings(settings: Settings, warn: Warn, leaves_them_to_a_run: bool = False) -> None:
    if settings.watch and settings.notify:
        with _only_warning(_CANNOT_TELL, warn), _connection(settings) as db:
            if db and select_map(db) and not (leaves_them_to_a_run and lock_holder(db)):
                from health.messenger import Messenger

                Messenger(settings).tell(db)


def publish(settings: Settings, found: dict[str, Any], warn: Warn, notifies: bool = True) -> None:
    """Never fails. The libraries are imported late, as few commands need them."""
    if file := settings.metrics_file:
        with _only_warning(f"Cannot write the metrics_file {printable(str(file))}", warn):
            from prometheus_client import write_to_textfile

            from health.metrics import Metrics

            write_to_textfile(str(file), Metrics(found))
    if settings.notify and notifies:
        with _only_warning("Cannot notify", warn):
            from health.alerts import tell

            tell(settings, {each["kind"]: each["text"] for each in found["problems"]})


class Monitor:
    """Looks every few minutes, in a thread, so that a slow source or receiver holds up no run."""

    def __init__(self, settings: Settings, reload: Callable[[], Settings], warn: Warn) -> None:
        from health.metrics import Metrics

        self._settings, self._reload, self._warn = settings, reload, warn
        self._metrics, self._is_scraped, self._wake = Metrics(), False, threading.Event()

    @contextmanager
    def listening(self, port: int) -> Iterator[str]:
        """Gives the address of the metrics."""
        from prometheus_client import CollectorRegistry, start_http_server

        registry = CollectorRegistry()
        registry.register(self._metrics)
        try:
            server, _ = start_http_server(port, "127.0.0.1", registry)
        except OSError as error:
            raise Refused(
                f"Cannot listen on port {port}: {error.strerror}. Choose another --metrics-port."
            ) from None
        self._is_scraped = True
        with server:
            try:
                yield f"http://127.0.0.1:{server.server_port}/metrics"
            finally:
                server.shutdown()

    def start(self) -> None:
        threading.Thread(target=self._keep_looking, daemon=True).start()

    def look_soon(self) -> None:
        self._wake.set()

    def look(self, notifies: bool = True) -> None:
        broken = []
        try:
            self._settings = self._reload()
        except Refused as error:  # then each run fails before it has a record
            broken = [{"kind": "settings", "text": str(error)}]
        settings = self._settings
        has_metrics = self._is_scraped or bool(settings.metrics_file)
        if has_metrics or settings.notify:
            found = health(settings, _peek(settings, has_metrics))
            problems = [*found["problems"], *broken]
            self._metrics.status = found | {"problems": problems, "healthy": not problems}
            publish(settings, self._metrics.status, self._warn, notifies)
        if notifies:  # a run that is under way gives one summary at its end
            _tell_sightings(settings, self._warn, leaves_them_to_a_run=True)

    def _renew_lag(self) -> None:
        """A lag of seconds cannot wait for the next look."""
        if status := self._metrics.status:
            following = following_status(live_runs(self._settings.data_folder / "runs"))
            if following or status.get("following"):
                self._metrics.status = status | {"following": following}
                publish(self._settings, self._metrics.status, self._warn, notifies=False)

    def _keep_looking(self) -> None:
        notifies = False  # the first pick-up gets its chance to mend things
        while True:
            with _only_warning("Cannot check the map's health", self._warn):
                self.look(notifies)
            next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS
            while (left := next_look - time.monotonic()) > 0:
                if self._wake.wait(min(left, _SECONDS_BETWEEN_LAGS)):
                    break
                with _only_warning("Cannot read the follower's lag", self._warn):
                    self._renew_lag()
            self._wake.clear()
            notifies = True


def _peek(settings: Settings, asks_other_hosts: bool) -> dict[str, Any]:
    try:
        with _connection(settings) as db:
            if not db:
                return {}
            if not select_map(db):
                return {"no_map": str(no_map(settings))}
            return map_status(db, settings, asks_other_hosts)
    except IngestError as error:
        return {"database_error": str(error)}


@contextmanager
def _connection(settings: Settings) -> Iterator[Database | None]:
    """Starts no private MySQL: between commands it is down, and that is no fault."""
    private = PrivateServer(settings.data_folder / "mysql", Tuning(), Watcher().say)
    with explained():
        url = settings.db and settings.db.get_secret_value()
        try:
            db = Database(target_from_url(url) if url else private.target, select=False)
        except MySQLError:
            if url:
                raise
            db = None
        with db or nullcontext():
            yield db


@contextmanager
def _only_warning(what: str, warn: Warn) -> Iterator[None]:
    try:
        yield
    except IngestError as error:
        warn(f"{what}. {error}")
    except Exception as error:  # not its text, which could quote a receiver's URL
        warn(f"{what}: {getattr(error, 'strerror', None) or type(error).__name__}.")
