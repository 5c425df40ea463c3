"""`ingest bench respond`: answers a second and latency, for random stored names."""

import asyncio
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from statistics import quantiles
from time import perf_counter
from typing import Any, cast
from urllib.parse import urlsplit

import httptools
import uvloop

from common.errors import IngestError, Refused
from common.text import printable
from ctmap.query import is_answered
from db.connection import Database
from db.responding import some_names

_REQUEST = b"GET /getproof?domain=%b HTTP/1.1\r\nHost: map\r\n\r\n"
_DRAWN_FOR_A_SECOND = 50_000  # more than one process can ask
_SECONDS_TO_ANSWER = 10


@dataclass(frozen=True)
class Measured:
    server: str
    connections: int
    answers_per_second: float
    median_ms: float
    p99_ms: float
    failed: int


def stored_names(db: Database, most: int) -> list[bytes]:
    """Those that a client can ask for."""
    names = [name for name in some_names(db, most) if is_answered(name)]
    if not names:
        raise Refused("The map has no name to ask for. `ingest run` adds some.")
    return names


def address_of(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        if parts.scheme == "http" and parts.hostname and parts.path in ("", "/"):
            return parts.hostname, parts.port or 80
    except ValueError:
        pass
    raise Refused(f"{printable(url)} is no address of a server. Write it as http://HOST:PORT.")


def measure(
    server: str, url: str, names: Sequence[bytes], connections: int, seconds: float
) -> Measured:
    """Each connection asks again as soon as it has its answer."""
    load = _Load(names, url, seconds)
    try:
        elapsed = uvloop.run(load.run(connections, seconds))
    except OSError as error:
        raise IngestError(f"{printable(url)} does not answer: {error.strerror or error}") from None
    if len(load.latencies) < 2:
        raise IngestError(f"{printable(url)} gave no proofs: {load.failed:,} requests failed.")
    cuts = quantiles(load.latencies, n=100, method="inclusive")
    rate = len(load.latencies) / elapsed
    return Measured(server, connections, rate, cuts[49] * 1000, cuts[98] * 1000, load.failed)


class _Load:
    def __init__(self, names: Sequence[bytes], url: str, seconds: float) -> None:
        # Drawn beforehand, since picking among millions of names misses the CPU's caches.
        drawn = random.choices(names, k=int(seconds * _DRAWN_FOR_A_SECOND) + 1)
        self.requests, self._address = cycle([_REQUEST % name for name in drawn]), address_of(url)
        self.latencies: list[float] = []
        self.failed, self.end = 0, 0.0

    async def run(self, connections: int, seconds: float) -> float:
        connect = asyncio.get_running_loop().create_connection
        clients = [
            (await connect(lambda: _Client(self), *self._address))[1] for _ in range(connections)
        ]
        began = perf_counter()
        self.end = began + seconds
        for client in clients:
            client.ask()
        ends = [client.ended for client in clients]
        _, late = await asyncio.wait(ends, timeout=seconds + _SECONDS_TO_ANSWER)
        self.failed += len(late)
        return perf_counter() - began


class _Client(asyncio.Protocol):
    """It shares the cores with the server, so it does as little as it can."""

    def __init__(self, load: _Load) -> None:
        self._load, self._parser = load, httptools.HttpResponseParser(cast(Any, self))
        self._asked: float | None = None
        self.ended = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, _: Exception | None) -> None:
        self._load.failed += self._asked is not None
        self.ended.set_result(None)

    def ask(self) -> None:
        self._asked = perf_counter()
        self._transport.write(next(self._load.requests))

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        now, load = perf_counter(), self._load
        if self._asked and self._parser.get_status_code() == 200:
            load.latencies.append(now - self._asked)
        else:
            load.failed += 1
        self._asked = None
        if now < load.end:
            self.ask()
        else:
            self._transport.close()
