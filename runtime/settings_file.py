"""Reading ingest.toml."""

import re
import tomllib
from pathlib import Path
from typing import Any

from ctmap.errors import Refused


def read_settings_file(file: Path) -> dict[str, Any]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text)
    except OSError as error:
        raise Refused(f"Cannot read the settings file {file}: {error.strerror}.") from None
    except UnicodeError:
        raise Refused(f"{file} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise Refused(f"{file} is not valid TOML: {error}. {_toml_advice(text, error)}") from None
    values = {name.replace("-", "_"): value for name, value in table.items()}
    for name in ("store", "scratch", "data_dir"):
        if isinstance(values.get(name), str):
            values[name] = file.parent / Path(values[name]).expanduser()
    if "source" in values:
        values["source"] = _beside(file, values["source"])
    storage = values.get("storage")
    if isinstance(storage, dict) and isinstance(devices := storage.get("devices"), list):
        storage["devices"] = [_beside(file, each) for each in devices]
    return values


def _beside(file: Path, place: object) -> object:
    """A path in the file is relative to it. host:path, serial:NUMBER and the like are no paths."""
    if isinstance(place, str) and not re.match(r"[^/]+:", place):
        return str(file.parent / Path(place).expanduser())
    return place


def _toml_advice(text: str, error: tomllib.TOMLDecodeError) -> str:
    """It does not quote the line, which can hold a password."""
    number = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1] if number else ""
    if "\\" in line:
        return "In double quotes a backslash starts an escape: use /, or single quotes."
    if re.search(r"=\s*(true|false|yes|no|on|off)\b", line, re.IGNORECASE):
        return "A switch is true or false, in lower case."
    if re.search(r"=\s*\d+[./-]\d+[./-]\d", line):
        return "Write a date as 2025-01-31."
    return 'Text, sizes and paths need plain quotes, as in store = "/mnt/data/store".'
