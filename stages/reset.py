"""Reset: an empty map, with the engine that it had unless another is named."""

from db.journal import Journal
from db.setup import check_engine, create_missing, drop_map, table_engines
from stages.map_server import Tell, stop_map_server


def reset(journal: Journal, engine: str | None, unit: str | None, say: Tell) -> None:
    db = journal.db
    engine = engine or table_engines(db)["certs"]
    check_engine(db, engine)
    stop_map_server(journal, unit, say)
    drop_map(db)
    create_missing(db, engine)
    journal.start_afresh()
    db.make_durable()
