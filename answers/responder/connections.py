"""What one client can cost. uvicorn speaks HTTP, and this gives it limits of time and memory."""

import asyncio
import socket
import ssl
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any, cast

from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol
from uvicorn.server import ServerState

from answers.responder.metrics import Counters
from answers.responder.replies import FRESH, PIECE_SIZE, Reply
from answers.responder.tls import Tls

LONGEST_REQUEST = (1 << 20) + 4096  # with its headers, as in F-PKI's server
MOST_HEADERS = 100
MOST_PIPELINED = 32
SECONDS_FOR_A_STEP = 30  # to send a request, or to take the next piece of a reply
_ACCEPTED_AT_ONCE = 32
_UNCOUNTED = 8192  # bytes that every connection may hold
_COPIES = 3  # of a request: its URL, its query and a parameter
_USUAL_REPLY = b"%%bdate: %%b\r\n%bcontent-length: %%d\r\n\r\n%%b" % b"".join(
    b"%b: %b\r\n" % header for header in FRESH
)
_TOO_LONG = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\n"
    b"content-type: text/plain; charset=utf-8\r\ncontent-length: 35\r\nconnection: close\r\n\r\n"
    b"431 Request Header Fields Too Large"
)


class Crowd:
    """A worker's connections. At a limit, the one that has kept us waiting longest is dropped."""

    def __init__(self, most: int, memory: int, counters: Counters) -> None:
        self._most, self._memory, self.counters = most, memory, counters
        self._deadlines: OrderedDict[Connection, float] = OrderedDict()
        self._holders: OrderedDict[Connection, int] = OrderedDict()
        self._held = 0

    def admit(self, connection: "Connection") -> None:
        self._deadlines[connection] = monotonic() + SECONDS_FOR_A_STEP
        if len(self._deadlines) > self._most:
            self.drop(next(iter(self._deadlines)), "connections")

    def note_progress(self, connection: "Connection") -> None:
        if connection in self._deadlines:
            self._deadlines[connection] = monotonic() + SECONDS_FOR_A_STEP
            self._deadlines.move_to_end(connection)
            if connection in self._holders:
                self._holders.move_to_end(connection)

    def hold(self, connection: "Connection", size: int) -> None:
        if size <= _UNCOUNTED or connection not in self._deadlines:
            self._held -= self._holders.pop(connection, 0)
            return
        self._held += size - self._holders.get(connection, 0)
        self._holders[connection] = size
        while self._held > self._memory:
            self.drop(connection if size > self._memory else next(iter(self._holders)), "memory")

    def forget(self, connection: "Connection") -> None:
        self._deadlines.pop(connection, None)
        self._held -= self._holders.pop(connection, 0)

    def drop(self, connection: "Connection", reason: str) -> None:
        self.counters.count_drop(reason)
        self.forget(connection)
        connection.abort()

    async def drop_the_late(self) -> None:
        while True:
            await asyncio.sleep(1)
            now = monotonic()
            while self._deadlines and next(iter(self._deadlines.values())) < now:
                self.drop(next(iter(self._deadlines)), "timeout")


class _PastLimit(Exception):
    """Ends the parsing of what a dropped connection has sent."""


def accept_from(listener: socket.socket, new: Callable[[], "Connection"], tls: Tls | None) -> None:
    """We accept by ourselves, so that the limits also hold before a TLS handshake."""

    def accept() -> None:
        with suppress(OSError):  # none is left, or the client has gone again
            for _ in range(_ACCEPTED_AT_ONCE):
                accepted, _ = listener.accept()
                new().take(accepted, tls.context if tls else None)

    listener.setblocking(False)
    asyncio.get_running_loop().add_reader(listener, accept)


class Connection(HttpToolsProtocol):
    def __init__(self, crowd: Crowd, config: Config, state: ServerState) -> None:
        super().__init__(config, state, {})
        self._crowd = crowd
        self._receiving = self._answering = self._kept = 0  # bytes of requests and of a reply
        self._is_aborted = False
        self.task: asyncio.Task[Any] | None = None  # the reply under way
        self._opening: asyncio.Task[Any] | None = None

    def take(self, accepted: socket.socket, tls: ssl.SSLContext | None) -> None:
        def opened(task: "asyncio.Task[Any]") -> None:
            self._opening = None
            if task.cancelled() or task.exception():  # such as a client that does not speak TLS
                self._crowd.forget(self)
                accepted.close()

        opening = self.loop.connect_accepted_socket(lambda: self, accepted, ssl=tls)
        self._opening = self.loop.create_task(opening)
        self._opening.add_done_callback(opened)
        self._crowd.admit(self)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(PIECE_SIZE)
        if self._is_aborted:
            transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._crowd.forget(self)
        self.pipeline.clear()
        if self.task:
            self.task.cancel()
        super().connection_lost(exc)

    def abort(self) -> None:
        self._is_aborted = True
        if self.transport:
            self.transport.abort()
        elif self._opening:
            self._opening.cancel()

    def data_received(self, data: bytes) -> None:
        if self._receiving <= LONGEST_REQUEST:  # else it was refused, and is read to its end
            self._receiving += len(data)
            if self._receiving > LONGEST_REQUEST:
                self._refuse()
                return
            if self._receiving > _UNCOUNTED // _COPIES:
                self._account()
            if not self._is_aborted:
                super().data_received(data)

    def _refuse(self) -> None:
        """Closing at once would reset the connection, and the client might not see why."""
        self._crowd.counters.count("other", 431, 0)
        self._receiving, self.url, self.headers = LONGEST_REQUEST + 1, b"", []
        if self.cycle and not self.cycle.response_complete:
            self.abort()
        else:
            self._crowd.hold(self, 0)
            self.transport.write(_TOO_LONG)
            self.loop.call_later(0.5, self.abort)

    def send_400_response(self, msg: str) -> None:
        if not self._is_aborted and self._receiving <= LONGEST_REQUEST:
            self._crowd.counters.count("other", 400, 0)
            super().send_400_response(msg)

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) == MOST_HEADERS:
            self._refuse()
            raise _PastLimit
        self.headers.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        if len(self.pipeline) == MOST_PIPELINED:
            self._crowd.drop(self, "pipelining")
            raise _PastLimit
        # uvicorn's parser of URLs stops at 64 kB, and clients put thousands of ids into one.
        self.url, _, query = self.url.partition(b"?")
        super().on_headers_complete()
        self.scope["query_string"] = query
        cast(dict[str, Any], self.scope)["connection"] = self
        self._crowd.note_progress(self)

    def on_body(self, body: bytes) -> None:
        """No route reads a body. It counts towards the request's length."""

    def on_message_complete(self) -> None:
        self._answering, self._receiving = self._answering + self._receiving, 0

    def sends_at_once(self, scope: object, reply: Reply) -> bool:
        """Sends the usual short proof in one write. uvicorn would check our headers each time."""
        cycle = self.cycle
        is_usual = cycle.scope is scope and cycle.keep_alive and cycle.scope["method"] == "GET"
        if not is_usual or reply.headers is not FRESH or self.flow.write_paused:
            return False
        cycle.response_started = cycle.response_complete = True
        (_, date), body = cycle.default_headers[0], reply.body
        self.transport.write(_USUAL_REPLY % (STATUS_LINE[reply.status], date, len(body), body))
        self.on_response_complete()
        return True

    def on_response_complete(self) -> None:
        was_counted = self._kept or self._answering > _UNCOUNTED // _COPIES
        if not self.pipeline:
            self._answering = 0
        if was_counted:
            self.hold(0)
        # Else uvicorn would only set its timer for idle connections, and the crowd sees to those.
        if self.pipeline or self.flow.read_paused:
            super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._account()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._crowd.note_progress(self)
        self._account()

    def hold(self, size: int) -> None:
        """The reply under way has made a step, and keeps so many bytes."""
        self._kept = size
        self._crowd.note_progress(self)
        self._account()

    def _account(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        requests = _COPIES * (self._receiving + self._answering)
        self._crowd.hold(self, requests + self._kept + unsent)
