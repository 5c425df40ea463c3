"""Whether a fetched log is still meant to grow. Then an old head is a problem."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import AwareDatetime, BaseModel, ValidationError

from common.files import write_whole
from ctlog.errors import LogError

if TYPE_CHECKING:  # `ingest status` needs no HTTP client
    from ctlog.loglist import LogInfo

FILE = "proofs/live.json"


class _Live(BaseModel):
    version: Literal[1] = 1
    until: AwareDatetime | None  # the end of the log's interval of expiry times, if it has one


def note_liveness(server_folder: Path, log: "LogInfo") -> None:
    """Keep what the log list says, since `ingest status` reads no list."""
    file, content = server_folder / FILE, _Live(until=log.ends).model_dump_json().encode()
    if log.is_closed:
        file.unlink(missing_ok=True)
    elif file.parent.is_dir() and not (file.exists() and file.read_bytes() == content):
        write_whole(file, content)


def is_live(server_folder: Path) -> bool:
    try:
        until = _Live.model_validate_json((server_folder / FILE).read_bytes()).until
    except FileNotFoundError:
        return False
    except ValidationError:
        raise LogError(f"{server_folder / FILE} is damaged. The next fetch renews it.") from None
    return not until or until > datetime.now(UTC)
