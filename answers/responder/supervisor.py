"""The responder as a whole: its sockets, its key, and a worker for each core."""

import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

import psutil
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

from answers.responder import keys
from answers.responder.addresses import address_of, url_of
from answers.responder.announcing import Announced, announcing
from answers.responder.config import LEAST_MEMORY, USUAL_MEMORY, WorkerConfig
from answers.responder.metrics import new_counters
from answers.responder.tls import TlsFiles
from common.errors import IngestError, Refused
from common.tether import start_tethered
from common.text import printable, size_text
from db.target import Target
from runtime.settings import Settings, cores

_MOST_WORKERS = 32  # by default: each has at least three connections to MySQL
_BACKLOG = 4096
_UNSENT_IN_KERNEL = 1 << 17
_SECONDS_TO_STOP = 5


class Responder:
    """Creating it checks the settings and takes the port."""

    def __init__(
        self, settings: Settings, warn: Callable[[str], None], key: RSAPrivateKey | None = None
    ) -> None:
        self._warn, self._tls = warn, _checked_tls(settings)
        count, self._memory = _workers_and_memory(settings)
        host, port = address_of(settings)
        with ExitStack() as stack:
            self._listeners = _listen(host, port, count, stack)
            given = settings.signing_key
            self._key = key or (
                keys.read_key(given) if given else keys.own_key(settings.data_folder)
            )
            self._counters = new_counters(count)
            stack.callback(os.close, self._counters)
            self._stack = stack.pop_all()
        self._workers: dict[int, subprocess.Popen[bytes]] = {}
        self.url = url_of(settings, self._listeners[0].getsockname()[1])
        self.public_key = keys.pinned_form(self._key)

    def start(self, target: Target) -> None:
        self._target = target
        if not self.keep_up():
            raise IngestError("The responder could not start. The lines above say why.")

    def keep_up(self) -> bool:
        """Starts each worker that does not run, and gives whether all came up.

        A worker's socket stays open here, so its new clients wait for its successor.
        """
        with ExitStack() as stack:
            channels = []
            for number in range(len(self._listeners)):
                if not (worker := self._workers.get(number)) or worker.poll() is not None:
                    if worker:
                        status = worker.returncode
                        self._warn(f"A responder process ended ({status}). Starting it again.")
                    channels.append(stack.enter_context(self._start(number)))
            return all([*map(_says_ready, channels)])

    def _start(self, number: int) -> socket.socket:
        listener, count = self._listeners[number].fileno(), len(self._listeners)
        pem = keys.private_pem(self._key)
        config = WorkerConfig(
            self._target, pem, self._tls, self._memory, number, count, listener, self._counters
        )
        # The key and the password go through a socket: any user can read a command line.
        ours, theirs = socket.socketpair()
        with theirs:
            self._workers[number] = start_tethered(
                [sys.executable, "-P", "-m", "answers.responder.worker", str(theirs.fileno())],
                pass_fds=[theirs.fileno(), listener, self._counters],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            )
        with suppress(ConnectionError):
            ours.sendall(pickle.dumps(config))
        return ours

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        for worker in self._workers.values():
            worker.terminate()
        for worker in self._workers.values():
            with suppress(subprocess.TimeoutExpired):
                worker.wait(_SECONDS_TO_STOP)
            worker.kill()
            worker.wait()


@contextmanager
def responding(
    settings: Settings, start_mysql: Callable[[], Target], warn: Callable[[str], None]
) -> Iterator[Responder]:
    """A running responder, which `status` knows of. Call its `keep_up` now and then."""
    with Responder(settings, warn) as responder:
        responder.start(start_mysql())
        with announcing(settings.data_folder, Announced(responder.url, responder.public_key)):
            yield responder


def _says_ready(channel: socket.socket) -> bool:
    with suppress(ConnectionError):
        return bool(channel.recv(1))
    return False


def _workers_and_memory(settings: Settings) -> tuple[int, int]:
    """How many workers, and each one's memory."""
    count = settings.responder_workers or min(cores(), _MOST_WORKERS)
    if (total := settings.responder_memory) is None:
        share = psutil.virtual_memory().total // 4 // count
        return count, max(LEAST_MEMORY, min(USUAL_MEMORY, share))
    if not settings.responder_workers:
        count = max(1, min(count, total // LEAST_MEMORY))
    if total // count < LEAST_MEMORY:
        raise Refused(f"responder_memory must be at least {size_text(LEAST_MEMORY * count)}.")
    return count, total // count


def _checked_tls(settings: Settings) -> TlsFiles | None:
    if not settings.tls_certificate:
        if settings.tls_key:
            raise Refused("tls_key needs tls_certificate.")
        return None
    tls = TlsFiles(settings.tls_certificate, settings.tls_key)
    tls.load()
    return tls


def _listen(host: str, port: int, count: int, stack: ExitStack) -> list[socket.socket]:
    """A socket for each worker, among which the kernel spreads the connections."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        both = family == socket.AF_INET6 and address[0] == "::"
        # Only a socket that does not share its port is refused where another responder listens.
        with socket.create_server(address, family=family, dualstack_ipv6=both) as alone:
            address = alone.getsockname()
        listeners = []
        for _ in range(count):
            listener = socket.create_server(
                address, family=family, backlog=_BACKLOG, reuse_port=True, dualstack_ipv6=both
            )
            listeners.append(stack.enter_context(listener))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_IN_KERNEL)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise Refused(
            f"Cannot listen on port {port} of {printable(host)}: {cause}. Name another address "
            "with --listen."
        ) from None
    return listeners
