"""Where the map's database is."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from common.errors import Refused

DEFAULT_DATABASE = "fpki"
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
    from sqlalchemy.exc import ArgumentError

    from db.url_options import connect_arguments

    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        # The message leaves out the URL, which may hold a password.
        raise Refused(f"--db is not a database URL. Write it as {_EXAMPLE}.") from None
    if url.drivername not in ("mysql", "mysql+pymysql"):
        raise Refused(f"--db must start with mysql:// or mysql+pymysql://, as in {_EXAMPLE}.")
    if "@" in f"{url.host}{url.database}":
        raise Refused("--db: write an @ in the password as %40, and a / as %2F.")
    database = url.database or DEFAULT_DATABASE
    if not re.fullmatch(r"[\w$-]{1,64}", database, re.ASCII):
        raise Refused("--db: a database's name has up to 64 letters, digits, _, - or $.")
    parts = {"user": url.username, "password": url.password, "host": url.host, "port": url.port}
    arguments = connect_arguments({k: str(v) for k, v in parts.items() if v} | dict(url.query))
    host = f"{arguments.get('host', 'localhost')}:{arguments.get('port', 3306)}"
    return Target(database, arguments.get("unix_socket", host), arguments)
