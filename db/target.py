"""Where the map's database is."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ctmap.errors import Refused
from ctmap.text import printable

DEFAULT_DATABASE = "fpki"
_TLS_FILES = ("ssl_ca", "ssl_cert", "ssl_key")
_TLS_SWITCHES = ("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity")
_EXAMPLE = "mysql://USER:PASSWORD@HOST/fpki or mysql://USER@/fpki?unix_socket=PATH"


@dataclass(frozen=True)
class Target:
    database: str
    address: str  # for people: it has no password
    arguments: dict[str, Any] = field(repr=False)  # for PyMySQL
    lock: str | None = None  # a connection commits only while this lock is held

    def named(self, database: str) -> "Target":
        return replace(self, database=database)

    def __str__(self) -> str:
        return f"{self.database} at {self.address}"


def url_for(target: Target, given: str | None) -> str:
    """The URL of this database: on the server that was `given`, else on the private one."""
    from sqlalchemy import URL, make_url

    private = URL.create("mysql", "root", query={"unix_socket": target.address})
    url = make_url(given.strip()) if given else private
    return url.set(database=target.database).render_as_string(hide_password=False)


def target_from_url(text: str) -> Target:
    from sqlalchemy import make_url  # late, since workers need none of SQLAlchemy
    from sqlalchemy.dialects.mysql.pymysql import MySQLDialect_pymysql
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        # The text itself may hold a password.
        raise Refused(f"--db is not a database URL. Write it as {_EXAMPLE}.") from None
    if url.drivername not in ("mysql", "mysql+pymysql"):
        raise Refused(f"--db must start with mysql:// or mysql+pymysql://, as in {_EXAMPLE}.")
    if "@" in f"{url.host}{url.database}":
        raise Refused("--db: write an @ in the password as %40, and a / as %2F.")
    database = url.database or DEFAULT_DATABASE
    if not re.fullmatch(r"[\w$-]{1,64}", database, re.ASCII):
        raise Refused("--db: a database's name has up to 64 letters, digits, _, - or $.")
    try:
        tls = {name: value for name, value in url.query.items() if name.startswith("ssl")}
        plain = url.difference_update_query(tls)
        arguments = dict(MySQLDialect_pymysql().create_connect_args(plain)[1])
        arguments |= _tls_arguments(tls)
    except (ValueError, TypeError):
        raise Refused(f"--db: a value after the ? is not valid: {', '.join(url.query)}.") from None
    if url.password:
        arguments["password"] = os.fsencode(url.password)  # PyMySQL would take text for Latin-1
    for name in ("database", "client_flag", "charset"):
        arguments.pop(name, None)
    local = "unix_socket" in arguments or url.host in (None, "localhost", "127.0.0.1", "::1")
    if local and not tls:
        arguments["ssl_disabled"] = True  # on this machine TLS only costs time
    address = arguments.get("unix_socket") or f"{url.host or 'localhost'}:{url.port or 3306}"
    return Target(database, address, arguments)


def _tls_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """SQLAlchemy's own translation can lose the CA, and takes "false" for true."""
    from sqlalchemy.util import asbool

    if unknown := given.keys() - {*_TLS_FILES, *_TLS_SWITCHES}:
        raise Refused(
            f"--db has the option {printable(min(unknown))}. Those for TLS are "
            f"{', '.join([*_TLS_FILES, *_TLS_SWITCHES])}."
        )
    arguments = {name: asbool(v) if name in _TLS_SWITCHES else v for name, v in given.items()}
    if "ssl_ca" in arguments:  # a CA is named in order to be checked
        checks = arguments.setdefault("ssl_verify_cert", True)
        arguments.setdefault("ssl_verify_identity", checks)
    elif arguments.get("ssl_verify_identity"):
        raise Refused("--db: ssl_verify_identity needs ssl_ca, the file of the server's CA.")
    return arguments
