"""Polite HTTP, for servers that cannot be trusted: sizes, redirects and time have limits."""

import random
import re
import socket
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from http.cookiejar import CookieJar, DefaultCookiePolicy
from importlib.metadata import version
from typing import Any, Self, TypeVar

import httpx

from common.errors import Refused
from common.text import duration_text, printable
from ctlog.errors import (
    BadReply,
    LogError,
    Mismatch,
    Missing,
    NotProved,
    Throttled,
    TooMuch,
    Withheld,
)
from ctlog.hosts import Host, seconds_to_wait
from ctlog.packing import gunzipped, too_large

T = TypeVar("T")

_REDIRECTS = 3
_BY_STATUS = {403: Withheld, 404: Missing, 410: Missing, 413: Withheld}


@dataclass(frozen=True)
class Patience:
    """Times are in seconds."""

    tries: float = 7
    pause: float = 0.25  # before the second try; it doubles
    silence: float = 30
    reply: float = 180  # from the request to the last byte
    retry_after: float = 900  # a host that asks for more is left to the next fetch


class Stopped(LogError):
    pass


class _Line:
    """One connection. Its socket is kept, since httpx has no deadline for a whole reply."""

    def __init__(self, client: httpx.Client) -> None:
        self.client, self.deadline = client, float("inf")
        self._socket: socket.socket | None = None

    def trace(self, event: str, facts: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = facts["return_value"].get_extra_info("socket")

    def cut(self) -> None:
        if self._socket:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class Web:
    """Any thread may use it. Closing it ends their requests and their waits."""

    def __init__(
        self,
        contact: str | None = None,
        connections: int = 16,
        patience: Patience | None = None,
        say: Callable[[str], None] = lambda text: None,
        is_own: bool = False,
    ) -> None:
        """`is_own`: only our own servers are asked, with no proxy and no check of their TLS."""
        if contact and not (contact.isascii() and contact.isprintable()):
            raise Refused("--contact goes into a header, so write it in plain ASCII on one line.")
        self.connections, self.patience, self._say = connections, patience or Patience(), say
        comment = re.sub(r"[()\\]", r"\\\g<0>", contact or "")
        agent = f"ct-ingest/{version('ct-ingest')}" + (f" ({comment})" if comment else "")
        self._headers = {"User-Agent": agent, "Accept-Encoding": "gzip"}
        self._is_own = is_own
        self._hosts: dict[str, Host] = {}
        self._lines: list[_Line] = []
        self._idle = defaultdict[str, list[_Line]](list)
        self._slow: set[str] = set()
        self._lock, self._closed = threading.Lock(), threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch_deadlines, name="deadlines", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    def close(self) -> None:
        self._closed.set()
        for line in list(self._lines):
            line.cut()
        with self._lock:
            for lines in self._idle.values():
                while lines:
                    lines.pop().client.close()

    def sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise Stopped("The fetch was stopped.")

    def patiently(self, what: str, attempt: Callable[[], T], tries: float | None = None) -> T:
        """Repeat an attempt that raises BadReply. `what` names it in the final error."""
        spent = 0.0
        while True:
            try:
                return attempt()
            except BadReply as error:
                pause = self.patience.pause * 2**spent * random.uniform(0.75, 1.25)
                spent += error.cost
                if spent >= (tries or self.patience.tries):
                    kind = NotProved if isinstance(error, Mismatch) else LogError
                    raise kind(f"{what}: {printable(str(error))}.") from error
                # After a 429 the whole host waits.
                self.sleep(pause if error.cost >= 1 else 0)

    def get(self, url: str, limit: int, unpack: bool = True) -> bytes:
        """One try. Without `unpack`, a body that came as gzip stays so."""
        place = httpx.URL(url)
        for _ in range(_REDIRECTS + 1):
            with self._host(place.host).turn() as slow_down, self._line(place.host) as line:
                reply = self._send(line, place)
                try:
                    if not reply.next_request:
                        self._check_status(reply, slow_down)
                        return _body(reply, line, limit, unpack)
                finally:
                    reply.close()
            place = _redirected(place, reply.next_request.url)
        raise BadReply(f"more than {_REDIRECTS} redirects")

    def status_and_body(self, url: str, limit: int) -> tuple[int, bytes]:
        """One request, whatever its status. No redirect is followed."""
        place = httpx.URL(url)
        with self._line(place.host) as line, closing(self._send(line, place)) as reply:
            return reply.status_code, _body(reply, line, limit, unpack=True)

    def _send(self, line: _Line, url: httpx.URL) -> httpx.Response:
        request = line.client.build_request("GET", url, extensions={"trace": line.trace})
        try:
            return line.client.send(request, stream=True)
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise LogError(
                    f"The TLS certificate of {url.host} is not trusted: {error}. "
                    "For a CA of your own, set SSL_CERT_FILE."
                ) from None
            raise BadReply(_failure(error, line)) from None

    def _check_status(self, reply: httpx.Response, slow_down: Callable[[float], None]) -> None:
        status, host = reply.status_code, reply.url.host
        if status in (200, 203):  # 203 is a proxy's 200
            return
        text = f"the server answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
        if status == 429 or (status in (403, 413, 503) and "Retry-After" in reply.headers):
            if (seconds := seconds_to_wait(reply.headers)) > self.patience.retry_after:
                pause = duration_text(min(seconds, 1e9))
                raise LogError(f"{host} asks for a pause of {pause}. Fetch again after that.")
            slow_down(seconds)
            if host not in self._slow:
                self._slow.add(host)
                hint = "" if "(" in self._headers["User-Agent"] else " --contact may help."
                self._say(f"{host} asks for fewer requests, and gets fewer.{hint}")
            raise Throttled(text)
        raise _BY_STATUS.get(status, BadReply)(text)

    def _host(self, name: str) -> Host:
        with self._lock:
            if name not in self._hosts:
                self._hosts[name] = Host(self.connections, 4 * self.patience.pause, self.sleep)
            return self._hosts[name]

    @contextmanager
    def _line(self, host: str) -> Iterator[_Line]:
        self.sleep(0)
        with self._lock:
            line = self._idle[host].pop() if self._idle[host] else self._new_line()
        line.deadline = time.monotonic() + self.patience.reply
        try:
            yield line
        finally:
            line.deadline = float("inf")
            with self._lock:
                self._idle[host].append(line)
                if self._closed.is_set():
                    line.client.close()

    def _new_line(self) -> _Line:
        try:
            client = httpx.Client(
                headers=self._headers,
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
                verify=not self._is_own and self._tls,
                trust_env=not self._is_own,
                limits=httpx.Limits(max_connections=1, keepalive_expiry=30),
                timeout=httpx.Timeout(self.patience.silence, connect=10),
            )
        except (ValueError, ImportError, httpx.InvalidURL) as error:
            # The error's own text could show the proxy's password.
            raise LogError(
                f"The proxy cannot be used ({type(error).__name__}). Check HTTPS_PROXY, "
                "HTTP_PROXY, ALL_PROXY and NO_PROXY. A SOCKS proxy needs the package socksio."
            ) from None
        self._lines.append(line := _Line(client))
        return line

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        try:
            return httpx.create_ssl_context()
        except OSError as error:
            raise LogError(f"Cannot read the CAs in SSL_CERT_FILE: {error.strerror}.") from None

    def _watch_deadlines(self) -> None:
        while not self._closed.wait(min(1, self.patience.reply / 4)):
            for line in list(self._lines):
                if time.monotonic() > line.deadline:
                    line.cut()


def _body(reply: httpx.Response, line: _Line, limit: int, unpack: bool) -> bytes:
    listed = reply.headers.get_list("Content-Encoding", split_commas=True)
    codings = [each for each in map(str.lower, listed) if each not in ("", "identity")]
    if len(codings) > 2 or not set(codings) <= {"gzip", "x-gzip"}:
        raise BadReply(
            f"the reply is encoded as {', '.join(codings)[:40]}, which was not asked for"
        )
    blocks, size = [], 0
    try:
        for block in reply.iter_raw():
            blocks.append(block)
            if (size := size + len(block)) > limit:
                raise too_large(limit)
    except httpx.HTTPError as error:
        raise TooMuch(_failure(error, line)) from None
    content = b"".join(blocks)
    for _ in codings if unpack else codings[1:]:
        content = gunzipped(content, limit)
    return content


def _failure(error: Exception, line: _Line) -> str:
    if isinstance(error, httpx.TimeoutException) or time.monotonic() > line.deadline:
        return "the server took too long"
    return f"the connection failed ({str(error)[:200].rstrip('.') or type(error).__name__})"


def _redirected(here: httpx.URL, there: httpx.URL) -> httpx.URL:
    """A log must not send us to other machines, such as those of the operator's own network."""
    if there.raw_host != here.raw_host or there.scheme not in (here.scheme, "https"):
        raise LogError(
            f"{here} redirects to {printable(str(there)[:200])}, which is another host or "
            "without TLS. If that is right, name that address in the log list."
        )
    return there
