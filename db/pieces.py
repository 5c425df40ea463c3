"""The record of an open wave's finished jobs. MySQL's log keeps it in order with their rows."""

from sqlalchemy import select

from db.connection import Database
from db.schema import tables
from db.setup import table_engines

_PIECES = tables.ingest_pieces


def read_pieces(db: Database) -> dict[bytes, bytes]:
    return dict(db.rows(select(_PIECES.c.name, _PIECES.c.result)))


def has_pieces(db: Database, stage: str = "") -> bool:
    """A piece's name begins with its stage's."""
    name, start = _PIECES.c.name, stage.encode()
    first = select(name).where(name >= start, name < start + b"\xff").limit(1)
    return _PIECES.name in table_engines(db) and bool(db.rows(first))


def record_piece(db: Database, name: bytes, result: bytes) -> None:
    db.write("REPLACE INTO ingest_pieces (name, result) VALUES (%s, %s)", name, result)


def forget_pieces(db: Database, name: bytes | None = None) -> None:
    """All of them, or one. The caller commits."""
    db.write(_PIECES.delete().where(_PIECES.c.name == name) if name else _PIECES.delete())
