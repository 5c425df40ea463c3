"""Policy certificates, read from F-PKI's JSON and encoded as its map server stores them.

A policy's id is the hash of that encoding, so a file gives the same id however it is laid out.
"""

import json
import re
from base64 import b64decode, b64encode
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from common.errors import Refused
from common.text import printable
from ctmap.ids import digest

LARGEST_FILE = 1 << 20
_TIME = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_NO_TIME = "0001-01-01T00:00:00Z"
# Go's encoder writes these characters as escapes.
_ESCAPES = {ord(each): f"\\u{ord(each):04x}" for each in "<>&\u2028\u2029"}


def _shortest_time(text: str) -> str:
    if not (parts := _TIME.fullmatch(text)):
        raise ValueError("it is not a time such as 2025-01-31T12:00:00Z")
    fraction = (parts[2] or "")[:10].rstrip("0").removesuffix(".")
    return parts[1] + fraction + ("Z" if parts[3][1:] == "00:00" else parts[3])


_Time = Annotated[str, AfterValidator(_shortest_time)]
_Base64 = Annotated[str, AfterValidator(lambda t: b64encode(b64decode(t, validate=True)).decode())]


class _Part(BaseModel):
    """The fields stand in the order of the encoding."""

    model_config = ConfigDict(strict=True, extra="forbid")

    def encoded(self) -> dict[str, Any]:
        """Empty values are left out. A time or a part is never empty."""
        return {name: _encoded(value) for name, value in self if value}


def _encoded(value: object) -> object:
    if isinstance(value, list):
        return list(map(_encoded, value))
    return value.encoded() if isinstance(value, _Part) else value


class _Attributes(_Part):
    AllowedCAs: list[str] = []
    AllowedSubdomains: list[str] = []
    DisallowedSubdomains: list[str] = []
    ExcludedSubdomains: list[str] = []


class _Timestamp(_Part):
    Version: int = 0
    LogID: _Base64 = ""
    AddedTS: _Time = _NO_TIME
    Signature: _Base64 = ""


class _Certificate(_Part):
    Version: int = 0
    SerialNumber: int = 0
    Domain: str = ""
    NotBefore: _Time = _NO_TIME
    NotAfter: _Time = _NO_TIME
    CanIssue: bool = False
    CanOwn: bool = False
    PublicKey: _Base64 = ""
    PublicKeyAlgorithm: int = 0
    SignatureAlgorithm: int = 0
    TimeStamp: _Time = _NO_TIME
    PolicyAttributes: _Attributes = _Attributes()
    OwnerSignature: _Base64 = ""
    OwnerHash: _Base64 = ""
    IssuerSignature: _Base64 = ""
    IssuerHash: _Base64 = ""
    SPCTs: list[_Timestamp] = []


class _Document(_Part):
    T: Literal["*pc", "pc"]
    O: _Certificate  # noqa: E741


@dataclass(frozen=True)
class Policy:
    domain: str  # empty for a root policy
    payload: str

    @property
    def id(self) -> bytes:
        return digest(self.payload.encode())


def read_policy(file: Path) -> Policy:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(LARGEST_FILE + 1)
        if len(text) > LARGEST_FILE:
            raise _no_policy(file, "it is larger than 1 MiB")
        certificate = _Document.model_validate_json(text).O
    except OSError as error:
        raise Refused(f"Cannot read {printable(str(file))}: {error.strerror}.") from None
    except UnicodeError:
        raise _no_policy(file, "it is not UTF-8 text") from None
    except ValidationError as error:
        fault = min(error.errors(), key=lambda each: each["loc"] != ("T",))
        place = ".".join(map(str, fault["loc"]))
        reason = fault["msg"].removeprefix("Value error, ")
        reason = "there is no such field" if fault["type"] == "extra_forbidden" else reason
        raise _no_policy(
            file, f"{place and f'{place}: '}{reason}", place.startswith("O.")
        ) from None
    document = {"T": "*pc", "O": certificate.encoded()}
    payload = json.dumps(document, separators=(",", ":"), ensure_ascii=False)
    return Policy(certificate.Domain, payload.translate(_ESCAPES))


def describe_policy(payload: bytes) -> dict[str, Any]:
    """Another program may have stored anything, and then nothing is known."""
    try:
        certificate = _Document.model_validate_json(payload).O
    except ValidationError:
        return dict.fromkeys(("serial", "not_before", "not_after", "attributes"))
    return {
        "serial": certificate.SerialNumber,
        "not_before": certificate.NotBefore,
        "not_after": certificate.NotAfter,
        "attributes": certificate.PolicyAttributes.encoded(),
    }


def _no_policy(file: Path, reason: str, is_one_field: bool = False) -> Refused:
    advice = 'Give a JSON file as F-PKI\'s tools write it, which begins with {"T":"*pc".'
    advice = "Correct that field." if is_one_field else advice
    return Refused(printable(f"{file} is no policy certificate: {reason[:300]}. ") + advice)
