import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from flows.settings import load_settings
from tests.docs.reference import PAGE, reference

CHECKOUT = Path(__file__).parents[2]
README = CHECKOUT / "README.md"
PAGES = [README, CHECKOUT / "CHANGELOG.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def blocks(page, language=""):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [text for kind, text in found if kind == language]


def test_reference_is_current():
    assert PAGE.read_text() == reference(), "run `make reference`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_guides_settings_file_is_valid():
    Path("ingest.toml").write_text(blocks(CHECKOUT / "docs" / "guide.md", "toml")[0])
    assert load_settings().store == Path("/mnt/data/certificatestore")


def test_quick_starts_settings_file_is_valid():
    Path("ingest.toml").write_text(blocks(CHECKOUT / "docs" / "quickstart.md", "toml")[0])
    assert load_settings().data_folder == Path("data").absolute()


@pytest.mark.slow
def test_readmes_commands(tmp_path):
    """`make` is only asked what it would do, since these tests run under it."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path}
    lines = "".join(blocks(README, "sh")).splitlines()
    commands = [words for line in lines if (words := shlex.split(line, comments=True))]
    assert {words[0] for words in commands} == {"make", "ingest", "cd", "."}
    folder = tmp_path
    for words in commands:
        if words[0] == "make":
            subprocess.run([*words, "--dry-run"], cwd=CHECKOUT, check=True)
        elif words[0] == "cd":
            folder /= words[1]
        elif words[0] == "ingest":
            subprocess.run(words, cwd=folder, env=environment, check=True, timeout=300)
