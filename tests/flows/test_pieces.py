"""A large wave goes on from its finished jobs."""

import pickle
import shutil

import pytest

import stages.load
from db.migration import replace_procedure
from stages.pieces import FORMAT
from tasks.switching import take_back_tree_rows
from tests.support.faults import FaultIn, killed, lost_connection
from tests.support.logs import NOW, Model, tangled_bundles, write_log

pytestmark = pytest.mark.slow

BUNDLES = tangled_bundles(51, 3)
RIGHT = Model().run(*BUNDLES).fingerprint()


@pytest.fixture
def log(map_, tmp_path, monkeypatch):
    log = write_log(tmp_path / "source", *BUNDLES)
    map_.run(log, limit_bundles=1)
    monkeypatch.setattr("stages.paths.FEWEST_KEYS", 30)
    return log


def kill(map_, log, place, nth):
    killed(FaultIn(place, nth), lambda: map_.run(log, db_workers=1))


def reused(record):
    return {stage.name: stage.reused_jobs for stage in record.work}


@pytest.mark.parametrize("stage", ["load", "coalesce", "tree"])
def test_finished_jobs_are_not_done_again(map_, log, stage):
    kill(map_, log, f"{stage}: LOAD DATA", {"load": 45, "coalesce": 15, "tree": 5}[stage])
    away = shutil.move(log, log.with_name("away"))  # so nothing can be parsed again
    record = map_.smt()
    assert map_.fingerprint() == RIGHT
    assert reused(record)["parse"] == 2
    assert reused(record)[stage] > 0
    assert (map_.count("ingest_pieces"), map_.scratch_files()) == (0, [])
    shutil.move(away, log)
    assert map_.run(log).idle


def test_parsed_bundles_are_kept_before_the_wave_begins(map_, log):
    kill(map_, log, "after parse: INSERT INTO ingest_state", 1)
    assert reused(map_.run(log))["parse"] == 2
    assert map_.fingerprint() == RIGHT


def test_damaged_sorted_run_costs_only_its_own_bundles(map_, log):
    kill(map_, log, "load: LOAD DATA * certs", 6)
    damaged = min(path for path in map_.scratch_files() if "links" in path.name)
    damaged.write_bytes(bytes(damaged.stat().st_size))
    record = map_.run(log)
    assert [stage.reused_jobs for stage in record.work if stage.name == "parse"] == [2, 1]
    assert map_.fingerprint() == RIGHT


@pytest.mark.parametrize("pattern", ["piece-", "top"])
def test_other_damage_has_the_wave_done_again(map_, log, pattern):
    kill(map_, log, "tree: LOAD DATA", 5)
    damaged = [path for path in map_.scratch_files() if path.name.startswith(pattern)]
    assert damaged
    for path in damaged:
        path.write_bytes(path.read_bytes()[::-1])
    map_.run(log)
    assert map_.fingerprint() == RIGHT


def test_pieces_of_another_format_are_forgotten_with_their_files(map_, log, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("stages.pieces.FORMAT", b"")  # as release 1.1.0 begins its records
        kill(map_, log, "tree: LOAD DATA", 5)
    old, left = {path for path in map_.scratch_files() if path.is_file()}, []
    with FaultIn("parse", action=lambda: left.extend(map_.scratch_files())).armed():
        record = map_.run(log)
    assert not any(reused(record).values())
    assert old
    assert old.isdisjoint(left)
    assert map_.fingerprint() == RIGHT


def test_format_of_pieces_is_raised_with_their_classes(map_, log):
    kill(map_, log, "tree: LOAD DATA", 5)
    classes = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            if not module.startswith(("numpy", "pathlib", "builtins", "collections", "datetime")):
                classes.add(f"{module}.{name}")
            return super().find_class(module, name)

    for path in map_.scratch_files():
        if path.name.startswith("piece-"):
            with path.open("rb") as file:
                Noting(file).load()
    assert FORMAT == b"pieces 2\n"
    assert classes == {
        "ctmap.parse.Parsed",
        "ctmap.parse.ParsedBundles",
        "ctmap.sorted_runs.SortedRun",
        "ctmap.tree.update.Graft",
    }


def test_nothing_is_reused_where_fpkis_prune_may_have_run(map_, log):
    kill(map_, log, "coalesce: LOAD DATA", 15)
    with map_.connect() as db:
        db.write("DROP PROCEDURE prune_expired")
        db.write("CREATE PROCEDURE prune_expired(IN cut DATETIME) DO 1")
        try:
            assert not any(reused(map_.run(log)).values())
        finally:
            replace_procedure(db, "prune_expired")
    assert map_.fingerprint() == RIGHT


def test_tree_rows_that_were_taken_back_are_added_again(map_, log):
    kill(map_, log, "tree: LOAD DATA", 5)
    with map_.running() as run:
        run.open()
        take_back_tree_rows(run)
    map_.run(log)
    assert map_.fingerprint() == RIGHT


def test_parsed_bundles_of_another_request_give_their_space_back(map_, log, monkeypatch):
    kill(map_, log, "after parse: INSERT INTO ingest_state", 1)
    old, left = {path for path in map_.scratch_files() if "certs" in path.name}, []
    load = stages.load.load
    monkeypatch.setattr(
        stages.load, "load", lambda *a: left.extend(map_.scratch_files()) or load(*a)
    )
    map_.run(log, as_of=NOW + 1)
    assert old
    assert old.isdisjoint(left)


def test_bundle_that_was_mended_after_a_stop_is_taken(map_, log):
    bundle = log / "bundled" / "50-74.gz"
    whole = bundle.read_bytes()
    bundle.write_bytes(whole[:-9])
    kill(map_, log, "load: LOAD DATA", 15)
    bundle.write_bytes(whole)
    assert map_.run(log).status == "done"
    assert map_.fingerprint() == RIGHT


def test_retried_stage_goes_on_from_its_finished_jobs(map_, log):
    with FaultIn("coalesce: LOAD DATA", 15, error=lost_connection).armed():
        record = map_.run(log, db_workers=1)
    assert [stage.name for stage in record.work][:4] == ["parse", "load", "coalesce", "coalesce"]
    assert reused(record)["coalesce"] > 0
    assert map_.fingerprint() == RIGHT


def test_shards_are_cut_into_parts_for_many_workers(map_, log, monkeypatch):
    monkeypatch.setattr("stages.stage.parts_in_a_shard", lambda *_: 2)
    map_.run(log, db_workers=40, pieces_from="1PB")
    assert map_.fingerprint() == RIGHT
