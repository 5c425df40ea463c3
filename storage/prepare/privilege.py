"""Run single commands as root, through sudo unless we are root already."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from common.errors import Refused
from storage.commands import CommandFailed, installed, run

# Not every line that begins with "sudo:": it also warns, and then runs the command.
_SUDO_REFUSED = re.compile(
    r"sudo: (a (password|terminal) is required|no tty present|\d+ incorrect password)"
    r"|is not in the sudoers|is not allowed to (run sudo|execute)|may not run sudo"
    r"|prevents sudo from|have the setuid bit"
)


def is_root() -> bool:
    return os.geteuid() == 0


def run_as_root(
    arguments: Sequence[str | Path], *, check: bool = True, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    try:
        return run(as_root(arguments), check=check, stdin=stdin)
    except CommandFailed as failure:
        if not is_root() and _SUDO_REFUSED.search(str(failure)):
            advice = "Run `sudo -v` first, or be root."
            raise Refused(f"sudo would not run {arguments[0]}. {advice}") from None
        raise


def as_root(arguments: Sequence[str | Path]) -> list[str]:
    words = [str(argument) for argument in arguments]
    if is_root():
        return words
    if not installed("sudo"):
        raise Refused(f"{words[0]} needs root, and sudo is not installed. Run this as root.")
    return ["sudo", "--", *words]


def read_device(arguments: Sequence[str], device: str) -> str:
    """The output of a command that only reads a device, with root only if that takes root."""
    runner = run if os.access(device, os.R_OK) else run_as_root
    return runner([*arguments, device]).stdout
