"""Have md compare an array's mirrors or parity with its data, and wait for the answer."""

import time
from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel

from common.errors import IngestError
from storage.prepare.privilege import run_as_root
from storage.prepare.topology import Node

_POLL_SECONDS, _REPORT_SECONDS = 0.2, 30


class ArrayCheck(BaseModel):
    state: Literal["clean", "mismatched", "repaired", "skipped", "failed"]
    detail: str
    mismatched_sectors: int = 0


def check_array(array: Node, *, repair: bool, say: Callable[[str], None]) -> ArrayCheck:
    # Only levels with redundancy have this attribute.
    if not array.read("md/sync_action"):
        return ArrayCheck(state="skipped", detail=f"{array.path} has no redundancy to check")
    try:
        sectors = _run_pass(array, "repair" if repair else "check", say)
    except IngestError as error:
        return ArrayCheck(state="failed", detail=str(error))
    if not sectors:
        return ArrayCheck(state="clean", detail=f"{array.path} has no mismatch")
    found = f"{array.path}: {sectors:,} sectors differed from their mirror or parity"
    advice = "Once the copies and `ingest verify` are sound, scrub with --repair"
    return ArrayCheck(
        state="repaired" if repair else "mismatched",
        detail=f"{found}, which md has rewritten" if repair else f"{found}. {advice}",
        mismatched_sectors=sectors,
    )


def _run_pass(array: Node, action: str, say: Callable[[str], None]) -> int:
    # A check that an interrupted scrub or the system's own timer began is joined, not restarted.
    # Not one that the timer resumed part way: md counts only the mismatches from there on.
    joined = array.read("md/sync_action") == action and not array.number("md/sync_min")
    if not joined:
        _wait(array, say)
        if array.number("md/degraded"):
            raise IngestError(f"{array.path} has lost a disk: see `mdadm --detail {array.path}`")
        _set(array, "sync_min", "0")  # else it starts where an abandoned pass ended
        _set(array, "sync_action", action)
    say(f"md {action} of {array.path}")
    _wait(array, say)
    if array.number("md/sync_min") or array.number("md/degraded"):
        raise IngestError(f"The {action} of {array.path} ended early: see `dmesg`, and scrub again")
    return array.number("md/mismatch_cnt")


def _set(array: Node, attribute: str, value: str) -> None:
    run_as_root(["tee", array.folder / "md" / attribute], stdin=value)


def _wait(array: Node, say: Callable[[str], None]) -> None:
    reported = time.monotonic()
    while (action := array.read("md/sync_action")) not in ("idle", "frozen", ""):
        done, _, total = array.read("md/sync_completed").partition(" / ")
        if total and time.monotonic() - reported > _REPORT_SECONDS:
            say(f"md {action} of {array.path}: {int(done) / int(total):.0%}")
            reported = time.monotonic()
        time.sleep(_POLL_SECONDS)
    if action != "idle":
        raise IngestError(f"{array.path} is frozen or has stopped: see /proc/mdstat")
