import os

from storage.prepare.claims import find_claims


def test_a_writer_is_found_under_any_name_of_the_device(tmp_path):
    leader, follower = os.openpty()  # the one kind of device that a test can make for itself
    try:
        (alias := tmp_path / "alias").symlink_to(os.ttyname(follower))
        (uses,) = find_claims([str(alias)]).values()
    finally:
        os.close(follower)
        os.close(leader)
    assert len(uses) == 1 and f"(process {os.getpid()})" in uses[0]


def test_a_device_that_has_gone_counts_as_claimed(tmp_path):
    (uses,) = find_claims([str(tmp_path / "gone")]).values()
    assert uses == ["cannot be opened (No such file or directory)"]
