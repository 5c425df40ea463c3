"""What the shell offers for --server. It runs at each Tab, so it imports and reads little."""

import os
import re
from contextlib import suppress
from pathlib import Path

import typer

from common.errors import IngestError
from ctmap.logs import bundle_folders, short_name
from runtime.settings_file import read_settings_file

_PLAIN = re.compile(r"\w[\w.+-]*", re.ASCII)  # the shell would act on any other character


def log_names(context: typer.Context) -> list[str]:
    """The store stands in for a source that is unplugged or on another host."""
    from_file = {}
    with suppress(IngestError):
        from_file = read_settings_file(Path(os.environ.get("INGEST_CONFIG") or "ingest.toml"))
    for name in ("source", "store"):
        place = context.params.get(name) or os.environ.get(f"INGEST_{name.upper()}")
        if (place := place or from_file.get(name)) and (names := _logs_in(str(place))):
            return names
    return []


def _logs_in(place: str) -> list[str]:
    names = set()
    for folder in Path(place).expanduser().glob("*/"):
        with suppress(OSError):
            if bundle_folders(folder):
                names.add(short_name(folder.name))
    return sorted(filter(_PLAIN.fullmatch, names))
