"""`ingest prune` counts on request, and does not empty a map at a time that nobody chose."""

import pytest

from stages.prune import NeedsConsent
from tests.support.commands import ingest
from tests.support.logs import Model, ca, cert, write_log

THEN = 1_500_000_000
OLD_ISSUER = ca("Old", expiry=THEN + 10)
ROWS = [
    (cert("expired.example", expiry=THEN + 5),),
    *((cert(f"expired{number}.example", expiry=THEN + 20),) for number in range(2)),
    (cert("below.example", expiry=4 * 10**9), OLD_ISSUER),
    (cert("lasting.example", expiry=4 * 10**9),),
]


@pytest.fixture
def old_map(map_, tmp_path):
    map_.run(write_log(tmp_path / "source", ROWS), as_of=THEN)
    return map_


def test_dry_run_counts_and_changes_nothing(old_map):
    counted = ingest(old_map, "prune", "--dry-run", "--json").json
    assert [counted[key] for key in ("expired", "kept", "deleted", "total")] == [4, 1, 3, 6]
    assert old_map.fingerprint() == Model().run(ROWS, as_of=THEN).fingerprint()
    assert old_map.sql("SELECT pruned_at FROM ingest_bundles") == [(None,)]


def test_bare_prune_of_most_of_the_map_needs_yes(old_map):
    with pytest.raises(NeedsConsent, match=r"67%.*--yes"):
        old_map.prune(as_of=None, yes=False)
    assert old_map.count("certs") == 6
    old_map.prune(as_of=None, yes=True)
    assert old_map.fingerprint() == Model().run(ROWS[3:]).fingerprint()


@pytest.mark.slow
def test_refusal_has_status_2_where_nobody_can_be_asked(old_map):
    del old_map.defaults["as_of"]
    assert "--yes" in old_map.cli("prune", status=2).stderr
    assert old_map.count("certs") == 6


def test_named_time_or_small_share_needs_no_yes(old_map, tmp_path):
    old_map.prune(as_of=THEN + 21, yes=False)
    assert old_map.count("certs") == 3
    old_map.run(write_log(tmp_path / "more", ROWS[:1], folder="other"), as_of=THEN)
    old_map.prune(as_of=None, yes=False)
    assert old_map.count("certs") == 3


@pytest.mark.parametrize("origin", ["flag", "variable", "file"])
def test_time_in_the_future_needs_yes_wherever_it_came_from(old_map, tmp_path, origin):
    del old_map.defaults["as_of"]
    if origin == "variable":
        old_map.defaults["as_of"] = "2099-01-01"
    elif origin == "file":
        (tmp_path / "ingest.toml").write_text("as_of = 2099-01-01")
    flag = ["--as-of", "2099-01-01"] * (origin == "flag")
    with pytest.raises(NeedsConsent, match=r"2099-01-01T00:00:00Z lies in the future.*--yes"):
        ingest(old_map, "prune", *flag)
    assert old_map.count("certs") == 6
    ingest(old_map, "prune", *flag, "--yes")
    assert old_map.count("certs") == 0
