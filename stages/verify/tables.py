"""What only MySQL can tell: whether each table's indexes agree with its rows."""

from db import verify_queries
from db.connection import Database
from db.journal import MapState
from db.setup import table_sizes
from stages.job import advance
from stages.stage import Stage
from stages.verify.problems import Problems


def check_tables(stage: Stage, state: MapState) -> Problems:
    problems = Problems()
    # A check clears the mark by which the next run would notice that MyISAM has crashed.
    if state.myisam_server_start is None:
        sizes = table_sizes(stage.db)
        names = sorted(
            sizes.keys() & verify_queries.INDEXED_TABLES, key=lambda name: -sizes[name][1]
        )
        stage.meter.expect(len(names), "tables")
        for faults in stage.spread_connected(_check, ((name,) for name in names)):
            problems.add("damaged_table", faults)
    return problems


def _check(db: Database, table: str) -> list[str]:
    faults = verify_queries.faults_of_table(db, table)
    advance(1)
    return [f"{table}: {'; '.join(faults[:3])}"] if faults else []
