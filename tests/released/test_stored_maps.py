"""Every map that the release stored opens, and ends as the exact map."""

import json
from hashlib import sha256

import pytest

from answers import inventory
from answers.proof import proof as proof_of
from db.journal import read_journal
from tests.released.snapshots import schema_of
from tests.released.stories import (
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


def assert_finished(map_, model):
    assert map_.fingerprint() == model.fingerprint()
    found = status(map_)
    assert not found["unfinished"] and not found["stopped_unit"]
    [tiny] = (log for log in found["servers"] if log["name"] == "tiny")
    assert (tiny["bundles"], tiny["rows"], tiny["expired"], tiny["covered"]) == (3, 8, 1, 8)


@pytest.mark.parametrize("name", STORIES)
@pytest.mark.slow
def test_same_command_ends_on_the_exact_map(released_map, name):
    map_, story = released_map(name), STORIES[name]
    story.command(map_)
    assert_finished(map_, story.model)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, story in STORIES.items() if story.killed_at])
def test_another_command_finishes_the_open_work(released_map, name):
    map_, story = released_map(name), STORIES[name]
    map_.smt()
    assert map_.problems() == {}
    story.command(map_)
    assert_finished(map_, story.model)
    assert map_.problems() == {}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["finished", "until-load", "killed-in-tree", "myisam"])
def test_prune_as_the_first_command(released_map, name):
    map_ = released_map(name)
    prune(map_)
    bundles = [FIRST] if name == "myisam" else [FIRST, SECOND, THIRD]
    assert map_.fingerprint() == Model().run(*bundles).prune(CUT).fingerprint()
    assert map_.problems() == {}


def test_finished_bundles_are_not_read_again_and_new_ones_are(released_map):
    map_ = released_map("finished")
    assert run()(map_).rows == 0
    fourth = [(LEAVES[0], OTHER_ROOT), (OTHER_ROOT,)]
    write_bundle(log_of(map_), 8, fourth)
    assert run()(map_).rows == len(fourth)
    assert map_.fingerprint() == Model().run(FIRST, SECOND, THIRD, fourth).fingerprint()
    assert map_.problems() == {}


def test_interrupted_run_keeps_its_clock_and_its_finished_waves(released_map):
    record = STORIES["killed-between-waves"].command(released_map("killed-between-waves"))
    assert (record.as_of, record.rows) == (CLOCK, len(SECOND) + len(THIRD))


def test_map_server_that_the_release_stopped_is_started(released_map, unit):
    map_ = released_map("killed-in-commit")
    assert status(map_)["stopped_unit"] == UNIT
    map_.smt()
    assert unit.calls == ["start"]


def test_scratch_of_a_killed_release_is_freed(released_map):
    map_ = released_map("killed-in-coalesce")
    identity = f"{map_.sql('SELECT @@server_uuid')[0][0]}/{map_.target.database}"
    own = f"ct-ingest-{sha256(identity.encode()).hexdigest()[:12]}"
    left = map_.folder / "data" / "scratch" / own / "0a1b2c3d" / "0-links-0"
    left.parent.mkdir(parents=True)
    left.write_bytes(b"half a sorted run")
    run()(map_)
    assert_finished(map_, WHOLE)
    assert not left.exists()


@pytest.mark.parametrize("name", ["begun", "myisam"])
def test_written_map_has_the_tables_and_procedures_of_a_new_one(released_map, new_map, name):
    def lines(schema):
        """A migration may add its columns in another order."""
        return {
            key: {line.strip(" ,") for line in text.splitlines()} for key, text in schema.items()
        }

    map_, new = released_map(name), new_map(STORIES[name].engine)
    run()(map_)
    assert lines(schema_of(map_)) == lines(schema_of(new))


def test_finished_map_is_read_without_being_changed(released_map):
    map_ = released_map("finished")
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
    plan = map_.cli("run", log_of(map_), "--dry-run", "--json").json
    assert [log["status"] for log in plan["servers"]] == ["unchanged"]
    assert everything(map_) == before


def test_open_wave_is_read_without_being_changed(released_map):
    map_ = released_map("killed-in-tree")
    before = everything(map_)
    assert "wave 2" in status(map_)["unfinished"]
    assert "unfinished" in map_.problems()
    plan = map_.cli("run", log_of(map_), "--dry-run", "--json").json
    assert [log["bundles"] for log in plan["servers"]] == [2]
    assert everything(map_) == before
