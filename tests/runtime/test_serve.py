"""`ingest serve` and its deployments."""

import json
import socket
import time
from contextlib import closing
from datetime import timedelta

import httpx
import psutil
import pytest

from common.errors import Refused
from db.lock import take_lock
from db.map_server import forget_starts, last_start, redo_log_is_off
from runtime.prefect.schedule import read_schedule
from runtime.prefect.served import served_on
from synthetic.workload import write_bundle
from tests.flows.running import Serve, are_gone, commit_held_up, load_held_up
from tests.support.commands import ingest
from tests.support.map_client import MapClient
from tests.support.prefect import eventually

slow = pytest.mark.slow
NAMES = {"one-log", "all-logs", "pick-up", "prune", "verify", "scrub", "bench-io", "bench-ingest"}
NAMES |= {"fetch", "follow"}


@pytest.fixture
def source(tmp_path):
    write_bundle(tmp_path / "source", 0, 100)
    return tmp_path / "source"


@pytest.mark.slow
def test_serve_runs_a_deployment_and_nothing_outlives_kill_9(map_, source):
    data = map_.folder / "data"
    options = "--source", source, "--db", map_.url, "--listen", "127.0.0.1:0"
    with Serve(map_, *options, INGEST_DB="") as serve:
        address, key = serve.says(r"Answering at (\S+)")[1], serve.says(r"Public key: (\S+)")[1]
        with closing(MapClient(address, key)) as client:
            assert client.prove("a.com") == {"a.com": []}
        map_.sql("ALTER INSTANCE DISABLE INNODB REDO_LOG")  # as F-PKI's map server does
        serve.says("redo log off. It is on again")
        with map_.connect() as db:
            assert last_start(db) and not redo_log_is_off(db)
            forget_starts(db)
        assert served_on(data).url == serve.api.url
        deployments = serve.api.post("/deployments/filter")
        assert {each["name"] for each in deployments} == NAMES
        assert map_.target.database not in json.dumps(deployments)
        form = serve.deployment("one-log")["parameter_openapi_schema"]
        assert form["required"] == ["server"]
        assert all(field["description"] for field in form["properties"].values())
        asked = httpx.get(
            f"{serve.api.url}/health", headers={"Origin": "http://other.example"}, trust_env=False
        )
        assert "access-control-allow-origin" not in asked.headers
        with pytest.raises(Refused, match="running on"):
            ingest(map_, "serve", "--port", 0)
        with load_held_up(map_) as reached:
            run = serve.start("one-log", server="xenon2025h1")
            reached()
            assert serve.api.get(f"/flow_runs/{run['id']}")["name"] == "run xenon2025h1"
            processes = serve.descendants()
            listening = {
                each.laddr.ip
                for process in processes
                for each in process.net_connections()
                if each.status == psutil.CONN_LISTEN
            }
            assert listening == {"127.0.0.1"}
            serve.process.kill()
            eventually(lambda: are_gone(processes))
    assert served_on(data) is None


@slow
def test_each_deployment_does_its_work_in_turn(map_, source, tmp_path):
    (store := tmp_path / "store").mkdir()
    with Serve(map_, "--source", source, "--store", store) as serve:
        api = serve.api
        with map_.connect() as db:
            take_lock(db)
            first = serve.start("all-logs")
            later = [
                serve.start("one-log", server="xenon2025h"),
                serve.start("all-logs", storage_token="any"),
                serve.start("verify"),
                serve.start("scrub"),
                serve.start("bench-io", size_mib=16, seconds=0.05),
                serve.start("bench-ingest", rows=100, sweep=False, floor=False),
                serve.start("prune", as_of="2090-01-01"),
                serve.start("prune", as_of="2090-01-01", yes=True),
            ]
            eventually(lambda: "Waiting for its turn" in api.log(first))
            api.pause(first)
            eventually(lambda: "Pause is refused" in api.log(first))
            assert api.state(first)["type"] == "RUNNING"
            assert {api.state(run)["type"] for run in later} == {"SCHEDULED"}
        assert "100 rows" in api.final_state(first)["message"]
        api.pause(first)  # from a page that was left open
        assert api.final_state(first)["type"] == "COMPLETED"
        mistyped, token, *rest = map(api.final_state, later)
        unasked = rest.pop(-2)
        assert unasked["type"] == "FAILED" and "lies in the future" in unasked["message"]
        assert mistyped["type"] == token["type"] == "FAILED"
        assert "xenon2025h1" in mistyped["message"]
        assert api.log_ends_with_the_result(later[0])
        assert "[storage]" in token["message"]
        assert [state["type"] for state in rest] == ["COMPLETED"] * 5, rest
        assert api.artifacts(first).keys() == {"progress", "timing", "timeline"}
        assert "0 damaged bundles" in api.artifacts(later[3])["scrub"]["data"]
        assert "sequential read" in api.artifacts(later[4])["disk-speed"]["data"]
        eventually(lambda: "Measuring random read" in api.log(later[4]))
        assert api.artifacts(later[5]).keys() == {"progress", "ingest-speed", "ingest-chart"}
        assert map_.count("certs") == 0
        map_.cli("smt")
        assert api.runs()[0]["name"] == "smt"
    assert serve.status() == 130
    assert not (map_.folder / "data" / "serve.json").exists()


@slow
def test_a_served_run_can_be_cancelled_and_outlasts_the_server(map_, source):
    with Serve(map_, "--source", source) as serve:
        [server] = serve.descendants()
        with load_held_up(map_) as reached:
            run = serve.start("all-logs")
            reached()
            processes = set(serve.descendants()) - {server}
            queued = serve.start("prune")
            serve.api.cancel(queued)
            assert serve.api.final_state(queued)["type"] == "CANCELLED"
            serve.api.cancel(run)
            assert serve.api.final_state(run)["type"] == "CANCELLED"
            eventually(lambda: are_gone(processes))
        serve.says("all-logs: Cancelled")
        assert serve.api.log_ends_with_the_result(run)
        assert "CRASHED" not in serve.api.tasks(run).values()
        with load_held_up(map_) as reached:
            serve.api.retry(run)
            # A statement of the cancelled run can still be waiting in MySQL.
            eventually(lambda: "Finishing wave 1" in serve.api.log(run))
            reached()
            server.kill()
        assert serve.says(r"(?s)Starting it again.*all-logs: (\w+)")[1] == "Completed"
        shown = serve.api.post("/artifacts/filter", flow_runs={"id": {"any_": [run["id"]]}})
        assert sorted(each["key"] for each in shown) == ["progress", "timeline", "timing"]
        assert "**Status:** done" in serve.api.artifacts(run)["timing"]["data"]
    assert map_.count("certs")
    assert not map_.problems()


@slow
def test_the_schedule_picks_up_a_new_bundle_and_missed_runs_do_not_pile_up(map_, source):
    take_lock(db := map_.connect())  # before the first pick-up
    with db, Serve(map_, "--source", source, "--every", "5s") as serve:

        def runs(*states):
            return serve.api.runs(flow_runs={"state": {"type": {"any_": states}}})

        with db:
            [waiting] = eventually(lambda: runs("RUNNING"))
            missed = eventually(lambda: runs("SCHEDULED"))[-1]
            eventually(lambda: missed["id"] not in [run["id"] for run in runs("SCHEDULED")])
            assert [run["id"] for run in runs("PENDING", "RUNNING", "COMPLETED")] == [waiting["id"]]
        serve.says("pick-up: Completed. 100 rows")
        write_bundle(source, 100, 50)
        serve.says("pick-up: Completed. 50 rows")
    assert serve.status() == 130
    assert not map_.problems()


@slow
def test_a_late_cancel_changes_nothing_and_a_form_speaks_of_its_fields(map_, source):
    with Serve(map_, "--source", source) as serve:
        with commit_held_up(map_) as reached:
            run = serve.start("all-logs")
            reached()
            serve.api.cancel(run)
            time.sleep(3)  # the run looks for it each second
        assert serve.says(r"all-logs: (?!started)(\w+)")[1] == "Completed"
        serve.api.cancel(run)
        assert serve.api.final_state(run)["type"] == "COMPLETED"
        mistyped, unset = serve.start("prune", as_of="soon"), serve.start("one-log", server="none")
        assert serve.api.final_state(mistyped)["message"].startswith("The form: as_of: 'soon'")
        assert "--server" not in serve.api.final_state(unset)["message"]
        fields = serve.deployment("prune")["parameter_openapi_schema"]["properties"]
        assert "2025-01-31" in fields["as_of"]["description"]


@slow
def test_two_hosts_share_a_server_and_a_new_start_clears_up(new_map, source, prefect_api, tmp_path):
    map_, other = new_map(), new_map()
    other.defaults["data_dir"] = tmp_path / "other"
    shared = {"PREFECT_API_URL": prefect_api}
    with Serve(map_, "--source", source, "--cron", "0 3 1 1 *", **shared) as serve:
        assert serve.api.url == prefect_api
        assert "asks for no login" in serve.output
        serve.says("pick-up: Completed. 100 rows")  # at its start, long before the schedule
        write_bundle(source, 100, 50)
        with load_held_up(map_) as reached:
            run = serve.start("pick-up")
            reached()
            queued = serve.start("verify")
            with Serve(other, "--source", source, **shared) as second:
                end = second.says(r"names end in (\S+)\.")[1]
                its = serve.api.get(f"/deployments/name/ingest-all-logs/all-logs-{end}")
                its_run = serve.api.post(f"/deployments/{its['id']}/create_flow_run")
                assert serve.api.final_state(its_run)["type"] == "COMPLETED"
            assert other.count("certs")
            assert serve.api.state(queued)["type"] == "SCHEDULED"
            assert serve.deployment("pick-up")["schedules"][0]["schedule"]["cron"] == "0 3 1 1 *"
            serve.api.cancel(queued)
            for process in [serve.process, *serve.descendants()]:
                process.kill()
    assert serve.api.state(run)["type"] == "RUNNING"
    with Serve(map_, **shared) as serve:
        assert serve.deployment("pick-up")["schedules"] == []
        assert serve.api.state(run)["type"] == "CRASHED"


def test_a_taken_port_is_refused(map_):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(Refused, match="Choose another --port"),
    ):
        ingest(map_, "serve", "--port", taken.getsockname()[1])


def test_a_schedule_needs_a_source(map_):
    with pytest.raises(Refused, match="--source"):
        ingest(map_, "serve", "--every", "1h")


def test_an_impossible_cron_line_is_refused(map_, source):
    with pytest.raises(Refused, match="--cron"):
        ingest(map_, "serve", "--port", 0, "--source", source, "--cron", "99 * * * *")


@pytest.mark.parametrize("cron", ["0 0 30 2 *", "0 0 31 4,jun *", "0 0 30-31 feb *"])
def test_a_cron_line_that_never_comes_is_refused(cron):
    with pytest.raises(Refused, match="never comes"):
        read_schedule(None, cron).for_prefect()


@pytest.mark.parametrize("cron", ["0 0 29 2 *", "0 0 31 2,3 *", "0 0 L 2 *"])
def test_a_cron_line_that_seldom_comes_is_taken(cron):
    assert read_schedule(None, cron).for_prefect().cron == cron


def test_intervals_are_read():
    assert read_schedule("1.5H", None).interval == timedelta(minutes=90)
    assert read_schedule(None, None) is None


@pytest.mark.parametrize(
    ("every", "cron"),
    [("15", None), ("1s", None), ("", None), (None, "daily"), ("1h", "* * * * *")],
)
def test_a_bad_schedule_is_refused(every, cron):
    with pytest.raises(Refused, match=r"--every|--cron"):
        read_schedule(every, cron)
