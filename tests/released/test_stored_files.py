"""The releases' files: copies, records, fetch state, audits, alerts, storage tokens and marks."""

import json
import shutil
from pathlib import Path

import pytest

from common.errors import Refused
from ctlog.store import Store, proof_status
from flows.settings import load_settings
from health.alerts import QUIET_FOR, tell
from report import views
from report.store import load_runs
from storage.copying.copier import missing_copies
from storage.copying.scrub import check_copies
from storage.iobench.result import IoResult
from storage.prepare.host import Host
from storage.prepare.marks import stack_id_in
from storage.prepare.persistence import recorded_stacks
from storage.prepare.tokens import check_token
from storage.source import list_logs
from tests.released import FIRST_RELEASE, LAST_RELEASE, RECORDED, RELEASES
from tests.released.stories import CLOCK
from tests.released.tokens import plans
from tests.support.fetching import lab  # noqa: F401
from tests.support.receiver import receiving

STORAGE = json.loads((RECORDED / FIRST_RELEASE / "storage.json").read_text())


@pytest.fixture
def files(tmp_path):
    shutil.unpack_archive(RECORDED / LAST_RELEASE / "files.tar.xz", tmp_path, filter="data")
    return tmp_path


def holds(found, stored):
    """Whether `found` is `stored`, perhaps with more keys and a later version."""
    if isinstance(stored, dict):
        return all(holds(found[key], stored[key]) for key in stored.keys() - {"version"})
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == stored


@pytest.mark.parametrize("release", RELEASES)
def test_copies_count_and_their_checksums_still_find_damage(saved, release, tmp_path):
    folder = shutil.copytree(saved / release / "copied", tmp_path / "copied")
    store, [log] = folder / "store", list_logs(str(folder / "source"))
    assert len(log.bundles) == 3
    assert not missing_copies(log, log.bundles, store) and not list(check_copies(store))
    copy = store / log.folder / log.bundles[1].name
    copy.write_bytes(copy.read_bytes()[::-1])
    shutil.copystat(Path(log.location, log.bundles[1].name), copy)
    assert [each.name for each in check_copies(store)] == [log.bundles[1].name]


def test_run_records_open_whole_and_can_be_shown(saved):
    statuses = set()
    for folder in saved.glob("*/*/data/runs"):
        records = {record.id: record for record in load_runs(folder, pytest.fail)}
        for file in folder.glob("*.json"):
            stored = json.loads(file.read_text())
            record = records[stored["id"]]
            assert holds(record.model_dump(mode="json"), stored), file
            view = views.run_view(record)
            assert record.id in view.html() and view.markdown()
            statuses.add(record.status)
    assert statuses == {"done", "incomplete", "interrupted", "running"}


def test_disk_figures_open_whole(saved):
    [file] = (saved / FIRST_RELEASE / "copied" / "data" / "io").iterdir()
    result = IoResult.model_validate_json(file.read_text())
    assert holds(result.model_dump(mode="json"), json.loads(file.read_text()))


def test_a_fetch_goes_on_from_the_stored_head_and_grows_the_stored_bundle(files, lab):  # noqa: F811
    log, lab.source = lab.log("sunlight"), files / "fetched"
    before = proof_status(lab.source / log.folder)
    assert (before["head"]["size"], before["proved_ranges"]) == (100, [(0, 9)])
    result = lab.fetch(log, last=19)
    assert (result.ranges, lab.names(log)) == ([(10, 19)], ["0-19.gz"])
    assert [head.size for head in Store(lab.source / log.folder).state.earlier] == [100]


def test_an_audits_result_still_counts(files):
    [folder] = (files / "audited").iterdir()
    assert proof_status(folder)["proved_ranges"] == [(0, 9)]
    (folder / "proofs" / "audited.json").unlink()
    assert proof_status(folder)["proved_ranges"] == []


def test_a_fetchs_record_opens(files):
    [record] = load_runs(files / "data" / "fetches", pytest.fail)
    assert (record.command, record.status) == ("fetch", "done")


def test_a_problem_that_was_told_is_not_told_again(files, monkeypatch):
    with receiving(monkeypatch) as receiver:
        settings = load_settings({"data_dir": files / "data", "notify": receiver.url})
        tell(settings, {"stale": "The map is stale."}, CLOCK.timestamp() + 1)
        tell(settings, {}, CLOCK.timestamp() + 2 * QUIET_FOR)
    assert [each["message"] for each in receiver.messages] == ["The problems are over."]


@pytest.mark.parametrize("name", STORAGE["tokens"])
def test_storage_token_fits_its_plan_and_no_other(name):
    others = plans()
    check_token(others.pop(name)[0], STORAGE["tokens"][name])
    for plan, _ in others.values():
        with pytest.raises(Refused):
            check_token(plan, STORAGE["tokens"][name])


def test_layers_and_boot_lines_are_known_as_ours():
    assert {stack_id_in(uuid, "ctdata") for uuid in STORAGE["uuids"]} == {STORAGE["stack"]}
    host = Host(files={Path(file): text for file, text in STORAGE["boot_files"].items()})
    assert recorded_stacks(host, "ctdata") == {STORAGE["stack"]}
