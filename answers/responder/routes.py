"""The ASGI application: which address gives what. A new one is a line in `Routes.__init__`."""

import asyncio
import json
import logging
import posixpath
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from html import escape
from time import monotonic
from typing import Any
from urllib.parse import quote_from_bytes

from prometheus_client import CONTENT_TYPE_LATEST

from answers.responder.connections import Connection
from answers.responder.documents import Documents
from answers.responder.heads import Heads
from answers.responder.metrics import Counters
from answers.responder.proofs import Proofs
from answers.responder.replies import (
    JSON,
    NOT_STORED,
    LongReply,
    Reply,
    Request,
    in_pieces,
    refusal,
)
from answers.responder.roots import Roots
from db.certs import CERTS, POLICIES
from db.responding import Unprovable

Route = Callable[[Request], Awaitable[Reply | LongReply]]
Send = Callable[[Any], Awaitable[None]]

_UNSPLIT = 1 << 14  # a longer reply counts towards the memory for buffers

log = logging.getLogger("ingest")


class Routes:
    def __init__(
        self,
        roots: Roots,
        proofs: Proofs,
        documents: Documents,
        heads: Heads,
        counters: Counters,
        files: dict[str, Reply],
    ) -> None:
        self._roots, self._proofs, self._counters = roots, proofs, counters
        # Each address, with the endpoint under which the metrics count it.
        self._routes: dict[str, tuple[str, Route]] = {
            "/getproof": ("proof", proofs.reply),
            "/getpayloads": ("payloads", partial(documents.reply, (CERTS, POLICIES))),
            "/getcertpayloads": ("payloads", partial(documents.reply, (CERTS,))),
            "/getpolicypayloads": ("payloads", partial(documents.reply, (POLICIES,))),
            "/gethead": ("other", heads.reply),
            "/getheadpath": ("other", heads.path),
            "/health": ("other", self._health),
            "/metrics": ("other", self._metrics),
            **{path: ("other", partial(_as_it_is, reply)) for path, reply in files.items()},
        }

    async def __call__(self, scope: Any, _: object, send: Send) -> None:
        connection: Connection = scope["connection"]
        connection.task, began, path = asyncio.current_task(), monotonic(), scope["path"]
        endpoint, route = self._routes.get(path) or ("other", partial(self._elsewhere, path))
        try:
            reply = await _reply_of(route, Request(scope["query_string"], connection.hold))
            self._counters.count(endpoint, reply.status, monotonic() - began)
            if isinstance(reply, Reply) and len(reply.body) > _UNSPLIT:
                connection.hold(size := len(reply.body))
                reply = LongReply(in_pieces(reply.body), size, reply.headers, reply.status)
            if not (isinstance(reply, Reply) and connection.sends_at_once(scope, reply)):
                await _send(reply, send, wants_body=scope["method"] != "HEAD")
        # The client has gone, or the map has changed under a long reply.
        except (asyncio.CancelledError, Unprovable, RuntimeError):
            connection.abort()
        finally:
            connection.task = None  # the next request's task has not begun yet

    async def _health(self, request: Request) -> Reply:
        signed = await self._roots.read()
        await self._proofs.reply(request._replace(query=b"domain=example.com"))
        root = signed.served.root
        body = json.dumps({"status": "ok", "root": root.hex() if root else None})
        return Reply(f"{body}\n".encode(), 200, JSON)

    async def _metrics(self, _: Request) -> Reply:
        headers = [(b"content-type", CONTENT_TYPE_LATEST.encode()), NOT_STORED]
        return Reply(self._counters.text(self._roots.trusted), 200, headers)

    async def _elsewhere(self, path: str, request: Request) -> Reply:
        """A client whose address for us ends in a slash asks for `//getproof`."""
        clean = posixpath.normpath("/" + path[:200].lstrip("/"))
        if clean not in self._routes or path.endswith("/") or len(path) > 200:
            return refusal(404, b"404 page not found")
        query = quote_from_bytes(request.query, "%&=+*;")
        location = f"{clean}?{query}" if query else clean
        link = f'<a href="{escape(location)}">Temporary Redirect</a>.\n\n'
        headers = [(b"content-type", b"text/html; charset=utf-8"), (b"location", location.encode())]
        return Reply(link.encode(), 307, headers)


async def _as_it_is(reply: Reply, _: Request) -> Reply:
    return reply


async def _reply_of(route: Route, request: Request) -> Reply | LongReply:
    try:
        return await route(request)
    except Unprovable as error:
        return refusal(503, b"cannot answer now: %b" % str(error).encode(), (b"retry-after", b"1"))
    except Exception:
        log.exception("A request failed. That is a fault of ct-ingest.")
        return refusal(500, b"internal error")


async def _send(reply: Reply | LongReply, send: Send, wants_body: bool) -> None:
    size = len(reply.body) if isinstance(reply, Reply) else reply.size
    headers = [*reply.headers, (b"content-length", b"%d" % size)]
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    if isinstance(reply, Reply):
        await send({"type": "http.response.body", "body": reply.body})
        return
    async with aclosing(reply.pieces) as pieces:
        while wants_body and (piece := await anext(pieces, None)):
            await send({"type": "http.response.body", "body": piece, "more_body": True})
    await send({"type": "http.response.body"})
