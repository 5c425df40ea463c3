"""`ingest audit`, on bundles as another downloader writes them."""

import gzip
import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import typer
from typer.testing import CliRunner

from cli.audit import audit as command
from common.errors import Refused
from ctlog.audit.auditor import Auditor
from ctlog.store import proof_status
from ctmap.logs import read_log
from report.progress import Watcher
from tests.support import log_server as faults
from tests.support.live_logs import KINDS, LiveLog, write_log_list
from tests.support.log_entries import entry_for, unbound_entry, unknown_entry

APP = typer.Typer()
APP.command()(command)


@pytest.fixture(autouse=True)
def _in_this_process(monkeypatch):
    monkeypatch.setattr("runtime.pool.LocalPool", ThreadPoolExecutor)


@pytest.fixture(params=KINDS)
def log(request):
    with LiveLog(request.param) as log:
        yield log


@pytest.fixture(scope="module")
def unasked():
    with LiveLog("rfc6962") as log:
        yield log
        assert not log.requests


def invoke(*arguments):
    return CliRunner().invoke(APP, [*map(str, arguments)], catch_exceptions=False)


def audit(*arguments):
    """The summary of the first log, and each finding's kind, bundle and range."""
    result = invoke(*arguments, "--json")
    told = json.loads(result.stdout)
    assert result.exit_code == (0 if told["ok"] else 1)
    found = [
        (each["kind"], (each["bundle"] or "").removeprefix("bundled/"), each["first"], each["last"])
        for each in told["findings"]
    ]
    return told["servers"][0], sorted(found, key=str)


def against(log, source, *arguments):
    listed = write_log_list(source / "list.json", log)
    return audit(source / log.folder, "--log-list", listed, *arguments)


def changed(log, index, leaf=None, chain=None):
    """The row with the leaf of another index, or with another chain."""
    columns = log.columns(index)
    columns[3] = columns[3] if leaf is None else log.columns(leaf)[3]
    columns[4] = columns[4] if chain is None else chain
    return b",".join([*columns, b"a.example.com,0.0,0.0\n"])


def rows(log, first, last, instead=None):
    return [(instead or {}).get(index, log.row(index)) for index in range(first, last + 1)]


def proved(folder):
    return [tuple(each) for each in proof_status(folder)["proved_ranges"]]


def test_gaps_are_found_between_bundles_and_behind_their_names(unasked, tmp_path):
    unasked.write_bundle(tmp_path, 100, 199, rows(unasked, 100, 189, {150: b""}))
    unasked.write_bundle(tmp_path, 250, 299)
    summary, found = audit("--server", unasked.name, "--source", tmp_path)
    assert found == [
        ("missing", "", 200, 249),
        ("missing", "100-199.gz", 150, 150),
        ("missing", "100-199.gz", 190, 199),
    ]
    assert (summary["ok"], summary["rows"], summary["counts"]["missing"]) == (False, 139, 61)
    assert os.listdir(tmp_path / unasked.folder) == ["bundled"]  # noqa: PTH208


def test_repeats_and_misplaced_rows_are_named_and_are_no_fault(unasked, tmp_path):
    unasked.write_bundle(tmp_path, 0, 99, rows(unasked, 0, 105))
    unasked.write_bundle(tmp_path, 100, 199, [*rows(unasked, 100, 199), unasked.row(120)])
    summary, found = audit(tmp_path / unasked.folder)
    assert found == [
        ("misplaced", "0-99.gz", 100, 105),
        ("repeated", "100-199.gz", 100, 105),
        ("repeated", "100-199.gz", 120, 120),
    ]
    assert summary["ok"]


@pytest.mark.parametrize("seed", range(10))
def test_any_jumble_of_rows_gives_what_a_plain_count_gives(unasked, tmp_path, seed):
    rng, first_seen = random.Random(seed), {}
    expected = {"missing": 0, "repeated": 0, "conflict": 0}
    for first in range(0, 160, 20):
        indexes = [rng.randrange(first, first + 20) for _ in range(15)]
        indexes += rng.sample(range(200), 3)
        held = [(index, rng.choice([index, index, 500])) for index in indexes]
        unasked.write_bundle(tmp_path, first, first + 19, [changed(unasked, *h) for h in held])
        for index, leaf in held:
            if index in first_seen:
                expected["repeated" if first_seen[index] == leaf else "conflict"] += 1
            first_seen.setdefault(index, leaf)
    summary, found = audit(tmp_path / unasked.folder)
    missing = [i for kind, _, a, b in found if kind == "missing" for i in range(a, b + 1)]
    assert sorted(missing) == sorted(set(range(160)) - set(first_seen))
    expected["missing"] = len(missing)
    assert {kind: summary["counts"][kind] for kind in expected} == expected


def test_damage_is_named_and_hostile_text_stays_text(unasked, tmp_path):
    broken = {
        3: b"https://a.example,3,,!\x1b[2J,,x,0,0\n",
        4: b"https://a.example,%b,\n" % (b"9" * 5000),
    }
    unasked.write_bundle(tmp_path, 0, 9, rows(unasked, 0, 9, broken))
    cut = unasked.write_bundle(tmp_path, 10, 19)
    cut.write_bytes(cut.read_bytes()[:-9])
    cut.with_name("20-29\x1b[2J.zst").touch()
    folder = (tmp_path / unasked.folder).rename(tmp_path / "[red]\x1b[2J")
    result = invoke(folder)
    assert result.exit_code == 1
    assert "\x1b" not in result.output
    for told in (
        "[red]\\x1b[2J, bundled/0-9.gz, line 4, row 3: a run rejects it",
        "bundled/0-9.gz, row 4: missing",
        "bundled/10-19.gz: unreadable bundle (gzip",
        "bundled/10-19.gz, rows 10-19: missing",
        ".zst files are not read",
        "ingest fetch --gaps",
    ):
        assert told in result.stdout


def test_a_whole_audit_names_leaves_and_chains_apart_and_counts_the_rest_as_proved(log, tmp_path):
    root_only = log.columns(0)[4].partition(b";")[2]
    wrong = {
        7: changed(log, 7, leaf=8),
        8: changed(log, 8, leaf=7),
        20: changed(log, 20, chain=root_only),
        30: b",".join([*log.columns(30)[:4], b"seven.example.com,0.0,0.0\n"]),
        40: b"",
    }
    log.write_bundle(tmp_path, 0, 299, rows(log, 0, 299, wrong))
    log.write_bundle(tmp_path, 300, 699, rows(log, 300, 601))
    summary, found = against(log, tmp_path)
    assert found == [
        ("missing", "0-299.gz", 40, 40),
        ("not_in_log", "300-699.gz", 600, 601),
        ("other_chain", "0-299.gz", 20, 20),
        ("other_chain", "0-299.gz", 30, 30),
        ("other_leaf", "0-299.gz", 7, 8),
    ]
    assert (summary["compared"], summary["same"], summary["head"]["size"]) == (601, 595, 600)
    assert proved(tmp_path / log.folder) == [(0, 6), (9, 19), (21, 29), (31, 39), (41, 599)]


def test_a_proof_lasts_while_its_bundle_does_and_no_other_disagrees(log, tmp_path):
    folder = tmp_path / log.folder
    log.write_bundle(tmp_path, 10, 99)
    log.write_bundle(tmp_path, 100, 199)
    assert against(log, tmp_path)[0]["ok"]
    assert proved(folder) == [(10, 199)]
    log.write_bundle(tmp_path, 100, 199, rows(log, 100, 150))
    assert proved(folder) == [(10, 99)]
    liar = log.write_bundle(tmp_path, 50, 50, [changed(log, 50, leaf=0)])
    against(log, tmp_path, "--sample", 1000)
    assert proved(folder) == [(10, 49), (51, 99)]
    liar.unlink()
    assert proved(folder) == [(10, 99)]


def test_a_sample_compares_as_many_rows_as_asked_and_proves_no_range(log, tmp_path):
    log.write_bundle(tmp_path, 0, 299, [changed(log, index, leaf=599) for index in range(300)])
    log.write_bundle(tmp_path, 300, 309)
    summary, found = against(log, tmp_path, "--sample", 12)
    assert (summary["mode"], summary["compared"]) == ("sample", 12)
    assert summary["counts"]["other_leaf"] == 12 - summary["same"] >= 2
    assert {each[:2] for each in found} == {("other_leaf", "0-299.gz")}
    assert len(set(log.asked("get-entries|tile/data"))) <= (2 if log.kind == "static" else 12)
    assert proved(tmp_path / log.folder) == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_precertificate_that_the_tree_does_not_cover_is_not_proved(kind, tmp_path):
    special = {3: unbound_entry()} | ({5: unknown_entry()} if kind == "rfc6962" else {})
    with LiveLog(kind, 10, special=special) as log:
        log.write_bundle(tmp_path, 0, 9)
        summary, found = against(log, tmp_path)
    assert [each for each in found if each[0] != "rejected"] == [("unproved", "0-9.gz", 3, 3)]
    assert not summary["ok"]


def test_a_log_that_agrees_with_a_forged_row_does_not_prove_it(tmp_path):
    with LiveLog("static", 10) as log:
        log.special[2] = log.entry(7)  # the signed tree stays as it was
        log.write_bundle(tmp_path, 0, 9)
        summary, _ = against(log, tmp_path)
    assert summary["error"]
    assert (summary["ok"], summary["same"]) == (False, 0)


def test_a_forked_log_fails_its_audit_and_the_next_log_has_its_own(log, tmp_path):
    log.write_bundle(tmp_path, 0, 9)
    assert against(log, tmp_path)[0]["ok"]
    log.fork(300)
    with LiveLog("static", 10, name="other") as other:
        other.write_bundle(tmp_path, 0, 9)
        listed = write_log_list(tmp_path / "list.json", log, other)
        folders = tmp_path / log.folder, tmp_path / other.folder
        result = invoke(*folders, "--log-list", listed, "--json")
    forked, sound = json.loads(result.stdout)["servers"]
    assert (result.exit_code, forked["ok"], sound["ok"], sound["same"]) == (1, False, True, 10)


def test_a_folder_that_cannot_be_written_is_audited_all_the_same(log, tmp_path, monkeypatch):
    log.write_bundle(tmp_path, 0, 9)
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)
    assert against(log, tmp_path)[0]["same"] == 10
    assert os.listdir(tmp_path / log.folder) == ["bundled"]  # noqa: PTH208


def test_an_archive_without_issuers_checks_the_leaves(tmp_path):
    with LiveLog("static", 20) as log:
        log.write_bundle(tmp_path, 0, 19, rows(log, 0, 19, {2: changed(log, 2, leaf=0)}))
        archive = log.write_zips(tmp_path / "archive", issuers=False)
        summary, found = against(log, tmp_path, "--log", archive)
        assert not log.requests
    assert found == [("other_leaf", "0-19.gz", 2, 2)]
    assert summary["chains_unchecked"] == 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((), "Name a server folder"), (("x", "--sample", 1, "--whole"), "not both")],
)
def test_wrong_usage_is_refused(arguments, message):
    with pytest.raises(Refused, match=message):
        invoke(*arguments)


def test_bundles_are_listed_when_their_turn_comes(unasked, tmp_path):
    folder = tmp_path / unasked.folder
    (folder / "bundled").mkdir(parents=True)
    (old := folder / "bundled" / "0-4.gz").write_bytes(b"")
    listed = read_log(folder)
    old.unlink()  # as a fetch does when the bundle grows
    (folder / "bundled" / "0-9.gz").write_bytes(gzip.compress(b"".join(rows(unasked, 0, 9))))
    with ThreadPoolExecutor() as pool:
        result = Auditor(pool, 1, Watcher().progress, print).audit(listed, print)
    assert (result["ok"], result["rows"]) == (True, 10)


def test_a_row_that_a_later_fetch_healed_is_no_defect(lab):
    log = lab.log("static", 10, special={7: unbound_entry()})
    lab.failure(log)
    log.special[7] = entry_for([b"signed.example.com"], "precertificate")
    assert against(log, lab.source)[0]["counts"]["other_leaf"] == 1
    lab.fetch(log)
    summary, found = against(log, lab.source)
    assert (summary["ok"], summary["same"], found) == (True, 10, [("rejected", "0-9.gz", 7, 7)])
    assert proof_status(lab.source / log.folder)["proved"] == 10


def test_a_chain_that_the_log_has_lost_is_not_compared(lab):
    log = lab.log("static", 10)
    lab.fetch(log)
    log.fail("issuer/", faults.status(404), times=None)
    summary, found = against(log, lab.source)
    assert (summary["chains_unchecked"], found) == (10, [])


def test_a_folder_of_an_unlisted_log_does_not_stop_the_others(lab):
    log = lab.log("rfc6962", 5)
    lab.fetch(log)
    other = shutil.copytree(lab.source / log.folder, lab.source / "unlisted")
    done = invoke(other, lab.source / log.folder, "--log-list", lab.list, "--json")
    unlisted, listed = json.loads(done.stdout)["servers"]
    assert (done.exit_code, listed["same"]) == (1, 5)
    assert "no log named unlisted" in unlisted["error"]
