"""Reading and deleting by key, in the sharded tables. The same SQL serves MyISAM."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ctmap.ids import SHARDS, shard_of
from ctmap.sorted_runs import SHARD_BUCKETS, bucket_key
from db.connection import Database, Row, id_set

KeyRange = tuple[bytes, bytes]
ALL_KEYS = bucket_key(0), bucket_key(SHARDS * SHARD_BUCKETS)
IDS_AT_ONCE = 2000


def in_chunks(ids: Sequence[bytes]) -> Iterator[str]:
    for start in range(0, len(ids), IDS_AT_ONCE):
        yield id_set(ids[start : start + IDS_AT_ONCE])


def matching(key: str, ids: Sequence[bytes], table: str = "") -> Iterator[str]:
    """Conditions that together pick these sorted ids, each within one partition."""
    prefix = table and f"{table}."
    for shard, group in groupby(ids, shard_of):
        for chunk in in_chunks(list(group)):
            yield f"{prefix}shard = {shard} AND {prefix}{key} IN {chunk}"


def picking(table: str, key: str, ids: Sequence[bytes]) -> Iterator[tuple[str, str]]:
    """Tables and conditions that together pick the rows of these sorted ids, as `item`."""
    item = f"{table} AS item FORCE INDEX (PRIMARY)"
    if not ids or shard_of(ids[0]) == shard_of(ids[-1]):
        yield from ((item, where) for where in matching(key, ids, "item"))
        return
    # With IN, MySQL would look for each id in the partitions of all of them.
    for start in range(0, len(ids), IDS_AT_ONCE):
        chunk = ids[start : start + IDS_AT_ONCE]
        rows = ",".join([f"ROW(X'{id_.hex()}',{shard_of(id_)})" for id_ in chunk])
        wanted = f"(VALUES {rows}) AS wanted (id, part) STRAIGHT_JOIN {item}"
        yield wanted, f"item.{key} = wanted.id AND item.shard = wanted.part"


def between(key: str, low: bytes, high: bytes, table: str = "") -> str:
    """The condition for low <= key < high. Within one shard, it names the partition."""
    prefix, shard = table and f"{table}.", shard_of(low)
    partition = f"{prefix}shard = {shard} AND " if high <= shard_range(shard)[1] else ""
    return partition + bounds(prefix + key, low, high)


def bounds(key: str, low: bytes, high: bytes) -> str:
    return f"{key} >= X'{low.hex()}' AND {key} < X'{high.hex()}'"


def shard_range(shard: int) -> tuple[bytes, bytes]:
    return bucket_key(shard * SHARD_BUCKETS), bucket_key((shard + 1) * SHARD_BUCKETS)


def key_ranges(shard: int, table_rows: int, rows_each: int = 50_000) -> list[tuple[bytes, bytes]]:
    """Cut a shard into key ranges that hold about `rows_each` of the table's rows."""
    step = max(1, SHARD_BUCKETS // (1 + table_rows // SHARDS // rows_each))
    first, end = shard * SHARD_BUCKETS, (shard + 1) * SHARD_BUCKETS
    return [(bucket_key(at), bucket_key(min(at + step, end))) for at in range(first, end, step)]


def fetch(db: Database, table: str, key: str, columns: str, ids: Sequence[bytes]) -> list[Row]:
    """The key and these columns, for those of the sorted ids that are stored."""
    if not ids:
        return []
    # In a new map the whole range is empty, and one query shows that.
    one_shard = shard_of(ids[0]) == shard_of(ids[-1])
    if one_shard and not has_rows(db, table, between(key, ids[0], ids[-1] + b"\0")):
        return []
    selects = (f"SELECT {key}, {columns} FROM {t} WHERE {w}" for t, w in picking(table, key, ids))
    return [row for select in selects for row in db.rows(select)]


def delete(db: Database, table: str, key: str, ids: Sequence[bytes]) -> int:
    return sum(db.write(f"DELETE item FROM {t} WHERE {w}") for t, w in picking(table, key, ids))


def has_rows(db: Database, table: str, where: str = "TRUE") -> bool:
    return bool(db.value(f"SELECT 1 FROM {table} FORCE INDEX (PRIMARY) WHERE {where} LIMIT 1"))


def count_rows(db: Database, table: str, most: int | None = None) -> int:
    """With `most`, the counting stops there."""
    rows = table if most is None else f"(SELECT 1 FROM {table} LIMIT {most}) AS counted"
    return int(db.value(f"SELECT COUNT(*) FROM {rows}"))


def shards_with_rows(db: Database, table: str, key: str = "domain_id") -> list[int]:
    looks = (
        f"(SELECT shard FROM {table} WHERE {between(key, *shard_range(shard))} LIMIT 1)"
        for shard in range(SHARDS)
    )
    return sorted(shard for (shard,) in db.rows(" UNION ALL ".join(looks)))


def empty(db: Database, table: str) -> None:
    """Delete all rows, and commit. TRUNCATE is quicker than DELETE only for a large table."""
    if db.write(f"DELETE FROM {table} LIMIT 10000") == 10_000:
        db.commit()
        db.write(f"TRUNCATE TABLE {table}")
    db.commit()
