"""How much a bundle may hold. Each limit is far above what real logs bring.

Past one, the bundle is unreadable, so that no file can exhaust memory, disk or patience.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from ctmap.bundle_file import UnreadableBundle

_RANGE = re.compile(r"(\d+)-(\d+)\.", re.ASCII)
_SPARE_ROWS = 200_000


@dataclass(frozen=True)
class Limits:
    rows: int = 10_000_000
    text: int = 256 << 20  # unpacked bytes, beyond the share of the rows so far
    text_per_row: int = 32 << 10
    rejected: int = 100_000
    warnings: int = 500_000
    chain: int = 1024  # members in one row
    names: int = 100_000  # in one certificate

    def passed(self, limit: str) -> UnreadableBundle:
        """The error for the limit of this name."""
        what = {
            "rows": f"{self.rows:,} rows, the limit for a bundle of this name",
            "text": f"{self.text >> 20:,} MiB of text beyond {self.text_per_row >> 10} KiB a row",
            "rejected": f"{self.rejected:,} rejected rows",
            "warnings": f"{self.warnings:,} warnings",
            "chain": f"{self.chain:,} certificates in one chain",
            "names": f"{self.names:,} names in one certificate",
        }
        return UnreadableBundle(f"it holds more than {what[limit]}. Fetch it again, or split it")


def limits_for(path: Path) -> Limits:
    """A bundle may hold somewhat more rows than its name promises."""
    named = _RANGE.match(path.name)
    promised = max(0, int(named[2]) - int(named[1]) + 1) if named else Limits.rows
    return Limits(rows=min(Limits.rows, 2 * promised + _SPARE_ROWS))
