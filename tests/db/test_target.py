import ssl

import certifi
import pymysql
import pytest

from ctmap.errors import Refused
from db.target import target_from_url, url_for


@pytest.mark.parametrize(
    "url",
    [
        "u:secret@host/db",
        "mysql://u:secret@host/db?connect_timeout=5s",
        "mysql://u:secret@host/db?ssl=true",
        "mysql://u:secret@host/db?ssl_disabled=perhaps",
        "mysql://u:secret@host/db?ssl_verify_identity=true",
        "postgresql://u:secret@host/db",
        "mysql://u:secret@x@host/db",
        "mysql://u:secret@host/a`b",
    ],
)
def test_bad_url_is_refused_without_its_password(url):
    with pytest.raises(Refused, match="--db") as refusal:
        target_from_url(url)
    assert "secret" not in str(refusal.value)


def test_target_keeps_its_password_to_itself():
    url = "mysql://user:se%40cret@db.example:3307/map"
    target = target_from_url(url)
    assert (str(target), target.arguments["password"]) == ("map at db.example:3307", b"se@cret")
    assert "cret" not in repr(target)
    assert target_from_url(url_for(target.named("other"), url)) == target.named("other")


@pytest.mark.parametrize(
    ("query", "checks_certificate", "checks_name"),
    [
        ("ssl_disabled=false", False, False),
        ("ssl_ca={}", True, True),
        ("ssl_ca={}&ssl_verify_identity=true", True, True),
        ("ssl_ca={}&ssl_verify_identity=false", True, False),
        ("ssl_ca={}&ssl_verify_cert=false", False, False),
    ],
)
def test_tls_options_do_what_they_say(tmp_path, query, checks_certificate, checks_name):
    authority = tmp_path / "ca.pem"
    authority.write_text(certifi.contents().partition("-----END")[0] + "-----END CERTIFICATE-----")
    target = target_from_url(f"mysql://u@localhost/map?{query.format(authority)}")
    link = pymysql.connect(**target.arguments, defer_connect=True)
    assert link.ssl
    assert link.ctx.verify_mode == (ssl.CERT_REQUIRED if checks_certificate else ssl.CERT_NONE)
    assert link.ctx.check_hostname == checks_name
    if checks_certificate:
        assert len(link.ctx.get_ca_certs()) == 1
