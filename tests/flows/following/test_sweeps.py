"""A kill at each step of a follower's small wave, with new rows and with expiries."""

import pytest

from tests.support.following import lasting, run_follower
from tests.support.sweeps import sweep


@pytest.mark.slow
def test_a_follower_goes_on_from_a_kill_anywhere_to_the_same_map(live, lab, one_run):
    log = lab.log("static", 20, entries=lasting(lambda index: 1 + index % 5 * 8))
    log.write_bundle(lab.source, 0, 9)
    run_follower(live, lambda _: iter(()))
    new = log.write_bundle(lab.source, 10, 19)
    rows, right = new.read_bytes(), one_run(10)

    def grow(follower):
        new.write_bytes(rows)
        follower.hours = 10
        yield

    def command():
        new.unlink()
        run_follower(live, grow)

    stages = ("parse", "expire", "load", "coalesce", "tree", "commit", "tidy", "delete expired")
    for fault in sweep(live, command, within=[f"*{stage}" for stage in stages]):
        run_follower(live, lambda _: iter(()), hours=10)
        assert live.fingerprint() == right, fault
        assert live.sql("SELECT SUM(certs) FROM ingest_census") == [(live.count("certs"),)], fault
