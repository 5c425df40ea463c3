"""An entry's chain. The tree does not cover it, and many entries share one."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from itertools import pairwise
from typing import Literal

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from pybase64 import b64encode

from ctlog.binding import Issuer, issuer_of
from ctmap.der import Unreadable

Doubt = Literal["unchecked", "broken"]

warnings.filterwarnings("ignore", module=__name__)  # about oddities of old CAs' certificates


class Chain:
    def __init__(self, members: Sequence[bytes], is_whole: bool = True) -> None:
        self.is_whole = is_whole  # or else the log has more members, which we could not get
        texts = [b64encode(member) for member in members]
        self.members, self.text = members, b";".join(texts)
        self.hash = sha256(b"".join(texts)).hexdigest().encode()
        self.doubt = _doubt_about(members)

    @cached_property
    def issuer(self) -> Issuer | None:
        with suppress(Unreadable, IndexError):
            return issuer_of(self.members)
        return None

    @property
    def usual_key_hash(self) -> bytes | None:
        """Of its first member, if that is the real issuer of its precertificates."""
        return self.issuer.key_hash if self.issuer and not self.issuer.delegate else None


def _doubt_about(members: Sequence[bytes]) -> Doubt | None:
    """Whether each member's signature is by the next. Logs hold some that no library reads."""
    try:
        read = [x509.load_der_x509_certificate(member) for member in members]
        roots = [last for last in read[-1:] if last.issuer == last.subject]
        for member, signer in pairwise([*read, *roots]):
            member.verify_directly_issued_by(signer)
    except InvalidSignature:
        return "broken"
    except Exception:  # hostile DER raises errors of many kinds
        return "unchecked"
    return None
