"""A fault at each step of a change by SQL. Those of an import are in `importing`."""

import pytest

from db.journal import read_journal
from tests.flows.test_recovery import CUT, SECOND, STORED, THIRD, log  # noqa: F401
from tests.support.faults import Killed, lost_connection
from tests.support.logs import Model, sha
from tests.support.prefect import Api
from tests.support.sweeps import CHANGE, sweep

# ruff: noqa: F811


@pytest.mark.parametrize(
    ("pieces_from", "every"), [(0, 11), pytest.param("1PB", 1, marks=pytest.mark.slow)]
)
def test_same_command_finishes_a_killed_wave(map_, log, pieces_from, every):
    map_.run(log, limit_bundles=1)
    right = Model().run(STORED, SECOND).fingerprint()

    def command():
        map_.run(log, limit_bundles=2, db_workers=1, pieces_from=pieces_from)

    for fault in sweep(map_, command, every=every):
        command()
        assert map_.fingerprint() == right, fault
        assert map_.count("ingest_obsolete") == 0
        assert map_.scratch_files() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "steps"),
    # The other steps are those of the sweeps of one wave.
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
        map_.run(log, on_duplicate="overwrite", wave_bundles=1, db_workers=1, pieces_from="1PB")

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

    for fault in sweep(map_, command):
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
    for fault in sweep(map_, lambda: map_.run(log, limit_bundles=2, db_workers=1), every=3):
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

    for fault in sweep(map_, command, every=2):
        with map_.connect() as db:
            has_begun = read_journal(db).unfinished
        (map_.smt if has_begun else command)()
        assert map_.fingerprint() == right, fault
