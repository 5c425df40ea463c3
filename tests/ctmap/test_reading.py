"""The native reader against the plain one, which is the definition."""

import gzip
import random
from base64 import b64encode

import numpy as np
import pytest

from ctmap import parse
from ctmap.bundle_file import UnreadableBundle
from ctmap.ids import NO_ID, SHARDS
from ctmap.limits import Limits
from ctmap.not_after import FIRST_SECOND, GENERALIZED_TIME, UTC_TIME
from ctmap.parse import CERTIFICATE, LINK, read_findings
from ctmap.rows import MAX_ROW
from ctmap.sorted_runs import merge
from synthetic import der as make
from tests.support.logs import NOW, cert, row_text, sha, tangled_bundles
from tests.support.naive_reader import Reading
from tests.support.parsing import parse_bundle

FACTS = "rows", "ingested", "expired", "rejected", "warnings", "covered", "checksum"
FACTS += ("earliest_expiry", "unfindable")
ROWS = [row_text(*each) for each in enumerate(tangled_bundles(1, 1, 8)[0])]
LEAF = b64encode(cert("a.example").der)


def plainly(path, *rules):
    reading, certificates, issuers, links = Reading(path, *rules), {}, {}, {}
    try:
        for members, names in reading.entries():
            ids = [*(sha(each.der) for each in members), NO_ID]
            for place, (der, expiry) in enumerate(members):
                for records in (certificates, issuers)[: 1 + bool(place)]:
                    records[
                        ids[place], ids[place + 1] + expiry.to_bytes(8, "little", signed=True)
                    ] = der
            links.update({(sha(name), ids[0] + ids[1]): name for name in names})
    except UnreadableBundle as error:
        return str(error).partition("gzip: ")[:2]  # each library words its faults in its own way
    merged = [
        sorted(((*record, blob) for record, blob in each.items()), key=lambda item: item[0])
        for each in (certificates, issuers, links)
    ]
    return [getattr(reading, name) for name in FACTS], reading.findings, merged


def items(runs, kind):
    return [
        (record.tobytes()[:32], record.tobytes()[36:], blob)
        for shard in range(SHARDS)
        for piece in merge(runs, kind, shard)
        for record, blob in zip(
            piece.records, piece.blobs(np.arange(len(piece.records))), strict=True
        )
    ]


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Holds the two readers together on a file or a text, and gives the native one's result."""
    monkeypatch.setattr("os.fsync", lambda _: None)  # thousands of tiny runs

    def both(source, name="0-9.gz", as_of=NOW, limits=None, link_looked_up=False):
        path, limits = source, limits or Limits()
        if isinstance(source, bytes):
            path = tmp_path / name
            path.write_bytes(gzip.compress(source, 1) if name.endswith("gz") else source)
        monkeypatch.setattr(parse, "limits_for", lambda _: limits)
        parsed = parse_bundle(path, as_of, tmp_path / "run", link_looked_up)
        runs = (
            (parsed.certificates, CERTIFICATE),
            (parsed.issuers, CERTIFICATE),
            (parsed.links, LINK),
        )
        counts = [getattr(parsed, name) for name in FACTS]
        found = counts, list(read_findings(parsed)), [items(*each) for each in runs]
        if parsed.unreadable:
            found = parsed.unreadable.partition("gzip: ")[:2]
        assert found == plainly(path, as_of, limits, link_looked_up), source
        return parsed

    return both


@pytest.mark.parametrize(("folder", "as_of"), [("cases", NOW), ("faults", NOW), ("real", 1 << 30)])
def test_real_and_awkward_bundles(compare, shared, folder, as_of):
    paths = [path for path in (shared / folder).rglob("[0-9]*-[0-9]*.*") if path.is_file()]
    assert sum(compare(path, as_of=as_of).ingested for path in paths) > 50


PIECES = [
    *(bytes([byte]) for byte in b',\n\r";\0= \x0b.-eQ1'),
    *(b"\r\n", b"\n\n\n", b"\xef\xbb\xbf", b"AAAA", b"==", b",1,2", b',"-1.","2e+3"\n', b",1e,2\n"),
    *(b"\nhttp://x,1,", b'\n"https://x","007",', b"\nhttps://x,9223372036854775808,,,,"),
    *(b"\na.b,3,h," + LEAF, b'\n"a.b:1/c",4,h,"' + LEAF + b'",', b"\nab,5,h," + LEAF + b",,,0,0"),
    b"\na.b,6,h," + LEAF + b",a.example,1.0,2.0\n",
]


@pytest.mark.parametrize("seed", range(4))
def test_fuzzed_rows(compare, seed):
    rng, reasons = random.Random(seed), set()
    for _ in range(200):
        text = bytearray(b"".join(rng.sample(ROWS, rng.randint(1, 5))))
        for _ in range(rng.randint(1, 10)):
            marks = [0, len(text), *(at for at, byte in enumerate(text) if byte in b",;\n")]
            at = max(0, rng.choice(marks) + rng.choice([0, 0, 1, 1, -1, -2, -3, 9, 200]))
            text[at : at + rng.choice([0, 0, 1, 1, 4, 8, 900])] = rng.choice(PIECES)
        parsed = compare(bytes(text), rng.choice(["0-9.gz", "0-9.csv"]))
        reasons |= {finding.reason[:8] for finding in read_findings(parsed)}
    assert reasons >= {"fewer th", "text tha", "no chain", "chain en", "not stri"}


def test_every_way_to_end_base64(compare):
    body = LEAF.rstrip(b"=") + b"AAAA"
    endings = np.array(np.meshgrid(*[list(b"AR/= ")] * 4), np.uint8).reshape(4, -1).T
    leaves = [body[: len(body) // 4 * 4] + ending.tobytes() for ending in endings]
    parsed = compare(b"".join(b"http://x,1,,%b,,,0,0\n" % leaf for leaf in leaves))
    assert parsed.ingested == 3**4 + 3**3 + 3**2


def test_fuzzed_times_and_wide_names(compare):
    rng, rows = random.Random(1), []
    pairs = [
        b"00",
        b"01",
        b"02",
        b"12",
        b"13",
        b"23",
        b"24",
        b"29",
        b"31",
        b"50",
        b"59",
        b"60",
        b"99",
    ]
    ends = [b"", b"", b"Z", b"Z", b".5", b",25Z", b".Z", b"+0130", b"-2359", b"+2400", b"+01", b"1"]
    units = [b"\0a", b"\0\0", b"\xd8\0", b"\xdc\0", b"\xfe\xff", b"\0\x11", b"\0\1", b"a"]
    for _ in range(6000):
        text = b"".join(rng.choices(pairs, [2, 9, 9, 9, *[1] * 9], k=rng.randint(4, 7)))
        time = make.tagged(rng.choice([UTC_TIME, GENERALIZED_TIME]), text + rng.choice(ends))
        name = b"".join(rng.choices(units, k=rng.randint(0, 4)))
        subject = make.sequence(make.common_name(name, rng.choice([0x1C, 0x1E])))
        signed = make.sequence(*[b"\2\0"] * 3, make.sequence(time, time), subject)
        rows.append(b"http://x,1,,%b,,,0,0\n" % b64encode(make.sequence(signed)))
    parsed = compare(b"".join(rows), as_of=FIRST_SECOND)
    assert min(parsed.ingested, parsed.rejected) > 500


@pytest.mark.parametrize(("excess", "rejected"), [(0, 0), (1, 1), (MAX_ROW + 300_000, 1)])
@pytest.mark.parametrize("line_end", [b"x", b"\n"], ids=["one line", "two lines"])
def test_rows_at_the_size_limit(compare, excess, rejected, line_end):
    start, end = b"http://x,1,,%b,," % LEAF + line_end, b",0,0\n"
    text = start + b"x" * (MAX_ROW - len(start + end) + excess) + end + ROWS[0]
    parsed = compare(text)
    assert (parsed.rows, parsed.rejected) == (2, rejected)


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("rows", "3 rows"),
        ("rejected", "3 rejected rows"),
        ("warnings", "3 warnings"),
        ("chain", "3 certificates in one chain"),
        ("names", "3 names in one certificate"),
    ],
)
def test_each_limit_is_exact(compare, limit, words):
    def text(count):
        names = [f"{number}.example" for number in range(count)]
        return {
            "rows": ROWS[0] * count,
            "rejected": ROWS[0] + b"junk\n" * count,
            "warnings": b"http://x,1,,%b,junk,,0,0\n" % LEAF * count,
            "chain": row_text(0, [cert("leaf"), *map(cert, names)]),
            "names": row_text(0, [cert(*names)]),
        }[limit]

    limits = Limits(**{limit: 3})
    assert not compare(text(3), limits=limits).unreadable
    assert f"more than {words}" in compare(text(4), limits=limits).unreadable


def test_text_is_held_against_the_rows_so_far(compare):
    limits = Limits(text=1 << 20)
    assert compare(ROWS[0] * 2000, limits=limits).rows == 2000
    assert "MiB of text" in compare(ROWS[0] + b"\n" * (2 << 20), limits=limits).unreadable


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "it unpacks to nothing"),
        (b'{"entries": []}', "it holds JSON"),
        (b"\xef\xbb\xbf[\n" + b' "entry",\n' * 50, "it holds JSON"),
        (b"<html>\n</html>\n", "it holds HTML or XML"),
        (gzip.compress(ROWS[0], mtime=0), "it was packed twice"),
        (ROWS[0].decode().encode("utf-16"), "it holds UTF-16 text"),
        (b"url,index\n" + b"\n" * 1_000_000, "none begins with a URL and a log index"),
    ],
    ids=["empty", "json", "much json", "html", "twice", "utf-16", "blank"],
)
def test_bundle_without_a_row_names_the_cause(compare, text, cause):
    assert compare(text, limits=Limits(rejected=9)).unreadable == f"no line starts a row: {cause}"


@pytest.mark.parametrize(
    "text", [b"", b"url,index\n", ROWS[0][:200]], ids=["empty", "header", "part"]
)
def test_loose_file_may_still_lack_its_first_row(compare, text):
    parsed = compare(text, "0-9.csv")
    assert (parsed.unreadable, parsed.rows) == (None, 0)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"https://", b""),
    ],
    ids=["CR", "CRLF", "no scheme"],
)
def test_other_ways_to_save_give_the_same_runs(compare, save):
    text = b"".join(ROWS)
    clean, saved = (vars(compare(each)) | {"checksum": ""} for each in (text, save(text)))
    assert clean["rows"] == len(ROWS)
    assert saved == clean


def test_gzip_members_may_be_empty_or_padded_and_split_a_row(compare, tmp_path):
    parts = [ROWS[0][:99], b"", ROWS[0][99:] + ROWS[1]]
    (path := tmp_path / "0-1.GZ").write_bytes(b"".join(gzip.compress(p) + bytes(9) for p in parts))
    assert compare(path).rows == 2


def test_name_that_looks_like_a_host_starts_no_row(compare):
    parsed = compare(b"http://x,1,,%b,,a\nb.example,2,c,QUJD,d,e,0,0\n" % LEAF)
    assert (parsed.rows, parsed.ingested) == (1, 1)


@pytest.mark.parametrize("names", [b"a.example b.example", b"", b"QUJD"])
def test_seven_columns_give_no_chain_and_say_why(compare, names):
    parsed = compare(b"ct.example/log,1,hash,%b,%b,1.0,2.0\n" % (LEAF, names))
    (finding,) = read_findings(parsed)
    assert (parsed.ingested, parsed.issuers, finding.rejected) == (1, [], False)
    assert "seven columns" in finding.reason


def test_covered_has_the_indexes_of_rejected_rows_too(compare):
    indexes = [b"7", b"3", b"004", b"7", b"5", b"%d" % (2**63 - 1), b"%d" % 2**63, b"9" * 5000]
    parsed = compare(b"".join(b"http://x,%b,,,,,0,0\n" % index for index in indexes))
    assert parsed.covered == [(3, 5), (7, 7), (2**63 - 1, 2**63 - 1)]


def test_covered_keeps_the_lowest_thousand_ranges(compare):
    parsed = compare(b"".join(b"http://x,%d,\n" % index for index in range(3000, -1, -2)))
    assert parsed.covered == [(index, index) for index in range(0, 2000, 2)]


@pytest.mark.parametrize("link_looked_up", [False, True])
def test_readers_agree_on_what_a_client_can_find(compare, link_looked_up):
    rng = random.Random(3)
    labels = [
        "*",
        "www",
        "www",
        "WWW",
        "a",
        "a",
        "A",
        "",
        "-a",
        "a-",
        "a_b",
        "a\n",
        "x" * 63,
        "x" * 64,
    ]

    def name():
        return ".".join(rng.choices(labels, k=rng.randint(1, 3))) or "a"

    longest = ".".join(["x" * 63] * 4)
    names = [[name() for _ in range(rng.randint(1, 3))] for _ in range(600)]
    names += [[longest], [f"*.{longest}"], [f"a.{longest[1:]}"]]
    text = b"".join(row_text(n, [cert(*each)]) for n, each in enumerate(names))
    assert 100 < compare(text, link_looked_up=link_looked_up).unfindable < 500


@pytest.mark.parametrize(("link_looked_up", "count"), [(False, 59), (True, 0)])
def test_real_certificates_that_no_client_can_find(compare, shared, link_looked_up, count):
    (path,) = (shared / "real" / "static-ct-tile" / "bundled").iterdir()
    parsed = compare(path, as_of=0, link_looked_up=link_looked_up)
    assert (parsed.ingested, parsed.unfindable) == (256, count)
