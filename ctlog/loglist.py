"""Log lists of version 3: which logs there are, where, and with which keys."""

import json
import re
import time
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

import httpx
import platformdirs

from common.errors import Refused
from common.files import write_whole
from common.text import printable
from ctlog.errors import BadReply, LogError
from ctlog.keys import usual_form
from ctlog.web import Web
from ctmap.logs import short_name

CHROME = "https://www.gstatic.com/ct/log_list/v3/log_list.json"
ALL_LOGS = "https://www.gstatic.com/ct/log_list/v3/all_logs_list.json"

_LARGEST, _FRESH_SECONDS = 16 << 20, 24 * 3600
# A log's URL names a folder and begins each row, so it is held to the plainest characters.
_URL = re.compile(r"https?://(\w[\w.-]*|\[[\da-fA-F:]+\])(:\d{1,5})?(/[\w~+-][\w.~+-]*)*", re.ASCII)


@dataclass(frozen=True)
class LogInfo:
    url: str  # what names the log: of a static one, the submission URL. It has no final slash
    key: bytes
    description: str = ""
    monitoring_url: str | None = None  # of a static log
    archive: Path | None = None  # read in place of the log
    state: str | None = None
    ends: datetime | None = None  # every certificate in it expires before this time
    names_itself: bool = False  # the URL is only its own word
    is_test: bool = False

    @property
    def folder(self) -> str:
        return self.url.replace("/", "_")

    @property
    def name(self) -> str:
        return short_name(self.folder)

    @property
    def listed_name(self) -> str:
        """The last word of its description, as in: Let's Encrypt 'Oak2026h1'."""
        words = self.description.removesuffix(" log").split()
        return words[-1].strip("'\"") if words else ""

    @property
    def origin(self) -> str:
        return self.url.partition("://")[2]

    @property
    def is_closed(self) -> bool:
        """It takes no more entries."""
        return bool(self.archive) or self.state in ("readonly", "retired", "rejected")

    @property
    def is_static(self) -> bool:
        return bool(self.monitoring_url or self.archive)


def is_url(text: str) -> bool:
    return text.startswith(("http://", "https://"))


def plain_url(text: str) -> str:
    """Without its final slash. Raises ValueError."""
    url = text.rstrip("/")
    with suppress(httpx.InvalidURL, ValueError):
        if len(url) <= 200 and _URL.fullmatch(url):
            parsed = httpx.URL(url)
            if parsed.host and (parsed.port or 0) < 65536:
                return url
    raise ValueError(f"{printable(text[:200])} is not a plain http or https URL")


def read_log_list(
    place: str, web: Web, warn: Callable[[str], None], anew: bool = False
) -> list[LogInfo]:
    """From a file or a URL. A download is kept for a day, unless it is asked for `anew`."""
    try:
        items = _download(place, web, warn, anew) if is_url(place) else _items(_read(Path(place)))
    except BadReply as error:
        raise Refused(f"{printable(place)}: {error}. Correct --log-list.") from None
    except OSError as error:
        raise Refused(f"Cannot read the log list {printable(place)}: {error.strerror}.") from None
    logs: dict[str, LogInfo] = {}
    for item in items:
        try:
            log = _log_in(item)
            if usual_form(logs.setdefault(log.folder, log).key) != usual_form(log.key):
                raise ValueError("an earlier log has its URL, with another key")
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            known = item if isinstance(item, dict) else {}
            title = known.get("description") or known.get("url") or known.get("submission_url")
            reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:300]
            warn(f"The list's log {str(title)[:80]!r} is left out: {printable(reason)}.")
    return list(logs.values())


def _read(path: Path) -> bytes:
    with path.expanduser().open("rb") as file:
        content = file.read(_LARGEST + 1)
    if len(content) > _LARGEST:
        raise BadReply(f"it is larger than {_LARGEST >> 20} MiB, so it is no log list")
    return content


def _download(url: str, web: Web, warn: Callable[[str], None], anew: bool) -> list[Any]:
    name = f"log-list-{sha256(url.encode(errors='replace')).hexdigest()[:16]}.json"
    cache, kept = platformdirs.user_cache_path("ct-ingest") / name, None
    with suppress(OSError, BadReply):
        kept = _items(_read(cache))
        if not anew and 0 <= time.time() - cache.stat().st_mtime < _FRESH_SECONDS:
            return kept

    def attempt() -> list[Any]:
        try:
            items = _items(body := web.get(url, _LARGEST))
        except (httpx.InvalidURL, UnicodeError):
            raise Refused("--log-list is not a valid URL.") from None
        with suppress(OSError):
            cache.parent.mkdir(parents=True, exist_ok=True)
            write_whole(cache, body)
        return items

    try:
        shown = re.sub(r"//[^/]*@", "//", url)
        return web.patiently(f"Cannot get the log list {shown}", attempt, tries=3)
    except LogError as error:
        if kept is None:
            raise LogError(f"{error} Give a copy with --log-list FILE.") from None
        warn(f"{error} An earlier copy is used.")
        return kept


def _items(content: bytes) -> list[Any]:
    def each(operators: Any) -> Iterator[Any]:
        for operator in operators:
            yield from operator.get("logs") or ()
            yield from operator.get("tiled_logs") or ()

    try:
        return list(each(json.loads(content)["operators"]))
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise BadReply(f"it is not a log list: its JSON breaks at {place} ({error.msg})") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadReply(f"it is not a log list: line {line} is not UTF-8") from None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise BadReply("it is not a log list of version 3, as JSON with `operators`") from None


def _log_in(item: Any) -> LogInfo:
    is_static, key = "monitoring_url" in item, b64decode(item["key"])
    ids = sha256(key).digest(), sha256(usual_form(key)).digest()
    if "log_id" in item and b64decode(item["log_id"]) not in ids:
        raise ValueError("its log_id is not that of its key")
    end = (item.get("temporal_interval") or {}).get("end_exclusive")
    ends = datetime.fromisoformat(end) if end else None
    return LogInfo(
        url=plain_url(item["submission_url" if is_static else "url"]),
        key=key,
        description=printable(str(item.get("description", ""))[:200]),
        monitoring_url=plain_url(item["monitoring_url"]) if is_static else None,
        state=next(iter((item.get("state") or {}).keys()), None),
        ends=ends and ends.replace(tzinfo=ends.tzinfo or UTC),
        is_test=item.get("log_type") == "test",
    )
