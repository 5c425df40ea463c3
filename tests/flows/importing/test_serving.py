"""Clients ask all through an imported wave, and after a kill at each step of its switch."""

import pytest

from db import aside
from tests.flows.test_switch import ALL, clients, log, unit  # noqa: F401
from tests.support.faults import FaultIn, killed

pytestmark = pytest.mark.slow

# ruff: noqa: F811


def test_import_stops_the_unit_for_one_rename_and_the_root(map_, log, unit, clients):
    with clients.asking():
        record = map_.run(log, load="import")
    assert (record.load, map_.fingerprint()) == ("import", ALL)
    assert [root.hex() for root in clients.roots[1:]] == [record.root]
    changes = [sql for sql in clients.writes_while_down if not sql.startswith(("FLUSH", "COMMIT"))]
    assert changes == [
        "RENAME TABLE domain_payloads",
        "DELETE FROM root",
        "INSERT INTO root",
        "INSERT INTO ingest_state",
    ]


@pytest.mark.parametrize(
    ("place", "after"),
    [
        ("LOCK TABLES domain_payloads", False),
        ("RENAME TABLE domain_payloads", False),
        ("RENAME TABLE domain_payloads", True),
        ("tidy: DROP TABLE", False),
    ],
)
def test_kill_in_the_switch_of_an_import(map_, log, unit, clients, place, after):
    killed(FaultIn(place, after=after), lambda: map_.run(log, load="import"))
    clients.ask()
    clients.assert_own_proofs()
    with clients.asking():
        map_.run(log, load="import")
    assert (map_.fingerprint(), unit.calls) == (ALL, ["stop", "start"])
    with map_.connect() as db:
        assert aside.present(db) == set()
