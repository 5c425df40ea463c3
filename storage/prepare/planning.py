"""From a layout and what exists, the steps that are still to do. Planning changes nothing."""

from collections.abc import Sequence
from pathlib import Path

from storage.commands import installed
from storage.prepare import guards, notes
from storage.prepare.host import Host, luks_path, lvm_path, md_path, read_host
from storage.prepare.layout import Layout
from storage.prepare.persistence import persistence_steps, wanted_lines
from storage.prepare.recipes import PACKAGES, Recipes, clear_new_layer, erase
from storage.prepare.stack import UNFINISHED, Stack, new_marks, observe
from storage.prepare.steps import Plan
from storage.prepare.tokens import make_token


def plan_apply(layout: Layout, protected: Sequence[Path], *, wipe: bool) -> Plan:
    return seal(draft_apply(layout, observe(layout, protected), read_host(layout)), wipe=wipe)


def seal(plan: Plan, *, wipe: bool) -> Plan:
    """Add what the plan needs before it may run: packages, `--wipe` and a token."""
    programs = {command.program for step in plan.steps for command in step.commands}
    missing = {PACKAGES.get(program, program) for program in programs if not installed(program)}
    plan.missing_packages = sorted(missing)
    plan.needs_wipe = bool(plan.erases) and not wipe
    plan.token = None if plan.refusals else make_token(plan, wipe)
    return plan


def draft_apply(layout: Layout, stack: Stack, host: Host) -> Plan:
    plan = Plan(action="apply", layout=layout, disks=stack.disks)
    if stack.array_kind == "md" and not stack.complete and not stack.running:
        # Half-made, or a real array with a disk replaced: only the user knows which.
        stack = Stack(stack.disks, new_marks(layout, stack.disks))
        plan.warnings.append(
            f"Only some disks belong to the stopped array {layout.name}. "
            "To keep its data, start it with `mdadm --assemble --run` and do not wipe."
        )
    plan.refusals += guards.apply_refusals(layout, stack, host)
    plan.warnings += guards.apply_warnings(layout, stack, host)
    if plan.refusals:
        return plan
    recipes = Recipes(layout, stack.marks, host)
    volume = _add_array(plan, stack, recipes)
    top = volume and _add_encryption(plan, stack, recipes, volume)
    if not top:
        plan.continues = True
        return plan
    _add_filesystem(plan, stack, recipes, top)
    plan.erases = plan.erases or notes.maybe_lost(layout, stack, host)
    if not plan.erases:  # otherwise the plan takes --wipe, and a token for that very data
        plan.refusals += guards.lost_filesystem(layout, stack, host)
    if plan.refusals:
        plan.steps = []
        return plan
    network = any(disk.over_network for disk in stack.disks)
    wanted = wanted_lines(layout, stack.marks, host, network)
    plan.steps += persistence_steps(layout.name, wanted, host)
    plan.warnings += guards.stale_fstab_lines(plan.erases, host, layout.name)
    if any(disk.image for disk in stack.disks):
        plan.warnings.append("Image files can be planned for, but `apply` needs block devices.")
    return plan


def _add_array(plan: Plan, stack: Stack, recipes: Recipes) -> str | None:
    """The array's device, or None if it must be started before anyone can look inside."""
    layout, paths = plan.layout, [disk.path for disk in stack.disks]
    if stack.volume:
        return stack.volume.path
    if stack.has_logical_volume:
        plan.steps.append(recipes.activate_volume_group())
        return None
    if stack.array_kind == "md":
        plan.steps += [recipes.stop_md(stack.stalled_array)] if stack.stalled_array else []
        plan.steps.append(recipes.assemble_md([disk.path for disk in stack.members]))
        return None
    new_disks = [disk for disk in stack.disks if disk not in stack.members]
    plan.erases += [disk for disk in new_disks if disk.signatures]
    plan.steps += map(erase, new_disks)
    if layout.array == "none":
        return paths[0]
    if layout.uses_md:
        plan.steps += [recipes.create_md(paths), clear_new_layer(md_path(layout.name))]
        return md_path(layout.name)
    if not stack.has_volume_group:
        # Marked anew as a set: the order of the disks may have changed since an interruption.
        plan.steps += map(erase, stack.members)
        plan.steps += [recipes.create_physical_volume(*each) for each in enumerate(paths)]
        plan.steps.append(recipes.create_volume_group(paths))
    plan.steps += [recipes.create_logical_volume(), clear_new_layer(lvm_path(layout.name))]
    return lvm_path(layout.name)


def _add_encryption(plan: Plan, stack: Stack, recipes: Recipes, volume: str) -> str | None:
    """The device for the filesystem, or None if it must be unlocked first."""
    if not plan.layout.encrypted:
        return volume
    if stack.unlocked:
        return stack.unlocked.path
    if stack.has_luks:
        plan.steps.append(recipes.open_luks(volume))
        return None
    _erase_foreign_data(plan, stack)
    plan.steps += [] if recipes.host.key_file else [recipes.create_key()]
    plan.steps += [recipes.format_luks(volume), recipes.open_luks(volume)]
    return luks_path(plan.layout.name)


def _add_filesystem(plan: Plan, stack: Stack, recipes: Recipes, top: str) -> None:
    unfinished = stack.filesystem and stack.filesystem.label == UNFINISHED and not stack.mounted_at
    new = unfinished or not stack.filesystem
    if unfinished:
        plan.steps.append(clear_new_layer(top))
    elif new and stack.has_luks == plan.layout.encrypted:
        _erase_foreign_data(plan, stack)
    if new:
        plan.steps.append(recipes.make_filesystem(top))
    if not plan.layout.persist:
        plan.steps = notes.with_notes(plan.steps, stack, recipes.host)
    if not stack.mounted_at:
        plan.steps.append(recipes.mount(top))
    if recipes.host.owner and (new or recipes.host.owner_is_pending):
        plan.steps.append(recipes.hand_over(recipes.host.owner))


def _erase_foreign_data(plan: Plan, stack: Stack) -> None:
    """Something else lies on a layer of ours. It is data like any other."""
    if stack.top and stack.top.signatures:
        plan.erases.append(stack.top)
        plan.steps.append(erase(stack.top))
