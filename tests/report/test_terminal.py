import pytest

from common.text import printable
from report.formats import terminal
from tests.report.reading import on_screen, words_by_line
from tests.report.records import HOSTILE, ROOT, hostile_run, run, whole_run


def test_the_summary_has_each_stage_the_counts_and_the_root():
    lines = words_by_line(on_screen(terminal.summary(whole_run())))
    assert "load 20m00s 45,000,000 37,500 75.0 MB/s 22% MySQL" in lines
    assert lines[-3:] == [
        "Done after 46m50s.",
        "45,000,000 rows: 40,499,970 ingested, 4,500,000 expired, 30 rejected.",
        f"Root: {ROOT}",
    ]


def test_the_summary_of_a_run_that_did_nothing_is_one_line():
    assert on_screen(terminal.summary(run(status="failed"))) == "Failed after 0.0s.\n"


@pytest.mark.parametrize("width", [80, 50])
def test_the_report_fits_80_columns_with_a_line_for_each_stage(width):
    text = on_screen(terminal.full_report(whole_run()), width)
    assert max(map(len, text.splitlines())) <= 80
    lines = words_by_line(text)
    assert "argon2025h1 copy 3m20s - 180.0 MB/s 90% source disk" in lines
    assert "load 30,000,000 60.0 GB 13m20s 1h26m 400.0 MB" in lines


@pytest.mark.parametrize("show", [terminal.summary, terminal.full_report])
def test_hostile_text_stays_text(show):
    text = on_screen(show(hostile_run()), width=400)
    assert printable(HOSTILE) in text
    assert text.count("<script>") == text.count(printable(HOSTILE))
    assert text.replace("\n", "").isprintable()
