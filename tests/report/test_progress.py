import io

from rich.console import Console

from report.progress import TerminalWatcher, progress_text


def test_a_stage_at_work_has_an_eta():
    assert progress_text(100, 400, "nodes", 2) == "25% of 400 nodes, 50/s, ETA 6.0s"


def test_a_finished_stage_has_none_though_it_expected_more():
    with TerminalWatcher(Console(file=(said := io.StringIO()))).progress("tree") as show:
        show(100, 400, "nodes")
    assert said.getvalue().startswith("tree: 100 nodes, ")
    assert "ETA" not in said.getvalue()
