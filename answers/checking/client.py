"""A client of F-PKI's protocol, which verifies all that it returns."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from cryptography.exceptions import InvalidSignature

from answers.checking.errors import BadAnswer, Declined, NoAnswer, reading_reply
from answers.checking.proofs import Domain, decoded, proved_domain
from answers.responder.keys import check_signature
from common.text import printable, size_text
from ctlog.errors import BadReply, LogError
from ctlog.web import Patience, Web
from ctmap.der import SEQUENCE
from ctmap.ids import digest
from ctmap.names import without_prefixes
from ctmap.query import chain_of

LARGEST_REPLY = 96 << 20  # holds the two million ids that the responder gives for a name at most
LARGEST_DOCUMENTS = 512 << 20  # of one answer, together
_MOST_VALUES = 200_000  # parsed, a reply of tiny values would take thirty times its size
_IDS_AT_ONCE = 256


@dataclass(frozen=True)
class Answer:
    domains: list[Domain]  # from the registrable domain down to the name
    documents: dict[bytes, bytes]  # their certificates and policies, by id

    @property
    def root(self) -> bytes | None:
        return self.domains[-1].root

    @property
    def certificates(self) -> dict[bytes, bytes]:
        """The DER of each, by its id. Issuers are among them."""
        return {id_: self.documents[id_] for each in self.domains for id_ in each.certificates}


class MapClient:
    """Use it in a `with`. It keeps its connection, and never asks twice.

    `public_key` is DER in base64. A failure is a ServerError, and a name that no map server
    takes is a RefusedQuery.
    """

    def __init__(self, url: str, public_key: str, seconds: float = 30, is_own: bool = False):
        """`is_own`: the server is ours, so it is asked with no proxy and no check of its TLS."""
        self.url, self.public_key = url.rstrip("/"), public_key
        self._web = Web(patience=Patience(silence=seconds, reply=4 * seconds), is_own=is_own)
        self._signed: tuple[bytes | None, bytes] | None = None

    def __enter__(self) -> Self:
        self._web.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._web.close()

    def look_up(self, name: bytes) -> Answer:
        return self.completed(self.prove(name))

    def completed(self, domains: list[Domain]) -> Answer:
        documents = self.documents(id_ for each in domains for id_ in each.ids)
        # A proof covers a name's ids as one list, so it does not say which are policies.
        if any(documents[id_][0] == SEQUENCE for each in domains for id_ in each.policies):
            raise BadAnswer(f"passes a certificate off as a policy of {domains[-1].name.decode()}")
        return Answer(domains, documents)

    def prove(self, name: bytes, with_parent: bool = False) -> list[Domain]:
        """The name's domain comes last, after its parents. All have one signed root.

        `with_parent` insists on the parent that our responder adds to F-PKI's chain of names.
        """
        expected, labels = chain_of(name, with_parent), without_prefixes(name).split(b".")
        elements = self._json(f"getproof?domain={name.decode()}")
        with reading_reply():
            if not 0 < len(elements) <= len(labels):
                raise ValueError("no chain of names")
            domains = [proved_domain(each) for each in elements]
            for each in domains:
                self._check_signature(each.root, decoded(each.element["TreeHeadSig"]))
        names = [b".".join(labels[-count:]) for count in range(1, len(labels) + 1)]
        if [each.name for each in domains] != names[-len(domains) :]:
            raise BadAnswer(f"answers for other names than {name.decode()}")
        if len({each.root for each in domains}) > 1:
            raise BadAnswer(f"mixes two roots in its answer for {name.decode()}")
        if len(domains) < len(expected):
            raise Declined(
                f"leaves {expected[0].decode()} out of its answer for {name.decode()}. "
                "Its list of public suffixes may differ from ours"
            )
        return domains

    def documents(self, ids: Iterable[bytes]) -> dict[bytes, bytes]:
        """Certificates and policies, each checked against its id."""
        wanted, found, size = list(dict.fromkeys(ids)), dict[bytes, bytes](), 0
        for start in range(0, len(wanted), _IDS_AT_ONCE):
            some = wanted[start : start + _IDS_AT_ONCE]
            payloads = self._json(f"getpayloads?ids={b''.join(some).hex()}")
            with reading_reply():
                for id_, document in zip(some, map(decoded, payloads), strict=True):
                    if not document:  # it may have expired since the proof
                        raise Declined(f"lacks {id_.hex()}, which its proof names")
                    if digest(document) != id_:
                        raise BadAnswer(f"gives another certificate for the id {id_.hex()}")
                    found[id_], size = document, size + len(document)
            if size > LARGEST_DOCUMENTS:
                raise NoAnswer(f"has over {size_text(LARGEST_DOCUMENTS)} for one name")
        return found

    def body(self, target: str, limit: int) -> bytes:
        """Nothing has verified it."""
        try:
            status, body = self._web.status_and_body(f"{self.url}/{target}", limit)
        except (BadReply, LogError) as error:
            raise NoAnswer(f"does not answer: {printable(str(error)).rstrip('.')}") from None
        if status != 200:
            raise Declined(f"gives {status}: {printable(body[:200].strip())}", status)
        return body

    def _json(self, target: str) -> Any:
        body = self.body(target, LARGEST_REPLY)
        with reading_reply():
            if sum(map(body.count, b",[{")) > _MOST_VALUES:
                raise ValueError("too many values")
            return json.loads(body)

    def _check_signature(self, root: bytes | None, signature: bytes) -> None:
        if (root, signature) != self._signed:
            try:
                check_signature(self.public_key, root, signature)
            except InvalidSignature:
                raise BadAnswer("does not sign its root with the expected key") from None
            self._signed = root, signature
