"""A real Prefect server for the tests, and a way to ask it things without importing Prefect."""

import time

import httpx
import pytest

from runtime.prefect_server import PrefectServer


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """The API's URL. Give it to a command as PREFECT_API_URL."""
    with PrefectServer(tmp_path_factory.mktemp("prefect"), temporary=True) as server:
        server.wait()
        yield server.url


def eventually(look, seconds=120):
    """The first true answer. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


class Api:
    def __init__(self, url):
        self.url, self._client = url, httpx.Client(base_url=url, trust_env=False, timeout=60)

    def get(self, path):
        return self._ask("GET", path)

    def post(self, path, **body):
        return self._ask("POST", path, json=body)

    def _ask(self, method, path, **options):
        # 503 means that the server's SQLite is busy. Prefect's own client asks again too.
        for _ in range(50):
            reply = self._client.request(method, path, **options)
            if reply.status_code != 503:
                break
            time.sleep(0.1)
        return reply.raise_for_status().json()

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

    def tasks(self, run):
        found = self.post("/task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})
        return {each["name"]: each["state_type"] for each in found}

    def artifacts(self, run):
        found = self.post("/artifacts/filter", flow_runs={"id": {"any_": [run["id"]]}})
        return {each["key"]: each for each in found}

    def log(self, run):
        found = self.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
        return "\n".join(each["message"] for each in found)
