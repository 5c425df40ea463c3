"""Plans for made-up disks, whose tokens and marks the release gave."""

from storage.prepare.host import Host
from storage.prepare.planning import draft_apply
from storage.prepare.teardown import draft_teardown
from tests.storage.prepare.examples import blank, built, layout, recorded


def plans():
    """Each with whether it takes --wipe."""
    encrypted = layout(array="raid5", encryption="luks2", key_file="/etc/example.key")
    return {
        "blank": (draft_apply(layout(), blank(), Host()), False),
        "wipe": (draft_apply(layout(2), blank(2, holds="ext4"), Host()), True),
        "encrypted": (draft_apply(encrypted, blank(), Host()), False),
        "xfs": (draft_apply(layout(filesystem="xfs"), blank(), Host()), False),
        "teardown": (draft_teardown(layout(), built(), recorded()), True),
    }
