"""Starting a server that cannot outlive its users, even when they are killed."""

import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from os import getpid
from pathlib import Path
from typing import Any

_LAUNCHER = """
import ctypes, os, signal, sys
ctypes.CDLL(None).prctl(1, signal.SIGTERM)  # PR_SET_PDEATHSIG
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""

# The server gets a child, which waits until nobody else has the lock, and ends with the server.
_SHARED_LAUNCHER = """
import ctypes, fcntl, os, signal, sys
server, users = os.getpid(), open(sys.argv[1])
if os.fork():
    os.execv(sys.argv[2], sys.argv[2:])
ctypes.CDLL(None).prctl(1, signal.SIGKILL)
if os.getppid() == server:
    fcntl.flock(users, fcntl.LOCK_EX)
    os.kill(server, signal.SIGTERM)
    signal.pause()
"""

# The kernel sends the signal when the starting thread ends, so one that lives on starts them all.
_starter = ThreadPoolExecutor(1, "tether")


def start_tethered(arguments: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """It has a session of its own, so Ctrl-C reaches only us and we stop it in good order."""
    command = [sys.executable, "-IS", "-c", _LAUNCHER, str(getpid()), *arguments]
    options |= {"stdin": subprocess.DEVNULL, "start_new_session": True}
    return _starter.submit(lambda: subprocess.Popen(command, **options)).result()


def start_shared(
    arguments: Sequence[str], users: Path, **options: Any
) -> "subprocess.Popen[bytes]":
    """It runs for as long as any process has a shared `flock` on `users`."""
    command = [sys.executable, "-IS", "-c", _SHARED_LAUNCHER, str(users), *arguments]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
