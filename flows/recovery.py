"""How writing begins: shut out other writers, and finish what an earlier run began."""

from common.errors import Refused
from db import aside
from db.intents import Prune, Repair, TreeUpdate, Wave
from db.journal import Phase
from db.pieces import has_pieces
from flows.change import change_map
from runtime.run import Run
from stages.copy import Copies
from stages.intent import tree_lags
from stages.myisam import end_repair
from stages.way import BY_SQL
from tasks.ingesting import choose_way, coalesce, parse
from tasks.preparing import take_over_map
from tasks.switching import discard_aside, keep_map_server_down, switch, take_back_tree_rows, tidy
from tasks.upkeep import repair_tables


def take_over(run: Run) -> None:
    """Call it before the first write. It does nothing the second time."""
    if not run.is_writing:
        finish_open_work(run)


def finish_open_work(run: Run) -> None:
    if run.journal.state.restoring:
        raise Refused(
            "A restore was cut short, so the tables hold only a part of the map. "
            "Run `ingest db restore` again, or start over with `ingest db reset`."
        )
    if unfinished := run.journal.state.unfinished:
        run.watcher.say(f"Finishing {unfinished} first.")
    if not run.is_writing:
        take_over_map(run)
    if run.journal.state.damage == "tables":
        repair_tables(run)
    if run.journal.state.phase in (Phase.SWITCHING, Phase.COMMITTED):
        _finish_switch(run)
    intent = run.journal.state.intent
    if not (isinstance(intent, Wave) and has_pieces(run.db)):  # else the wave goes on adding
        _take_back(run)
    if isinstance(intent, Wave):
        _finish_wave(run, intent)
    elif intent and not (intent == Repair() and run.journal.state.damage == "tables"):
        change_map(run, intent)
    if run.journal.state.damage == "tables":
        found = change_map(run, Repair())
        end_repair(run.journal, found.counts, run.note)
    if cut := run.journal.state.prune_to_redo:
        change_map(run, Repair())  # links again the live certificates that the old rule unlinked
        change_map(run, Prune(cut=cut))
        run.journal.mark_prune_redone()


def coalesce_only(run: Run) -> None:
    take_over(run)
    keep_map_server_down(run, "coalescing leaves the tree behind the payloads.")
    coalesce(run, BY_SQL)


def finish_tree(run: Run) -> bool:
    """Take the domains in `dirty` into the tree. Returns whether there was anything to do."""
    if lags := tree_lags(run.journal):
        take_over(run)
        change_map(run, TreeUpdate())
    return lags


def _finish_switch(run: Run) -> None:
    cut = run.journal.state.cut
    switch(run)
    tidy(run, choose_way(run))
    run.workspace.scratch.clear()
    if cut and not run.journal.state.surveyed:  # another writer may have linked what has gone now
        change_map(run, Prune(cut=cut))


def _take_back(run: Run) -> None:
    if run.journal.state.phase == Phase.ADDING_TREE_ROWS:
        take_back_tree_rows(run)
    if aside.present(run.db):
        discard_aside(run)


def _finish_wave(run: Run, wave: Wave) -> None:
    lines = [run.tally.log(log.folder) for log in wave.logs]
    for line in lines:
        line.status = "running"
    parsed = parse(run, wave, Copies())
    if is_whole := parsed.wave == wave:
        change_map(run, wave, parsed)
    else:
        run.note(
            f"Some bundles of the unfinished {wave} in {wave.logs[0].location} are gone or have "
            "changed. The map is repaired from its tables, and that wave's bundles stay pending."
        )
        _take_back(run)
        change_map(run, Repair())
    for line in lines:
        line.status = "done" if is_whole else "pending"
    run.workspace.scratch.clear()
