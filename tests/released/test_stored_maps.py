"""Every map that a release stored opens, and ends as the exact map."""

import json
import shutil

import pytest

from answers import inventory
from answers.proof import proof as proof_of
from db.journal import read_journal
from tests.released import LAST_RELEASE
from tests.released.snapshots import schema_of, scratch_of
from tests.released.stories import (
    BACKED_UP,
    CLOCK,
    CUT,
    FIRST,
    LEAVES,
    NAMES,
    OTHER_ROOT,
    SECOND,
    STORIES,
    THIRD,
    UNIT,
    WHOLE,
    log_of,
    prune,
    run,
)
from tests.support.commands import ingest
from tests.support.logs import Model, write_bundle


def everything(map_):
    """All that is stored, but for who took the lock last."""
    with map_.connect() as db:
        tables = [table for (table,) in db.rows("SHOW TABLES") if table != "ingest_state"]
        rows = {table: set(db.rows(f"SELECT * FROM {table}")) for table in tables}
        state = read_journal(db).model_dump(exclude={"holder"})
    return schema_of(map_), rows, state, map_.sql("SELECT version FROM ingest_state")


def status(map_):
    with map_.connect() as db:
        return inventory.status(db)


def assert_finished(map_, model, bundles=(FIRST, SECOND, THIRD)):
    assert map_.fingerprint() == model.fingerprint()
    found = status(map_)
    assert not found["unfinished"] and not found["stopped_unit"]
    [tiny] = (log for log in found["servers"] if log["name"] == "tiny")
    rows = sum(map(len, bundles))
    assert (tiny["bundles"], tiny["rows"], tiny["covered"]) == (len(bundles), rows, rows)
    assert map_.scratch_files() == []
    assert not map_.sql(r"SHOW TABLES LIKE 'ingest\_import\_%'")


@pytest.mark.parametrize("name", STORIES)
@pytest.mark.slow
def test_same_command_ends_on_the_exact_map(released_map, name):
    map_, story = released_map(name), STORIES[name]
    story.command(map_)
    assert_finished(map_, story.model, story.bundles)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, story in STORIES.items() if story.killed_at])
def test_another_command_finishes_the_open_work(released_map, name):
    map_, story = released_map(name), STORIES[name]
    map_.smt()
    # What a release's prune has deleted of live certificates waits for the next run.
    assert map_.problems().keys() <= ({"distrusted_bundle"} if "prune" in name else set())
    if "prune" in name and name.startswith(LAST_RELEASE):  # it had not deleted any yet
        assert map_.fingerprint() == story.model.fingerprint()
    story.command(map_)
    assert_finished(map_, story.model, story.bundles)
    assert map_.problems() == {}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["finished", "until-load", "killed-in-tree", "myisam"])
def test_prune_as_the_first_command(release, released_map, name):
    map_ = released_map(f"{release}/{name}")
    prune(map_)
    bundles = [FIRST] if name == "myisam" else [FIRST, SECOND, THIRD]
    assert map_.fingerprint() == Model().run(*bundles).prune(CUT).fingerprint()
    assert map_.problems() == {}


@pytest.mark.slow
def test_backup_is_restored_and_ends_on_the_exact_map(saved, map_):
    folder, story = saved / LAST_RELEASE / BACKED_UP, STORIES[f"{LAST_RELEASE}/{BACKED_UP}"]
    restored = ingest(map_, "db", "restore", folder / "backup", "--yes", "--json").json
    assert restored["root"] == json.loads((folder / "state.json").read_text())["root"]
    shutil.copytree(folder / "source", map_.folder / "source")
    story.command(map_)
    assert_finished(map_, story.model, story.bundles)
    assert map_.problems() == {}


def test_finished_bundles_are_not_read_again_and_new_ones_are(release, released_map):
    map_ = released_map(f"{release}/finished")
    assert run()(map_).rows == 0
    fourth = [(LEAVES[0], OTHER_ROOT), (OTHER_ROOT,)]
    write_bundle(log_of(map_), 8, fourth)
    assert run()(map_).rows == len(fourth)
    assert map_.fingerprint() == Model().run(FIRST, SECOND, THIRD, fourth).fingerprint()
    assert map_.problems() == {}


def test_interrupted_run_keeps_its_clock_and_its_finished_waves(release, released_map):
    record = STORIES[f"{release}/killed-between-waves"].command(
        released_map(f"{release}/killed-between-waves")
    )
    assert (record.as_of, record.rows) == (CLOCK, len(SECOND) + len(THIRD))


def test_map_server_that_the_release_stopped_is_started(release, released_map, unit):
    map_ = released_map(f"{release}/killed-in-commit")
    assert status(map_)["stopped_unit"] == UNIT
    map_.smt()
    assert unit.calls == ["start"]


def test_scratch_of_a_killed_release_is_freed(release, released_map):
    map_ = released_map(f"{release}/killed-in-load")
    left = scratch_of(map_) / "0a1b2c3d" / "0-links-0"
    left.parent.mkdir(parents=True)
    left.write_bytes(b"half a sorted run")
    run()(map_)
    assert_finished(map_, WHOLE)
    assert not left.exists()


@pytest.mark.parametrize("name", ["begun", "myisam"])
def test_written_map_has_the_tables_and_procedures_of_a_new_one(
    release, released_map, new_map, name
):
    def lines(schema):
        """A migration may add its columns in another order."""
        return {
            key: {line.strip(" ,") for line in text.splitlines()} for key, text in schema.items()
        }

    map_, new = released_map(f"{release}/{name}"), new_map(STORIES[f"{release}/{name}"].engine)
    run()(map_)
    assert lines(schema_of(map_)) == lines(schema_of(new))


def test_finished_map_is_read_without_being_changed(release, released_map):
    map_ = released_map(f"{release}/finished")
    before, root = everything(map_), json.loads((map_.folder / "state.json").read_text())["root"]
    assert_finished(map_, WHOLE)
    assert map_.problems() == map_.problems(sample=True) == {}
    with map_.connect() as db:
        proof = proof_of(db, NAMES[0])
        rejects = [
            (each["bundle"], each["kind"]) for each in inventory.rejects(db, "flawed", False)
        ]
        servers = inventory.servers(db, map_.settings(source=str(map_.folder / "source")))[
            "servers"
        ]
    assert (proof["present"], proof["valid"], proof["root"]) == (True, True, root)
    assert rejects == [("bundled/0-1.gz", "rejected"), ("bundled/2-3.gz", "unreadable")]
    assert {log["name"]: log["ingested"] for log in servers} == {"flawed": 1, "tiny": 3}
    plan = ingest(map_, "run", log_of(map_), "--dry-run", "--json").json
    assert [log["status"] for log in plan["servers"]] == ["unchanged"]
    assert everything(map_) == before


def test_open_wave_is_read_without_being_changed(release, released_map):
    map_ = released_map(f"{release}/killed-in-tree")
    before = everything(map_)
    assert "wave 2" in status(map_)["unfinished"]
    assert "unfinished" in map_.problems()
    plan = ingest(map_, "run", log_of(map_), "--dry-run", "--json").json
    assert [log["bundles"] for log in plan["servers"]] == [2]
    assert everything(map_) == before
