"""What `ingest follow` keeps in its run record, in place of a line for each stage of each wave."""

from datetime import datetime

from pydantic import BaseModel


class FollowedLog(BaseModel):
    name: str
    folder: str | None = None  # None for a name that stands for no log
    lag_entries: int = 0  # of its latest head, beyond the map's last
    current_at: datetime | None = None  # the map has all that the log showed at this time
    error: str | None = None  # of its last fetch

    def lag_seconds(self, now: datetime, started: datetime) -> float:
        """`started` is when the following began, which counts until the log is caught up with."""
        return max(0, (now - (self.current_at or started)).total_seconds())


class Following(BaseModel):
    period: float  # seconds
    waves: int = 0
    current_at: datetime | None = None  # when the map last had all that the source held for it
    # Over the latest waves:
    rows_per_second: float = 0
    wave_seconds: float = 0  # the mean, from taking the lock to giving it up
    stage_seconds: dict[str, float] = {}
    logs: list[FollowedLog] = []
