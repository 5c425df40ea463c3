import os
import pickle
import random
from itertools import count

import numpy as np
import pytest

from ctmap import _native
from ctmap.ids import SHARDS, id_array, id_list
from ctmap.sorted_runs import (
    BUCKETS,
    ScratchLost,
    bucket_key,
    free_range,
    make_records,
    merge,
    record_type,
    write_batch,
)

NUMBERED = record_type(("number", "<i8"))


def write_run(path, records, blobs=()):
    batch = _native.Batch(records.itemsize)
    batch.add(records.tobytes(), blobs)
    return write_batch(path, batch, len(batch))


def awkward_ids(rng, count):
    """With repeats, long shared starts and trailing zeros."""
    starts = [b"", bytes(9), b"\xff" * 20]
    pool = [
        (rng.choice(starts) + rng.randbytes(rng.randint(0, 12))).ljust(32, b"\0")
        for _ in range(count)
    ]
    return rng.choices(pool, k=count)


def test_merge_gives_key_order_then_order_of_appearance(tmp_path):
    ids, runs = awkward_ids(random.Random(1), 3000), []
    for start in range(0, 3000, 1000):
        numbers = range(start, start + 1000)
        records = make_records(NUMBERED, key=id_array(ids[start : start + 1000]), number=numbers)
        runs.append(write_run(tmp_path / str(start), records, [b"%d" % n for n in numbers]))
    merged = []
    for piece in (
        each for shard in range(SHARDS) for each in merge(runs, NUMBERED, shard, most=10)
    ):
        keys, numbers = id_list(piece.records["key"]), piece.records["number"].tolist()
        assert all(piece.low <= key < piece.high for key in keys)
        assert piece.blobs(np.arange(len(keys))) == [b"%d" % number for number in numbers]
        merged += zip(keys, numbers, strict=True)
    assert merged == sorted(zip(ids, range(3000), strict=True))


def test_run_that_was_cut_short_is_noticed(tmp_path):
    run = write_run(tmp_path / "run", make_records(NUMBERED, key=id_array([bytes(32)])), [b"blob"])
    run.path.write_bytes(run.path.read_bytes()[:-1])
    with pytest.raises(ScratchLost) as caught:
        list(merge([run], NUMBERED, 0))
    sent = pickle.loads(pickle.dumps(caught.value))
    assert (sent.path, str(sent)) == (run.path, f"The scratch file {run.path} is cut short.")


def numbered_runs(folder, count, each, seed=1, first_byte=b""):
    """Gives the runs, and the keys by their numbers."""
    rng = random.Random(seed)
    keys = rng.choices([(first_byte + rng.randbytes(32))[:32] for _ in range(500)], k=count * each)
    runs = []
    for start in range(0, len(keys), each):
        numbers = range(start, start + each)
        records = make_records(NUMBERED, key=id_array(keys[start : start + each]), number=numbers)
        runs.append(write_run(folder / str(start), records, [b"%d" % n * 300 for n in numbers]))
    return runs, keys


def numbers_in(pieces):
    return [number for piece in pieces for number in piece.records["number"].tolist()]


def numbers_between(keys, low, high):
    return [number for key, number in sorted(zip(keys, count())) if low <= key < high]


def test_every_flipped_bit_is_noticed(tmp_path):
    keys = id_array([b"\0\1" * 16, b"\0\1" * 16, b"\0\2" * 16, b"\xff" * 32])
    run = write_run(tmp_path / "run", make_records(NUMBERED, key=keys), [b"a", b"", b"bc", b"d"])
    sound = run.path.read_bytes()
    assert len(sound) == run.size < 1200
    for at in range(len(sound)):
        run.path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :])
        with pytest.raises(ScratchLost, match="is damaged"):
            [list(merge([run], NUMBERED, shard, with_blobs=False)) for shard in run.shards]


def test_another_run_under_the_same_name_is_noticed_also_in_mid_merge(tmp_path):
    def write(blob):
        keys = id_array(number.to_bytes(2) * 16 for number in range(9))
        return write_run(tmp_path / "run", make_records(NUMBERED, key=keys), [blob * 99_999] * 9)

    run = write(b"a")
    pieces = merge([run], NUMBERED, 0, most=1)
    next(pieces)
    assert write(b"b").size == run.size
    for reader in (pieces, merge([run], NUMBERED, 0)):
        with pytest.raises(ScratchLost):
            list(reader)


@pytest.mark.parametrize("split_prefixes", [False, True])
def test_slices_tile_a_range_and_split_a_prefix_only_on_request(tmp_path, split_prefixes):
    runs, keys = numbered_runs(tmp_path, 3, 400, first_byte=b"\xff")
    low, high = bucket_key(BUCKETS - 40), bucket_key(BUCKETS)
    options = {"most": 4, "within": (low, high), "split_prefixes": split_prefixes}
    pieces = list(merge(runs, NUMBERED, 31, **options))
    assert numbers_in(pieces) == numbers_between(keys, low, high)
    assert [piece.low for piece in pieces] + [high] == [low] + [piece.high for piece in pieces]
    size = 32 if split_prefixes else 2
    assert {len(piece.high) for piece in pieces[:-1]} == {size}
    for piece in pieces:
        inside = id_list(piece.records["key"])
        assert piece.low <= inside[0] <= inside[-1] < piece.high
        assert len(inside) <= 4 or inside[0][:size] == inside[-1][:size]


@pytest.mark.parametrize("within", [(b"\x08\4", b"\x08\x08"), (b"\0\4", b"\0\0"), (b"\0\0", b"\1")])
def test_range_must_begin_in_the_shard(within):
    with pytest.raises(ValueError, match=r"not begin in|two bytes"):
        next(merge([], NUMBERED, 0, within=within))


@pytest.mark.parametrize("count", [4, 5, 9, 40])
def test_many_runs_are_merged_in_groups_that_leave_no_file(tmp_path, monkeypatch, count):
    runs, keys = numbered_runs(tmp_path, count, 30, first_byte=b"\1")
    monkeypatch.setattr("ctmap.sorted_runs.FAN_IN", 4)
    within, open_files = (b"\1\x20", b"\1\xe0"), len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    pieces = merge(runs, NUMBERED, 0, most=20, within=within)
    first = next(pieces)
    assert bool(list(tmp_path.glob("*.tmp"))) == (count > 4)
    assert len(os.listdir("/proc/self/fd")) == open_files  # noqa: PTH208
    assert numbers_in([first, *pieces]) == numbers_between(keys, *within)
    assert len(list(tmp_path.iterdir())) == count


def test_freed_range_is_lost_and_its_neighbours_are_not(tmp_path):
    runs, keys = numbered_runs(tmp_path, 2, 1000, first_byte=b"\1")
    low, high = b"\1\x40", b"\1\xc0"
    before = [run.path.stat().st_blocks for run in runs]
    for _ in range(2):
        free_range(runs, low, high)
    assert all(run.path.stat().st_blocks < 0.7 * n for run, n in zip(runs, before, strict=True))
    for within in ((b"\0\0", low), (high, b"\x08\0")):
        pieces = merge(runs, NUMBERED, 0, within=within)
        assert numbers_in(pieces) == numbers_between(keys, *within)
    for key in {key[:2] for key in keys if low <= key < high}:
        with pytest.raises(ScratchLost):
            list(merge(runs, NUMBERED, 0, within=(key, (int.from_bytes(key) + 1).to_bytes(2))))


def test_failed_write_names_its_cause(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        write_run(tmp_path / "absent" / "run", make_records(NUMBERED, key=id_array([bytes(32)])))
