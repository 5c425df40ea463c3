"""The release's copies, run records, disk figures, storage tokens and marks."""

import json
import shutil
from pathlib import Path

import pytest

from common.errors import Refused
from report import views
from report.store import load_runs
from storage.copying import check_copies, missing_copies
from storage.iobench import IoResult
from storage.prepare.host import Host
from storage.prepare.marks import stack_id_in
from storage.prepare.persistence import recorded_stacks
from storage.prepare.tokens import check_token
from storage.source import list_logs
from tests.released import RECORDED
from tests.released.tokens import plans

STORAGE = json.loads((RECORDED / "storage.json").read_text())


def holds(found, stored):
    """Whether `found` is `stored`, perhaps with more keys and a later version."""
    if isinstance(stored, dict):
        return all(holds(found[key], stored[key]) for key in stored.keys() - {"version"})
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == stored


def test_copies_count_and_their_checksums_still_find_damage(saved, tmp_path):
    folder = shutil.copytree(saved / "copied", tmp_path / "copied")
    store, [log] = folder / "store", list_logs(str(folder / "source"))
    assert len(log.bundles) == 3
    assert not missing_copies(log, log.bundles, store) and not list(check_copies(store))
    copy = store / log.folder / log.bundles[1].name
    copy.write_bytes(copy.read_bytes()[::-1])
    shutil.copystat(Path(log.location, log.bundles[1].name), copy)
    assert [each.name for each in check_copies(store)] == [log.bundles[1].name]


def test_run_records_open_whole_and_can_be_shown(saved):
    statuses = set()
    for folder in saved.glob("*/data/runs"):
        records = {record.id: record for record in load_runs(folder, pytest.fail)}
        for file in folder.iterdir():
            stored = json.loads(file.read_text())
            record = records[stored["id"]]
            assert holds(record.model_dump(mode="json"), stored), file
            view = views.run_view(record)
            assert record.id in view.html() and view.markdown()
            statuses.add(record.status)
    assert statuses == {"done", "incomplete", "interrupted", "running"}


def test_disk_figures_open_whole(saved):
    [file] = (saved / "copied" / "data" / "io").iterdir()
    result = IoResult.model_validate_json(file.read_text())
    assert holds(result.model_dump(mode="json"), json.loads(file.read_text()))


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
