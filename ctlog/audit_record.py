"""What audits found out about a folder's bundles. It counts while a bundle stays as it was."""

import time
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from common.errors import Refused
from common.files import write_whole
from ctmap.bundles import Bundle
from ctmap.logs import log_in
from ctmap.ranges import merged, runs_of, without

FILE = "proofs/audited.json"
_MOST_RANGES = 1000
_SECONDS_BETWEEN_SAVES = 60

Ranges = list[tuple[int, int]]


class AuditedBundle(BaseModel):
    size: int
    mtime_ns: int
    same: Ranges = []
    different: Ranges = []


class _Stored(BaseModel):
    version: Literal[1] = 1
    bundles: dict[str, AuditedBundle] = {}


def with_audits(folder: Path, proved: Ranges) -> Ranges:
    """These ranges and those that audits proved, without the rows that they found different."""
    audited = _still_true(folder).values()
    same = merged([*proved, *(each for bundle in audited for each in bundle.same)])
    return without(same, merged([each for bundle in audited for each in bundle.different]))


def stored_audits(folder: Path) -> dict[str, AuditedBundle]:
    try:
        return _Stored.model_validate_json((folder / FILE).read_bytes()).bundles
    except FileNotFoundError:
        return {}
    except (OSError, ValidationError):
        raise Refused(
            f"{folder / FILE} cannot be read, or a newer ct-ingest wrote it. "
            "Without it, only the results of earlier audits are lost."
        ) from None


def _still_true(folder: Path) -> dict[str, AuditedBundle]:
    if not (stored := stored_audits(folder)):
        return {}
    log = log_in(folder, loose=True)
    present = {each.name: (each.size, each.mtime_ns) for each in (log.bundles if log else ())}
    return {name: it for name, it in stored.items() if present.get(name) == (it.size, it.mtime_ns)}


class AuditRecord:
    """Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._saved = folder, time.monotonic()
        self._bundles = _still_true(folder) if folder else {}

    def replace(
        self, bundle: Bundle, same: NDArray[np.int64], different: NDArray[np.int64]
    ) -> None:
        good, bad = _ranges(same), _ranges(different)
        if len(bad) > _MOST_RANGES:
            bad = [(bad[0][0], bad[-1][1])]
        self._bundles[bundle.name] = AuditedBundle(
            size=bundle.size, mtime_ns=bundle.mtime_ns, same=good[:_MOST_RANGES], different=bad
        )
        if time.monotonic() > self._saved + _SECONDS_BETWEEN_SAVES:
            self.save()

    def add_different(self, bundle: Bundle, different: NDArray[np.int64]) -> None:
        if len(different):
            new = AuditedBundle(size=bundle.size, mtime_ns=bundle.mtime_ns)
            audited = self._bundles.setdefault(bundle.name, new)
            audited.different = merged([*audited.different, *_ranges(different)])

    def save(self) -> None:
        if self._folder and self._bundles:
            stored = _Stored(bundles=self._bundles)
            write_whole(self._folder / FILE, stored.model_dump_json().encode())
        self._saved = time.monotonic()


def _ranges(indexes: NDArray[np.int64]) -> Ranges:
    return [(int(first), int(last)) for first, last in runs_of(indexes)]
