"""prefect.yaml, deployed to a work pool of a real server and run by Prefect's own worker."""

import shutil
import subprocess
import sys

import pytest

from db.lock import take_lock
from runtime.prefect.client import NO_TELEMETRY
from runtime.prefect.server import stop_process
from synthetic.workload import write_bundle
from tests.runtime.test_serve import NAMES
from tests.support.maps import CHECKOUT
from tests.support.prefect import Api, eventually

PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]


@pytest.mark.slow
def test_a_worker_runs_the_flows_and_one_pick_up_waits_at_most(map_, prefect_api, tmp_path):
    write_bundle(tmp_path / "source", 0, 100)
    shutil.copy(CHECKOUT / "prefect.yaml", tmp_path)
    environment = NO_TELEMETRY | map_.environment(
        INGEST_SOURCE=str(tmp_path / "source"),
        PREFECT_API_URL=prefect_api,
        PREFECT_HOME=str(tmp_path / "prefect"),
        PREFECT_WORKER_QUERY_SECONDS="1",
    )
    api = Api(prefect_api)
    api.post("/work_pools/", name="ct-ingest", type="process")
    subprocess.run([*PREFECT, "deploy", "--all"], env=environment, check=True)
    pooled = api.post("/deployments/filter", work_pools={"name": {"any_": ["ct-ingest"]}})
    deployments = {each["name"]: each["id"] for each in pooled}
    assert deployments.keys() == NAMES

    def waiting_pick_up():
        run = api.post(f"/deployments/{deployments['pick-up']}/create_flow_run")
        eventually(lambda: "Waiting for its turn" in api.log(run))
        return run

    worker = subprocess.Popen([*PREFECT, "worker", "start", "--pool", "ct-ingest"], env=environment)
    try:
        with map_.connect() as db:
            take_lock(db)
            older, newer = waiting_pick_up(), waiting_pick_up()
            assert api.final_state(older)["name"] == "Skipped"
        assert api.final_state(newer)["message"].startswith("100 rows")
        path = f"/deployments/{deployments['one-log']}/create_flow_run"
        refused = api.post(path, parameters={"server": "none"})
        assert api.final_state(refused)["type"] == "FAILED"
        eventually(lambda: api.state(refused)["message"] in api.log(refused))
        assert "Traceback" not in api.log(refused)
    finally:
        stop_process(worker, patience=20)
