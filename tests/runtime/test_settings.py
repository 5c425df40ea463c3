from datetime import UTC, datetime
from pathlib import Path

import pytest

from ctmap.errors import Refused
from runtime.settings import load_settings


def test_flag_then_variable_then_file_then_default(monkeypatch):
    Path("ingest.toml").write_text(
        'workers = 3\ndb-workers = 3\nwave_bundles = 3\nstore = "copies"'
    )
    monkeypatch.setenv("INGEST_WORKERS", "2")
    monkeypatch.setenv("INGEST_DB_WORKERS", "2")
    settings = load_settings({"workers": 1, "db_workers": None})
    names = ("workers", "db_workers", "wave_bundles", "limit_bundles")
    assert [getattr(settings, name) for name in names] == [1, 2, 3, None]
    file = str(Path("ingest.toml").absolute())
    assert list(map(settings.origin, names)) == ["--workers", "INGEST_DB_WORKERS", file, "default"]
    assert settings.data_folder == Path.cwd() / "ct-ingest-data"


def test_file_saved_on_windows():
    Path("ingest.toml").write_bytes(b"\xef\xbb\xbfworkers = 3\r\nas_of = 2025-01-31\r\n")
    assert (load_settings().workers, load_settings().as_of.day) == (3, 31)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"wrokers = 3", "no setting wrokers. Did you mean workers"),
        (b"workers = 0", "ingest.toml: workers: .* greater than or equal to 1"),
        (b"store = /mnt/data", "not valid TOML.*line 1"),
        ("workers = 3".encode("utf-16"), "not UTF-8"),
        (b'as_of = "01/02/2025"', "more than one time"),
        (b'as_of = "2025-01-31 12:00 XYZ"', "not a time"),
        (b'keep_free = "1,5 GB"', "not a size"),
        (b"keep_free = 10", "give it a unit, as in 10GB"),
        (b'workers = 3\r\nsource = "D:\\Users"', "line 2.*backslash"),
        (b"strict = True", "true or false"),
        (b"as_of = 01.02.2025", "date as 2025-01-31"),
    ],
)
def test_mistake_names_its_cause(content, message):
    Path("ingest.toml").write_bytes(content)
    with pytest.raises(Refused, match=message):
        load_settings()


@pytest.mark.parametrize(
    "text", ["2025-01-31", "2025-01-31T02:00:00+02:00", "31.01.2025", "Jan 31, 2025", "1738281600"]
)
def test_usual_ways_to_write_a_time(text):
    assert load_settings({"as_of": text}).as_of == datetime(2025, 1, 31, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "size"), [("4G", 4 << 30), ("4 GiB", 4 << 30), ("1.5gb", 15 * 10**8)]
)
def test_usual_ways_to_write_a_size(text, size):
    assert load_settings({"keep_free": text}).keep_free == size


def test_paths_are_relative_to_the_file(tmp_path, monkeypatch):
    file = tmp_path / "elsewhere" / "ingest.toml"
    file.parent.mkdir()
    file.write_text('source = "logs"\n[storage]\ndevices = ["a.img", "/dev/sdx", "serial:7"]')
    monkeypatch.setenv("INGEST_CONFIG", str(file))
    settings = load_settings()
    assert settings.source == str(file.parent / "logs")
    assert settings.storage["devices"] == [str(file.parent / "a.img"), "/dev/sdx", "serial:7"]
