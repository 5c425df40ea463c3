"""Our Prefect server, while a run writes to it."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.prefect import Api


@pytest.mark.slow
def test_no_form_is_turned_away(prefect_api):
    """A browser does not ask again after a 503, as Prefect's client does."""
    api, is_over = Api(prefect_api), threading.Event()
    flow = api.post("/flows/", name="busy")
    deployment = api.post(
        "/deployments/", name="busy", flow_id=flow["id"], enforce_parameter_schema=False
    )
    bar = api.post("/artifacts/", key="busy", type="progress", data=0)

    once = {"Connection": "close"}  # the server drops a connection after an error
    with httpx.Client(base_url=prefect_api, headers=once, trust_env=False, timeout=60) as client:

        def show_progress():
            while not is_over.wait(0.05):
                client.patch(f"/artifacts/{bar['id']}", json={"data": 1})

        with ThreadPoolExecutor() as threads:
            threads.submit(show_progress)
            try:
                path = f"/deployments/{deployment['id']}/create_flow_run"
                replies = Counter(client.post(path, json={}).status_code for _ in range(44))
            finally:
                is_over.set()
                client.delete(f"/deployments/{deployment['id']}")
    assert replies == {201: 44}
