"""Real handshakes, with the certificates that MySQL makes for itself in its data folder."""

from pathlib import Path

import certifi
import pytest
from cryptography import x509

from common.errors import Refused
from db.connection import Database
from db.target import target_from_url


@pytest.fixture(scope="module")
def cipher(mysql):
    """Connects with these options, and gives the cipher that the server says is in use."""
    url = mysql.format("mysql")
    with Database(target_from_url(url)) as db:
        folder = Path(db.variable("datadir"))
    if "unix_socket" not in url:
        pytest.skip("MySQL's certificates are in its container")
    subject = x509.load_pem_x509_certificate((folder / "server-cert.pem").read_bytes()).subject
    words = {"ca": folder / "ca.pem", "name": next(iter(subject)).value, "other": certifi.where()}

    def connect(options):
        with Database(target_from_url(f"{url}&{options.format(**words)}")) as db:
            return db.rows("SHOW SESSION STATUS LIKE 'Ssl_cipher'")[0][1]

    return connect


@pytest.mark.parametrize(
    ("options", "encrypted"),
    [
        ("ssl_ca={ca}&host={name}", True),
        ("ssl_ca={ca}&ssl_verify_identity=false", True),
        ("ssl_disabled=false", True),
        ("connect_timeout=60", False),
    ],
)
def test_a_good_handshake(cipher, options, encrypted):
    assert bool(cipher(options)) == encrypted


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("ssl_ca={ca}", "Hostname mismatch"),
        ("ssl_ca={other}&host={name}", "self.signed certificate"),
        ("ssl_ca={other}&ssl_verify_identity=false", "self.signed certificate"),
    ],
)
def test_a_server_that_fails_the_check_is_refused(cipher, options, cause):
    with pytest.raises(Refused, match=f"{cause}.*ssl_ca"):
        cipher(options)
