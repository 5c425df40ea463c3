from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from ctmap.bundles import Bundle
from ctmap.logs import Log
from planning.advice import as_of_that_fits, shortfall
from planning.pending import Backlog
from planning.per_log_forecast import Pace, forecast
from planning.sample import Sample
from planning.size_model import MapSize
from planning.waves import ROLES, Disk, Planner

MB, GB = 10**6, 10**9
AS_OF, YEAR_2025 = datetime(2020, 1, 1, tzinfo=UTC), 1_735_689_600


def backlog(name, count, size=GB):
    """Bundles like the reference workload's, whose certificates expire evenly over 2025."""
    bundles = [Bundle(n, n, f"bundled/{n}-{n}.gz", size, 0) for n in range(count)]
    leaves = [(YEAR_2025 + day * 86_400, 1200, 2 + day % 2) for day in range(365)]
    sample = Sample(1150 * len(leaves), leaves)
    found = Backlog(Log(name, "", tuple(bundles)), None, bundles, [], set(bundles))
    found.sample = sample
    return found


def one_disk(free, **options):
    return Planner(dict.fromkeys(ROLES, Disk(Path("/array"), 1, free)), AS_OF, GB, **options)


def shape(planner, logs):
    return [[(b.log.name, len(some)) for b, some in wave.portions] for wave in planner.waves(logs)]


def operators_logs():
    return [backlog(*each) for each in (("a", 59), ("b", 72), ("c", 1500), ("d", 1800))]


def test_all_that_fits_is_one_wave():
    logs = [backlog("a", 3), backlog("empty", 0), backlog("b", 28_000, 120 * MB)]
    assert shape(one_disk(20_000 * GB), logs) == [[("a", 3), ("b", 28_000)]]
    assert shortfall(one_disk(20_000 * GB), logs) is None


def test_a_capped_wave_keeps_to_one_log():
    waves = shape(one_disk(100 * GB, wave_bundles=2), [backlog("a", 3), backlog("b", 2)])
    assert waves == [[("a", 2)], [("a", 1)], [("b", 2)]]


def test_a_small_scratch_disk_cuts_waves_across_logs():
    disks = {"scratch": Disk(None, 1, 8 * GB), "database": Disk(None, 2, 100 * GB)}
    waves = shape(Planner(disks, AS_OF, 0), [backlog("a", 3), backlog("b", 4)])
    assert waves == [[("a", 3), ("b", 2)], [("b", 2)]]


@pytest.mark.parametrize("delete_copies", [False, True])
def test_waves_are_in_order_and_fill_the_disk_but_never_pass_it(delete_copies):
    logs, used, taken = operators_logs(), 0, []
    for wave in one_disk(8000 * GB, delete_copies=delete_copies).waves(logs):
        assert used + wave.need.total() <= 7999 * GB
        used += wave.need["database"] + wave.need["copies"] * (not delete_copies)
        taken += [(each.log.name, bundle) for each, some in wave.portions for bundle in some]
    assert used > 7900 * GB
    assert taken == [(each.log.name, b) for each in logs for b in each.pending][: len(taken)]


def test_the_operators_job_does_not_fit_and_the_message_says_what_would():
    planner, logs = one_disk(8000 * GB), operators_logs()
    need = planner.total_need(planner.all_waves(logs))
    assert (need["copies"], round(need["database"] / GB, -3)) == (3431 * GB, 10_000)
    message = shortfall(planner, logs)
    for part in ("of 3,431 bundles", "(room for a, b)", "--delete-copies", "--as-of 2025-"):
        assert part in message
    day = as_of_that_fits(planner, logs)
    assert shortfall(replace(planner, as_of=day), logs) is None
    assert shortfall(replace(planner, as_of=day - timedelta(1)), logs)


def test_no_time_is_offered_that_leaves_the_map_empty():
    assert as_of_that_fits(one_disk(GB + 1, delete_copies=True), [backlog("a", 5)]) is None


def test_a_full_disk_stops_only_those_that_write_to_it():
    disks = {"copies": Disk(None, 1, 9 * GB), "database": Disk(None, 2, 0)}
    assert Planner(disks, AS_OF, GB, only_copy=True).reach([backlog("a", 10)]) == 8
    assert Planner(disks, AS_OF, GB).reach([backlog("a", 10)]) == 0


def test_each_stretch_of_a_log_has_its_own_density():
    log = backlog("a", 100)
    log.sample.parts = {25: Sample(1150, [(0, 1200, 2)]), 75: log.sample}
    disks = {"database": Disk(None, 1, 2 * GB)}
    assert Planner(disks, AS_OF, 0).reach([log]) == 51


@pytest.mark.parametrize("wave_bundles", [None, 1])
def test_planning_looks_at_each_bundle_a_few_times(wave_bundles):
    class Counting(set):
        looks = 0

        def __contains__(self, _):
            self.looks += 1
            return True

    log, planner = backlog("tiny", 20_000, 60_000), one_disk(6 * GB, wave_bundles=wave_bundles)
    log.uncopied = Counting()
    first = next(planner.waves([log]))
    assert log.uncopied.looks <= 4 * first.count
    assert 10_000 < planner.reach([log]) < 20_000
    assert log.uncopied.looks < 8 * 20_000


# Measured with the reference workload: each wave's thousands of rows, and the map's growth in MB.
MEASURED = [
    [(5, 23)],
    [(20, 342)],
    [(40, 502), (60, 1182)],
    [(70, 1047), (10, 463)],
    [(100, 1403), (100, 905), (10, 47)],
    [(300, 2105), (100, 1267)],
    [(1000, 4300), (100, 2200)],
    [(5000, 17_400)],
]
PACKED = 3_350_000  # for a thousand rows


@pytest.mark.parametrize("waves", MEASURED)
def test_the_model_gives_the_measured_sizes(waves):
    size = MapSize()
    for thousands, growth in waves:
        assert size.growth(thousands * PACKED) == pytest.approx(growth * MB, rel=0.15)
        size = replace(size.after(thousands * PACKED))  # a copy knows only the two sizes


def test_a_small_wave_needs_scratch_for_its_paths_in_a_large_tree():
    # Measured: 10,000 rows into a map of 200,000 took 24 MB, where their sorted runs take 16 MB.
    assert 24 * MB < MapSize(2336 * MB).tree_scratch(10 * PACKED) < 30 * MB
    assert MapSize(1000 * GB).tree_scratch(10 * PACKED) > 100 * MB


def test_the_model_gives_the_measured_curve_of_ten_waves():
    size, work = MapSize(), []
    for _ in range(10):
        work.append(size.work(590 * MB, 500 * PACKED))
        size = size.after(500 * PACKED)
    seconds = [37, 76, 101, 121, 145, 159, 174, 191, 212, 230]
    assert [37 * each / work[0] for each in work] == pytest.approx(seconds, rel=0.15)
    assert size.size == pytest.approx(26.8 * GB, rel=0.1)


def test_time_grows_with_the_waves_and_a_slow_copy_hides_the_parse():
    def seconds(copy_speed=1e12, **options):
        logs = [backlog("a", 100), backlog("b", 200)]
        waves = one_disk(8000 * GB, **options).all_waves(logs)
        return [each.seconds for each in forecast(logs, waves, Pace(50e-9, copy_speed))]

    assert seconds() == pytest.approx([5000, 10_000], rel=0.01)
    assert sum(seconds(wave_bundles=1)) > 5 * sum(seconds(wave_bundles=100)) > 7.5 * sum(seconds())
    assert 14_000 < seconds(copy_speed=1e7)[0] < 15_000
    assert seconds(copy_speed=1e7, only_copy=True) == [10_000, 20_000]
