"""`/getpayloads` and its two kinds: certificates and policies by id, each checked by its hash."""

import re
from collections.abc import AsyncGenerator, Sequence
from functools import partial

from pybase64 import b64encode
from pymysql import MySQLError

from answers.responder.batching import Batcher
from answers.responder.proofs import TRIES
from answers.responder.replies import FOR_GOOD, FRESH, LongReply, Reply, Request, refusal
from answers.responder.roots import NO_DATABASE, Roots
from ctmap.ids import ID_SIZE, digest
from db.async_pool import AsyncPool
from db.certs import CERTS, POLICIES, Kind
from db.responding import Unprovable, document_rows

LARGEST_REPLY = 256 << 20
_DIGITS = 2 * ID_SIZE
_IDS_AT_ONCE = 64
_LARGEST_KEPT = 1 << 20  # a longer reply is read twice: to check it, and to send it
_HEXADECIMAL = re.compile(rb"[0-9a-fA-F]*")
_DAMAGED = b""


class Documents:
    def __init__(self, roots: Roots, pool: AsyncPool, at_once: int) -> None:
        self._roots, self._pool = roots, pool
        self._rows = {k.table: Batcher(partial(self._read, k), at_once) for k in (CERTS, POLICIES)}

    async def reply(self, kinds: Sequence[Kind], request: Request) -> Reply | LongReply:
        digits = request.parameter(b"ids")
        if problem := _problem_of(digits):
            return refusal(400, problem)
        kept, size, is_complete = [], 0, True
        async for piece, has_all in self._pieces(kinds, digits, request):
            size, is_complete = size + len(piece), is_complete and has_all
            if size > LARGEST_REPLY:
                return refusal(413, b"these payloads are too large together: ask for fewer")
            if size <= _LARGEST_KEPT:
                kept.append(piece)
                request.hold(size)
            else:
                kept.clear()
        # An id that is unknown now can be known tomorrow.
        headers = FOR_GOOD if is_complete else FRESH
        if kept:
            return Reply(b"".join(kept), 200, headers)
        return LongReply(self._again(kinds, digits, request), size, headers)

    async def _again(
        self, kinds: Sequence[Kind], digits: bytes, request: Request
    ) -> AsyncGenerator[bytes, None]:
        async for piece, _ in self._pieces(kinds, digits, request):
            request.hold(len(piece))
            yield piece

    async def _pieces(
        self, kinds: Sequence[Kind], digits: bytes, request: Request
    ) -> AsyncGenerator[tuple[bytes, bool], None]:
        """The JSON, and for each piece whether all its ids are known."""
        step = _IDS_AT_ONCE * _DIGITS
        for start in range(0, len(digits), step):
            joined = bytes.fromhex(digits[start : start + step].decode())
            ids = [joined[at : at + ID_SIZE] for at in range(0, len(joined), ID_SIZE)]
            found = await self._fetch(kinds, ids)
            elements = [found.get(id_, b"null") for id_ in ids]
            request.hold(sum(map(len, elements)))
            end = b"]\n" if start + step >= len(digits) else b""
            yield (b"," if start else b"[") + b",".join(elements) + end, b"null" not in elements

    async def _fetch(self, kinds: Sequence[Kind], ids: list[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        for kind in kinds:
            if lacking := [id_ for id_ in ids if id_ not in found]:
                rows = await self._rows[kind.table].fetch(lacking)
                found |= {id_: rows[id_] for id_ in lacking if id_ in rows}
        if _DAMAGED in found.values():
            raise Unprovable("a stored payload does not match its id")
        return found

    async def _read(self, kind: Kind, ids: set[bytes]) -> dict[bytes, bytes]:
        """Each stored one as a JSON string."""
        for _ in range(TRIES):
            if not self._roots.trusted:  # half a backup would give null for what the map has
                await self._roots.read()
            try:
                result = await self._pool.query(document_rows(kind, list(ids)), 2)
            except MySQLError:
                continue
            rows = zip(*result.take(), strict=True)
            return {
                id_: b'"%b"' % b64encode(data) if data and digest(data) == id_ else _DAMAGED
                for id_, data in rows
            }
        raise Unprovable(NO_DATABASE)


def _problem_of(digits: bytes) -> bytes | None:
    """In the words of F-PKI's server, but for the SQL that it shows when there is no id."""
    if not digits:
        return b"error obtaining payloads for \nError is: there is no id"
    if len(digits) % _DIGITS:
        return b'parameter "ids" length is not a concatenation of 32 char IDs'
    good = _HEXADECIMAL.match(digits)
    if good and (start := good.end() // _DIGITS * _DIGITS) < len(digits):
        return b"not a hexadecimal ID: " + digits[start : start + _DIGITS]
    return None
