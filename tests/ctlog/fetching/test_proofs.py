"""A changed byte is caught, and heads are held to one history."""

import json
import random
from base64 import b64encode
from hashlib import sha256

import pytest

from ctlog import merkle
from ctlog.binding import _is_bound, _read_tbs, _tbs_of, issuer_of, why_unbound
from ctlog.heads import Head, verified
from ctlog.store import Store, proof_status
from ctmap._native import Entries
from synthetic.static_log import Tree, sized
from tests.support import live_logs
from tests.support import log_server as faults
from tests.support.fetching import ENTRIES, HEAD, both_kinds
from tests.support.log_entries import (
    ISSUER,
    SIGNER,
    entry_for,
    name_at,
    small_entry,
    unbound_entry,
    unknown_entry,
)

BAD_SIGNATURE = {
    "rfc6962": faults.flip_json("tree_head_signature"),
    "static": faults.flip_checkpoint_signature,
}


def test_nodes_and_proofs_agree_with_an_independent_tree():
    tree, hashes = Tree(), []
    for size in range(1, 34):
        tree.append(b"%d" % size)
        hashes.append(merkle.leaf_hash(b"%d" % size))
        assert merkle.root_of(hashes) == tree.root(0, size)
        for at in range(size):
            path = [tree.root(*place) for place in merkle.audit_places(at, size)]
            assert path == live_logs.audit_path(tree, at, 0, size)
            proof = [tree.root(*place) for place in merkle.consistency_places(at + 1, size)]
            assert proof == live_logs.consistency(tree, at + 1, 0, size)
            nodes = [*merkle.nodes_over(0, hashes[:at]), *merkle.nodes_over(at, hashes[at:])]
            assert merkle.root_from(size, dict(nodes).get) == tree.root(0, size)


@both_kinds
@pytest.mark.parametrize("key", ["ecdsa", "rsa"])
def test_a_changed_signature_is_caught(lab, kind, key):
    log = lab.log(kind, 10, key=key)
    log.fail(HEAD[kind], BAD_SIGNATURE[kind], times=None)
    assert "not by the log's key" in lab.failure(log)
    assert not lab.rows(log)
    log.heal()
    lab.fetch(log)
    assert lab.holds(log)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: b"other" + text, "checkpoint is that of other"),
        (lambda text: text.replace(b"\n10\n", b"\n9\n"), "not by the log's key"),
        (lambda text: text.replace(b"\n\n", b"\nextension\n\n"), "three lines"),
        (lambda text: text.partition(b"\n\n")[0] + b"\n\n", "not by the log's key"),
    ],
)
def test_a_changed_checkpoint_is_caught(lab, change, words):
    log = lab.log("static", 10)
    log.fail("checkpoint", faults.body(change(log.checkpoint())), times=None)
    assert words in lab.failure(log)


@pytest.mark.parametrize(
    ("kind", "path", "fault"),
    [
        ("static", "tile/data/001", faults.flip(name_at(300).encode())),
        ("static", "tile/data/002", faults.flip(3)),  # a timestamp
        ("static", "tile/0/002", faults.flip()),
        ("static", "tile/1/000", faults.flip()),
        ("rfc6962", "start=320", faults.flip_json("entries", 0, "leaf_input", at=5)),
        ("rfc6962", "start=0", faults.edit_json(lambda page: page["entries"].reverse())),
        ("rfc6962", "start=64", faults.edit_json(lambda page: page["entries"].pop(3))),
    ],
)
def test_a_changed_tile_or_entry_costs_a_retry_or_an_error(lab, kind, path, fault):
    log = lab.log(kind)
    log.fail(path, fault, times=None)
    assert "signed root" in lab.failure(log)
    assert lab.has_no_wrong_row(log)
    assert len(lab.rows(log)) < log.size
    log.heal()
    rule = log.fail(path, fault)
    lab.fetch(log)
    assert rule.hits
    assert lab.holds(log)


@pytest.mark.parametrize("index", [100, 150, 199])
def test_a_range_is_proved_by_its_two_ends(lab, index):
    log = lab.log("rfc6962", page=1000)
    log.fail("start=100", faults.flip_json("entries", index - 100, "leaf_input", at=5), times=None)
    assert "100 to 199 do not lead to the signed root" in lab.failure(log, first=100, last=199)
    log.heal()
    log.fail("get-proof", faults.flip_json("audit_path", -1), times=None)
    assert "signed root" in lab.failure(log, first=100, last=199)
    assert not lab.rows(log)


def test_a_range_is_widened_past_repeated_leaves(lab):
    twins = dict.fromkeys([98, 99, 100, 199, 200], small_entry(0))
    log = lab.log("rfc6962", 300, special=twins)
    lab.fetch(log, first=100, last=199)
    assert lab.holds(log, range(100, 200))


def test_a_wrong_index_in_a_signed_entry_is_caught(lab):
    log = lab.log("static", 0)
    honest = log.extensions
    log.extensions = lambda index: b"\7\0\1x" + honest(4 if index == 3 else index)
    log.grow(5)
    assert "entry 3 says that its index is 4" in lab.failure(log)


@both_kinds
def test_an_unbound_precertificate_is_a_rejected_row_until_it_is_served_right(lab, kind):
    honest = entry_for([b"signed.example.com"], "precertificate")
    log = lab.log(kind, 20, special={7: unbound_entry()})
    assert "entry 7: its precertificate is not the one that the log signed" in lab.failure(log)
    assert [int(row[1]) for row in lab.rows(log) if not row[3]] == [7]
    assert proof_status(lab.source / log.folder)["proved_ranges"] == [(0, 6), (8, 19)]
    assert lab.fetch(log).status == "unchanged"
    assert "still cannot be bound" in lab.heard
    log.special[7] = honest
    assert lab.fetch(log).bundles == ["bundled/7-7.gz"]
    assert lab.rows(log)[-1][:5] == log.columns(7)
    assert proof_status(lab.source / log.folder)["proved"] == 20


@pytest.mark.parametrize("fault", [faults.status(404), faults.status(403), faults.flip()])
def test_an_issuer_that_the_log_lacks_costs_only_the_rest_of_the_chain(lab, fault):
    log = lab.log("static", 10)
    log.fail(f"issuer/{sha256(ISSUER).hexdigest()}", fault, times=None)
    assert lab.fetch(log).cut_chains == 10
    delegated = b64encode(SIGNER)
    chains = [delegated if index % 5 == 4 else b"" for index in range(10)]
    assert [row[3:5] for row in lab.rows(log)] == [
        [log.columns(n)[3], chains[n]] for n in range(10)
    ]
    assert "no whole chain for 10 rows" in lab.heard


@pytest.mark.parametrize(("path", "status"), [("issuer/", 500), ("issuer/|checkpoint", 403)])
def test_an_outage_costs_no_chain(lab, path, status):
    log = lab.log("static", 10)
    log.fail(path, faults.status(status), times=None, after=1)
    assert str(status) in lab.failure(log)
    log.heal()
    lab.fetch(log)
    assert lab.holds(log)


@pytest.mark.parametrize("spoilt", ["%", "\ud800", 7])
def test_unsigned_data_that_is_spoilt_costs_no_other_entry(lab, spoilt):
    huge = small_entry(0)._replace(chain=(bytes(300 << 10),))
    log = lab.log("rfc6962", 10, special={0: huge})
    spoil = faults.edit_json(lambda page: page["entries"][2].update(extra_data=spoilt))
    log.fail("get-entries", spoil, times=None)
    assert "entry 2: its chain is malformed" in lab.failure(log)
    assert [index for index, row in enumerate(lab.rows(log)) if not row[3]] == [2]
    assert lab.rows(log)[0][3:5] == [log.columns(0)[3], b""]


def test_a_precertificate_or_issuer_that_is_changed_once_costs_a_retry(lab):
    log = lab.log("rfc6962", 20)
    key = ISSUER[ISSUER.index(b"\3\x22\0\2") :][:20]
    for changed in (name_at(1).encode(), key):
        rule = log.fail("get-entries", faults.flip_json("entries", 1, "extra_data", at=changed))
        lab.fetch(log, gaps=True)
        assert rule.hits
        assert lab.holds(log)
        lab.files(log)[0].unlink()


def test_a_changed_chain_of_a_real_log_is_noticed(lab):
    log = lab.log("trillian")
    lab.fetch(log, last=63)
    honest = lab.rows(log)
    assert "signature" not in lab.heard
    for times in (1, None):
        lab.files(log)[0].unlink()
        log.fail("get-entries", faults.flip_json("entries", 0, "extra_data"), times)
        lab.fetch(log, last=63, gaps=True)
        assert (lab.rows(log) == honest) == (times == 1)
    assert "A signature in the chain of entry 0 is wrong" in lab.heard


@pytest.mark.parametrize("kind", ["precertificate", "delegated"])
def test_every_changed_byte_of_what_the_log_signed_unbinds(kind):
    entry = entry_for([b"a.example.com", b"b" * 200], kind)
    key_hash, logged, der = entry.logged[2:34], entry.logged[37:], entry.certificate
    issuer, tbs = issuer_of(entry.chain), _tbs_of(der)
    assert why_unbound(der, logged, key_hash, issuer) is None
    assert why_unbound(der, logged, key_hash, None) is None
    assert "issuer's key" in why_unbound(der, logged, faults.flipped(key_hash, 0), issuer)
    assert is_plainly_bound(der, logged) == (kind == "precertificate")
    # The tree covers neither the poison, nor what a delegate's fields take the place of.
    free = tbs.extensions[:1] if kind == "precertificate" else [*tbs.extensions[:2], tbs.fields[2]]
    for at in range(4, 8 + int.from_bytes(der[6:8])):
        if not any(0 <= at - der.index(part) < len(part) for part in free):
            assert why_unbound(faults.flipped(der, at), logged, key_hash, issuer), at


def is_plainly_bound(der, logged):
    tile = bytes(8) + b"\0\1" + bytes(32) + sized(3, logged) + bytes(2) + sized(3, der) + bytes(2)
    return not Entries.of_tile(tile, 0, 1).not_plainly_bound([bytes(32)])


def test_the_quick_check_binds_nothing_that_the_whole_one_refuses():
    entry, rng, bound = entry_for([b"a.example.com"], "precertificate"), random.Random(1), 0
    for _ in range(4000):
        # The same change on both sides leaves them alike, but perhaps unreadable.
        at = rng.randrange(len(logged := entry.logged[37:]) - 4)
        old, new = logged[at : at + 4], rng.randbytes(1) + logged[at + 1 : at + 4]
        der = entry.certificate.replace(old, new, 1)
        logged = logged.replace(old, new, rng.randrange(2))
        if is_plainly_bound(der, logged):
            bound += 1
            assert _is_bound(_tbs_of(der), _read_tbs(logged, 0, len(logged)), None)
    assert 500 < bound < 3000


def test_poison_hidden_inside_a_name_does_not_bind():
    entry = entry_for([b"a" * 200], "precertificate")
    logged, poison = entry.logged[37:], _tbs_of(entry.certificate).extensions[0]
    before, _, after = entry.certificate.replace(poison, b"").rpartition(b"a" * 100)
    forged = before + poison + b"a" * 100 + after
    assert not is_plainly_bound(forged, logged)
    assert why_unbound(forged, logged, entry.logged[2:34], issuer_of(entry.chain))
    assert _is_bound(_tbs_of(entry.certificate), _read_tbs(logged, 0, len(logged)), None)


def test_an_unknown_type_is_proved_and_becomes_a_rejected_row(lab):
    log = lab.log("rfc6962", 10, special={4: unknown_entry()})
    result = lab.fetch(log)
    assert result.rejected_entries == [{"index": 4, "reason": "it is of the unknown type 7"}]
    assert [bool(row[3]) for row in lab.rows(log)] == [index != 4 for index in range(10)]


@both_kinds
@pytest.mark.parametrize("size", [200, 300, 700])
def test_two_histories_are_kept_as_evidence_and_stop_the_fetch(lab, kind, size):
    log = lab.log(kind, 300)
    lab.fetch(log)
    rows = lab.rows(log)
    log.fork(150, size)
    log.size = size
    assert "conflict" in lab.failure(log)
    store = Store(lab.source / log.folder)
    (file,) = [*store.conflicts, *store.folder.glob("suspect-*")]
    evidence = json.loads(file.read_text())
    assert (evidence["version"], evidence["key"]) == (1, b64encode(log.public_key).decode())
    heads = [verified(Head.from_json(each), log.public_key) for each in evidence["heads"]]
    assert [head.size for head in heads] == [300, size]
    assert store.state.head.root == heads[0].root
    assert bool(store.conflicts) == (size >= 300)
    assert lab.failure(log)
    assert lab.rows(log) == rows


def test_a_damaged_consistency_proof_does_not_stop_the_log_for_good(lab):
    log = lab.log("rfc6962", 100)
    lab.fetch(log)
    log.grow(50)
    log.fail("consistency", faults.flip_json("consistency", 1), times=None)
    assert "does not prove" in lab.failure(log)
    log.heal()
    lab.fetch(log)
    assert lab.holds(log)


@pytest.mark.parametrize("kind", ["rfc6962", "static", "sunlight", "trillian"])
def test_a_smaller_consistent_head_is_only_lag(lab, kind):
    log = lab.log(kind)
    lab.fetch(log)
    log.show(100)
    log.requests.clear()
    assert lab.fetch(log).head["size"] == 600
    assert log.asked("consistency|tile/0")
    assert not log.asked(ENTRIES[log.kind])


def test_a_folder_keeps_its_key(lab):
    log = lab.log("rfc6962", 5)
    lab.fetch(log)
    log.item |= {name: lab.log("static", 0).item[name] for name in ("key",)}
    del log.item["log_id"]
    live_logs.write_log_list(lab.list, log)
    assert "proved with another key" in lab.failure(log)
