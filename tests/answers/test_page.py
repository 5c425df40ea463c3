"""The responder's page, in a real browser."""

from base64 import b64decode, b64encode
from dataclasses import replace
from hashlib import sha256
from time import time

import pytest
from playwright.sync_api import expect

from answers.responder.keys import new_key, pinned_form, sign
from ctlog.heads import Head
from ctlog.store import State, Store
from ctmap.map_head import SignedHead
from tests.answers.responding import lasting_map, responder_of
from tests.support.browser import chromium
from tests.support.logs import ca, cert, write_bundle, write_log

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=document.title=1>"
ISSUER = ca("Good CA")
HOSTILE = cert("shop.example.com", MARKUP, "a\u202eb".encode() + b"\xff", "x" * 250)
ROWS = [
    (cert("*.example.com"), ISSUER),
    (HOSTILE, ca(f"<b>{MARKUP}")),
    (cert("xn--bcher-kva.de"), ISSUER),
    *((cert("busy.org", seed=seed), ISSUER) for seed in range(104)),
]


@pytest.fixture(scope="module")
def responder(mysql, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    log = write_log(folder, ROWS)
    write_bundle(log, 110, ROWS[:1])
    store, head = Store(log), Head(150, int(time()) * 1000, bytes(32), b"signature")
    with store.locked():
        store.state = State("https://ct.example.org/logs/tiny", pinned_form(new_key()), head)
        store.save()
    with lasting_map(mysql, folder) as map_:
        map_.run(log, write_log(folder, ROWS[:1], folder=MARKUP))
        with responder_of(map_) as responder:
            yield responder


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, responder):
    """On a phone's screen. It must raise no error, and ask no other host."""
    page, asked, errors = browser.new_page(viewport={"width": 360, "height": 740}), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(responder.url)
    expect(page.locator("#head-verdict")).to_contain_text("Verified: the head")
    yield page
    page.close()
    assert [url for url in asked if not url.startswith(responder.url)] == errors == []


def look_up(page, name, verdict="Verified: the proof leads to the signed root of head 1."):
    page.get_by_label("Domain name").fill(name)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text(verdict)
    return page.locator("#answer")


def test_it_shows_the_logs_and_a_name_by_keyboard_and_hostile_text_stays_text(page):
    logs = page.locator("#logs")
    for words in ("108 entries of 150", "3 entries, in 1 gap", "39 entries behind", "%3Cimg"):
        expect(logs).to_contain_text(words)
    page.keyboard.press("Tab")
    page.keyboard.type("https://WWW.Shop.example.com./cart\n")
    answer = page.locator("#answer")
    expect(answer.locator("h2")).to_have_text(["shop.example.com", "example.com"])
    own = answer.locator("> div > ul > li")
    expect(own.locator("h3")).to_have_text(
        [f"Certificate from {HOSTILE.names[0].decode()}", "Certificate from *.example.com"]
    )
    for words in (MARKUP, "a\\u{202e}b", HOSTILE.id.hex(), "to 2030-03-17 17:46:40 UTC"):
        expect(own.first).to_contain_text(words)
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(answer.get_by_role("heading", name=f"<b>{MARKUP}")).to_be_visible()
    assert (page.title(), page.locator("img, b").count()) == ("Certificate map", 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_absent_refused_foreign_and_crowded_names(page):
    for number in range(6):  # these paths end at an empty subtree, or at another name's leaf
        expect(look_up(page, f"absent{number}.org")).to_contain_text("has no certificate")
    expect(look_up(page, "bücher.de")).to_contain_text("xn--bcher-kva.de")
    look_up(page, "co.uk", "The server says: obtaining proof")
    answer = look_up(page, "busy.org")
    answer.get_by_role("button", name="Show more (5 left)").click()
    expect(answer.locator("> div > ul > li")).to_have_count(104)


def flipped(text):
    raw = b64decode(text)
    return b64encode(raw[:-1] + bytes([raw[-1] ^ 1])).decode()


def tamper(page, endpoint, change):
    def changed(route):
        reply = route.fetch().json()
        change(reply)
        route.fulfill(json=reply)

    page.unroute_all()
    page.route(f"**/{endpoint}*", changed)


def other_sibling(reply):
    siblings = reply[0]["PoI"]["Proof"]
    siblings[-1] = flipped(siblings[-1])


def claims_absence(reply):
    """With the name's own leaf as the other one, the hashes are all right."""
    entry, path = reply[0]["DomainEntry"], reply[0]["PoI"]
    for field, data in (("Key", b"example.com"), ("Value", b64decode(entry.pop("CertIDs")))):
        path[f"Proof{field}"] = b64encode(sha256(data).digest()).decode()


def fewer_ids(reply):
    entry = reply[0]["DomainEntry"]
    entry["CertIDs"] = b64encode(b64decode(entry["CertIDs"])[32:]).decode()


def certificates_as_policies(reply):
    entry = reply[0]["DomainEntry"]
    entry["PolicyIDs"] = entry.pop("CertIDs")


def test_an_old_root_a_missing_parent_and_an_old_log_head_get_warnings(page, responder):
    verdict = page.get_by_role("status").locator("span")
    tamper(page, "getproof", lambda reply: reply.pop(0))
    look_up(page, "shop.example.com", "did not show example.com.")
    expect(verdict).to_have_class("warn")
    page.unroute_all()

    # The head of a later root, signed with a key that also signs the replayed proof's root.
    key, proof = new_key(), page.request.get(f"{responder.url}/getproof?domain=busy.org").json()
    proof[0]["TreeHeadSig"] = b64encode(sign(key, b64decode(proof[0]["PoI"]["Root"]))).decode()
    served = SignedHead.parse(page.request.get(f"{responder.url}/gethead").body())
    later, asked = replace(served.head, root=bytes(32)), []

    def head_reply(route):
        head = served.head if len(asked) > 4 else later
        asked.append(statement := replace(served.statement, head_hash=head.hash))
        route.fulfill(body=SignedHead(head, served.logs, statement, sign(key, statement.text)).body)

    page.route("**/publickey", lambda route: route.fulfill(body=pinned_form(key)))
    page.route("**/getproof*", lambda route: route.fulfill(json=proof))
    page.route("**/gethead", head_reply)
    page.reload()
    expect(page.locator("#head-verdict")).to_contain_text("Verified: the head")
    look_up(page, "busy.org", "may be old: its root is signed, but is not that of head 1")
    expect(verdict).to_have_class("warn")
    del asked[4:]  # now the roots differ only at the first try
    look_up(page, "busy.org")
    expect(verdict).to_have_class("good")

    script = """async (days) => (await import("./views.js")).logView(
        { log: "a", covered: "0-4", signed: `5 ${Date.now() - days * 86400000}` }).textContent"""
    assert "Level with" in page.evaluate(script, 2)
    assert "Unknown: the map's latest head of this log is of" in page.evaluate(script, 4)


def test_nothing_is_shown_of_a_reply_that_was_tampered_with(page):
    for endpoint, change, fault in (
        ("getproof", other_sibling, "does not lead to the signed root"),
        ("getproof", claims_absence, "does not show that the name is absent"),
        ("getproof", fewer_ids, "does not lead to the signed root"),
        ("getproof", certificates_as_policies, "passes a certificate off as a policy"),
        ("getproof", lambda r: r[1].update(TreeHeadSig=flipped(r[1]["TreeHeadSig"])), "not signed"),
        ("getproof", lambda r: r.pop(), "about another name"),
        ("getproof", lambda r: r[0].pop("PoI"), "malformed"),
        ("getcertpayloads", lambda r: r.insert(0, flipped(r.pop(0))), "does not match its id"),
    ):
        tamper(page, endpoint, change)
        expect(look_up(page, "shop.example.com", fault)).to_be_empty()
    for part, old, fault in (
        ("logs", "0-106", "not the one that was signed"),
        ("head", "2027", "not the one that was signed"),
        ("statement", "time", "not signed by the key"),
    ):
        tamper(page, "gethead", lambda r, p=part, o=old: r.update({p: r[p].replace(o, f"{o}0")}))
        page.reload()
        expect(page.locator("#head-verdict")).to_contain_text(fault)
        expect(page.locator("#logs")).to_be_hidden()


def test_a_pasted_key_takes_the_place_of_the_servers(page):
    look_up(page, "example.com")
    page.get_by_text("Public key", exact=True).click()
    page.locator("#key").fill(pinned_form(new_key()))
    page.get_by_role("button", name="Use this key").click()
    expect(page.get_by_role("status")).to_have_text(
        "Not verified. The root is not signed by the key."
    )


def test_its_sha256_is_right_at_each_length_of_padding(page):
    script = """async () => {
        const { sha256, toHex } = await import("./bytes.js");
        return Array.from({ length: 200 }, (_, n) => toHex(sha256(new Uint8Array(n).fill(n))));
    }"""
    assert page.evaluate(script) == [sha256(bytes([n] * n)).hexdigest() for n in range(200)]
