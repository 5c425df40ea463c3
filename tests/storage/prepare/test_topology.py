import json
from types import SimpleNamespace

from storage.prepare import topology


def test_a_padded_device_number_names_the_same_disk(monkeypatch):
    row = {"target": "/", "source": "example", "fstype": "ext4", "options": "rw"}
    listing = json.dumps({"filesystems": [row | {"maj:min": n} for n in (" 60:1  ", "  0:25 ")]})
    monkeypatch.setattr(topology, "run", lambda words: SimpleNamespace(stdout=listing))
    assert [mount.node for mount in topology.read_mounts()] == [
        topology.Node.numbered("60:1"),
        None,
    ]
