"""Walking DER, as leniently as the format allows: non-minimal lengths are fine."""

from collections.abc import Iterator

SEQUENCE, OBJECT_ID, OCTET_STRING, BOOLEAN = 0x30, 0x06, 0x04, 0x01
WIDE_STRINGS = {0x1E: "utf-16-be", 0x1C: "utf-32-be"}

# X.509's own tags and object ids.
VERSION, EXTENSIONS, DNS_NAME = 0xA0, 0xA3, 0x82
COMMON_NAME, ALTERNATIVE_NAMES, CONSTRAINTS = b"\x55\x04\x03", b"\x55\x1d\x11", b"\x55\x1d\x13"


class Unreadable(ValueError):
    """The bytes cannot be read. The message is the reason that the operator sees."""


def element(der: bytes, at: int, limit: int) -> tuple[int, int]:
    """Where the content of the element at `at` starts and ends. It must end by `limit`."""
    start = at + 2
    if start > limit:
        raise Unreadable("truncated structure")
    if der[at] & 0x1F == 0x1F:  # a tag of several bytes
        while start < limit and der[start - 1] & 0x80:
            start += 1
        start += 1
        if start > limit:
            raise Unreadable("truncated structure")
    size = der[start - 1]
    if size >= 0x80:
        if size == 0x80:
            raise Unreadable("indefinite-length structure")
        digits, start = start, start + size - 0x80
        size = int.from_bytes(der[digits:start])
    end = start + size
    if end > limit:
        raise Unreadable("truncated structure")
    return start, end


def children(der: bytes, at: int, limit: int) -> Iterator[tuple[int, int, int]]:
    """The tag, start and end of each element between two offsets."""
    while at < limit:
        start, end = element(der, at, limit)
        yield der[at], start, end
        at = end
