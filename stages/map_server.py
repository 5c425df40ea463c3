"""The map server's unit: when it must be down, stopping it, and starting it again."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from time import monotonic, sleep

from common.errors import IngestError, Refused
from db import updates
from db.connection import Database
from db.domains import has_coalesced
from db.journal import Journal, MapState, Phase
from db.keys import has_rows
from db.map_server import enable_redo_log, forget_starts, last_start
from db.pruning import expired_share
from db.responding import has_responder
from report.outage import Outage
from report.record import RunRecord
from stages.map_server_signs import WAYS_OUT, first_sign
from stages.redo_log import await_start, now_in_mysql
from storage import service

Tell = Callable[[str], None]

SECONDS_TO_CONNECT = 10.0  # from `systemctl start` until the map server has reached MySQL
GRACE_SECONDS = 10.0  # for a client to fetch the certificates that its proof of the old root names


def why_unfit(db: Database, state: MapState) -> str | None:
    """Why a map server that started now would give wrong proofs."""
    if state.phase == Phase.COMMITTED and not state.damage:
        return None
    if state.intent and state.keeps_aside and state.phase != Phase.SWITCHING:
        return None
    if state.unfinished:
        return f"{state.unfinished} is unfinished. Run the same command again."
    if has_coalesced(db):
        return "the tree lacks the domains in `dirty`. Run `ingest smt`."
    return None


def stop_map_server(journal: Journal, unit: str | None, say: Tell) -> bool:
    """Returns whether it ran."""
    if not (unit and service.is_active(unit)):
        return False
    if journal.state.stopped_unit != unit:
        journal.set_stopped_unit(unit)  # before the stop, so that a later run knows that it ran
        journal.db.make_durable()
    say(f"Stopping {unit}.")
    try:
        service.stop(unit)
    except Refused:  # it still runs, so whoever stops it also decides when it starts
        journal.set_stopped_unit(None)
        raise
    return True


@dataclass
class MapServer:
    """What one run does with the unit. It writes the outage into the run's record."""

    unit: str | None
    record: RunRecord
    say: Tell
    note: Tell
    is_said_to_be_stopped: bool = False  # by the operator, of a map server that has no unit
    stays_down: bool = False  # until the run ends
    _stopped_at: float | None = None
    _started_at: float | None = None

    @property
    def is_active(self) -> bool:
        return bool(self.unit and service.is_active(self.unit))

    def check_before_work(self, db: Database, state: MapState) -> None:
        """Refuse to go on if a map server runs that this run could not restart."""
        unit = self.unit or state.stopped_unit
        if unit and service.is_active(unit):
            service.check_control(unit)
        elif self.is_said_to_be_stopped:
            forget_starts(db)
        elif sign := first_sign(db, counts_starts=not unit):  # a stopped unit explains a start
            raise Refused(
                f"F-PKI's map server seems to run on this map: {sign}. After a change of the root "
                f"it fails every query until it is restarted. Nothing was changed. {WAYS_OUT}"
            )

    def refuse_if_one_has_started(self, journal: Journal) -> None:
        if not (self.unit or journal.state.stopped_unit) and last_start(journal.db):
            raise IngestError(
                "F-PKI's map server was started during this run, so the root is not switched. "
                f"Nothing is lost. {WAYS_OUT} Then run the same command again."
            )

    def stop(self, journal: Journal) -> bool:
        """Returns whether the unit ran."""
        began = monotonic()
        # The run that finishes a switch may lack the setting that began it.
        if ran := stop_map_server(journal, self.unit or journal.state.stopped_unit, self.say):
            self._outage.stops += 1
            self._outage.stop_seconds += monotonic() - began
            self._stopped_at = self._stopped_at or monotonic()
        return ran

    def keep_down(self, journal: Journal, reason: str) -> None:
        if not self.stays_down and self.is_active:
            self.note(f"{self.unit} is stopped for the whole run: {reason}")
            self._outage.reason = reason
        self.stop(journal)
        self.stays_down = True

    def start(self, journal: Journal) -> None:
        """Start the unit if we stopped it, or say why it stays stopped."""
        if not (unit := journal.state.stopped_unit):
            return
        if service.is_active(unit):
            self.note(
                f"{unit} was started while ct-ingest had it stopped. If that was before the last "
                "write ended, it serves an old root: restart it."
            )
        elif reason := _reason_to_wait(journal):
            self.note(f"{unit} stays stopped: {reason}")
            self._count_time_down()
            return
        else:
            self._launch(journal.db, unit)
        self._stopped_at = None
        journal.set_stopped_unit(None)

    def keep_redo_log_on(self, db: Database) -> None:
        """The map server turns it off at each start, also one that is not ours."""
        try:
            enable_redo_log(db)
        except Refused as denied:  # work has begun, and giving it up would not turn the log on
            self.note(str(denied))

    def let_clients_fetch(self, db: Database, switched_at: float) -> None:
        """Wait before certificates go that proofs of the old root have named."""
        db.commit()
        if self.is_active or has_responder(db):
            since = max(switched_at, self._started_at or 0)
            sleep(max(0, since + GRACE_SECONDS - monotonic()))

    def _launch(self, db: Database, unit: str) -> None:
        self.say(f"Starting {unit}.")
        self.keep_redo_log_on(db)  # so that the map server's turning it off shows
        db.commit()
        db.make_durable()  # no client may see a root that a crash of MySQL takes back
        self._count_time_down()
        began, since = monotonic(), now_in_mysql(db)
        service.start(unit)
        self._started_at = monotonic()
        if not self._await_start(db, since):
            self.note(
                f"{unit} has not turned InnoDB's redo log off within {SECONDS_TO_CONNECT:.0f} s, "
                f"as the map server does at its start. See `systemctl status {unit}`. If it does "
                "so later, `ingest db redo-log` turns the log on again."
            )
        self._outage.start_seconds += monotonic() - began

    def _await_start(self, db: Database, since: datetime) -> bool:
        try:
            return await_start(db, since, SECONDS_TO_CONNECT)
        except Refused as denied:
            self.note(str(denied))
            return True

    def _count_time_down(self) -> None:
        if self._stopped_at:
            self._outage.seconds += monotonic() - self._stopped_at
            self._stopped_at = monotonic()

    @property
    def _outage(self) -> Outage:
        if self.record.outage is None:
            self.record.outage = Outage()
        return self.record.outage


def _reason_to_wait(journal: Journal) -> str | None:
    db, state = journal.db, journal.state
    if unfit := why_unfit(db, state):
        return unfit
    if state.unfinished and not updates.is_guarded(db):  # its update would cross our open work
        return f"{state.unfinished} is unfinished. Run the same command again."
    if not state.unfinished and has_rows(db, "dirty"):
        return "the tree lacks the domains in `dirty`. Run `ingest smt`."
    is_pruned_daily, now = not state.sole_writer, datetime.now(UTC)
    if is_pruned_daily and state.as_of_is_chosen and (share := expired_share(db, now)) >= 0.5:
        return (
            f"the map is as of an earlier time, and its daily prune would delete about {share:.0%} "
            "of it. Set sole_writer, which refuses its updates, or start it yourself."
        )
    return None
