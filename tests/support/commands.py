"""A command on a map, in this process. Its errors are raised."""

import json
from unittest import mock

from typer.testing import CliRunner

from cli.main import app
from tests.support.maps import Threads


def ingest(map_, *arguments, status=0, input=None):
    with mock.patch.dict("runtime.workspace.__dict__", {"LocalPool": Threads}):
        done = CliRunner().invoke(
            app, [*map(str, arguments)], input, map_.environment(), catch_exceptions=False
        )
    assert done.exit_code == status, done.output
    done.json = json.loads(done.stdout) if "--json" in arguments else None
    return done
