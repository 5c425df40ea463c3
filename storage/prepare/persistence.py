"""Our lines in mdadm.conf, crypttab and fstab. A line is ours if it holds one of our UUIDs."""

import os
from collections.abc import Sequence
from pathlib import Path

from common.text import printable
from storage.prepare.host import CRYPTTAB, FSTAB, MODULES, Host, luks_name, md_path
from storage.prepare.layout import Layout
from storage.prepare.marks import FORMAT_VERSION, Marks, stack_id_in
from storage.prepare.steps import Command, FileChange, Step, step


def _heading(name: str) -> str:
    return f"# ct-ingest layout {name} (format {FORMAT_VERSION})"


def wanted_lines(layout: Layout, marks: Marks, host: Host, network: bool) -> dict[Path, str]:
    if not layout.persist:
        return {}
    # nofail: a missing array must not keep the machine from booting.
    at_boot = ["nofail", *(["_netdev"] if network else [])]
    options = ",".join(layout.options + at_boot)
    lines = {FSTAB: f"UUID={marks.filesystem} {layout.mount} {layout.filesystem} {options} 0 2"}
    if layout.uses_md:
        lines[host.mdadm_conf] = f"ARRAY {md_path(layout.name)} metadata=1.2 UUID={marks.array}"
    if layout.encrypted:
        source = f"UUID={marks.luks} {layout.key_file}"
        lines[CRYPTTAB] = f"{luks_name(layout.name)} {source} {','.join(['luks', *at_boot])}"
    if network:
        lines[MODULES] = "aoe"
    return lines


def foreign_entries(host: Host, file: Path, name: str) -> list[list[str]]:
    """The fields of each line that is neither ours nor a comment."""
    lines = [line.strip() for line in host.files.get(file, "").split("\n")]
    return [
        line.split()
        for line in lines
        if line and not line.startswith("#") and not stack_id_in(line, name)
    ]


def recorded_stacks(host: Host, name: str) -> set[str]:
    """The stacks of this name that were finished once, since their lines are written last."""
    lines = [line for text in host.files.values() for line in text.split("\n")]
    entries = [line for line in lines if not line.lstrip().startswith("#")]
    return {stack_id for line in entries if (stack_id := stack_id_in(line, name))}


def persistence_steps(name: str, wanted: dict[Path, str], host: Host) -> list[Step]:
    """Make our lines the wanted ones. With none wanted, remove them."""
    edits = {
        file: edit
        for file in (MODULES, host.mdadm_conf, CRYPTTAB, FSTAB)
        if (edit := edit_file(file, host.files.get(file), name, wanted.get(file)))
    }
    steps = list(edits.values())
    if host.systemd and edits.keys() & {FSTAB, CRYPTTAB}:
        steps.append(step("Have systemd read the changes", ["systemctl", "daemon-reload"]))
    # A stale image means that an earlier run was interrupted just here.
    stale = host.mdadm_conf in wanted and host.initramfs_is_stale
    if host.initramfs_command and (host.mdadm_conf in edits or stale):
        # Once, because a machine can be set to leave its image as it is.
        rebuild = step("Rebuild the initramfs", host.initramfs_command)
        steps.append(rebuild.model_copy(update={"once": True}))
    return steps


def _our_lines(file: Path, lines: Sequence[str], name: str) -> dict[int, str]:
    """Each of our lines' numbers, with a sed pattern that recognises the line again."""
    ours: dict[int, str] = {}
    for number, line in enumerate(lines, 1):
        if line == _heading(name):
            ours[number] = "^# ct-ingest layout"
        elif file == MODULES:
            if line == "aoe" and number - 1 in ours:
                ours[number] = "^aoe$"
        elif not line.lstrip().startswith("#") and (stack_id := stack_id_in(line, name)):
            ours[number] = stack_id[-8:]
        elif file.name == "mdadm.conf" and number - 1 in ours and line.startswith((" ", "\t")):
            # In mdadm.conf an indented line continues the one before.
            ours[number] = "^[[:blank:]]"
    return ours


def edit_file(file: Path, text: str | None, name: str, wanted: str | None) -> Step | None:
    """Edit a copy and rename it, so that a crash leaves the old file or the new."""
    lines = (text or "").split("\n")
    ours = _our_lines(file, lines, name)
    removed = [lines[number - 1] for number in ours]
    added = [_heading(name), wanted] if wanted else []
    if removed == added:
        return None
    real = os.path.realpath(file)
    draft = f"{real}.ct-ingest.new"
    if text is None:
        prepare = [["install", "-D", "--mode=644", "/dev/null", draft]]
    else:
        deletions = [f"--expression={number}{{/{pattern}/Id}}" for number, pattern in ours.items()]
        prepare = [
            ["cp", "--archive", "--backup=numbered", real, f"{real}.ct-ingest.bak"],
            ["cp", "--archive", real, draft],
            # The last expression ends an unfinished last line.
            ["sed", "--in-place", *deletions, "--expression=$a\\", draft],
        ]
    commands = [Command(arguments=arguments) for arguments in prepare]
    if added:
        commands.append(Command(arguments=["tee", "-a", draft], stdin="\n".join(added) + "\n"))
    commands += [Command(arguments=["sync", draft]), Command(arguments=["mv", draft, real])]
    change = FileChange(path=str(file), removed=list(map(printable, removed)), added=added)
    return Step(title=f"Edit {file}", commands=commands, change=change)
