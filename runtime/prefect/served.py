"""The files through which commands find the server of `ingest serve`, and log in to it."""

import json
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from common.errors import Refused
from common.files import write_whole
from runtime.prefect.client import API_URL, Api, configured_server, has_settings, prefect_settings

LOGIN_FILE = "serve-login"
_ADDRESS_FILE, _VERSION = "serve.json", 1


def new_login() -> str:
    """The user's own, or a random one. That ends with this `serve`, and so does a leaked copy."""
    own = prefect_settings().server.api.auth_string
    if not own:
        return f"ingest:{secrets.token_urlsafe(24)}"
    if not own.get_secret_value().partition(":")[2]:
        raise Refused("PREFECT_SERVER_API_AUTH_STRING must be USER:PASSWORD. Correct or unset it.")
    return own.get_secret_value()


@contextmanager
def announced(data_folder: Path, server: Api) -> Iterator[None]:
    login, address = data_folder / LOGIN_FILE, data_folder / _ADDRESS_FILE
    login.unlink(missing_ok=True)  # an old file would keep its mode, and a link its target
    with open(login, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(f"{server.login}\n")
    served = {"version": _VERSION, "api_url": server.url, "pid": os.getpid()}
    write_whole(address, json.dumps(served).encode())
    try:
        yield
    finally:
        address.unlink(missing_ok=True)
        login.unlink(missing_ok=True)


def served_on(data_folder: Path) -> Api | None:
    """The server of the `ingest serve` that runs on this data folder."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        served = json.loads((data_folder / _ADDRESS_FILE).read_text())
        if served["version"] == _VERSION:
            with suppress(PermissionError):  # the files stay after kill -9
                os.kill(served["pid"], 0)
            login = None  # another user can give it as PREFECT_API_AUTH_STRING
            with suppress(OSError):
                login = (data_folder / LOGIN_FILE).read_text().removesuffix("\n")
            return Api(served["api_url"], data_folder / "prefect", login)
    return None


def chosen_server(data_folder: Path, warn: Callable[[str], None]) -> Api | None:
    """Where a command shows its run: Prefect's own settings come before `ingest serve`."""
    if not (served := served_on(data_folder)) and not has_settings():
        return None  # importing Prefect takes longer than a run with nothing new
    in_settings = prefect_settings().api.url
    named = (os.environ.get(API_URL) or in_settings or "").replace("//localhost:", "//127.0.0.1:")
    names_served = served and named.rstrip("/") == served.url
    if not names_served and (configured := configured_server(warn)):
        return configured
    if served and (reason := served.why_unusable()):
        warn(f"This run has no page at {served.url}, the server of `ingest serve` ({reason}).")
        return None
    return served
