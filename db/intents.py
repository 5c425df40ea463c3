"""The kinds of change to a map. The journal keeps the open one, so that any run can finish it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from ctmap.bundles import Bundle
from ctmap.logs import Log, short_name
from ctmap.policy import Policy


class Wave(BaseModel, frozen=True):
    """Bundles that go into the map together."""

    kind: Literal["wave"] = "wave"
    number: int
    logs: list[Log]  # in order, with this wave's bundles only, where they are read
    as_of: datetime
    overwrite: bool = False
    first_of_request: int  # the number of the first wave of the same request
    last_of_request: bool = True
    until: Literal["load", "coalesce"] | None = None
    load: Literal["sql", "import"] = "sql"
    lacks_room_aside: bool = False  # so it writes over the payloads that the map server reads
    map_bytes: int | None = None  # the map's size before it, for the run that finishes it
    checksums: list[str] = []  # known once it is parsed; empty for an unreadable bundle
    expires: bool = False  # it also unlinks what has expired by `as_of`
    # A follower's, of rows that the ledger lacks. A bundle that grew keeps one row there.
    is_small_news: bool = False

    @property
    def title(self) -> str:
        names = [log.name for log in self.logs]
        return f"{len(names)} logs" if len(names) > 3 else ", ".join(names) or "expiries"

    @property
    def size(self) -> int:
        return sum(log.size for log in self.logs)

    @property
    def new_size(self) -> int:
        """Without the beginnings of grown bundles, which are not read again."""
        return sum(bundle.new_size for _, bundle in self.bundles)

    @property
    def bundles(self) -> list[tuple[Log, Bundle]]:
        return [(log, bundle) for log in self.logs for bundle in log.bundles]

    def __str__(self) -> str:
        return f"wave {self.number} of {self.title}"


class Prune(BaseModel, frozen=True):
    kind: Literal["prune"] = "prune"
    cut: datetime

    def __str__(self) -> str:
        return "a prune"


class Removal(BaseModel, frozen=True):
    """A log leaves the map, with all that the other logs' bundles do not hold."""

    log: str  # its key
    folders: list[str]  # the server folders that hold the other logs' bundles
    lost_bundles: int = 0  # of the other logs, which the operator gave up
    drops_foreign: bool = False  # another writer's certificates go too


class Repair(BaseModel, frozen=True):
    """Derives all from the certificates again, after a change of them or of the rule for links."""

    kind: Literal["repair"] = "repair"
    removes: Removal | None = None
    link_looked_up: bool | None = None  # the map's new setting

    def __str__(self) -> str:
        if self.removes:
            return f"the removal of {short_name(self.removes.log)}"
        return "a repair" if self.link_looked_up is None else "a conversion"


class TreeUpdate(BaseModel, frozen=True):
    kind: Literal["tree update"] = "tree update"

    def __str__(self) -> str:
        return "a tree update"


class PolicyChange(BaseModel, frozen=True):
    kind: Literal["policy"] = "policy"
    adds: list[Policy] = []
    removes: str | None = None  # a policy's id

    def __str__(self) -> str:
        return "a change of policies"


Intent = Wave | Prune | Repair | TreeUpdate | PolicyChange
