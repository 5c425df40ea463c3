import pytest

from common.errors import Refused
from flows.dry_run import dry_run
from flows.request import make_request
from health.doctor import doctor
from tests.support.accounts import account
from tests.support.logs import SOON, Model, tangled_bundles, write_log
from tests.support.receiver import TOKEN, receiving

BUNDLES = tangled_bundles(17, 3)


def details(found, state, name=None):
    checks = (each for each in found["checks"] if name in (None, each["name"]))
    return " ".join(each["detail"] for each in checks if each["state"] == state)


@pytest.mark.slow
def test_one_block_of_grants_is_enough_for_all_that_follows(map_, tmp_path):
    log = write_log(tmp_path / "source", *BUNDLES)
    with account(map_, "SELECT ON `map%`.*") as (as_admin, url):
        settings = map_.settings(db=url)
        found = doctor(settings, map_.heard)
        assert "INSERT, UPDATE" in details(found, "failed", "grants")
        assert "once the map server has started" in details(found, "warning", "grants")
        assert "REPLICATION CLIENT" in details(found, "warning", "import")
        plan = dry_run(make_request(settings, [log]), settings, map_.heard)
        assert plan["doctor"]["grants"] == found["grants"]
        with pytest.raises(Refused) as refusal:
            map_.run(log, db=url)
        assert " ".join(found["grants"]) in str(refusal.value)
        for statement in found["grants"]:
            as_admin(statement)
        found = doctor(settings, map_.heard)
        assert (found["ok"], found["grants"]) == (True, [])
        assert "privileges" not in details(found, "warning", "import")
        map_.run(log, db=url, limit_bundles=1, load="sql")
        if "Nothing keeps" in details(found, "ok", "import"):  # not with MySQL in a container
            assert map_.run(log, db=url, limit_bundles=2, load="import").load == "import"
        as_admin("ALTER INSTANCE DISABLE INNODB REDO_LOG")  # as the map server does at its start
        map_.run(log, db=url, map_server_stopped=True)
        map_.prune(yes=True, db=url, as_of=SOON + 1)
    assert map_.fingerprint() == Model().run(*BUNDLES).prune(SOON + 1).fingerprint()


def test_every_fault_is_shown_at_once_and_nothing_is_made(map_, tmp_path):
    settings = map_.settings(
        source=str(tmp_path / "usb"),
        store=tmp_path / "store",
        engine="myisam",
        notify=f"nonsense://{TOKEN}",
        metrics_file=tmp_path / "no" / "file",
        map_server_unit="--all",
    )
    map_.sql("DROP PROCEDURE prune_expired")
    assert "ingest db procedures" in details(
        doctor(map_.settings(sole_writer=False), map_.heard), "warning", "map"
    )
    found = doctor(settings, map_.heard)
    failed = {each["name"] for each in found["checks"] if each["state"] == "failed"}
    assert failed == {"source", "store", "map", "notify", "metrics", "map server"}
    assert (found["ok"], list(tmp_path.iterdir())) == (False, [])
    assert TOKEN not in str(found)


def test_a_data_folder_off_the_stores_disk_is_named(map_, tmp_path):
    (store := tmp_path / "store").mkdir()
    for place, state in ((store, "ok"), ("/proc", "warning")):
        found = doctor(map_.settings(db=None, store=place), map_.heard)
        assert "on the store's disk" in details(found, state, "MySQL's disk")
    assert not (tmp_path / "data").exists()


def test_a_test_message_must_reach_every_receiver(map_, monkeypatch):
    with receiving(monkeypatch) as good, receiving(monkeypatch) as other:
        settings = map_.settings(db=None, notify=f"{good.url} {other.url}")
        assert doctor(settings, map_.heard)["ok"]
        assert good.messages == []
        assert doctor(settings, map_.heard, sends_test=True)["ok"]
        other.status = 403
        assert "reached 1" in details(doctor(settings, map_.heard, sends_test=True), "failed")
    assert (len(good.messages), len(other.messages)) == (2, 1)
