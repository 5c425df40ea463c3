"""What we keep about a log in its folder's proofs/: its head, and which bundles are proved."""

import fcntl
import json
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from common.files import write_whole
from common.text import time_text
from ctlog.audit_record import with_audits
from ctlog.errors import Conflict, LogError, NotProved
from ctlog.heads import Head
from ctlog.keys import usual_form
from ctlog.liveness import is_live
from ctmap.bundles import bundle_named
from ctmap.logs import log_in
from ctmap.ranges import Range, count_of, merged, without

if TYPE_CHECKING:  # `ingest status` needs no HTTP client
    from ctlog.loglist import LogInfo
    from ctlog.reader import LogReader

VERSION, _EVIDENCE_VERSION = 2, 1
FOLDER = "proofs"
_EARLIER_HEADS = 16
_RECENT_BUNDLES = 200  # the older ones have a file of their own, which is seldom written

Bundles = dict[str, tuple[int, str]]  # by name: size, checksum
# `ingest follow` reads each log's state several times a wave.
_last_read: dict[Path, tuple[object, Bundles]] = {}


@dataclass
class State:
    url: str
    key: str  # base64
    head: Head  # the largest that was verified
    checked: str = ""  # when the log last answered
    earlier: list[Head] = field(default_factory=list)  # a frontend that lags may serve these
    bundles: Bundles = field(default_factory=dict)  # ours, in the order of their making
    unbound: list[int] = field(default_factory=list)  # rejected for what the log did not sign
    publishing: tuple[str, int, str, str | None] | None = None  # as in `bundles`; what it replaces
    monitoring_url: str | None = None

    @property
    def fetched(self) -> list[Range]:
        named = (bundle_named(name, 0, 0) for name in self.bundles)
        return merged((bundle.first, bundle.last) for bundle in named if bundle)

    @property
    def proved(self) -> list[Range]:
        unbound = ((index, index) for index in self.unbound)
        return without(self.fetched, unbound)

    def has_key(self, key: bytes) -> bool:
        with suppress(ValueError):
            return usual_form(b64decode(self.key)) == usual_form(key)
        return False

    def in_bundles(self, indexes: Iterable[int]) -> list[int]:
        fetched = cache(lambda: self.fetched)
        return [n for n in indexes if not without([(n, n)], fetched())]


class Store:
    def __init__(self, server_folder: Path) -> None:
        self.server_folder, self.folder = server_folder, server_folder / FOLDER
        self._file, self._older_file = self.folder / "state.json", self.folder / "bundles.json"
        self._older: Bundles = {}
        self.state = self._read()

    @property
    def conflicts(self) -> list[Path]:
        return sorted(self.folder.glob("conflict-*.json"))

    @contextmanager
    def locked(self, log: "LogInfo | None" = None) -> Iterator[None]:
        """Only one process changes the store. With a `log`, it must be that log's."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FolderBusy(f"Another command is at work in {self.server_folder}.") from None
            for leftover in self.folder.glob("*.tmp"):
                leftover.unlink()
            self.state = self._read()
            if log and self.state and not self.state.has_key(log.key):
                raise LogError(
                    f"{self.server_folder} was proved with another key. Check the log list or "
                    "--key. If this is a new log at the same URL, move that folder away."
                )
            yield

    def advance(self, reader: "LogReader", saves_after: timedelta = timedelta()) -> Head:
        """The largest head so far, once the log's present one is proved consistent with it.

        A head that is no larger is saved only if the last one was saved so long ago.
        """
        if self.conflicts:
            raise Conflict(
                f"The log has signed two histories, as {self.conflicts[0]} shows. It is not "
                "fetched while that file is there."
            )
        log, head = reader.log, reader.head()
        state = self.state = self.state or State(log.url, b64encode(log.key).decode(), head)
        if (head.size, head.root) not in ((e.size, e.root) for e in (state.head, *state.earlier)):
            self._check(reader, state, head)
        if head.size > state.head.size:
            state.earlier = [state.head, *state.earlier][:_EARLIER_HEADS]
        elif time_text((now := datetime.now(UTC)) - saves_after) < state.checked <= time_text(now):
            return state.head
        state.head = max(state.head, head, key=lambda each: (each.size, each.timestamp))
        state.monitoring_url = log.monitoring_url or state.monitoring_url
        state.checked = time_text(datetime.now(UTC))
        self.save()
        return state.head

    def save(self) -> None:
        assert self.state
        head, earlier = self.state.head.as_json(), [each.as_json() for each in self.state.earlier]
        bundles = self.state.bundles
        is_long = len(bundles) - len(self._older) > 2 * _RECENT_BUNDLES
        if is_long or not self._older.items() <= bundles.items():
            self._older = dict(list(bundles.items())[:-_RECENT_BUNDLES])
            older = {"version": VERSION, "bundles": self._older}
            write_whole(self._older_file, json.dumps(older).encode())
        recent = {name: each for name, each in bundles.items() if name not in self._older}
        fields = vars(self.state) | {"head": head, "earlier": earlier, "bundles": recent}
        fields["has_older"] = bool(self._older)
        write_whole(self._file, json.dumps({"version": VERSION, **fields}).encode())

    def _check(self, reader: "LogReader", state: State, head: Head) -> None:
        older, newer = sorted((state.head, head), key=lambda each: each.size)
        try:
            reader.check_consistent(older, newer)
        except Conflict as error:
            file = self._keep(f"conflict-{older.size}-{newer.size}.json", state, head)
            raise Conflict(f"{error} Both are in {file}: send it to the log's operator.") from None
        except LogError as error:
            if head is newer and not isinstance(error, NotProved):
                raise
            file = self._keep(f"suspect-{state.head.size}.json", state, head)
            raise NotProved(
                f"The log does not prove that its heads of size {older.size:,} and "
                f"{newer.size:,} are consistent, so they may conflict. Both are in {file}. {error}"
            ) from None

    def _keep(self, name: str, state: State, other: Head) -> Path:
        heads = [state.head.as_json(), other.as_json()]
        evidence = {"version": _EVIDENCE_VERSION, "url": state.url, "key": state.key}
        if not (file := self.folder / name).exists():
            write_whole(file, json.dumps(evidence | {"heads": heads}, indent=2).encode())
        return file

    def _read(self) -> State | None:
        self._older = {}
        try:
            fields = json.loads(self._file.read_bytes())
            if (version := fields.pop("version")) not in (1, VERSION):
                raise LogError(f"{self._file} has version {version}. Use a newer ct-ingest.")
            if fields.pop("has_older", False):
                self._older = _older_bundles(self._older_file)
            state = State(**fields | {"head": Head.from_json(fields["head"])})
            state.earlier = [Head.from_json(each) for each in fields["earlier"]]
            state.bundles = self._older | _bundles(state.bundles)
            state.unbound = [int(index) for index in state.unbound]
            if state.publishing:
                name, size, checksum, old = state.publishing
                if not all(bundle_named(each, 0, 0) for each in (name, old or name)):
                    raise ValueError(name)
                state.publishing = name, size, checksum, old
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, TypeError, KeyError, AttributeError):
            raise LogError(
                f"{self._file} is damaged. Restore it, or move it away: then the bundles stay, "
                "and count as not proved."
            ) from None
        return state


def _bundles(stored: dict[str, Any]) -> Bundles:
    return {name: (size, checksum) for name, (size, checksum) in stored.items()}


def _older_bundles(file: Path) -> Bundles:
    try:
        status = file.stat()
        identity = status.st_ino, status.st_mtime_ns, status.st_size
        if (read := _last_read.get(file)) is None or read[0] != identity:
            read = _last_read[file] = identity, _bundles(json.loads(file.read_bytes())["bundles"])
    except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
        raise LogError(
            f"{file} is damaged or gone. Restore it, or move state.json away: then the bundles "
            "stay, and count as not proved."
        ) from None
    return read[1]


class FolderBusy(LogError):
    pass


def proof_status(server_folder: Path) -> dict[str, Any] | None:
    """How much of a log is proved, and against which head. It asks no log."""
    store = Store(server_folder)
    if not (state := store.state):
        return None
    log, head = log_in(server_folder, loose=False), state.head
    held = [(each.first, each.last) for each in (log.bundles if log else ())]
    reached = max((last + 1 for _, last in merged([*held, *state.fetched])), default=0)
    proved = with_audits(server_folder, state.proved)
    return {
        "url": state.url,
        "head": head_summary(head),
        "checked": state.checked,
        "live": is_live(server_folder),
        "proved": count_of(proved),
        "proved_ranges": proved,
        "unbound": len(state.unbound),
        "behind": max(0, head.size - reached),
        "conflict": str(store.conflicts[0]) if store.conflicts else None,
    }


def head_summary(head: Head) -> dict[str, Any]:
    signed = time_text(datetime.fromtimestamp(head.timestamp // 1000, UTC))
    return {"size": head.size, "root": head.root.hex(), "time": signed}


def forget_position(server_folder: Path) -> None:
    """Have bundles that are no longer in the folder count as never fetched. The head stays."""
    if (store := Store(server_folder)).state:
        with store.locked():
            state = store.state
            assert state
            ours = state.bundles.items()
            state.bundles = {name: each for name, each in ours if (server_folder / name).exists()}
            state.unbound = state.in_bundles(state.unbound)
            store.save()
