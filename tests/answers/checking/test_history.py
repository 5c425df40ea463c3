"""A head is signed, fresh, the served root's, and follows from the one that was seen last time."""

from datetime import timedelta
from pathlib import Path

import pytest

from answers.responder.keys import new_key, pinned_form, private_pem
from common.errors import Refused
from ctmap.map_head import SignedHead
from tests.answers.checking.lying import claim, now
from tests.answers.checking.test_client import KEY, RecordedServer
from tests.support import log_server as faults
from tests.support.log_entries import name_at


@pytest.fixture
def grow(lab, map_server):
    """Makes heads, each with a root of its own. The first is made already."""
    log = lab.log("static", 60)

    def grow(count=1, **fields):
        for _ in range(count):
            map_server.switch([(log, claim(log, [(0, len(map_server.heads))]))], **fields)

    grow()
    return grow


def said(found):
    return " ".join(problem["text"] for problem in found["problems"])


def test_honest_history_is_followed_by_one_request(check, map_server, grow):
    assert check()["head"]["follows"] is None
    assert check()["head"]["follows"] == 1
    grow(40)
    found = check(name_at(40).upper() + ".")
    assert (found["head"]["number"], found["head"]["follows"], found["status"]) == (41, 1, "ok")
    assert found["names"][0]["domains"][-1]["certificates"][0]["names"] == [name_at(40)]
    assert len(map_server.asked("getheadpath")) == 1
    assert "follows from head 41" in check(as_json=False)


def test_old_root_under_the_present_head(check, map_server, grow):
    grow()
    map_server.shown_root = 1
    found = check(name_at(0), status=1)
    assert (found["kinds"], found["status"], found["names"]) == (["old_root"], "faulty", [])


def test_old_head_with_its_root(check, map_server, grow):
    grow()
    check()
    map_server.shown_head = map_server.shown_root = 1
    assert "gone back from head 2 to 1" in said(check(status=1))


def test_replayed_head(check, map_server, grow):
    map_server.clock_lag = timedelta(hours=1)
    assert "a replay" in said(check(status=1))


def test_earlier_head_passed_off_as_the_present_one(check, map_server, grow):
    grow()
    map_server.shown_root = 1
    map_server.fail("gethead$", lambda _: map_server.answer("gethead?number=1"), None)
    assert "serves another" in said(check(status=1))


def test_map_that_stands_still(check, grow):
    grow(time=now() - timedelta(days=4))
    assert check(status=1)["kinds"] == ["old_head"]
    check("--max-age", "5d")
    grow(time=now() + timedelta(days=4))
    assert "in the future" in said(check(status=1))


@pytest.mark.parametrize("later", [0, 9])
def test_rewritten_history_fails_until_it_is_accepted(check, map_server, grow, later):
    grow(2)
    check()
    map_server.rewrite(2, link_looked_up=False)
    grow(1 + later)
    for _ in range(2):
        found = check(status=1)
        assert found["kinds"] == ["changed_history"] and "rewritten" in said(found)
    seen = Path(said(found).rpartition(": ")[2].rstrip("."))
    kept = (
        SignedHead.parse(each.read_bytes()) for each in (seen, seen.with_suffix(".conflict.json"))
    )
    assert [each.head.number for each in kept] == [3, 3 + later]
    seen.unlink()
    check()


def test_path_to_the_old_head_cannot_hide_a_rewrite(check, map_server, grow):
    grow(2)
    check()
    honest = map_server.heads[2]
    map_server.rewrite(3, link_looked_up=False)
    grow(2)
    map_server.heads[2] = honest
    assert "wrong head" in said(check(status=1))


def test_declared_restore_is_told_as_one(check, map_server, grow):
    grow()
    check()
    map_server.rewrite(1)
    grow(since=now())
    assert "restored" in said(check(status=1))


def test_heads_cannot_be_withdrawn(check, map_server, grow):
    check()
    map_server.fail("gethead", faults.status(404), None)
    assert check(status=1)["kinds"] == ["changed_history"]


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (faults.flip_json("signature"), "bad_answer"),
        (faults.edit_json(lambda reply: reply.update(logs="")), "bad_answer"),
        (faults.html, "bad_answer"),
        (faults.body(b"[" * 100_000), "bad_answer"),
        (faults.bomb(40), "unchecked"),
        (faults.status(409), "unchecked"),
    ],
)
def test_spoiled_head(check, map_server, grow, fault, kind):
    map_server.fail("gethead", fault, None)
    assert check(status=1)["kinds"] == [kind]
    map_server.heal()
    assert check()["head"]["follows"] is None


def test_process_that_lags_and_a_short_outage_are_no_fault(check, map_server, grow, tmp_path):
    old_head, old_proof = map(map_server.answer, ("gethead", f"getproof?domain={name_at(0)}"))
    grow()
    check()
    rules = [
        map_server.fail("gethead", lambda _: old_head),
        map_server.fail("getproof", lambda _: old_proof),
        map_server.fail("getpayloads", faults.status(503)),
    ]
    check(name_at(0))
    assert all(rule.hits for rule in rules) and not [*tmp_path.rglob("*conflict*")]


def test_switches_between_a_proof_and_its_head_are_no_fault(check, map_server, grow):
    def switching(reply):
        grow(3)
        return reply

    map_server.fail("get(head$|proof)", switching, None)
    assert check(name_at(0))["names"] and map_server.asked("gethead.number")


def test_server_with_heads_owes_the_parent_that_fpki_leaves_out(check, map_server, grow):
    check("a.me.github.io")
    map_server.fail("getproof", faults.edit_json(lambda reply: reply.pop(0)), None)
    assert "leaves me.github.io out" in said(check("a.me.github.io", status=1))


def test_fpkis_server_gives_names_and_no_sample(check, lab, tmp_path):
    lab.log("static", 1)
    (tmp_path / "key").write_text(f"\ufeff {KEY}\r\n")
    with RecordedServer() as server:
        shown = check("a.site1.com", "absent1.net", target=server.address, as_json=False)
        found = check("site1.com", "--sample", 5, target=server.address, status=1)
    assert found["status"] == "incomplete" and "no claim to sample" in said(found)
    for words in (
        "a.site1.com is present",
        "Issuers: 2",
        "Policies: 1",
        "net is absent",
        "no heads",
    ):
        assert words in shown


def test_wrong_key_is_named(check, grow, tmp_path):
    (tmp_path / "key").write_text(pinned_form(new_key()))
    assert "expected key" in said(check(status=1))


def test_bad_input_is_refused_before_any_request(check, map_server, lab, tmp_path):
    def refused(words, *arguments, **options):
        with pytest.raises(Refused, match=words) as caught:
            check(*arguments, **options)
        assert "secret" not in str(caught.value)

    log = lab.log("static", 1)
    refused("public suffix", "com")
    refused("--max-age", "--max-age", "soon")
    refused("--evidence", "--sample", 1, "--evidence", tmp_path / "no" / "file")
    refused("no login", target=map_server.address.replace("//", "//me:secret@"))
    refused("begins with http", target="localhost:8443")
    refused("need a URL", "example.com", target="localhost:8443")
    for content, words in ((log.public_key, "not an RSA key"), (private_pem(new_key()), "PRIVATE")):
        (tmp_path / "key").write_bytes(content)
        refused(words)
    assert not map_server.requests
