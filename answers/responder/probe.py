"""Asking a responder as a client does, and checking what it gives."""

from base64 import b64decode
from typing import Any

import httpx
from cryptography.exceptions import InvalidSignature

from answers.responder.keys import check_signature
from common.errors import IngestError
from common.text import printable
from ctmap.ids import ID_SIZE, digest
from ctmap.query import chain_of
from ctmap.tree.proof import Proof, leads_to

_SECONDS = 10
_IDS_FETCHED = 10


class BadAnswer(IngestError):
    """Its message goes on from the responder's name: "gives a wrong proof"."""


class NoAnswer(BadAnswer):
    pass


def ask(url: str, public_key: str, name: bytes) -> bytes | None:
    """Checks the name's proofs and some of its certificates. Gives the root."""
    # The signature shows who answers. A TLS certificate names the public host, not this address.
    with httpx.Client(base_url=url, verify=False, trust_env=False, timeout=_SECONDS) as client:
        try:
            elements = _get(client, "/getproof", domain=name.decode())
            root, ids = _checked(elements, chain_of(name, with_parent=True), public_key)
            if ids := ids[-_IDS_FETCHED:]:
                payloads = _get(client, "/getpayloads", ids=b"".join(ids).hex())
                if [digest(_bytes(each)) for each in payloads] != ids:
                    raise BadAnswer(f"lacks certificates that its proof for {name.decode()} names")
        except httpx.HTTPError as error:
            raise NoAnswer(f"does not answer: {printable(str(error))}") from None
        except (ValueError, LookupError, TypeError):
            raise BadAnswer("gives a reply that is not a map server's") from None
    return root


def _get(client: httpx.Client, path: str, **parameters: str) -> Any:
    reply = client.get(path, params=parameters)
    if reply.status_code != 200:
        raise BadAnswer(f"gives {reply.status_code}: {printable(reply.text[:200].strip())}")
    return reply.json()


def _checked(
    elements: Any, names: list[bytes], public_key: str
) -> tuple[bytes | None, list[bytes]]:
    root, all_ids = _bytes(elements[0]["PoI"]["Root"]) or None, []
    for name, element in zip(names, elements, strict=True):
        entry, path, key = element["DomainEntry"], element["PoI"], digest(name)
        joined = _bytes(entry["CertIDs"]) + _bytes(entry["PolicyIDs"])
        ids = sorted(joined[at : at + ID_SIZE] for at in range(0, len(joined), ID_SIZE))
        siblings = [*map(_bytes, path["Proof"])]
        if ids:
            proof = Proof(siblings, key, digest(b"".join(ids)))
        else:
            proof = Proof(siblings, _bytes(path["ProofKey"]), _bytes(path["ProofValue"]))
        if (proof.key == key) != bool(ids) or not leads_to(root, key, proof):
            raise BadAnswer(f"gives a wrong proof for {name.decode()}")
        try:
            check_signature(public_key, root, _bytes(element["TreeHeadSig"]))
        except InvalidSignature:
            raise BadAnswer("does not sign its root with the expected key") from None
        all_ids += ids
    return root, all_ids


def _bytes(text: str | None) -> bytes:
    return b64decode(text or "")
