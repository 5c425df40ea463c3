"""Measuring the map's files, and telling when the disks will be full."""

import random
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from db.loader import load
from db.space_notes import DiskUse, Rebuilt, disk_history, note_disks
from db.table_files import TableFile, size_in_full_pages
from planning.compactness import SAMPLE, FileSize, MapFiles
from planning.disk_forecast import disk_use, disks_filling
from tests.planning.test_space import GB, MB
from tests.support.commands import ingest
from tests.support.logs import cert, write_log

CERTS, START = TableFile("certs", "p0"), datetime(2027, 1, 1, tzinfo=UTC)


def test_sample_gives_the_size_of_all_rows_also_with_a_popular_domain(map_):
    rng, count = random.Random(1), 5 * SAMPLE
    ids = [b"\1" + rng.randbytes(31) for _ in range(count)]
    popular = b"\0" * 32  # it comes first, and has a large payload and half of the links
    with map_.connect() as db:
        payloads = [b"x" * 200_000, *(b"x" * rng.randrange(64, 200) for _ in ids)]
        load(db, "domain_payloads", {"domain_id": [popular, *ids], "cert_ids": payloads})
        domains = [rng.choice([popular, each]) for each in ids]
        load(db, "domain_certs", {"domain_id": domains, "cert_id": ids[::-1]})
        db.commit()
        links = size_in_full_pages(db, TableFile("domain_certs", "p0"), 16384, SAMPLE)
        # A link takes 86 bytes in the table and 73 in the index of certificates.
        assert links == pytest.approx(count * (86 + 73), rel=0.06)
        db.write("UPDATE domain_payloads SET domain_id = %s WHERE domain_id = %s", b"\1", popular)
        sampled = size_in_full_pages(db, TableFile("domain_payloads", "p0"), 16384, SAMPLE)
        whole = size_in_full_pages(db, TableFile("domain_payloads", "p0"), 16384, 2 * count)
    assert whole == pytest.approx(sum(map(len, payloads)) + 55 * count, rel=0.03)
    assert sampled == pytest.approx(whole, rel=0.1)


@pytest.mark.parametrize(
    ("size", "last_rebuild", "is_worth_it"),
    [
        (1120 * MB, None, False),  # as an import leaves it
        (1270 * MB, None, True),
        (1500 * MB, Rebuilt(1450 * MB, GB), False),  # MySQL could do no better
        (1500 * MB, Rebuilt(MB, 1000), True),  # what a small file wastes does not grow with it
        (1500 * MB, Rebuilt(1500 * MB, 1340 * MB), True),  # a quarter of its rows have gone
    ],
)
def test_file_is_rebuilt_if_that_gains_a_tenth(size, last_rebuild, is_worth_it):
    files = MapFiles({CERTS: FileSize(CERTS, size, GB, last_rebuild)}, 0)
    assert bool(files.worth_rebuilding()) == is_worth_it


def test_mysql_is_not_asked_to_rebuild_a_file_for_the_reserve_that_it_would_claim_again():
    by_import, by_mysql = (FileSize(CERTS, 11 * MB, 2 * MB, None, way) for way in (True, False))
    assert MapFiles({CERTS: by_import}, 0).worth_rebuilding()
    assert not MapFiles({CERTS: by_mysql}, 0).worth_rebuilding()


def test_room_on_the_disk_allows_for_the_reserve_and_one_rebuild(map_, tmp_path):
    settings = map_.settings(mysql_folder=tmp_path, keep_free=5 * GB).for_planning
    files = MapFiles({CERTS: FileSize(CERTS, 112 * GB, 100 * GB)}, GB)
    with map_.connect() as db:
        uses = disk_use(db, settings, files, bundles=tmp_path)
    assert list(uses) == ["database"]
    free = shutil.disk_usage(tmp_path).free
    assert uses["database"].left == pytest.approx(free - (16 + 112 + 5) * GB, abs=GB)


def test_commands_say_when_the_disks_will_be_full(map_, tmp_path):
    log = write_log(tmp_path / "source", [(cert(b"a.example"),)])
    map_.run(log)
    with map_.connect() as db:
        for hours in range(0, 30 * 24 + 1, 12):
            days = hours // 24
            taken = 10 * GB * days - 500 * GB * (days < 5)  # a load of long ago is forgotten
            uses = {"database": DiskUse(taken, 400 * GB - taken), "bundles": DiskUse(GB, GB)}
            note_disks(db, uses, START + timedelta(hours=hours))
        assert len(disk_history(db)["database"]) == 15
        disks = {each["use"]: each for each in disks_filling(db)}
    assert (disks["database"]["bytes_a_day"], disks["bundles"]["full_at"]) == (10 * GB, None)
    assert disks["database"]["full_at"] == "2027-02-10T00:00:00Z"
    for command in ("status",), ("compact", "--dry-run"), ("run", log, "--dry-run"):
        said = " ".join(ingest(map_, *command).stdout.split())
        assert "a day it will be full on 2027-02-10" in said
