"""What the operator is told about bundles that were read."""

from collections.abc import Iterator, Mapping, Sequence

from common.text import count_text
from ctmap.bundles import Bundle
from ctmap.logs import Log
from ctmap.parse import Parsed
from db.ledger import LedgerEntry

_SHOWN = 10


def bundle_notes(
    log: Log, results: Mapping[Bundle, Parsed], entries: Mapping[str, LedgerEntry]
) -> Iterator[str]:
    packed = {bundle: parsed for bundle, parsed in results.items() if not bundle.loose}
    if miscounted := [
        f"{bundle.name} has {count_text(parsed.rows, 'row')} and its name says {bundle.entries:,}"
        for bundle, parsed in packed.items()
        if parsed.rows not in (bundle.entries, bundle.new_entries)
    ]:
        yield f"{log.name}: {_some(miscounted)}."
    if changed := [
        bundle.name
        for bundle, parsed in packed.items()
        if bundle.name in entries and entries[bundle.name].checksum != parsed.checksum
    ]:
        yield (
            f"{log.name}: {_some(changed)} changed after it was ingested, and is read again. "
            "The certificates that it held before stay in the map."
        )
    if rejected := sum(parsed.rejected for parsed in results.values()):
        yield f"{log.name}: {count_text(rejected, 'row')} rejected. `ingest rejects` lists them."
    if warnings := sum(parsed.warnings for parsed in results.values()):
        yield (
            f"{log.name}: {count_text(warnings, 'warning')} about rows that were kept. "
            "`ingest rejects --warnings` lists them."
        )


def _some(texts: Sequence[str]) -> str:
    more = f"; and {len(texts) - _SHOWN:,} more" if len(texts) > _SHOWN else ""
    return "; ".join(texts[:_SHOWN]) + more
