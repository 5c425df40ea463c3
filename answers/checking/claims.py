"""What a head claims of a log's entry, and which log it means."""

from collections.abc import Iterable

from ctlog.heads import Head
from ctlog.loglist import LogInfo
from ctmap.certificate import names_in, read_expiry
from ctmap.logs import log_key
from ctmap.map_head import CoveredLog, MapHead, SignedHead
from ctmap.names import linked_names
from ctmap.ranges import Range


def claiming(signed: SignedHead, log_name: str, index: int) -> CoveredLog | None:
    """The head's lines about that log, if they cover the index."""
    named = (log for log in signed.logs if log.name == log_name)
    return next((log for log in named if is_among(index, log.covered)), None)


def is_among(index: int, ranges: Iterable[Range]) -> bool:
    return any(first <= index <= last for first, last in ranges)


def is_live(head: MapHead, der: bytes) -> bool:
    """Raises Unreadable for a certificate that a map rejects."""
    return read_expiry(der)[0] >= head.as_of.timestamp()


def owed_domains(head: MapHead, der: bytes) -> set[bytes]:
    """Those that must list a covered certificate. Raises Unreadable."""
    return linked_names(names_in(der), head.link_looked_up) if is_live(head, der) else set()


def quoted_head(log: CoveredLog, index: int) -> Head | None:
    """The log's head that the map quotes, if it reaches the index. Raises ValueError.

    An entry is proved under this head where possible, so a log that forks cannot frame the map.
    """
    return Head(*log.signed) if log.signed and index < log.signed.size else None


def listed_log(log: CoveredLog, listed: Iterable[LogInfo]) -> LogInfo | None:
    url, folder = (log.url or "").rstrip("/"), log_key(log.name).rstrip("_")
    fitting = (e for e in listed if url in (e.url, e.monitoring_url) or folder == e.folder)
    return next(fitting, None)
