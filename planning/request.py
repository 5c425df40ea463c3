"""What `ingest run` was asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Literal

from ctmap.logs import Log

Until = Literal["copy", "load", "coalesce"]


@dataclass(frozen=True)
class Request:
    logs: Sequence[tuple[Log, Path | None]]  # in order, each with the store that it is copied to
    others: Sequence[Log] = ()  # the whole source, for the projection of what remains
    until: Until | None = None
    force: bool = False
    is_scheduled: bool = False  # so it prunes once a day, and brings nothing pruned back
    choices: Sequence[object] = ()  # the values of the settings that decide which rows go in
    now: datetime | None = None  # a follower's as-of time
    expires: bool = False  # each wave also takes out what has expired

    @property
    def folders(self) -> list[Path]:
        """Where workers read bundles."""
        return list({store or Path(log.location) for log, store in self.logs})

    @property
    def title(self) -> str:
        names = [log.name for log, _ in self.logs]
        return ", ".join(names) if len(names) <= 3 else f"{len(names)} logs"

    @property
    def signature(self) -> str:
        """The same for the same command, so that the command goes on where it stopped."""
        logs = sorted(log.folder for log, _ in self.logs)
        return sha256(ascii((logs, *map(str, [*self.choices, self.force]))).encode()).hexdigest()
