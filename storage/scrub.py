"""Look for silent damage: in the array's redundancy, and in the copied bundles."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, computed_field

from common.errors import IngestError, Refused
from common.text import count_text, printable
from storage.copying.folder import require_store
from storage.copying.scrub import check_copies, recopy
from storage.prepare.layout import parse_layout
from storage.prepare.parity import ArrayCheck, check_array
from storage.prepare.status import array_below
from storage.prepare.topology import Node, mount_at, read_mounts

SCRUB_VERSION = 1


class Damage(BaseModel):
    bundle: str  # the log's folder and the bundle's name in it
    reason: str
    recopied: bool = False
    recopy_problem: str | None = None


class ScrubResult(BaseModel):
    version: int = SCRUB_VERSION
    array: ArrayCheck
    store: Path | None  # None if no copies were checked
    damaged: list[Damage] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        """Whether no damage is left, and nothing that was to be checked went unchecked."""
        sound = self.array.state not in ("mismatched", "failed")
        return sound and all(damage.recopied for damage in self.damaged)

    @property
    def lines(self) -> list[str]:
        """The findings in sentences, for a terminal or a flow's log."""
        lines = [f"Array: {self.array.detail.rstrip('.')}."]
        if not self.store:
            return [*lines, "Copies: not checked, since no store is set."]
        found = count_text(len(self.damaged), "damaged bundle")
        lines.append(f"Copies: {found} in {printable(str(self.store))}.")
        for damage in self.damaged:
            remedy = "copied again" if damage.recopied else "--recopy copies it again"
            remedy = f"not copied: {damage.recopy_problem}" if damage.recopy_problem else remedy
            lines.append(f"  {damage.bundle}: {damage.reason}; {remedy}.")
        return lines


def scrub(
    table: Mapping[str, Any] | None,
    *,
    store: Path | None,
    source: str | None = None,
    recopy: bool = False,
    repair: bool = False,
    say: Callable[[str], None] = lambda _: None,
) -> ScrubResult:
    """Check the array of the `[storage]` table, if any, and then the copies in the store, if any.

    Damage is a result, not an error. Only md's check needs root; without it the copies are
    still checked.
    """
    if not table and not store:
        raise Refused(
            "There is nothing to scrub. Give --store, or describe the disks in [storage]."
        )
    if recopy and not (source and store):
        raise Refused("--recopy copies from --source to --store. Set both.")
    if repair and not table:
        raise Refused("--repair is for an array. Describe it in [storage].")
    array = _mounted_array(table) if table else None
    if store:
        require_store(store)  # now, not after hours of checking the array
    if array:
        checked = check_array(array, repair=repair, say=say)
    else:
        checked = ArrayCheck(state="skipped", detail="not checked, since [storage] is not set")
    damaged = _check_copies(store, source if recopy else None, say) if store else []
    return ScrubResult(array=checked, store=store, damaged=damaged)


def _mounted_array(table: Mapping[str, Any]) -> Node:
    folder = parse_layout(table).mount
    mount = mount_at(folder, read_mounts())
    if not mount or not mount.node:
        raise Refused(f"No disk is mounted at {folder}. Mount it with `ingest storage apply`.")
    return array_below(mount.node)


def _check_copies(store: Path, source: str | None, say: Callable[[str], None]) -> list[Damage]:
    say(f"Reading every copy in {printable(str(store))}")
    copies = check_copies(store)
    problems: dict[str, str] = {}
    if source and copies:
        say(f"Copying {count_text(len(copies), 'bundle')} again")
        try:
            problems = recopy(source, store, copies)
        except IngestError as error:
            # An unplugged source must not lose the findings, which took hours.
            problems = {copy.path: str(error).rstrip(".") for copy in copies}
    return [
        Damage(
            bundle=printable(copy.path),
            reason=copy.reason,
            recopied=bool(source) and copy.path not in problems,
            recopy_problem=problems.get(copy.path),
        )
        for copy in copies
    ]
