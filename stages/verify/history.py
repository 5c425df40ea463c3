"""Whether the stored heads form one chain."""

from ctmap.map_head import path_numbers
from db import heads
from db.connection import Database
from db.journal import MapState
from stages.verify.problems import Problems


def check_history(db: Database, state: MapState, sample: bool) -> Problems:
    """A `sample` is the latest head, and the path from it to the first."""
    problems, last = Problems(), state.last_head
    if last and sample:
        try:
            heads.read_logs(db, heads.read_heads(db, [last, *path_numbers(1, last)])[0])
        except heads.DamagedHead as damaged:
            problems.add("damaged_head", [f"head {damaged.number}"])
    elif last:
        for number in heads.damaged_numbers(db, last):
            problems.add("damaged_head", [f"head {number}"])
    return problems
