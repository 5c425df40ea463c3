"""Reading and deleting by key, in the sharded tables. The same SQL serves MyISAM."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ctmap.ids import SHARDS, shard_of
from ctmap.sorted_runs import SHARD_BUCKETS, bucket_key
from db.connection import Database, Row, id_set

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


def between(key: str, low: bytes, high: bytes, table: str = "") -> str:
    """The condition for low <= key < high, within one shard."""
    prefix = table and f"{table}."
    return f"{prefix}shard = {shard_of(low)} AND {bounds(prefix + key, low, high)}"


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
    select = f"SELECT {key}, {columns} FROM {table} FORCE INDEX (PRIMARY) WHERE "
    return [row for where in matching(key, ids) for row in db.rows(select + where)]


def delete(db: Database, table: str, key: str, ids: Sequence[bytes]) -> int:
    return sum(db.write(f"DELETE FROM {table} WHERE {where}") for where in matching(key, ids))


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
