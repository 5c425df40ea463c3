import json

import pytest

from common.text import printable
from report import views
from tests.report.reading import Page, on_screen, rendered_markdown
from tests.report.records import HOSTILE, hostile_run, whole_run


@pytest.mark.parametrize(
    "view",
    [views.comparison_view(whole_run(), hostile_run()), views.list_view([hostile_run()])],
    ids=["comparison", "list"],
)
def test_hostile_text_stays_text_in_every_format(view):
    page, markdown = Page(view.html()), rendered_markdown(view.markdown())
    assert page.rows == markdown.rows
    assert printable(HOSTILE) in page.rows[1]
    assert not {"script", "img", "code", "em"} & (page.tags | markdown.tags)
    assert printable(HOSTILE) in on_screen(view.terminal(), width=400)
    assert json.dumps(HOSTILE) in json.dumps(view.json())
