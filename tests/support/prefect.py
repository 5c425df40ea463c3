"""A real Prefect server for the tests, and a way to ask it things without importing Prefect."""

import fcntl
import os
import re
import shutil
import sqlite3
import time
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import httpx
import pytest

from common.files import appearing_whole
from runtime.prefect.server import OUR_MARK, PrefectServer

# Migrating an empty history takes longer than most tests, so it is done once for all of them.
_EMPTY_HISTORY = Path(__file__).parents[2] / "build" / f"prefect-{version('prefect')}.db"
_API_ALONE = {"PREFECT_SERVER_UI_ENABLED": "false"}


def prepare_history(data_folder):
    _EMPTY_HISTORY.parent.mkdir(exist_ok=True)
    with _EMPTY_HISTORY.with_suffix(".lock").open("w") as lock, TemporaryDirectory() as first:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _EMPTY_HISTORY.exists():
            with (
                mock.patch.dict(os.environ, _API_ALONE),
                PrefectServer(Path(first), None) as server,
            ):
                server.wait()
            with (
                closing(sqlite3.connect(f"{first}/prefect/prefect.db")) as made,
                appearing_whole(_EMPTY_HISTORY) as copy,
            ):
                made.execute("VACUUM INTO ?", [str(copy)])
    if not (home := data_folder / "prefect").exists():
        home.mkdir(0o700, parents=True)
        (home / OUR_MARK).touch()
        shutil.copyfile(_EMPTY_HISTORY, home / "prefect.db")


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """The URL of a user's own server, with no login. Give it to a command as PREFECT_API_URL."""
    prepare_history(folder := tmp_path_factory.mktemp("prefect"))
    with ExitStack() as stack:
        with mock.patch.dict(os.environ, _API_ALONE):
            server = stack.enter_context(PrefectServer(folder, None))
        server.wait()
        yield server.url


def eventually(look, seconds=120):
    """The first true answer. The limit only keeps a broken test from hanging."""
    began = time.monotonic()
    while not (found := look()):
        waited = time.monotonic() - began
        assert waited < seconds, "it never happened"
        time.sleep(0.1 if waited < 1 else 0.5)  # each look takes CPU from what we wait for
    return found


class Api:
    def __init__(self, url, login=None):
        self.url = url
        self._client = httpx.Client(base_url=url, auth=login, trust_env=False, timeout=60)

    def get(self, path):
        return self._ask("GET", path)

    def post(self, path, **body):
        return self._ask("POST", path, json=body)

    def _ask(self, method, path, **options):
        return self._client.request(method, path, **options).raise_for_status().json()

    def runs(self, **filters):
        """The newest first."""
        return self.post("/flow_runs/filter", sort="EXPECTED_START_TIME_DESC", **filters)

    def state(self, run):
        return self.get(f"/flow_runs/{run['id']}")["state"]

    def final_state(self, run):
        final = ("COMPLETED", "FAILED", "CANCELLED", "CRASHED")
        eventually(lambda: self.state(run)["type"] in final)
        return self.state(run)

    def cancel(self, run):
        """What the UI's button does."""
        self.post(f"/flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"}, force=True)

    def pause(self, run):
        """What the UI's button does."""
        details = {"pause_timeout": "2999-01-01T00:00:00Z", "pause_reschedule": True}
        state = {"type": "PAUSED", "name": "Suspended", "state_details": details}
        self.post(f"/flow_runs/{run['id']}/set_state", state=state, force=True)

    def retry(self, run):
        state = {"type": "SCHEDULED", "name": "AwaitingRetry"}
        self.post(f"/flow_runs/{run['id']}/set_state", state=state)

    def tasks(self, run):
        found = self.post("/task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})
        return {each["name"]: each["state_type"] for each in found}

    def artifacts(self, run):
        found = self.post("/artifacts/filter", flow_runs={"id": {"any_": [run["id"]]}})
        return {each["key"]: each for each in found}

    def log(self, run):
        found = self.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
        return "\n".join(each["message"] for each in found)

    def log_ends_with_the_result(self, run):
        message = self.final_state(run)["message"]
        eventually(lambda: message in self.log(run))
        log = self.log(run)
        assert not re.search("Traceback|Crash|exception", log), log
        return log.endswith(message)
