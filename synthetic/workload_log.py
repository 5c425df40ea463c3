"""The workload's rows as a signed static log, for the demo."""

from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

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


def fetch_workload(source: Path, rows: int, watcher: Watcher) -> Fetched:
    """Publish the log as an archive, and fetch its first rows from there."""
    known = Store(source / workload.LOG_URL.replace("/", "_")).state
    with TemporaryDirectory(prefix="ct-ingest-log-") as folder, Web() as web:
        size = max(rows, known.head.size if known else 0)
        log = publish(size, lambda name, content: _write(Path(folder, name), content))
        info = LogInfo(log.url, log.public_key, archive=Path(folder))
        result = Fetched(info.name)
        fetch_log(open_log(info, web), source, Wish(last=rows - 1), result, watcher)
    return result


def publish(size: int, write: Callable[[str, bytes], None]) -> SyntheticLog:
    """A tile at a time, so that each entry is made only once."""
    key = ec.derive_private_key(_KEY, ec.SECP256R1())
    log = SyntheticLog(workload.LOG_URL, lru_cache(TILE)(workload_entry), key)
    for number, start in enumerate(range(0, size, TILE)):
        log.grow(width := min(TILE, size - start))
        write(tile_path("data", number, width), log.tile("data", number, width) or b"")
    for name, content in log.files_beside_data():
        write(name, content)
    return log


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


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
