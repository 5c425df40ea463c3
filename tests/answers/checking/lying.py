"""A map server in memory, over test logs. It is honest until a test makes it lie."""

from base64 import b64encode
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from urllib.parse import parse_qsl

from answers.responder.keys import new_key, pinned_form, sign_root
from ctmap.certificate import names_in, read_expiry
from ctmap.der import Unreadable
from ctmap.map_head import (
    CoveredLog,
    MapHead,
    SignedHead,
    Statement,
    TreeHead,
    logs_text,
    path_numbers,
    path_reply,
    skip_number,
)
from ctmap.names import linked_names
from ctmap.query import RefusedQuery, chain_of
from ctmap.ranges import merged
from ctmap.tree.proof import prove
from tests.support.log_server import NOT_FOUND, Reply, Server, json_reply
from tests.support.logs import sha
from tests.support.naive_tree import naive_tree

signing_key = cache(new_key)


def now():
    return datetime.now(UTC).replace(microsecond=0)


def text(data):
    return b64encode(data).decode() if data else None


@cache
def _log_signature(log, size, timestamp):
    """ECDSA would give another each time."""
    return log.signature(size, timestamp)


def claim(log, covered=None, quotes=True):
    """Without `quotes`, as for a downloader's bundles: the head has only the log's address."""
    covered = tuple(merged(covered or [(0, log.size - 1)]))
    if not quotes:
        return CoveredLog(log.folder, log.url.rstrip("/"), covered=covered)
    signature = _log_signature(log, log.size, log.timestamp)
    signed = TreeHead(log.size, log.timestamp, log.tree.root(0, log.size), signature)
    return CoveredLog(
        log.folder, log.url.rstrip("/"), None, log.public_key, covered, covered, signed
    )


class MapServer(Server):
    def __init__(self):
        super().__init__("map")
        self.public_key, self.since = pinned_form(signing_key()), now() - timedelta(days=30)
        self.heads, self._maps, self._payloads = [], {}, {}
        self.shown_head = self.shown_root = None  # numbers of heads, in place of the last
        self.clock_lag = timedelta()
        self._sign = cache(lambda message: sign_root(signing_key(), message))

    def switch(self, claims=(), stored=lambda index, der: der, **fields):
        """`claims` pairs logs with what is said of them. `stored` gives None to leave one out."""
        fields = {
            "time": now(),
            "since": self.since,
            "as_of": now(),
            "link_looked_up": True,
        } | fields
        domains = {}
        for log, said in claims:
            for index in (n for first, last in said.covered for n in range(first, last + 1)):
                self._add(domains, stored(index, log.entry(index).certificate), fields)
        root, rows = naive_tree({sha(n): sha(b"".join(sorted(ids))) for n, ids in domains.items()})
        self._maps[root] = domains, rows
        logs, number = (
            tuple(sorted((e for _, e in claims), key=lambda e: e.text)),
            len(self.heads) + 1,
        )
        previous, skip = (
            n and self.heads[n - 1][0].hash for n in (number - 1, skip_number(number))
        )
        links = {"previous": previous or None, "skip": skip or None}
        head = MapHead(number=number, root=root, logs_hash=sha(logs_text(logs)), **links, **fields)
        self.heads.append((head, logs))
        return head

    def _add(self, domains, der, fields):
        try:
            if not der or read_expiry(der)[0] < fields["as_of"].timestamp():
                return
        except Unreadable:
            return
        self._payloads[sha(der).hex()] = der
        for name in linked_names(names_in(der), fields["link_looked_up"]):
            domains.setdefault(name, set()).add(sha(der))

    def answer(self, path):
        request, _, query = path.partition("?")
        method = getattr(self, f"_{request}", None) if request.startswith("get") else None
        return method(**dict(parse_qsl(query))) if method else NOT_FOUND

    def _gethead(self, number=None):
        serving = self.shown_head or len(self.heads)
        if not serving:
            return NOT_FOUND
        head, logs = self.heads[int(number or serving) - 1]
        statement = Statement(head.hash, serving, now() - self.clock_lag)
        return Reply(SignedHead(head, logs, statement, self._sign(statement.text)).body)

    def _getheadpath(self, to, **older):
        numbers = path_numbers(int(older["from"]), int(to))
        return Reply(path_reply(self.heads[number - 1][0] for number in numbers))

    def _getproof(self, domain):
        try:
            names = chain_of(domain.encode(), with_parent=True)
        except RefusedQuery:
            return Reply(b"obtaining proof: invalid domain name\n", 400)
        return json_reply([self.element(name) for name in names])

    def element(self, name, number=None):
        root = self.heads[(number or self.shown_root or len(self.heads)) - 1][0].root
        domains, rows = self._maps[root]
        proof, ids = prove(root, sha(name), lambda _: rows), b"".join(sorted(domains.get(name, ())))
        return {
            "DomainEntry": {"DomainName": name.decode(), "CertIDs": text(ids), "PolicyIDs": None},
            "PoI": {
                "Root": text(root),
                "Proof": [*map(text, proof.siblings)],
                "ProofKey": text(proof.key),
                "ProofValue": text(proof.value),
            },
            "TreeHeadSig": text(self._sign(root)),
        }

    def _getpayloads(self, ids):
        starts = range(0, len(ids), 64)
        return json_reply([text(self._payloads.get(ids[at : at + 64])) for at in starts])

    def rewrite(self, number, **fields):
        """Another head in this one's place, and none after it."""
        head, logs = self.heads[number - 1]
        self.heads[number - 1 :] = [(replace(head, **fields), logs)]
