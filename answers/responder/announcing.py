"""Which responders should be running on a data folder: a file for each, until it is stopped."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from common.files import write_whole

FOLDER = "responders"
_VERSION = 1


class Announced(NamedTuple):
    url: str
    public_key: str


@contextmanager
def announcing(data_folder: Path, responder: Announced) -> Iterator[None]:
    """The file of a responder that was killed or failed stays, so that `status` misses it."""
    folder = data_folder / FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    for other in folder.glob("*.json"):  # this one takes the place of those
        with suppress(OSError), other.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            other.unlink()
    path = folder / f"{quote(responder.url.partition('//')[2], safe='')}.json"
    write_whole(path, json.dumps({"version": _VERSION, **responder._asdict()}).encode())
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        try:
            yield
        except KeyboardInterrupt:
            path.unlink(missing_ok=True)
            raise
        path.unlink(missing_ok=True)


def announced(data_folder: Path) -> list[Announced]:
    found = []
    for path in sorted((data_folder / FOLDER).glob("*.json")):
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            document = json.loads(path.read_bytes())
            if document["version"] == _VERSION:
                found.append(Announced(document["url"], document["public_key"]))
    return found
