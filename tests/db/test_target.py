import ssl

import certifi
import pymysql
import pytest

from common.errors import Refused
from db.connection import Database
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
        ("ssl_ca={}&ssl_check_hostname=false", True, False),
        ("ssl_ca={}&ssl_cipher=HIGH&ssl_capath=.", True, True),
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


def test_standard_options_reach_the_connection_and_change_nothing_that_is_stored(map_):
    options = (
        "charset=latin1&collation=latin1_bin&use_unicode=0&local_infile=1&autocommit=true"
        "&connect_timeout=3&read_timeout=7.5&write_timeout=8&max_allowed_packet=1024"
        "&init_command=SET @greeting = 'hello', time_zone = '-05:00'"
    )
    with Database(target_from_url(f"{map_.url}{'&' if '?' in map_.url else '?'}{options}")) as db:
        found = db.rows("SELECT @greeting, @@time_zone, @@character_set_client, @@autocommit")
        assert found[0] == ("hello", "+00:00", "utf8mb4", 0)
        assert (db.socket.gettimeout(), db._link._local_infile) == (7.5, False)


def test_option_file_gives_what_the_url_leaves_out(tmp_path):
    file = tmp_path / "my.cnf"
    file.write_text(
        '[client]\nuser = filed\npassword = "sé%cret"\nhost = db.example\nport = 3307\n'
        "no-beep\n[other]\nsocket = /run/other.sock\n"
    )
    target = target_from_url(f"mysql://given@/map?read_default_file={file}")
    assert str(target) == "map at db.example:3307"
    assert (target.arguments["user"], target.arguments["password"]) == ("given", "sé%cret".encode())
    assert "ssl_disabled" not in target.arguments  # the host is not this machine
    other = target_from_url(f"mysql:///map?read_default_file={file}&read_default_group=other")
    assert other.address == "/run/other.sock"


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("read_default_file=absent.cnf", "cannot read absent.cnf"),
        ("read_timeot=5", "read_timeout"),
        ("compress=true", "unknown option compress"),
        ("port=1&port=2", "more than once"),
        ("ssl_ca=absent.pem", "files of its ssl_ options"),
    ],
)
def test_unusable_option_is_named(query, cause):
    with pytest.raises(Refused, match=cause):
        Database(target_from_url(f"mysql://u@/map?unix_socket=absent.sock&{query}"))
