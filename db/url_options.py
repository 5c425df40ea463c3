"""The options after the ? of a database URL, as SQLAlchemy and PyMySQL name them."""

import configparser
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pymysql.optionfile import Parser
from sqlalchemy.util import asbool

from common.errors import Refused, suggestion
from common.text import printable

_TEXTS = ("user", "host", "unix_socket", "bind_address", "program_name", "init_command")
_TLS_TEXTS = ("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_key_password", "ssl_cipher")
_SWITCHES = ("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity")
_TYPES: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys((*_TEXTS, *_TLS_TEXTS), str),
    **dict.fromkeys(_SWITCHES, asbool),
    **dict.fromkeys(("port", "max_allowed_packet"), int),
    **dict.fromkeys(("connect_timeout", "read_timeout", "write_timeout"), float),
    # PyMySQL would encode a password's text as Latin-1.
    **dict.fromkeys(("password", "server_public_key"), os.fsencode),
}
_ALIASES = {"ssl_check_hostname": "ssl_verify_identity", "passwd": "password"}
# Accepted, so that another program's URL works. Our own values hold: the map depends on them.
_FIXED = {
    *("charset", "collation", "use_unicode", "binary_prefix", "sql_mode", "autocommit"),
    *("local_infile", "client_flag", "database", "db"),
}
_IN_OPTION_FILE = {
    **{name: name for name in ("user", "password", "host", "port")},
    **{f"ssl-{name}": f"ssl_{name}" for name in ("ca", "capath", "cert", "key", "cipher")},
    "ssl-password": "ssl_key_password",
    "socket": "unix_socket",
    "bind-address": "bind_address",
}


def connect_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """PyMySQL's arguments for these options. No message repeats a value: it may be a password."""
    options = {_ALIASES.get(name, name): v for name, v in given.items() if name not in _FIXED}
    if repeated := [name for name, value in options.items() if not isinstance(value, str)]:
        raise Refused(f"--db has the option {printable(repeated[0])} more than once.")
    file, group = options.pop("read_default_file", ""), options.pop("read_default_group", "")
    if file or group:
        options = _option_file(file or "/etc/my.cnf", group or "client") | options
    arguments = {name: _converted(name, value) for name, value in options.items()}
    tls = {name: arguments.pop(name) for name in (*_TLS_TEXTS, *_SWITCHES) if name in arguments}
    on_this_machine = arguments.get("host", "localhost") in ("localhost", "127.0.0.1", "::1")
    if not tls and (on_this_machine or "unix_socket" in arguments):
        tls["ssl_disabled"] = True  # here TLS only costs time
    return arguments | _tls_arguments(tls)


def _converted(name: str, value: str) -> Any:
    if name not in _TYPES:
        known = sorted({*_TYPES, *_ALIASES, "read_default_file", "read_default_group"})
        hint = suggestion(name, known) or f" It takes {', '.join(known)}."
        raise Refused(f"--db has the unknown option {printable(name)}.{hint}")
    try:
        return _TYPES[name](value)
    except ValueError:
        wanted = "true or false" if name in _SWITCHES else "a number"
        raise Refused(f"--db: the option {name} must be {wanted}.") from None


def _option_file(path: str, group: str) -> dict[str, str]:
    """Read here, since PyMySQL skips a missing file, and the host decides about TLS."""
    parser = Parser(strict=False)
    try:
        parser.read_string(Path(path).expanduser().read_text("utf-8-sig", "surrogateescape"))
    except OSError as error:
        raise Refused(f"--db: cannot read {printable(path)}: {error.strerror}.") from None
    except configparser.Error:
        raise Refused(f"--db: {printable(path)} is not a MySQL option file.") from None
    if not parser.has_section(group):
        raise Refused(f"--db: {printable(path)} has no [{printable(group)}] group.")
    with_values = (key for key, value in parser.items(group, raw=True) if value)
    return {_IN_OPTION_FILE[k]: parser.get(group, k) for k in with_values if k in _IN_OPTION_FILE}


def _tls_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """One `ssl` dictionary: PyMySQL drops parts of it when it also gets `ssl_` arguments."""
    if given.pop("ssl_disabled", False):
        return {"ssl_disabled": True}
    has_authority = "ssl_ca" in given or "ssl_capath" in given  # named in order to be checked
    checks_certificate = given.pop("ssl_verify_cert", has_authority)
    checks_name = given.pop("ssl_verify_identity", has_authority and checks_certificate)
    if checks_name and not has_authority:
        raise Refused("--db: checking the server's name needs ssl_ca, the file of its CA.")
    if not (given or checks_certificate):
        return {}  # TLS if the server offers it
    files = {name.rpartition("_")[2]: value for name, value in given.items()}
    checks = {"verify_mode": checks_certificate or checks_name, "check_hostname": checks_name}
    return {"ssl": files | checks}
