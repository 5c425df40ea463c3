import json
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256

import pytest

from ctmap.map_head import (
    BadHead,
    CoveredLog,
    MapHead,
    SignedHead,
    Statement,
    TreeHead,
    ancestor,
    logs_text,
    parse_logs,
    parse_path,
    path_numbers,
    path_reply,
    skip_number,
)

NOW = datetime(2027, 1, 15, 8, tzinfo=UTC)
LOGS = (
    CoveredLog("-"),
    CoveredLog("a b\n\udcff"),
    CoveredLog(
        *("https:__ct.example_1", "https://ct.example/1", None, b"key"),
        *(((0, 99), (101, 599)), ((101, 599),), TreeHead(600, 7, bytes(32), b"sig")),
    ),
)


def chain(length, root=bytes(32)):
    heads, logs = {}, sha256(logs_text(LOGS)).digest()
    for n in range(1, length + 1):
        links = (heads[each].hash if each else None for each in (n - 1, skip_number(n)))
        heads[n] = MapHead(n, NOW, NOW, root, NOW, True, logs, *links)
    return heads


def signed():
    head = chain(3)[3]
    return SignedHead(head, LOGS, Statement(head.hash, 3, NOW), b"signature")


def test_the_texts_are_those_of_the_docs():
    assert SignedHead.parse(signed().body) == signed()
    assert replace(chain(1)[1], root=None, logs_hash=bytes(32)).text.decode() == (
        "ct-ingest-head 1\nnumber 1\ntime 2027-01-15T08:00:00Z\nsince 2027-01-15T08:00:00Z\n"
        f"root -\nas-of 2027-01-15T08:00:00Z\nnames looked-up\nlogs {'0' * 64}\n"
        "previous -\nskip -\n"
    )
    assert LOGS[2].text.decode() == (
        "log https:__ct.example_1\nurl https://ct.example/1\ntiles -\nkey a2V5\n"
        f"covered 0-99,101-599\nproved 101-599\nsigned 600 7 {'A' * 43}= c2ln\n"
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"0-99,", b"0-100,"),
        (b"0-99,", b"00-99,"),
        (b"proved 101", b"proved 100"),
        (b"covered 0-99,101-599", b"covered 0-99,101-9223372036854775808"),
        (b"key a2V5", b"key a2V"),
        (b"log %2D", b"log z"),
        (b"log %2D", b"x\nlog %2D"),
        (b"c2ln\n", b"c2ln\n" + LOGS[2].text),
    ],
)
def test_a_list_of_logs_has_one_spelling(old, new):
    with pytest.raises(BadHead):
        parse_logs(logs_text(LOGS).replace(old, new))


def test_no_changed_or_foreign_reply_is_read():
    fields = json.loads(signed().body)
    bodies = [b"", b"[]", b"[" * 10**6, b"\xff", b'{"head": 1}', b" " * (33 << 20) + signed().body]
    for name in ("head", "logs"):
        text = fields[name]
        changed = (text[:at] + chr(ord(text[at]) ^ 1) + text[at + 1 :] for at in range(len(text)))
        bodies += [json.dumps(fields | {name: each}).encode() for each in changed]
    for body in bodies:
        with pytest.raises(BadHead):
            SignedHead.parse(body)


def test_a_path_leads_to_each_earlier_head_and_to_no_other():
    heads, fork = chain(40), chain(40, root=None)
    for older in heads:
        path = [heads[n] for n in path_numbers(older, 40)]
        assert ancestor(heads[40], parse_path(path_reply(path)), older) == heads[older]
        for at, head in enumerate(path):
            for wrong in ([fork[head.number]], []):
                with pytest.raises(BadHead):
                    ancestor(heads[40], [*path[:at], *wrong, *path[at + 1 :]], older)


def test_a_path_among_a_million_heads_is_short():
    assert len(path_numbers(1, 2**20 - 1)) == 209
