"""`/getproof`. The native core walks, checks and writes. This brings it the rows that it lacks."""

from collections.abc import AsyncGenerator, Sequence

from pymysql import MySQLError

from answers.responder.batching import Batcher
from answers.responder.large_payloads import Fields, LargePayloads
from answers.responder.replies import LongReply, Reply, Request, in_pieces, refusal
from answers.responder.roots import NO_DATABASE, Roots, SignedRoot
from ctmap._native import Prover
from ctmap.query import RefusedQuery, chain_of
from db.async_pool import AsyncPool
from db.responding import Unprovable, proof_rows

_LARGEST_CACHED = 8192  # bytes of a payload: 256 ids
_MOST_QUERIES = 70  # for one try: a path has up to 65 rows, and then its payload
TRIES = 4  # a switch can spoil three: at its start, at its RENAME and when it is tidied up


class Proofs:
    def __init__(
        self, roots: Roots, pool: AsyncPool, large: LargePayloads, cache_size: int, at_once: int
    ) -> None:
        self._roots, self._pool, self._large = roots, pool, large
        self._prover = Prover(cache_size)
        self._rows = Batcher(self._read_rows, at_once)

    async def reply(self, request: Request) -> Reply | LongReply:
        try:
            names = chain_of(request.parameter(b"domain"), with_parent=True)
        except RefusedQuery as refused:
            return refusal(400, b"obtaining proof: " + _as_fpki_says(refused))
        signed = self._roots.trusted
        for _ in range(TRIES):
            try:
                if reply := await self._under(signed or await self._roots.read(), names, request):
                    return reply
                reason = "the stored rows do not lead to the root, or this name's are too large"
            except MySQLError:
                reason = NO_DATABASE
            signed = None  # the map has probably moved on
        raise Unprovable(reason)

    async def _under(
        self, signed: SignedRoot, names: list[bytes], request: Request
    ) -> Reply | LongReply | None:
        """None if a row of this root is missing or damaged."""
        root, lacked = signed.served.root, None
        for _ in range(_MOST_QUERIES):
            found = self._prover.reply(root, signed.signature, names, not lacked)
            if found[0] is not None:
                return await self._filled(signed, *found, request) if found[1] else Reply(found[0])
            if found[1] == lacked:
                break
            lacked = found[1]
            await self._rows.fetch(lacked)
        return None

    async def _read_rows(self, lacks: set[bytes]) -> None:
        signed = self._roots.trusted or await self._roots.read()
        nodes = [lack[1:] for lack in lacks if lack.startswith(b"t")]
        domains = [lack[1:] for lack in lacks if lack.startswith(b"p")]
        sql = proof_rows(signed.served, nodes, domains, _LARGEST_CACHED)
        self._prover.add(await self._pool.query(sql, 4))

    async def _filled(
        self,
        signed: SignedRoot,
        json: bytes,
        gaps: Sequence[tuple[int, bytes, bytes]],
        request: Request,
    ) -> LongReply | None:
        request.hold(len(json))
        parts, start = [], 0
        for offset, domain, value in gaps:
            if not (fields := await self._large.fields(signed.served, domain, value)):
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
