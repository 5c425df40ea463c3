"""What a check is given, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from db.connection import Database
from report.record import RunRecord
from runtime.settings import Settings


@dataclass(frozen=True)
class Facts:
    settings: Settings
    # For the checks of the setup. With neither, the private MySQL has not been made yet.
    db: Database | None = None
    db_error: str | None = None
    # For the checks of operation: the JSON object of `ingest status`, and the latest runs first.
    status: Mapping[str, Any] = field(default_factory=dict)
    runs: Sequence[RunRecord] = ()


class Result(NamedTuple):
    state: Literal["ok", "warning", "failed"]
    text: str


def ok(text: str) -> Result:
    return Result("ok", text)


def warning(text: str) -> Result:
    return Result("warning", text)


def failed(text: str) -> Result:
    return Result("failed", text)
