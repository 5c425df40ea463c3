"""Consent to one plan.

A token's first part covers the action, the layout, each disk's identity and size, and whether
`--wipe` was given. A tag follows for the contents of each device that would be erased. So a token
outlives an interruption, which only leaves less to erase, but covers nobody else's later data.
"""

from common.errors import Refused
from storage.prepare.devices import Device
from storage.prepare.marks import digest
from storage.prepare.steps import Plan

_WIPE = "wipe-"


def _subject(plan: Plan, wipe: bool) -> str:
    layouts = [
        layout.model_dump_json(exclude={"devices"}) for layout in (plan.layout, *plan.candidates)
    ]
    return digest(plan.action, layouts, _disks(plan), wipe)[:12]


def _disks(plan: Plan) -> list[tuple[str, int]]:
    return sorted((disk.identity, disk.size) for disk in plan.disks)


def _tag(device: Device) -> str:
    contents = sorted((each.type, each.uuid, each.label) for each in device.signatures)
    return digest(device.identity, contents)[:6]


def make_token(plan: Plan, wipe: bool) -> str:
    return (_WIPE if wipe else "") + "-".join([_subject(plan, wipe), *map(_tag, plan.erases)])


def allows_wipe(token: str) -> bool:
    """Whether the token claims to come from `plan --wipe`. `check_token` tests the claim."""
    return token.strip().startswith(_WIPE)


def check_same_disks(plan: Plan, agreed: Plan) -> None:
    if _disks(plan) != _disks(agreed):
        raise Refused("The disks are no longer those that were agreed to. Make a new plan.")


def check_within(plan: Plan, agreed: Plan) -> None:
    """A part of a larger plan has that plan's consent, for the same disks and the same data."""
    check_same_disks(plan, agreed)
    for device in plan.erases:
        if _tag(device) not in map(_tag, agreed.erases):
            raise Refused(f"Nobody agreed to erase {device.contents}. Make a new plan.")


def check_token(plan: Plan, token: str) -> None:
    subject, *tags = token.strip().removeprefix(_WIPE).split("-")
    advice = {
        "apply": "Run `ingest storage plan` for a new one.",
        "teardown": "Run `ingest storage teardown --dry-run` for a new one.",
        "sweep": "Run `ingest bench storage --dry-run` for a new one.",
    }[plan.action]
    if subject != _subject(plan, allows_wipe(token)):
        raise Refused(f"The token was not made for this plan on these disks. {advice}")
    for device in plan.erases:
        if _tag(device) not in tags:
            raise Refused(f"The token does not cover erasing {device.contents}. {advice}")
