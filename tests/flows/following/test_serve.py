"""`ingest serve --follow --listen`: the whole product in one process tree."""

import re

import httpx
import pytest

from answers.checking.client import MapClient
from answers.checking.errors import ServerError
from tests.flows.running import Serve
from tests.support.log_entries import name_at
from tests.support.prefect import eventually


@pytest.mark.slow
def test_serve_keeps_a_follower_going_until_it_is_cancelled(live, lab):
    log = lab.log("static", 5)
    del live.defaults["as_of"], live.defaults["pieces_from"]
    live.defaults |= {"fetch": "all", "responder_workers": 1}
    arguments = "--follow", "--every", "0.5s", "--listen", "127.0.0.1:0", "--metrics-port", 0

    def is_proved(index):
        try:
            return (
                log.entry(index).certificate
                in client.look_up(name_at(index).encode()).certificates.values()
            )
        except ServerError:
            return False

    def runs():
        found = serve.api.post("/flow_runs/filter", sort="START_TIME_ASC")
        return [each for each in found if each["name"] == "follow"]

    def texts(kind, run):
        chosen = {"flow_runs": {"id": {"any_": [run["id"]]}}}
        return serve.api.post(f"/{kind}/filter", **chosen)

    with Serve(live, *arguments) as serve:
        url, key = (serve.says(rf"{words} (\S+)")[1] for words in ("Answering at", "Public key:"))
        with MapClient(url, key, is_own=True) as client:
            eventually(lambda: is_proved(4))
            (follower,) = (
                each for each in serve.descendants() if "flows.deployments" in each.cmdline()
            )
            follower.kill()
            for _ in range(3):
                log.grow(2)
                eventually(lambda: is_proved(log.size - 1))

        (key_file := live.folder / "map.key").write_text(key)
        checked = live.cli("check", url, "--key", key_file, "--sample", 20, "--json").json
        assert checked["status"] == "ok" and checked["sample"]["found"] == log.size

        first, second = runs()
        assert (first["state_type"], second["state_type"]) == ("CRASHED", "RUNNING")
        assert not texts("task_runs", second)
        eventually(
            lambda: any(
                "Behind the logs" in str(each["data"]) for each in texts("artifacts", second)
            )
        )
        metrics = serve.says(r"Metrics are at (\S+)\.")[1]
        lag = r'ingest_follow_lag_entries\{.*log="test2036".*\} 0'
        eventually(lambda: re.search(lag, httpx.get(metrics, trust_env=False).text))
        status = live.cli("status", "--json").json
        assert [each["name"] for each in status["following"]["logs"]] == ["test2036"]
        assert "follow_failed" not in [each["kind"] for each in status["problems"]]

        serve.api.post(f"/flow_runs/{second['id']}/set_state", state={"type": "CANCELLING"})
        serve.says("follow: Cancelled")
        serve.start("verify")
        serve.says("verify: Completed")
        assert len(runs()) == 2
