"""The Prefect server's process: `python -m runtime.prefect.app FD`, on a listening socket."""

import gc
import signal
import socket
import sys
from types import FrameType

import uvicorn
from sqlalchemy import Engine, event

_SECONDS_TO_STOP = 5


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        signal.alarm(_SECONDS_TO_STOP)  # `ingest serve` may be dead, and unable to kill us
        super().handle_exit(sig, frame)


def main(listener: socket.socket) -> None:
    gc.disable()  # the imports make many objects and little garbage
    from prefect.server.api.server import create_app

    event.listen(Engine, "before_cursor_execute", _wait_for_the_lock, retval=True)
    app = create_app(final=True)
    gc.freeze()
    gc.enable()
    # Left to itself, uvicorn would take the responder's uvloop, which Prefect does not ask for.
    config = uvicorn.Config(
        app, loop="asyncio", http="h11", log_level="error", timeout_graceful_shutdown=1
    )
    _Server(config).run([listener])


def _wait_for_the_lock(
    _connection: object, _cursor: object, statement: str, parameters: object, *_: object
) -> tuple[str, object]:
    """SQLite fails a transaction that reads and then writes, if another wrote in between.

    Prefect answers 503 then, and a form in the browser is lost. One that locks first just waits.
    """
    return "BEGIN IMMEDIATE" if statement == "BEGIN DEFERRED" else statement, parameters


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
