"""The Python program in docs/compatibility.md, which is our whole Python interface."""

import re
import subprocess
import sys

import pytest

from flows.request import make_request
from flows.run import run_logs
from flows.session import Session
from tests.released.stories import FIRST, SECOND, THIRD, WHOLE
from tests.support.logs import write_log
from tests.support.maps import CHECKOUT

LOG = "/mnt/usb/https:__ct.example.org_logs_tiny"
AS_RELEASED = f"""\
from pathlib import Path

from flows.request import make_request
from flows.run import run_logs
from flows.session import Session
from flows.settings import load_settings
from report.progress import Watcher

if __name__ == "__main__":  # the workers import this file
    settings = load_settings({{"as_of": "2025-01-31"}})
    request = make_request(settings, [Path("{LOG}")])
    with Session("run", settings, Watcher(), creates=True, folders=request.folders) as session:
        session.run(lambda each: run_logs(each, request))
    print(session.record.root)
"""
PAGE = (CHECKOUT / "docs/compatibility.md").read_text()
DOCUMENTED = re.search(r"(?s)```python\n(.*?)```", PAGE)[1]


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "source", FIRST, SECOND, THIRD)


@pytest.mark.parametrize("program", dict.fromkeys([AS_RELEASED, DOCUMENTED]), ids=len)
def test_the_program_prints_the_root_of_its_log(new_map, log, tmp_path, program):
    map_, right = new_map(), new_map()
    assert LOG in program
    (tmp_path / "program.py").write_text(program.replace(LOG, str(log)))
    printed = subprocess.check_output([sys.executable, "program.py"], env=map_.environment())
    assert printed.decode().strip() == right.run(log, as_of="2025-01-31").root
    assert map_.fingerprint() == right.fingerprint()


def test_a_session_runs_one_flow_after_another(map_, log):
    with map_.running() as session:
        assert isinstance(session, Session)
        session.run(run_logs, make_request(map_.settings(limit_bundles=1), [log]))
        session.run(run_logs, make_request(map_.settings(), [log]))
    assert session.record.status == "done"
    assert map_.fingerprint() == WHOLE.fingerprint()
