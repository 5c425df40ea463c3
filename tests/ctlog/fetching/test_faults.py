"""What real logs do wrong, and what hostile ones could."""

import gzip
import threading
from dataclasses import replace
from functools import partial

import httpx
import pytest

from common.errors import Refused
from ctlog.errors import LogError, Throttled
from ctlog.hosts import Host, seconds_to_wait
from ctlog.store import proof_status
from ctlog.web import Patience, Web
from tests.support import log_server as faults
from tests.support.fetching import ENTRIES, HEAD, both_kinds
from tests.support.live_logs import write_log_list
from tests.support.log_entries import entry_for

PASSING = {
    "429": faults.status(429),
    "429 now": faults.busy_until_now,
    "400": faults.status(400),
    "403": faults.status(403),
    "404": faults.status(404),
    "500": faults.status(500),
    "503": faults.status(503, retry_after=0),
    "html": faults.html,
    "reset": faults.ending("reset"),
    "cut": faults.ending("cut"),
    "halved": faults.halved,
    "empty": faults.body(b""),
    "null": faults.body(b"null"),
    "nested": faults.body(b"[" * 100_000),
    "types": faults.body(
        b'{"entries": [1], "tree_size": "1", "consistency": 1, "leaf_index": 0.5}'
    ),
    "brotli": lambda reply: replace(reply, gzip=False, headers={"Content-Encoding": "br"}),
    "no gzip": lambda reply: faults.Reply(b"\x1f\x8bno", headers={"Content-Encoding": "gzip"}),
}


@both_kinds
@pytest.mark.parametrize("fault", PASSING)
def test_a_bad_reply_to_any_request_costs_a_retry(lab, kind, fault):
    log, seen = lab.log(kind, 270, page=100), set()
    lab.fetch(log, first=250)
    log.grow(10)
    answer = log.answer

    def bad_at_first(path):
        # A page is asked for by its start, since its end changes when it is halved.
        if (name := path.partition("&end")[0]) in seen or path.startswith("issuer"):
            return answer(path)
        seen.add(name)
        return PASSING[fault](answer(path))

    log.answer = bad_at_first
    log.fail("issuer", PASSING[fault])
    lab.fetch(log, first=240)
    assert len(seen) >= 4
    assert lab.holds(log, range(240, 280))


@both_kinds
@pytest.mark.parametrize("fault", ["429", "403", "500", "html", "reset", "cut"])
def test_a_lasting_fault_ends_in_an_error_and_keeps_what_came_before(lab, kind, fault):
    log = lab.log(kind, 1030, page=1024)
    rule = log.fail("start=1024|data/004", PASSING[fault], times=None)
    assert "entry 1,024" in (error := lab.failure(log)) or "data/004" in error
    assert 1 < rule.hits < 30
    assert lab.holds(log, range(1024))


def test_short_and_empty_pages_lose_no_entry(lab):
    log = lab.log("rfc6962", 300)
    rules = [log.fail("get-entries", faults.short_page(n), 2, after=3 * n) for n in (0, 1, 2)]
    lab.fetch(log)
    assert [rule.hits for rule in rules] == [2, 2, 2]
    assert lab.holds(log)


def test_entries_past_the_request_are_left_out(lab):
    log = lab.log("rfc6962", 50)
    answer = log.answer
    log.answer = lambda path: answer(path.replace("end=19", "end=49"))
    lab.fetch(log, last=19)
    assert lab.holds(log, range(20))


def test_requests_follow_the_logs_pages_and_stay_within_the_head(lab):
    log = lab.log("rfc6962", 5000, page=100)
    log.show(4950)
    lab.fetch(log, fetch_connections=1)
    asked = [[int(n.partition("=")[2]) for n in path.split("&")] for path in log.asked("entries")]
    assert max(end for _, end in asked) == 4949
    assert [start for start, _ in asked if start % 100 and start > 2048] == []


@pytest.mark.parametrize("refusal", ["400", "403", "404", "500", "html", "reset", "cut", "halved"])
def test_a_page_that_keeps_failing_is_halved(lab, refusal):
    log = lab.log("rfc6962", 300, page=1000)
    too_large = lambda reply: reply.body.count(b"leaf_input") > 40  # noqa: E731
    log.fail("entries", lambda r: PASSING[refusal](r) if too_large(r) else r, times=None)
    lab.fetch(log)
    assert lab.holds(log)
    assert len(log.asked("entries")) < 20


def test_a_page_that_is_always_throttled_is_halved(lab):
    log = lab.log("rfc6962", 100, page=1000)
    too_large = lambda reply: reply.body.count(b"leaf_input") > 40  # noqa: E731
    log.fail("entries", lambda r: PASSING["429"](r) if too_large(r) else r, times=None)
    lab.fetch(log)
    assert lab.holds(log)


def test_pages_grow_back_after_an_outage(lab):
    log = lab.log("rfc6962", 1000, page=1000)
    log.fail("entries", faults.status(502), times=13)
    lab.fetch(log)
    assert lab.holds(log)
    assert log.asked("start=0&end=0$")
    assert len(log.asked("entries")) < 100


@both_kinds
@pytest.mark.parametrize("codings", ["GZIP", "identity, gzip", "gzip,", "gzip, x-gzip", ""])
def test_content_encoding_is_a_list(lab, kind, codings):
    def encoded(reply):
        body = reply.body
        for _ in range(codings.lower().count("gzip")):
            body = gzip.compress(body)
        return faults.Reply(body, reply.status, {"Content-Encoding": codings})

    log = lab.log(kind, 5)
    log.fail("", encoded, times=None)
    lab.fetch(log)
    assert lab.holds(log)


@both_kinds
def test_nothing_but_the_head_is_asked_for_unless_the_log_grew(lab, kind):
    log = lab.log(kind, 300)
    lab.fetch(log)
    log.requests.clear()
    assert lab.fetch(log).status == "unchanged"
    assert log.requests == log.asked(HEAD[kind])
    assert len(log.requests) == 1


def test_a_vanished_partial_tile_is_taken_from_the_full_one(lab):
    log = lab.log("static", 600)
    log.show(300)
    lab.fetch(log)
    assert log.asked(r"data/001\.p/44")
    assert lab.holds(log, range(300))


def test_the_contact_is_sent_and_cookies_are_not(lab):
    log = lab.log("static", 5)
    log.fail("", lambda reply: replace(reply, headers={"Set-Cookie": "a=b"}), times=None)
    lab.fetch(log, contact="ops@example.org", fetch_connections=1)
    assert all("(ops@example.org)" in each["User-Agent"] for each in log.headers)
    assert not any("Cookie" in each for each in log.headers)
    with pytest.raises(Refused, match="plain ASCII"):
        lab.fetch(log, contact="a\r\nX: y")


def test_the_proxy_settings_count(lab, monkeypatch):
    log, proxy = lab.log("rfc6962", 5), lab.log("static", 0)
    proxy.reply_to = lambda url, _: log.answer(url.removeprefix(log.address))
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", proxy.address)
    lab.fetch(log)
    assert lab.holds(log)
    assert not log.requests


def test_requests_go_in_parallel_up_to_the_hosts_limit(lab):
    log, together = lab.log("static", 12 * 256), threading.Barrier(3)
    log.fail("tile/data", lambda reply: (together.wait(60), reply)[1], times=3)
    lab.fetch(log, fetch_connections=3)
    assert log.most_at_once == 3


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, 0),
        ({"Retry-After": "120"}, 120),
        ({"Retry-After": "soon"}, 0),
        ({"Retry-After": "-5"}, 0),
        ({"Retry-After": "Sat, 26 Dec 2026 07:18:56 UTC"}, 0),
        ({"Retry-After": "Sat, 26 Dec 2026 07:19:06 GMT"}, 10),
        ({"Retry-After": "Saturday, 26-Dec-26 07:19:06 GMT"}, 10),
        ({"Retry-After": "Sat Dec 26 07:19:06 2026"}, 10),
        ({"Retry-After": "120, 120"}, 120),
        ({"Retry-After": "5", "retry-after": "120"}, 120),
    ],
)
def test_retry_after(headers, seconds):
    date = ("Date", "Sat, 26 Dec 2026 07:18:56 GMT")
    assert seconds_to_wait(httpx.Headers([*headers.items(), date, date])) == seconds


def test_a_429_slows_the_whole_host_and_it_recovers(monkeypatch):
    monkeypatch.setattr("ctlog.hosts.time", type("Clock", (), {"monotonic": lambda: 100}))
    waits = []
    host = Host(8, 1, waits.append)
    with pytest.raises(Throttled), host.turn() as one, host.turn() as other:
        one(0)
        other(0)
        raise Throttled
    assert host.limit == 4
    with host.turn() as slow_down:
        slow_down(50)
    for _ in range(200):
        with host.turn():
            pass
    assert 1 <= waits[0] <= 2
    assert 50 <= waits[1] <= 51
    assert len(set(waits)) > 100
    assert host.limit == 8


def test_retry_after_is_followed_within_reason(lab, monkeypatch):
    log, waits = lab.log("rfc6962", 5), []
    monkeypatch.setattr(Web, "sleep", lambda _, seconds: waits.append(seconds))
    log.fail("get-sth", faults.status(429, retry_after=800))
    lab.fetch(log)
    assert 500 < max(waits) <= 800
    assert "--contact may help" in lab.heard
    log.fail("get-sth", faults.status(429, retry_after="9" * 400))
    assert "asks for a pause" in lab.failure(log)


@pytest.mark.parametrize("fault", [faults.bomb(3), faults.ending("endless")])
@pytest.mark.parametrize(("kind", "path"), [*ENTRIES.items(), *HEAD.items()])
def test_replies_have_a_largest_size(lab, monkeypatch, kind, path, fault):
    for name in ("entries.LARGEST_PAGE", "rfc6962.LARGEST_PAGE"):
        monkeypatch.setattr(f"ctlog.{name}", 1 << 20)
    for name in ("entries.LARGEST_TILE", "static.LARGEST_TILE"):
        monkeypatch.setattr(f"ctlog.{name}", 1 << 20)
    log = lab.log(kind, 256 if kind == "static" else 1)
    log.fail(path, fault, times=None)
    assert "larger than 1.0 MB" in lab.failure(log)


@pytest.mark.parametrize("how", ["silent", "dripping"])
def test_replies_have_a_deadline(lab, monkeypatch, how):
    monkeypatch.setattr("ctlog.web.Patience", partial(Patience, tries=1, reply=0.05, silence=5))
    log = lab.log("rfc6962", 5)
    log.fail("get-sth", faults.ending(how))
    assert "took too long" in lab.failure(log)


def test_closing_ends_a_request_that_hangs(lab):
    log = lab.log("rfc6962", 5)
    with Web(patience=Patience(silence=600, reply=600)) as web:
        log.fail("get-sth", lambda reply: (web.close(), faults.ending("silent")(reply))[1])
        with pytest.raises(LogError, match="stopped"):
            web.patiently("head", partial(web.get, f"{log.address}ct/v1/get-sth", 1000))


def test_redirects_stay_on_the_host_and_end(lab):
    log = lab.log("static", 5)
    log.fail("checkpoint", faults.redirect(f"{log.address}checkpoint"), times=2)
    lab.fetch(log)
    elsewhere = log.address.replace("127.0.0.1", "localhost") + "elsewhere"
    for target, words in [
        (elsewhere, "another host"),
        (f"file://127.0.0.1{lab.list}", "another host"),
        ("checkpoint", "more than 3 redirects"),
    ]:
        log.heal()
        log.fail("checkpoint", faults.redirect(target), times=None)
        assert words in lab.failure(log)
    assert not log.asked("elsewhere")


@both_kinds
def test_no_name_breaks_a_row(lab, kind):
    forged = b"x,1.0,2.0\nhttps://a.example,7,h,AAAA,,y"
    names = [b"a.example", forged, b'"q" \\\r\x00\xff\xe2\x80\xa8']
    log = lab.log(kind, 3, special={1: entry_for(names)})
    lab.fetch(log)
    assert lab.holds(log)
    *_, column, not_before, not_after = row = lab.rows(log)[1]
    assert (len(row), not_before, not_after) == (8, b"1577836800.0", b"2082758400.0")
    assert sorted(column.split()) == [
        b"%22q%22%20%5C%0D%00%FF%E2%80%A8",
        b"a.example",
        b"x%2C1.0%2C2.0%0Ahttps://a.example%2C7%2Ch%2CAAAA%2C%2Cy",
    ]


def test_one_failing_log_does_not_stop_the_others(lab):
    logs = [lab.log("static", 5, name=f"log{number}") for number in range(3)]
    logs[0].fail("", faults.status(500), times=None)
    logs[1].item["temporal_interval"] = {"end_exclusive": "2027-01-01T00:00:00Z"}
    write_log_list(lab.list, *logs)
    fetch = lab.run(all_logs=True, as_of="2027-01-01")
    assert [each.status for each in fetch.results] == ["failed", "skipped", "done"]
    assert fetch.error.startswith("log0: ")
    assert not logs[1].requests
    assert lab.holds(logs[2])


def test_a_test_log_is_fetched_only_by_name(lab):
    log = lab.log("static", 5)
    log.item["log_type"] = "test"
    write_log_list(lab.list, log)
    (result,) = lab.run(all_logs=True).results
    assert (result.status, log.requests) == ("skipped", [])
    assert lab.fetch(log).entries == 5


def test_a_log_that_is_retired_is_no_longer_expected_to_grow(lab):
    log = lab.log("static", 5)
    lab.fetch(log)
    assert proof_status(lab.source / log.folder)["live"]
    log.item["state"] = {"retired": {}}
    write_log_list(lab.list, log)
    lab.run(all_logs=True)
    assert not proof_status(lab.source / log.folder)["live"]
