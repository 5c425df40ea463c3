"""A head: what a root holds, and since when. docs/heads.md defines these texts.

Each value has one spelling, so a text that is read and written again has the same hash.
"""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from common.errors import IngestError
from ctmap.ids import digest
from ctmap.ranges import Range, merged, without

MOST_RANGES = 10_000  # in one line
LATEST_ZONE = timedelta(hours=14)  # F-PKI's map server prunes at its local time
LARGEST_REPLY = 32 << 20
LARGEST_PATH_REPLY = 1 << 20
_LARGEST_TEXT = 1000  # of a head or a statement

_NUMBER, _INDEX, _HASH = r"[1-9]\d{0,14}", r"\d{1,19}", r"[0-9a-f]{64}"
_TIME, _BASE64 = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", r"[A-Za-z0-9+/=]{1,3000}"
_WORD = r"[!-~]{1,3100}"
_RANGES = rf"-|{_INDEX}-{_INDEX}(?:,{_INDEX}-{_INDEX}){{0,{MOST_RANGES - 1}}}"


class BadHead(IngestError):
    """The message quotes nothing of the text."""


class _Form:
    """Lines of a name, a space and a value, in a fixed order."""

    def __init__(self, what: str, lines: dict[str, str]) -> None:
        self._what, self._names = what, list(lines)
        self._pattern = "".join(f"{name} ({value})\n" for name, value in lines.items())

    def text(self, *values: object) -> bytes:
        lines = zip(self._names, values, strict=True)
        return "".join(f"{name} {value or '-'}\n" for name, value in lines).encode()

    def values(self, text: bytes) -> list[str]:
        """An absent value is empty."""
        if not (match := re.fullmatch(self._pattern, text.decode("latin-1"), re.ASCII)):
            raise self.error
        return ["" if value == "-" else value for value in match.groups()]

    @property
    def error(self) -> BadHead:
        return BadHead(f"The text is no {self._what} of version 1.")


_HEAD = _Form(
    "head",
    {
        "ct-ingest-head": "1",
        "number": _NUMBER,
        "time": _TIME,
        "since": _TIME,
        "root": f"-|{_HASH}",
        "as-of": _TIME,
        "names": "exact|looked-up",
        "logs": _HASH,
        "previous": f"-|{_HASH}",
        "skip": f"-|{_HASH}",
    },
)
_LOG = _Form(
    "list of logs",
    {
        "log": _WORD,
        "url": _WORD,
        "tiles": _WORD,
        "key": f"-|{_BASE64}",
        "covered": _RANGES,
        "proved": _RANGES,
        "signed": f"-|{_INDEX} {_INDEX} {_BASE64} {_BASE64}",
    },
)
_STATEMENT = _Form(
    "statement",
    {"ct-ingest-statement": "1", "head": _HASH, "serving": f"-|{_NUMBER}", "time": _TIME},
)


class TreeHead(NamedTuple):
    """A log's own signed head. `ctlog.heads.Head` has the same fields, and checks them."""

    size: int
    timestamp: int  # milliseconds
    root: bytes
    signature: bytes


@dataclass(frozen=True)
class CoveredLog:
    name: str  # its folder's
    url: str | None = None
    tiles: str | None = None  # a static log's monitoring URL
    key: bytes | None = None  # a SubjectPublicKeyInfo
    covered: tuple[Range, ...] = ()  # the indexes of the rows that were read and not rejected
    proved: tuple[Range, ...] = ()  # those of them that are known to be the log's own entries
    signed: TreeHead | None = None

    @property
    def log_id(self) -> bytes | None:
        return digest(self.key) if self.key else None

    @cached_property
    def text(self) -> bytes:
        signed = self.signed
        return _LOG.text(
            _quoted(self.name),
            _quoted(self.url or ""),
            _quoted(self.tiles or ""),
            _base64(self.key or b""),
            ",".join(f"{first}-{last}" for first, last in self.covered),
            ",".join(f"{first}-{last}" for first, last in self.proved),
            signed and " ".join([*map(str, signed[:2]), *map(_base64, signed[2:])]),
        )

    @classmethod
    def parse(cls, text: bytes) -> Self:
        name, url, tiles, key, covered, proved, signed = _LOG.values(text)
        try:
            log = cls(
                *(_unquoted(name), _unquoted(url) or None, _unquoted(tiles) or None),
                *(b64decode(key) or None, _ranges(covered), _ranges(proved)),
                _tree_head(*signed.split()) if signed else None,
            )
        except ValueError:
            raise _LOG.error from None
        if log.text != text or not name or without(log.proved, log.covered):
            raise _LOG.error
        return log


@dataclass(frozen=True)
class MapHead:
    number: int  # from 1
    time: datetime  # from then on its root was served
    since: datetime  # when this history began, or was last restored from a backup
    root: bytes | None  # an empty map has none
    as_of: datetime  # each covered entry whose NotAfter is not before this is in the map
    link_looked_up: bool
    logs_hash: bytes
    previous: bytes | None
    skip: bytes | None  # the hash of head `skip_number(number)`

    @cached_property
    def text(self) -> bytes:
        return _HEAD.text(
            *(1, self.number, _time(self.time), _time(self.since), _hex(self.root)),
            *(_time(self.as_of), "looked-up" if self.link_looked_up else "exact"),
            *(_hex(self.logs_hash), _hex(self.previous), _hex(self.skip)),
        )

    @property
    def hash(self) -> bytes:
        return digest(self.text)

    @property
    def links(self) -> list[tuple[int, bytes | None]]:
        """The number and the hash of each earlier head that this one names."""
        both = (self.number - 1, self.previous), (skip_number(self.number), self.skip)
        return [(number, hash_) for number, hash_ in both if number]

    @classmethod
    def parse(cls, text: bytes) -> Self:
        _, number, time, since, root, as_of, names, logs, previous, skip = _HEAD.values(text)
        try:
            head = cls(
                *(int(number), datetime.fromisoformat(time), datetime.fromisoformat(since)),
                *(bytes.fromhex(root) or None, datetime.fromisoformat(as_of), names != "exact"),
                *(
                    bytes.fromhex(logs),
                    bytes.fromhex(previous) or None,
                    bytes.fromhex(skip) or None,
                ),
            )
        except ValueError:
            raise _HEAD.error from None
        has_links = bool(previous), bool(skip)
        if head.text != text or has_links != (head.number > 1, skip_number(head.number) > 0):
            raise _HEAD.error
        return head


@dataclass(frozen=True)
class Statement:
    """What the responder signs. It is longer than a root, so it cannot be taken for one."""

    head_hash: bytes
    serving: int | None  # the number of the head whose root is served at `time`, if it has one
    time: datetime

    @property
    def text(self) -> bytes:
        return _STATEMENT.text(1, self.head_hash.hex(), self.serving, _time(self.time))

    @classmethod
    def parse(cls, text: bytes) -> Self:
        _, head, serving, time = _STATEMENT.values(text)
        try:
            found = cls(
                bytes.fromhex(head), int(serving or 0) or None, datetime.fromisoformat(time)
            )
        except ValueError:
            raise _STATEMENT.error from None
        if found.text != text:
            raise _STATEMENT.error
        return found


@dataclass(frozen=True)
class SignedHead:
    """The reply of `/gethead`. Its parts fit each other. The caller checks the signature."""

    head: MapHead
    logs: tuple[CoveredLog, ...]
    statement: Statement
    signature: bytes  # RSA PKCS #1 v1.5 with SHA-256, over `statement.text`

    @property
    def body(self) -> bytes:
        return head_reply(self.head, logs_text(self.logs), self.statement, self.signature)

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            fields = _json(body, LARGEST_REPLY)
            if not isinstance(fields, dict):
                raise TypeError
            head, logs, statement, signature = (
                fields[name].encode("ascii") for name in ("head", "logs", "statement", "signature")
            )
            signature = b64decode(signature, validate=True)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise BadHead("The reply is no signed head.") from None
        if max(len(head), len(statement)) > _LARGEST_TEXT:
            raise BadHead("The reply is no signed head.")
        parsed, stated = MapHead.parse(head), Statement.parse(statement)
        if stated.head_hash != parsed.hash or digest(logs) != parsed.logs_hash:
            raise BadHead("The statement, the head and its list of logs do not belong together.")
        return cls(parsed, parse_logs(logs), stated, signature)


def head_reply(head: MapHead, logs: bytes, statement: Statement, signature: bytes) -> bytes:
    texts = {"head": head.text, "logs": logs, "statement": statement.text}
    fields = {name: text.decode() for name, text in texts.items()}
    return json.dumps(fields | {"signature": _base64(signature)}).encode() + b"\n"


def logs_text(logs: Iterable[CoveredLog]) -> bytes:
    return b"".join(sorted(log.text for log in logs))


def parse_logs(text: bytes) -> tuple[CoveredLog, ...]:
    starts = [match.start() for match in re.finditer(rb"(?m)^log ", text)]
    ends = [*starts[1:], len(text)]
    logs = tuple(CoveredLog.parse(text[a:b]) for a, b in zip(starts, ends, strict=False))
    if logs_text(logs) != text or len({log.name for log in logs}) != len(logs):
        raise _LOG.error
    return logs


def skip_number(number: int) -> int:
    """The number without its lowest set bit. 0 means that the head has no skip link."""
    return number & (number - 1)


def path_numbers(older: int, newer: int) -> list[int]:
    """The heads whose links lead from the newer down to the older, which is the last of them."""
    numbers = []
    while newer > older:
        newer = skip_number(newer) if skip_number(newer) >= older else newer - 1
        numbers.append(newer)
    return numbers


def path_reply(heads: Iterable[MapHead]) -> bytes:
    return json.dumps([head.text.decode() for head in heads]).encode() + b"\n"


def parse_path(body: bytes) -> list[MapHead]:
    """The reply of `/getheadpath`."""
    try:
        if not isinstance(texts := _json(body, LARGEST_PATH_REPLY), list):
            raise TypeError
        return [MapHead.parse(text.encode("ascii")) for text in texts]
    except (ValueError, TypeError, AttributeError):
        raise BadHead("The reply is no list of heads.") from None


def ancestor(newer: MapHead, path: Sequence[MapHead], number: int) -> MapHead:
    """The head of that number in the newer one's history. Raises BadHead if the path is none."""
    if number > newer.number or [h.number for h in path] != path_numbers(number, newer.number):
        raise BadHead(f"The path does not lead from head {newer.number} to head {number}.")
    hashes = {head.number: head.hash for head in path}
    for head in (newer, *path):
        if any(hashes.get(linked, hash_) != hash_ for linked, hash_ in head.links):
            raise BadHead(f"Head {head.number} names another head than the path has.")
    return path[-1] if path else newer


def _json(body: bytes, largest: int) -> object:
    # Our replies have few values. Millions of small ones would take long, and much memory.
    if len(body) > largest or body.count(b"[") + body.count(b"{") > 100:
        raise ValueError
    return json.loads(body)


def _ranges(text: str) -> tuple[Range, ...]:
    pairs = (each.partition("-") for each in text.split(",") if each)
    ranges = merged((int(first), int(last)) for first, _, last in pairs)
    if ranges and ranges[-1][1] >= 2**63:
        raise ValueError
    return tuple(ranges)


def _tree_head(size: str, timestamp: str, root: str, signature: str) -> TreeHead:
    return TreeHead(int(size), int(timestamp), b64decode(root), b64decode(signature))


def _time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def _hex(hash_: bytes | None) -> str:
    return (hash_ or b"").hex()


def _base64(data: bytes) -> str:
    return b64encode(data).decode()


def _quoted(text: str) -> str:
    return "%2D" if text == "-" else quote(text, ":/+", errors="surrogateescape")


def _unquoted(text: str) -> str:
    return unquote(text, errors="surrogateescape")
