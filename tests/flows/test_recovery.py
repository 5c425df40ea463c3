"""What the next command makes of a run that was killed at a chosen point."""

import shutil
from functools import partial
from itertools import count, islice

import pytest

from db.journal import read_journal
from tests.support.faults import Fault, FaultIn, killed
from tests.support.logs import NOW, PAST, SOON, Model, ca, cert, sha, write_log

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


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "source", STORED, SECOND, THIRD)


@pytest.mark.parametrize("place", ["load", "coalesce", "tree"])
@pytest.mark.parametrize("nth", [1, 2])
@pytest.mark.slow
def test_wave_whose_bundles_are_gone_is_repaired_from_the_tables(
    map_, log, tmp_path, place, nth, monkeypatch
):
    monkeypatch.setattr("runtime.run.FEW_ROWS", 0)  # so that a stage can stop between two jobs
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


@pytest.mark.slow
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
    assert command().as_of.isoformat() == "2021-01-01T00:00:01+00:00"  # just after what went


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
