"""One process of the responder: `python -m answers.responder.worker DESCRIPTOR`."""

import asyncio
import gc
import logging
import os
import pickle
import resource
import signal
import socket
import sys
from functools import partial

import uvicorn
import uvloop

from answers.responder import keys
from answers.responder.config import WorkerConfig
from answers.responder.connections import SECONDS_FOR_A_STEP, Connection, Crowd, accept_from
from answers.responder.documents import Documents
from answers.responder.heads import Heads
from answers.responder.large_payloads import LargePayloads
from answers.responder.metrics import Counters
from answers.responder.page import page_replies
from answers.responder.proofs import Proofs
from answers.responder.roots import Roots
from answers.responder.routes import Routes
from answers.responder.tls import Tls
from ctmap.query import chain_of
from db.async_pool import AsyncPool
from db.responding import PATIENCE, connect

_OTHER_FILES = 100
_SECONDS_TO_FINISH = 2  # for the replies under way, once it is told to stop


async def work(config: WorkerConfig, ready: socket.socket) -> None:
    def pool(size: int) -> AsyncPool:
        return AsyncPool(partial(connect, config.target), size, PATIENCE)

    at_once = config.queries_at_once
    key = keys.from_pem(config.signing_key)
    roots = Roots(config.target, key, tells=config.number == 0)
    # Large payloads and certificates have their own connections, so no proof waits behind them.
    bulk = pool(at_once + 1)
    large = LargePayloads(bulk, config.largest_payload, config.large_payloads_size)
    proofs = Proofs(roots, pool(at_once), large, config.cache_size, at_once)
    documents, heads = Documents(roots, bulk, at_once), Heads(roots, bulk, key)
    counters = Counters(config.counters, config.number)
    crowd = Crowd(_within_open_files(config.connections), config.buffers_size, counters)
    tls = Tls(config.tls) if config.tls else None
    server = uvicorn.Server(
        uvicorn.Config(
            Routes(roots, proofs, documents, heads, counters, page_replies(keys.pinned_form(key))),
            http="httptools",
            interface="asgi3",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="critical",  # or each bad request is a line in the log
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=SECONDS_FOR_A_STEP,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
    )
    server.config.load()
    chain_of(b"example.com")  # reads the list of suffixes
    gc.freeze()
    gc.set_threshold(20_000)
    async with asyncio.TaskGroup() as tasks:
        chores = [tasks.create_task(each) for each in (roots.follow(), crowd.drop_the_late())]
        chores += [tasks.create_task(tls.follow_renewals())] if tls else []
        await server.on_tick(0)  # makes the header with the date
        listener = socket.socket(fileno=config.listener)
        accept_from(listener, partial(Connection, crowd, server.config, server.server_state), tls)
        with ready:
            ready.sendall(b"\n")
        await server.serve(sockets=[])
        for chore in chores:
            chore.cancel()


def _within_open_files(connections: int) -> int:
    _, allowed = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, allowed))
    return min(connections, allowed - _OTHER_FILES)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    # uvicorn raises the signal again when it has stopped. No thread may hold up the end then.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    supervisor = socket.socket(fileno=int(sys.argv[1]))
    with supervisor.makefile("rb") as file:
        config = pickle.load(file)
    uvloop.run(work(config, supervisor))


if __name__ == "__main__":
    main()
