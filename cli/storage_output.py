"""How plans and findings about disks are shown, and how consent is asked for."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console

from cli.output import err, out, print_json
from common.errors import Refused
from common.text import count_text, size_text

if TYPE_CHECKING:
    from storage.prepare.devices import Device
    from storage.prepare.status import Status
    from storage.prepare.steps import Plan

_STYLES = {"ok": "green", "warning": "yellow", "failed": "red"}


def say(text: str) -> None:
    err.print(text)


def print_rows(rows: Sequence[Sequence[str]]) -> None:
    """Columns under a heading. Nothing is cut to fit: a serial number must stay whole."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        out.print("  ".join(cells).rstrip(), style=None if number else "bold")


def print_disks(disks: Sequence["Device"], as_json: bool) -> None:
    if as_json:
        facts = [
            disk.model_dump(mode="json") | {"usable": not disk.obstacles, "verdict": _verdict(disk)}
            for disk in disks
        ]
        print_json({"disks": facts})
    elif disks:
        rows = [[d.path, size_text(d.size), d.model, d.serial, _verdict(d)] for d in disks]
        print_rows([["Disk", "Size", "Model", "Serial", "Usable"], *rows])
    else:
        out.print("No disks were found.")


def _verdict(disk: "Device") -> str:
    if disk.obstacles:
        return f"no: {'; '.join(disk.obstacles)}"
    return f"only with --wipe: holds {disk.contents}" if disk.signatures else "yes: blank"


def print_status(status: "Status", as_json: bool) -> None:
    if as_json:
        print_json(status.model_dump(mode="json"))
        return
    for check in status.checks:
        out.print(f"{check.state:8} {check.name:11} {check.detail}", style=_STYLES[check.state])


def preview(plan: "Plan", as_json: bool) -> None:
    """A plan as a command's result, with the way to carry it out."""
    if as_json:
        print_json(plan.model_dump(mode="json"))
    if plan.refusals:
        raise Refused("\n".join(plan.refusals))
    if as_json:
        return
    _print_plan(plan, out)
    if plan.missing_packages:
        out.print(f"Install first: {' '.join(plan.missing_packages)}", style="yellow")
    if any(disk.image for disk in plan.disks):
        out.print("Nothing was changed.")
    elif plan.steps:
        command = "bench storage" if plan.action == "sweep" else f"storage {plan.action}"
        flags = f"{'--wipe ' if plan.erases else ''}--token {plan.token}"
        out.print(f"Nothing was changed. To go ahead, run `ingest {command}` with the same layout.")
        out.print(f"It asks first, unless you add: {flags}")


def consent(plan: "Plan", token: str | None) -> str:
    """Show the plan, and return the token that was given or that typing has earned."""
    from storage.prepare.execution import check_runnable

    check_runnable(plan)
    _print_plan(plan, err)
    if token is not None or not plan.steps:
        return token or ""
    if not sys.stdin or not sys.stdin.isatty():
        shown_by = "`ingest storage plan`" if plan.action == "apply" else "--dry-run"
        raise Refused(f"There is no terminal to ask on. Give the --token that {shown_by} prints.")
    destroys = plan.action != "apply" or any(step.writes_disks for step in plan.steps)
    phrase = f"erase {count_text(len(plan.disks), 'disk')}" if destroys else "apply"
    err.print(f'Type "{phrase}" to go on: ', end="", style="bold")
    if sys.stdin.readline().strip() != phrase:
        raise Refused(f'That was not "{phrase}". Nothing was changed.')
    return plan.token or ""


def _print_plan(plan: "Plan", console: Console) -> None:
    layout = plan.layout
    if plan.candidates:
        heading = f"Build, measure and remove {count_text(len(plan.candidates), 'layout')}"
    elif plan.action == "teardown":
        heading = f"Remove layout {layout.name} from {layout.mount}"
    else:
        heading = f"Layout {layout.name} ({layout.summary}) at {layout.mount}"
    console.print(f"{heading}, on:", style="bold")
    console.print("".join(f"  {disk}\n" for disk in plan.disks))
    for number, step in enumerate(plan.steps, 1):
        console.print(f"{number}. {step.title}", style="bold")
        lines = [f"$ {command.text}" for command in step.commands]
        if change := step.change:
            lines += [f"- {line}" for line in change.removed]
            lines += [f"+ {line}" for line in change.added]
        console.print("\n".join(f"     {line}" for line in lines))
    if plan.continues:
        console.print("The layers above are hidden until then, and are planned and checked next.")
    if plan.steps:
        console.print()
        for device in plan.erases:
            console.print(f"Erases: {device.contents}", style="red")
        if not plan.erases:
            console.print("Erases: no filesystem, partition table or array.")
    else:
        console.print("There is nothing to do.")
    for warning in plan.warnings:
        console.print(f"Warning: {warning}", style="yellow")
