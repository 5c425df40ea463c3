import json

import pytest
from typer.testing import CliRunner

from cli.main import app
from tests.answers.checking.lying import MapServer
from tests.support.fetching import lab  # noqa: F401


@pytest.fixture
def map_server():
    with MapServer() as server:
        yield server


@pytest.fixture
def check(lab, map_server, tmp_path, monkeypatch):  # noqa: F811
    """`ingest check` in this process, on `map_server` unless there is a `target`."""
    monkeypatch.setattr("answers.checking.retries._SECONDS_BEHIND", 0)
    (tmp_path / "key").write_text(map_server.public_key)

    def run(*arguments, target=map_server.address, status=0, as_json=True, listed=True):
        more = ["--json"] * as_json + ["--log-list", lab.list] * listed
        words = map(str, ["check", target, "--key", tmp_path / "key", *more, *arguments])
        done = CliRunner().invoke(app, [*words], catch_exceptions=False)
        assert done.exit_code == status, done.output
        if not as_json:
            return done.output
        found = json.loads(done.stdout)
        return found | {"kinds": [each["kind"] for each in found.get("problems", ())]}

    return run
