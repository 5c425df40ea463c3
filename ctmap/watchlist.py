"""The domains in the setting `watch`, and the names that concern them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Set

from common.text import printable
from ctmap.names import as_asked
from ctmap.suffixes import public_suffix

_DOMAIN = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_LONGEST_DOMAIN = 253


def domain_from(text: str) -> str:
    """A domain as certificates spell it. Raises ValueError."""
    name = text.strip().removeprefix("*").removeprefix(".")
    if not name.isascii():
        import idna  # late, since its tables are slow to import

        try:
            name = idna.encode(name, uts46=True).decode()
        except UnicodeError:
            name = ""
    name = name.lower().removesuffix(".")
    is_partial_wildcard = text.strip().startswith("*") and not text.strip().startswith("*.")
    if is_partial_wildcard or len(name) > _LONGEST_DOMAIN or not _DOMAIN.fullmatch(name):
        raise ValueError(
            f"'{printable(text[:300])}' is not a domain: write it as example.com, "
            "with no scheme, port or path"
        )
    return name


def watched_domain(text: str) -> str:
    """A bare public suffix is more often a slip than a wish for everybody's certificates."""
    name = domain_from(text)
    labels = name.encode().split(b".")
    if "*" not in text and public_suffix(labels) == (len(labels), True):
        raise ValueError(
            f"{name} is a public suffix, with the domains of many owners below it. "
            f"Name your own, or write *.{name} to watch them all"
        )
    return name


def at_and_above(name: bytes) -> list[bytes]:
    """A name and its parents, but for those that are too long to be a domain."""
    labels = as_asked(name)[-_LONGEST_DOMAIN - 2 :].split(b".")
    return [b".".join(labels[start:]) for start in range(len(labels))]


def concerns(name: bytes, domain: bytes) -> bool:
    """Whether a certificate's name is the domain, lies below it, or is a wildcard for it."""
    return not _with_wildcard(domain).isdisjoint(at_and_above(name))


def _with_wildcard(domain: bytes) -> set[bytes]:
    _, dot, parent = domain.partition(b".")
    return {domain, b"*." + parent if dot else domain}


class Watchlist:
    def __init__(self, domains: Iterable[str]) -> None:
        self._by_name = defaultdict[bytes, list[bytes]](list)
        for domain in map(str.encode, domains):
            for name in _with_wildcard(domain):
                self._by_name[name].append(domain)

    def concerned_by(self, names: Iterable[bytes]) -> set[bytes]:
        above = {each for name in names for each in at_and_above(name)}
        return {domain for each in above for domain in self._by_name.get(each, ())}


def is_watched(domain: bytes, watchlist: Set[str]) -> bool:
    return any(each.decode() in watchlist for each in at_and_above(domain))
