"""The settings on which a plan depends."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class PlanSettings:
    as_of: datetime | None
    store: Path | None
    data_folder: Path
    scratch_folder: Path
    mysql_folder: Path | None
    keep_free: int
    compact_from: int
    wave_bundles: int | None
    delete_copies: bool
    load: Literal["auto", "sql", "import"]
    engine: str | None
