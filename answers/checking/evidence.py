"""Evidence that a map lacks an entry which it claims. docs/checking.md defines the file."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from answers.checking.claims import claiming, is_among, listed_log, owed_domains, quoted_head
from answers.checking.errors import MALFORMED, BadAnswer
from answers.checking.history import signed_head
from answers.checking.proofs import Domain, decoded, proved_domain
from common.errors import IngestError, Refused
from common.text import printable
from ctlog.binding import why_unbound
from ctlog.errors import Mismatch
from ctlog.heads import Head, verified
from ctlog.loglist import LogInfo
from ctlog.merkle import is_included
from ctmap.der import SEQUENCE, Unreadable
from ctmap.ids import digest
from ctmap.map_head import BadHead, CoveredLog, SignedHead

_FORMAT, _VERSION = "ct-ingest-evidence", 1
_LARGEST_FILE, _MOST_VALUES = 1 << 30, 3_000_000


class NoEvidence(IngestError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"The evidence does not hold: {reason}.")


@dataclass(frozen=True)
class Leaf:
    """A MerkleTreeLeaf of RFC 6962: all that a log signs of an entry."""

    data: bytes

    @property
    def is_precertificate(self) -> bool:
        return self.data[10:12] == b"\0\1"

    @property
    def certificate(self) -> bytes:
        """Of a precertificate, one with no signature. Raises Unreadable."""
        if not self.is_precertificate:
            return self._logged
        return bytes([SEQUENCE, 0x83]) + len(self._logged).to_bytes(3) + self._logged

    def logs(self, der: bytes) -> bool:
        """The log does not sign a precertificate's signature, so any one will do."""
        if not self.is_precertificate:
            return der == self._logged
        return not why_unbound(der, self._logged, self.data[12:44], None)

    @property
    def _logged(self) -> bytes:
        start = 47 if self.is_precertificate else 15
        end = start + int.from_bytes(self.data[start - 3 : start])
        is_known = self.data[:2] == b"\0\0" and self.data[10:12] in (b"\0\0", b"\0\1")
        if not is_known or end + 2 > len(self.data):
            raise Unreadable("no entry of a known type")
        return self.data[start:end]


@dataclass(frozen=True)
class Omission:
    signed: SignedHead
    log_name: str
    index: int
    log_head: Head
    leaf: Leaf
    audit_path: list[bytes]
    domain: Domain
    documents: list[bytes]  # all of the domain's, if the entry is a precertificate

    @property
    def summary(self) -> dict[str, Any]:
        log = claiming(self.signed, self.log_name, self.index)
        assert log
        return {
            "log": printable(log.url or log.name),
            "index": self.index,
            "name": printable(self.domain.name),
            "head": self.signed.head.number,
            "proved": is_among(self.index, log.proved),
        }

    def verify(self, listed: Callable[[], Iterable[LogInfo]]) -> None:
        """Raises NoEvidence. The head's signature and the domain's proof are checked by now."""
        head, log_head = self.signed.head, self.log_head
        if not (log := claiming(self.signed, self.log_name, self.index)):
            raise NoEvidence("the map's head does not claim the entry")
        self._verify_log_head(log, listed)
        path = self.audit_path
        if not is_included(self.leaf.data, self.index, path, log_head.size, log_head.root):
            raise NoEvidence("the log's head does not cover the entry")
        if self.domain.name not in owed_domains(head, self.leaf.certificate):
            raise NoEvidence("the entry has expired, or is not for that name")
        if self.domain.root != head.root:
            raise NoEvidence("the proof is not under the head's root")
        if self.domain.is_ambiguous:
            raise NoEvidence("its proof of absence could have been made from one of presence")
        ids = set(self.domain.ids)
        if self.leaf.is_precertificate and ids != set(map(digest, self.documents)):
            raise NoEvidence("it does not show all of the name's certificates")
        if digest(self.leaf.certificate) in ids or any(map(self.leaf.logs, self.documents)):
            raise NoEvidence("the map has the entry")

    def _verify_log_head(self, log: CoveredLog, listed: Callable[[], Iterable[LogInfo]]) -> None:
        if quoted := quoted_head(log, self.index):
            if quoted != self.log_head:
                raise NoEvidence("the log's head is not the one that the map quotes")
            return
        if log.key and _is_signed(self.log_head, log.key):
            return
        if not (found := listed_log(log, listed())):
            raise NoEvidence("the log list does not have the log")
        if not _is_signed(self.log_head, found.key):
            raise NoEvidence("the log has not signed that head")

    def as_file(self) -> bytes:
        document = {
            "format": _FORMAT,
            "version": _VERSION,
            "map_head": json.loads(self.signed.body),
            "log": self.log_name,
            "index": self.index,
            "log_head": self.log_head.as_json(),
            "leaf_input": b64encode(self.leaf.data).decode(),
            "audit_path": [b64encode(each).decode() for each in self.audit_path],
            "proof": self.domain.element,
            "payloads": [b64encode(each).decode() for each in self.documents],
        }
        return json.dumps(document).encode() + b"\n"

    @classmethod
    def from_json(cls, document: Any, public_key: str) -> Self:
        if type(index := document["index"]) is not int:
            raise TypeError
        return cls(
            signed_head(json.dumps(document["map_head"]).encode(), public_key),
            document["log"],
            index,
            Head.from_json(document["log_head"]),
            Leaf(decoded(document["leaf_input"])),
            [*map(decoded, document["audit_path"])],
            proved_domain(document["proof"]),
            [*map(decoded, document["payloads"])],
        )


def verify_evidence(
    path: Path, public_key: str, listed: Callable[[], Iterable[LogInfo]]
) -> dict[str, Any]:
    """Raises NoEvidence. `listed` is called only if the map's head does not vouch for the log's."""
    document = _read(path)
    try:
        omission = Omission.from_json(document, public_key)
        omission.verify(listed)
    except BadHead as error:
        raise NoEvidence(f"the map's head is wrong. {str(error).rstrip('.')}") from None
    except BadAnswer:
        raise NoEvidence("the proof does not lead to its root") from None
    except MALFORMED:
        raise NoEvidence("a field is missing or malformed") from None
    return omission.summary


def _is_signed(head: Head, key: bytes) -> bool:
    try:
        verified(head, key)
    except (Mismatch, ValueError):
        return False
    return True


def _read(path: Path) -> Any:
    try:
        if path.stat().st_size > _LARGEST_FILE or not path.is_file():
            raise Refused(f"{path} is no file of evidence, which has at most 1 GiB.")
        content = path.read_bytes()
        if sum(map(content.count, b",[{")) > _MOST_VALUES:
            raise ValueError("too many values")
        document = json.loads(content)
        if document["format"] != _FORMAT:
            raise ValueError("another format")
        version = document["version"]
    except OSError as error:
        raise Refused(
            f"Cannot read the evidence {path}: {error.strerror}. "
            "A map server's URL begins with http:// or https://."
        ) from None
    except MALFORMED:
        raise Refused(f"{path} is no file of evidence, as `ingest check` writes it.") from None
    if version != _VERSION:
        raise Refused(f"{path} is not evidence of version {_VERSION}. Use a later ct-ingest.")
    return document
