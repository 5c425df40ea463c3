"""A map that leaves an entry out is caught, with evidence. An honest one is never accused."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import pytest

from answers.checking.drawing import draw
from answers.checking.evidence import NoEvidence
from answers.responder.keys import new_key, pinned_form
from common.errors import Refused
from ctmap.ids import digest
from ctmap.map_head import CoveredLog
from ctmap.tree.batch import slots_of
from synthetic.static_log import STARTED, certificate_entry
from tests.answers.checking.lying import claim, now, text
from tests.support import log_server as faults
from tests.support.fetching import ENTRIES, both_kinds
from tests.support.live_logs import LiveLog, audit_path, write_log_list
from tests.support.log_entries import entry_for, name_at, unbound_entry, unknown_entry
from tests.support.naive_tree import naive_tree

ALL = ("--sample", 1000)
ODD = {
    0: entry_for([b"expired.example.com"], not_after=b"210101000000Z"),
    1: certificate_entry(STARTED, b"no certificate", ()),
    2: unbound_entry(),
    3: entry_for([b"a_b.example.com", b"co.uk", b"\x1b[2J"]),
    4: entry_for([b"*.wild.example.com"], "precertificate"),
    5: entry_for([b"WWW.Capital.Example.COM."]),
    6: entry_for([b"*.me.github.io", b"a b", b"plain.example.org"]),
}


def omitting(*indexes):
    return lambda index, der: None if index in indexes else der


def counts(found):
    return {key: n for key, n in found["sample"].items() if isinstance(n, int) and n}


@both_kinds
@pytest.mark.parametrize("link_looked_up", [True, False])
def test_honest_map_with_odd_entries_and_a_gap(check, lab, map_server, kind, link_looked_up):
    log = lab.log(
        kind, 16, special=ODD | ({7: unknown_entry()} if kind == "rfc6962" else {7: ODD[1]})
    )
    claims = [(log, claim(log, [(0, 9), (13, 15)]))]
    map_server.switch(claims, omitting(2), link_looked_up=link_looked_up)
    log.grow(5)
    found, unlinked = check(*ALL), 0 if link_looked_up else 2
    assert counts(found) == {
        "drawn": 13,
        "found": 8 - unlinked,
        "expired": 1,
        "rejected": 3,
        "unaskable": 1 + unlinked,
    }
    assert found["sample"]["logs"] == [{"log": log.url.rstrip("/"), "covered": 13, "size": 21}]
    assert not [*Path().glob("evidence*")]


def test_map_that_leaves_out_one_entry_in_a_hundred(check, lab, map_server):
    log = lab.log("static", 300)
    map_server.switch([(log, claim(log))], omitting(57, 157, 257))
    found = check(*ALL, status=1)
    assert (found["status"], found["kinds"]) == ("faulty", ["missing_entry"])
    missing = [(each["index"], each["name"]) for each in found["sample"]["missing_entries"]]
    assert missing == [(index, name_at(index)) for index in (57, 157, 257)]
    assert counts(found) == {"drawn": 300, "found": 297, "missing": 3}
    assert "evidence holds" in check(target=found["evidence"], as_json=False)


@both_kinds
@pytest.mark.parametrize(("index", "quotes"), [(5, True), (6, False), (9, True)])
def test_evidence_is_verified_with_no_request(check, lab, map_server, kind, index, quotes):
    """The indexes are those of a certificate and of both kinds of precertificate."""
    log = lab.log(kind, 11)
    map_server.switch([(log, claim(log, [(4, 10)], quotes))], omitting(index))
    log.grow(300)
    assert "1 MISSING" in check(*ALL, "--evidence", "e.json", status=1, as_json=False)
    log.requests.clear(), map_server.requests.clear()
    entry = check(target="e.json", listed=not quotes)["entry"]
    assert (entry["index"], entry["name"], entry["proved"]) == (index, name_at(index), quotes)
    assert not log.requests and not map_server.requests


def test_false_key_in_the_head_does_not_spoil_the_evidence(check, lab, map_server):
    log = lab.log("static", 2)
    map_server.switch([(log, replace(claim(log, quotes=False), key=b"none"))], omitting(1))
    assert check(target=check(*ALL, status=1)["evidence"])["entry"]["index"] == 1


def test_each_name_of_an_entry_is_asked_for(check, lab, map_server, monkeypatch):
    log = lab.log("static", 1, special={0: entry_for([b"a.org", b"*.b.org", b"c.org"])})
    monkeypatch.setattr("tests.answers.checking.lying.linked_names", lambda names, _: names)
    map_server.switch([(log, claim(log))])
    assert check(*ALL, status=1)["sample"]["missing_entries"][0]["name"] == "b.org"


def test_precertificate_with_another_signature_is_the_same_entry(check, lab, map_server):
    log = lab.log("rfc6962", 5)
    stored = lambda index, der: faults.flipped(der, -1) if index in (1, 2, 4) else der  # noqa: E731
    map_server.switch([(log, claim(log))], stored)
    assert [each["index"] for each in check(*ALL, status=1)["sample"]["missing_entries"]] == [2]


@pytest.mark.parametrize("change", ["exempts", "withdrew"])
def test_claim_that_ends_in_mid_check_neither_accuses_nor_passes(check, lab, map_server, change):
    log = lab.log("static", 6)
    map_server.switch([(log, claim(log))])

    def switching(reply):
        if change == "exempts":
            map_server.switch([(log, claim(log))], as_of=datetime(2037, 1, 1, tzinfo=UTC))
        else:
            map_server.switch([(log, claim(log, [(0, 1)]))])
        return reply

    map_server.fail("getpayloads", switching, after=1)
    found = check(*ALL, status=1)
    assert counts(found) == {"drawn": 6, "found": 2, "unchecked": 4}
    assert (found["status"], found["kinds"]) == ("incomplete", ["unchecked"])
    assert change in found["problems"][0]["text"]


def test_empty_map_as_of_a_future_time_does_not_pass(check, lab, map_server):
    ends = [(now() + timedelta(hours=n)).strftime("%y%m%d%H%M%SZ").encode() for n in (13, 15)]
    special = {n: entry_for([b"soon.org"], not_after=end) for n, end in enumerate(ends)}
    log = lab.log("static", 4, special=special)
    map_server.switch([(log, claim(log))], as_of=datetime(2099, 1, 1, tzinfo=UTC))
    found = check(*ALL, status=1)
    assert counts(found) == {"drawn": 4, "expired": 1, "unchecked": 3}
    assert found["status"] == "incomplete" and "exempts" in found["problems"][0]["text"]


def test_stalled_map_gets_a_warning(check, lab, map_server):
    log, undrawn = lab.log("static", 3), lab.log("rfc6962", 2, name="other")
    map_server.switch([(log, claim(log))])
    assert check(*ALL)["warnings"] == []  # the log's head is old, but it has nothing newer
    log.grow(4)
    (warning,) = check(*ALL)["warnings"]
    assert "stalled: it is 4 behind" in warning and "2023-11-14" in warning
    assert "stalled" in check(*ALL, as_json=False)
    assert check(*ALL, "--max-age", "36500d")["warnings"] == []
    nothing = replace(claim(undrawn), covered=(), proved=())
    map_server.switch([(log, claim(log)), (undrawn, nothing)])
    (warning,) = check(*ALL)["warnings"]
    assert "2 behind" in warning


@both_kinds
def test_log_that_forks_or_fails_does_not_frame_the_map(check, lab, map_server, kind):
    log = lab.log(kind, 6)
    map_server.switch([(log, claim(log))])
    log.fail(ENTRIES[kind], faults.status(500), None)
    assert check(*ALL, status=1)["status"] == "incomplete"
    log.heal()
    log.fork(0)
    found = check(*ALL, status=1)
    assert (found["status"], counts(found)) == ("incomplete", {"drawn": 6, "unchecked": 6})


def test_name_that_is_declined_does_not_pass(check, lab, map_server):
    log = lab.log("static", 4)
    map_server.switch([(log, claim(log))], omitting(2))
    map_server.fail(name_at(2), faults.status(400), None)
    found = check(*ALL, status=1)
    assert (found["status"], counts(found)) == (
        "incomplete",
        {"drawn": 4, "found": 3, "unchecked": 1},
    )


def test_only_listed_logs_are_asked(check, lab, map_server):
    listed, unlisted = lab.log("static", 3), lab.log("rfc6962", 3, name="other")
    write_log_list(lab.list, listed)
    map_server.switch([(listed, claim(listed)), (unlisted, claim(unlisted))])
    assert "not in the log list" in check(*ALL, as_json=False)
    map_server.switch([(unlisted, claim(unlisted))])
    assert check(*ALL, status=1)["status"] == "incomplete"
    assert not unlisted.requests


def test_claim_past_the_logs_end(check, lab, map_server):
    log = lab.log("static", 3)
    said = replace(claim(log), covered=((0, 2**62),))
    map_server.switch()
    head, _ = map_server.heads.pop()
    map_server.heads.append((replace(head, logs_hash=digest(said.text)), (said,)))
    assert "does not show yet" in check(*ALL, status=1)["problems"][0]["text"]


def test_draws_are_distinct_and_spread_over_all_that_is_covered():
    logs = [CoveredLog("a", covered=((5, 1004),)), CoveredLog("b", covered=((0, 0), (9, 3007)))]
    drawn = draw(logs, 2000)
    assert len({*drawn["a"]}) + len({*drawn["b"]}) == 2000 and 400 < len(drawn["a"]) < 600
    assert {*drawn["a"]} <= {*range(5, 1005)} and {*drawn["b"]} <= {0, *range(9, 3008)}


class TestForgedEvidence:
    """Head 1 is honest. Head 2 lacks the precertificate 1, and head 3 does not claim it."""

    @pytest.fixture
    def forge(self, check, lab, map_server):
        twin = entry_for([name_at(1).encode()])
        self.log = log = lab.log("rfc6962", 4, special={3: twin})
        map_server.switch([(log, claim(log))])
        map_server.switch([(log, claim(log))], omitting(1))
        document = json.loads(Path(check(*ALL, status=1)["evidence"]).read_text())

        def forge(words, **fields):
            Path("forged.json").write_text(json.dumps(document | fields))
            with pytest.raises((NoEvidence, Refused), match=words):
                check(target="forged.json")

        return forge

    def test_against_other_heads(self, forge, map_server):
        log, name = self.log, name_at(1).encode()

        def under(number):
            head = json.loads(map_server.answer(f"gethead?number={number}").body)
            return {"map_head": head, "proof": map_server.element(name, number)}

        map_server.switch([(log, claim(log, [(2, 3)]))])
        map_server.switch([(log, claim(log))], as_of=datetime(2037, 1, 1, tzinfo=UTC))
        both = [text(log.entry(index).certificate) for index in (1, 3)]
        forge("the map has the entry", **under(1), payloads=both)
        forge("all of the name's certificates", **under(1))
        forge("not under the head's root", map_head=under(1)["map_head"])
        forge("does not claim", **under(3))
        forge("has expired", **under(4))
        forge("not for that name", proof=map_server.element(b"other.org", 2))

    def test_with_other_parts(self, forge, map_server, tmp_path):
        forge("does not cover", index=2)
        forge("does not cover", audit_path=[])
        forge("does not claim", log="another")
        forge("lead to its root", proof=map_server.element(b"x.org") | {"DomainEntry": _NO_IDS})
        for field in ("index", "log_head", "leaf_input", "audit_path", "proof", "payloads"):
            forge("does not hold", **{field: {"!": []}})
        forge("later ct-ingest", version=2)
        forge("no file of evidence", format=None)
        (tmp_path / "key").write_text(pinned_form(new_key()))
        forge("expected key")

    @pytest.mark.parametrize(("quotes", "words"), [(True, "map quotes"), (False, "has not signed")])
    def test_with_a_log_of_ones_own(self, forge, map_server, quotes, words):
        map_server.switch([(self.log, claim(self.log, quotes=quotes))])
        with LiveLog("rfc6962", 4, special={0: entry_for([b"never.org"])}) as own:
            forge(
                words,
                map_head=json.loads(map_server.answer("gethead").body),
                index=0,
                log_head=json.loads(own.answer("ct/v1/get-sth").body),
                leaf_input=text(b"\0\0" + own.timestamped(0, own.entry(0))),
                audit_path=[*map(text, audit_path(own.tree, 0, 0, 4))],
                proof=map_server.element(b"never.org"),
            )


_NO_IDS = {"DomainName": name_at(1), "CertIDs": None, "PolicyIDs": None}


def test_proof_of_presence_turned_round_is_no_evidence(check, lab, map_server):
    """All keys begin with the bit 1, so the root is the hash of 00 and a node. That ends in 00."""
    names = (name for n in count() if digest(name := b"n%d.org" % n)[0] >> 7)
    first = next(names)
    for second in names:
        entry = entry_for([first, second])
        value = digest(digest(entry.certificate))
        root, rows = naive_tree({digest(first): value, digest(second): value})
        if (node := slots_of(root, rows[root])[2][:32])[-1] == 0:
            break
    log = lab.log("rfc6962", 1, special={0: entry})
    map_server.switch([(log, claim(log))], omitting(0))
    document = json.loads(Path(check(*ALL, status=1)["evidence"]).read_text())
    map_server.switch([(log, claim(log))])
    turned = map_server.element(first)
    turned["DomainEntry"]["CertIDs"] = None
    turned["PoI"] |= {"Proof": [text(b"\0" + node[:-1])], "ProofKey": None, "ProofValue": None}
    head = json.loads(map_server.answer("gethead").body)
    Path("forged.json").write_text(json.dumps(document | {"map_head": head, "proof": turned}))
    with pytest.raises(NoEvidence, match="from one of presence"):
        check(target="forged.json")
