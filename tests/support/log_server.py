"""An HTTP server on loopback for test logs, and the ways in which its replies go wrong.

A fault takes the honest reply and gives the one to send.
"""

import json
import re
import socket
import struct
import threading
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from isal import igzip


@dataclass(frozen=True)
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    gzip: bool = False  # packed as it is sent, so that a fault sees the plain body
    ending: str = "whole"  # or cut, reset, endless, dripping, silent


NOT_FOUND = Reply(b"404 page not found\n", 404)


def json_reply(value):
    return Reply(json.dumps(value).encode(), headers={"Content-Type": "application/json"})


class Server:
    """Serves `answer(path)` under /NAME/. It listens from the start: use it in a `with`."""

    def __init__(self, name):
        self.name = name
        self.requests = []  # paths under /NAME/, with their queries
        self.headers = []  # of each request
        self.delay = 0  # seconds before each reply
        self.most_at_once = 0
        self._at_once, self._faults, self._lock = 0, [], threading.Lock()
        self.closed = threading.Event()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.address = f"http://127.0.0.1:{self._http.server_port}/{name}/"
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._http.shutdown()
        self._http.server_close()

    def answer(self, path):
        raise NotImplementedError

    def fail(self, pattern, fault, times=1, after=0):
        """Spoil replies to paths in which the pattern is found. `times=None` is for ever."""
        rule = Rule(re.compile(pattern), fault, times, after)
        self._faults.append(rule)
        return rule

    def heal(self):
        self._faults.clear()

    def asked(self, pattern):
        return [path for path in self.requests if re.search(pattern, path)]

    def reply_to(self, target, headers):
        path = target.removeprefix(f"/{self.name}/")
        with self._lock:
            self.requests.append(path)
            self.headers.append(headers)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            faults = [rule.fault for rule in self._faults if rule.strikes(path)]
        try:
            time.sleep(self.delay)
            reply = self.answer(path) if path != target else NOT_FOUND
            for fault in faults:
                reply = fault(reply)
            return reply
        finally:
            with self._lock:
                self._at_once -= 1


@dataclass
class Rule:
    pattern: re.Pattern
    fault: object
    times: int | None
    after: int
    hits: int = 0  # so that a test can assert that its fault happened

    def strikes(self, path):
        if not self.pattern.search(path) or self.hits == self.times:
            return False
        self.after -= 1
        self.hits += self.after < 0
        return self.after < 0


class _Http(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        closed = self.server.owner.closed
        if closed.is_set():
            self.close_connection = True
            return
        reply = self.server.owner.reply_to(self.path, self.headers)
        self.close_connection = reply.ending != "whole"
        if reply.ending == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        if reply.ending == "silent":
            closed.wait()
            return
        body = igzip.compress(reply.body, 1) if reply.gzip else reply.body
        length = {} if reply.ending == "endless" else {"Content-Length": len(body)}
        self.send_response(reply.status)
        for name, value in (length | {"Content-Encoding": reply.gzip and "gzip"}).items():
            if value is not False:
                self.send_header(name, str(value))
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        if reply.ending == "endless":
            while not closed.is_set():
                self.wfile.write(b" " * 65536)
        elif reply.ending == "dripping":
            for at in range(len(body)):
                if closed.wait(0.05):
                    return
                self.wfile.write(body[at : at + 1])
        else:
            self.wfile.write(body[: len(body) // 2] if reply.ending == "cut" else body)


def status(code, retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return lambda _: Reply(b"No.\n", code, headers)


def busy_until_now(_):
    """Sunlight's 429, which names the present second, in UTC."""
    now = time.strftime("%a, %d %b %Y %H:%M:%S UTC", time.gmtime())
    return Reply(b"", 429, {"Retry-After": now})


def html(_):
    return Reply(b"<html><h1>Please wait</h1></html>", headers={"Content-Type": "text/html"})


def body(content):
    return lambda reply: replace(reply, body=content)


def redirect(location):
    return lambda _: Reply(b"", 302, {"Location": location})


def ending(how):
    """cut: half of the promised bytes. reset, silent: none. endless, dripping: no end in sight."""
    return lambda reply: replace(reply, ending=how)


def halved(reply):
    """Half of the body, with a Content-Length that agrees."""
    return replace(reply, body=reply.body[: len(reply.body) // 2])


def bomb(megabytes):
    packed = igzip.compress(bytes(1 << 20)) * megabytes
    return lambda _: Reply(packed, headers={"Content-Encoding": "gzip"})


def flipped(data, at):
    """One bit of the byte at an offset, or of the last byte of some bytes that stand in it."""
    at = data.index(at) + len(at) - 1 if isinstance(at, bytes) else at % len(data)
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def flip(at=-1):
    return lambda reply: replace(reply, body=flipped(reply.body, at))


def edit_json(change):
    """`change` edits the parsed reply in place."""

    def fault(reply):
        change(value := json.loads(reply.body))
        return replace(reply, body=json.dumps(value).encode())

    return fault


def flip_json(*keys, at=-1):
    """In a base64 field, such as ("entries", 3, "extra_data")."""

    def change(value):
        for key in keys[:-1]:
            value = value[key]
        value[keys[-1]] = b64encode(flipped(b64decode(value[keys[-1]]), at)).decode()

    return edit_json(change)


def short_page(count):
    return edit_json(lambda page: page.update(entries=page["entries"][:count]))


def flip_checkpoint_signature(reply):
    """In every signature line, so also in the log's own."""
    text, _, lines = reply.body.partition(b"\n\n")
    parts = (line.rpartition(b" ") for line in lines.splitlines())
    notes = (name + b" " + b64encode(flipped(b64decode(note), -1)) for name, _, note in parts)
    return replace(reply, body=text + b"\n\n" + b"\n".join(notes) + b"\n")
