"""Sources as real disks have them, from the listing through the copy to the map."""

import os
import shutil

import pytest

from common.errors import Refused
from tests.support.logs import FOLDER, Model, sha, tangled_bundles, write_log

BUNDLES = tangled_bundles(4, bundles=3, rows=10)
URL = b"https://ct.example.org/logs/tiny"


@pytest.fixture
def source(map_, tmp_path):
    (tmp_path / "store").mkdir()
    map_.defaults |= {"source": str(tmp_path / "source"), "store": tmp_path / "store"}
    return tmp_path / "source"


def sizes(map_):
    return dict(map_.sql("SELECT url_hash, size FROM ctlog_server_last_status"))


def test_capitals_are_read_and_another_packing_is_reported_until_it_goes(map_, source):
    log = write_log(source, *BUNDLES)
    folder = (log / "bundled").rename(log / "BUNDLED")
    (folder / "10-19.gz").rename(folder / "10-19.GZ")
    (folder / "20-29.gz").rename(folder / "20-29.zst")
    record = map_.run(all_logs=True)
    assert (record.status, record.rows, record.unreadable_bundles) == ("incomplete", 20, 1)
    assert "BUNDLED/20-29.zst is unreadable (.zst files are not read" in map_.heard
    (folder / "20-29.zst").rename(folder / "20-29.gz")
    assert map_.run(all_logs=True).status == "done"
    assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()
    assert map_.sql("SELECT bundle FROM ingest_findings WHERE number = 0") == []


def test_a_log_without_its_colon_is_the_same_log(map_, source):
    log = write_log(source, *BUNDLES[:2], folder=FOLDER.replace(":", "\uf022"))
    twin = write_log(source, *BUNDLES, folder=FOLDER.replace(":", ""))
    record = map_.run(servers=["tiny"])
    assert [(each.name, each.bundles, each.rows) for each in record.servers] == [("tiny", 3, 30)]
    assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()
    assert sizes(map_) == {sha(URL): 30, sha(URL + b"/"): 30}
    shutil.rmtree(log)
    twin.rename(source / FOLDER)
    assert map_.run(all_logs=True).rows == 0


def test_odd_times_work_and_an_impossible_index_is_named(map_, source):
    folder = write_log(source, *BUNDLES) / "bundled"
    for name, second in {"0-9.gz": 15_032_385_535, "10-19.gz": -(2**31)}.items():
        os.utime(folder / name, (second, second))
    shutil.copy(folder / "0-9.gz", folder / f"30-{10**30}.gz")
    record = map_.run(all_logs=True)
    assert (record.rows, record.unreadable_bundles) == (30, 1)
    assert f"30-{10**30}.gz is unreadable (its name has an index above" in map_.heard
    assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()
    assert map_.run(all_logs=True).rows == 0


def test_a_folder_that_cannot_be_read_stops_only_a_run_of_all(map_, source):
    write_log(source, *BUNDLES)
    (source / "https:__ct.example.org_away").symlink_to("unplugged")
    with pytest.raises(Refused, match=r"_away.*--server NAME"):
        map_.run(all_logs=True)
    assert map_.run(servers=["tiny"]).rows == 30
