import pytest

from common.errors import Refused
from storage.prepare.host import Host
from storage.prepare.planning import draft_apply
from storage.prepare.tokens import allows_wipe, check_token, make_token
from tests.storage.prepare.examples import blank, layout


def plan(stack, **settings):
    return draft_apply(layout(**settings), stack, Host())


@pytest.mark.parametrize(
    "other",
    [
        plan(blank(identity="another")),
        plan(blank(size=10**12)),
        plan(blank(), filesystem="xfs"),
        plan(blank()).model_copy(update={"action": "teardown"}),
    ],
)
def test_a_token_fits_only_its_disks_layout_and_action(other):
    with pytest.raises(Refused, match="not made for this plan"):
        check_token(other, make_token(plan(blank()), wipe=False))


def test_wipe_cannot_be_added_to_a_token():
    token = make_token(plan(blank(holds="ext4")), wipe=False)
    assert not allows_wipe(token)
    with pytest.raises(Refused, match="not made for this plan"):
        check_token(plan(blank(holds="ext4")), f"wipe-{token}")


def test_a_token_outlives_reordering_and_erasing_but_covers_no_later_data():
    token = make_token(plan(blank(holds="ext4")), wipe=True)
    erased = blank()
    erased.disks.reverse()
    check_token(plan(erased), token)
    with pytest.raises(Refused, match="does not cover"):
        check_token(plan(blank(holds="ext4", uuid="2222")), token)
