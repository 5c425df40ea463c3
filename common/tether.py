"""Starting a server that cannot outlive us, even when we are killed."""

import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from os import getpid
from typing import Any

_LAUNCHER = """
import ctypes, os, signal, sys
ctypes.CDLL(None).prctl(1, signal.SIGTERM)  # PR_SET_PDEATHSIG
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""

# The kernel sends the signal when the starting thread ends, so one that lives on starts them all.
_starter = ThreadPoolExecutor(1, "tether")


def start_tethered(arguments: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """It has a session of its own, so Ctrl-C reaches only us and we stop it in good order."""
    command = [sys.executable, "-IS", "-c", _LAUNCHER, str(getpid()), *arguments]
    options |= {"stdin": subprocess.DEVNULL, "start_new_session": True}
    return _starter.submit(lambda: subprocess.Popen(command, **options)).result()
