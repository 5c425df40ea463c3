"""The responder's replies are those recorded from F-PKI's map server, byte for byte."""

import gzip
import json

import pytest

from tests.answers.recorded.record import COLUMNS, FILE, HEADERS
from tests.answers.responding import await_root, client_of, lasting_map, responder_of
from tests.support.accounts import account

RECORDED = json.loads(gzip.decompress(FILE.read_bytes()))


@pytest.fixture(scope="module", params=["innodb", "myisam"])
def served(request, mysql, tmp_path_factory):
    """With only F-PKI's tables, and a user who may only read."""
    folder = tmp_path_factory.mktemp("replies")
    (folder / "key.pem").write_text(RECORDED["key"])
    with (
        lasting_map(mysql, folder, request.param) as map_,
        account(map_, f"SELECT ON `{map_.target.database}`.*") as (_, url),
    ):
        for (table,) in map_.sql("SHOW TABLES LIKE 'ingest%%'"):
            map_.sql(f"DROP TABLE {table}")
        with (
            responder_of(map_, db=url, signing_key=folder / "key.pem") as responder,
            client_of(responder) as client,
        ):
            yield map_, client


def store(served, name):
    map_, client = served
    with map_.connect() as db:
        for table, rows in RECORDED["maps"][name]["tables"].items():
            db.write(f"DELETE FROM {table}")
            for row in rows:
                values = [
                    each if each is None or ":" in each else bytes.fromhex(each) for each in row
                ]
                db.write(f"INSERT INTO {table} ({COLUMNS[table]}) VALUES %s", values)
        db.commit()
    await_root(client, map_)
    return client


@pytest.mark.parametrize("name", RECORDED["maps"])
def test_each_reply_is_the_recorded_one(served, name):
    client = store(served, name)
    for target, (status, headers, body) in RECORDED["maps"][name]["replies"].items():
        reply = client.get(target)
        if target == "/":  # where F-PKI's server has nothing
            assert reply.body.startswith(b"<!doctype html>")
            continue
        assert (reply.status, reply.body.decode()) == (status, body), target
        assert [*map(reply.getheader, HEADERS)] == headers, target


def test_parent_comes_first_below_a_suffix_that_is_not_icanns(served):
    assert list(store(served, "many").prove("a.me.github.io")) == ["me.github.io", "a.me.github.io"]


def test_no_id_is_refused_without_sql(served):
    reply = store(served, "many").get("/getpayloads?ids=")
    assert reply.status == 400 and b"SELECT" not in reply.body


def test_only_a_complete_list_of_payloads_may_be_cached(served):
    client = store(served, "many")
    known = client.prove("site1.com")["site1.com"][0].hex()

    def caching(target):
        return client.get(target).getheader("cache-control")

    assert caching(f"/getpayloads?ids={known}") == "public, max-age=31536000, immutable"
    assert caching(f"/getpayloads?ids={known}{'0' * 64}") == "no-store"
    assert caching("/getproof?domain=site1.com") == "no-store"
