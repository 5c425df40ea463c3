"""Writing DER: just enough to make certificates that parse."""

import random
from collections.abc import Sequence
from datetime import UTC, datetime

ISSUED = 1_600_000_000
_P256_GENERATOR = bytes.fromhex(
    "046b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296"
    "4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5"
)


def tagged(tag: int, *parts: bytes) -> bytes:
    content = b"".join(parts)
    size = len(content)
    digits = size.to_bytes((size.bit_length() + 7) // 8) if size >= 0x80 else b""
    return bytes([tag, 0x80 + len(digits) if digits else size]) + digits + content


def sequence(*parts: bytes) -> bytes:
    return tagged(0x30, *parts)


def oid(encoded: str) -> bytes:
    return tagged(6, bytes.fromhex(encoded))


def attribute(id_: str, value: bytes, tag: int = 0x0C) -> bytes:
    return tagged(0x31, sequence(oid(id_), tagged(tag, value)))


def common_name(name: bytes, tag: int = 0x0C) -> bytes:
    return attribute("550403", name, tag)


def extension(id_: str, value: bytes, critical: bool = False) -> bytes:
    return sequence(oid(id_), tagged(1, b"\xff") * critical, tagged(4, value))


def alternative_names(names: Sequence[bytes]) -> bytes:
    return extension("551d11", sequence(*(tagged(0x82, name) for name in names)))


IS_CA = extension("551d13", sequence(tagged(1, b"\xff")), critical=True)
_SIGNED_WITH = sequence(oid("2a864886f70d01010b"), tagged(5))
_RSA = sequence(oid("2a864886f70d010101"), tagged(5))
_P256_KEY = sequence(
    sequence(oid("2a8648ce3d0201"), oid("2a8648ce3d030107")), tagged(3, b"\0", _P256_GENERATOR)
)


def certificate(
    rng: random.Random, issuer: bytes, subject: bytes, not_after: int, extensions: Sequence[bytes]
) -> bytes:
    key = _rsa_key(rng) if rng.random() < 0.75 else _P256_KEY
    version, serial = tagged(0xA0, tagged(2, b"\2")), tagged(2, b"\4", rng.randbytes(17))
    validity = sequence(_time(ISSUED), _time(not_after))
    fields = [version, serial, _SIGNED_WITH, issuer, validity, subject, key]
    if extensions:
        fields.append(tagged(0xA3, sequence(*extensions)))
    return sequence(sequence(*fields), _SIGNED_WITH, tagged(3, b"\0", rng.randbytes(256)))


def _rsa_key(rng: random.Random) -> bytes:
    numbers = tagged(2, b"\0\xc0", rng.randbytes(255)), tagged(2, b"\1\0\1")
    return sequence(_RSA, tagged(3, b"\0", sequence(*numbers)))


def _time(seconds: int) -> bytes:
    moment = datetime.fromtimestamp(seconds, UTC)
    text = f"{moment:%Y%m%d%H%M%S}Z".encode()
    return tagged(0x17, text[2:]) if moment.year < 2050 else tagged(0x18, text)
