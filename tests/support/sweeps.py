"""Sweeps: a command gets a fault at each of its steps in turn, always from the same map."""

import shutil

from ctmap.tree.proof import leads_to, prove
from db import heads
from db.journal import read_journal
from db.setup import table_engines
from db.tree import Batches, read_root
from tests.support.faults import Fault, Killed, is_at, killed, steps_seen

# The stages that work on a wave, each with the writes that follow it.
CHANGE = [f"*{stage}" for stage in ("plan", "parse", "load", "coalesce", "tree", "commit", "tidy")]


def snapshot(map_):
    """Gives a function that puts the map back as it is now, with nothing in its scratch folder."""
    with map_.connect() as db:
        columns = {
            table: ", ".join(
                f"`{c[0]}`" for c in db.rows(f"SHOW COLUMNS FROM {table}") if c[0] != "shard"
            )
            for table in table_engines(db)
        }
        rows = {table: db.rows(f"SELECT {names} FROM {table}") for table, names in columns.items()}

    def restore():
        shutil.rmtree(map_.settings().scratch_folder, ignore_errors=True)
        with map_.connect() as db:
            for table in table_engines(db).keys() - columns.keys():
                db.write(f"DROP TABLE {table}")
            for table, names in columns.items():
                db.write(f"DELETE FROM {table}")
                if rows[table]:
                    places = ", ".join(["%s"] * len(rows[table]))
                    db.write(f"INSERT INTO {table} ({names}) VALUES {places}", *rows[table])
            db.commit()

    return restore


def assert_root_has_its_tree(map_):
    with map_.connect() as db:
        root, batches, state = read_root(db), Batches(db), read_journal(db)
        assert heads.last_number(db) == state.last_head
        for head in heads.read_heads(db, [state.last_head]) if state.last_head else ():
            served = state.next_root if state.is_switching else state.root
            assert (head.root and head.root.hex()) == served
        # An import's switch renames the tree before it writes the root. The map server is down.
        if state.is_switching and "ingest_old_tree" in table_engines(db):
            root = bytes.fromhex(state.next_root)
        for (key,) in db.rows("SELECT domain_id FROM domains"):
            assert leads_to(root, key, prove(root, key, batches))


def _kills_in_innodb(seen):
    """One kill for each state that a kill can leave.

    InnoDB takes back what is not committed, so the tables change only at the lasting steps. At
    its end a stage also deletes scratch files, so a kill comes before the write that follows it.
    """
    stage = None
    for step in seen.chosen_steps():
        before, stage = stage, step[0].split(" | ")[1]
        if stage != before and stage.startswith("after"):
            yield Fault(step)
        if step in seen.lasting:
            yield Fault(step, after=True)


def sweep(map_, command, error=Killed, every=1, within=("*",), at_least=15):
    """Yields after each fault at the points `within`, with the map as that fault left it."""
    restore, seen = snapshot(map_), steps_seen(command)
    if error is Killed and not map_.sql("SHOW TABLE STATUS WHERE engine = 'MyISAM'"):
        faults = list(_kills_in_innodb(seen))
    else:
        steps = [step for step in seen.chosen_steps() if not is_at("FLUSH * LOGS", step[0])]
        faults = [Fault(step, after, error) for step in steps for after in (False, True)]
    faults = [each for each in faults if any(is_at(point, each.step[0]) for point in within)]
    assert len(faults) > at_least
    print(f"Trying {len(faults[::every])} of {len(faults)} faults.")
    for fault in faults[::every]:
        restore()
        killed(fault, command)
        assert_root_has_its_tree(map_)
        yield fault.step, fault.after
