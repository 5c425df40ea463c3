"""Work that grows with the map is done in transactions that do not."""

from db import descent, tree
from db.loader import load
from tests.support.faults import Fault
from tests.support.logs import sha


def commits(seen):
    return sum(place.startswith("COMMIT") for place, _ in seen.steps)


def test_tree_rows_go_in_steps_across_gaps_in_their_ids(map_, monkeypatch):
    monkeypatch.setattr(tree, "_DELETED_AT_ONCE", 3)
    ids = [b"%d" % (number**9) for number in range(1, 11)]
    with map_.connect() as db:
        load(db, "tree", {"key32": ids, "value": ids, "id": ids})
        with Fault().armed() as seen:
            tree.delete_rows_after(db, 512)
    assert (map_.sql("SELECT id FROM tree ORDER BY id"), commits(seen)) == ([(1,), (512,)], 3)


def test_domains_below_an_issuer_are_marked_in_steps(map_, monkeypatch):
    monkeypatch.setattr(descent, "CERTS_AT_ONCE", 4)
    certs = [b"\0" * 32, b"\xff" * 32, *(sha(b"%d" % number) for number in range(9))]
    domains = [bytes([0, number]) * 16 for number in range(11)]
    with map_.connect() as db:
        load(db, "domain_certs", {"domain_id": domains, "cert_id": certs})
        load(db, "ingest_affected", {"cert_id": certs[:-1]})
        with Fault().armed() as seen:
            descent.dirty_affected_domains(db, 0)
    assert sorted(map_.sql("SELECT domain_id FROM dirty")) == [(each,) for each in domains[:-1]]
    assert commits(seen) == 3
