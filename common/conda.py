"""Installing a package from conda-forge. The build uses it too, for Rust."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from common.errors import Refused

# It has a process of its own and ends abruptly, since rattler's threads abort Python's usual exit.
_INSTALLER = """
import asyncio, os, sys, rattler
async def install(wanted, prefix):
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [wanted], virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)
try:
    asyncio.run(install(*sys.argv[1:]))
except Exception as error:
    sys.exit(str(error))
os._exit(0)
"""


def installed(
    package: str,
    series: str,
    prefix: Path,
    say: Callable[[str], None],
    way_out: str,
    finish: Callable[[Path], None] = lambda prefix: None,
) -> Path:
    """Gives the folder of its programs. `way_out` tells the user how to do without the install."""
    finished = prefix / "installed"
    with prefix.with_name("install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            say(f"Found no {package} to use. Installing {series} from conda-forge into {prefix}.")
            shutil.rmtree(prefix, ignore_errors=True)
            command = [sys.executable, "-Pc", _INSTALLER, f"{package} {series}.*", str(prefix)]
            # The installer shares the lock, in case it outlives this process.
            done = subprocess.run(command, stderr=subprocess.PIPE, pass_fds=[lock.fileno()])
            if done.returncode:
                cause = " ".join(os.fsdecode(done.stderr).split()).rstrip(".")
                raise Refused(
                    f"Could not install {package} from conda-forge: {cause}. Check the network "
                    f"and the free space, or {way_out}."
                )
            finish(prefix)
            finished.touch()
    return prefix / "bin"
