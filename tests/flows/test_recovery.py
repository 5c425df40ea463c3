"""A fault at every write step, before it lands and after."""

import re
import shutil
from functools import partial
from itertools import count, islice

import pytest

from ctmap.tree.proof import leads_to, prove
from db.journal import read_journal
from db.setup import table_engines
from db.tree import Batches, read_root
from tests.support.faults import Fault, FaultIn, Killed, is_at, killed, lost_connection, steps_of
from tests.support.logs import NOW, PAST, SOON, Model, ca, cert, sha, write_log
from tests.support.prefect import Api

# All in two shards: that keeps a run short, and still leaves some shards done and others not.
NAMES = list(islice((n for i in count() if sha(n := b"n%d.example" % i)[0] >> 3 < 2), 6))
ROOT, OTHER_ROOT, NEW = (ca(name, shards=2) for name in ("Root", "Other Root", "New"))
ISSUER, SHORT_LIVED = ca("Issuer", shards=2), ca("Short-lived", expiry=SOON, shards=2)
LEAVES = [cert(*NAMES[at : at + 2], shards=2) for at in range(5)]
STORED = [
    (LEAVES[0], ISSUER, ROOT),
    (LEAVES[1], SHORT_LIVED, ROOT),
    (cert(NAMES[5], expiry=SOON, shards=2),),
]
SECOND = [(LEAVES[2], ISSUER, OTHER_ROOT), (LEAVES[1], NEW, ROOT), (cert("x", expiry=PAST),)]
THIRD = [(LEAVES[3], ISSUER, ROOT), (LEAVES[4], SHORT_LIVED)]
CUT = SOON + 1
CHANGE = [f"*{stage}" for stage in ("plan", "parse", "load", "coalesce", "tree", "commit", "tidy")]


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "source", STORED, SECOND, THIRD)


def snapshot(map_):
    """Gives a function that puts the map back as it is now."""
    with map_.connect() as db:
        columns = {
            table: ", ".join(
                f"`{c[0]}`" for c in db.rows(f"SHOW COLUMNS FROM {table}") if c[0] != "shard"
            )
            for table in table_engines(db)
        }
        rows = {table: db.rows(f"SELECT {names} FROM {table}") for table, names in columns.items()}

    def restore():
        with map_.connect() as db:
            for table in table_engines(db).keys() - columns.keys():
                db.write(f"DROP TABLE {table}")
            for table, names in columns.items():
                db.write(f"DELETE FROM {table}")
                for row in rows[table]:
                    db.write(f"INSERT INTO {table} ({names}) VALUES %s", row)
            db.commit()

    return restore


def assert_root_has_its_tree(map_):
    with map_.connect() as db:
        root = read_root(db)
        for key in map(sha, NAMES):
            assert leads_to(root, key, prove(root, key, Batches(db)))


def sweep(map_, command, error=Killed, every=1, within=("*",), at_least=20):
    """Yields after each fault, with the map as that fault left it."""
    restore = snapshot(map_)
    steps = [step for step in steps_of(command) if any(is_at(at, step[0]) for at in within)]
    steps = [step for step in steps if not step[0].startswith("FLUSH")]  # it changes no row
    assert len(steps) > at_least
    moments = (False, True)
    if error is Killed and not map_.sql("SHOW TABLE STATUS WHERE engine = 'MyISAM'"):
        # InnoDB rolls these back, so a kill at one leaves what a kill before its commit leaves.
        steps = [
            step for step in steps if not re.match("INSERT|REPLACE|UPDATE|DELETE|LOAD", step[0])
        ]
        moments = (True,)  # and a kill before one step leaves what a kill after the last one leaves
    faults = [Fault(step, after, error) for step in steps for after in moments]
    for fault in faults[::every]:
        restore()
        killed(fault, command)
        assert_root_has_its_tree(map_)
        yield fault.step, fault.after


@pytest.mark.parametrize("every", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_same_command_finishes_a_killed_wave(map_, log, every):
    map_.run(log, limit_bundles=1)
    right = Model().run(STORED, SECOND).fingerprint()

    def command():
        map_.run(log, limit_bundles=2, db_workers=1, pieces_from="1PB")

    for fault in sweep(map_, command, every=every):
        command()
        assert map_.fingerprint() == right, fault
        assert map_.count("ingest_obsolete") == 0
        assert map_.scratch_files() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "steps"),
    # The other steps are those of the test above.
    [
        ("innodb", {"within": ("load", "plan", "after tidy")}),
        ("myisam", {"every": 7}),
    ],
)
def test_same_command_finishes_killed_overwriting_waves(new_map, log, engine, steps):
    map_ = new_map(engine)
    map_.run(log, limit_bundles=1)
    right = Model().run(STORED).run(SECOND, THIRD, overwrite=True).fingerprint()

    def command():
        map_.run(log, on_duplicate="overwrite", wave_bundles=1, db_workers=1)

    for fault in sweep(map_, command, **steps):
        command()
        assert map_.fingerprint() == right, fault


@pytest.mark.slow
def test_lost_connection_is_retried_and_counted_once(map_, log):
    map_.run(log, limit_bundles=1)
    right, records = Model().run(STORED, SECOND).fingerprint(), []

    def command():
        records.append(map_.run(log, limit_bundles=2, db_workers=1))

    for fault in sweep(map_, command, lost_connection, every=11, within=CHANGE):
        assert map_.fingerprint() == right, fault
        assert (records[-1].status, records[-1].rows, records[-1].expired) == ("done", 3, 1), fault


@pytest.mark.slow
def test_same_command_finishes_a_killed_wave_from_its_pieces(map_, log):
    map_.run(log, limit_bundles=1)
    right = Model().run(STORED).run(SECOND, THIRD, overwrite=True).fingerprint()

    def command():
        map_.run(log, on_duplicate="overwrite", db_workers=1)

    for fault in sweep(map_, command, every=5):
        command()
        assert map_.fingerprint() == right, fault
        assert map_.scratch_files() == []


@pytest.mark.slow
@pytest.mark.parametrize("error", [Killed, lost_connection])
def test_faults_in_a_flow_run_on_a_prefect_server(map_, log, prefect_api, error):
    map_.run(log, limit_bundles=1)
    right = Model().run(STORED, SECOND).fingerprint()

    def command():
        map_.run(log, limit_bundles=2, db_workers=1)

    with map_.watched_by(prefect_api):
        for fault in sweep(map_, command, error, every=9 if error is Killed else 19, within=CHANGE):
            if error is Killed:
                command()
            assert map_.fingerprint() == right, fault
    assert Api(prefect_api).runs()[0]["state_type"] == "COMPLETED"


@pytest.mark.slow
def test_same_command_finishes_a_killed_prune(map_, log):
    map_.run(log)
    right = Model().run(STORED, SECOND, THIRD).prune(CUT).fingerprint()

    def command():
        map_.prune(as_of=CUT, db_workers=1)

    for fault in sweep(map_, command):
        command()
        assert map_.fingerprint() == right, fault


@pytest.mark.slow
def test_prune_after_a_killed_wave_leaves_a_sound_map(map_, log):
    map_.run(log, limit_bundles=1)
    outcomes = [
        Model().run(*bundles).prune(CUT).fingerprint() for bundles in ([STORED], [STORED, SECOND])
    ]
    for fault in sweep(map_, lambda: map_.run(log, limit_bundles=2, db_workers=1), every=5):
        map_.prune(as_of=CUT)
        assert map_.fingerprint() in outcomes, fault


@pytest.mark.slow
def test_killed_repair_is_finished_by_the_next_command(map_, log):
    map_.run(log)
    map_.sql("DELETE FROM domain_certs ORDER BY domain_id LIMIT 1")
    map_.sql("UPDATE domain_payloads SET cert_ids = NULL ORDER BY domain_id DESC LIMIT 1")
    map_.sql("INSERT INTO tree (key32, value) VALUES (%s, 'stray')", sha(b"stray"))
    right = Model().run(STORED, SECOND, THIRD).fingerprint()

    def command():
        map_.verify(repair=True, db_workers=1)

    for fault in sweep(map_, command, every=5):
        with map_.connect() as db:
            has_begun = read_journal(db).unfinished
        (map_.smt if has_begun else command)()
        assert map_.fingerprint() == right, fault


@pytest.mark.parametrize("place", ["load", "coalesce", "tree"])
@pytest.mark.parametrize("nth", [1, 2])
@pytest.mark.slow
def test_wave_whose_bundles_are_gone_is_repaired_from_the_tables(map_, log, tmp_path, place, nth):
    map_.run(log, limit_bundles=1)
    fault = FaultIn(f"{place}: COMMIT", nth + 2 * (place == "load"), after=True)
    killed(fault, lambda: map_.run(log, db_workers=1, pieces_from="1PB"))
    away = shutil.move(log, tmp_path / "away")
    map_.smt()
    assert "are gone or have changed" in map_.heard
    assert map_.problems() == {}
    shutil.move(away, log)
    assert map_.run(log).rows == 5
    assert map_.fingerprint() == Model().run(STORED, SECOND, THIRD).fingerprint()


def test_open_wave_keeps_its_own_time_and_mode(map_, log, tmp_path):
    map_.run(log, limit_bundles=1)
    killed(FaultIn("coalesce"), lambda: map_.run(log, on_duplicate="overwrite", as_of=PAST))
    other = write_log(tmp_path / "source", [(LEAVES[4], ROOT)], folder="other")
    record = map_.run(other, as_of=CUT)
    model = Model().run(STORED).run(SECOND, THIRD, as_of=PAST, overwrite=True)
    assert map_.fingerprint() == model.fingerprint()
    assert {server.name: server.rows for server in record.servers} == {"other": 1, "tiny": 5}


def test_forced_run_does_not_redo_its_finished_waves(map_, log):
    map_.run(log)

    def command():
        return map_.run(log, force=True, wave_bundles=1, db_workers=1)

    killed(FaultIn("REPLACE INTO ingest_bundles", 3), command)
    assert map_.run(log).rows == len(THIRD)  # another command finishes the open wave
    assert command().rows == 0
    assert map_.fingerprint() == Model().run(STORED, SECOND, THIRD, as_of=NOW).fingerprint()


def test_each_of_several_interrupted_runs_goes_on(map_, log, tmp_path):
    other = write_log(tmp_path / "source", SECOND, THIRD, folder="other")
    map_.run(log, other)

    def command(folder):
        return map_.run(folder, force=True, wave_bundles=1, as_of="now", db_workers=1)

    for folder in (log, other):
        killed(FaultIn("commit: REPLACE INTO ingest_bundles", 2), partial(command, folder))
        map_.smt()
    assert (command(log).rows, command(other).rows) == (len(THIRD), 0)
    with map_.connect() as db:
        assert read_journal(db).requests == []


def test_overwriting_request_does_not_take_anothers_waves_for_its_own(map_, log, tmp_path):
    late = [(LEAVES[0], NEW)]
    other = write_log(tmp_path / "source", late, folder="other")
    killed(
        FaultIn("after parse: INSERT INTO ingest_state"),
        lambda: map_.run(other, on_duplicate="overwrite"),
    )
    map_.run(log, on_duplicate="overwrite", wave_bundles=1)
    map_.run(other, on_duplicate="overwrite")
    model = Model().run(STORED, SECOND, THIRD).run(late, overwrite=True)
    assert map_.fingerprint() == model.fingerprint()


def test_resumed_run_keeps_its_clock_unless_a_prune_has_passed_it(map_, log):
    def command():
        return map_.run(log, as_of=None, wave_bundles=1, db_workers=1)

    def interrupted_in_2020():
        killed(FaultIn("REPLACE INTO ingest_bundles"), command)
        map_.sql(
            "UPDATE ingest_state SET state = JSON_SET(CAST(state AS CHAR), %s, %s)",
            "$.requests[0].as_of",
            "2020-01-01T00:00:00Z",
        )

    interrupted_in_2020()
    assert command().as_of.year == 2020
    map_.clear()
    interrupted_in_2020()
    map_.smt()  # finishes the open wave
    map_.sql("UPDATE certs SET expiration = '2021-01-01'")  # so that the prune deletes something
    map_.sql("UPDATE ingest_bundles SET earliest_expiry = '2021-01-01'")
    map_.prune(as_of="2022-01-01")
    assert command().as_of.year == 2022


def test_old_tree_rows_go_only_after_the_commit_is_durable(map_, log):
    map_.run(log, limit_bundles=1)
    with Fault().armed() as seen:
        map_.run(log, db_workers=1)
    places = [place for place, _ in seen.steps]
    root, delete = (
        next(at for at, place in enumerate(places) if place.startswith(start))
        for start in ("INSERT INTO root", "DELETE tree")
    )
    between = [place.split()[0] for place in places[root:delete]]
    assert "FLUSH" in between[between.index("COMMIT") :]
