"""Carry out plans. This is the only module that changes a disk."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from common.errors import IngestError, Refused
from storage.commands import CommandFailed, run
from storage.prepare.devices import identify
from storage.prepare.host import udev_runs
from storage.prepare.layout import Layout
from storage.prepare.planning import plan_apply
from storage.prepare.privilege import run_as_root
from storage.prepare.status import Status, read_status
from storage.prepare.steps import Plan, Step
from storage.prepare.teardown import plan_teardown
from storage.prepare.tokens import check_token

Say = Callable[[str], None]
Consent = Callable[[Plan], None]  # raises Refused for a plan that the user has not agreed to
# Start the array; unlock it; mount it; hand it over; find nothing left to do.
_MOST_ROUNDS = 5


def check_permitted(plan: Plan) -> None:
    """Refuse a plan that no confirmation could make safe."""
    if plan.refusals:
        raise Refused("\n".join(plan.refusals))
    if plan.needs_wipe:
        contents = "; ".join(device.contents for device in plan.erases)
        raise Refused(f"The disks hold data: {contents}. Add --wipe to erase it.")


def check_runnable(plan: Plan) -> None:
    check_permitted(plan)
    for disk in plan.disks:
        if disk.image:
            raise Refused(f"{disk.path} is a file. Attach it with losetup, and name that device.")
    if plan.missing_packages:
        raise Refused(f"Install these packages first: {' '.join(plan.missing_packages)}.")


def apply_layout(
    layout: Layout, protected: Sequence[Path], *, token: str, wipe: bool, say: Say
) -> Status:
    """Build what is missing, then read the result back."""
    with only_one_at_a_time():
        build(layout, protected, lambda plan: check_token(plan, token), wipe=wipe, say=say)
    return read_status(layout, read_superblock=True)


def tear_down(
    layout: Layout, protected: Sequence[Path], *, token: str, wipe: bool, say: Say
) -> None:
    with only_one_at_a_time():
        remove(layout, protected, lambda plan: check_token(plan, token), wipe=wipe, say=say)


def build(
    layout: Layout, protected: Sequence[Path], consent: Consent, *, wipe: bool, say: Say
) -> None:
    _converge(lambda _: plan_apply(layout, protected, wipe=wipe), consent, say)


def remove(
    layout: Layout, protected: Sequence[Path], consent: Consent, *, wipe: bool, say: Say
) -> None:
    _converge(
        lambda first: plan_teardown(layout, protected, wipe=wipe, start_stopped=first), consent, say
    )


def _converge(make_plan: Callable[[bool], Plan], consent: Consent, say: Say) -> None:
    """Plan afresh and act, until nothing is left. Every round passes every guard."""
    done: list[Step] = []
    for round_number in range(_MOST_ROUNDS):
        try:
            plan = make_plan(round_number == 0)
            check_runnable(plan)
            if all(step.once and step in done for step in plan.steps):
                return
            consent(plan)
            for step in plan.steps:
                say(step.title)
                run_step(step, plan)
                done.append(step)
        except Refused as refusal:
            # "Refused" promises that nothing has changed.
            raise (IngestError(str(refusal)) if done else refusal) from None
    raise IngestError(f"This step ran but had no lasting effect: {plan.steps[0].title}.")


def run_step(step: Step, plan: Plan) -> None:
    if step.writes_disks:
        _check_same_disks(plan)
    try:
        for command in step.commands:
            run_as_root(command.arguments, stdin=command.stdin)
            if not step.change:
                settle()
    except CommandFailed as failure:
        if step.refusal:
            raise Refused(f"{failure} {step.refusal}") from None
        if not step.optional:
            advice = "Once that is put right, the same command goes on from here."
            raise IngestError(f"{failure}\n{advice}") from None


def settle() -> None:
    """udev opens each device that was written, and makes the links that the next step names."""
    if udev_runs():
        run(["udevadm", "settle", "--timeout=60"], check=False)


def _check_same_disks(plan: Plan) -> None:
    try:
        present = identify([disk.path for disk in plan.disks])
    except Refused as refusal:
        raise IngestError(f"A disk has gone since the plan was made: {refusal}") from None
    for planned, now in zip(plan.disks, present, strict=True):
        if (planned.identity, planned.size) != (now.identity, now.size):
            raise IngestError(f"{now} is no longer {planned}. Make a new plan.")


@contextlib.contextmanager
def only_one_at_a_time() -> Iterator[None]:
    # A folder that every user can open, so the lock needs neither root nor a file of its own.
    descriptor = os.open("/sys/block", os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused("Another storage command is changing disks. Wait for it.") from None
        yield
    finally:
        os.close(descriptor)
