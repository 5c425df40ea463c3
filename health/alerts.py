"""Telling a person of problems: once when one appears, daily while it lasts, and when all is well.

The URLs hold tokens, so no message, log or error of ours names them.
"""

import fcntl
import json
import logging
import os
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import apprise
import platformdirs
from pydantic import BaseModel

from common.errors import IngestError, Refused
from common.text import printable
from runtime.settings import Settings

REMIND_AFTER = 23 * 3600  # less than a day, or a nightly run would remind every other night
QUIET_FOR = 3600  # before a problem counts as over, so that one that comes and goes is told once
_SECONDS_TO_SEND, _LONGEST_TEXT = 20, 600


class _Told(BaseModel):
    """The problems that a person has heard of."""

    version: int = 1
    sent: float = 0
    seen: dict[str, float] = {}  # when each kind was last there


def receivers(settings: Settings) -> apprise.Apprise:
    logging.getLogger("apprise").propagate = False  # its lines quote the URL
    found = apprise.Apprise()
    if not (settings.notify and found.add(settings.notify.get_secret_value())):
        raise Refused(
            "The setting notify needs Apprise URLs, such as mailtos://USER:PASSWORD@HOST, "
            "ntfys://HOST/TOPIC or jsons://HOST/PATH, with spaces between several."
        )
    return found


def deliver(
    to: apprise.Apprise, title: str, body: str, kind: str = "info"
) -> apprise.AppriseResult:
    """The result is true if all the receivers took the message."""
    return to.notify(
        body,
        f"ct-ingest on {socket.gethostname()}: {title}",
        kind,
        apprise.NotifyFormat.TEXT,  # so that Apprise escapes it for HTML and Markdown
        timeout=_SECONDS_TO_SEND,
    )


def send(
    settings: Settings, title: str, body: str, kind: str = "info", to_all: bool = False
) -> None:
    """One receiver is enough, unless `to_all`: a broken one would have the others flooded."""
    results = deliver(receivers(settings), title, body, kind)
    taken = sum(map(bool, results))
    if not taken or (to_all and not results):
        raise IngestError(
            f"The message reached {taken} of the receivers in the setting notify. Check their "
            "URLs and that they are up, then try `ingest doctor --notify`."
        )


def tell(settings: Settings, problems: Mapping[str, str], now: float | None = None) -> None:
    """`problems` are all that there are, by kind. What is not delivered is due again next time."""
    now = now or time.time()
    with _memory(settings) as told:
        lasting = {kind: at for kind, at in told.seen.items() if now - at < QUIET_FOR}
        if problems:
            if problems.keys() - told.seen.keys() or now - told.sent > REMIND_AFTER:
                title = ", ".join(kind.replace("_", " ") for kind in problems)
                lines = (printable(text[:_LONGEST_TEXT]) for text in problems.values())
                send(settings, title, "\n\n".join(lines), "failure")
                told.sent = now
            told.seen = lasting | dict.fromkeys(problems, now)
        elif told.seen and not lasting:
            send(settings, "all is well", "The problems are over.", "success")
            told.seen = {}


@contextmanager
def _memory(settings: Settings) -> Iterator[_Told]:
    """Locked, since a run and `serve` can notice a problem at once. Without it, all is news."""
    with ExitStack() as stack:
        told, file = _Told(), None
        with suppress(OSError, ValueError):
            handle = os.open(_memory_file(settings), os.O_RDWR | os.O_CREAT, 0o644)
            file = stack.enter_context(os.fdopen(handle, "r+"))
            fcntl.flock(file, fcntl.LOCK_EX)
            told = _Told.model_validate_json(file.read())
        yield told
        if file:  # in place, which a full disk allows
            file.seek(0)
            json.dump(told.model_dump(), file)
            file.truncate()


def _memory_file(settings: Settings) -> Path:
    folder = settings.data_folder
    if folder.is_dir():
        return folder / "alerts.json"
    # Its disk is not mounted, which is itself worth a message, and only one.
    name = f"alerts-{sha256(bytes(folder)).hexdigest()[:12]}.json"
    return platformdirs.user_cache_path("ct-ingest", ensure_exists=True) / name
