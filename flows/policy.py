"""`ingest policy add` and `remove`."""

from collections.abc import Sequence
from pathlib import Path

from common.errors import Refused
from common.text import printable
from ctmap.names import looked_up_form
from ctmap.policy import read_policy
from db.intents import PolicyChange
from db.policies import linked_domains
from flows.change import change_map
from flows.compact import compact_if_due
from flows.convert import convert_if_due
from flows.recovery import finish_open_work, finish_tree
from runtime.run import Run
from tasks.preparing import open_map


def add_policies(run: Run, files: Sequence[Path]) -> None:
    policies = list(map(read_policy, files))
    open_map(run)
    _change(run, PolicyChange(adds=policies))
    for name in (policy.domain.encode() for policy in policies):
        if (asked := looked_up_form(name)) != name:
            run.note(
                f"Clients look {printable(name)} up as {printable(asked)}, so its policy reaches "
                "none of them. Have it issued for that name."
            )
    ids = dict.fromkeys(policy.id.hex() for policy in policies)
    run.record.outcome = f"In the map: policy {', '.join(ids)}."


def remove_policy(run: Run, id_: str) -> None:
    open_map(run)
    state, change = run.journal.state, PolicyChange(removes=id_)
    has_begun = run.is_writing or state.intent == change or state.removed_policy == id_
    if not (has_begun or linked_domains(run.db, bytes.fromhex(id_))):
        raise Refused(f"The map has no policy {id_}. `ingest policy list` shows their ids.")
    _change(run, change)
    run.record.outcome = f"The policy {id_} is out of the map."


def _change(run: Run, change: PolicyChange) -> None:
    finish_open_work(run)
    convert_if_due(run)
    change_map(run, change)
    finish_tree(run)  # for what another writer has marked meanwhile
    compact_if_due(run)
