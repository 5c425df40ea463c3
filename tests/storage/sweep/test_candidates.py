import pytest

from common.errors import Refused
from storage.sweep.candidates import candidates

DISKS = ["a", "b", "c"]


def test_a_choice_multiplies_only_the_layouts_that_have_it():
    layouts = candidates(
        DISKS,
        arrays=["raid1,raid5"],
        chunks=["64", "64KiB,1M"],
        parities=["parity-last"],
        filesystems=["XFS"],
    )
    assert [layout.summary for layout in layouts] == [
        "raid1, xfs",
        "raid5 64KiB parity-last, xfs",
        "raid5 1024KiB parity-last, xfs",
    ]


def test_no_candidate_is_recorded_for_the_next_boot():
    assert [each.persist for each in candidates(DISKS, encryptions=["none,luks2"])] == [False] * 16


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"parities": ["parity-last"]}, "is for RAID5"),
        ({"arrays": ["raid1"], "chunks": ["64"]}, "--chunk is for"),
        ({"filesystems": ["ext4,zfs"]}, "not one of ext4, xfs"),
    ],
)
def test_a_choice_that_cannot_count_is_refused(choices, message):
    with pytest.raises(Refused, match=message):
        candidates(DISKS, **choices)
