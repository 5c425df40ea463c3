"""What the map server makes of a name that a client asks for, as far as the name alone tells.

The public suffix list changes, so nothing that decides a map's content may depend on it.
"""

import re
from collections.abc import Set

_LABEL = rb"(?!-)[a-zA-Z0-9-]{1,63}(?<!-)"
_HOST_NAME = re.compile(rb"(\*\.)?%b(\.%b)*" % (_LABEL, _LABEL))
_LONGEST_NAME = 255


def as_asked(name: bytes) -> bytes:
    """The name as a browser asks for it: in lower case, and without a final dot."""
    return name.lower().removesuffix(b".") or name


def without_prefixes(query: bytes) -> bytes:
    """The map server takes a leading `*.` off a query, and then a leading `www.`."""
    for start in (b"*.", b"www."):
        query = query.removeprefix(start) or query
    return query


def looked_up_form(name: bytes) -> bytes:
    """The domain that the map server looks up when a browser asks for this name."""
    return without_prefixes(as_asked(name))


def is_host_name(name: bytes) -> bool:
    """The map server refuses a query for anything else."""
    return len(name) <= _LONGEST_NAME and bool(_HOST_NAME.fullmatch(name))


def linked_names(names: Set[bytes], link_looked_up: bool) -> set[bytes]:
    """The domains that a map links a certificate with these names to."""
    return {*names, *(map(looked_up_form, names) if link_looked_up else ())}
