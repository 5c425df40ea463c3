import json
from datetime import UTC, datetime

import pytest

from common.errors import IngestError, Refused
from report.store import choose_run, load_runs, save_run
from tests.report.records import hostile_run, run, whole_run


def test_runs_come_back_as_they_were_oldest_first(tmp_path):
    older = run(id="z", started=datetime(2020, 1, 1, tzinfo=UTC))
    for record in (whole_run(status="running"), older, whole_run()):
        save_run(tmp_path / "runs", record)
    assert load_runs(tmp_path / "runs") == [older, whole_run()]
    assert len(list((tmp_path / "runs").iterdir())) == 2


@pytest.mark.parametrize("record", [hostile_run(), run(id="../outside")])
def test_any_id_is_stored_inside_the_folder(tmp_path, record):
    assert save_run(tmp_path / "runs", record).parent == tmp_path / "runs"
    assert load_runs(tmp_path / "runs") == [record]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"id": "cut', "damaged"),
        ("[]", "damaged"),
        (json.dumps(run().model_dump(mode="json") | {"seconds": float("nan")}), "damaged"),
        ('{"version": 99}', "Upgrade ct-ingest"),
    ],
    ids=["cut short", "no object", "NaN", "newer"],
)
def test_a_file_that_cannot_be_used_is_named_and_left_out(tmp_path, text, reason):
    save_run(tmp_path, run())
    (tmp_path / "bad.json").write_text(text)
    said = []
    assert load_runs(tmp_path, said.append) == [run()]
    (message,) = said
    assert "bad.json" in message and reason in message


def test_a_folder_that_cannot_be_used_names_the_setting(tmp_path):
    assert load_runs(tmp_path / "absent") == []
    (tmp_path / "file").touch()
    with pytest.raises(IngestError, match="--data-dir"):
        save_run(tmp_path / "file", run())
    with pytest.raises(Refused, match="--data-dir"):
        load_runs(tmp_path / "file")


RUNS = [run(id=name) for name in ("0301", "0301-a", "0302-b")]


@pytest.mark.parametrize(
    ("name", "index"), [("latest", 2), ("previous", 1), ("0301", 0), ("0302", 2)]
)
def test_a_run_is_chosen_by_a_word_or_the_start_of_its_id(name, index):
    assert choose_run(RUNS, name) is RUNS[index]


@pytest.mark.parametrize(
    ("records", "name", "message"),
    [
        (RUNS, "03", "fits 3 runs"),
        (RUNS, "0302-c", "Did you mean 0302-b"),
        (RUNS[:1], "previous", "no previous run"),
    ],
)
def test_a_name_that_fits_no_single_run_is_refused(records, name, message):
    with pytest.raises(Refused, match=message):
        choose_run(records, name)


def test_idle_runs_do_not_bury_the_latest():
    idle = run(id="idle", idle=True)
    runs = [RUNS[0], idle, RUNS[1], idle]
    assert [choose_run(runs, name) for name in ("previous", "latest")] == RUNS[:2]
    assert choose_run([idle], "latest") is idle
