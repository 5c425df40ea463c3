"""Build, measure and remove each layout in turn."""

from collections.abc import Sequence
from pathlib import Path

from common.errors import IngestError, Refused
from storage.iobench.suite import measure
from storage.prepare import execution
from storage.prepare.execution import Say
from storage.prepare.layout import KIB, STRIPED, Layout
from storage.prepare.privilege import run_as_root
from storage.prepare.recipes import mount_command
from storage.prepare.stack import observe
from storage.prepare.steps import Plan
from storage.prepare.tokens import check_same_disks, check_token, check_within
from storage.prepare.topology import mount_at, read_mounts
from storage.sweep.candidates import KEY_FILE
from storage.sweep.planning import Effort, plan_sweep
from storage.sweep.ranking import SweepResult, Trial, ranked
from storage.sweep.small_files import measure_small_files


def run_sweep(
    layouts: Sequence[Layout],
    protected: Sequence[Path],
    effort: Effort,
    *,
    token: str,
    wipe: bool,
    say: Say,
) -> SweepResult:
    """Leaves the disks blank, also after Ctrl-C. A layout that fails does not stop the others."""
    with execution.only_one_at_a_time():
        agreed = plan_sweep(layouts, protected, effort, wipe=wipe)
        execution.check_runnable(agreed)
        check_token(agreed, token)
        _clear(layouts[0], protected, agreed, say)
        trials = []
        for number, layout in enumerate(layouts, 1):
            say(f"Layout {number} of {len(layouts)}: {layout.summary}")
            try:
                trials.append(_try(layout, protected, effort, agreed, lambda s: say(f"  {s}")))
            finally:
                _clear(layout, protected, agreed, lambda s: say(f"  {s}"))
    return SweepResult(disks=list(map(str, agreed.disks)), trials=ranked(trials))


def _try(
    layout: Layout, protected: Sequence[Path], effort: Effort, agreed: Plan, say: Say
) -> Trial:
    trial = Trial(layout=layout.summary, settings=_settings(layout))
    try:
        execution.build(
            layout, protected, lambda plan: check_within(plan, agreed), wipe=True, say=say
        )
        say("Measure reading and writing")
        trial.io = measure(
            layout.mount, size=effort.size, seconds=effort.seconds, method=effort.method
        )
        say(f"Measure {effort.files:,} small files")
        trial.small_files = measure_small_files(
            layout.mount, effort.files, lambda: _remount(layout)
        )
    except IngestError as error:
        trial.problem = str(error).splitlines()[0]
        say(f"Failed: {trial.problem}")
    return trial


def _remount(layout: Layout) -> None:
    """Forgets this filesystem's cached names and pages, and no other's."""
    mount = mount_at(layout.mount, read_mounts())
    if not mount:
        raise IngestError(f"{layout.mount} was unmounted during the measurement.")
    run_as_root(["umount", layout.mount])
    run_as_root(mount_command(layout, mount.source))


def _clear(layout: Layout, protected: Sequence[Path], agreed: Plan, say: Say) -> None:
    if not observe(layout, protected).members:
        return
    try:
        execution.remove(
            layout, protected, lambda plan: check_same_disks(plan, agreed), wipe=True, say=say
        )
    except Refused as refusal:
        raise IngestError(f"{refusal}\nThe next sweep removes what this one has left.") from None
    run_as_root(["rm", "--force", KEY_FILE])
    run_as_root(["rmdir", layout.mount], check=False)


def _settings(layout: Layout) -> dict[str, str]:
    settings: dict[str, str] = {"array": layout.array}
    if layout.array in STRIPED:
        settings["chunk"] = f"{layout.chunk // KIB}KiB"
    if layout.array == "raid5":
        settings["parity"] = layout.parity
    return settings | {"encryption": layout.encryption, "filesystem": layout.filesystem}
