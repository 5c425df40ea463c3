"""A prune has only those bundles read again that lost something, and can be counted first."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from ctmap.logs import read_log
from db import ledger
from db.pruning import count_prune, expired_share
from flows.request import make_request
from flows.run import run_logs
from planning.pending import backlog_of
from tests.db.test_procedures import map_, prune_expired  # noqa: F401
from tests.support.logs import (
    FUTURE,
    NOW,
    SOON,
    Model,
    ca,
    cert,
    tangled_bundles,
    write_bundle,
    write_log,
)

# ruff: noqa: F811
ISSUER, OLD_ISSUER = ca("Issuer"), ca("Old", expiry=SOON)
LASTING, BRIEF = (cert("lasting.example"), ISSUER), (cert("brief.example", expiry=SOON), ISSUER)


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


@pytest.fixture(params=["procedure", "command"])
def prune(request, map_):
    def as_the_map_server(cut):
        prune_expired(map_, cut)
        map_.smt()

    return as_the_map_server if request.param == "procedure" else lambda cut: map_.prune(as_of=cut)


def test_prune_that_deletes_nothing_stamps_nothing(map_, tmp_path, prune):
    log = write_log(tmp_path / "source", [LASTING], [BRIEF])
    map_.run(log)
    prune(SOON)
    assert map_.sql("SELECT pruned_at FROM ingest_bundles") == [(None,), (None,)]
    assert map_.run(log).rows == 0


def test_only_the_bundle_that_lost_a_certificate_is_read_again(map_, tmp_path, prune):
    log = write_log(tmp_path / "source", [LASTING, LASTING], [BRIEF])
    map_.run(log)
    prune(SOON + 9 * 3600)  # local time, east of UTC
    assert map_.run(log, as_of=SOON + 1).rows == 0
    assert map_.run(log, as_of=SOON).rows == 1
    assert map_.fingerprint() == Model().run([LASTING, BRIEF]).fingerprint()


def test_live_certificates_stay_below_an_expired_root_and_keep_it(map_, tmp_path, prune):
    bundles = [(cert("first.example"), ISSUER, OLD_ISSUER)], [LASTING]
    log = write_log(tmp_path / "source", *bundles)
    map_.run(log)
    prune(SOON + 100)
    assert map_.fingerprint() == Model().run(*bundles).fingerprint()
    assert map_.run(log).rows == 0


def test_expired_issuer_that_was_logged_loses_only_its_links(map_, tmp_path, prune):
    logged = ca("ca.example", expiry=SOON)
    bundles = [(cert("first.example"), logged)], [(logged,)]
    log = write_log(tmp_path / "source", *bundles)
    map_.run(log)
    prune(SOON + 100)
    assert map_.fingerprint() == Model().run(*bundles, as_of=SOON + 100).fingerprint()
    assert not map_.verify(folders=[log]).problems
    map_.run(log)
    assert map_.fingerprint() == Model().run(*bundles).fingerprint()


@pytest.mark.slow
def test_real_certificates_that_are_live_keep_their_links(map_, new_map, shared):
    names = "static-ct-tile", "rfc6962-2026", "staging-no-chains", "axeman-rows"
    logs = [shared / "real" / name for name in names]
    map_.run(*logs, as_of="2010-01-01")
    for cut in ("2024-10-15", "2025-07-05", "2026-06-01"):
        map_.prune(as_of=cut)
        (fresh := new_map()).run(*logs, as_of=cut)
        assert map_.fingerprint()[1:3] == fresh.fingerprint()[1:3], cut


def test_local_time_east_of_utc_takes_no_live_certificate(map_, tmp_path):
    map_.run(write_log(tmp_path / "source", [BRIEF]))
    prune_expired(map_, SOON + 9 * 3600, now=SOON - 60)
    assert map_.count("certs") == 2


def test_scheduled_run_says_what_it_leaves_to_the_prune(map_, tmp_path):
    log = write_log(tmp_path / "source", [LASTING], [BRIEF])
    map_.run(log)
    map_.prune(as_of=SOON + 1)
    new = (cert("new.example"), ISSUER)
    write_bundle(log, 2, [new])
    request = replace(
        make_request(map_.settings(), [log], (), False, None, False), is_scheduled=True
    )
    assert map_.flow(run_logs, request).rows == 1
    assert "a prune took certificates of 1 bundle" in map_.heard
    assert map_.fingerprint() == Model().run([LASTING, new]).fingerprint()
    assert map_.run(log).rows == 1


def test_prune_in_many_key_ranges_gives_the_same_map(map_, tmp_path, monkeypatch):
    bundles = tangled_bundles(22)
    map_.run(write_log(tmp_path / "source", *bundles))
    monkeypatch.setattr("stages.descendants.estimated_rows", lambda *_: 32 * 50_000)
    map_.prune(as_of=SOON + 1)
    assert map_.fingerprint() == Model().run(*bundles).prune(SOON + 1).fingerprint()


def test_backlog_tells_what_only_a_prune_made_pending(map_, tmp_path):
    log = write_log(tmp_path / "source", [LASTING], [BRIEF], [LASTING])
    map_.run(log, limit_bundles=2)
    prune_expired(map_, SOON + 1)

    def backlog():
        entries = ledger.entries(db, log.name)
        return backlog_of(read_log(log), None, entries, at(NOW), 0, map_.heard)

    with map_.connect() as db:
        found = backlog()
        assert [[each.first for each in b] for b in (found.pending, found.pruned)] == [[1, 2], [1]]
        assert "1 bundle" in found.leave_pruned()
        assert [each.first for each in found.pending] == [2]
        ledger.distrust_all(db)
        assert (len(backlog().pending), backlog().leave_pruned()) == (3, None)


@pytest.mark.parametrize("engine", ["innodb", "myisam"])
def test_count_is_what_the_rules_would_delete(new_map, tmp_path, engine):
    map_, bundles = new_map(engine), tangled_bundles(21)
    map_.run(write_log(tmp_path / "source", *bundles))
    stored = Model().run(*bundles).parents
    with map_.connect() as db:
        db.write("START TRANSACTION READ ONLY")
        for cut in (NOW, FUTURE + 1, SOON + 1):
            count, left = count_prune(db, at(cut)), Model().run(*bundles).prune(cut).parents
            assert (count.total, count.deleted) == (len(stored), len(stored) - len(left))
            assert count.expired == sum(each.expiry < cut for each in stored)
            assert expired_share(db, at(cut)) == pytest.approx(
                count.expired / count.total, abs=1e-4
            )
    assert count.kept > 0
