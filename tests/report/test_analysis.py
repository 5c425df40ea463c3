import pytest

from report import analysis
from report.record import DiskLimits, RemainingLog
from tests.report.records import GB, MB, run, stage, wave, whole_run


def only_total(*stages, **fields):
    (total,) = analysis.by_stage(run(*stages, **fields))
    return total


def test_waves_are_summed_for_each_log_in_the_order_taken():
    totals = analysis.by_log_and_stage(whole_run())
    names = ["copy", "parse", "load", "coalesce", "tree", "commit"]
    assert [(total.server, total.name) for total in totals] == [
        (log, name) for log in ("xenon2025h1", "argon2025h1") for name in names
    ]
    load = totals[8]
    assert (load.seconds, load.cpu_seconds, load.mysql_cpu_seconds) == (800, 800, 5200)
    assert (load.rows_per_second, load.bytes_per_second) == (37_500, 75 * MB)
    assert load.peak_memory == 400 * MB


def test_a_copy_is_held_against_both_disks():
    total = only_total(stage("copy", bytes=18 * GB, cpu_seconds=10, mysql_cpu_seconds=700))
    expected = {"source disk": 0.9, "array": 0.18, "our CPU": 0.1, "MySQL": None}
    assert total.shares == pytest.approx(expected)
    assert (total.disk_share, total.bound) == (0.9, "source disk")


def test_reading_and_writing_share_the_array():
    total = only_total(stage("tree", disk_read=60 * GB, disk_written=40 * GB))
    assert (total.disk_share, total.bound) == (0.7, "array")


def test_parsing_reads_the_source_unless_the_log_was_copied():
    parse = stage("parse", 100, bytes=16 * GB, disk_read=16 * GB)
    assert only_total(parse).shares["source disk"] == 0.8
    after_copy = analysis.by_stage(run(stage("copy", bytes=16 * GB), parse))[1]
    assert (after_copy.shares["source disk"], after_copy.shares["array"]) == (None, 0.08)


@pytest.mark.parametrize(("workers", "share"), [(1, 1), (4, 0.25), (32, 0.125)])
def test_the_cpu_limit_is_a_core_for_each_worker_that_has_one(workers, share):
    assert only_total(stage("parse", cpu_seconds=100, workers=workers)).shares["our CPU"] == share


@pytest.mark.parametrize(
    ("name", "figures", "bound"),
    [
        ("load", {"cpu_seconds": 60, "mysql_cpu_seconds": 55}, "our CPU"),
        ("load", {"cpu_seconds": 55, "mysql_cpu_seconds": 60}, "MySQL"),
        ("load", {"cpu_seconds": 55, "disk_written": 60 * GB}, "array"),
        ("load", {"cpu_seconds": 30, "mysql_cpu_seconds": 25}, "our CPU"),
        ("load", {"cpu_seconds": 30}, None),
        ("survey", {"mysql_cpu_seconds": 90}, "MySQL"),
        ("parse", {"cpu_seconds": 49}, None),
        ("parse", {"cpu_seconds": 50}, "our CPU"),
        ("copy", {"bytes": GB}, None),
        ("copy", {"bytes": 11 * GB}, "source disk"),
        ("load", {"cpu_seconds": 60, "running": True}, None),
        ("copy", {"bytes": 0}, None),
        ("load", {"seconds": 0}, None),
    ],
)
def test_what_bound_a_stage(name, figures, bound):
    assert only_total(stage(name, **figures)).bound == bound


def test_a_limit_that_was_not_measured_gives_no_share():
    total = only_total(stage("copy", bytes=GB), limits=DiskLimits())
    assert (total.disk_share, total.bytes_per_second) == (None, 10 * MB)


def test_runs_of_different_sizes_compare_by_rate():
    before = run(stage("copy", bytes=GB), stage("load", 100, rows=1000), stage("tree", 200))
    after = run(stage("copy", bytes=3 * GB), stage("load", 100, 400, rows=2000), stage("new", 500))
    changes = analysis.compare(before, after)
    assert {c.name: c.speedup for c in changes} == {
        "copy": 3,
        "load": 0.5,
        "tree": None,
        "new": None,
    }
    assert (changes[2].after, changes[3].before) == (None, None)


REMAINING = [RemainingLog(name="next", bundles=1, bytes=180 * GB)]


def test_the_rest_is_projected_from_committed_waves_only():
    unfinished = stage("parse", 1000, 5, bytes=50 * GB)
    record = run(*wave("a", 1, 100), unfinished, remaining=REMAINING, database_growth=54 * GB)
    (log,) = analysis.project(record)
    assert (log.seconds, log.database_bytes) == (pytest.approx(9000), 540 * GB)


def test_a_slow_copy_sets_the_pace():
    stages = wave("a", 1, 2000)
    stages[0] = stage("copy", 0, 2000, server="a", bytes=18 * GB)
    (log,) = analysis.project(run(*stages, remaining=REMAINING))
    assert (log.seconds, log.database_bytes) == (pytest.approx(20_000), None)


def test_nothing_is_projected_from_a_run_that_committed_nothing():
    record = run(*wave("a", 1, 100)[:-1], remaining=REMAINING, database_growth=GB)
    (log,) = analysis.project(record)
    assert (log.bytes, log.seconds, log.database_bytes) == (180 * GB, None, None)


def test_the_pace_comes_from_the_latest_run_that_can_tell():
    tiny = run(stage("parse", bytes=1000), stage("commit", 100))
    expired = run(stage("parse", bytes=GB), stage("commit", 100), rows=10, expired=6)
    assert analysis.seconds_per_byte([whole_run(), tiny, expired]) == 900 / (18 * GB)
    assert analysis.seconds_per_byte([tiny, expired]) is None


def test_the_pace_leaves_out_the_wait_for_copies_and_the_cost_of_a_filled_map():
    copy = stage("copy", 0, 1000, bytes=GB)
    parse = stage("parse", 1, 1000, bytes=GB, cpu_seconds=80, workers=8)
    record = run(copy, parse, stage("commit", 1001, 90), work_per_byte=2)
    assert analysis.seconds_per_byte([record]) == 50 / GB
    assert analysis.copy_speed([record]) == GB / 1000
