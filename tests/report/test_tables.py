from report import tables
from report.record import DiskLimits, RemainingLog
from tests.report.records import GB, run, stage, whole_run


def titled(record):
    return {table.title: table for table in tables.run_tables(record)}


def test_each_stage_has_its_speed_and_its_work():
    found = titled(whole_run())
    speed = ("xenon2025h1", "copy", "1m40s", "-", "180.0 MB/s", "90%", "source disk")
    assert found["Speed"].rows[0] == speed
    work = ("", "load", "15,000,000", "30.0 GB", "6m40s", "43m20s", "400.0 MB")
    assert found["Work"].rows[2] == work


def test_the_remaining_logs_are_totalled():
    remaining = titled(whole_run())["Remaining"]
    assert remaining.rows[-1] == ("Total", "27,000", "3.3 TB", "9.9 TB", "1d21h")
    assert "10% of rows expired" in remaining.note


def test_without_a_pace_only_the_size_of_the_rest_is_given():
    (table,) = tables.run_tables(run(remaining=[RemainingLog(name="a", bundles=2, bytes=GB)]))
    assert table.rows == [("a", "2", "1.0 GB", "-", "-")]
    assert "no pace" in table.note


def test_facts_say_what_is_not_known():
    facts = dict(tables.facts(run(status="running", limits=DiskLimits())))
    assert (facts["Status"], facts["Disk limits"]) == ("running", "not measured")
    assert "Root" not in facts


def test_a_comparison_says_whether_the_roots_agree():
    def note(root):
        return tables.comparison_tables(whole_run(), whole_run(root=root))[0].note

    assert note(whole_run().root) == "The roots are the same."
    assert note("00" * 32) == "The roots differ."
    assert note(None) == ""


def test_a_small_share_is_not_shown_as_none():
    assert [tables.share_text(share) for share in (0, 0.001, 1.2)] == ["0%", "<1%", "120%"]


def test_all_the_time_has_a_line():
    stages = stage("start-up", 0, 5, server=None), stage("copy", 5, 20), stage("load", 15, 20)
    record = run(*stages, seconds=50)
    lines = [("start-up", "5.0s"), ("copy", "20.0s"), ("load", "20.0s"), ("other", "15.0s")]
    assert [row[1:3] for row in titled(record)["Speed"].rows] == lines
    assert [row[:2] for row in tables.stage_table(record).rows] == lines


def test_a_stage_at_work_is_marked():
    assert titled(run(stage("load", running=True)))["Speed"].rows[0][1] == "load (so far)"


def test_idle_runs_in_a_row_share_a_line():
    runs = [run(id=str(number), idle=number in (1, 2, 3, 5)) for number in range(6)]
    assert [(row[0], row[2]) for row in tables.list_table(runs).rows] == [
        ("0", "done"),
        ("3", "nothing new (3 runs)"),
        ("4", "done"),
        ("5", "nothing new"),
    ]
