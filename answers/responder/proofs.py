"""`/getproof`. The native core walks, checks and writes. This brings it the rows that it lacks."""

from collections.abc import AsyncGenerator, Sequence

from pymysql import MySQLError

from answers.responder.batching import Batcher
from answers.responder.heads import NO_DATABASE, Head, Heads
from answers.responder.large_payloads import Fields, LargePayloads
from answers.responder.replies import LongReply, Reply, Request, in_pieces, refusal
from ctmap._native import Prover
from ctmap.query import RefusedQuery, chain_of
from db.async_pool import AsyncPool
from db.responding import Unprovable, proof_rows

_LARGEST_CACHED = 8192  # bytes of a payload: 256 ids
_MOST_QUERIES = 70  # for one try: a path has up to 65 rows, and then its payload
TRIES = 4  # a switch can spoil three: at its start, at its RENAME and when it is tidied up


class Proofs:
    def __init__(
        self, heads: Heads, pool: AsyncPool, large: LargePayloads, cache_size: int, at_once: int
    ) -> None:
        self._heads, self._pool, self._large = heads, pool, large
        self._prover = Prover(cache_size)
        self._rows = Batcher(self._read_rows, at_once)

    async def reply(self, request: Request) -> Reply | LongReply:
        try:
            names = chain_of(request.parameter(b"domain"), with_parent=True)
        except RefusedQuery as refused:
            return refusal(400, b"obtaining proof: " + _as_fpki_says(refused))
        head = self._heads.trusted
        for _ in range(TRIES):
            try:
                if reply := await self._under(head or await self._heads.read(), names, request):
                    return reply
                reason = "the stored rows do not lead to the root, or this name's are too large"
            except MySQLError:
                reason = NO_DATABASE
            head = None  # the map has probably moved on
        raise Unprovable(reason)

    async def _under(
        self, head: Head, names: list[bytes], request: Request
    ) -> Reply | LongReply | None:
        """None if a row of this root is missing or damaged."""
        root, lacked = head.served.root, None
        for _ in range(_MOST_QUERIES):
            found = self._prover.reply(root, head.signature, names, not lacked)
            if found[0] is not None:
                return await self._filled(head, *found, request) if found[1] else Reply(found[0])
            if found[1] == lacked:
                break
            lacked = found[1]
            await self._rows.fetch(lacked)
        return None

    async def _read_rows(self, lacks: set[bytes]) -> None:
        head = self._heads.trusted or await self._heads.read()
        nodes = [lack[1:] for lack in lacks if lack.startswith(b"t")]
        domains = [lack[1:] for lack in lacks if lack.startswith(b"p")]
        sql = proof_rows(head.served, nodes, domains, _LARGEST_CACHED)
        self._prover.add(await self._pool.query(sql, 4))

    async def _filled(
        self, head: Head, json: bytes, gaps: Sequence[tuple[int, bytes, bytes]], request: Request
    ) -> LongReply | None:
        request.hold(len(json))
        parts, start = [], 0
        for offset, domain, value in gaps:
            if not (fields := await self._large.fields(head.served, domain, value)):
                return None
            parts += [Fields(json[start:offset]), fields]
            start = offset
        parts.append(Fields(json[start:]))
        return LongReply(_pieces(parts), sum(len(part.json) for part in parts))


async def _pieces(parts: list[Fields]) -> AsyncGenerator[bytes, None]:
    for part in parts:
        async for piece in in_pieces(part.json):
            yield piece


def _as_fpki_says(refused: RefusedQuery) -> bytes:
    if not refused.suffix:
        return b"invalid domain name"
    return (
        b"parseDomainName | SplitE2LD | couldn't extract e2LD of '%b': "
        b'publicsuffix: cannot derive eTLD+1 for domain "%b"' % (refused.suffix, refused.suffix)
    )
