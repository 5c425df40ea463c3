"""The plan's choice between SQL and an import."""

from dataclasses import replace

import pytest

from planning.size_model import MapSize
from planning.waves import Disk, Planner
from tests.planning.test_space import AS_OF, GB, MB, backlog, one_disk, shape

FILLED = MapSize(100 * GB, 100 * GB)


def only_wave(size, planner):
    (wave,) = planner.waves([backlog("a", 1, size)])
    return wave


@pytest.mark.parametrize(
    ("size", "stored", "way"),
    [
        (MB, MapSize(), "sql"),
        (GB, MapSize(), "import"),
        (100 * MB, FILLED, "sql"),
        (10 * GB, FILLED, "import"),
    ],
)
def test_auto_imports_a_wave_that_is_large_for_its_map(size, stored, way):
    planner = one_disk(1000 * GB, load="auto", map_size=stored)
    assert only_wave(size, planner).way == way
    assert only_wave(size, replace(planner, obstacle="A binary log.")).way == "sql"
    assert only_wave(size, replace(planner, load="import")).way == "import"


def test_the_largest_log_fits_the_array_in_one_import_with_its_copy():
    logs = [backlog("d", 1800)]
    assert shape(one_disk(8000 * GB, load="auto"), logs) == [[("d", 1800)]]
    assert len(shape(one_disk(8000 * GB, load="sql"), logs)) > 1


def test_scratch_on_its_own_disk_holds_all_the_runs():
    disks = {"scratch": Disk(None, 1, 8 * GB), "database": Disk(None, 2, 100 * GB)}
    assert shape(Planner(disks, AS_OF, 0, load="import"), [backlog("a", 7)])[0] == [("a", 5)]


def test_without_room_for_the_tables_aside_it_takes_sql_and_knows_what_is_missing():
    loose = MapSize(100 * GB)
    planner = Planner({"database": Disk(None, 1, 25 * GB)}, AS_OF, 0, map_size=loose, load="auto")
    wave = only_wave(4 * GB, planner)
    assert (wave.way, wave.lacks_room_aside) == ("sql", False)
    roomier = {"database": Disk(None, 1, 25 * GB + wave.lacks_room_to_import)}
    assert only_wave(4 * GB, replace(planner, disks=roomier)).way == "import"
    tight = {"database": Disk(None, 1, wave.need["database"])}
    assert only_wave(4 * GB, replace(planner, disks=tight)).lacks_room_aside


def test_ten_imports_leave_the_map_of_one_and_need_room_for_one_switch():
    def planned(**options):
        planner = one_disk(1000 * GB, load="import", **options)
        waves = list(planner.waves([backlog("a", 10)]))
        return waves[-1].map_after.size, planner.total_need(waves)["database"]

    (one, need_of_one), (ten, need_of_ten) = planned(), planned(wave_bundles=1)
    assert ten == pytest.approx(one, rel=0.01)
    assert need_of_one == pytest.approx(one * 8 / 7)  # with InnoDB's reserve
    assert 1.2 * ten < need_of_ten < 1.4 * ten
