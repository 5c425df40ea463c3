"""What a bundle gives, row by row in plain Python. This defines what the native reader must do."""

from typing import NamedTuple

from ctmap.certificate import decode, read_expiry, read_names
from ctmap.der import Unreadable
from ctmap.names import as_asked, is_host_name, linked_names, looked_up_form
from ctmap.reading import BundleRows, index_of
from ctmap.rows import SevenColumns

MOST_RANGES = 1000  # of covered indexes; the higher ones then count as missing
_NO_CHAIN = "no chain: the row has seven columns, as upstream Axeman writes them"


class Certificate(NamedTuple):
    der: bytes
    expiry: int


class LiveRow(NamedTuple):
    certificates: list[Certificate]  # the leaf, then its chain
    names: set[bytes]  # that the leaf is linked to


class Reading(BundleRows):
    """One bundle. The counts are complete when `entries` has ended."""

    def __init__(self, path, as_of, limits, link_looked_up=False):
        super().__init__(path, limits)
        self.as_of, self.link_looked_up = as_of, link_looked_up
        self.ingested = self.expired = self.warnings = self.unfindable = 0
        self.indexes, self.earliest_expiry = set(), None

    def entries(self):
        """The rows that go into the map."""
        for row, is_rejected in self:
            if row.log_index and (index := index_of(row)) < 1 << 63:
                self.indexes.add(index)
            if not is_rejected and (entry := self._take(row)):
                yield entry

    @property
    def covered(self):
        firsts = sorted(index for index in self.indexes if index - 1 not in self.indexes)
        lasts = sorted(index for index in self.indexes if index + 1 not in self.indexes)
        return list(zip(firsts, lasts, strict=True))[:MOST_RANGES]

    def _take(self, row):
        expiry, subject, end = read_expiry(der := decode(row.leaf))
        if expiry < self.as_of:
            self.expired += 1
            return None
        names, warning = read_names(der, subject, end)
        self.check("names", len(names))
        if warning:
            self._warn(row, warning)
        self.ingested += 1
        names = linked_names(names, self.link_looked_up)
        self.unfindable += not is_findable(names)
        certificates = [Certificate(der, expiry), *self._chain(row)]
        earliest = min(each.expiry for each in certificates)
        if self.earliest_expiry is None or earliest < self.earliest_expiry:
            self.earliest_expiry = earliest
        return LiveRow(certificates, names)

    def _chain(self, row):
        members, warning = [], None
        for number, text in enumerate(row.chain.split(b";") if row.chain else (), 1):
            try:
                members.append(Certificate(der := decode(text), read_expiry(der)[0]))
            except Unreadable as error:
                warning = f"chain ends before member {number}: {error}"
                break
            self.check("chain", number)
        if isinstance(row, SevenColumns) and not members:
            warning = _NO_CHAIN
        if warning:
            self._warn(row, warning)
        return members

    def _warn(self, row, reason):
        self.warnings += 1
        self.check("warnings", self.warnings)
        self.note(row, False, reason)


def is_findable(linked):
    """Whether a client's query for one of a certificate's linked names reaches one of them."""
    return any(looked_up_form(name) in linked and is_host_name(as_asked(name)) for name in linked)
