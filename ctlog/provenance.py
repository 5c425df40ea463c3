"""What a log's folder says about bundles that were read from it: whose entries they are."""

from base64 import b64decode
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from common.errors import IngestError
from ctlog.audit_record import AuditedBundle, stored_audits
from ctlog.keys import usual_form
from ctlog.store import State, Store
from ctmap.bundles import Bundle
from ctmap.grown import begins_with
from ctmap.map_head import CoveredLog, TreeHead
from ctmap.ranges import Range, without


class Provenance:
    """A record that cannot be read proves nothing, and stops no run. `ingest status` reports it."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._state = folder, None
        with suppress(IngestError, OSError, ValueError):
            if folder and (state := Store(folder).state):
                self._key, self._state = usual_form(b64decode(state.key)), state

    def identified(self, log: CoveredLog) -> CoveredLog:
        """With its URLs, key and signed head. What was proved under another key no longer is."""
        if not (state := self._state):
            return log
        return replace(
            log,
            url=state.url,
            tiles=state.monitoring_url,
            key=self._key,
            proved=log.proved if log.key == self._key else (),
            signed=TreeHead(**vars(state.head)),
        )

    def proved(self, bundle: Bundle, checksum: str, rows: list[Range]) -> list[Range]:
        """Those of the bundle's rows that are the log's own entries."""
        if not self._state:
            return []
        if self._was_fetched(self._state, bundle, checksum):
            return rows
        if not (audit := self._audit_of(bundle)):
            return []
        return without(rows, [*without(rows, audit.same), *audit.different])

    def unrefuted(self, bundle: Bundle, checksum: str, rows: list[Range]) -> list[Range]:
        """The bundle's rows, without those that an audit found to differ from the log's."""
        # What a fetch has proved went into the map as the log's own, whatever the file is now.
        if self._state and self._was_fetched(self._state, bundle, checksum):
            return rows
        return without(rows, audit.different) if (audit := self._audit_of(bundle)) else rows

    def _audit_of(self, bundle: Bundle) -> AuditedBundle | None:
        audit = self._audits.get(bundle.name)
        fits = audit and (audit.size, audit.mtime_ns) == (bundle.size, bundle.mtime_ns)
        return audit if fits else None

    def _was_fetched(self, state: State, bundle: Bundle, checksum: str) -> bool:
        if state.publishing and state.publishing[0] == bundle.name:  # it has appeared just now
            return state.publishing[1:3] == (bundle.size, checksum)
        if bundle.name in state.bundles:
            return state.bundles[bundle.name] == (bundle.size, checksum)
        start = f"{bundle.name.partition('-')[0]}-"
        grown = next((name for name in reversed(state.bundles) if name.startswith(start)), None)
        return bool(
            self._folder and grown and begins_with(self._folder / grown, bundle.size, checksum)
        )

    @cached_property
    def _audits(self) -> dict[str, AuditedBundle]:
        with suppress(IngestError):
            return stored_audits(self._folder) if self._folder else {}
        return {}
