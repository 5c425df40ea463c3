"""The first step of a run: is the layout there?"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from common.errors import IngestError, Refused
from storage.prepare.aoe import attach_missing
from storage.prepare.execution import apply_layout
from storage.prepare.layout import parse_layout
from storage.prepare.status import read_status
from storage.prepare.tokens import allows_wipe


def mount_point(table: dict[str, Any]) -> Path:
    return parse_layout(table).mount


def ensure_layout(
    table: dict[str, Any],
    *,
    token: str | None,
    protected: Sequence[Path],
    say: Callable[[str], None],
) -> None:
    """Check the mounted layout, which needs no root. Prepare a missing one only with a token.

    A run has no `--wipe`, so data is erased only by a token from `plan --wipe`, and then only
    the data which that plan showed.
    """
    layout = parse_layout(table)
    status = read_status(layout)
    if not status.mounted and not token:
        raise Refused(
            f"Nothing is mounted at {layout.mount}, where [storage] expects its disks. "
            "Run `ingest storage plan`, then `ingest storage apply` or give the run its token."
        )
    # The boot files come last, so an earlier run can have ended between the mount and them.
    unrecorded = any(check.name == "boot" and check.state != "ok" for check in status.checks)
    if token and (not status.mounted or unrecorded):
        attach_missing(layout.devices)
        try:
            status = apply_layout(layout, protected, token=token, wipe=allows_wipe(token), say=say)
        except Refused as refusal:
            raise Refused(f"{refusal}\nA run takes its token from `ingest storage plan`.") from None
    for check in status.checks:
        if check.name == "mount" and check.state == "failed":
            raise IngestError(f"{layout.mount} cannot be written: {check.detail}. See `dmesg`.")
        if check.state != "ok":
            say(f"Warning: {layout.mount}: {check.name}: {check.detail}")
