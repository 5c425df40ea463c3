import os

from storage.prepare import host


def test_a_link_to_a_removed_initramfs_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "_BOOT", tmp_path)
    settings, image = tmp_path / "mdadm.conf", tmp_path / "initrd.img-6.8"
    settings.touch()
    image.touch()
    (tmp_path / "initrd.img.old").symlink_to("initrd.img-6.5")
    assert not host._initramfs_older_than(settings)
    os.utime(image, (0, 0))
    assert host._initramfs_older_than(settings)
