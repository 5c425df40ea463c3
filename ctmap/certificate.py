"""The few fields that the map needs from a certificate. All else is accepted as it is.

Strict parsers refuse certificates that CT logs hold, and a map that leaves one out hides it
from the domain's owner.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pybase64

from ctmap import _native
from ctmap.der import (
    ALTERNATIVE_NAMES,
    BOOLEAN,
    COMMON_NAME,
    CONSTRAINTS,
    DNS_NAME,
    EXTENSIONS,
    OBJECT_ID,
    OCTET_STRING,
    SEQUENCE,
    VERSION,
    WIDE_STRINGS,
    Unreadable,
    children,
    element,
)
from ctmap.ids import Indexes
from ctmap.not_after import FIRST_SECOND, read_time


@dataclass(frozen=True)
class Fields:
    """Of several certificates, which go by their numbers."""

    expiries: Indexes
    live: Indexes  # those that can be read and have not expired
    names: list[bytes]  # of the live ones
    owners: Indexes  # each name's certificate
    faults: dict[int, str]
    warnings: dict[int, str]


def read_fields(
    ders: Sequence[bytes], as_of: int = FIRST_SECOND, link_looked_up: bool = False
) -> Fields:
    """What `read_expiry`, `read_names` and `linked_names` give for each, far quicker."""
    *arrays, names, owners, faults, warnings = _native.read_fields(ders, as_of, link_looked_up)
    expiries, live = (np.frombuffer(each, np.intp) for each in arrays)
    return Fields(expiries, live, names, np.frombuffer(owners, np.intp), faults, warnings)


def decode(text: bytes) -> bytes:
    if not text:
        raise Unreadable("empty certificate")
    try:
        if len(text) % 4 == 0:
            return pybase64.b64decode(text, None, True)
    except ValueError:
        pass
    raise Unreadable("not strict, padded base64")


def read_expiry(der: bytes) -> tuple[int, int, int]:
    """NotAfter in Unix seconds, then where the subject starts and the signed part ends."""
    at, end = element(der, 0, len(der))
    start, end = element(der, at, end)
    if der[0] != SEQUENCE:
        raise Unreadable("not a certificate")
    if der[at] != SEQUENCE:
        raise Unreadable("a bare TBSCertificate, or not a certificate")
    at = element(der, start, end)[1]
    if der[start] == VERSION:
        at = element(der, at, end)[1]  # serial number
    at = element(der, at, end)[1]  # signature algorithm
    at = element(der, at, end)[1]  # issuer
    at, subject = element(der, at, end)
    at = element(der, at, subject)[1]  # NotBefore
    start, stop = element(der, at, subject)
    return read_time(der[at], der[start:stop]), subject, end


def read_names(der: bytes, subject: int, end: int) -> tuple[set[bytes], str | None]:
    """The names that can be read, and a warning if some part could not."""
    names: set[bytes] = set()
    warning = None
    try:
        start, at = element(der, subject, end)
        if not _add_common_name(der, start, at, names):
            warning = "malformed subject"
        for start, stop in _extensions(der, at, end, ALTERNATIVE_NAMES):
            if not _add_dns_names(der, start, stop, names):
                warning = "malformed alternative names"
    except Unreadable:
        warning = "malformed subject, key or extension"
    names.discard(b"")
    return names, warning


def names_in(der: bytes) -> set[bytes]:
    """Empty for what is no certificate."""
    with suppress(Unreadable):
        return read_names(der, *read_expiry(der)[1:])[0]
    return set()


def has_extension(der: bytes, oid: bytes) -> bool:
    with suppress(Unreadable):
        _, subject, end = read_expiry(der)
        return any(_extensions(der, element(der, subject, end)[1], end, oid))
    return False


def may_issue(der: bytes) -> bool:
    """Whether this looks like a CA's certificate: it says so, or is too old to say."""
    with suppress(Unreadable):
        _, subject, end = read_expiry(der)
        signed = element(der, element(der, 0, len(der))[0], len(der))[0]
        if der[signed] != VERSION:
            return True
        for start, stop in _extensions(der, element(der, subject, end)[1], end, CONSTRAINTS):
            for tag, flag, _ in children(der, *_extension_value(der, start, stop)):
                return tag == BOOLEAN and der[flag : flag + 1] != b"\0"
    return False


def _add_common_name(der: bytes, at: int, end: int, names: set[bytes]) -> bool:
    last, sound = b"", True
    while at < end:
        part = end  # a part that cannot be measured ends the subject
        try:
            at, part = element(der, at, end)
            while at < part:
                kind, at = element(der, at, part)
                start, value = element(der, kind, at)
                if der[start:value] == COMMON_NAME and der[kind] == OBJECT_ID:
                    start, stop = element(der, value, at)
                    last = der[start:stop]
                    if der[value] in WIDE_STRINGS:
                        with suppress(UnicodeError):
                            last = last.decode(WIDE_STRINGS[der[value]]).encode()
        except Unreadable:
            sound = False
        at = part
    names.add(last)
    return sound


def _extensions(der: bytes, at: int, end: int, oid: bytes) -> Iterator[tuple[int, int]]:
    """What follows the id in each extension with this id. `at` is where the key starts."""
    sound = True
    while at < end:
        tag = der[at]
        start, at = element(der, at, end)
        if tag != EXTENSIONS:
            continue
        here, stop = element(der, start, at)
        while here < stop:
            kind, here = element(der, here, stop)
            try:
                start, rest = element(der, kind, here)
            except Unreadable:
                sound = False
                continue
            if der[start:rest] == oid and der[kind] == OBJECT_ID:
                yield rest, here
    if not sound:
        raise Unreadable("malformed extension")


def _extension_value(der: bytes, at: int, end: int) -> tuple[int, int]:
    """The content of the sequence that an extension wraps, after any `critical` flag."""
    while True:
        start, stop = element(der, at, end)
        if der[at] == OCTET_STRING:
            return element(der, start, stop)
        at = stop


def _add_dns_names(der: bytes, at: int, end: int, names: set[bytes]) -> bool:
    try:
        at, end = _extension_value(der, at, end)
        while at < end:
            start, stop = element(der, at, end)
            if der[at] == DNS_NAME:
                names.add(der[start:stop])
            at = stop
    except Unreadable:
        return False
    return True
