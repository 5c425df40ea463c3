"""MyISAM's table work, on several tables at once."""

from db import myisam
from stages.stage import Context, Stage, stage


def rebuild_keys(stage: Stage) -> None:
    if stage.context.myisam:
        tables = myisam.tables_without_keys(stage.context.db)
        stage.spread_connected(myisam.enable_keys, ((table,) for table in tables))


def restarted_while_writing(context: Context) -> bool:
    began = context.state.myisam_server_start
    return began is not None and abs(myisam.server_start(context.db) - began) > 1.5


@stage("repair tables")
def repair_tables(stage: Stage) -> None:
    tables = myisam.myisam_tables(stage.context.db)
    stage.spread_connected(myisam.repair_table, ((table,) for table in tables))
