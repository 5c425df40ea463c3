"""A client of a map server, written from the format alone. It imports nothing of the product."""

import json
import threading
from base64 import b64decode
from contextlib import contextmanager
from hashlib import sha256
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key


def _hash(*parts):
    return sha256(b"".join(parts)).digest()


def _bytes(text):
    return b64decode(text or "", validate=True)


def _ids(text):
    joined = _bytes(text)
    return [joined[at : at + 32] for at in range(0, len(joined), 32)]


def lines_of(text):
    return dict(line.split(" ", 1) for line in text.splitlines())


class MapClient:
    """It keeps one connection, and never tries again."""

    def __init__(self, url, public_key, tls=None):
        self._key, address = load_der_public_key(b64decode(public_key)), urlsplit(url).netloc
        self.connection = (
            HTTPSConnection(address, timeout=60, context=tls)
            if tls
            else HTTPConnection(address, timeout=60)
        )
        self.lookups, self.errors = 0, []
        self.roots = []  # each that differs from the one before

    def close(self):
        self.connection.close()

    def get(self, target, method="GET"):
        self.connection.request(method, target)
        reply = self.connection.getresponse()
        reply.body = reply.read()
        return reply

    def _json(self, target):
        reply = self.get(target)
        assert reply.status == 200, (target[:100], reply.body)
        return json.loads(reply.body)

    def prove(self, name):
        """The ids of each name in the checked answer."""
        elements = self._json(f"/getproof?domain={name}")
        (root,) = {_bytes(each["PoI"]["Root"]) for each in elements}
        self.roots += [] if self.roots[-1:] == [root] else [root]
        found = dict(self._checked(each, root) for each in elements)
        assert list(found)[-1] == name.removeprefix("*.").removeprefix("www.")
        return found

    def _checked(self, element, root):
        entry, path = element["DomainEntry"], element["PoI"]
        self._key.verify(_bytes(element["TreeHeadSig"]), root, PKCS1v15(), SHA256())
        key, siblings = _hash(entry["DomainName"].encode()), [*map(_bytes, path["Proof"])]
        ids, depth = sorted(_ids(entry["CertIDs"]) + _ids(entry["PolicyIDs"])), len(siblings)
        bits, height = f"{int.from_bytes(key):0256b}"[:depth], bytes([(256 - depth) % 256])
        assert path["ProofType"] == bool(ids)
        if ids:
            node = _hash(key, _hash(*ids), height)
        elif other := _bytes(path["ProofKey"]):
            assert other != key and f"{int.from_bytes(other):0256b}".startswith(bits)
            node = _hash(other, _bytes(path["ProofValue"]), height)
        else:
            node = b"\0"
        for bit, sibling in zip(reversed(bits), siblings, strict=True):
            node = _hash(sibling, node) if bit == "1" else _hash(node, sibling)
        assert node == (root or b"\0")
        return entry["DomainName"], ids

    def head(self, query=""):
        """The lines of a checked head, with those of its statement and of its last log."""
        reply = self._json(f"/gethead{query}")
        signed = reply["statement"].encode()
        self._key.verify(_bytes(reply["signature"]), signed, PKCS1v15(), SHA256())
        found = lines_of(reply["logs"] + reply["statement"] + reply["head"])
        assert all(found[part] == _hash(reply[part].encode()).hex() for part in ("head", "logs"))
        return found

    def fetch(self, ids):
        if ids := list(ids):
            payloads = self._json(f"/getpayloads?ids={b''.join(ids).hex()}")
            assert [_hash(_bytes(each)) for each in payloads] == ids

    def look_up(self, name):
        """Gives the ids of all that it has fetched."""
        ids = {id_ for ids in self.prove(name).values() for id_ in ids}
        self.fetch(ids)
        self.lookups += 1
        return ids

    @contextmanager
    def asking_without_pause(self, names):
        ended, errors = threading.Event(), self.errors

        def ask():
            try:
                while not ended.is_set():
                    for name in names:
                        self.look_up(name)
            except BaseException as error:
                errors.append(error)

        thread = threading.Thread(target=ask)
        thread.start()
        try:
            yield self
        finally:
            ended.set()
            thread.join()
        if errors:
            raise errors[0]
