"""How writing begins: stop the map server, and finish what an earlier run began."""

from ctmap.errors import Refused
from db.journal import Phase, Repair, TreeUpdate, Wave
from db.pieces import has_pieces
from flows.change import change_map
from runtime.run import Run
from stages.copy import Copies
from stages.intent import tree_lags
from stages.myisam import end_repair
from tasks.ingesting import parse, tidy
from tasks.policy import whole
from tasks.preparing import take_over_map
from tasks.upkeep import repair_tables, take_back_tree_rows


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
    if run.journal.state.phase == Phase.COMMITTED:
        tidy(run, keep_dirty=True)  # another writer may have added to it since
    intent = run.journal.state.intent
    if not (isinstance(intent, Wave) and has_pieces(run.db)):  # else the wave goes on adding
        _take_back(run)
    if isinstance(intent, Wave):
        _finish_wave(run, intent)
    elif intent and not (intent == Repair() and run.journal.state.damage == "tables"):
        change_map(run, intent)
    if run.journal.state.damage == "tables":
        found = change_map(run, Repair())
        end_repair(run.journal, found, run.note)


def finish_tree(run: Run) -> bool:
    """Take the domains in `dirty` into the tree. Returns whether there was anything to do."""
    if lags := tree_lags(run.journal):
        take_over(run)
        change_map(run, TreeUpdate())
    return lags


def _take_back(run: Run) -> None:
    if run.journal.state.phase == Phase.ADDING_TREE_ROWS:
        take_back_tree_rows(run)


def _finish_wave(run: Run, wave: Wave) -> None:
    lines = [run.tally.log(log.folder) for log in wave.logs]
    for line in lines:
        line.status = "running"
    parsed = parse(run, whole(wave), Copies())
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
    run.hold.clear_scratch()
