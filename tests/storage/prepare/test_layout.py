import pytest

from common.errors import Refused
from tests.storage.prepare.examples import layout


@pytest.mark.parametrize(
    "folder", ["/", "//", "/mnt/..", "/boot", "/etc/data", "/usr/local/x", "/var/lib", "/home"]
)
def test_a_system_folder_is_no_mount_point(folder):
    with pytest.raises(Refused, match="is a system folder"):
        layout(mount=folder)


def test_a_link_to_a_system_folder_is_followed(tmp_path):
    (tmp_path / "link").symlink_to("/etc")
    with pytest.raises(Refused, match="/etc is a system folder"):
        layout(mount=tmp_path / "link")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mount": "data"}, "absolute path"),
        ({"mount": "/mnt/my data"}, "may hold only"),
        ({"chunk": "48KiB"}, "power of two"),
        ({"chunk": 65536}, "power of two"),
        ({"array": "raid"}, "Did you mean raid"),
        ({"filesytem": "xfs"}, "Did you mean filesystem"),
        ({"array": "raid5", "count": 2}, "at least 3 devices"),
        ({"array": "none"}, "takes one device"),
        ({"array": "raid1", "chunk": 64}, "leave chunk out"),
        ({"parity": "left-symmetric"}, "leave parity out"),
        ({"encryption": "luks2"}, "set both or neither"),
        ({"encryption": "luks2", "key_file": "/mnt/example/key"}, "locked inside"),
        ({"filesystem": "xfs", "profile": "fast"}, "ext4 only"),
        ({"name": "--force"}, "storage.name"),
        ({"mount_options": ["a 0 0\n"]}, "one mount option"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(Refused, match=message):
        layout(**settings)


def test_defaults_follow_the_number_of_disks():
    assert (layout(4).summary, layout(1).summary) == ("raid0 64KiB, ext4", "ext4")
