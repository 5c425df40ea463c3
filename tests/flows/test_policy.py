"""Policy certificates go in and out by the commit protocol, with the ids that F-PKI gives them."""

import json
from pathlib import Path

import pytest

from common.errors import Refused
from ctmap.policy import read_policy
from tests.support.commands import ingest
from tests.support.faults import Fault, killed, steps_of
from tests.support.logs import Model, cert, write_log

FILE = Path(__file__).parents[1] / "policies" / "shop.json"
ROWS = [(cert("a.example"),), (cert("b.example"),)]
# After `mapserver -policyFile` of F-PKI d913e1b, with that file on the map of these rows.
FPKI_ROOT = "fcfe3613be4e93fe8c176ed5102fd2843f1b726e699a3afe8184f2777bd5e7d8"
ID = read_policy(FILE).id.hex()


@pytest.fixture
def log(map_, tmp_path):
    log = write_log(tmp_path / "source", ROWS)
    map_.run(log)
    return log


def for_domain(folder, name):
    (file := folder / "other.json").write_text(json.dumps({"T": "*pc", "O": {"Domain": name}}))
    return file


def test_added_policy_gives_fpkis_root_and_is_listed_and_removed(map_, log):
    assert ingest(map_, "policy", "add", FILE, FILE, "--json").json["root"] == FPKI_ROOT
    (listed,) = ingest(map_, "policy", "list", "a.example", "--json").json["policies"]
    assert (listed["id"], listed["attributes"]["DisallowedSubdomains"]) == (ID, ["*"])
    assert "\b" not in ingest(map_, "policy", "list").output
    assert ingest(map_, "policy", "list", "b.example", "--json").json == {"policies": []}
    assert map_.problems() == {}
    ingest(map_, "policy", "remove", ID)
    assert (map_.fingerprint(), map_.count("policies")) == (Model().run(ROWS).fingerprint(), 0)
    with pytest.raises(Refused, match="has no policy"):
        ingest(map_, "policy", "remove", ID)


@pytest.mark.parametrize("engine", ["innodb", "myisam"])
def test_domain_with_only_a_policy_comes_and_goes_with_it(new_map, tmp_path, engine):
    map_, file = new_map(engine), for_domain(tmp_path, "www.\x1b.example")
    assert "reaches none of them" in ingest(map_, "policy", "add", file).stderr
    assert "\x1b" not in ingest(map_, "policy", "list").output
    assert (map_.count("domains"), map_.problems()) == (1, {})
    ingest(map_, "policy", "remove", read_policy(file).id.hex())
    assert map_.fingerprint() == Model().fingerprint()


@pytest.mark.slow
def test_kill_at_any_write_loses_nothing(map_, log):
    map_.defaults["db_workers"] = 1

    def add():
        return ingest(map_, "policy", "add", FILE, "--json").json["root"]

    def remove():
        ingest(map_, "policy", "remove", ID)

    adding, removing = steps_of(add), steps_of(remove)
    for step in adding:
        killed(Fault(step, after=True), add)
        assert add() == FPKI_ROOT, step
        remove()
    for step in removing:
        add()
        killed(Fault(step, after=True), remove)
        map_.smt()
        if map_.count("domain_policies"):  # it was killed before it had recorded its intent
            remove()
        assert (map_.fingerprint(), map_.count("policies")) == (Model().run(ROWS).fingerprint(), 0)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
        lambda text: read_policy(FILE).payload.encode(),
    ],
)
def test_layout_of_the_file_does_not_change_the_id(tmp_path, saved):
    (tmp_path / "saved.json").write_bytes(saved(FILE.read_text()))
    assert read_policy(tmp_path / "saved.json").id.hex() == ID


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"-----BEGIN CERTIFICATE-----", "Invalid JSON"),
        (b'{"T":"*pcsr","O":{"Extra":1}}', "T: Input should be"),
        (b'{"T":"*pc","O":{"Domian":"a.example"}}', "O.Domian"),
        (b'{"T":"*pc","O":{"NotAfter":"tomorrow"}}', "O.NotAfter"),
        (b'{"T":"*pc","O":{"PublicKey":"?"}}', "O.PublicKey"),
        ("{}".encode("utf-16"), "not UTF-8"),
        (b" " * (2 << 20), "larger than 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_that_is_no_policy_is_refused_by_name(map_, tmp_path, content, cause):
    (tmp_path / "odd.json").write_bytes(content)
    with pytest.raises(Refused, match=rf"odd\.json is no policy certificate: .*{cause}"):
        ingest(map_, "policy", "add", FILE, tmp_path / "odd.json")
    assert map_.count("policies") == 0
