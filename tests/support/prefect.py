"""A real Prefect server for the tests, and a way to ask it things without importing Prefect."""

import re
import time

import httpx
import pytest

from runtime.prefect.server import PrefectServer


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """The API's URL. Give it to a command as PREFECT_API_URL."""
    with PrefectServer(tmp_path_factory.mktemp("prefect"), temporary=True) as server:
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
