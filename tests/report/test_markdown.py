import pytest

from common.text import printable
from report import tables
from report.formats.markdown import escape, markdown
from tests.report.reading import rendered_markdown
from tests.report.records import HOSTILE, hostile_run, run, whole_run


@pytest.mark.parametrize("record", [whole_run(), hostile_run()], ids=["plain", "hostile"])
def test_every_cell_is_rendered_as_its_text(record):
    rows = [row for table in tables.run_tables(record) for row in (table.columns, *table.rows)]
    assert len(rows) > 30
    assert rendered_markdown(markdown(record)).rows == [[*map(printable, row)] for row in rows]


def test_hostile_text_adds_no_element():
    page = rendered_markdown(markdown(hostile_run()))
    assert page.tags == rendered_markdown(markdown(whole_run())).tags
    assert f"Run {printable(HOSTILE)}" in page.texts


@pytest.mark.parametrize("note", ["---", "+ a", "12. a", "1) a", "> a", "# a", "     a", "~~a~~"])
def test_a_note_begins_no_block_of_its_own(note):
    page, plain = (rendered_markdown(markdown(run(notes=[text]))) for text in (note, "plain"))
    assert page.elements == plain.elements
    assert note.strip() in page.texts


def test_an_address_does_not_become_a_link():
    escaped = escape("http://a.invalid www.a.invalid me@a.invalid")
    assert escaped == r"http\://a.invalid www\.a.invalid me\@a.invalid"
