"""Pointing Prefect's client at a server.

Prefect reads its settings when it is imported, so it is imported late, by `prefect_settings`.
"""

import io
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from common.errors import Refused
from common.text import printable

if TYPE_CHECKING:
    from prefect.settings import Settings

API_URL = "PREFECT_API_URL"
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_DEFAULTS = {
    # The commands print for themselves.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_CLIENT_MAX_RETRIES": "3",
    "PREFECT_API_REQUEST_TIMEOUT": "20",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
}
_LOOPBACK = "127.0.0.1,localhost"

in_flow_run = ContextVar("in_flow_run", default=False)
HAS_SHOWN_A_RUN = threading.Event()  # then Prefect's client sends its last news at our exit


@dataclass(frozen=True)
class Api:
    """A Prefect server. Without `home`, Prefect's own settings name it and hold its login."""

    url: str
    home: Path | None = None  # the folder of a server that `ingest serve` runs
    login: str | None = field(default=None, repr=False)

    @property
    def variables(self) -> dict[str, str]:
        """What points the client of another process at this server."""
        ours = {"PREFECT_HOME": self.home, "PREFECT_API_AUTH_STRING": self.login}
        return {API_URL: self.url} | {name: str(each) for name, each in ours.items() if each}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        from urllib.request import getproxies

        from prefect import settings

        # A proxy cannot reach our loopback, and must not see our login.
        direct = getproxies().get("no", "")
        if not direct.endswith((_LOOPBACK, "*")):
            os.environ.update(no_proxy=f"{direct},{_LOOPBACK}".lstrip(","))
        changes: dict[Any, object] = {
            getattr(settings, name): text for name, text in self.variables.items()
        }
        with settings.temporary_settings(changes):
            yield

    def why_unusable(self) -> str | None:
        """Asks the server once."""
        from prefect import get_client
        from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

        try:
            with self.in_use(), temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}):
                get_client(sync_client=True).hello().json()
        except Exception as error:
            return without_password(first_line(error))
        return None

    def refusal(self, reason: str) -> Refused:
        url, reason = (printable(without_password(each)) for each in (self.url, reason))
        if self.home:
            return Refused(
                f"The Prefect server of `ingest serve` at {url} cannot be used ({reason}). Check "
                f"the proxy variables, and the server's log in {printable(str(self.home))}."
            )
        if _wants_login(reason):
            return Refused(
                f"The Prefect server at {url} wants a login. "
                "Check PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
            )
        return Refused(
            f"No Prefect server answers at {url} ({reason}). Start it, check the proxy variables, "
            f"or correct {API_URL}, which usually ends in /api. Unset it to run without a server."
        )


def prefect_settings() -> "Settings":
    """Call it before anything else imports Prefect."""
    os.environ.update(_DEFAULTS | dict(os.environ) | NO_TELEMETRY)
    try:
        # Prefect prints a bad setting before it raises, with its value, which can be a password.
        with redirect_stderr(io.StringIO()) as said, warnings.catch_warnings():
            # A service's user often has no home, and we keep nothing there.
            warnings.filterwarnings("ignore", "Failed to create the Prefect home")
            from prefect.settings import get_current_settings

            settings = get_current_settings()
    except (ValueError, OSError) as error:
        # A validation error gives the value in brackets.
        reason = " ".join(without_password(str(error).partition("[type=")[0]).split())
        raise Refused(
            f"Prefect cannot read its settings: {printable(reason)}. Check the PREFECT_* "
            "variables, profiles.toml in PREFECT_HOME, and this folder's .env, prefect.toml and "
            "pyproject.toml."
        ) from None
    print(said.getvalue(), end="", file=sys.stderr)
    return settings


def has_settings() -> bool:
    """Whether Prefect has any place from which it could learn of a server."""
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
    profiles = os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml"
    files = os.path.expanduser(profiles), ".env", "prefect.toml", "pyproject.toml"  # noqa: PTH111
    return bool(os.environ.get(API_URL)) or any(map(os.path.exists, files))


def configured_server(warn: Callable[[str], None]) -> Api | None:
    """The server in Prefect's own settings."""
    in_settings, in_variable = prefect_settings().api.url, os.environ.get(API_URL)
    if not (url := in_variable or in_settings):
        return None
    server = Api(url)
    if not (reason := server.why_unusable()):
        return server
    if in_variable or _wants_login(reason):
        raise server.refusal(reason)
    # A profile often names a server that runs only now and then.
    warn(
        f"Prefect's settings name {without_password(url)}, where no server answers "
        f"({reason}). Going on without it."
    )
    return None


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


def without_password(text: str) -> str:
    return re.sub(r"(\w+://)?\S*@", r"\1", text)


def _wants_login(reason: str) -> bool:
    return bool(re.search("401 Unauthorized|403 Forbidden", reason))
