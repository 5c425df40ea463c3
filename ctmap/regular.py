"""Walking many certificates at once, with arrays, for as long as they have the usual form.

This is only a shortcut. A certificate that is unusual in any way is marked, and `certificate`
then reads it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ctmap.der import (
    ALTERNATIVE_NAMES,
    BOOLEAN,
    COMMON_NAME,
    DNS_NAME,
    EXTENSIONS,
    OBJECT_ID,
    OCTET_STRING,
    SEQUENCE,
    VERSION,
    WIDE_STRINGS,
)
from ctmap.expiry import GENERALIZED_TIME, UTC_TIME
from ctmap.ids import Indexes, Mask, sizes_of

_MOST_CHILDREN = 128  # each costs a round of array operations, however few certificates have it


class Walk:
    """Offsets point into all the certificates, joined. `who` holds certificates' numbers."""

    def __init__(self, ders: Sequence[bytes]) -> None:
        self._data = b"".join([*ders, bytes(32)])
        self._bytes = np.frombuffer(self._data, np.uint8)
        self._words = np.ndarray(len(self._data) - 3, ">u4", self._data, strides=1)
        self.unusual: Mask = np.zeros(len(ders), bool)
        who, sizes = np.arange(len(ders)), sizes_of(ders)
        ends = np.cumsum(sizes)
        at, end = self._expect(SEQUENCE, who, ends - sizes, ends)
        at, self._end = self._expect(SEQUENCE, who, at, end)
        at = self._expect(VERSION, who, at, self._end)[1]
        for _ in ("serial number", "signature algorithm", "issuer"):
            at = self._element(who, at, self._end)[2]
        at, self._subject = self._expect(SEQUENCE, who, at, self._end)
        at = self._element(who, at, self._subject)[2]  # NotBefore
        self.expiries = self._times(*self._element(who, at, self._subject))

    def names(self, who: Indexes) -> tuple[list[bytes], Indexes]:
        """These certificates' names, each with its certificate's number."""
        at, key = self._expect(SEQUENCE, who, self._subject[who], self._end[who])
        common_starts, common_ends = self._common_names(who, at, key)
        found = [(who[:0],) * 3]
        for owners, tags, starts, ends in self._children(*self._alternative_names(who, key)):
            wanted = (tags == DNS_NAME) & (ends > starts)
            found.append((owners[wanted], starts[wanted], ends[wanted]))
        owners, starts, ends = (np.concatenate(column) for column in zip(*found, strict=True))
        usual = ~self.unusual[owners]
        owners, names = owners[usual], self._cut(starts[usual], ends[usual])
        # The common name is nearly always among them.
        common = self._cut(common_starts, common_ends)
        listed = map(bytes.__eq__, names, map(common.__getitem__, owners.tolist()))
        further = (common_ends > common_starts) & ~self.unusual
        further[owners[np.fromiter(listed, bool, len(names))]] = False
        more = np.flatnonzero(further)
        return names + [common[each] for each in more.tolist()], np.concatenate([owners, more])

    def _common_names(self, who: Indexes, at: Indexes, end: Indexes) -> tuple[Indexes, Indexes]:
        starts, ends = np.zeros((2, len(self.unusual)), np.intp)
        for owners, _, start, stop in self._children(who, at, end):
            start, last = self._expect(SEQUENCE, owners, start, stop)
            self.unusual[owners[last != stop]] = True  # several attributes in one part
            named, value = self._has_id(COMMON_NAME, owners, start, stop)
            owners = owners[named]
            tags, starts[owners], ends[owners] = self._element(owners, value[named], stop[named])
            self.unusual[owners[np.isin(tags, list(WIDE_STRINGS))]] = True
        return starts, ends

    def _alternative_names(self, who: Indexes, key: Indexes) -> tuple[Indexes, Indexes, Indexes]:
        """The content of each such extension."""
        end = self._end[who]
        at, stop = self._expect(EXTENSIONS, who, self._expect(SEQUENCE, who, key, end)[1], end)
        self.unusual[who[stop != end]] = True
        found = [(who[:0],) * 3]
        for owners, _, start, last in self._children(who, *self._expect(SEQUENCE, who, at, stop)):
            named, value = self._has_id(ALTERNATIVE_NAMES, owners, start, last)
            found.append((owners[named], value[named], last[named]))
        owners, at, stop = (np.concatenate(column) for column in zip(*found, strict=True))
        tags, _, after_flag = self._element(owners, at, stop)
        wrapped = self._expect(
            OCTET_STRING, owners, np.where(tags == BOOLEAN, after_flag, at), stop
        )
        return owners, *self._expect(SEQUENCE, owners, *wrapped)

    def _times(self, tags: Indexes, starts: Indexes, ends: Indexes) -> Indexes:
        sizes = ends - starts
        short = (tags == UTC_TIME) & (sizes == 13)
        text = self._bytes[np.maximum(ends, 15)[:, None] + np.arange(-15, 0)].astype(np.intp)
        text[short, 0] = np.where(text[short, 2] < ord("5"), ord("2"), ord("1"))
        text[short, 1] = np.where(text[short, 2] < ord("5"), ord("0"), ord("9"))
        digits = text[:, :14] - ord("0")
        century, year, month, day, hour, minute, second = (digits[:, ::2] * 10 + digits[:, 1::2]).T
        months = (century * 100 + year - 1970) * 12 + month - 1
        first, next_first = (
            (months + step).astype("datetime64[M]").astype("datetime64[D]").astype(np.intp)
            for step in (0, 1)
        )
        self.unusual |= ~(
            (short | (tags == GENERALIZED_TIME) & (sizes == 15))
            & ((digits >= 0) & (digits <= 9)).all(axis=1)
            & (text[:, 14] == ord("Z"))
            & ((century > 0) & (month >= 1) & (month <= 12))
            & ((day >= 1) & (day <= next_first - first))
            & ((hour < 24) & (minute < 60) & (second < 60))
        )
        seconds: Indexes = (first + day - 1) * 86_400 + hour * 3600 + minute * 60 + second
        return seconds

    def _children(
        self, who: Indexes, at: Indexes, end: Indexes
    ) -> Iterator[tuple[Indexes, Indexes, Indexes, Indexes]]:
        """The first child of all, then the second of those that have one, and so on."""
        for _ in range(_MOST_CHILDREN):
            going = (at < end) & ~self.unusual[who]
            who, at, end = who[going], at[going], end[going]
            if not len(who):
                return
            tags, start, at = self._element(who, at, end)
            yield who, tags, start, at
        self.unusual[who[at < end]] = True

    def _has_id(
        self, id_: bytes, who: Indexes, at: Indexes, limit: Indexes
    ) -> tuple[Mask, Indexes]:
        """Which of these object ids are this one, of three bytes, and where each ends."""
        start, end = self._expect(OBJECT_ID, who, at, limit)
        return (end - start == 3) & (self._words[start] >> 8 == int.from_bytes(id_)), end

    def _expect(
        self, tag: int, who: Indexes, at: Indexes, limit: Indexes
    ) -> tuple[Indexes, Indexes]:
        tags, start, end = self._element(who, at, limit)
        self.unusual[who[tags != tag]] = True
        return start, end

    def _element(
        self, who: Indexes, at: Indexes, limit: Indexes
    ) -> tuple[Indexes, Indexes, Indexes]:
        """Tag, start and end. Even for an unusual certificate they stay within the limit."""
        words = self._words[at].astype(np.intp)
        tags, first = words >> 24, words >> 16 & 0xFF
        digits = np.maximum(first - 0x80, 0)
        start = at + 2 + digits
        end = start + np.where(digits, (words & 0xFFFF) >> 8 * (digits == 1), first)
        odd = (first == 0x80) | (digits > 2) | (tags & 0x1F == 0x1F) | (end > limit)
        self.unusual[who[odd]] = True
        return tags, np.minimum(start, limit), np.minimum(end, limit)

    def _cut(self, starts: Indexes, ends: Indexes) -> list[bytes]:
        data = self._data
        return [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
