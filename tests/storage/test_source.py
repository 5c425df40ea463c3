import pytest

from common.errors import Refused
from storage.source import is_remote, list_logs
from tests.storage.copying.sources import FOLDER, make_log


def test_server_folders_are_listed_with_empty_ones_and_nothing_else(tmp_path):
    make_log(tmp_path)
    make_log(tmp_path, "empty", sizes=[])
    (tmp_path / "notes.txt").touch()
    (tmp_path / "unbundled").mkdir()
    (tmp_path / "unbundled/0-9.csv").touch()
    listed = [(log.folder, len(log.bundles)) for log in list_logs(str(tmp_path))]
    assert listed == [("empty", 0), (FOLDER, 3)]
    assert list_logs(str(tmp_path), loose=True)[-1].bundles[0].name == "0-9.csv"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "does not exist. Is the disk plugged in"),
        ("mount", "is empty. Is the disk plugged in"),
        (FOLDER, "Give its parent"),
        (f"{FOLDER}/bundled", "holds no server folder"),
        (f"{FOLDER}/bundled/0-9.gz", "Not a directory"),
    ],
)
def test_a_source_without_logs_is_refused(tmp_path, name, message):
    make_log(tmp_path)
    (tmp_path / "mount/lost+found").mkdir(parents=True)
    with pytest.raises(Refused, match=message):
        list_logs(str(tmp_path / name))


def test_only_a_host_before_the_colon_is_remote():
    assert all(map(is_remote, ["nas:/certs", "me@nas:certs", "[::1]:/certs"]))
    assert not any(map(is_remote, ["/mnt/a:b", "./a:b", "certs", FOLDER]))


@pytest.mark.parametrize("source", ["-v:/certs", "127.0.0.1::module", "rsync://127.0.0.1/module"])
def test_what_rsync_would_read_as_an_option_or_a_daemon_is_refused(source):
    with pytest.raises(Refused, match="is not host:path"):
        list_logs(source)
