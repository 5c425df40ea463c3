"""A client that checks everything gets no failed and no wrong answer while the map changes."""

from contextlib import contextmanager
from threading import Lock
from unittest import mock

import pytest

from db.connection import Database
from db.journal import read_journal
from db.responding import has_responder
from flows.convert import convert
from flows.remove import remove
from stages.map_server import GRACE_SECONDS
from tests.answers.responding import TINY_CACHE, await_root, client_of, responder_of
from tests.flows.importing.conftest import maps  # noqa: F401
from tests.flows.test_policy import for_domain
from tests.flows.test_recovery import CUT, NAMES, SECOND, STORED, THIRD
from tests.support.commands import ingest
from tests.support.faults import Fault, is_at, killed, steps_of
from tests.support.logs import Model, cert, write_log
from tests.support.prefect import eventually
from tests.support.sweeps import snapshot

QUERIES = [*(name.decode() for name in NAMES), "wild.com", "absent.com"]
FIRST = [*STORED, (cert("*.wild.com", shards=2),)]
OTHER_LOG = "https:__ct.example.org_other"
_CHANGES = ("COMMIT", "RENAME", "DROP", "ALTER", "TRUNCATE", "DELETE", "REPLACE")


class Watch:
    """Asks for all names after each write that others can see, so no race decides a test."""

    def __init__(self, map_, responder, client):
        self.map, self.responder, self.client = map_, responder, client
        self.owed, self.waits = set(), []  # owed: ids from proofs that may still be asked for

    def ask(self):
        self.client.head()
        for name in QUERIES:
            self.owed.update(*self.client.prove(name).values())
        self.client.fetch(self.owed)

    @contextmanager
    def asking(self):
        write, turn = Database.write, Lock()

        def write_and_ask(db, sql, *rest):
            result = write(db, sql, *rest)
            if str(sql).startswith(_CHANGES):
                with turn:
                    self.ask()
            return result

        def grace(seconds):
            """In place of the real wait: until no lookup under the old root is left."""
            self.waits.append(seconds)
            self.ask()
            await_root(self.client, self.map)
            lookups = other.lookups
            eventually(lambda: other.lookups > lookups + 1 or other.errors)
            self.owed.clear()

        with (
            client_of(self.responder) as other,
            other.asking_without_pause(QUERIES),
            mock.patch("stages.map_server.sleep", grace),
            mock.patch.object(Database, "write", write_and_ask),
        ):
            yield


@contextmanager
def watched(map_, tmp_path):
    map_.defaults |= {"db_workers": 1, "source": str(tmp_path / "source")}
    map_.run(write_log(tmp_path / "source", FIRST), link_looked_up=False)
    with responder_of(map_, TINY_CACHE) as responder, client_of(responder) as client:
        with map_.connect() as db:
            eventually(lambda: has_responder(db))
        yield Watch(map_, responder, client)


def wave(map_, load="sql"):
    map_.run(write_log(map_.folder / "source", SECOND, THIRD, folder=OTHER_LOG), load=load)


def imported_wave(map_):
    wave(map_, "import")


def prune(map_):
    map_.prune(as_of=CUT, yes=True)


def add_policy(map_):
    ingest(map_, "policy", "add", for_domain(map_.folder, QUERIES[0]))


def remove_policy(map_):
    ingest(map_, "policy", "remove", map_.sql("SELECT policy_id FROM policies")[0][0].hex())


def conversion(map_):
    map_.flow(convert, parameters={"link_looked_up": True})


def repair(map_):
    map_.sql("DELETE FROM domain_certs ORDER BY domain_id LIMIT 1")
    assert "missing_link" in map_.problems()
    assert map_.problems(repair=True) == {}


def removal(map_):
    map_.flow(remove, parameters={"server": "other", "accept_loss": False})


def with_fpkis_procedures(map_):
    map_.sql("DROP PROCEDURE prune_expired")
    map_.sql("CREATE PROCEDURE prune_expired(IN cut DATETIME) DO 0")
    try:
        wave(map_)
    finally:
        map_.sql("DROP PROCEDURE prune_expired")


slow = pytest.mark.slow
EVERY_CHANGE = [add_policy, conversion, repair, remove_policy, removal, prune]


@pytest.mark.parametrize(
    ("engine", "changes"),
    [
        ("innodb", [wave, removal, prune]),
        pytest.param("innodb", [imported_wave, *EVERY_CHANGE], marks=slow),
        pytest.param("myisam", [wave, *EVERY_CHANGE], marks=slow),
        pytest.param("innodb", [with_fpkis_procedures], marks=slow),
    ],
    ids=["sql", "import", "myisam", "fpkis procedures"],
)
def test_each_change_gives_the_next_root_and_no_failure(new_map, tmp_path, engine, changes):
    map_ = new_map(engine)
    with watched(map_, tmp_path) as watch:
        for change in changes:
            watch.ask()
            watch.client.roots[:-1], watch.waits = [], []
            with watch.asking():
                change(map_)
            await_root(watch.client, map_)
            watch.ask()
            assert len(watch.client.roots) == (1 if change is repair else 2), change
            assert watch.client.roots[-1:] == [
                root for (root,) in map_.sql("SELECT key32 FROM root")
            ]
            deletes = change in (prune, removal, remove_policy)
            assert [0 <= wait <= GRACE_SECONDS for wait in watch.waits] == [True] * deletes, change


@slow
@pytest.mark.parametrize("change", [wave, imported_wave, removal])
def test_kill_at_each_step_of_the_switch(map_, tmp_path, change):
    with watched(map_, tmp_path) as watch:
        right = Model(link_looked_up=False).run(FIRST)
        wave(map_) if change is removal else right.run(SECOND, THIRD)
        restore = snapshot(map_)
        with mock.patch("stages.map_server.sleep"):
            steps = steps_of(lambda: change(map_))
        phases = set()
        for step in steps:
            is_in_switch = is_at("commit", step[0]) or is_at("tidy: DROP", step[0])
            if not is_in_switch or not step[0].startswith(("COMMIT", "RENAME", "DROP")):
                continue
            restore()
            await_root(watch.client, map_)
            watch.owed.clear()
            watch.ask()
            killed(Fault(step, after=True), lambda: change(map_))
            watch.ask()
            assert watch.client.get("/health").status == 200
            watch.ask()
            with map_.connect() as db:
                state = read_journal(db)
            phases.add(str(state.phase))
            assert watch.client.roots[-1].hex() == (state.next_root or state.root)
            assert watch.client.head()["root"] == (state.next_root or state.root)
            with watch.asking():
                map_.smt()
            assert map_.fingerprint() == right.fingerprint()
        assert phases >= {"switching", "committed"}
