"""A certificate as people read it. Like the map, this takes what strict parsers refuse."""

import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from common.text import printable, time_text
from ctmap.certificate import has_extension, names_in
from ctmap.der import COMMON_NAME, VERSION, WIDE_STRINGS, Unreadable, children, element
from ctmap.ids import digest
from ctmap.not_after import read_time

_POISON = bytes.fromhex("2b06010401d679020403")  # marks a precertificate (RFC 6962)
_ATTRIBUTES = {
    COMMON_NAME: "CN",
    b"\x55\x04\x05": "serialNumber",
    b"\x55\x04\x06": "C",
    b"\x55\x04\x07": "L",
    b"\x55\x04\x08": "ST",
    b"\x55\x04\x09": "street",
    b"\x55\x04\x0a": "O",
    b"\x55\x04\x0b": "OU",
    bytes.fromhex("2a864886f70d010901"): "email",
}
_FIELDS = "subject", "issuer", "serial", "not_before", "not_after"
_EPOCH = datetime.fromtimestamp(0, UTC)


def describe(der: bytes) -> dict[str, Any]:
    """All text is printable. A field that cannot be read is None."""
    found: dict[str, Any] = {"id": digest(der).hex(), **dict.fromkeys(_FIELDS)}
    with suppress(Unreadable, StopIteration):
        fields = children(der, *element(der, *element(der, 0, len(der))))
        tag, start, end = next(fields)
        if tag == VERSION:
            _, start, end = next(fields)
        found["serial"] = der[start:end].hex()
        next(fields)  # signature algorithm
        found["issuer"] = _name(der, *next(fields)[1:])
        times = children(der, *next(fields)[1:])
        for key, (tag, start, end) in zip(("not_before", "not_after"), times, strict=False):
            with suppress(Unreadable):
                seconds = read_time(tag, der[start:end])
                found[key] = time_text(_EPOCH + timedelta(seconds=seconds))
        found["subject"] = _name(der, *next(fields)[1:])
    found["names"] = [printable(name) for name in sorted(names_in(der))]
    found["precertificate"] = has_extension(der, _POISON)
    return found


def pem(der: bytes) -> str:
    return ssl.DER_cert_to_PEM_cert(der)


def _name(der: bytes, at: int, end: int) -> str | None:
    """The well-known attributes, in the certificate's order."""
    parts = []
    with suppress(Unreadable):
        for _, *part in children(der, at, end):
            for _, start, stop in children(der, *part):
                start, value = element(der, start, stop)
                if label := _ATTRIBUTES.get(der[start:value]):
                    text = der[slice(*element(der, value, stop))]
                    encoding = WIDE_STRINGS.get(der[value], "utf-8")
                    parts.append(f"{label}={printable(text.decode(encoding, 'backslashreplace'))}")
    return ", ".join(parts) or None
