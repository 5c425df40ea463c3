"""The fields of many certificates, as the first release offered them. Prefer `read_fields`."""

from collections.abc import Sequence

import numpy as np

from ctmap.certificate import read_fields
from ctmap.ids import Indexes, Mask, pick


class Walk:
    def __init__(self, ders: Sequence[bytes]) -> None:
        self._fields = read_fields(ders)
        self.expiries = self._fields.expiries
        self.unusual: Mask = np.zeros(len(ders), bool)
        self.unusual[[*self._fields.faults, *self._fields.warnings]] = True

    def names(self, who: Indexes) -> tuple[list[bytes], Indexes]:
        """The names of those that are not unusual, each with its certificate's number."""
        owners = self._fields.owners
        wanted = np.flatnonzero(np.isin(owners, who) & ~self.unusual[owners])
        return pick(self._fields.names, wanted), owners[wanted]
