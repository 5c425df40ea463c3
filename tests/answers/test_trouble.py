"""What cannot be proven gives 503, and the responder recovers by itself."""

import json
from contextlib import suppress

import pytest
from pymysql import OperationalError

from answers.responder.announcing import Announced, announcing
from answers.responder.keys import new_key, pinned_form
from db.responding import has_responder
from health.doctor import doctor
from tests.answers.responding import await_root, client_of, lasting_map, metric, responder_of
from tests.support.commands import ingest
from tests.support.logs import ca, cert, sha, write_log
from tests.support.prefect import eventually

NAMES = [f"n{number}.com" for number in range(30)]
LEAVES = {name: cert(name) for name in NAMES}


@pytest.fixture(scope="module")
def map_(mysql, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trouble")
    with lasting_map(mysql, folder) as map_:
        map_.run(write_log(folder / "source", [(each, ca("CA")) for each in LEAVES.values()]))
        yield map_


@pytest.fixture
def client(responder):
    with client_of(responder) as client:
        yield client


def status_of(client, name):
    return client.get(f"/getproof?domain={name}").status


# It comes first, and has a name for each case: a row that is cached hides the damage.
@pytest.mark.parametrize(
    ("table", "column", "damage", "name"),
    [
        ("tree", "value", "CONCAT(LEFT(value, 4), 'x', SUBSTR(value, 6))", NAMES[0]),
        ("domain_payloads", "cert_ids", "LEFT(cert_ids, 32)", NAMES[1]),
        ("domain_payloads", "cert_ids", "CONCAT(cert_ids, 'x')", NAMES[2]),
        ("domain_payloads", "cert_ids", "NULL", NAMES[3]),
    ],
)
def test_damaged_rows_give_503_until_they_are_mended(map_, client, table, column, damage, name):
    key = "key32" if table == "tree" else "domain_id"
    whole = map_.sql(f"SELECT {column}, {key} FROM {table}")
    map_.sql(f"UPDATE {table} SET {column} = {damage}")
    try:
        assert status_of(client, name) == 503
    finally:
        for row in whole:
            map_.sql(f"UPDATE {table} SET {column} = %s WHERE {key} = %s", *row)
    assert LEAVES[name].id in client.look_up(name)


def test_damaged_certificate_fails_only_its_own_requests(map_, client):
    leaf, change = LEAVES[NAMES[4]], "UPDATE certs SET payload = %s WHERE cert_id = %s"
    map_.sql(change, leaf.der + b"x", leaf.id)
    assert client.get(f"/getpayloads?ids={leaf.id.hex()}").status == 503
    client.look_up(NAMES[5])
    map_.sql(change, leaf.der, leaf.id)
    client.look_up(NAMES[4])


@pytest.mark.parametrize("root", [None, sha(b"of a foreign writer"), b"short"])
def test_lost_or_foreign_root_proves_nothing(map_, client, root):
    ((right,),) = map_.sql("SELECT key32 FROM root")
    map_.sql(*(("UPDATE root SET key32 = %s", root) if root else ("DELETE FROM root",)))
    try:
        assert client.get("/health").status == status_of(client, "absent.com") == 503
        (problem,) = ingest(map_, "status", "--json").json["responders"]
        assert problem["error"].startswith("gives 503")
    finally:
        map_.sql("REPLACE INTO root (key32) VALUES (%s)", right)
    await_root(client, map_)
    assert client.prove("absent.com") == {"absent.com": []}


def test_errors_of_mysql_are_not_shown(map_, client):
    map_.sql("RENAME TABLE certs TO hidden_certs, domain_payloads TO hidden_payloads")
    try:
        for target in (f"/getproof?domain={NAMES[6]}", f"/getpayloads?ids={'0' * 64}"):
            reply = client.get(target)
            assert (reply.status, reply.getheader("retry-after")) == (503, "1")
            assert reply.body == b"cannot answer now: the map's database does not answer\n"
    finally:
        map_.sql("RENAME TABLE hidden_certs TO certs, hidden_payloads TO domain_payloads")
    client.look_up(NAMES[6])


def test_lost_connections_fail_no_request_and_none_holds_a_transaction(map_, client):
    client.look_up(NAMES[7])
    others = "FROM information_schema.processlist WHERE db = DATABASE() AND id != CONNECTION_ID()"
    waiting = "SELECT 1 FROM information_schema.innodb_trx WHERE trx_query IS NULL"
    assert not map_.sql(f"{waiting} AND trx_mysql_thread_id IN (SELECT id {others})")
    with map_.connect() as db:
        for (number,) in db.rows(f"SELECT id {others}"):
            with suppress(OperationalError):  # it has just ended
                db.write(f"KILL {number}")
        client.look_up(NAMES[8])
        eventually(lambda: has_responder(db))


def test_worker_that_dies_is_replaced_and_the_counts_go_on(map_, responder, client):
    client.look_up(NAMES[9])
    proofs = metric(client, "replies_total", endpoint="proof", status="200")
    (worker,) = responder._workers.values()
    worker.kill()
    worker.wait()
    responder.keep_up()
    with client_of(responder) as new:
        new.look_up(NAMES[9])
        assert metric(new, "replies_total", endpoint="proof", status="200") == proofs + 1
        assert metric(new, "latency_seconds_count", endpoint="proof") >= proofs + 1
        assert metric(new, "root", root=new.roots[0].hex()) == 1
        assert json.loads(new.get("/health").body)["root"] == new.roots[0].hex()


def test_status_and_doctor_check_a_proof(map_, responder, client):
    await_root(client, map_)
    found = ingest(map_, "status", "--json").json
    (asked,) = found["responders"]
    assert (asked["url"], asked["root"], asked["error"]) == (responder.url, found["root"], None)
    checks = doctor(map_.settings(), map_.heard)["checks"]
    assert [each["state"] for each in checks if each["name"] == "responder"] == ["ok"]


def test_status_misses_a_killed_responder_and_notices_another_key(map_, responder, tmp_path):
    def problem():
        found = ingest(map_, "status", "--json", "--data-dir", tmp_path).json["problems"]
        return "".join(each["text"] for each in found if each["kind"] == "responder")

    with announcing(tmp_path, Announced(responder.url, pinned_form(new_key()))):
        assert "does not sign its root with the expected key" in problem()
    assert not problem()
    with pytest.raises(OSError), responder_of(map_, data_dir=tmp_path):
        raise OSError
    assert "does not answer" in problem()


def test_benchmark_races_a_running_server(map_, responder):
    map_.defaults["responder_workers"] = 1
    race = ("--against", responder.url, "--seconds", 0.1, "--connections", 4)
    found = ingest(map_, "bench", "respond", *race, "--json").json
    assert found["names"] == len(NAMES) and found["rate_ratio"] > 0
    assert [(each["connections"], each["failed"]) for each in found["results"]] == [
        (4, 0),
        (1, 0),
    ] * 2
