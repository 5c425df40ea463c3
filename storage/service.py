"""The map server's systemd unit: is it running, stop it, start it."""

import re
import subprocess
import time

from common.errors import IngestError, Refused
from common.text import printable
from storage import commands

_RUNNING = {"active", "activating", "reloading", "refreshing"}
_NOT_RUNNING = {"inactive", "failed", "maintenance", "unknown"}
_STATUS_NOT_RUNNING, _STATUS_NO_SUCH_UNIT = 3, 4
_POLL_SECONDS, _STOP_SECONDS = 0.2, 300  # by default systemd allows each step of a stop 90 s
# systemctl would read a leading dash as an option, and a wildcard as many units.
_UNIT_NAME = re.compile(r"[\w:.@\\][\w:.@\\-]*", re.ASCII)
_DENIED = re.compile(r"access denied|authentication|permission denied|not permitted", re.I)
_UNKNOWN = re.compile(r"Unit \S+ (not found|not loaded|could not be found)")


def is_active(unit: str) -> bool:
    """Whether the unit is running, or on its way up. Waits for one that is on its way down."""
    answer = _settled_state(unit)
    state = answer.stdout.strip()
    if state in _RUNNING or answer.returncode == 0:
        return True
    if state not in _NOT_RUNNING and answer.returncode != _STATUS_NOT_RUNNING:
        raise Refused(
            f"Cannot ask systemd about {unit}: {_said(answer)} If systemd does not run the map "
            "server, remove the setting map_server_unit and stop the server yourself."
        )
    # Older versions of systemd call a misspelt unit "inactive", like a stopped one.
    if answer.returncode == _STATUS_NO_SUCH_UNIT or (
        "LoadState=not-found" in _systemctl("show", unit, "--property=LoadState").stdout
    ):
        raise _unknown_unit(unit)
    return False


def state_of(unit: str) -> str:
    """systemd's word for it, such as active or failed. It does not wait."""
    state = _systemctl("is-active", unit).stdout.strip()
    if state in _RUNNING or state == "deactivating":
        return state
    is_active(unit)  # refuses a unit that systemd does not know
    return printable(state)


def check_control(unit: str) -> None:
    """Refuse a running unit that this user may not manage. Starting it again changes nothing."""
    _change("start", unit, "--no-block")


def stop(unit: str) -> None:
    """Stop the unit and wait until it has stopped."""
    _change("stop", unit)


def start(unit: str) -> None:
    """Start the unit and wait until systemd counts it as started."""
    _change("start", unit)


def _settled_state(unit: str) -> subprocess.CompletedProcess[str]:
    """A unit that is deactivating still runs, and may be half way through a restart."""
    deadline = time.monotonic() + _STOP_SECONDS
    while (answer := _systemctl("is-active", unit)).stdout.strip() == "deactivating":
        if time.monotonic() >= deadline:
            raise Refused(
                f"{unit} is still stopping. See `systemctl status {unit}`, and run again."
            )
        time.sleep(_POLL_SECONDS)
    return answer


def _change(verb: str, unit: str, *options: str) -> None:
    answer = _systemctl(verb, unit, *options)
    if answer.returncode == 0:
        return
    said = _said(answer)
    if _UNKNOWN.search(said):
        raise _unknown_unit(unit)
    if _DENIED.search(said):
        raise Refused(
            f"This user may not stop and start {unit}: {said} Run as root, or give the user "
            "org.freedesktop.systemd1.manage-units for this unit in a polkit rule."
        )
    raise IngestError(f"Cannot {verb} {unit}: {said} `journalctl -u {unit}` has the details.")


def _systemctl(verb: str, unit: str, *options: str) -> subprocess.CompletedProcess[str]:
    if not _UNIT_NAME.fullmatch(unit):
        raise Refused(
            f"map_server_unit: '{printable(unit)}' is not a unit's name, such as mapserver.service."
        )
    try:
        return commands.run(["systemctl", verb, unit, *options, "--no-ask-password"], check=False)
    except commands.CommandFailed as error:
        raise Refused(f"{error} The setting map_server_unit needs systemd.") from None


def _unknown_unit(unit: str) -> Refused:
    return Refused(
        f"systemd has no unit {unit}. Correct the setting map_server_unit: "
        "`systemctl list-unit-files --type=service` lists the names."
    )


def _said(answer: subprocess.CompletedProcess[str]) -> str:
    text = " ".join((answer.stderr or answer.stdout).split()) or f"status {answer.returncode}"
    return printable(text).rstrip(".") + "."
