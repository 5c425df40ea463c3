from pathlib import Path

from tests.report.reading import words_by_line
from tests.support.maps import Map


def test_settings_are_shown_as_they_are_written_and_without_the_password(tmp_path):
    program, file = (
        Map("mysql://user:secret@/none?unix_socket=/nowhere", tmp_path),
        Path("ingest.toml"),
    )
    file.write_text('buffer_pool = "2GB"\n[storage]\ndevices = ["/a", "/b"]\nmount = "/mnt/map"')
    lines = words_by_line(program.cli("config", "--workers", 7).stdout)
    assert {
        "workers 7 --workers",
        "db none at /nowhere INGEST_DB",
        f"buffer_pool 2.0 GB {file.absolute()}",
        f"storage.devices /a, /b {file.absolute()}",
        "engine (innodb, for a new map) default",
    } <= set(lines)
    file.write_text('[storage]\ndevices = ["/a"]\nmount = "map"')
    assert "must be an absolute path" in program.cli("config", status=2).stderr
