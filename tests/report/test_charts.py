from xml.etree import ElementTree

import pytest

from common.text import printable
from report.charts import bar_chart_svg, timeline_svg
from tests.report.records import HOSTILE, hostile_run, run, stage, whole_run


def bars(svg):
    """Each bar's left edge and width, by its tooltip."""
    found = ElementTree.fromstring(svg).findall("{*}rect[{*}title]")
    return {bar[0].text: (float(bar.get("x")), float(bar.get("width"))) for bar in found}


def texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_the_timeline_is_to_scale():
    found = bars(timeline_svg(whole_run()))
    start = found["copy xenon2025h1 wave 1: 1m40s"][0]
    hundred_seconds = found["parse xenon2025h1 wave 1: 1m40s"][0] - start
    x, width = found["load argon2025h1 wave 2: 6m40s"]
    assert (x - start, width) == pytest.approx((20 * hundred_seconds, 4 * hundred_seconds), abs=2)


def test_a_log_begins_where_its_ingest_does_and_not_with_its_copy():
    found = bars(timeline_svg(whole_run()))
    assert found["argon2025h1"][0] == found["parse argon2025h1 wave 1: 1m40s"][0]


@pytest.mark.parametrize(
    ("seconds", "tick"), [(0, "0.1s"), (30, "25s"), (7200, "1h"), (40 * 86400, "35d")]
)
def test_the_axis_suits_the_length_of_the_run(seconds, tick):
    labels = texts(timeline_svg(run(stage("load", seconds=seconds))))
    assert tick in labels
    assert len(labels) <= 14


def test_a_timeline_without_stages_says_so():
    assert texts(timeline_svg(run())) == ["Timeline", "No stage ran."]


def test_bars_are_in_proportion():
    found = bars(bar_chart_svg("Speed", [("a", 400), ("b", 100), ("c", 0)], "MB/s"))
    assert found["a: 400 MB/s"][1] == pytest.approx(4 * found["b: 100 MB/s"][1], abs=1)
    assert found["c: 0 MB/s"][1] < 2


def test_hostile_text_stays_text():
    shown = printable(HOSTILE)
    assert shown in bars(timeline_svg(hostile_run()))
    chart = bar_chart_svg(HOSTILE, [(HOSTILE, 1)], HOSTILE)
    assert list(bars(chart)) == [f"{shown}: 1 {shown}"]
    assert ElementTree.fromstring(chart).get("aria-label") == shown
