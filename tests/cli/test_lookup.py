import random

import pytest
from cryptography import x509

from ctmap.description import describe, pem
from ctmap.limits import Limits
from synthetic import der as make
from tests.support.commands import ingest
from tests.support.logs import FUTURE, PAST, Cert, ca, cert, write_log
from tests.support.naive_reader import Reading

ROOT, ISSUER = ca("Root"), ca("Issuer")
APEX, DEEP = cert("example.com"), cert("a.b.example.com", b"\x1b[31m[red]\n.example.com")
HIDDEN, OTHER = cert("*.example.com", "www.example.com"), cert("notexample.com")
EXPIRED = cert("old.example.com", expiry=PAST)
POISON = bytes.fromhex("3013060a2b06010401d6790204030101ff04020500")


def twin(*extensions):
    name = make.sequence(make.common_name(b"twin.org"))
    der = make.certificate(random.Random(1), name, name, FUTURE, list(extensions))
    return Cert(der, (b"twin.org",), FUTURE)


PRE, FINAL = twin(POISON), twin(make.extension("2b06010401d679020402", b"\4\0"))


@pytest.fixture
def log(map_, tmp_path):
    rows = [(leaf, ISSUER, ROOT) for leaf in (APEX, EXPIRED, OTHER, DEEP, HIDDEN, PRE)]
    log = write_log(tmp_path / "source", rows[:2], rows[2:])
    assert map_.run(log, link_looked_up=False).unfindable == 1
    return log


def ids(described):
    return {bytes.fromhex(each["id"]) for each in described}


def test_lookup_gives_each_name_its_leaves_and_their_issuers(map_, log):
    found = ingest(map_, "lookup", "www.a.b.example.com", "--json").json
    assert [(d["name"], ids(d["certificates"]), ids(d["issuers"])) for d in found["domains"]] == [
        ("example.com", {APEX.id}, {ISSUER.id, ROOT.id}),
        ("b.example.com", set(), set()),
        ("a.b.example.com", {DEEP.id}, {ISSUER.id, ROOT.id}),
    ]
    done = ingest(map_, "lookup", "example.com", "--subdomains")
    assert "\\x1b[31m[red]\\n.example.com is present" in done.stdout
    assert "\x1b" not in done.output and "notexample" not in done.output
    assert "scans" in done.stderr and "does not get 1 certificate of *.example.com" in done.stderr
    printed = ingest(map_, "lookup", "example.com", "--pem").stdout
    assert sorted(printed.splitlines()) == sorted(
        "".join(pem(c.der) for c in (APEX, ISSUER, ROOT)).splitlines()
    )
    map_.sql("DELETE FROM certs WHERE cert_id = %s", ROOT.id)
    assert not ingest(map_, "lookup", "example.com", "--json", status=1).json["valid"]


def test_proof_says_what_no_client_gets_and_what_is_no_name(map_, log):
    done = ingest(map_, "proof", "www.example.com", "--json")
    assert (done.json["present"], done.json["not_in_answer"]) == (True, 1)
    assert "gets the proof for example.com" in done.stderr
    assert not ingest(map_, "proof", "example.com").stderr
    assert "ingest cert" in ingest(map_, "proof", "c0.pem").stderr


def test_cert_gives_chain_names_and_place_or_the_reason(map_, log, tmp_path):
    def asked(*members, more=()):
        (tmp_path / "c.pem").write_text("".join(pem(each.der) for each in members))
        assert "\x1b" not in ingest(map_, "cert", tmp_path / "c.pem", *more).output
        return ingest(map_, "cert", tmp_path / "c.pem", *more, "--json").json

    found = asked(DEEP, ISSUER, more=["--locate", "--source", log.parent])
    assert [each["subject"] for each in found["chain"]] == ["CN=Issuer", "CN=Root"]
    assert (found["found_by"], found["in_root"]) == (["a.b.example.com"], True)
    assert found["others_in_file"] == [{"id": ISSUER.id.hex(), "present": True}]
    assert [(p["bundle"], p["log_index"]) for p in found["places"]] == [("bundled/2-5.gz", 3)]
    assert (asked(HIDDEN)["present"], asked(HIDDEN)["found_by"]) == (True, [])
    assert asked(EXPIRED)["reason"] == "expired"
    assert asked(FINAL)["twin"]["id"] == PRE.id.hex()
    assert asked(cert("new.example"))["reason"] == "not_ingested"
    by_id = ingest(map_, "cert", EXPIRED.id.hex(":").upper(), log, "--json").json
    assert (by_id["present"], by_id["places"][0]["log_index"]) == (False, 1)


@pytest.mark.filterwarnings("ignore")
def test_description_agrees_with_a_strict_parser_on_real_certificates(shared):
    (path,) = (shared / "real" / "static-ct-tile" / "bundled").iterdir()
    for der in {
        c.der for entry in Reading(path, 0, Limits()).entries() for c in entry.certificates
    }:
        found, right = describe(der), x509.load_der_x509_certificate(der)
        assert int(found["serial"], 16) == right.serial_number
        assert found["not_before"] == f"{right.not_valid_before_utc:%Y-%m-%dT%H:%M:%SZ}"
        for field in ("subject", "issuer"):
            for name in getattr(right, field).get_attributes_for_oid(x509.OID_COMMON_NAME):
                assert f"CN={name.value}" in found[field]
        is_poisoned = any(isinstance(e.value, x509.PrecertPoison) for e in right.extensions)
        assert found["precertificate"] == is_poisoned
