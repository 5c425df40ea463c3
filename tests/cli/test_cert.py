"""`ingest cert` knows a certificate however its file is packed, and only its true twin."""

from base64 import b64encode
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding

from ctmap.description import pem
from tests.support.commands import ingest
from tests.support.log_entries import entry_for
from tests.support.logs import FUTURE, Cert, ca, cert, write_log

KEY, OTHER_KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))


def issued(key=KEY, issuer="CA", poison=False):
    names = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (issuer, "shop.example"))
    times = datetime(2025, 1, 1, tzinfo=UTC), datetime(2045, 1, 1, tzinfo=UTC)
    made = x509.CertificateBuilder(*names, key.public_key(), 5, *times)
    made = made.add_extension(x509.PrecertPoison(), True) if poison else made
    return made.sign(KEY, SHA256()).public_bytes(Encoding.DER)


def row(*ders):
    return tuple(Cert(der, (), FUTURE) for der in ders)


@pytest.fixture
def ask(map_, tmp_path):
    def answer(content):
        (tmp_path / "asked").write_bytes(content)
        return ingest(map_, "cert", tmp_path / "asked", "--json").json

    return answer


def test_only_the_same_issuance_is_a_twin(map_, tmp_path, ask):
    delegated = entry_for([b"a.example"], "delegated")
    rows = [row(issued(poison=True)), row(delegated.certificate, *delegated.chain)]
    map_.run(write_log(tmp_path / "source", rows))
    assert ask(issued())["reason"] == "twin"
    assert ask(entry_for([b"a.example"]).certificate)["reason"] == "twin"
    assert ask(issued(key=OTHER_KEY))["reason"] == "not_ingested"
    assert ask(issued(issuer="Other CA"))["reason"] == "not_ingested"


def test_no_packing_hides_a_certificate(map_, tmp_path, ask):
    leaf, issuer, padded = cert("a.example").der, ca("Issuer").der, cert("padded.example").der
    map_.run(write_log(tmp_path / "source", [row(leaf, issuer), row(padded + b"\0")]))
    trusted = pem(leaf + b"\x30\0").replace("CERTIFICATE", "TRUSTED CERTIFICATE").encode()
    longer_length = b"\x30\x83\0" + leaf[2:]
    files = [leaf + b"\r\n", leaf + bytes(512), b64encode(leaf + b"\x1a"), trusted, longer_length]
    for content in (*files, issuer + b"\n", padded, padded + b"\0"):
        assert ask(content)["present"], content
    joined = ask(leaf + issuer + b"\n")
    assert joined["present"]
    assert [each["present"] for each in joined["others_in_file"]] == [True]
    absent = cert("absent.example")
    assert ask(absent.der + b"\n")["id"] == absent.id.hex()
