"""Requests and replies as the routes see them."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

Headers = Sequence[tuple[bytes, bytes]]

# F-PKI's server calls its JSON text too.
TEXT = (b"content-type", b"text/plain; charset=utf-8")
NOT_STORED = (b"cache-control", b"no-store")
FRESH: Headers = (TEXT, NOT_STORED)
JSON: Headers = ((b"content-type", b"application/json"), NOT_STORED)
FOR_GOOD: Headers = (TEXT, (b"cache-control", b"public, max-age=31536000, immutable"))
REFUSAL: Headers = (*FRESH, (b"x-content-type-options", b"nosniff"))

PIECE_SIZE = 1 << 16
_MOST_PARAMETERS = 100
_SPECIAL = re.compile(rb"[&;%+]")
_BAD_ESCAPE = re.compile(rb";|%(?![0-9a-fA-F]{2})")


class Request(NamedTuple):
    query: bytes
    hold: Callable[[int], None]  # tells the connection how many bytes the reply keeps in memory

    def parameter(self, name: bytes) -> bytes:
        """Its first value, or none. As in Go, a pair with a `;` or a bad escape does not count."""
        key, _, value = self.query.partition(b"=")
        if key == name and not _SPECIAL.search(value):  # as from a real client
            return value
        for pair in self.query.split(b"&", _MOST_PARAMETERS)[:_MOST_PARAMETERS]:
            key, _, value = pair.partition(b"=")
            if b"%" in pair or b"+" in pair or b";" in pair:
                if pair.count(b"%") > 1000 or _BAD_ESCAPE.search(pair):
                    continue
                key, value = (unquote_to_bytes(each.replace(b"+", b" ")) for each in (key, value))
            if key == name:
                return value
        return b""


class Reply(NamedTuple):
    body: bytes
    status: int = 200
    headers: Headers = FRESH


class LongReply(NamedTuple):
    """A body that is never in memory as a whole for one client."""

    pieces: AsyncGenerator[bytes, None]
    size: int
    headers: Headers = FRESH
    status: int = 200


def refusal(status: int, text: bytes, *headers: tuple[bytes, bytes]) -> Reply:
    return Reply(text + b"\n", status, (*REFUSAL, *headers))


async def in_pieces(body: bytes) -> AsyncGenerator[bytes, None]:
    for start in range(0, len(body), PIECE_SIZE):
        if start:
            await asyncio.sleep(0)  # a quick reader must not keep the others waiting
        yield body[start : start + PIECE_SIZE]
