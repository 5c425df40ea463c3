from datetime import UTC, datetime

import pytest

from ctmap.growth import MapSize
from ctmap.logs import Bundle, Log
from ctmap.sample import Sample
from planning.pending import Backlog
from planning.space import ROLES, Planner

GB = 10**9
AS_OF = datetime(2020, 1, 1, tzinfo=UTC)


def backlog(name, size):
    """Bundles of 1 GB, whose certificates expire evenly over 2025."""
    bundles = [Bundle(n, n, f"bundled/{n}-{n}.gz", GB, 0) for n in range(size)]
    leaves = [(1_735_689_600 + day * 86_400, 1300, 2 + day % 2) for day in range(365)]
    sample = Sample(1200 * len(leaves), leaves)
    return Backlog(Log(name, "", tuple(bundles)), None, bundles, [], set(bundles), sample)


@pytest.fixture
def planner(tmp_path, monkeypatch):
    monkeypatch.setattr(Planner, "free_space", lambda self: dict.fromkeys(self.places, 8000 * GB))
    return Planner(dict.fromkeys(ROLES, tmp_path), AS_OF, GB)


def test_log_that_fits_is_one_wave_and_a_large_one_several(planner):
    logs = [backlog("small", 59), backlog("large", 600)]
    assert [len(wave.bundles) for wave in planner.waves(logs)] == [59, 250, 250, 100]
    assert planner.shortfall(logs) is None


def test_operators_disk_does_not_fit_and_the_message_says_what_would(planner):
    logs = [backlog(*each) for each in (("a", 59), ("b", 72), ("c", 1500), ("d", 1800))]
    need = planner.total_need(logs)
    assert (need["copies"], round(need["database"] / GB, -3)) == (3431 * GB, 18_000)
    used = 0
    for wave in planner.waves(logs):
        assert used + wave.need.total() <= 7999 * GB
        used += wave.need["copies"] + wave.need["database"]
    assert used > 7980 * GB
    message = planner.shortfall(logs)
    for part in ("of 3,431 bundles", "(room for a, b)", "--delete-copies", "--as-of 2025-"):
        assert part in message


def test_later_wave_has_room_for_the_pages_that_it_splits(planner):
    # Measured: 100,000 rows made a 4.3 GB map of one wave grow by 2.2 GB.
    assert 2.2 * GB < MapSize(43 * GB // 10, 43 * GB // 10).growth(43 * GB // 100) < 2.5 * GB
    # Measured: 82 MB of bundles made 1.4 GB of files.
    assert 1.3 * GB < MapSize().growth(305 * 10**6) < 1.5 * GB
    first, second, third = (wave.need for wave in planner.waves([backlog("large", 750)]))
    assert first["database"] < third["database"] < second["database"]
    assert first["scratch"] < second["scratch"] < third["scratch"]
