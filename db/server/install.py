"""Finding a mysqld, or installing one from conda-forge."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import platformdirs

from common.errors import Refused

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
    return _installed(f"mysql-{series}", "mysql-server", series, say) / "mysqld"


def find_client(program: str, say: Callable[[str], None]) -> Path:
    """MySQL's `mysql` or `mysqldump`. MariaDB's have the same names and other options."""
    if (found := shutil.which(program)) and _series_of(found):
        return Path(found)
    name = f"mysql-client-{_DEFAULT_SERIES}"
    return _installed(name, "mysql-client", _DEFAULT_SERIES, say) / program


def _installed(name: str, package: str, series: str, say: Callable[[str], None]) -> Path:
    """The folder of the package's programs."""
    prefix = platformdirs.user_data_path("ct-ingest", ensure_exists=True) / name
    finished = prefix / "installed"
    with prefix.with_name("install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            say(f"Found no {package} to use. Installing {series} from conda-forge into {prefix}.")
            shutil.rmtree(prefix, ignore_errors=True)
            _install(prefix, series, package)
            finished.touch()
    return prefix / "bin"


def _is_confined(program: str) -> bool:
    """Ubuntu's AppArmor profile keeps its mysqld out of every folder but the system's own."""
    name = ".".join(Path(program).resolve().parts[1:])
    return (_APPARMOR / name).exists() and not (_APPARMOR / "disable" / name).exists()


def _series_of(program: str) -> str | None:
    """Gives None if it cannot hold the map, as with Debian's `mysqld`, which is MariaDB."""
    said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    found = re.search(r"Ver ((\d+)\.\d+)", said)
    return found[1] if found and "MariaDB" not in said and int(found[2]) >= 8 else None


def _install(prefix: Path, series: str, package: str = "mysql-server") -> None:
    import rattler

    async def solve_and_install() -> None:
        machine, wanted = rattler.VirtualPackage.detect(), [f"{package} {series}.*"]
        records = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors share no base class
        raise Refused(
            f"Could not install MySQL from conda-forge: {error}. Check the network, put a "
            f"mysqld {series} on PATH, or name a server with --db."
            if package == "mysql-server"
            else f"Could not install {package} from conda-forge: {error}. Check the network, or "
            "put MySQL's mysql and mysqldump on PATH."
        ) from None
