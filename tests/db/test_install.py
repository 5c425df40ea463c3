import json

import pytest

from common.errors import IngestError
from db.server import install
from db.server.private import PrivateServer, Tuning

VERSIONS = {"maria": "10.11.6-MariaDB", "old": "5.7.44", "a": "8.0.36", "b": "9.1.0", "c": "8.4.2"}


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Stand-ins on PATH, which can only say their version."""
    found = {name: tmp_path / name / "mysqld" for name in VERSIONS}
    for name, path in found.items():
        path.parent.mkdir()
        path.write_text(f"#!/bin/sh\necho mysqld Ver {VERSIONS[name]} for Linux\n")
        path.chmod(0o755)
    monkeypatch.setenv("PATH", ":".join(str(path.parent) for path in found.values()))
    monkeypatch.setattr(install, "_APPARMOR", tmp_path)
    return found


def test_first_mysqld_that_can_hold_a_map_is_taken(programs, tmp_path):
    assert install.find_mysqld(print) == programs["a"]
    (tmp_path / str(programs["a"].resolve())[1:].replace("/", ".")).touch()
    assert install.find_mysqld(print) == programs["b"]


@pytest.mark.parametrize(
    ("versions", "name"), [([], "a"), (["8.4.0"], "c"), (["8.4.2", "9.1.0"], "b")]
)
def test_private_map_keeps_the_series_that_wrote_it(programs, tmp_path, versions, name):
    data = tmp_path / "mysql" / "data"
    data.mkdir(parents=True)
    if versions:
        history = {"file_format": "1", "upgrade_history": [{"version": each} for each in versions]}
        (data / "mysql_upgrade_history").write_text(json.dumps(history))
    with pytest.raises(IngestError, match=f"Ver {VERSIONS[name]}"):
        PrivateServer(data.parent, Tuning(), print).start()
