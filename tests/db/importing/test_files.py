"""Files of awkward sizes and keys give the same tables as LOAD DATA, and stay sound in use."""

import shutil
from bisect import bisect_left
from pathlib import Path
from random import Random

import pytest

from ctmap import _native
from db.importing import building, why_not
from db.importing.layouts import LAYOUTS
from db.importing.staging_tables import drop, make_blank
from tests.support.importing import (
    Server,
    assert_like_sql,
    assert_sound,
    build,
    columns_of,
    database_on,
    put_in_place,
    rows_for,
)

# Around what a record can hold, and what one or two pages of a long value can.
EDGES = [
    size + more for size in (8020, 15_900, 16_300, 32_640, 65_460) for more in range(0, 130, 3)
]


def root_levels(db, staged):
    size, data = db.variable("innodb_page_size"), Path(staged.file).read_bytes()
    roots = range(4, 4 + len(LAYOUTS[staged.table].form[1]))
    return [data[root * size + 65] for root in roots]


def check(db, random, table, rows, scratch):
    staged = build(db, table, rows, scratch)
    levels = root_levels(db, staged)
    put_in_place(db, staged)
    assert_like_sql(db, random, table, rows)
    return levels


def most_in_one_page(db, table, rows, scratch):
    blank, layout = make_blank(db, table, None), LAYOUTS[table]

    def has_split(count):
        writer = _native.TableWriter(
            blank.file, blank.template, layout.form, (scratch, 1 << 30), 1, None
        )
        columns = columns_of(table, rows[:count]).items()
        may_be_null = {field.name: field.nullable for field in layout.fields}
        writer.add([_native.Column.of(values, may_be_null[name]) for name, values in columns])
        writer.finish()
        return blank.file.read_bytes()[4 * db.variable("innodb_page_size") + 65] > 0

    count = bisect_left(range(len(rows)), True, key=has_split) - 1
    drop(db, blank.name)
    return count


def check_small_tables(db, table, scratch):
    random = Random(table)
    rows = rows_for(random, table, 2000)
    full = most_in_one_page(db, table, rows, scratch)
    for count, level in (0, 0), (1, 0), (full, 0), (full + 1, 1):
        assert check(db, random, table, rows[:count], scratch)[0] == level


def check_long_values(db, table, scratch):
    random = Random(table)
    check(db, random, table, rows_for(random, table, 250, EDGES), scratch)


@pytest.mark.parametrize("table", LAYOUTS)
def test_empty_one_row_a_full_page_and_one_more(db, table, tmp_path):
    check_small_tables(db, table, tmp_path)


@pytest.mark.parametrize("table", LAYOUTS)
def test_many_pages_with_an_index_that_spills(db, table, tmp_path, monkeypatch):
    monkeypatch.setattr(building, "SORT_MEMORY", 100_000)
    random = Random(table)
    check(db, random, table, rows_for(random, table, 9000), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("table", "count", "size", "levels"),
    [("certs", 900, 7000, [2]), ("domains", 4000, 300, [1, 2])],
)
def test_three_levels(db, table, count, size, levels, tmp_path):
    random = Random(count)
    assert check(db, random, table, rows_for(random, table, count, [size]), tmp_path) == levels


@pytest.mark.parametrize("table", ["certs", "domain_payloads", "tree"])
def test_values_at_the_edge_of_a_page(db, table, tmp_path):
    check_long_values(db, table, tmp_path)


@pytest.mark.parametrize(("table", "size"), [("certs", 900_000), ("domain_payloads", 32_000_000)])
def test_the_longest_values_also_survive_a_merge(db, table, size, tmp_path):
    random = Random(size)
    [row] = rows_for(random, table, 1, [0])
    column = 3 if table == "certs" else 1
    row = (*row[:column], random.randbytes(size), *row[column + 1 :])
    put_in_place(db, build(db, table, [row], tmp_path))
    put_in_place(db, build(db, table, [], tmp_path, merge=True))
    assert db.value(f"SELECT {LAYOUTS[table].given[column]} FROM {table}") == row[column]
    assert_sound(db, table)


def test_a_small_table_has_a_small_file_and_a_large_one_is_dense(db, tmp_path):
    small, rows = build(db, "domains", [], tmp_path), rows_for(Random(1), "certs", 8000, [1500])
    large = build(db, "certs", rows, tmp_path)
    assert small.size <= 128 << 10
    assert large.size < 1.25 * sum(len(value) for row in rows for value in row)
    drop(db, small.name), drop(db, large.name)


@pytest.mark.slow
def test_across_a_page_of_descriptors(db, tmp_path):
    random = Random(2)
    rows = rows_for(random, "certs", 3000, [1500, 7000, 270_000])
    staged = build(db, "certs", rows, tmp_path)
    assert staged.size > 260 << 20
    put_in_place(db, staged)
    assert_like_sql(db, random, "certs", rows)
    db.write("TRUNCATE TABLE certs")


@pytest.mark.slow
@pytest.mark.parametrize("page_size", ["32K", "64K"])
def test_larger_pages(page_size, tmp_path):
    """The largest with those of F-PKI's settings that bear on it."""
    fpki = "--local-infile=OFF", "--innodb-flush-method=O_DIRECT", "--innodb-log-checksums=OFF"
    options = f"--innodb-page-size={page_size}", *(fpki if page_size == "64K" else ())
    with Server(tmp_path / "mysql", *options) as server:
        with database_on(server.target, partitions=0) as db:
            assert why_not(db) is None
        with database_on(server.target) as db:
            for table in LAYOUTS:
                check_small_tables(db, table, tmp_path)
                random = Random(page_size)
                check(db, random, table, rows_for(random, table, 20_000), tmp_path)
            for table in "certs", "domain_payloads", "tree":
                check_long_values(db, table, tmp_path)
    shutil.rmtree(tmp_path / "mysql")
