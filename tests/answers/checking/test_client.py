"""The client, against what F-PKI's map server replied, and against those replies spoiled."""

import gzip
import json
from base64 import b64decode, b64encode

import pytest

from answers.checking.client import MapClient
from answers.checking.errors import BadAnswer, Declined, NoAnswer
from answers.responder.keys import from_pem, new_key, pinned_form
from ctmap.certificate import names_in
from tests.answers.recorded.record import FILE
from tests.support import log_server as faults
from tests.support.log_server import NOT_FOUND, Reply, Server, edit_json, flip_json, json_reply

RECORDED = json.loads(gzip.decompress(FILE.read_bytes()))
KEY = pinned_form(from_pem(RECORDED["key"].encode()))


class RecordedServer(Server):
    def __init__(self, name="many"):
        super().__init__("map")
        self.replies, tables = (RECORDED["maps"][name][part] for part in ("replies", "tables"))
        rows = (*tables["certs"], *tables["policies"])
        self._payloads = {row[0]: b64encode(bytes.fromhex(row[2])).decode() for row in rows}

    def answer(self, path):
        if (ids := path.removeprefix("getpayloads?ids=")) != path:
            return json_reply([self._payloads[ids[at : at + 64]] for at in range(0, len(ids), 64)])
        status, _, body = self.replies.get(f"/{path}") or (404, None, NOT_FOUND.body.decode())
        return Reply(body.encode(), status)


@pytest.fixture(scope="module")
def pair():
    with RecordedServer() as server, MapClient(server.address, KEY, is_own=True) as client:
        yield server, client


@pytest.fixture
def server(pair):
    yield pair[0]
    pair[0].heal()


@pytest.fixture
def client(pair):
    return pair[1]


@pytest.mark.parametrize("name", RECORDED["maps"])
def test_each_proof_of_fpki_is_accepted(name):
    with RecordedServer(name) as server, MapClient(server.address, KEY, is_own=True) as client:
        targets = (target for target, reply in server.replies.items() if reply[0] == 200)
        names = [each.partition("=")[2] for each in targets if each.startswith("/getproof?")]
        answers = {n: client.look_up(n.encode()) for n in names if not set(n) & set("%&")}
    assert len(answers) > 70 and not answers["absent1.net"].documents
    found = [names_in(der) for der in answers["site0.com"].certificates.values()]
    assert any(b"site0.com" in each for each in found) == (name != "empty")


def _entry(number, **fields):
    return edit_json(lambda reply: reply[number]["DomainEntry"].update(fields))


def _drop_an_id(reply):
    entry = reply[-1]["DomainEntry"]
    entry["CertIDs"] = b64encode(b64decode(entry["CertIDs"])[32:]).decode()


def _call_them_policies(reply):
    entry = reply[-1]["DomainEntry"]
    entry["PolicyIDs"], entry["CertIDs"] = entry["CertIDs"], None


def _replay(map_name, name):
    return faults.body(
        RECORDED["maps"][map_name]["replies"][f"/getproof?domain={name}"][2].encode()
    )


def _parent_of_an_older_map(reply):
    reply[0] = json.loads(_replay("one domain", "site1.com")(Reply()).body)[0]


@pytest.mark.parametrize(
    ("request_", "fault", "error", "words"),
    [
        ("getproof", edit_json(_drop_an_id), BadAnswer, "wrong proof"),
        ("getproof", _entry(1, CertIDs=None), BadAnswer, "wrong proof"),
        ("getproof", _entry(1, DomainName="\x1b[2J"), BadAnswer, r"wrong proof for \\x1b"),
        ("getproof", flip_json(0, "PoI", "Proof", 0), BadAnswer, "wrong proof"),
        ("getproof", flip_json(1, "TreeHeadSig"), BadAnswer, "expected key"),
        ("getproof", edit_json(_call_them_policies), BadAnswer, "as a policy"),
        ("getproof", edit_json(_parent_of_an_older_map), BadAnswer, "two roots"),
        ("getproof", _replay("many", "absent1.net"), BadAnswer, "other names"),
        ("getproof", edit_json(lambda reply: reply.pop()), BadAnswer, "other names"),
        ("getproof", edit_json(lambda reply: reply.pop(0)), Declined, "leaves site1.com out"),
        ("getproof", faults.status(503), Declined, "gives 503: No."),
        ("getproof", faults.redirect("/map/other"), Declined, "gives 302"),
        ("getproof", faults.ending("endless"), NoAnswer, "larger than"),
        ("getproof", faults.bomb(100), NoAnswer, "larger than"),
        ("getproof", faults.ending("cut"), NoAnswer, "connection failed"),
        ("getpayloads", flip_json(0), BadAnswer, "another certificate"),
        ("getpayloads", edit_json(lambda reply: reply.__setitem__(0, None)), Declined, "lacks"),
        ("getpayloads", edit_json(lambda reply: reply.pop()), BadAnswer, "not a map server's"),
    ],
)
def test_spoiled_reply_is_noticed(server, client, request_, fault, error, words):
    server.fail(request_, fault)
    with pytest.raises(error, match=words):
        client.look_up(b"a.site1.com")
    assert len(client.look_up(b"a.site1.com").certificates) == 4


@pytest.mark.parametrize(
    "fault",
    [
        *map(faults.body, (b"", b"[]", b"{}", b"7", b'"a"', b"[null]", b"\xff", b"[" * 100_000)),
        faults.html,
        faults.halved,
        edit_json(lambda reply: reply[0].update(padding=[[]] * 200_000)),
        edit_json(lambda reply: reply[0]["PoI"].update(Proof=["AA=="] * 257)),
        edit_json(lambda reply: reply[0]["PoI"].update(Root="AAAA")),
        edit_json(lambda reply: reply.extend(reply)),
        *(_entry(0, CertIDs=value) for value in ("AAAA", "!", 7, ["AA=="])),
        *(_entry(0, DomainName=value) for value in (None, "\ud800")),
    ],
)
def test_malformed_reply_is_an_error_of_ours(server, client, fault):
    server.fail("getproof", fault)
    with pytest.raises(BadAnswer, match="not a map server's"):
        client.look_up(b"a.site1.com")


def test_another_key_is_noticed(server):
    with (
        MapClient(server.address, pinned_form(new_key()), is_own=True) as client,
        pytest.raises(BadAnswer, match="expected key"),
    ):
        client.prove(b"site1.com")


def test_reply_that_drips_is_given_up(server):
    server.fail("getproof", faults.ending("dripping"))
    with (
        MapClient(server.address, KEY, seconds=0.1, is_own=True) as client,
        pytest.raises(NoAnswer, match="took too long"),
    ):
        client.prove(b"site1.com")
