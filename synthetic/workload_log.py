"""The workload's rows as a signed static log, for the demo."""

from functools import cache, lru_cache
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from pybase64 import b64decode

from ctlog.fetching import Fetched, Watcher, fetch_log
from ctlog.finding import open_log
from ctlog.gaps import Wish
from ctlog.loglist import LogInfo
from ctlog.store import Store
from ctlog.web import Web
from ctmap.der import children, element
from synthetic import workload
from synthetic.der import extension, sequence, tagged
from synthetic.static_log import (
    STARTED,
    TILE,
    Entry,
    SyntheticLog,
    certificate_entry,
    precertificate_entry,
    tile_path,
)

_POISON = extension("2b06010401d679020403", tagged(5), critical=True)
# Fixed, so that a second demo in the same folder meets the same log. It protects nothing.
_KEY = 2036


class WorkloadLog:
    """It is published as an archive in `folder`, and fetched from there into the source."""

    def __init__(self, folder: Path, source: Path) -> None:
        self._folder, self._source = folder, source
        key = ec.derive_private_key(_KEY, ec.SECP256R1())
        self._log = SyntheticLog(workload.LOG_URL, lru_cache(TILE)(workload_entry), key)

    def grow_and_fetch(self, rows: int, watcher: Watcher) -> Fetched:
        """Up to so many rows. A log never shrinks, so an earlier demo's size is the least."""
        known = Store(self._source / workload.LOG_URL.replace("/", "_")).state
        self._grow_to(max(rows, known.head.size if known else 0))
        info = LogInfo(self._log.url, self._log.public_key, archive=self._folder)
        result = Fetched(info.name)
        with Web() as web:
            fetch_log(open_log(info, web), self._source, Wish(last=rows - 1), result, watcher)
        return result

    def _grow_to(self, size: int) -> None:
        """A tile at a time, so that each entry is made only once."""
        log = self._log
        while log.size < size:
            number, filled = divmod(log.size, TILE)
            log.grow(added := min(TILE - filled, size - log.size))
            place = "data", number, filled + added
            self._write(tile_path(*place), log.tile(*place) or b"")
        for name, content in log.files_beside_data():
            self._write(name, content)

    def _write(self, name: str, content: bytes) -> None:
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self._folder / name).write_bytes(content)


def workload_entry(index: int) -> Entry:
    leaf, chain_text = workload.row(1, index).split(b",", 5)[3:5]
    der, (chain, issuer_key) = b64decode(leaf), _chain(chain_text)
    if _POISON not in der:
        return certificate_entry(STARTED + index, der, chain)
    *fields, wrapped = _parts(_parts(der)[0])
    (extensions,) = _parts(wrapped)
    kept = extensions[element(extensions, 0, len(extensions))[0] :].replace(_POISON, b"")
    tbs = sequence(*fields, tagged(wrapped[0], sequence(kept)))
    return precertificate_entry(STARTED + index, der, chain, tbs, issuer_key)


@cache
def _chain(text: bytes) -> tuple[tuple[bytes, ...], bytes]:
    """Its members, and the first one's public key."""
    members = tuple(b64decode(member) for member in text.split(b";"))
    return members, _parts(_parts(members[0])[0])[6]


def _parts(der: bytes) -> list[bytes]:
    """The elements inside this one, each with its header."""
    start, end = element(der, 0, len(der))
    ends = [stop for _, _, stop in children(der, start, end)]
    return [der[at:stop] for at, stop in zip([start, *ends], ends, strict=False)]
