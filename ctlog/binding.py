"""Binding a precertificate to its entry: the log signs its TBS, and a row holds the whole."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from ctmap.der import EXTENSIONS, SEQUENCE, VERSION, Unreadable, element

# Object ids, with their tags and lengths.
_POISON = bytes.fromhex("060a2b06010401d679020403")
_SIGNS_PRECERTIFICATES = bytes.fromhex("060a2b06010401d679020404")
_TIMESTAMPS = bytes.fromhex("060a2b06010401d679020402")
_AUTHORITY_KEY, _KEY_USAGES = bytes.fromhex("0603551d23"), bytes.fromhex("0603551d25")
_ISSUER, _KEY = 2, 5  # among the fields after the version


class Issuer(NamedTuple):
    """What a chain says of a precertificate's real issuer."""

    key_hash: bytes
    delegate: "_Tbs | None"  # the precertificate signing certificate


class _Tbs(NamedTuple):
    version: bytes
    fields: list[bytes]  # without the version and the extensions
    extensions: list[bytes]

    def extension(self, oid: bytes) -> bytes | None:
        return next((each for each in self.extensions if _has_id(each, oid)), None)

    def without(self, oid: bytes) -> "_Tbs":
        return self._replace(extensions=[e for e in self.extensions if not _has_id(e, oid)])


def issuer_of(chain: Sequence[bytes]) -> Issuer:
    """Raises Unreadable, or IndexError if the chain is too short."""
    first = _tbs_of(chain[0])
    is_delegate = _is_delegate(first)
    real = _tbs_of(chain[1]) if is_delegate else first
    return Issuer(sha256(real.fields[_KEY]).digest(), first if is_delegate else None)


def why_unbound(
    precertificate: bytes, logged: bytes, key_hash: bytes, issuer: Issuer | None
) -> str | None:
    """With no `issuer`, all is checked that does not name it."""
    if issuer and issuer.key_hash != key_hash:
        return "its issuer's key is not the one that the log signed"
    try:
        if _is_bound(_tbs_of(precertificate), _read_tbs(logged, 0, len(logged)), issuer):
            return None
    except (Unreadable, IndexError):
        return "its precertificate cannot be read"
    return "its precertificate is not the one that the log signed"


def is_final_of(final: bytes, precertificate: bytes, signer: bytes | None) -> bool:
    """Whether the two are one issuance. `signer` is the precertificate's parent, if it is known."""
    with suppress(Unreadable, IndexError):
        parent = _tbs_of(signer) if signer else None
        issuer = Issuer(b"", parent if parent and _is_delegate(parent) else None)
        return _is_bound(_tbs_of(precertificate), _tbs_of(final).without(_TIMESTAMPS), issuer)
    return False


def _is_delegate(tbs: _Tbs) -> bool:
    return _SIGNS_PRECERTIFICATES in (tbs.extension(_KEY_USAGES) or b"")


def _is_bound(given: _Tbs, logged: _Tbs, issuer: Issuer | None) -> bool:
    made = given.without(_POISON)
    if len(made.extensions) != len(given.extensions) - 1:
        return False
    if not issuer:
        made.fields[_ISSUER] = logged.fields[_ISSUER]
        return made.without(_AUTHORITY_KEY) == logged.without(_AUTHORITY_KEY)
    if delegate := issuer.delegate:
        made.fields[_ISSUER] = delegate.fields[_ISSUER]
        ours, theirs = made.extension(_AUTHORITY_KEY), delegate.extension(_AUTHORITY_KEY)
        extensions = made.extensions
        if ours and theirs:
            extensions[extensions.index(ours)] = theirs
        elif ours:
            extensions.remove(ours)
        elif theirs:
            extensions.append(theirs)
    return made == logged


def _tbs_of(certificate: bytes) -> _Tbs:
    start, end = element(certificate, 0, len(certificate))
    if certificate[0] != SEQUENCE:
        raise Unreadable("not a certificate")
    return _read_tbs(certificate, start, end)


def _read_tbs(der: bytes, at: int, limit: int) -> _Tbs:
    fields, extensions = list(_parts(der, at, limit)), []
    version = fields.pop(0) if fields[0][0] == VERSION else b""
    if (last := fields[-1])[0] == EXTENSIONS:
        start, end = element(fields.pop(), 0, len(last))
        if element(last, start, end)[1] != end:
            raise Unreadable("bytes after the extensions")
        extensions = list(_parts(last, start, end))
    return _Tbs(version, fields, extensions)


def _parts(der: bytes, at: int, limit: int) -> Iterator[bytes]:
    """The whole elements in the sequence at `at`."""
    start, end = element(der, at, limit)
    if der[at] != SEQUENCE:
        raise Unreadable("not a sequence")
    while start < end:
        stop = element(der, start, end)[1]
        yield der[start:stop]
        start = stop


def _has_id(extension: bytes, oid: bytes) -> bool:
    return extension.startswith(oid, element(extension, 0, len(extension))[0])
