"""A bundle's rejected rows and warnings, kept in a scratch file until the wave commits."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from common.files import write_whole
from ctmap.sorted_runs import ScratchLost


class Finding(NamedTuple):
    """A rejected row, or a warning about one that was kept."""

    line: int
    log_index: str | None
    rejected: bool
    reason: str


def write_findings(path: Path, findings: Iterable[tuple[int, str | None, bool, str]]) -> str:
    """Write them as JSON lines. Gives the file's checksum."""
    data = "".join(f"{json.dumps(each)}\n" for each in findings).encode()
    write_whole(path, data)
    return xxh3_128_hexdigest(data)


def stored_findings(path: Path, checksum: str) -> Iterator[Finding]:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise ScratchLost(f"The scratch file {path} is gone.", path) from None
    if xxh3_128_hexdigest(data) != checksum:
        raise ScratchLost(f"The scratch file {path} is damaged.", path)
    return (Finding(*json.loads(line)) for line in data.splitlines())
