import pytest

from common.errors import IngestError
from db.loader import load

IDS = [bytes([number]) * 32 for number in range(6)]
VALUES = [bytes(range(256)), b"\\N", b"NULL", b"", b"ends in\x1f", b"\t\n'\"\\\x1e"]


@pytest.fixture(params=["LOAD DATA", "INSERT"])
def db(request, map_):
    with map_.connect() as db:
        db.loads_files = request.param == "LOAD DATA"
        yield db


def stored(db):
    return [value for (value,) in db.rows("SELECT value FROM tree ORDER BY key32")]


def test_any_bytes_arrive_as_they_are(db):
    load(db, "tree", {"key32": IDS, "value": VALUES})
    assert stored(db) == VALUES


@pytest.mark.parametrize("count", [1, 3])
def test_duplicates_are_skipped_or_replaced(db, count):
    for value, replace, right in ((b"a", False, b"a"), (b"b", False, b"a"), (b"c", True, b"c")):
        load(db, "tree", {"key32": IDS[:count], "value": [value] * count}, replace=replace)
        assert stored(db) == [right] * count


@pytest.mark.parametrize("duplicates", [0, 2000])
def test_any_other_warning_is_an_error(db, duplicates):
    keys = [*[IDS[0]] * duplicates, b"\xff" * 33]
    with pytest.raises(IngestError, match="did not store"):
        load(db, "tree", {"key32": keys, "value": [b"v"] * len(keys)})


def test_row_beyond_one_protocol_frame(db):
    value = bytes(range(256)) * (17 << 12)
    load(db, "tree", {"key32": IDS[:1], "value": [value]})
    assert stored(db) == [value]


def test_row_beyond_max_allowed_packet_says_how_to_raise_it(db):
    db.max_packet = 10_000
    with pytest.raises(IngestError, match="SET PERSIST max_allowed_packet"):
        load(db, "tree", {"key32": IDS[:1], "value": [bytes(10_000)]})
