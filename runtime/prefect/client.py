"""Pointing Prefect's client at a server. Importing Prefect takes seconds, so this does not."""

import logging
import os
import re
import ssl
import subprocess
import sys
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit

from common.errors import Refused
from common.text import printable
from runtime.settings_file import parse_toml, read_text

API_URL = "PREFECT_API_URL"
NOWHERE = "http://127.0.0.1:0/api"  # for a client that wants an address, and never uses it
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_CLIENT = {
    # The commands print for themselves.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_CLIENT_MAX_RETRIES": "3",
    "PREFECT_API_REQUEST_TIMEOUT": "20",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
}
_LOOPBACK = "127.0.0.1", "localhost", "::1"
_ASK_PREFECT = "import prefect.settings as s; print(s.get_current_settings().api.url or '')"

LEFT_UNSENT = threading.Event()  # Prefect's client holds news that its server did not take
_own_history: Path | None = None  # while the client points at a server of ours


def configured_api() -> str | None:
    """The server in Prefect's settings. Keys and certificates are left to Prefect's own client."""
    has_files = _has_settings_files()
    if url := os.environ.get(API_URL):
        if reason := _why_not(url):
            raise unreachable(reason)
        return url
    url = _url_in_files() if has_files else ""
    if url and (reason := _why_not(url)):
        # A profile often names a server that runs only now and then.
        logging.getLogger("ingest").warning(
            f"Prefect's settings name {without_password(url)}, where no server answers "
            f"({without_password(reason)}). Going on without it."
        )
    elif url:
        os.environ[API_URL] = url
        return url
    return None


def _has_settings_files() -> bool:
    """Refuses a file that Prefect's import would fail on, also one that is another program's."""
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
    profiles = os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml"
    found = False
    for file in map(Path, (".env", "prefect.toml", "pyproject.toml", profiles)):
        file = file.expanduser().absolute()
        if os.access(file, os.F_OK) and file.is_file():  # a home folder can be closed to us
            try:
                text = read_text(file, "utf-8")
                if file.suffix == ".toml":
                    parse_toml(file, text)
            except Refused as error:
                way = ", or work in another folder" if file.parent == Path.cwd() else ""
                raise Refused(f"{error}\nPrefect reads this file: correct it{way}.") from None
            found |= file.name == "prefect.toml" or bool(re.search(r"PREFECT_|tool\.prefect", text))
    return found


def _url_in_files() -> str:
    """Prefect reads its settings once, at its import, so another process has to ask it."""
    asked = subprocess.run(
        [sys.executable, "-P", "-c", _ASK_PREFECT],
        env=os.environ | NO_TELEMETRY,
        capture_output=True,
        text=True,
    )
    if asked.returncode:
        said = re.findall(r"(?m)^[\w.]*Error: .*(?:\n\w+\n  [^\[]*)?", asked.stderr)
        reason = " ".join(without_password("".join(said[-1:])).split())
        raise Refused(
            f"Prefect cannot read its settings: {printable(reason)}. "
            "Look in .env, prefect.toml, pyproject.toml and its profile."
        )
    return asked.stdout.strip()


@contextmanager
def pointed_at(url: str, data_folder: Path) -> Iterator[None]:
    """Prefect reads its settings when it is imported, so this comes first."""
    global _own_history
    values = {name: os.environ.get(name, text) for name, text in _CLIENT.items()} | NO_TELEMETRY
    values |= _proxy_variables(url)
    if url != os.environ.get(API_URL):
        _own_history = data_folder / "prefect"
        values |= {API_URL: url, "PREFECT_HOME": str(_own_history)}
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        _own_history = None
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def _proxy_variables(url: str) -> dict[str, str]:
    """Loopback needs no proxy. httpx fails on any variable that it cannot read, needed or not."""
    if not (proxies := urllib.request.getproxies()):
        return {}
    import httpx

    direct = ",".join(filter(None, (proxies.get("no"), *_LOOPBACK)))
    try:
        httpx.Client(verify=False).close()  # it connects to nothing
    except (ValueError, ImportError, httpx.InvalidURL) as error:
        if _is_direct(url) or not proxies.keys() & {"all", urlsplit(url).scheme}:
            # Python reads the small name first, and the download of MySQL the large one.
            return {"no_proxy": "*", "NO_PROXY": direct}
        names = ", ".join(sorted(name for name in os.environ if name.lower().endswith("_proxy")))
        raise Refused(
            f"Prefect's client cannot use the proxy settings ({without_password(str(error))}). "
            f"Correct one of {names}, or add {urlsplit(url).hostname} to no_proxy."
        ) from None
    return {"no_proxy": direct}


def _is_direct(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return host in _LOOPBACK or bool(urllib.request.proxy_bypass(host))


def unreachable(reason: str) -> Refused:
    url, reason = (printable(without_password(each)) for each in (os.environ[API_URL], reason))
    if re.search("401 Unauthorized|403 Forbidden", reason):
        return Refused(
            f"The Prefect server at {url} wants a login. "
            "Check PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
        )
    if _own_history:
        return Refused(
            f"Prefect cannot start the run ({reason}). Its server's log is in "
            f"{printable(str(_own_history))}, a folder that can be deleted while nothing runs."
        )
    return Refused(
        f"No Prefect server answers at {url} ({reason}). "
        f"Start it, correct {API_URL}, or unset it to run without one."
    )


def without_password(text: str) -> str:
    return re.sub(r"(\w+://)?\S*@", r"\1", text)


def answers(url: str) -> bool:
    return not _why_not(url)


def _why_not(url: str) -> str | None:
    """Why there is no server. One that wants a login or a certificate is there."""
    if not re.match("https?://", url):
        return "it does not begin with http://"
    url, advice = without_password(url).rstrip("/"), "its address usually ends in /api"
    try:
        proxy = urllib.request.ProxyHandler({} if _is_direct(url) else None)
        with urllib.request.build_opener(proxy).open(f"{url}/health", timeout=10) as reply:
            return None if reply.read(100).strip() == b"true" else advice
    except HTTPError as error:
        return None if error.code in (401, 403) else f"status {error.code}; {advice}"
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", error)
        if isinstance(reason, ssl.SSLError):
            return None
        return str(getattr(reason, "strerror", None) or reason)
