"""Seeded rows for the five tables, and a database in which to import and compare them."""

import re
import secrets
from contextlib import contextmanager

from db.connection import Database
from db.importing import Staging, drop, exchange
from db.importing.layouts import LAYOUTS
from db.loader import load
from db.server.private import PrivateServer
from tests.support.mysql import ForSmallMaps
from tests.support.prefect import eventually

SHARD = 1
_AWKWARD_NAMES = [b"", b" ", b"a", b"a ", b"a\t", b"a\0", b"a!", b"a \t", b"a  b", b"\x7f" * 300]


class Server(PrivateServer):
    """A private server with more options, which hold from its creation on."""

    def __init__(self, folder, *options):
        super().__init__(folder, ForSmallMaps(256 << 20, doublewrite=False), print)
        self.more = options

    def _launch(self, mysqld, lock, *options):
        return super()._launch(mysqld, lock, *options, *self.more)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(hurry=True)


@contextmanager
def database_on(target, partitions=2):
    """With the five tables. Few partitions are much quicker to make than 32."""
    target = target.named(f"Import-{secrets.token_hex(4)}")
    with Database(target, select=False) as db:
        db.write(f"CREATE DATABASE `{target.database}` CHARACTER SET binary")
        db.write(f"USE `{target.database}`")
        for table, layout in LAYOUTS.items() if partitions else ():
            db.write(f"CREATE TABLE {table} {layout.definition(partitions)}")
        yield db
        db.write(f"DROP DATABASE `{target.database}`")


def key(random):
    """In SHARD. Some are short, and some share most of their bytes."""
    first, kind = bytes([SHARD << 3 | random.randrange(8)]), random.random()
    if kind < 0.05:
        return first + bytes(random.choices(b"\0 \xff", k=random.randrange(4)))
    return first + (bytes(28) + random.randbytes(3) if kind < 0.2 else random.randbytes(31))


def row(random, table, sizes):
    """`sizes` are those that a long value may have."""

    def blob():
        return random.randbytes(random.choice(sizes))

    def an_id():
        return random.randbytes(random.choice([0, 32, 32, 32]))

    match table:
        case "certs":
            parts = [(1000, 9999), (1, 12), (1, 28), (0, 23), (0, 59), (0, 59)]
            time = b"%d-%02d-%02d %02d:%02d:%02d" % tuple(random.randint(*each) for each in parts)
            return key(random), an_id(), time, blob()
        case "domains":
            size = min(300, random.choice(sizes))
            name = b"www.shared-start."[:size] + bytes(random.choices(b"\t ab.", k=size - 17))
            return key(random), random.choice(_AWKWARD_NAMES) if random.random() < 0.1 else name
        case "domain_certs":
            return key(random)[: random.choice([2, 32])], an_id()
        case "domain_payloads":
            return key(random), blob(), an_id(), blob() * random.randrange(2), an_id()
    return key(random), blob()


def by_key(table, rows):
    return {each[: len(LAYOUTS[table].order)]: each for each in rows}


def rows_for(random, table, count, sizes=(0, 1, 40, 127, 128, 255, 256, 300)):
    """Sorted, and with distinct keys."""
    rows = {}
    while len(rows) < count:
        rows |= by_key(table, [row(random, table, sizes)])
    return sorted(rows.values())


def columns_of(table, rows):
    return {name: [each[at] for each in rows] for at, name in enumerate(LAYOUTS[table].given)}


def nullable(table):
    return [field.name for field in LAYOUTS[table].fields if field.nullable]


def shard_for(table):
    return SHARD if LAYOUTS[table].is_sharded else None


def build(db, table, rows, scratch, step=700, **options):
    with Staging(db, table, shard_for(table), scratch, **options) as staging:
        for start in range(0, len(rows), step):
            staging.add(columns_of(table, rows[start : start + step]), nullable=nullable(table))
        return staging.finish()


def put_in_place(db, staged):
    exchange(db, staged)
    drop(db, staged.name)


def load_rows(db, table, rows, into=None, replace=False):
    load(db, into or table, columns_of(table, rows), replace=replace, nullable=nullable(table))
    db.commit()


def contents(db, table, name=None):
    """The rows with their NULLs, and the entries of the other index in its own order."""
    layout, name = LAYOUTS[table], name or table
    columns = ", ".join(f"CAST({column} AS BINARY)" for column in layout.given)
    found = [list(db.rows(f"SELECT {columns} FROM {name} ORDER BY {', '.join(layout.order)}"))]
    if other := layout.secondary:
        index = other if layout.is_sharded else "key_UNIQUE"
        entry = f"{other}, {layout.order[0]}"
        found.append(db.rows(f"SELECT {entry} FROM {name} FORCE INDEX ({index}) ORDER BY {entry}"))
    db.commit()
    return found


def assert_sound(db, table):
    assert [each[2:] for each in db.rows(f"CHECK TABLE {table}")] == [("status", "OK")]


def await_purge(db):
    """Until InnoDB's purge is past an import, undoing a change of an indexed column crashes it."""

    def number_after(words):
        return int(re.search(rf"{words} (\d+)", db.rows("SHOW ENGINE INNODB STATUS")[0][2])[1])

    now = number_after("Trx id counter")
    db.write("CREATE TABLE passing (id INT)"), db.write("DROP TABLE passing")
    eventually(lambda: number_after("Purge done for trx's n:o <") > now)


def assert_like_sql(db, random, table, rows, sizes=(0, 40, 300, 3000, 9000, 70_000)):
    """The table holds these rows, and goes on to change as one that LOAD DATA filled."""
    db.write(f"CREATE TABLE twin {LAYOUTS[table].definition()}")
    load_rows(db, table, rows, "twin")
    assert contents(db, table) == contents(db, table, "twin")
    assert_sound(db, table)
    first, *_, last = LAYOUTS[table].given
    low, high = sorted([key(random), key(random)])
    changed = [row(random, table, sizes) for _ in range(60)]
    some = random.sample(rows, min(len(rows), 40))
    changed += [(old[0], *new[1:]) for old, new in zip(some, changed, strict=False)]
    for name in table, "twin":
        db.write(f"DELETE FROM {name} WHERE {first} BETWEEN %s AND %s", low, high)
        db.write(f"DELETE FROM {name} WHERE CRC32({first}) % 5 = 0")
        db.commit()
        if name == table and last == LAYOUTS[table].secondary:
            await_purge(db)
        db.write(f"UPDATE IGNORE {name} SET {last} = 'undone' WHERE CRC32({first}) % 3 = 0")
        db.write("ROLLBACK")
        db.write(f"UPDATE IGNORE {name} SET {last} = 'short' WHERE CRC32({first}) % 7 = 0")
        load_rows(db, table, changed, name, replace=True)
    assert contents(db, table) == contents(db, table, "twin")
    assert_sound(db, table)
    db.write("DROP TABLE twin")
