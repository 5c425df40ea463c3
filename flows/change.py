"""The commit protocol. Every change of the map goes this one way."""

from db.intents import Intent, PolicyChange, Prune, Repair, Wave
from db.keys import has_rows
from runtime.run import Run
from stages.coalesce import Leaves
from stages.expiry import brings_short_lived
from stages.parse import ParsedWave
from stages.verify.problems import Problems
from stages.verify.reading import Reread
from stages.way import BY_SQL, Way
from tasks.ingesting import choose_way, coalesce, expire, load, store_sightings, update_tree
from tasks.removing import withdraw
from tasks.switching import claim_dirty, commit_without_tree, record_intent, switch, tidy
from tasks.upkeep import check_certificates, check_domains, link_policies, prune, survey


def change_map(
    run: Run, intent: Intent, parsed: ParsedWave | None = None, others: Reread | None = None
) -> Problems:
    """Each step can be repeated, so this also finishes a change that was cut short.

    A removal comes with the `others`' bundles, if they are read. Gives what a repair found
    wrong below the tree.
    """
    wave, loaded, found = parsed.wave if parsed else None, None, Problems()

    # It only reads the map, so it comes before any stop that the intent calls for.
    needs_issuers = isinstance(intent, Wave) and has_rows(run.db, "certs")
    if needs_issuers and not run.journal.state.surveyed:
        survey(run)

    # A crash before this leaves the map as it was. After it, the procedures refuse the map
    # server's updates, and the next run finds the intent and goes through this function again.
    record_intent(run, intent, parsed)

    # A crash here leaves some sightings stored. The wave is done again, and that adds the rest.
    if parsed and parsed.sightings:
        store_sightings(run, parsed.wave, parsed)

    # A crash here leaves some expired certificates unlinked. The stored root still has them.
    if parsed and (parsed.wave.expires or brings_short_lived(run.journal.state, parsed)):
        expire(run, parsed.wave, parsed)

    # A crash here leaves certificates and links partly changed. No proof depends on links, and
    # the stored root keeps its certificates, its payloads and its tree until the switch.
    way: Way | None = None
    if parsed:
        way = choose_way(run, parsed.wave)
        loaded = load(run, way, parsed.wave, parsed)
    elif isinstance(intent, Prune):
        way = prune(run, intent.cut)
    elif isinstance(intent, PolicyChange):
        link_policies(run, intent)
    elif isinstance(intent, Repair):
        if intent.removes:
            withdraw(run, intent.removes, others)
            coalesce(run, BY_SQL)  # it deletes page by page what the checks would hold in memory
        found = check_domains(run, check_certificates(run, repair=True), repair=True).problems
        if "missing_parent" in found.counts:
            survey(run)  # to watch for them
    way = way or choose_way(run)  # by the number of domains that the steps above have marked

    if parsed and parsed.wave.until:
        # The load has marked its domains in `dirty`, which outlives a crash and this run alike.
        if parsed.wave.until == "coalesce":
            coalesce(run, BY_SQL, wave)
        commit_without_tree(run, parsed.wave, parsed)
        return found

    # A crash here leaves new payloads aside. Coalescing them again gives the same.
    leaves = Leaves()
    if loaded or way.needs_coalescing(run.journal):
        leaves = coalesce(run, way, wave, loaded)

    # A crash here leaves marks in `dirty`, which tell our domains from any that another writer
    # adds. Or it leaves `dirty` empty, and a note in the journal that the whole tree is due.
    if has_rows(run.db, "dirty"):
        claim_dirty(run, way)

    # A crash here leaves tree rows of no root, beside the old ones. The journal says which.
    root = update_tree(run, way, wave, leaves)

    # The map server is down for this step alone. After its first write, nothing above is repeated.
    switch(run, wave, root, parsed)

    # A crash here leaves what only the old root needed, on lists, and `dirty` rows that are done.
    tidy(run, way, wave)
    return found
