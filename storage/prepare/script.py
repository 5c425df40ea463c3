"""A plan as a shell script, for those who want to read and run it themselves."""

import hashlib
import shlex

from common.text import printable
from storage.commands import run
from storage.prepare.devices import Device
from storage.prepare.execution import check_permitted
from storage.prepare.host import udev_runs
from storage.prepare.privilege import read_device
from storage.prepare.steps import PLAN_VERSION, Plan

_IDENTITY = ["lsblk", "--nodeps", "--noheadings", "--raw", "--bytes", "--output", "SIZE,SERIAL"]
_IMAGE_IDENTITY = ["stat", "--format", "%s"]
_CONTENTS = ["wipefs", "--no-act", "--noheadings", "--output", "TYPE,UUID"]
_PREAMBLE = """\
set -eu
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"

expect() {
    sum=$1
    shift
    [ "$("$@" | sha256sum)" = "$sum  -" ] && return
    echo "A disk has changed since this script was made: $*" >&2
    exit 2
}
"""


def shell_script(plan: Plan) -> str:
    check_permitted(plan)
    notes = [f"ct-ingest storage plan (format {PLAN_VERSION}). Run it as root.", *plan.warnings]
    if plan.missing_packages:
        notes.append(f"Install first: {' '.join(plan.missing_packages)}")
    lines = ["#!/bin/sh", *map(_comment, notes), _PREAMBLE]
    for device in plan.disks + [each for each in plan.erases if each not in plan.disks]:
        lines += [_comment(str(device)), *_checks(device, identity=device in plan.disks)]
    settles = udev_runs()
    for step in plan.steps:
        lines += ["", _comment(step.title)]
        settle = ["udevadm settle"] * (settles and not step.change)
        commands = [line for command in step.commands for line in (command.text, *settle)]
        lines += [f"{' && '.join(commands)} || true"] if step.optional else commands
    if plan.continues:
        lines += ["", _comment("Plan again now, to see what lies on the layer that was stopped.")]
    return "\n".join(lines) + "\n"


def _comment(text: str) -> str:
    return f"# {printable(text)}"


def _checks(device: Device, *, identity: bool) -> list[str]:
    """Digests stand in for serial numbers and labels, which must never become shell words."""
    answers = [(_CONTENTS, read_device(_CONTENTS, device.path))]
    if identity:
        query = _IMAGE_IDENTITY if device.image else _IDENTITY
        answers.insert(0, (query, run([*query, device.path]).stdout))
    return [
        shlex.join(["expect", _sha256(answer), *query, device.path]) for query, answer in answers
    ]


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
