"""Certificates that are lost or changed: noticed, never covered up, and brought back."""

import os
import re
import shutil

import pytest

from common.errors import Refused
from db import census, ledger
from db.journal import Journal
from stages.verify.problems import KINDS, LOSSES
from tests.db.test_procedures import prune_expired
from tests.flows.test_maintenance import as_fpki_left_it
from tests.flows.test_verify import DAMAGE
from tests.support.commands import ingest
from tests.support.faults import FaultIn, killed
from tests.support.logs import (
    PAST,
    SOON,
    Model,
    ca,
    cert,
    sha,
    tangled_bundles,
    write_bundle,
    write_log,
)

pytestmark = pytest.mark.slow

ROOT, ISSUER, CROSS, LOGGED = map(ca, ("Root", "Issuer", "Cross", "Logged"))
LEAF, OTHER, BARE = cert("a.example", "www.a.example"), cert("b.example"), cert("c.example")
TWINS = [cert("twins.example", seed=seed) for seed in range(3)]
FIRST = [(LEAF, ISSUER, ROOT), (OTHER, CROSS), (BARE,), (LOGGED, ROOT)]
SECOND = [(cert("d.example"), LOGGED, ROOT), *zip(TWINS, (ISSUER, ISSUER, CROSS), strict=True)]
RIGHT = Model().run(FIRST, SECOND).fingerprint()
GARBAGE = "UNHEX(SHA2('garbage', 256))"


def sql_id(each):
    return f"X'{each.id.hex()}'"


def lose(each, *more_tables):
    domains = ", ".join(f"X'{sha(name).hex()}'" for name in each.names)
    return [
        *(f"DELETE FROM {t} WHERE cert_id = {sql_id(each)}" for t in ("certs", "domain_certs")),
        *(f"DELETE FROM {table} WHERE domain_id IN ({domains})" for table in more_tables),
    ]


def adopt(child, parent):
    return [f"UPDATE certs SET parent_id = {parent} WHERE cert_id = {sql_id(child)}"]


LOST = {
    "leaf": (lose(LEAF)[:1], "lost_certificate"),
    "leaf and links": (lose(LEAF), "lost_certificate"),
    "whole domain": (lose(LEAF, "domains", "domain_payloads"), "unexplained_root"),
    "count": (lose(TWINS[0]), "fewer_certificates"),
    "other parent": (adopt(LEAF, sql_id(CROSS)), "changed_parent"),
    "no parent": (adopt(LEAF, "NULL"), "changed_parent"),
    "unknown parent": (adopt(LEAF, GARBAGE), "changed_parent"),
    "new parent": (adopt(BARE, sql_id(ROOT)), "gained_parent"),
    "issuer's parent": (
        [
            *adopt(ISSUER, sql_id(CROSS)),
            "UPDATE ingest_issuers SET parent_id = "
            f"{sql_id(CROSS)} WHERE cert_id = {sql_id(ISSUER)}",
        ],
        "changed_parent",
    ),
    "issuer's links": (lose(LOGGED)[1:], "changed_parent"),
}
WITH_BUNDLES = {
    "missing_certificate": lose(LEAF),
    "wrong_parent": adopt(TWINS[0], sql_id(CROSS)),  # no payload shows it
    "unlinked_issuer": lose(LOGGED)[1:],
    "missing_parent": adopt(BARE, GARBAGE),
    "damaged_certificate": [f"UPDATE certs SET payload = 'x' WHERE cert_id = {sql_id(LEAF)}"],
}


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "source", FIRST, SECOND)


def damaged(map_, log, statements):
    map_.run(log)
    for statement in statements:
        map_.sql(statement)


def root_of(map_):
    return map_.sql("SELECT key32 FROM root")


def follow(map_, log, verdict, kind, nth=0):
    """Run the nth command in the advice for this kind."""
    [advice] = (each["advice"] for each in verdict.problems.listed() if each["kind"] == kind)
    command, *words = re.findall(r"`ingest (.*?)`", advice)[nth].split()
    flags = {word[2:].replace("-", "_"): True for word in words if word.startswith("--")}
    if command == "verify":
        map_.verify(source=str(log.parent), **flags)
    elif command == "run":
        map_.run(log, **flags | ({"on_duplicate": words[-1]} if "on_duplicate" in flags else {}))
    else:
        assert command == "smt"
        map_.smt()


def assert_right(map_, log):
    assert map_.fingerprint() == RIGHT
    assert map_.verify(folders=[log]).problems.counts == {}


@pytest.mark.parametrize(("statements", "kind"), LOST.values(), ids=list(LOST))
def test_repair_keeps_the_root_and_its_advice_brings_back_the_loss(map_, log, statements, kind):
    damaged(map_, log, statements)
    root, verdict = root_of(map_), map_.verify(repair=True)
    assert kind in verdict.problems.counts
    assert root_of(map_) == root
    assert [each for each in verdict.problems.listed() if "--bundles" not in each["advice"]] == []
    follow(map_, log, verdict, kind)
    assert_right(map_, log)


@pytest.mark.parametrize("kind", WITH_BUNDLES)
def test_advice_of_the_check_with_bundles(map_, log, kind):
    damaged(map_, log, WITH_BUNDLES[kind])
    follow(map_, log, map_.verify(folders=[log]), kind)
    assert_right(map_, log)


def test_every_advice_is_followed_by_a_test():
    own = {"unfinished", "dirty", "distrusted_bundle", "unchecked_bundle", "wrong_proof"}
    own |= {"damaged_table", "missing_procedure"}  # in test_verify_tables.py
    own |= {"damaged_head"}  # in test_heads.py
    repaired = set(DAMAGE.values())
    assert {kind for _, kind in LOST.values()} == LOSSES
    assert KINDS.keys() == LOSSES | WITH_BUNDLES.keys() | own | repaired


def test_advice_for_work_that_is_left(map_, log):
    killed(FaultIn("coalesce"), lambda: map_.run(log, limit_bundles=1))
    follow(map_, log, map_.verify(), "unfinished")
    map_.run(log, until="load")
    verdict = map_.verify(folders=[log])
    assert not verdict.problems.counts.keys() & (LOSSES | WITH_BUNDLES.keys())
    follow(map_, log, verdict, "dirty")
    map_.sql("DELETE tree FROM tree JOIN root USING (key32)")
    follow(map_, log, map_.verify(sample=True), "wrong_proof")
    assert_right(map_, log)


def test_advice_after_a_crash_of_myisam(new_map, log):
    damaged(map_ := new_map("myisam"), log, lose(LEAF))
    assert map_.problems()["fewer_certificates"] == 1
    with map_.connect() as db:
        ledger.distrust_all(db)
        db.commit()
    follow(map_, log, map_.verify(), "distrusted_bundle")
    assert_right(map_, log)


@pytest.mark.parametrize("kind", ["missing_parent", "damaged_certificate"])
def test_advice_for_certificates_of_another_program(map_, log, kind):
    damaged(map_, log, lose(ROOT) if kind == "missing_parent" else WITH_BUNDLES[kind])
    as_fpki_left_it(map_)
    follow(map_, log, map_.verify(), kind, 1)
    assert_right(map_, log)


def test_loss_can_be_accepted(map_, log):
    damaged(map_, log, lose(LEAF))
    follow(map_, log, map_.verify(), "lost_certificate", 1)
    model = Model().run(FIRST, SECOND)
    del model.parents[LEAF]
    model.links = {link for link in model.links if link[1] != LEAF}
    assert (map_.problems(), map_.fingerprint()) == ({}, model.fingerprint())
    [missing] = map_.verify(folders=[log]).problems.listed()
    assert missing["examples"] == [f"{LEAF.id.hex()} (a.example, www.a.example)"]


def test_loss_is_noticed_after_the_root_has_followed_it(map_, log):
    damaged(map_, log, lose(LEAF)[:1])
    map_.prune()
    verdict = map_.verify(repair=True)
    assert verdict.problems.counts == {"fewer_certificates": 1}
    follow(map_, log, verdict, "fewer_certificates")
    assert_right(map_, log)


def test_loss_is_noticed_without_our_tables_and_a_forced_run_mends_it(map_, log):
    damaged(map_, log, lose(LEAF))
    map_.run(log, force=True)
    assert_right(map_, log)
    as_fpki_left_it(map_, *lose(LEAF))
    assert map_.problems(repair=True)["lost_certificate"] == 2


def test_issuers_parent_comes_back_from_our_copy(map_, log):
    damaged(map_, log, adopt(ISSUER, sql_id(CROSS)))
    assert "changed_parent" in map_.verify(repair=True).repaired.counts
    assert_right(map_, log)


def test_links_that_fpki_dropped_are_added(map_, log):
    damaged(map_, log, [f"DELETE FROM domain_certs WHERE cert_id = {sql_id(TWINS[2])}"])
    as_fpki_left_it(map_, "INSERT INTO dirty (domain_id) SELECT domain_id FROM domains")
    map_.smt()
    assert map_.problems(repair=True) == {}
    assert map_.fingerprint() == Model(link_looked_up=False).run(FIRST, SECOND).fingerprint()


def test_bundles_that_are_gone_or_changed_are_named(map_, log, tmp_path):
    map_.run(log)
    store = shutil.copytree(log.parent, tmp_path / "store")
    (log / "bundled" / "0-3.gz").unlink()
    write_bundle(log, 4, SECOND[::-1])
    assert map_.verify(folders=[log]).problems.examples == {
        "unchecked_bundle": [
            "tiny: bundled/0-3.gz is not found",
            "tiny: bundled/4-7.gz has changed, or cannot be read",
        ]
    }
    assert not map_.verify(bundles=True, source=str(log.parent), store=store).problems
    write_bundle(log, 0, FIRST)
    follow(map_, log, map_.verify(folders=[log]), "unchecked_bundle")
    assert_right(map_, log)
    with pytest.raises(Refused, match="no bundle of other"):
        map_.verify(folders=[write_log(tmp_path / "source", FIRST, folder="other")])


def assert_counted_and_sound(map_, source):
    with map_.connect() as db:
        assert census.least_certs(Journal(db)) == map_.count("certs")
    assert map_.verify(bundles=True, source=str(source)).problems.counts == {}


@pytest.mark.parametrize(("seed", "engine"), [(3, "innodb"), (11, "innodb"), (5, "myisam")])
def test_no_false_alarm_through_kills_overwrites_and_prunes(new_map, tmp_path, seed, engine):
    map_, source, bundles = new_map(engine), tmp_path / "source", tangled_bundles(seed, 5, 15)
    map_.defaults["sole_writer"] = False
    first = write_log(source, *bundles[:2])
    killed(FaultIn("LOAD DATA LOCAL", 14, after=True), lambda: map_.run(first, as_of=PAST))
    map_.run(first, as_of=PAST)
    map_.run(write_log(source, *bundles[2:4], folder="second"), on_duplicate="overwrite")
    assert_counted_and_sound(map_, source)
    if seed == 11:
        prune_expired(map_, SOON + 1)
        map_.smt()
    else:
        killed(FaultIn("DELETE item FROM certs", 3, after=True), lambda: map_.prune(as_of=SOON + 1))
        map_.prune(as_of=SOON + 1)
    assert_counted_and_sound(map_, source)
    map_.run(write_log(source, bundles[4], folder="third"))
    assert_counted_and_sound(map_, source)


def test_job_that_runs_twice_at_once_counts_once(map_, log, monkeypatch):
    killed(FaultIn("coalesce"), lambda: map_.run(log, pieces_from="1PB"))
    monkeypatch.setattr("stages.load.stored_parents", lambda *_: {})  # it looked before its twin
    map_.run(log)
    assert_counted_and_sound(map_, log.parent)


def test_repair_of_a_pruned_map_brings_back_only_the_loss(map_, tmp_path):
    brief = ca("Brief", expiry=SOON)
    rows = [(OTHER, brief), (OTHER, ROOT), (cert("soon.example", expiry=SOON), ROOT), *FIRST[:1]]
    log = write_log(tmp_path / "source", rows)
    map_.run(log)
    map_.prune(as_of=SOON + 1)
    for statement in lose(LEAF):
        map_.sql(statement)
    assert map_.verify(repair=True, folders=[log]).repaired.counts["missing_certificate"] == 1
    assert map_.fingerprint() == Model().run(rows).prune(SOON + 1).fingerprint()


def test_lost_leaf_gets_the_parent_that_an_overwrite_gave_it(map_, log, tmp_path):
    later = [(LEAF, CROSS)]
    map_.run(log)
    map_.run(write_log(tmp_path / "source", later, folder="later"), on_duplicate="overwrite")
    for statement in lose(LEAF):
        map_.sql(statement)
    assert not map_.verify(repair=True, bundles=True, source=str(log.parent)).problems
    assert map_.fingerprint() == Model().run(FIRST, SECOND).run(later, overwrite=True).fingerprint()


def test_command_line(map_, log):
    damaged(map_, log, lose(LEAF))
    found = ingest(map_, "verify", "--bundles", "--repair", log, "--json").json
    assert found["ok"] and "missing_certificate" in [each["kind"] for each in found["repaired"]]
    assert map_.fingerprint() == RIGHT


@pytest.mark.parametrize("touches", [True, False])
def test_advice_takes_in_a_bundle_that_changed_at_the_same_size_and_time(map_, tmp_path, touches):
    old, new = ([(cert(name),)] for name in ("old.example", "new.example"))
    log = write_log(tmp_path / "source", old)
    file = log / "bundled" / "0-0.gz"

    def write(rows):  # gzip allows zeros after its data
        file.write_bytes(write_bundle(log, 0, rows).read_bytes().ljust(4000, b"\0"))
        os.utime(file, (1_700_000_000, 1_700_000_000))

    write(old)
    map_.run(log)
    write(new)
    verdict = map_.verify(folders=[log])
    assert list(verdict.problems.counts) == ["unchecked_bundle"]
    if touches:
        file.touch()
        map_.run(log)
    else:
        follow(map_, log, verdict, "unchecked_bundle")
    assert map_.fingerprint() == Model().run(old, new).fingerprint()
    assert "unchecked_bundle" not in map_.verify(folders=[log]).problems.counts
