import json

import pytest

from cli import bench_io
from common.errors import Refused
from storage.copying import benchmark
from tests.cli.isolated import runner_for
from tests.report.reading import words_by_line
from tests.storage.copying.sources import contents, make_log

BRIEF = ["--size", "1M", "--seconds", "0.002", "--method", "builtin"]


@pytest.fixture
def io(tmp_path, monkeypatch):
    return runner_for(bench_io.io, tmp_path, monkeypatch)


@pytest.fixture
def copy(tmp_path, monkeypatch):
    # A real sync would wait for all else that this machine writes.
    monkeypatch.setattr(benchmark, "_sync", lambda folder: None)
    (tmp_path / "store").mkdir()
    return runner_for(bench_io.copy, tmp_path, monkeypatch)


def test_io_shows_every_test_and_names_its_method(io, tmp_path):
    (tmp_path / "[red]\x1b").mkdir()
    text = io("[red]\x1b", *BRIEF, "--dd").stdout
    assert "[red]\\x1b" in text
    starts = [line.split(" ")[0] for line in words_by_line(text)]
    assert [starts.count(word) for word in ("sequential", "random", "dd", "fsync")] == [4, 12, 2, 1]
    assert "Measured with the built-in method" in text


def test_io_prints_the_json_that_it_stores(io, tmp_path):
    printed = json.loads(io(".", *BRIEF, "--json").stdout)
    (stored,) = (tmp_path / "data/io").iterdir()
    assert json.loads(stored.read_text()) == printed
    assert printed["size"] == 1 << 20


def test_io_only_reads_a_source(io, tmp_path):
    make_log(tmp_path / "source", sizes=[100_000])
    text = io("source", *BRIEF).stdout
    assert "of existing bundles" in text
    assert "sequential read" in text and "sequential write" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "absent is not a folder"),
        ([".", "--size", "lots"], "--size: 'lots' is not a size"),
        ([".", "--read-only"], "holds no bundles"),
    ],
)
def test_io_refuses_bad_input(io, arguments, message):
    with pytest.raises(Refused, match=message):
        io(*arguments)


def test_copy_shows_both_methods(copy, tmp_path):
    origin = make_log(tmp_path / "source")
    lines = words_by_line(copy(origin, "--store", "store", "--copy-streams", 2).stdout)
    assert lines[0] == "xenon2025h1: 3 bundles, 6.0 kB"
    assert lines[3].startswith("ingest, 2 streams") and lines[4].startswith("cp -a, sync")
    assert contents(tmp_path / "store") == {}


def test_copy_takes_the_first_bundles(copy, tmp_path):
    options = ["--store", "store", "--limit-bundles", 2, "--rounds", 1, "--json"]
    values = json.loads(copy(make_log(tmp_path / "source"), *options).stdout)
    assert (values["files"], values["bytes"]) == (2, 4000)
    assert values["speedup"] == values["cp_seconds"][0] / values["our_seconds"][0]


def test_copy_needs_a_store(copy, tmp_path):
    with pytest.raises(Refused, match="--store"):
        copy(make_log(tmp_path / "source"))


def test_copy_refuses_a_remote_log(copy):
    with pytest.raises(Refused, match="cp cannot read host:path"):
        copy("127.0.0.1:/logs/xenon", "--store", "store")
