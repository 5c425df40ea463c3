"""Reading ingest.toml."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from common.errors import Refused

_PATHS = (
    *("store", "scratch", "data_dir", "mysql_folder", "metrics_file"),
    *("signing_key", "tls_certificate", "tls_key"),
)


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        text = file.read_text("utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise Refused(f"Cannot read the settings file {file}: {error.strerror}.") from None
    except UnicodeError:
        raise Refused(f"{file} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().split("\n")[-1]
        raise Refused(
            f"{file} is not valid TOML: {error}.\n    {_shown(line)}\n"
            'Values look like "/mnt/data", "2GB", 4, true and 2025-01-31.'
        ) from None


def _shown(line: str) -> str:
    """Without what could be a password, and with names for characters that mislead the eye."""
    if re.search(r"(?i)\bdb\b|://|@|pass|key|auth|secret|token|notif", line):
        start = re.match(r"[^=:@]*=[\s\"'\u2018-\u201e\u200b]*", line)
        line = f"{start[0] if start else ''}... (the rest can hold a password)"
    return "".join(
        each
        if " " <= each <= "~" or each == "\t" or each.isalnum()
        else f"<{unicodedata.name(each, f'U+{ord(each):04X}')}>"
        for each in line[:200]
    )


def read_settings_file(file: Path) -> dict[str, Any]:
    table = _read_toml(file)
    values = {name.replace("-", "_"): value for name, value in table.items()}
    for name in (*_PATHS, "source", "log_list"):
        if isinstance(values.get(name), str) and not values[name].strip():
            raise Refused(f"{file}: {name} is empty. Give it a path, or delete its line.")
    for name in _PATHS:
        if isinstance(values.get(name), str):
            values[name] = file.parent / Path(values[name]).expanduser()
    for name in values.keys() & {"source", "log_list"}:
        values[name] = _beside(file, values[name])
    storage = values.get("storage")
    if isinstance(storage, dict) and isinstance(devices := storage.get("devices"), list):
        storage["devices"] = [_beside(file, each) for each in devices]
    return values


def _beside(file: Path, place: object) -> object:
    """A path in the file is relative to it. host:path, serial:NUMBER and the like are no paths."""
    if isinstance(place, str) and not re.match(r"[^/]+:", place):
        return str(file.parent / Path(place).expanduser())
    return place
