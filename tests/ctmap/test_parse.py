import gzip
import random

import pytest

from ctmap.parse import parse_bundle, read_findings
from tests.support.logs import NOW, row_text, tangled_bundles

TEXT = b"".join(row_text(*each) for each in enumerate(tangled_bundles(1, 1, 6)[0]))


def parse(tmp_path, data):
    (tmp_path / "0-5.gz").write_bytes(data)
    return parse_bundle(tmp_path / "0-5.gz", NOW, tmp_path / "run")


def test_fuzzed_rows_are_all_accounted_for(tmp_path):
    rng, rejected = random.Random(2), 0
    for _ in range(150):
        text = bytearray(TEXT)
        for _ in range(rng.randint(1, 12)):
            at = rng.randrange(len(text))
            new = rng.choice(
                [b",", b"\n", b'"', b";", b"\r", b"\0", b"=", b"\nhttp://x,1,", b"AAAA"]
            )
            text[at : at + rng.choice([0, 1, 4, 400])] = new
        parsed = parse(tmp_path, gzip.compress(text, 1))
        assert len(list(read_findings(parsed))) == parsed.rejected + parsed.warnings
        rejected += parsed.rejected
    assert rejected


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
