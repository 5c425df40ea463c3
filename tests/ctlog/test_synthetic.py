"""The test log is held against what real servers served, as the reader's tests rest on it."""

import json
from base64 import b64decode

import httpx
import pytest
from isal import igzip

from synthetic.static_log import Tree, tile_path
from tests.support import log_server as faults
from tests.support.live_logs import RECORDINGS, LiveLog, audit_path, consistency


def recorded(name):
    content = (RECORDINGS / "trillian" / name).read_bytes()
    return json.loads(igzip.decompress(content) if name.endswith(".gz") else content)


def test_the_tree_gives_trillians_roots_and_proofs():
    tree = Tree()
    for start in range(0, 600, 64):
        for entry in recorded(f"get-entries_{start}_599.json.gz")["entries"]:
            tree.append(b64decode(entry["leaf_input"]))
    assert tree.root(0, 600) == b64decode(recorded("get-sth.json")["sha256_root_hash"])
    for size in (100, 256):
        assert tree.root(0, size) == b64decode(recorded(f"get-sth_{size}.json")["sha256_root_hash"])
        proof = recorded(f"get-sth-consistency_{size}_600.json")["consistency"]
        assert consistency(tree, size, 0, 600) == [*map(b64decode, proof)]
    for index in (0, 255, 333, 512, 599):
        proof = recorded(f"get-proof-by-hash_{index}_600.json")["audit_path"]
        assert audit_path(tree, index, 0, 600) == [*map(b64decode, proof)]


def test_a_partial_tile_vanishes_once_the_full_one_exists():
    with LiveLog("static", 100) as log, httpx.Client(base_url=log.address, verify=False) as client:
        partial = client.get("tile/data/000.p/100").content
        log.grow(200)
        assert client.get("tile/data/000.p/100").status_code == 404
        assert client.get("tile/data/000").content.startswith(partial)
    assert tile_path(0, 12345, 7) == "tile/0/x012/345.p/7"


@pytest.mark.parametrize("how", ["cut", "reset"])
def test_a_fault_strikes_as_often_as_asked(how):
    with LiveLog("rfc6962") as log, httpx.Client(base_url=log.address, verify=False) as client:
        rule = log.fail("get-entries", faults.ending(how))
        with pytest.raises(httpx.TransportError):
            client.get("ct/v1/get-entries?start=10&end=599")
        assert len(client.get("ct/v1/get-entries?start=10&end=599").json()["entries"]) == 54
        assert rule.hits == 1
