"""Reading the journals of earlier schema versions."""

from typing import Any

_FACTS = (
    *("holder", "last_wave", "stopped_unit", "root", "last_tree_id", "dirty_is_ours"),
    *("surveyed", "adopted", "myisam_server_start", "myisam_certs"),
)


def upgraded(document: dict[str, Any], version: int) -> dict[str, Any]:
    """The document as the present version would have it."""
    if version < 2:
        document = _from_flags(document)
    if version < 3:  # false was the default for sole_writer, and so shows no choice
        intent = document.get("intent") or {}
        document = document | {
            "prune_to_redo": intent.get("cut") or document.get("cut"),
            "sole_writer": document.get("sole_writer") or None,
            "may_be_robbed": True,
        }
    return document


def _from_flags(old: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had a flag for each kind of open work."""
    intent = _intent(old)
    phase = "changing tables" if intent else "idle"
    if old["adding_tree_rows"]:
        phase, intent = "adding tree rows", intent or {"kind": "tree update"}
    elif old["removing_tree_rows"]:
        phase = "committed"
    damage = "tables" if old["myisam_crashed"] else "tree" if old["rebuild_tree"] else None
    requests = [old["job"]] if old["job"] else []
    facts = {name: old[name] for name in _FACTS}
    return facts | {"phase": phase, "intent": intent, "damage": damage, "requests": requests}


def _intent(old: dict[str, Any]) -> dict[str, Any] | None:
    if wave := old["wave"]:
        first = old["job"]["first_wave"] if old["job"] else wave["number"]
        renamed = {"logs": [wave["log"]], "last_of_request": wave["last_of_job"]}
        return {**wave, **renamed, "kind": "wave", "first_of_request": first}
    if old["prune_cut"]:
        return {"kind": "prune", "cut": old["prune_cut"]}
    return {"kind": "repair"} if old["repairing"] else None
