"""The history of heads: a row for each head, and one for each log that moved with it.

The responder sends the `..._query` texts through its own pool, and gets numbers as bytes.
"""

import zlib
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from common.errors import IngestError
from ctmap.ids import ID_SIZE, digest
from ctmap.map_head import MapHead, skip_number
from db.catalog import stored_columns
from db.connection import Database, Row

HEAD_COLUMNS, LOG_COLUMNS = 10, 4
SLOTS_QUERY = "SELECT IFNULL(MAX(slot), 0) FROM ingest_head_logs"
_LONGEST_CHANGE = 600  # bytes; after that the log's text is stored whole again
_HEADS_AT_ONCE = 1000
_EPOCH = datetime.fromtimestamp(0, UTC)
# A head's links are the stored hashes of the heads that it names.
_HEADS = """
SELECT h.number, h.time, h.since, h.root, h.as_of, h.link_looked_up, h.logs_hash,
    previous.hash, skip.hash, h.hash
FROM ingest_heads AS h
LEFT JOIN ingest_heads AS previous ON previous.number = h.number - 1
LEFT JOIN ingest_heads AS skip ON skip.number = CAST(h.number & (h.number - 1) AS SIGNED)
"""


class DamagedHead(IngestError):
    def __init__(self, number: int) -> None:
        super().__init__(f"The stored head {number} is damaged. See `ingest verify`.")
        self.number = number


class StoredLog(NamedTuple):
    """A log's text in some head. Most rows hold only what differs from an earlier, whole one."""

    text: bytes
    base_number: int
    base_text: bytes


StoredLogs = dict[int, StoredLog]  # by slot. A log keeps its slot until it is removed


def heads_query(numbers: Iterable[int]) -> str:
    listed = ",".join(f"{number:d}" for number in numbers)
    return f"{_HEADS} WHERE h.number IN ({listed}) ORDER BY h.number DESC"


def heads_in(rows: Iterable[Row], numbers: Iterable[int]) -> list[MapHead]:
    """Newest first. Raises DamagedHead, also for one that is not stored."""
    heads = [_head_in(row) for row in rows]
    if missing := set(numbers).difference(head.number for head in heads):
        raise DamagedHead(min(missing))
    return heads


def _head_in(row: Row) -> MapHead:
    number, time, since, root, as_of, link_looked_up, logs_hash, previous, skip, hash_ = row
    try:
        head = MapHead(
            *(int(number), _moment(time), _moment(since), root or None, _moment(as_of)),
            *(bool(int(link_looked_up)), logs_hash, previous or None, skip or None),
        )
    except OverflowError:
        raise DamagedHead(int(number)) from None
    if head.hash != hash_:
        raise DamagedHead(head.number)
    return head


def logs_query(number: int, slots: int) -> str:
    """One index lookup for each log, however long the history is."""
    latest = " UNION ALL ".join(
        f"SELECT {slot} AS slot, MAX(number) AS number FROM ingest_head_logs "
        f"WHERE slot = {slot} AND number <= {number:d}"
        for slot in range(1, max(slots, 1) + 1)
    )
    return (
        f"SELECT own.slot, own.base, base.text, own.text FROM ({latest}) AS latest "
        "STRAIGHT_JOIN ingest_head_logs AS own "
        "ON own.slot = latest.slot AND own.number = latest.number "
        "STRAIGHT_JOIN ingest_head_logs AS base ON base.slot = own.slot AND base.number = own.base"
    )


def logs_in(rows: Iterable[Row], head: MapHead) -> StoredLogs:
    """Raises DamagedHead."""
    logs = {}
    try:
        for slot, base_number, base, own in rows:
            if base_text := zlib.decompress(base):
                text = base_text if own == base else _applied(zlib.decompress(own), base_text)
                logs[int(slot)] = StoredLog(text, int(base_number), base_text)
    except (zlib.error, ValueError):
        raise DamagedHead(head.number) from None
    if digest(text_of(logs)) != head.logs_hash:
        raise DamagedHead(head.number)
    return logs


def text_of(logs: StoredLogs) -> bytes:
    return b"".join(sorted(log.text for log in logs.values()))


def has_history(db: Database) -> bool:
    """Only a command that writes adds the tables to an earlier release's map."""
    return bool(stored_columns(db, "ingest_heads") and last_number(db))


def last_number(db: Database) -> int:
    return int(db.value("SELECT MAX(number) FROM ingest_heads") or 0)


def number_at(db: Database, moment: datetime) -> int | None:
    """Of the head that was served then."""
    sql = "SELECT number FROM ingest_heads WHERE time <= %s ORDER BY time DESC, number DESC LIMIT 1"
    number: int | None = db.value(sql, _seconds(moment))
    return number


def read_heads(db: Database, numbers: Sequence[int]) -> list[MapHead]:
    return heads_in(db.rows(heads_query(numbers)), numbers)


def read_logs(db: Database, head: MapHead) -> StoredLogs:
    return logs_in(db.rows(logs_query(head.number, db.value(SLOTS_QUERY))), head)


def links_of(db: Database, number: int) -> tuple[bytes | None, bytes | None]:
    """For a new head. A link to a lost one is all zeros."""
    linked = number - 1, skip_number(number)
    sql = "SELECT number, hash FROM ingest_heads WHERE number IN %s"
    stored: dict[int, bytes] = dict(db.rows(sql, linked))
    previous, skip = (stored.get(each, bytes(ID_SIZE)) if each else None for each in linked)
    return previous, skip


def store(db: Database, head: MapHead, before: StoredLogs, texts: Mapping[bytes, bytes]) -> None:
    """`texts` has the head's logs by their first lines. The caller commits."""
    number, rows, new = head.number, [], dict(texts)
    slots = db.value(SLOTS_QUERY)
    # After a damaged head nothing is known of the slots, so all of them are emptied.
    for slot in before or range(1, slots + 1):
        if not (old := before.get(slot)) or not (text := new.pop(first_line(old.text), b"")):
            rows.append((slot, number, number, b""))
        elif text != old.text:
            change = _change(text, old.base_text)
            if len(change) <= _LONGEST_CHANGE:
                rows.append((slot, number, old.base_number, change))
            else:
                rows.append((slot, number, number, text))
    rows += [(slot, number, number, text) for slot, text in enumerate(new.values(), slots + 1)]
    if packed := [(*key, zlib.compress(text)) for *key, text in rows]:
        db.write(f"REPLACE INTO ingest_head_logs VALUES {', '.join(['%s'] * len(rows))}", *packed)
    times = map(_seconds, (head.time, head.since, head.as_of))
    row = number, head.hash, *times, head.root, head.link_looked_up, head.logs_hash
    db.write("INSERT INTO ingest_heads VALUES %s", row)


def first_line(text: bytes) -> bytes:
    return text[: text.index(b"\n")]


def forget_history(db: Database) -> None:
    """The caller commits."""
    db.write("DELETE FROM ingest_heads")
    db.write("DELETE FROM ingest_head_logs")


def damaged_numbers(db: Database, last: int) -> Iterator[int]:
    """Of the heads that are lost, or do not fit their hash, their links or their logs."""
    slots, bases, texts = range(db.value(SLOTS_QUERY) + 1), dict[int, bytes](), dict[int, bytes]()
    for first in range(1, last + 1, _HEADS_AT_ONCE):
        window = first, min(last, first + _HEADS_AT_ONCE - 1)
        heads = {r[0]: r for r in db.rows(f"{_HEADS} WHERE h.number BETWEEN %s AND %s", *window)}
        moved: dict[int, list[Row]] = {}
        sql = "SELECT * FROM ingest_head_logs WHERE slot IN %s AND number BETWEEN %s AND %s"
        for slot, number, base, packed in db.rows(sql, tuple(slots), *window):
            moved.setdefault(number, []).append((slot, base == number, packed))
        for number in range(first, window[1] + 1):
            try:
                for slot, is_whole, packed in moved.get(number, ()):
                    text = zlib.decompress(packed)
                    bases[slot] = text if is_whole else bases[slot]
                    texts[slot] = text if is_whole else _applied(text, bases[slot])
                if _head_in(heads[number]).logs_hash != digest(b"".join(sorted(texts.values()))):
                    yield number
            except (DamagedHead, KeyError, ValueError, zlib.error):
                yield number


def _change(text: bytes, base: bytes) -> bytes:
    """For each line: how many bytes of the base's line stay, and what follows them."""
    return b"\n".join(map(_changed_line, text.splitlines(), base.splitlines()))


def _changed_line(new: bytes, old: bytes) -> bytes:
    kept = bisect(range(1, len(new) + 1), False, key=lambda size: not old.startswith(new[:size]))
    return b"%d %b" % (kept, new[kept:])


def _applied(change: bytes, base: bytes) -> bytes:
    changes = (line.split(b" ", 1) for line in change.splitlines())
    lines = zip(changes, base.splitlines(), strict=True)
    return b"".join(old[: int(kept)] + rest + b"\n" for (kept, rest), old in lines)


def _seconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(seconds=1)


def _moment(seconds: int | bytes) -> datetime:
    return _EPOCH + timedelta(seconds=int(seconds))
