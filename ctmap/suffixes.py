"""Public suffixes, as the map server's library (golang.org/x/net/publicsuffix) finds them."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from publicsuffixlist import PSLFILE

_OCTET = rb"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_ADDRESS = re.compile(rb"%b(\.%b){3}" % (_OCTET, _OCTET))


@dataclass(slots=True)
class _Node:
    """A name that ends a rule. One that only leads to longer rules counts as ICANN's."""

    below: dict[bytes, "_Node"] = field(default_factory=dict)
    is_icann: bool = True
    is_suffix: bool = False
    is_exception: bool = False
    has_wildcard: bool = False


def is_address(name: bytes) -> bool:
    return name[-1:].isdigit() and bool(_ADDRESS.fullmatch(name))


def public_suffix(labels: list[bytes]) -> tuple[int, bool]:
    """How many of the last labels are the suffix, and whether it is ICANN's. Case matters."""
    node, count, is_icann = _rules(), 1, False
    for depth, label in enumerate(reversed(labels), 1):
        if node.has_wildcard:
            count, is_icann = depth, node.is_icann
        if label not in node.below:
            break
        node = node.below[label]
        if node.is_exception:
            return depth - 1, is_icann
        if node.is_suffix:
            count = depth
        if not node.has_wildcard:
            is_icann = node.is_icann
    return count, is_icann


@cache
def _rules() -> _Node:
    top, is_icann = _Node(), True
    for line in Path(PSLFILE).read_text("utf-8").splitlines():
        is_icann = is_icann and "===END ICANN DOMAINS===" not in line
        if not line.strip() or line.startswith("//"):
            continue
        rule, node = line.split()[0], top
        for label in reversed(rule.lstrip("!*.").split(".")):
            encoded = label.encode() if label.isascii() else b"xn--" + label.encode("punycode")
            node = node.below.setdefault(encoded, _Node())
        node.is_icann &= is_icann
        node.is_exception |= rule[0] == "!"
        node.has_wildcard |= rule[0] == "*"
        node.is_suffix |= rule[0] not in "!*"
    return top
