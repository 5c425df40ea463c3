"""One plan, and so one consent, for a whole sweep."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from common.errors import Refused
from common.text import size_text
from storage.iobench.suite import Method, check_size, choose_method
from storage.prepare.geometry import capacity
from storage.prepare.guards import AOE_WARNING
from storage.prepare.host import read_host
from storage.prepare.layout import Layout
from storage.prepare.planning import draft_apply, seal
from storage.prepare.stack import Stack, new_marks, observe
from storage.prepare.steps import Plan
from storage.prepare.teardown import draft_teardown

# ext4 makes one inode for each 64 KiB of the largest filesystems, and more for smaller ones.
_ROOM_FOR_A_FILE = 64 * 1024


@dataclass(frozen=True)
class Effort:
    """How much each layout is measured."""

    size: int
    seconds: float
    files: int
    method: Method = "auto"

    def __post_init__(self) -> None:
        # Checked here, since the benchmark itself would complain only after the disks are erased.
        check_size(self.size)
        choose_method(self.method, self.seconds)
        if self.files < 1:
            raise Refused(f"--files is {self.files}, and must be at least 1.")


def plan_sweep(
    layouts: Sequence[Layout], protected: Sequence[Path], effort: Effort, *, wipe: bool
) -> Plan:
    stack = observe(layouts[0], protected)
    plan = Plan(action="sweep", layout=layouts[0], candidates=list(layouts), disks=stack.disks)
    plan.erases = [disk for disk in stack.disks if disk.signatures]
    blank = [disk.model_copy(update={"signatures": [], "uses": []}) for disk in stack.disks]
    refusals = []
    if stack.members:  # a killed sweep left its layout behind
        leftover = draft_teardown(layouts[0], stack, read_host(layouts[0]))
        refusals, plan.steps = leftover.refusals, leftover.steps
    for layout in layouts:
        host = read_host(layout)
        if stack.members:
            host = dataclasses.replace(
                host, mounted_source=None, mount_obstacle=None, taken_names=[]
            )
        disks = stack.disks if layout is layouts[0] and not stack.members else blank
        draft = draft_apply(layout, Stack(disks, new_marks(layout, disks)), host)
        if not stack.members:
            plan.erases += [device for device in draft.erases if device not in plan.erases]
        refusals += draft.refusals or _too_small(layout, plan, effort)
        titles = ({"title": f"{layout.summary}: {step.title}"} for step in draft.steps)
        plan.steps += [s.model_copy(update=t) for s, t in zip(draft.steps, titles, strict=True)]
    plan.refusals = list(dict.fromkeys(refusals))
    if plan.refusals:
        plan.steps = []
    if any(disk.over_network for disk in stack.disks):
        plan.warnings.append(AOE_WARNING)
    return seal(plan, wipe=wipe)


def _too_small(layout: Layout, plan: Plan, effort: Effort) -> list[str]:
    room = capacity(layout, [disk.size for disk in plan.disks])
    # The benchmark takes at most half of what the filesystem's own records leave.
    if effort.size > room // 3:
        return [f"The disks leave {size_text(room)}. Give a --size of under a third of that."]
    if effort.files > (most := room // _ROOM_FOR_A_FILE):
        return [f"The disks leave {size_text(room)}. Give --files of at most {most}."]
    return []
