import shutil

import pytest

from common.errors import Refused
from ctmap.logs import read_log
from storage.copying.copier import copy_bundles
from storage.scrub import scrub
from tests.storage.copying.sources import FOLDER, contents, make_log


@pytest.fixture
def store(tmp_path):
    """Three copies from the source beside it, of which one has rotted."""
    log, store = read_log(make_log(tmp_path / "source")), tmp_path / "store"
    store.mkdir()
    copy_bundles(log, log.bundles, store, streams=1)
    (store / FOLDER / "bundled/0-9.gz").write_bytes(bytes(3000))
    return store


def test_damage_is_reported_and_mended_only_on_request(tmp_path, store):
    source = tmp_path / "source"
    found = scrub(None, store=store, source=str(source))
    assert [damage.bundle for damage in found.damaged] == [f"{FOLDER}/bundled/0-9.gz"]
    assert not found.ok and contents(store) != contents(source)
    assert scrub(None, store=store, source=str(source), recopy=True).ok
    assert contents(store) == contents(source)


def test_findings_outlive_an_unplugged_source(tmp_path, store):
    shutil.rmtree(tmp_path / "source")
    found = scrub(None, store=store, source=str(tmp_path / "source"), recopy=True)
    assert not found.ok and "its checksum has changed; not copied" in found.lines[-1]


def test_what_cannot_be_checked_is_refused(tmp_path):
    unmounted = {"devices": ["disk.img"], "mount": str(tmp_path)}
    for message, table, options in [
        ("nothing to scrub", None, {"store": None}),
        ("Set both", None, {"store": tmp_path, "recopy": True}),
        ("is for an array", None, {"store": tmp_path, "repair": True}),
        ("is not a folder", None, {"store": tmp_path / "absent"}),
        ("No disk is mounted", unmounted, {"store": tmp_path}),
    ]:
        with pytest.raises(Refused, match=message):
            scrub(table, **options)
