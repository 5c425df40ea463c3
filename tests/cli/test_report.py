import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from cli import report as command
from common.errors import IngestError, Refused
from report.store import save_run
from tests.cli.isolated import runner_for
from tests.report.reading import Page, words_by_line
from tests.report.records import GB, ROOT, hostile_run, run, stage, whole_run


@pytest.fixture
def report(tmp_path, monkeypatch):
    old = run(stage("load", rows=7_500_000), id="old-1", started=datetime(2025, 1, 1, tzinfo=UTC))
    for record in (old, whole_run(id="new-1")):
        save_run(tmp_path / "data/runs", record)
    return runner_for(command.report, tmp_path, monkeypatch)


def test_the_latest_run_is_shown_unless_another_is_named(report):
    assert report().stdout.startswith("Run new-1\n")
    assert report("old").stdout.startswith("Run old-1\n")


def test_json_is_the_record_with_its_analysis_and_projection(report):
    values = json.loads(report("--json").stdout)
    assert (values["root"], len(values["stages"])) == (ROOT, 18)
    copy = values["analysis"][0]
    assert (copy["name"], copy["disk_share"], copy["bound"]) == ("copy", 0.9, "source disk")
    assert values["projection"][0]["database_bytes"] == 4500 * GB


def test_files_are_written_beside_json(report, tmp_path):
    result = report("--json", "--html", "a.html", "--markdown", "a.md")
    assert json.loads(result.stdout)["id"] == "new-1"
    assert "Wrote a.html" in result.stderr
    assert "Against the limits" in Page((tmp_path / "a.html").read_text("utf-8")).texts
    assert report("--markdown", "-").stdout == (tmp_path / "a.md").read_text("utf-8")


def test_the_compared_run_is_the_baseline(report):
    lines = words_by_line(report("--compare", "previous").stdout)
    assert "Run old-1 new-1" in lines
    assert "load 1m40s 20m00s 0.50x nothing MySQL" in lines


def test_the_list_goes_on_past_a_damaged_record(report, tmp_path):
    (tmp_path / "data/runs/broken.json").write_text("{")
    result = report("--list", "--json")
    assert [each["id"] for each in json.loads(result.stdout)["runs"]] == ["old-1", "new-1"]
    assert "broken.json" in result.stderr


@pytest.mark.parametrize("form", [[], ["--json"], ["--markdown", "-"], ["--html", "-"]])
def test_no_control_character_reaches_the_terminal(report, tmp_path, form):
    save_run(tmp_path / "data/runs", hostile_run())
    text = report("<script>", *form).stdout
    assert "u202e" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data-dir", "elsewhere"], r"No run is stored in .*elsewhere.*--data-dir"),
        (["absent"], "There is no run absent"),
        (["--compare", "absent"], "There is no run absent"),
        (["old", "--list"], "--list shows all runs"),
        (["--json", "--html", "-"], "Only one format"),
    ],
)
def test_wrong_usage_is_refused(report, arguments, message):
    with pytest.raises(Refused, match=message):
        report(*arguments)


def test_a_file_that_cannot_be_written_is_named(report):
    with pytest.raises(IngestError, match=r"Cannot write absent/a\.html"):
        report("--html", "absent/a.html")


def test_help_needs_no_heavy_import():
    script = "import sys, cli.report, cli.bench_io; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "cli.report" in loaded
    assert not {"pydantic", "jinja2", "psutil", "prefect", "sqlalchemy"} & set(loaded)
