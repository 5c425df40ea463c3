"""Compacting gives space back, and changes no row, whichever way it goes and wherever it stops."""

import random
from contextlib import closing
from pathlib import Path

import pytest

from db import waiting
from db.importing import ImportFailed
from db.journal import read_journal
from db.loader import load
from flows import compact as flow
from flows.compact import compact, compact_if_due
from flows.recovery import take_over
from tests.answers.responding import TINY_CACHE, client_of, responder_of
from tests.flows.importing.small import NAMES, belongings, census_is_true, tangled
from tests.flows.test_maintenance import as_fpki_left_it
from tests.flows.test_map_server_signs import start_map_server  # noqa: F401
from tests.flows.test_recovery import CUT
from tests.support.clients import Clients
from tests.support.commands import ingest
from tests.support.faults import Fault, FaultIn, killed, lost_connection, steps_seen
from tests.support.logs import Model, write_log
from tests.support.prefect import eventually
from tests.support.systemctl import Unit

FIRST, SECOND = tangled(4, bundles=2)
BEFORE, AFTER = Model().run(FIRST).fingerprint(), Model().run(FIRST).run(SECOND).fingerprint()
MB = 10**6
# Each table's key, and a column that takes much.
JUNK = {
    "certs": ("cert_id", "payload"),
    "domain_payloads": ("domain_id", "cert_ids"),
    "policies": ("policy_id", "payload"),
    "tree": ("key32", "value"),
}


@pytest.fixture
def map_(new_map):
    """A database of its own, since one that is lent again keeps its files."""
    return new_map(None)


@pytest.fixture
def log(map_, tmp_path):
    log = write_log(tmp_path / "source", FIRST, SECOND)
    map_.run(log, limit_bundles=1)
    return log


def bloat(map_, *tables):
    """Rows come and go in the first partition, and leave their pages behind."""
    rng = random.Random(1)
    keys = [b"\0junk" + rng.randbytes(27) for _ in range(300)]
    with map_.connect() as db:
        for table in tables:
            key, large = JUNK[table]
            rows = {key: keys, large: [b"x" * 4000] * len(keys)}
            if table in ("certs", "policies"):
                rows["expiration"] = [b"2030-01-01 00:00:00"] * len(keys)
            load(db, table, rows)
            db.write(f"DELETE FROM {table} WHERE {key} IN %s", keys)
        db.commit()


def large_files(map_):
    """By the filesystem, and not by what MySQL says."""
    folder = Path(map_.sql("SELECT @@datadir")[0][0], map_.target.database)
    return {each.stem for each in folder.iterdir() if each.stat().st_size > MB}


def rebuilds(record):
    return sum(stage.name == "compact" for stage in record.stages)


def compacted(map_, **settings):
    with map_.running(**settings) as run:
        run.run(compact)
    return run.record


@pytest.mark.parametrize(("way", "statement"), [("auto", "EXCHANGE"), ("sql", "REBUILD")])
def test_compact_shrinks_files_while_clients_ask(map_, log, tmp_path, monkeypatch, way, statement):
    bloat(map_, *JUNK)
    assert large_files(map_) == {"certs#p#p0", "domain_payloads#p#p0", "policies#p#p0", "tree"}
    before, unit, sent = belongings(map_), Unit(tmp_path / "bin", monkeypatch), []
    with closing(Clients(map_, unit, NAMES[:2])) as clients, clients.asking(sent.append):
        record = compacted(map_, load=way, map_server_unit=unit.name)
    assert any(sql.startswith(f"ALTER TABLE certs {statement} PARTITION") for sql in sent)
    assert (rebuilds(record), large_files(map_), unit.calls) == (4, set(), [])
    assert record.database_growth < -4 * MB
    assert (map_.fingerprint(), belongings(map_), census_is_true(map_)) == (BEFORE, before, True)
    assert compacted(map_, load=way).outcome.startswith("No file would shrink.")

    # The ids of `tree` go on above the journal's last one, and the next wave finds its old rows.
    with map_.connect() as db:
        sql = "SELECT auto_increment FROM information_schema.tables WHERE table_schema = DATABASE()"
        assert db.value(f"{sql} AND table_name = 'tree'") > read_journal(db).last_tree_id
    assert "survey" not in {stage.name for stage in map_.run(log).stages}
    assert (map_.fingerprint(), map_.problems()) == (AFTER, {})


def test_responder_answers_all_through(map_, log):
    bloat(map_, "certs", "domain_payloads", "tree")
    names = [name.decode() for name in NAMES]
    with (
        responder_of(map_, TINY_CACHE) as responder,
        client_of(responder) as client,
        client.asking_without_pause(names),
    ):
        eventually(lambda: client.lookups)
        before = client.lookups
        assert rebuilds(compacted(map_)) == 3
    assert (client.lookups > before, client.errors) == (True, [])


def test_map_of_fpki_is_compacted_beside_its_running_server(map_, log, start_map_server):  # noqa: F811
    bloat(map_, "certs", "tree")
    as_fpki_left_it(map_)
    assert "Rebuilding 2 files in turn" in ingest(map_, "compact", "--dry-run").stdout
    start_map_server()
    assert ingest(map_, "compact", "--json").json["database_growth"] < -2 * MB
    assert (map_.fingerprint(), large_files(map_)) == (BEFORE, set())


def test_commands_rebuild_as_many_files_as_the_bound_asks_for(map_, log):
    bloat(map_, "certs", "domain_payloads", "tree")
    assert rebuilds(map_.run(log, limit_bundles=1)) == 0
    plan = ingest(map_, "compact", "--dry-run", "--json").json
    assert (plan["files_to_rebuild"], len(large_files(map_))) == (3, 3)
    assert plan["compacted_bytes"] < plan["bytes"] - 20 * MB

    record = map_.run(log, limit_bundles=1, compact_from=plan["bytes"] - MB)
    assert (rebuilds(record), len(large_files(map_)), record.idle) == (1, 2, False)

    # A disk without room fails only the command that asks for it.
    assert "lack the room" in map_.smt(compact_from=0, keep_free="1PB").notes[0]
    assert "lack the room" in map_.cli("compact", status=1, INGEST_KEEP_FREE="1PB").stderr

    assert rebuilds(map_.prune(as_of=CUT, compact_from=0)) == 2
    assert large_files(map_) == set()
    assert map_.fingerprint() == Model().run(FIRST).prune(CUT).fingerprint()


def test_between_waves_it_takes_one_file_and_then_rests(map_, log, monkeypatch):
    bloat(map_, "certs", "tree")
    monkeypatch.setattr(flow, "_PAUSE_PER_SECOND", 10**9)

    def waves(run):
        left = []
        for _ in range(3):
            compact_if_due(run, one_only=True)
            left.append(len(large_files(map_)))
        bloat(map_, "certs")
        with monkeypatch.context() as patch:
            patch.setattr(run.workspace, "db", None)  # it asks MySQL nothing
            compact_if_due(run, one_only=True)
        run.next_look_at_files = float("-inf")
        compact_if_due(run, one_only=True)
        return [*left, len(large_files(map_))]

    assert map_.command(waves, compact_from=0) == [1, 0, 0, 0]


def test_failed_import_and_lost_connection_are_outlasted(map_, log):
    bloat(map_, "certs")
    with FaultIn("ALTER TABLE certs EXCHANGE", error=lost_connection).armed() as fault:
        compacted(map_)
    assert (fault.fired, large_files(map_)) == (True, set())

    def fail():
        raise ImportFailed("A wrong page.")

    bloat(map_, "certs")
    with FaultIn("compact: ALTER TABLE * IMPORT", action=fail).armed():
        assert "MySQL rebuilds certs p0 itself" in compacted(map_).notes[0]
    assert (map_.fingerprint(), large_files(map_)) == (BEFORE, set())


def test_myisam_is_rebuilt_by_mysql(map_, tmp_path):
    map_.run(write_log(tmp_path / "source", FIRST), engine="myisam")
    bloat(map_, "certs", "tree")
    assert large_files(map_) == {"certs", "tree"}
    assert "MySQL rebuilds the files itself" in compacted(map_).notes[0]
    assert (map_.fingerprint(), large_files(map_), map_.problems()) == (BEFORE, set(), {})


@pytest.mark.parametrize(
    ("table", "every"),
    [("tree", 5), *(pytest.param(name, 1, marks=pytest.mark.slow) for name in ("tree", "certs"))],
)
def test_same_command_finishes_after_a_kill_at_any_step(map_, log, table, every):
    before = belongings(map_)
    bloat(map_, table)
    seen = steps_seen(lambda: compacted(map_))
    steps = [s for s in seen.chosen_steps() if s in seen.lasting and " | compact | " in s[0]]
    assert len(steps) >= 10
    for step in steps[::every]:
        bloat(map_, table)
        killed(Fault(step, after=True), lambda: compacted(map_))
        assert map_.fingerprint() == BEFORE, step
        compacted(map_)
        assert (belongings(map_), large_files(map_)) == (before, set()), step
    map_.run(log)
    assert (map_.fingerprint(), map_.problems()) == (AFTER, {})


def test_a_long_reader_puts_the_rebuild_off_and_fails_no_command(map_, log, monkeypatch):
    bloat(map_, "certs")
    monkeypatch.setattr(waiting.without_holding_up, "__defaults__", (0,))
    with map_.connect() as reader:
        reader.rows("SELECT 1 FROM certs")
        record = map_.run(log, compact_from=0, load="sql")
    assert record.status == "done" and "compacted later" in record.notes[-1]
    assert map_.fingerprint() == AFTER and large_files(map_)


def test_no_file_is_rebuilt_across_an_update_of_the_map_servers(map_, log):
    bloat(map_, "certs")

    def between_turns(run):
        if not run.record.notes:
            take_over(run)
            run.note("An update begins.")
            map_.sql("INSERT INTO ingest_updates VALUES (1, FALSE, NULL)")
        compact_if_due(run)

    map_.command(between_turns, compact_from=0, load="sql")
    assert "Another program has written to the map. Starting over." in map_.heard
