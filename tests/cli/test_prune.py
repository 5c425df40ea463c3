"""`ingest prune` counts on request, and does not empty a map at a time that nobody chose."""

import pytest

from stages.prune import WouldEmpty
from tests.support.logs import Model, ca, cert, write_log

THEN = 1_500_000_000
OLD_ISSUER = ca("Old", expiry=THEN + 10)
ROWS = [
    (cert("expired.example", expiry=THEN + 5),),
    (cert("below.example"), OLD_ISSUER),
    (cert("lasting.example", expiry=4 * 10**9),),
]


@pytest.fixture
def old_map(map_, tmp_path):
    map_.run(write_log(tmp_path / "source", ROWS), as_of=THEN)
    return map_


def test_dry_run_counts_and_changes_nothing(old_map):
    counted = old_map.cli("prune", "--dry-run", "--json").json
    assert [counted[key] for key in ("expired", "descendants", "deleted", "total")] == [2, 1, 3, 4]
    assert old_map.fingerprint() == Model().run(ROWS, as_of=THEN).fingerprint()
    assert old_map.sql("SELECT pruned_at FROM ingest_bundles") == [(None,)]


def test_bare_prune_of_most_of_the_map_needs_yes(old_map):
    with pytest.raises(WouldEmpty, match=r"75%.*--yes"):
        old_map.prune(as_of=None)
    assert old_map.count("certs") == 4
    old_map.prune(as_of=None, yes=True)
    assert old_map.fingerprint() == Model().run(ROWS[2:]).fingerprint()


def test_refusal_has_status_2_where_nobody_can_be_asked(old_map):
    del old_map.defaults["as_of"]
    assert "--yes" in old_map.cli("prune", status=2).stderr
    assert old_map.count("certs") == 4


def test_named_time_or_small_share_needs_no_yes(old_map, tmp_path):
    old_map.prune(as_of=THEN + 11)
    assert old_map.count("certs") == 1
    old_map.run(write_log(tmp_path / "more", ROWS[:1], folder="other"), as_of=THEN)
    old_map.prune(as_of=None)
    assert old_map.count("certs") == 1
