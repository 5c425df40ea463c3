"""`/gethead` and `/getheadpath`. Each head is checked against its hash before it is signed."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from pymysql import MySQLError

from answers.responder.batching import Batcher
from answers.responder.keys import sign
from answers.responder.replies import JSON, Reply, Request, refusal
from answers.responder.roots import NO_DATABASE, Roots
from ctmap.map_head import MapHead, Statement, head_reply, path_numbers, path_reply
from db import heads
from db.async_pool import AsyncPool
from db.connection import Row
from db.responding import Served, Unprovable

_SIGNATURE_LASTS = timedelta(seconds=9)
_NO_HEADS = refusal(404, b"this map has no heads")
_NO_SUCH_HEAD = refusal(404, b"there is no such head")
_NO_NUMBER = refusal(400, b"a head's number has 1 to 15 digits")
_FOREIGN_ROOT = refusal(409, b"the served root has no head, since another program made it")
_NUMBER = re.compile(rb"\d{1,15}")


class Heads:
    def __init__(self, roots: Roots, pool: AsyncPool, key: RSAPrivateKey) -> None:
        self._roots, self._pool, self._key = roots, pool, key
        self._present = Batcher(self._read_present, at_once=1)
        self._kept: tuple[Statement, Reply] | None = None

    async def reply(self, request: Request) -> Reply:
        if not (asked := request.parameter(b"number")):
            return await self._present.fetch(())
        if not _NUMBER.fullmatch(asked):
            return _NO_NUMBER
        now, served = _now(), await self._served()
        if not 1 <= int(asked) <= served.head:
            return _NO_SUCH_HEAD
        found = await self._heads([served.head, int(asked)])
        serving = served.head if found[0].root == served.root else None
        return await self._signed(found[-1], Statement(found[-1].hash, serving, now))

    async def path(self, request: Request) -> Reply:
        ends = request.parameter(b"from"), request.parameter(b"to")
        if not all(map(_NUMBER.fullmatch, ends)):
            return _NO_NUMBER
        older, newer = map(int, ends)
        if not 1 <= older <= newer <= (await self._served()).head:
            return _NO_SUCH_HEAD
        numbers = path_numbers(older, newer)
        return Reply(path_reply(await self._heads(numbers) if numbers else []), 200, JSON)

    async def _served(self) -> Served:
        """Read afresh, or a client could get an older head from one worker than from another."""
        return (await self._roots.read()).served

    async def _read_present(self, _: object) -> Reply:
        now, served = _now(), await self._served()
        if not served.head:
            return _NO_HEADS
        (head,) = await self._heads([served.head])
        if head.root != served.root:
            return _FOREIGN_ROOT
        if self._kept:
            stated, reply = self._kept
            if stated.head_hash == head.hash and now - _SIGNATURE_LASTS < stated.time <= now:
                return reply
        statement = Statement(head.hash, head.number, now)
        self._kept = statement, await self._signed(head, statement)
        return self._kept[1]

    async def _signed(self, head: MapHead, statement: Statement) -> Reply:
        ((slots,),) = await self._rows(heads.SLOTS_QUERY, 1)
        rows = await self._rows(heads.logs_query(head.number, int(slots)), heads.LOG_COLUMNS)
        try:
            logs = heads.text_of(heads.logs_in(rows, head))
        except heads.DamagedHead:
            raise Unprovable("a stored head is damaged") from None
        return Reply(head_reply(head, logs, statement, sign(self._key, statement.text)), 200, JSON)

    async def _heads(self, numbers: Sequence[int]) -> list[MapHead]:
        rows = await self._rows(heads.heads_query(numbers), heads.HEAD_COLUMNS)
        try:
            return heads.heads_in(rows, numbers)
        except heads.DamagedHead:
            raise Unprovable("a stored head is damaged") from None

    async def _rows(self, sql: str, columns: int) -> list[Row]:
        try:
            return list(zip(*(await self._pool.query(sql, columns)).take(), strict=True))
        except MySQLError:
            raise Unprovable(NO_DATABASE) from None


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
