"""`ingest cert` knows a certificate however its file is packed, and only its true twin."""

from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding

from tests.support.commands import ingest
from tests.support.log_entries import entry_for
from tests.support.logs import FUTURE, Cert, write_log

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
