"""Finding a mysqld, or installing one from conda-forge."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import platformdirs

from common.conda import installed

_DEFAULT_SERIES = "8.4"
_APPARMOR = Path("/etc/apparmor.d")


def find_mysqld(say: Callable[[str], None], series: str | None = None) -> Path:
    """A mysqld of this series, such as "8.4", or else of any series that can hold a map."""
    for folder in (*os.get_exec_path(), "/usr/sbin"):
        found = shutil.which("mysqld", path=folder)
        if not found or _is_confined(found):
            continue
        if (its_series := _series_of(found)) and series in (None, its_series):
            return Path(found)
    series = series or _DEFAULT_SERIES
    way_out = f"put a mysqld {series} on PATH, or name a server with --db"
    return installed("mysql-server", series, _own(f"mysql-{series}"), say, way_out) / "mysqld"


def find_client(program: str, say: Callable[[str], None]) -> Path:
    """MySQL's `mysql` or `mysqldump`. MariaDB's have the same names and other options."""
    if (found := shutil.which(program)) and _series_of(found):
        return Path(found)
    prefix, way_out = _own(f"mysql-client-{_DEFAULT_SERIES}"), f"put MySQL's {program} on PATH"
    return installed("mysql-client", _DEFAULT_SERIES, prefix, say, way_out) / program


def _own(name: str) -> Path:
    return platformdirs.user_data_path("ct-ingest", ensure_exists=True) / name


def _is_confined(program: str) -> bool:
    """Ubuntu's AppArmor profile keeps its mysqld out of every folder but the system's own."""
    name = ".".join(Path(program).resolve().parts[1:])
    return (_APPARMOR / name).exists() and not (_APPARMOR / "disable" / name).exists()


def _series_of(program: str) -> str | None:
    """Gives None if it cannot hold the map, as with Debian's `mysqld`, which is MariaDB."""
    said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    found = re.search(r"Ver ((\d+)\.\d+)", said)
    return found[1] if found and "MariaDB" not in said and int(found[2]) >= 8 else None
