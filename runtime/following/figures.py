"""A follower's figures, in its one run record: each log's lag, the rate and the stage times."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable
from datetime import UTC, datetime
from statistics import fmean
from typing import NamedTuple

from common.text import count_text
from db.coverage import read_coverage
from db.tree import read_root
from report.following import FollowedLog, Following
from runtime.following.follower import Follower
from runtime.following.logs import Followed
from runtime.run import Run

_WAVES_KEPT = 30
_NOTES_KEPT = 50
_SECONDS_BETWEEN_SAVES = 2
_LONGEST_SILENCE = 3600  # seconds; the lines come ever more seldom up to this


class _Wave(NamedTuple):
    began: float
    ended: float
    rows_so_far: int
    stage_seconds: dict[str, float]


class Figures:
    def __init__(self, run: Run, follower: Follower) -> None:
        self._run, self._follower = run, follower
        self._shown = run.record.following = run.record.following or Following(
            period=follower.period
        )
        self._waves: deque[_Wave] = deque(maxlen=_WAVES_KEPT)
        self._reached: dict[str, int] = {}  # by the log's key
        self._began = self._next_line = self._next_save = time.monotonic()

    def note_turn(self, began: float, changed_logs: Iterable[str] | None) -> None:
        """With the lock, after the map was brought up to date. None stands for any log."""
        run, record = self._run, self._run.record
        for key in list(self._reached) if changed_logs is None else changed_logs:
            self._reached.pop(key, None)
        for key in self._logs.keys() - self._reached.keys():
            covered = read_coverage(run.db, key)
            self._reached[key] = covered[-1][1] + 1 if covered else 0
        seconds = defaultdict[str, float](float)
        for stage in record.work:
            seconds[stage.name] += stage.seconds
        if "commit" in seconds or not self._shown.current_at:
            root = read_root(run.db)
            record.root = root.hex() if root else None
        if "commit" in seconds:
            self._note_wave(_Wave(began, time.monotonic(), record.rows, seconds))
        self._shown.current_at = datetime.now(UTC)
        del record.notes[:-_NOTES_KEPT]
        run.forget_steps()

    def show(self) -> None:
        before = {each.folder: each.current_at for each in self._shown.logs}
        logs = [self._log(key, each, before.get(key)) for key, each in self._logs.items()]
        unknown = self._follower.logs.unknown if self._follower.logs else {}
        self._shown.logs = logs + [FollowedLog(name=n, error=why) for n, why in unknown.items()]
        if self._waves:
            _, since, rows, _ = self._waves[0]
            self._shown.rows_per_second = (self._run.record.rows - rows) / max(
                self._follower.period, time.monotonic() - since
            )
        if time.monotonic() >= self._next_save:
            self._next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES
            self._run.save()

    @property
    def _logs(self) -> dict[str, Followed]:
        return self._follower.logs.logs if self._follower.logs else {}

    def _note_wave(self, wave: _Wave) -> None:
        shown, record, now = self._shown, self._run.record, time.monotonic()
        self._waves.append(wave)
        shown.wave_seconds = fmean(each.ended - each.began for each in self._waves)
        times = [each.stage_seconds for each in self._waves]
        names = dict.fromkeys(name for each in reversed(times) for name in each)
        shown.stage_seconds = {name: fmean(each.get(name, 0) for each in times) for name in names}
        shown.waves += 1
        if now >= self._next_line:
            self._next_line = now + min(_LONGEST_SILENCE, now - self._began)
            counts = count_text(record.rows, "row"), count_text(shown.waves, "wave")
            self._run.say(f"{' in '.join(counts)} so far. Root: {record.root or 'none'}")

    def _log(self, key: str, log: Followed, current_at: datetime | None) -> FollowedLog:
        reached = self._reached.get(key, 0)
        while log.heads and log.heads[0][1] <= reached:
            current_at = log.heads.popleft()[0]
        size = log.tail.size if log.tail else 0
        return FollowedLog(
            name=log.log.name,
            folder=key,
            lag_entries=max(0, size - reached),
            current_at=datetime.now(UTC) if log.is_finished and size <= reached else current_at,
            error=log.error,
        )
