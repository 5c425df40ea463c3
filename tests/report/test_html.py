from common.text import printable
from report.formats import html
from report.record import DiskLimits
from tests.report.reading import Page
from tests.report.records import HOSTILE, hostile_run, run, stage, whole_run


def test_the_page_needs_nothing_but_itself():
    text = html.run_page(whole_run())
    page = Page(text)
    assert {"svg", "style", "table"} <= page.tags
    assert not page.tags & {"script", "link", "img", "iframe"}
    assert not any({"src", "href"} & set(attributes) for _, attributes in page.elements)
    assert "url(" not in text and "@import" not in text


def test_bars_show_each_share_and_mark_the_bound():
    page = Page(html.run_page(run(stage("load", cpu_seconds=25, mysql_cpu_seconds=150))))
    assert page.rows[:2] == [
        ["Log", "Stage", "Time", "Array", "Our CPU", "MySQL"],
        ["xenon", "load", "1m40s", "0%", "25%", "150%"],
    ]
    widths = [each["style"] for _, each in page.elements if "style" in each]
    assert widths == ["width: 0.0%", "width: 25.0%", "width: 100%"]
    cells = [each["class"] for tag, each in page.elements if tag == "td"]
    assert cells[3:6] == ["resource", "resource", "resource bound"]


def test_a_mysql_on_another_machine_has_no_bar():
    assert Page(html.run_page(run(stage("load")))).rows[0][-1] == "Our CPU"


def test_the_page_says_what_it_means_that_nothing_bound_a_stage():
    text = html.run_page(run(stage("load"), stage("tree", seconds=0.01), limits=DiskLimits()))
    assert [row[-1] for row in Page(text).rows if len(row) == 7][1:3] == ["nothing", "too short"]
    for words in ("Nothing bound any stage", "the stage waited", "too short to", "Disk is empty"):
        assert words in text
    assert "Orange" not in text and "measured speed" not in text
    assert "Orange" in html.run_page(whole_run())


def test_the_outcome_stands_on_the_page():
    assert "The map is sound" in Page(html.run_page(run(outcome="The map is sound"))).texts


def test_a_run_that_failed_before_any_stage_shows_its_error():
    page = Page(html.run_page(run(status="failed", error="The store is full.")))
    assert "The store is full." in page.texts
    assert "svg" not in page.tags


def test_hostile_text_stays_text():
    text = html.run_page(hostile_run())
    page = Page(text)
    assert page.tags == Page(html.run_page(whole_run())).tags
    assert [printable(HOSTILE), "done"] in [row[:2] for row in page.rows]
    assert text.replace("\n", "").isprintable()
