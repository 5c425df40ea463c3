"""Prefect's UI in a real browser."""

import pytest
from playwright.sync_api import expect

from report.formats.html import run_page
from synthetic.workload import write_bundle
from tests.flows.running import Command, Serve, load_held_up
from tests.report.records import whole_run
from tests.support.browser import chromium

pytestmark = pytest.mark.slow


@pytest.fixture
def page():
    with chromium() as browser:
        yield browser.new_page(viewport={"width": 1400, "height": 1500})


def test_the_ui_starts_a_run_shows_its_artifacts_and_cancels_a_command(map_, page, tmp_path):
    source, asked = tmp_path / "source", []
    log = write_bundle(source, 0, 300)
    write_bundle(source, 300, 300)
    page.on("request", lambda request: asked.append(request.url))
    with Serve(map_, "--source", source) as serve:
        page.goto(f"{serve.address}/v2/runs")
        page.locator("input[type=password]").fill(serve.login)
        page.keyboard.press("Enter")
        expect(page.get_by_role("link", name="Deployments")).to_be_visible()
        page.goto(
            f"{serve.address}/v2/deployments/deployment/{serve.deployment('one-log')['id']}/run"
        )
        page.get_by_role("textbox", name="server").fill("xenon2025h1")
        page.get_by_role("spinbutton", name="limit_bundles").fill("1")
        page.get_by_role("button", name="Submit").click()
        serve.says("one-log: Completed. 300 rows")
        run = serve.api.runs()[0]
        page.goto(f"{serve.address}/v2/runs/flow-run/{run['id']}")
        page.get_by_role("tab", name="Artifacts").click()
        for key in ("progress", "timing", "timeline"):
            expect(page.get_by_role("heading", name=key)).to_be_visible()
        timing = serve.api.artifacts(run)["timing"]
        page.goto(f"{serve.address}/v2/artifacts/artifact/{timing['id']}")
        expect(page.get_by_role("cell", name="coalesce").first).to_be_visible()
        timeline = serve.api.artifacts(run)["timeline"]
        page.goto(f"{serve.address}/v2/artifacts/artifact/{timeline['id']}")
        picture = page.get_by_role("img", name="When each stage ran")
        expect(picture).to_have_js_property("naturalWidth", 880)
        assert "base64" not in page.inner_text("body")

        with load_held_up(map_) as reached, Command(map_, "run", log) as command:
            reached()
            page.goto(f"{serve.address}/v2/runs/flow-run/{serve.api.runs()[0]['id']}")
            page.get_by_role("button", name="Open menu").click()
            page.get_by_role("menuitem", name="Pause").click()
            page.get_by_role("button", name="Pause Flow Run").click()
            command.says("Pause is refused")
            page.reload()
            expect(page.get_by_text("Pause is refused").first).to_be_visible()
            page.get_by_role("button", name="Open menu").click()
            page.get_by_role("menuitem", name="Cancel").click()
            page.get_by_role("button", name="Cancel Flow Run").click()
            assert command.status() == 130
    assert [url for url in asked if not url.startswith((serve.address, "data:", "blob:"))] == []


def test_the_html_report_needs_no_scrolling_sideways_on_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(run_page(whole_run()))
    too_wide = "each => each.filter(box => box.scrollWidth > box.clientWidth).length"
    assert page.locator("html, section, figure").evaluate_all(too_wide) == 0
    expect(page.get_by_role("img", name="Timeline")).to_be_visible()
