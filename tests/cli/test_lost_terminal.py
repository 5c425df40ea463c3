"""A run whose terminal or pipe goes away."""

import os
import pty
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from synthetic.workload import write_bundle
from tests.flows.running import load_held_up
from tests.support.commands import ingest
from tests.support.maps import PROGRAM
from tests.support.prefect import Api

pytestmark = pytest.mark.slow


@pytest.fixture
def in_its_load(map_, tmp_path, prefect_api):
    """Starts a run in a process group of its own, and holds it up for the block."""
    write_bundle(tmp_path / "source", 0, 100)
    log, started = write_bundle(tmp_path / "source", 100, 100), []

    @contextmanager
    def start(output, before=("env", "--default-signal=HUP")):  # the tests may run under nohup
        with load_held_up(map_) as reached:
            started.append(
                subprocess.Popen(
                    [*before, *PROGRAM, "run", log, "--wave-bundles", "1"],
                    env=map_.environment(PREFECT_API_URL=prefect_api),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    process_group=0,
                )
            )
            reached()
            yield started[0]

    yield start
    for process in started:
        process.kill()


@pytest.mark.parametrize("connect", [pty.openpty, os.pipe])
def test_a_run_goes_on_when_nobody_reads(map_, in_its_load, connect):
    ours, theirs = connect()
    with in_its_load(theirs) as process:
        os.close(theirs)
        os.close(ours)
    assert process.wait(120) == 0
    assert ingest(map_, "report", "--json").json["rows"] == 200


def test_a_hang_up_stops_a_run_cleanly(map_, in_its_load, prefect_api, tmp_path):
    with (tmp_path / "output").open("w") as output, in_its_load(output) as process:
        os.killpg(process.pid, signal.SIGHUP)
        assert process.wait(120) == 130
    said = (tmp_path / "output").read_text()
    assert "Nothing is lost" in said
    assert "Traceback" not in said
    assert Api(prefect_api).runs()[0]["state_type"] == "CANCELLED"


def test_a_run_under_nohup_goes_on(map_, in_its_load):
    with in_its_load(subprocess.DEVNULL, ["nohup"]) as process:
        os.killpg(process.pid, signal.SIGHUP)
    assert process.wait(120) == 0
    assert ingest(map_, "report", "--json").json["rows"] == 200


def test_a_result_that_cannot_be_written_is_an_error():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*PROGRAM, "config"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr == "Error: Cannot write to standard output: No space left on device.\n"
