import numpy as np
import pytest

from ctmap.coalesce import Payloads, domain_labels
from ctmap.columns import as_list, id_column, take
from ctmap.ids import ID, NO_ID, digests, first_of_each, id_array, id_list, sizes_of
from tests.support.logs import sha

IDS = [b"a" + bytes(31), NO_ID, bytes(31) + b"b"]


def test_ids_keep_their_zeros_and_only_no_id_becomes_empty():
    assert list(id_column(id_array(IDS))) == IDS
    assert list(id_column(id_array(IDS), nullable=True)) == [IDS[0], b"", IDS[2]]


@pytest.mark.parametrize("column", [IDS, id_column(id_array(IDS))], ids=["list", "packed"])
def test_packed_column_stands_in_for_a_list(column):
    assert as_list(take(column, np.array([2, -3, 2]))) == [IDS[2], IDS[0], IDS[2]]
    assert id_list(digests(column)) == list(map(sha, IDS))
    assert sizes_of(column).tolist() == [32] * 3
    with pytest.raises(IndexError):
        take(column, np.array([3]))


def test_ids_that_differ_in_any_byte_are_told_apart_also_inside_records():
    ids = [each for at in range(32) for each in [NO_ID, NO_ID, (1 << 8 * at).to_bytes(32)]]
    records = np.zeros(len(ids), [("pad", "u1"), ("key", ID)])
    records["key"] = id_array(ids)
    assert first_of_each(records["key"]).tolist() == [True, False, True] * 32
    assert not len(first_of_each(records["key"][:0]))


def test_labels_are_short_ascii():
    assert domain_labels([b"a" * 301]) == [b"a" * 300]
    assert domain_labels([b"a", b"\xc3\xa9"]) == [b"a", b"??"]


def test_payload_hashes_are_null_where_there_are_no_ids():
    a, b = b"a" * 32, b"b" * 32
    certs, policies, values = Payloads(
        id_array([a] * 4), [b, b"", b, b""], [b"", a, a, b""]
    ).hashes()
    assert id_list(certs) == [sha(b), NO_ID, sha(b), NO_ID]
    assert id_list(policies) == [NO_ID, sha(a), sha(a), NO_ID]
    assert id_list(values) == [sha(b), sha(a), sha(a + b), NO_ID]
