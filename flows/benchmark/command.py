"""Timing `ingest run` as a person starts it: with Python's start, Prefect and the checks."""

import json
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from common.errors import IngestError
from common.tether import start_tethered
from common.text import printable
from ctmap.logs import Log
from flows.settings import FILE_VARIABLE


def time_command(settings: Mapping[str, object], log: Log, home: Path) -> tuple[float, str | None]:
    """Gives its seconds and its root. No setting reaches it but these."""
    file, result, said = (home / f"command.{ending}" for ending in ("toml", "json", "log"))
    file.touch()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("INGEST_")}
    environment |= {f"INGEST_{k.upper()}": str(v) for k, v in settings.items() if v is not None}
    environment[FILE_VARIABLE] = str(file)
    command = [sys.executable, "-P", "-m", "cli", "run", "--json", log.location]
    with result.open("w") as stdout, said.open("w") as stderr:
        began = time.monotonic()
        process = start_tethered(command, stdout=stdout, stderr=stderr, env=environment)
        try:
            status = process.wait()
        finally:
            process.kill()
        seconds = time.monotonic() - began
    if status not in (0, 3):  # an unreadable bundle stops no other trial either
        raise IngestError(f"In the benchmark: {printable(said.read_bytes()[-500:])}")
    return seconds, json.loads(result.read_text())["root"]
