"""A log's public key. One key has many encodings, so keys are compared in one of them."""

import re
from base64 import b64decode
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_der_public_key

from common.errors import Refused
from ctmap.der import element

_LARGEST_FILE = 1 << 20
_BLOCK = re.compile(rb"-----BEGIN ([A-Z0-9 ]{1,40})-----([^-]*)")


def public_key(der: bytes) -> ec.EllipticCurvePublicKey | rsa.RSAPublicKey:
    """Raises ValueError."""
    with suppress(ValueError, UnsupportedAlgorithm):
        key = load_der_public_key(der[: element(der, 0, len(der))[1]])
        if isinstance(key, ec.EllipticCurvePublicKey | rsa.RSAPublicKey):
            return key
    raise ValueError("its key is no ECDSA or RSA public key")


def usual_form(der: bytes) -> bytes:
    """A SubjectPublicKeyInfo, with a named curve and an uncompressed point. Raises ValueError."""
    return public_key(der).public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def read_key(path: Path) -> bytes:
    """From DER, from PEM, or from base64 as log lists have it."""
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(_LARGEST_FILE)
    except OSError as error:
        raise Refused(f"Cannot read the key {path}: {error.strerror}.") from None
    if not content.strip():
        raise Refused(f"The key {path} is empty. Save or download it again.")
    blocks = _BLOCK.findall(content)
    keys = [text for label, text in blocks if label.endswith(b"PUBLIC KEY")]
    if blocks and not keys:
        raise Refused(f"{path} holds a {blocks[-1][0].decode()}. Give the public key.")
    try:
        is_der = not keys and content.startswith(b"\x30")
        return usual_form(content if is_der else b64decode(keys[0] if keys else content))
    except ValueError:
        raise Refused(
            f"{path} holds no ECDSA or RSA public key, as DER, or as PEM or base64 in ASCII."
        ) from None
