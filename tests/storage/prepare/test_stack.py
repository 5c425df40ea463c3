import pytest

from common.errors import Refused
from storage.commands import run
from storage.prepare import stack
from tests.storage.prepare.examples import MARKS, disk, layout, make_images, put_filesystem


def test_our_filesystem_is_known_by_its_uuid_and_not_by_its_label(tmp_path):
    (image,) = make_images(tmp_path, 1)
    put_filesystem(image, label="ctdata")
    assert stack.observe(layout(devices=[image]), []).members == []
    run(["mkfs.ext4", "-q", "-F", "-U", MARKS.filesystem, image])
    assert stack.observe(layout(devices=[image]), []).filesystem.type == "ext4"
    assert stack.observe(layout(devices=[image], name="other"), []).members == []


def test_our_volume_group_is_not_taken_for_unmade_when_lvm_is_missing(monkeypatch):
    disks = [disk(n, "LVM2_member", MARKS.physical_volume(n)) for n in range(2)]
    monkeypatch.setattr(stack, "identify", lambda names: disks)
    monkeypatch.setattr(stack, "examine", lambda devices, protected: devices)
    monkeypatch.setattr(stack, "installed", lambda program: False)
    with pytest.raises(Refused, match="Install lvm2"):
        stack.observe(layout(2, array="lvm"), [])
