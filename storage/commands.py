"""The one way to run another program and wait for it."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from common.errors import IngestError
from common.text import printable

# Ordinary users often lack these on PATH, and many storage tools live there.
SYSTEM_PATH = "/usr/local/sbin:/usr/sbin:/sbin"


class CommandFailed(IngestError):
    pass


def search_path() -> str:
    return f"{os.environ.get('PATH', os.defpath)}:{SYSTEM_PATH}"


def installed(program: str) -> bool:
    return shutil.which(program, path=search_path()) is not None


def run(
    arguments: Sequence[str | os.PathLike[str]],
    *,
    check: bool = True,
    stdin: str = "",
    environment: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run an argument list, never a shell string, and capture what it prints."""
    words = [os.fspath(argument) for argument in arguments]
    try:
        result = subprocess.run(
            words,
            input=stdin,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            env={**os.environ, "PATH": search_path(), "LC_ALL": "C", **(environment or {})},
            timeout=timeout,
        )
    except FileNotFoundError:
        raise CommandFailed(f"{words[0]} is not installed, or not on PATH.") from None
    except subprocess.TimeoutExpired:
        raise CommandFailed(f"`{shlex.join(words)}` gave no answer in {timeout} s.") from None
    if check and result.returncode:
        said = printable(" ".join((result.stderr or result.stdout).split()))
        if len(said) > 1000:  # the cause can come first, before a page of usage
            said = f"{said[:500]} ... {said[-500:]}"
        raise CommandFailed(f"`{shlex.join(words)}` failed with status {result.returncode}: {said}")
    return result
