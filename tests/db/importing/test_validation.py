"""A file that is wrong never reaches MySQL, also when its checksums are right."""

from dataclasses import replace
from functools import reduce
from pathlib import Path
from random import Random

import pytest

from ctmap import _native
from db.importing import ImportFailed, attach, drop, exchange
from db.importing.layouts import LAYOUTS
from tests.support.importing import build, contents, rows_for

PAGE = 16_384
_CRC = [reduce(lambda c, _: c >> 1 ^ 0x82F63B78 * (c & 1), range(8), byte) for byte in range(256)]


def crc32c(data):
    return reduce(lambda c, byte: c >> 8 ^ _CRC[(c ^ byte) & 255], data, 2**32 - 1) ^ 2**32 - 1


def flipped(data, number, at, bit=1):
    """With a bit changed, and the page's checksum made right again."""
    page = bytearray(data[number * PAGE :][:PAGE])
    page[at] ^= bit
    page[:4] = page[-8:-4] = (crc32c(page[4:26]) ^ crc32c(page[38:-8])).to_bytes(4)
    return data[: number * PAGE] + page + data[(number + 1) * PAGE :]


def pages_of(data, kind, level=None):
    starts = range(6 * PAGE, len(data), PAGE)
    same = [at for at in starts if int.from_bytes(data[at + 24 : at + 26]) == kind]
    return [at // PAGE for at in same if level in (None, data[at + 65])]


def is_accepted(staged, data, file):
    file.write_bytes(data)
    try:
        found = _native.validate_table(file, LAYOUTS[staged.table].form, staged.shard)
    except ValueError:
        return False
    return found == (staged.rows, staged.digest, staged.last_id)


@pytest.mark.parametrize("table", LAYOUTS)
def test_any_changed_bit_that_matters_is_noticed(db, table, tmp_path):
    random = Random(table)
    staged = build(db, table, rows_for(random, table, 900, [1200] * 99 + [20_000]), tmp_path)
    data, file = Path(staged.file).read_bytes(), tmp_path / "file"
    drop(db, staged.name)
    leaves = pages_of(data, 17_855, 0)
    assert is_accepted(staged, flipped(data, leaves[0], 200, 0), file)

    def number(page, at):
        return int.from_bytes(data[page * PAGE + at :][:2])

    # The size, the lists of extents, the first extent's descriptor, and a segment.
    places = [(0, at) for at in (49, 53, 57, 61, 65, 81, 85, 87, 173, 174, 176)]
    places += [(2, number(4, 82) + at) for at in (11, 31, 47, 63, 67)]
    for page in 4, leaves[1], leaves[-1]:
        header = 7, 11, 15, 25, 37, 39, 41, 43, 45, 55, 65, 73, 94, 98, 107, PAGE - 9, PAGE - 11
        places += [(page, at) for at in header]
    # A clustered leaf's transaction fields are the import's to write, so they may be anything.
    for page in [4, 5, leaves[-1]] if table == "domains" else [4]:
        places += [(page, random.randrange(120, number(page, 40))) for _ in range(25)]
    places += [(page, at) for page in pages_of(data, 10)[:2] for at in (41, 45, 46, 2000)]
    assert [each for each in places if is_accepted(staged, flipped(data, *each), file)] == []
    torn = data[: leaves[2] * PAGE + 9000] + bytes(512) + data[leaves[2] * PAGE + 9512 :]
    lost = data[: leaves[2] * PAGE] + bytes(PAGE) + data[(leaves[2] + 1) * PAGE :]
    assert not any(is_accepted(staged, each, file) for each in (torn, lost, data[:-PAGE], b""))


def test_a_changed_value_and_an_index_that_disagrees(db, tmp_path):
    rows = [(b"\x08one", b"first"), (b"\x08two", b"second")]
    staged = build(db, "domains", rows, tmp_path)
    file, data = Path(staged.file), Path(staged.file).read_bytes()
    wrong = flipped(data, 5, data.index(b"second", 5 * PAGE) % PAGE + 5)
    file.write_bytes(wrong)
    with pytest.raises(ImportFailed, match="secondary index does not hold"):
        attach(db, staged)
    file.write_bytes(flipped(wrong, 4, data.index(b"second") % PAGE + 5))
    with pytest.raises(ImportFailed, match="not the 2 that were meant"):
        attach(db, staged)
    file.write_bytes(data)
    with pytest.raises(ImportFailed, match="another shard"):
        attach(db, replace(staged, shard=0))
    drop(db, staged.name)


@pytest.mark.parametrize(
    ("table", "rows", "fault"),
    [
        ("domains", [(b"\x09", b"a"), (b"\x08", b"b")], "out of order"),
        ("domains", [(b"\x08", b"a"), (b"\x08", b"b")], "repeat"),
        ("domains", [(b"\x08", b"a"), (b"\x10", b"b")], "another shard"),
        ("domains", [(b"\x08", b"a" * 301)], "too long"),
        ("domains", [(b"\x08", b"caf\xe9")], "not ASCII"),
        ("tree", [(b"k", b"a"), (b"k", b"b")], "repeat"),
        ("certs", [(b"\x08", b"", b"2027-13-01 00:00:00", b"")], "a time"),
    ],
)
def test_wrong_rows_leave_the_live_table_alone(db, table, rows, fault, tmp_path):
    before = contents(db, table)
    with pytest.raises(ImportFailed, match=f"{fault}.*--load sql"):
        exchange(db, build(db, table, rows, tmp_path))
    assert contents(db, table) == before
