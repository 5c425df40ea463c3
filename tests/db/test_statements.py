"""SQLAlchemy Core statements go down the same connection as plain SQL."""

from sqlalchemy import delete, func, select
from sqlalchemy.dialects.mysql import insert

from db.schema import tables

HOSTILE = b"'; %s %(name)s \\ \0\xff"


def test_statements_carry_any_bytes_within_the_transaction(map_):
    pieces = tables.ingest_pieces
    put = insert(pieces).values([{"name": HOSTILE, "result": b"1"}, {"name": b"b", "result": None}])
    with map_.connect() as db:
        assert db.write(put) == 2
        db.write(put.on_duplicate_key_update(result=HOSTILE))
        chosen = select(pieces).where(pieces.c.name.in_([HOSTILE, b"absent"]))
        assert list(db.rows(chosen)) == list(db.stream(chosen)) == [(HOSTILE, HOSTILE)]
        assert db.value(select(func.count() % func.count()).select_from(pieces)) == 0
        assert db.write(delete(pieces).where(pieces.c.name.in_([]))) == 0
        assert map_.count("ingest_pieces") == 0
        db.commit()
    assert map_.count("ingest_pieces") == 2
