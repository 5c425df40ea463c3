"""The steps that undo a layout, from the top layer down."""

from collections.abc import Sequence
from pathlib import Path

from storage.prepare.guards import teardown_refusals
from storage.prepare.host import Host, read_host
from storage.prepare.layout import Layout
from storage.prepare.notes import forget
from storage.prepare.persistence import persistence_steps, recorded_stacks
from storage.prepare.planning import seal
from storage.prepare.recipes import Recipes, erase
from storage.prepare.stack import Stack, observe
from storage.prepare.steps import Plan, Step


def plan_teardown(
    layout: Layout, protected: Sequence[Path], *, wipe: bool, start_stopped: bool = True
) -> Plan:
    stack, host = observe(layout, protected), read_host(layout)
    return seal(draft_teardown(layout, stack, host, start_stopped), wipe=wipe)


def draft_teardown(layout: Layout, stack: Stack, host: Host, start_stopped: bool = True) -> Plan:
    """Follows what is on the disks, so it also works after the layout's settings have changed."""
    plan = Plan(action="teardown", layout=layout, disks=stack.disks, erases=stack.members)
    plan.refusals += teardown_refusals(layout, stack, host)
    if plan.refusals or not stack.members:
        return plan
    recipes = Recipes(layout, stack.marks, host)
    if start_stopped and (start := _start_stopped_array(stack, recipes)):
        # An array too broken to start is still taken apart, in the next round.
        plan.steps, plan.continues = [start.model_copy(update={"optional": True})], True
        return plan
    if stack.mounted_at:
        plan.steps.append(recipes.unmount())
    if stack.unlocked:
        plan.steps += [erase(stack.unlocked), recipes.close_luks(stack.unlocked.path)]
    if stack.volume and stack.has_luks:
        plan.steps.append(recipes.destroy_luks_keys(stack.volume.path))
    if stack.volume and stack.array_kind != "none":
        # Left in place, the filesystem would reappear on the next array.
        plan.steps.append(erase(stack.volume))
    if stack.has_volume_group:
        plan.steps.append(recipes.remove_volume_group())
    array = stack.volume.path if stack.volume else stack.stalled_array
    if array and stack.array_kind == "md":
        plan.steps.append(recipes.stop_md(array))
    # Lines of a namesake on other disks must stay.
    if recorded_stacks(host, layout.name) <= {stack.marks.stack_id}:
        plan.steps += persistence_steps(layout.name, {}, host)
    plan.steps += forget(stack, host)
    # The members' marks go last: they are how an interrupted teardown finds its work again.
    plan.steps += map(erase, stack.members)
    return plan


def _start_stopped_array(stack: Stack, recipes: Recipes) -> Step | None:
    if stack.running or not stack.complete:
        return None
    if stack.array_kind == "md":
        return recipes.assemble_md([disk.path for disk in stack.members])
    return recipes.activate_volume_group() if stack.has_logical_volume else None
