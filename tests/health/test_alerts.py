import logging
import time

import pytest

from common.errors import IngestError, Refused
from flows.settings import load_settings
from health.alerts import QUIET_FOR, REMIND_AFTER, tell
from tests.support.receiver import TOKEN, receiving

START, FAILED = time.time(), {"run_failed": "The disk is full."}


@pytest.fixture
def settings(receiver, tmp_path):
    return load_settings({"notify": receiver.url, "data_dir": tmp_path})


def titles(receiver):
    return [message["title"].rpartition(": ")[2] for message in receiver.messages]


def test_a_lasting_problem_is_told_daily_and_a_new_one_at_once(settings, receiver):
    for seconds in (0, 300, REMIND_AFTER - 1, REMIND_AFTER + 1, REMIND_AFTER + 300):
        tell(settings, FAILED, START + seconds)
    assert titles(receiver) == ["run failed"] * 2
    tell(settings, FAILED | {"stale": "Old."}, START + REMIND_AFTER + 600)
    assert receiver.messages[-1]["message"] == "The disk is full.\n\nOld."


def test_a_problem_that_comes_and_goes_is_told_once_and_so_is_its_end(settings, receiver):
    tell(settings, {}, START)
    for number in range(1, 20):
        tell(settings, FAILED if number % 2 else {}, START + 300 * number)
    assert titles(receiver) == ["run failed"]
    later = START + 6000 + QUIET_FOR
    for number, problems in enumerate([{}, {}, FAILED]):
        tell(settings, problems, later + number)
    assert titles(receiver) == ["run failed", "all is well", "run failed"]


def test_what_was_not_delivered_is_sent_next_time(settings, receiver, caplog):
    caplog.set_level(logging.INFO)
    receiver.status = 500
    with pytest.raises(IngestError, match="reached 0") as failure:
        tell(settings, FAILED)
    assert TOKEN not in str(failure.value) + caplog.text
    receiver.status = 200
    tell(settings, FAILED)
    assert titles(receiver) == ["run failed"]


def test_one_broken_receiver_does_not_flood_the_other(receiver, tmp_path, monkeypatch):
    with receiving(monkeypatch) as broken:
        broken.status = 404
        settings = load_settings({"notify": f"{broken.url} {receiver.url}", "data_dir": tmp_path})
        tell(settings, FAILED)
        tell(settings, FAILED)
    assert titles(receiver) == ["run failed"]


@pytest.mark.parametrize("state", ["unmounted", "damaged"])
def test_no_flood_without_a_usable_memory(receiver, tmp_path, monkeypatch, state):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "data"
    if state == "damaged":
        folder.mkdir()
        (folder / "alerts.json").write_bytes(b"\xff{" * 500)
    for _ in range(2):
        tell(load_settings({"notify": receiver.url, "data_dir": folder}), FAILED)
    assert (titles(receiver), folder.exists()) == (["run failed"], state == "damaged")


def test_hostile_text_stays_text(receiver, tmp_path):
    settings = load_settings({"notify": f"{receiver.url}?format=html", "data_dir": tmp_path})
    tell(settings, {"run_failed": "<b>\x1b[2J\udcff"})
    assert receiver.messages[0]["message"] == "&lt;b&gt;\\x1b[2J\\udcff"


def test_a_wrong_url_is_refused_and_not_shown(tmp_path):
    with pytest.raises(Refused, match="needs Apprise URLs") as refusal:
        tell(load_settings({"notify": f"nonsense://{TOKEN}", "data_dir": tmp_path}), FAILED)
    assert TOKEN not in str(refusal.value)
