import gzip
import random
from pathlib import Path

import numpy as np
import pytest
from pydantic import TypeAdapter

from common.errors import IngestError
from ctmap import _native
from ctmap.ids import SHARDS
from ctmap.limits import limits_for
from ctmap.parse import CERTIFICATE, LINK, ParsedBundles, parse_bundles, read_findings
from ctmap.sorted_runs import ScratchLost, count_records, merge
from tests.support.logs import NOW, ca, cert, row_text, tangled_bundles, write_bundle
from tests.support.parsing import parse_bundle

TEXT = b"".join(row_text(*each) for each in enumerate(tangled_bundles(1, 1, 6)[0]))


def parse(tmp_path, data):
    (tmp_path / "0-5.gz").write_bytes(data)
    return parse_bundle(tmp_path / "0-5.gz", NOW, tmp_path / "run")


def test_fuzzed_gzip_gives_all_rows_or_none(tmp_path):
    rng, whole = random.Random(3), gzip.compress(TEXT)
    for _ in range(300):
        data, at = bytearray(whole), rng.randrange(len(whole))
        data[at : rng.choice([at + 1, len(data)])] = rng.randbytes(1)
        parsed = parse(tmp_path, data)
        assert parsed.rows == (0 if parsed.unreadable else 6)


@pytest.mark.parametrize(
    "data", [b"", TEXT, gzip.compress(TEXT) + b"junk"], ids=["empty", "plain", "junk"]
)
def test_file_that_fails_gzips_checks_gives_no_run(tmp_path, data):
    parsed = parse(tmp_path, data)
    assert parsed.unreadable
    assert (parsed.rows, parsed.certificates, parsed.links) == (0, [], [])


def merged(runs, kind):
    pieces = [piece for shard in range(SHARDS) for piece in merge(runs, kind, shard)]
    return [record for piece in pieces for record in piece.records.tolist()]


def all_records(parsed):
    kinds = (parsed.certificates, CERTIFICATE), (parsed.issuers, CERTIFICATE), (parsed.links, LINK)
    return [merged(*each) for each in kinds]


@pytest.mark.parametrize("memory", [0, 100_000, 1 << 30])
def test_bundle_that_fails_at_its_end_leaves_no_row(tmp_path, monkeypatch, memory):
    first, second, third = tangled_bundles(5, 3)
    sound = [write_bundle(tmp_path, 0, first), write_bundle(tmp_path, 90, second + third)]
    right = all_records(parse_bundles(sound, NOW, tmp_path / "right"))
    # It has the next bundle's chains, and is long enough to be written in parts.
    filler = row_text(0, [cert("lost.example"), ca("Lost")]) * 300
    text = b"".join(row_text(*each) for each in enumerate(third)) + filler
    (broken := tmp_path / "25-49.gz").write_bytes(gzip.compress(text, 1)[:-1])
    monkeypatch.setattr("ctmap.parse.RUN_MEMORY", memory)
    monkeypatch.setattr("ctmap.parse.BLOCK_BYTES", 15_000)
    (scratch := tmp_path / "scratch").mkdir()
    paths, steps = [sound[0], broken, sound[1]], []
    found = parse_bundles(paths, NOW, scratch / "run", steps.append)
    assert [each.rows for each in found.bundles] == [25, 0, 50]
    assert found.bundles[1].unreadable == "gzip: the file is cut short"
    assert all_records(found) == right
    runs = [*found.certificates, *found.issuers, *found.links]
    assert set(scratch.iterdir()) == {run.path for run in runs}
    assert sum(steps) == sum(path.stat().st_size for path in paths)


def test_runs_span_bundles_and_survive_json(tmp_path):
    paths = [write_bundle(tmp_path, 25 * n, rows) for n, rows in enumerate(tangled_bundles(1))]
    (odd := tmp_path / "100-100.csv").write_bytes(b"http://x,100,,junk,,,0,0\n")
    found = parse_bundles([*paths, odd, tmp_path / "gone.gz"], NOW, tmp_path / "run")
    assert [len(runs) for runs in (found.certificates, found.issuers, found.links)] == [1, 1, 1]
    assert found.bundles[-1].unreadable == "No such file or directory"
    adapter = TypeAdapter(ParsedBundles)
    assert adapter.validate_json(adapter.dump_json(found)) == found


def test_repeats_of_a_row_take_no_room_in_runs_or_in_a_merge(tmp_path):
    path = write_bundle(tmp_path, 0, [(cert("a.example"), ca("CA"))] * 3000)
    parsed = parse_bundle(path, NOW, tmp_path / "run")
    assert parsed.ingested == 3000
    assert (count_records(parsed.certificates), count_records(parsed.links)) == (2, 1)
    assert len(merged(parsed.certificates * 300, CERTIFICATE)) == 2


def test_one_certificate_with_many_parents_is_held_once(tmp_path):
    leaf = cert("a.example")
    path = write_bundle(tmp_path, 0, [(leaf, ca(f"CA {number}")) for number in range(5)])
    runs = parse_bundle(path, NOW, tmp_path / "run").certificates
    (piece,) = merge(runs, CERTIFICATE, leaf.id[0] >> 3)
    ders = [der for der in piece.blobs(np.arange(len(piece.records))) if der == leaf.der]
    assert (len(ders), len(set(map(id, ders)))) == (5, 1)


def test_rows_are_held_against_the_name():
    assert limits_for(Path("0-100005.gz")).rows == 400_012
    assert limits_for(Path("0-99999999999.gz")).rows == limits_for(Path("other")).rows == 10**7


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1], lambda data: data.replace(b"7", b"6"), None]
)
def test_damaged_findings_are_lost_scratch(tmp_path, damage):
    parsed = parse(tmp_path, gzip.compress(TEXT + b"junk\n"))
    assert list(read_findings(parsed)) == [(7, None, True, "text that belongs to no row")]
    if damage:
        parsed.findings.write_bytes(damage(parsed.findings.read_bytes()))
    else:
        parsed.findings.unlink()
    with pytest.raises(ScratchLost) as caught:
        read_findings(parsed)
    assert caught.value.path == parsed.findings


def test_a_row_that_nobody_counted_stops_the_run(tmp_path, monkeypatch):
    class Forgetful:
        def __init__(self, *arguments):
            self._reading = real(*arguments)

        def __getattr__(self, name):
            return getattr(self._reading, name)

        def counts(self):
            return self._reading.counts() | {"ingested": self._reading.counts()["ingested"] - 1}

    real = _native.Reading
    monkeypatch.setattr(_native, "Reading", Forgetful)
    with pytest.raises(IngestError, match="has 6 rows, but"):
        parse(tmp_path, gzip.compress(TEXT))


def test_earliest_expiry_counts_a_chain_that_an_earlier_bundle_brought(tmp_path):
    old, row = (cert("a.example", expiry=NOW - 9),), (cert("b.example"), ca("CA", expiry=NOW - 5))
    bundles = [row], [old, row], [old]
    paths = [write_bundle(tmp_path, 9 * number, rows) for number, rows in enumerate(bundles)]
    found = parse_bundles(paths, NOW, tmp_path / "run").bundles
    assert [each.earliest_expiry for each in found] == [NOW - 5, NOW - 5, None]
