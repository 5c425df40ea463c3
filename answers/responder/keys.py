"""The key that signs roots and heads."""

from base64 import b64decode, b64encode
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256

from common.errors import Refused
from common.files import appearing_whole
from common.text import printable

OWN_KEY = "signing-key.pem"  # in the data folder
_BITS = 2048


def new_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, _BITS)


def own_key(data_folder: Path) -> rsa.RSAPrivateKey:
    """It is made once. Clients pin it, so two responders that start together get the same."""
    path = data_folder / OWN_KEY
    if not path.exists():
        data_folder.mkdir(parents=True, exist_ok=True)
        with appearing_whole(path, first_wins=True) as unfinished:
            unfinished.touch(0o600, exist_ok=False)
            unfinished.write_bytes(private_pem(new_key()))
    return read_key(path)


def read_key(path: Path) -> rsa.RSAPrivateKey:
    about = f"The signing key {printable(str(path))}"
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except OSError as error:
        raise Refused(f"{about} cannot be read: {error.strerror}.") from None
    except TypeError:
        raise Refused(f"{about} has a password. `openssl rsa` writes it without.") from None
    except (ValueError, UnsupportedAlgorithm):
        raise Refused(
            f"{about} is no private key in PEM. Name the file that an F-PKI server has as its "
            "PrivateKeyPemFile, or leave signing_key out to have a key made."
        ) from None
    if not isinstance(key, rsa.RSAPrivateKey):
        raise Refused(f"{about} is not an RSA key, and clients know no other kind.")
    return key


def private_pem(key: rsa.RSAPrivateKey) -> bytes:
    """In PKCS #1, which F-PKI's map server reads too."""
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def from_pem(pem: bytes) -> rsa.RSAPrivateKey:
    """For a key that `read_key` has checked."""
    key = serialization.load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
    assert isinstance(key, rsa.RSAPrivateKey)
    return key


def pinned_form(key: rsa.RSAPrivateKey) -> str:
    """The public key as clients pin it: DER in base64."""
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return b64encode(key.public_key().public_bytes(serialization.Encoding.DER, form)).decode()


def sign_root(key: rsa.RSAPrivateKey, root: bytes | None) -> bytes:
    return sign(key, root or b"")


def sign(key: rsa.RSAPrivateKey, message: bytes) -> bytes:
    return key.sign(message, padding.PKCS1v15(), SHA256())


def check_signature(pinned: str, root: bytes | None, signature: bytes) -> None:
    """Raises InvalidSignature."""
    key = serialization.load_der_public_key(b64decode(pinned))
    if not isinstance(key, rsa.RSAPublicKey):
        raise InvalidSignature
    key.verify(signature, root or b"", padding.PKCS1v15(), SHA256())
