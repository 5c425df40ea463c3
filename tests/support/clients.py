"""A small map server and its client. It asks before each write, so no race decides a test."""

import threading
from contextlib import contextmanager
from unittest import mock

from answers.proof import proof
from ctmap.tree.proof import leads_to, prove
from db.connection import Database
from db.journal import read_journal
from stages.map_server import MapServer, why_unfit
from tests.support.logs import sha


def stored_root(db):
    return db.value("SELECT key32 FROM root")


def checked_ids(db, root, name):
    """In the map server's order: the tree's rows one by one, and then the payload, if present."""

    def fetch(nodes):
        return dict(db.rows("SELECT key32, value FROM tree WHERE key32 = %s", nodes[0]))

    key = sha(name)
    found = prove(root, key, fetch)
    assert leads_to(root, key, found), name
    if found.key != key:
        return set()
    ids = db.value("SELECT cert_ids FROM domain_payloads WHERE domain_id = %s", key) or b""
    assert sha(ids) == found.value, name
    return {ids[at : at + 32] for at in range(0, len(ids), 32)}


def assert_certificates(db, ids):
    rows = db.rows("SELECT payload FROM certs WHERE cert_id IN %s", [b"", *ids])
    assert {sha(der) for (der,) in rows} == ids


class Clients:
    """The server keeps the root that it read at its start, and reads all else live."""

    def __init__(self, map_, unit, names):
        self._unit, self._names, self._lock = unit, names, threading.Lock()
        self._live, self._committed = map_.connect(), map_.connect()
        self._live.rows("SET autocommit = 1, transaction_isolation = 'READ-UNCOMMITTED'")
        self._committed.rows("SET autocommit = 1")
        self.start_afresh()

    def start_afresh(self):
        self._unit.set("active")
        self._root, self._starts = stored_root(self._live), self._unit.calls.count("start")
        self._owed = set()  # ids from proofs, whose certificates a client may still ask for
        self.roots, self.writes_while_down, self.unfit_moments = [], [], 0

    def close(self):
        self._live.close()
        self._committed.close()

    def ask(self, sql=None):
        if self._starts != (starts := self._unit.calls.count("start")):
            self._root, self._starts = stored_root(self._live), starts
        if self._unit.is_active:
            self._owed |= self._ids(self._live, self._root)
            assert_certificates(self._live, self._owed)
            self.roots += [] if self.roots[-1:] == [self._root] else [self._root]
        elif sql is not None:
            self.writes_while_down.append(" ".join(str(sql).split()[:3]))
        if sql is None or not str(sql).startswith(("LOAD", "INSERT", "REPLACE", "DELETE")):
            self._after_a_reboot()

    def _after_a_reboot(self):
        """If its unit's check passes, a map server starts on what is committed."""
        db = self._committed
        if why_unfit(db, read_journal(db)):
            self.unfit_moments += 1
        else:
            assert_certificates(db, self._ids(db, stored_root(db)))

    def assert_own_proofs(self):
        for name in self._names:
            found = proof(self._committed, name)
            self._committed.rows("COMMIT")
            assert found["valid"] and bool(found["certificates"]) == found["present"], name
            assert all(each["expires"] for each in found["certificates"])

    def _ids(self, db, root):
        return set().union(*(checked_ids(db, root, name) for name in self._names))

    @contextmanager
    def asking(self, also=lambda sql: None):
        def wrap(original):
            def write(db, sql, *rest):
                if db is not self._committed:
                    with self._lock:
                        self.ask(sql)
                        also(str(sql))
                return original(db, sql, *rest)

            return write

        def let_clients_fetch(server, *arguments, wait=MapServer.let_clients_fetch):
            self.ask()
            wait(server, *arguments)
            self._owed.clear()

        with (
            mock.patch.multiple(Database, write=wrap(Database.write), send=wrap(Database.send)),
            mock.patch.object(MapServer, "let_clients_fetch", let_clients_fetch),
        ):
            yield self
        self.ask()
