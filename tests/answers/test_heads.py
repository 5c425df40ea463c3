"""The responder's heads, checked as docs/heads.md says and with nothing of the product."""

import json
import re
import subprocess
from hashlib import sha256

import pytest

from tests.answers.responding import client_of, lasting_map, responder_of
from tests.flows.test_recovery import SECOND, STORED, THIRD
from tests.support.accounts import account
from tests.support.logs import write_log
from tests.support.map_client import lines_of
from tests.support.maps import CHECKOUT


@pytest.fixture(scope="module")
def served(mysql, tmp_path_factory):
    """Three heads, and a user who may only read."""
    folder = tmp_path_factory.mktemp("heads")
    with (
        lasting_map(mysql, folder) as map_,
        account(map_, f"SELECT ON `{map_.target.database}`.*") as (_, url),
        responder_of(map_, db=url) as responder,
        client_of(responder) as client,
    ):
        assert client.get("/gethead").status == 404
        map_.run(write_log(folder / "source", STORED, SECOND, THIRD), wave_bundles=1)
        yield map_, responder, client


def test_the_served_root_has_its_head_and_earlier_ones_link_to_it(served):
    *_, client = served
    head = client.head()
    client.prove("absent.com")
    assert (head["number"], head["serving"], head["root"]) == ("3", "3", client.roots[-1].hex())
    second, first = json.loads(client.get("/getheadpath?from=1&to=3").body)
    assert head["previous"] == head["skip"] == sha256(second.encode()).hexdigest()
    assert lines_of(second)["previous"] == sha256(first.encode()).hexdigest()
    earlier = client.head("?number=1")
    assert lines_of(first).items() <= earlier.items()
    assert (earlier["serving"], earlier["covered"], head["covered"]) == ("3", "0-2", "0-7")
    assert client.get("/getheadpath?from=3&to=3").body == b"[]\n"


def test_bad_numbers_are_refused(served):
    *_, client = served
    for status, targets in {
        400: ["?number=-1", "?number=1%20OR%201", f"?number={'9' * 16}", "path", "path?from=1"],
        404: ["?number=0", "?number=4", "path?from=2&to=1", f"path?from=1&to={'9' * 15}"],
    }.items():
        assert {client.get(f"/gethead{target}").status for target in targets} == {status}


@pytest.mark.needs("jq", "openssl", "curl")
def test_the_commands_in_the_docs_verify_a_head(served):
    _, responder, client = served
    script = re.search(r"(?s)```sh\n(curl.*?)```", (CHECKOUT / "docs/heads.md").read_text())[1]
    script = script.replace("http://127.0.0.1:8443", responder.url)
    environment = {"PUBLIC_KEY": responder.public_key, "PATH": "/usr/bin:/bin"}
    said = subprocess.check_output(["sh", "-ec", script], env=environment, text=True).split()
    assert said == ["Verified", "OK", client.head()["head"], "-", client.head()["logs"], "-"]


def test_no_head_is_signed_for_a_foreign_root_or_from_a_damaged_row(served):
    map_, _, client = served
    map_.sql("UPDATE root SET key32 = REVERSE(key32)")
    assert client.get("/gethead").status == 409
    assert client.head("?number=3")["serving"] == "-"
    map_.sql("UPDATE root SET key32 = REVERSE(key32)")
    map_.sql("UPDATE ingest_heads SET as_of = -as_of WHERE number = 2")
    for target in ("/gethead?number=2", "/getheadpath?from=1&to=3"):
        assert client.get(target).status == 503
    map_.sql("UPDATE ingest_heads SET as_of = -as_of WHERE number = 2")
    assert client.head()["number"] == "3"
