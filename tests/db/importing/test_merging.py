"""Stored rows are read back, and merged with new ones."""

from random import Random

import numpy as np
import pytest
from pymysql import MySQLError

from db.importing import (
    ImportFailed,
    Section,
    Staging,
    begin_shared,
    stitch,
    stored,
    stored_rows,
)
from db.importing.layouts import LAYOUTS
from tests.support.importing import (
    assert_like_sql,
    build,
    by_key,
    columns_of,
    contents,
    nullable,
    put_in_place,
    rows_for,
    shard_for,
)


@pytest.fixture(autouse=True)
def _small_slices(monkeypatch):
    monkeypatch.setattr(stored, "SLICE_BYTES", 20_000)
    monkeypatch.setattr(stored, "FIRST_ROWS", 300)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("table", LAYOUTS)
def test_merge(db, table, replace, tmp_path):
    random, keys = Random(f"{table}{replace}"), len(LAYOUTS[table].order)
    old, others = rows_for(random, table, 1500), rows_for(random, table, 600)
    again = [(*a[:keys], *b[keys:]) for a, b in zip(random.sample(old, 300), others, strict=False)]
    new = sorted(by_key(table, others[300:] + again).values())[: 590 if replace else 600]
    deleted = np.array([random.random() < 0.2 for _ in new])
    put_in_place(db, build(db, table, old, tmp_path))
    with Staging(db, table, shard_for(table), tmp_path, merge=True) as staging:
        added = sum(
            staging.add(columns_of(table, new[cut]), replace, nullable(table), deleted[cut])
            for cut in (slice(0, 0), slice(0, 7), slice(7, 400), slice(400, None))
        )
        staged = staging.finish()
    put_in_place(db, staged)
    gone = by_key(table, [row for row, goes in zip(new, deleted, strict=True) if goes])
    both = by_key(table, old + new if replace else new + old)
    assert added == len(both.keys() - gone.keys() - by_key(table, old).keys())
    assert staged.stored == len(old)
    assert_like_sql(db, random, table, sorted(both[key] for key in both.keys() - gone.keys()))


def test_null_and_empty_stay_apart_and_a_condition_leaves_rows_out(db, tmp_path):
    db.write("DELETE FROM certs")
    db.write(
        "INSERT INTO certs (cert_id, parent_id, expiration, payload) VALUES (X'08', '', 0, NULL), "
        "(X'09', NULL, '2030-01-01', ''), (X'0a', 'p', '2020-01-01', 'expired')"
    )
    [before] = contents(db, "certs")
    put_in_place(db, build(db, "certs", [], tmp_path, merge=True, where="YEAR(expiration) != 2020"))
    assert contents(db, "certs") == [before[:2]]


def test_a_range_of_stored_rows_and_an_error_among_them(db, tmp_path):
    rows = rows_for(Random(3), "domains", 2000)
    put_in_place(db, build(db, "domains", rows, tmp_path))
    slices = stored_rows(db, "domains", b"\x01", b"\x0d\x80", ["domain_name"])
    found = [row for each in slices for row in zip(*each.values(), strict=True)]
    assert found == [row for row in rows if row[0] < b"\x0d\x80"]
    overflow = f"EXP(1000 * (domain_id = X'{rows[250][0].hex()}'))"
    with pytest.raises(MySQLError, match="out of range"):
        list(stored_rows(db, "domains", b"\x08", b"\x0f", where=overflow))


def write_section(db, shared, rows, number, scratch):
    with Section(db, shared, 1 + number * 100_000, scratch) as section:
        section.add(columns_of("tree", rows))
        return section.finish()


@pytest.mark.parametrize("cuts", [(0, 0), (0, 1), (0, 0, 5, 3000, 3000, 9000)])
def test_sections_in_any_order_and_some_twice(db, cuts, tmp_path):
    random, shared = Random(str(cuts)), begin_shared(db, "tree")
    rows = rows_for(random, "tree", cuts[-1], [100] * 50 + [1100, 20_000])
    built = {}
    for number in [*reversed(range(len(cuts) - 1)), len(cuts) - 2]:
        built[number] = write_section(
            db, shared, rows[cuts[number] : cuts[number + 1]], number, tmp_path
        )
    sections = [built[number] for number in sorted(built)]
    staged = stitch(shared, sections)
    assert stitch(shared, sections) == staged
    with pytest.raises(ImportFailed, match="takes no more rows"):
        write_section(db, shared, rows, 0, tmp_path)
    put_in_place(db, staged)
    assert_like_sql(db, random, "tree", rows)
