"""The names with which a query is answered."""

from common.errors import Refused
from common.text import printable
from ctmap.names import is_host_name, without_prefixes
from ctmap.suffixes import is_address, public_suffix


class RefusedQuery(Refused):
    """`suffix` is what was left without `*.` and `www.`, if only that is a public suffix."""

    def __init__(self, query: bytes, reason: str, suffix: bytes | None = None) -> None:
        shown = printable(query[:300]) or "no name"
        super().__init__(f"The map server refuses a query for {shown}{reason}")
        self.suffix = suffix


def chain_of(query: bytes, with_parent: bool = False) -> list[bytes]:
    """From the registrable domain down to the name. Refuses what F-PKI's map server refuses.

    Below a suffix that is not ICANN's, that server answers for the name alone, so a wildcard
    there is never found. Our responder asks `with_parent`.
    """
    if not is_host_name(query):
        raise RefusedQuery(
            query,
            ". It takes up to 255 letters, digits, hyphens and dots, after an optional "
            "`*.`: no scheme, port or final dot, and other scripts in their xn-- form.",
        )
    labels = query.split(b".")
    public, is_icann = public_suffix(labels)
    if is_icann and public == len(labels):
        raise RefusedQuery(query, f": {printable(query)} is a public suffix.")
    name = without_prefixes(query)
    if name != query:
        labels = name.split(b".")
        public, is_icann = public_suffix(labels)
    if not is_icann:
        parent = labels[1:]
        if with_parent and parent and not is_address(name) and not _is_icann_suffix(parent):
            return [b".".join(parent), name]
        return [name]
    if public == len(labels):
        raise RefusedQuery(query, f": {printable(name)} is a public suffix.", name)
    return [b".".join(labels[-count:]) for count in range(public + 1, len(labels) + 1)]


def is_answered(query: bytes) -> bool:
    try:
        return bool(chain_of(query))
    except RefusedQuery:
        return False


def _is_icann_suffix(labels: list[bytes]) -> bool:
    return public_suffix(labels) == (len(labels), True)
