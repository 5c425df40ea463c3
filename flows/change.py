"""The commit protocol. Every change of the map goes this one way."""

from db.journal import Intent, Prune, Repair, Wave
from db.keys import has_rows
from runtime.run import Run
from stages.coalesce import Leaves
from stages.parse import ParsedWave
from stages.verify.problems import Problems
from tasks.ingesting import (
    coalesce,
    commit,
    commit_without_tree,
    load,
    record_intent,
    tidy,
    update_tree,
)
from tasks.policy import whole
from tasks.upkeep import check_certificates, check_domains, prune, survey


def change_map(run: Run, intent: Intent, parsed: ParsedWave | None = None) -> Problems:
    """Each step can be repeated, so this also finishes a change that was cut short.

    Gives what a repair found wrong below the tree.
    """
    wave, loaded, found = whole(parsed.wave) if parsed else None, None, Problems()

    # A crash before this leaves the map as it was. After it, the next run finds the intent in the
    # journal and goes through this function again.
    record_intent(run, whole(intent), parsed)
    if isinstance(intent, Wave | Prune) and not run.journal.state.surveyed:
        survey(run)

    # A crash here leaves the tables partly changed. The stored root still has its whole tree.
    if parsed:
        loaded = load(run, whole(parsed.wave), parsed)
    elif isinstance(intent, Prune):
        prune(run, intent.cut)
    elif isinstance(intent, Repair):
        found = check_domains(run, check_certificates(run, repair=True), repair=True).problems
        if "missing_parent" in found.counts:
            survey(run)  # to watch for them

    if parsed and parsed.wave.until:
        # The load has marked its domains in `dirty`, which outlives a crash and this run alike.
        if parsed.wave.until == "coalesce":
            coalesce(run, wave)
        commit_without_tree(run, whole(parsed.wave), parsed)
        return found

    # A crash here leaves payloads that are ahead of the root. Coalescing them again gives the same.
    leaves = Leaves()
    if loaded or has_rows(run.db, "dirty", "NOT coalesced"):
        leaves = coalesce(run, wave, loaded)

    # A crash here leaves tree rows of no root, beside the old ones. The journal says which.
    root = update_tree(run, wave, leaves)

    # The root and the ledger change in one transaction. After it, nothing above is done again.
    commit(run, wave, root, parsed)

    # A crash here leaves the old root's tree rows, on a list, and `dirty` rows that are done.
    tidy(run, wave)
    return found
