"""Certificates as people name them: a PEM, DER or base64 file, or an id."""

import codecs
import re
from pathlib import Path

from common.errors import Refused
from ctmap.certificate import decode, read_expiry
from ctmap.der import SEQUENCE, Unreadable, element
from ctmap.rows import MAX_ROW

_ID = re.compile(r"[0-9a-f]{64}|[0-9a-f]{2}(:[0-9a-f]{2}){31}", re.IGNORECASE)
_BLOCK = re.compile(rb"-----BEGIN ((?:TRUSTED |X509 )?)CERTIFICATE-----([^-]*)")
_ANY_BLOCK = re.compile(rb"-----BEGIN ([A-Z0-9 ]{1,40})-----")


def id_in(text: str) -> bytes | None:
    """A SHA-256 fingerprint, also with the colons that OpenSSL and browsers show."""
    return bytes.fromhex(text.replace(":", "")) if _ID.fullmatch(text) else None


def read_certificates(path: Path) -> list[bytes]:
    """The DER of each one in the file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_ROW + 1)
    except OSError as error:
        raise Refused(
            f"Cannot read {path}: {error.strerror}. Name a PEM or DER file, or a certificate's "
            "SHA-256 in 64 hexadecimal digits. For a domain, use `ingest lookup`."
        ) from None
    try:
        if len(data) > MAX_ROW:
            raise Unreadable("it is larger than 16 MiB")
        found = _certificates_in(data)
        for der in found:
            read_expiry(der)
    except Unreadable as reason:
        raise Refused(
            f"Cannot read a certificate from {path}: {reason}. Give one as PEM or DER. OpenSSL "
            "takes it out of a PKCS #7 or #12 file."
        ) from None
    return found


def _certificates_in(data: bytes) -> list[bytes]:
    if data[:1] == bytes([SEQUENCE]) and data[1:2] >= b"\x80":  # a long length, so no text
        end = element(data, 0, len(data))[1]
        return [data if data[end:].strip(b"\r\n") else data[:end]]
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    if blocks := _BLOCK.findall(data):
        ders = [(kind, decode(b"".join(text.split()))) for kind, text in blocks]
        # OpenSSL's trust settings follow the certificate, and are no part of it.
        return [d[: element(d, 0, len(d))[1]] if kind == b"TRUSTED " else d for kind, d in ders]
    if other := _ANY_BLOCK.search(data):
        raise Unreadable(f"it holds a {other[1].decode()}")
    try:
        return [decode(b"".join(data.removeprefix(codecs.BOM_UTF8).split()))]
    except Unreadable:
        raise Unreadable("it is neither PEM nor DER" if data else "it is empty") from None
