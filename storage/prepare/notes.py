"""How far `apply` got with a layout that has no lines in the boot files to say so.

A filesystem with a damaged superblock looks like one that was never made. These notes tell the
two apart. Each is an empty file.
"""

from pathlib import Path

from storage.prepare.devices import Device, Signature
from storage.prepare.host import NOTES, Host
from storage.prepare.layout import Layout
from storage.prepare.marks import FORMAT_VERSION
from storage.prepare.stack import UNFINISHED, Stack
from storage.prepare.steps import Step, step


def _notes(stack: Stack) -> tuple[Path, Path]:
    stem = f"{stack.marks.name}-{stack.marks.stack_id}.v{FORMAT_VERSION}"
    return NOTES / f"{stem}.begun", NOTES / f"{stem}.finished"


def maybe_lost(layout: Layout, stack: Stack, host: Host) -> list[Device]:
    """The device on which a damaged filesystem may lie, which then counts as data."""
    begun, finished = _notes(stack)
    # A lone disk has no other layer that would show that it was ours.
    was_ours = stack.members or (layout.array == "none" and finished in host.notes)
    if layout.persist or stack.filesystem or begun in host.notes or not was_ours:
        return []
    device = stack.top or stack.disks[0]
    # With the note's time, a token covers this filesystem and no later one.
    made = str(host.notes.get(finished, ""))
    lost = Signature(device=device.path, type="what may be a damaged filesystem", uuid=made)
    return [device.model_copy(update={"signatures": [lost]})]


def with_notes(steps: list[Step], stack: Stack, host: Host) -> list[Step]:
    """The steps that lead to a whole filesystem, between their notes."""
    begun, finished = _notes(stack)
    begin = _note("Note that the layout is begun", begun, finished)
    finish = _note("Note that the layout has its filesystem", finished, begun)
    if stack.filesystem and stack.filesystem.label != UNFINISHED:
        return [*[finish] * (begun in host.notes), *steps]
    return [*[begin] * (begun not in host.notes), *steps, finish]


def forget(stack: Stack, host: Host) -> list[Step]:
    present = [str(note) for note in _notes(stack) if note in host.notes]
    remove = step("Remove the layout's notes", ["rm", "--force", *present])
    return [remove.model_copy(update={"optional": True})] if present else []


def _note(title: str, new: Path, old: Path) -> Step:
    commands = (
        ["install", "-D", "--mode=644", "/dev/null", str(new)],
        ["rm", "--force", str(old)],
        ["sync", str(NOTES)],
    )
    # A machine with a read-only root can do without.
    return step(title, *commands).model_copy(update={"optional": True, "once": True})
