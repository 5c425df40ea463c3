"""The names with which the map server answers a query."""

from functools import cache

from publicsuffixlist import PublicSuffixList

from common.errors import Refused
from common.text import printable
from ctmap.names import is_host_name, without_prefixes


def chain_of(query: bytes) -> list[bytes]:
    """From the registrable domain down to the name. Refuses what the map server refuses."""
    refusal = f"The map server refuses a query for {printable(query[:300]) or 'no name'}"
    if not is_host_name(query):
        raise Refused(
            f"{refusal}. It takes up to 255 letters, digits, hyphens and dots, after an optional "
            "`*.`: no scheme, port or final dot, and other scripts in their xn-- form."
        )
    name = without_prefixes(query)
    labels = name.split(b".")
    if not (public := _public_labels(name)):
        return [name]  # below a private or unknown suffix, it looks at no parent
    if public == len(labels) or _public_labels(query) == query.count(b".") + 1:
        suffix = name if public == len(labels) else query
        raise Refused(f"{refusal}: {printable(suffix)} is a public suffix.")
    return [b".".join(labels[-count:]) for count in range(public + 1, len(labels) + 1)]


def _public_labels(name: bytes) -> int:
    """The labels of its public suffix, or 0 if that is not one of ICANN's."""
    # The library ignores case, and the map server does not.
    text = ".".join(each if each == each.lower() else "_" for each in name.decode().split("."))
    every, icann = _lists()
    suffix = icann.publicsuffix(text)
    return suffix.count(".") + 1 if suffix and suffix == every.publicsuffix(text) else 0


@cache
def _lists() -> tuple[PublicSuffixList, PublicSuffixList]:
    return PublicSuffixList(), PublicSuffixList(accept_unknown=False, only_icann=True)
