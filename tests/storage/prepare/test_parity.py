import pytest

from storage.prepare import parity
from storage.prepare.topology import Node


@pytest.mark.parametrize(("began_at", "passes"), [("0", 1), ("5000", 2)])
def test_a_running_check_counts_only_if_it_began_at_the_start(
    tmp_path, monkeypatch, began_at, passes
):
    (tmp_path / "md").mkdir()
    ended = []

    def write(array, attribute, value):
        (array.folder / "md" / attribute).write_text(value)

    def end_the_pass(seconds):
        """The array's only damage is in its first sectors."""
        write(array, "mismatch_cnt", "0" if array.number("md/sync_min") else "8")
        write(array, "sync_min", "0")
        write(array, "sync_action", "idle")
        ended.append(True)

    array = Node(tmp_path)
    write(array, "sync_action", "check")
    write(array, "sync_min", began_at)
    monkeypatch.setattr(parity, "_set", write)
    monkeypatch.setattr(parity.time, "sleep", end_the_pass)
    found = parity.check_array(array, repair=False, say=print)
    assert (found.state, len(ended)) == ("mismatched", passes)
