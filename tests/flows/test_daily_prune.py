"""A scheduled pick-up prunes once a day, but never a map that was built as of a chosen time."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from flows.request import make_request
from flows.run import run_logs
from tests.support.logs import Model, cert, write_log

TODAY = int(datetime.now(UTC).timestamp())
DAY = 86_400
LASTING = [(cert(f"n{number}.example", expiry=TODAY + 900 * DAY),) for number in range(3)]
BRIEF = [(cert(f"brief{days}.example", expiry=TODAY + days * DAY - 600),) for days in (1, 2)]


@pytest.fixture
def log(map_, tmp_path):
    del map_.defaults["as_of"]
    return write_log(tmp_path / "source", LASTING + BRIEF)


@pytest.fixture
def pick_up(map_, log, monkeypatch):
    def days_later(days, **settings):
        later = datetime.fromtimestamp(TODAY, UTC) + timedelta(days=days)
        monkeypatch.setattr("flows.prune._now", lambda: later)
        monkeypatch.setattr("stages.prune.datetime", type("Clock", (), {"now": lambda _: later}))
        request = replace(make_request(map_.settings(**settings), [log]), is_scheduled=True)
        record = map_.flow(run_logs, request, **settings)
        return "prune" in [stage.name for stage in record.stages]

    return days_later


def test_pick_up_prunes_once_on_each_later_day(map_, pick_up):
    assert [pick_up(days) for days in (0, 1, 1)] == [False, True, False]
    assert map_.fingerprint() == Model().run(LASTING + BRIEF[1:], as_of=TODAY).fingerprint()
    assert (pick_up(2), map_.count("certs")) == (True, len(LASTING))


def test_map_of_a_chosen_time_is_pruned_only_after_the_operator_has_asked(map_, log, pick_up):
    map_.run(log, as_of=TODAY - 60)
    assert (pick_up(1), map_.count("certs")) == (False, 5)
    map_.prune()
    assert (pick_up(2, as_of=TODAY), map_.count("certs")) == (False, 4)


def test_pick_up_does_not_empty_a_map(map_, pick_up):
    pick_up(0)
    assert (pick_up(1000), map_.count("certs")) == (False, 5)
    assert "`ingest prune --yes`" in map_.heard
