from datetime import UTC, datetime
from pathlib import Path

import pytest

from common.errors import Refused
from flows.settings import load_settings
from runtime.folder_checks import refuse_writing_into
from runtime.settings import Settings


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
        (b'source = ""', "source is empty"),
        (b'data_dir = " "', "data_dir is empty"),
        (b"workers = 0", "ingest.toml: workers: .* greater than or equal to 1"),
        (b"store = /mnt/data", "not valid TOML.*line 1"),
        ("workers = 3".encode("utf-16"), "not UTF-8"),
        (b'as_of = "01/02/2025"', "more than one time"),
        (b'as_of = "2025-01-31 12:00 XYZ"', "not a time"),
        (b'keep_free = "1,5 GB"', "not a size"),
        (b"keep_free = 10", "give it a unit, as in 10GB"),
        (b'workers = 3\r\nsource = "D:\\Users"', r'line 2.*\n +source = "D:\\Users"\n'),
        (b"strict = True", r"Invalid value.*\n +strict = True\n.*true"),
        (b"as_of = 01.02.2025", r"as_of = 01.02.2025\n.*2025-01-31"),
        ('store =\u00a0"/mnt"'.encode(), 'column 8.*\n +store =<NO-BREAK SPACE>"/mnt"'),
        ("store = \u201c/mnt\u201d".encode(), "store = <LEFT DOUBLE QUOTATION MARK>/mnt"),
        (b'workers = 3\nstore = "/mnt', 'end of document.*\n +store = "/mnt'),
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


@pytest.mark.parametrize(
    "name",
    ["source", "log_list", *(n for n, f in Settings.model_fields.items() if "Path" in str(f))],
)
def test_each_path_is_relative_to_the_file(tmp_path, monkeypatch, name):
    file = tmp_path / "elsewhere" / "ingest.toml"
    file.parent.mkdir()
    file.write_text(f'{name} = "here"')
    monkeypatch.setenv("INGEST_CONFIG", str(file))
    assert str(getattr(load_settings(), name)) == str(file.parent / "here")


def test_a_source_below_the_home_folder_is_guarded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    settings = load_settings({"source": "~/logs", "scratch": "~/logs/scratch"})
    with pytest.raises(Refused, match="lies in the source"):
        refuse_writing_into([settings.source], settings)


def test_only_paths_are_relative_to_the_file(tmp_path, monkeypatch):
    file = tmp_path / "elsewhere" / "ingest.toml"
    file.parent.mkdir()
    file.write_text('source = "nas:logs"\n[storage]\ndevices = ["a.img", "/dev/sdx", "serial:7"]')
    monkeypatch.setenv("INGEST_CONFIG", str(file))
    settings = load_settings()
    assert settings.source == "nas:logs"
    assert settings.storage["devices"] == [str(file.parent / "a.img"), "/dev/sdx", "serial:7"]


@pytest.mark.parametrize(
    "content",
    [
        'db =\u00a0"mysql://me:s3cret@host/map"',
        "db = mysql://me:s3cret@host/map",
        'db = "mysql://me:s3cret\\q@host/map"',
        'db = "mysql://host/map?password=s3cret',
        'db "mysql://me:s3cret=@host/map"',
        'db = """mysql://\nme:s3cret\\q@host/map"""',
    ],
)
def test_a_faulty_line_is_shown_without_its_password(content):
    Path("ingest.toml").write_text(content)
    with pytest.raises(Refused, match="the rest can hold a password") as refusal:
        load_settings()
    assert "s3cret" not in str(refusal.value)


def test_now_fixes_no_time_and_still_overrides_the_file():
    Path("ingest.toml").write_text("as_of = 2025-01-31")
    settings = load_settings({"as_of": " Now"})
    assert (settings.as_of, settings.origin("as_of")) == (None, "--as-of")


@pytest.mark.parametrize(
    ("variable", "meant"),
    [
        ("INGEST_SERVICE_HOST", None),
        ("INGEST_PORT_80_TCP", None),
        ("INGEST_DB_PORT", None),
        ("INGEST_WROKERS", "INGEST_WORKERS"),
        ("INGEST_DATADIR", "INGEST_DATA_DIR"),
        ("INGEST_DATABASE_URL", "INGEST_DB"),
        ("INGEST_CONFIG_FILE", "INGEST_CONFIG"),
    ],
)
def test_a_foreign_variable_is_ignored_and_a_near_miss_is_named(
    monkeypatch, caplog, variable, meant
):
    monkeypatch.setenv(variable, "3")
    assert load_settings().model_dump() == Settings().model_dump()
    warning = f"{variable} is no setting and is ignored. Did you mean {meant}?"
    assert caplog.messages == ([warning] if meant else [])


def test_an_error_in_a_form_names_its_field():
    with pytest.raises(Refused, match=r"^The form: as_of: 'soon' is not a time"):
        load_settings({"as_of": "soon"}, form=True)
