"""Without boot files, a damaged filesystem must not pass for one that was never made."""

from pathlib import Path

import pytest

from common.errors import Refused
from storage.prepare.host import NOTES, Host
from storage.prepare.planning import draft_apply, seal
from storage.prepare.teardown import draft_teardown
from storage.prepare.tokens import check_token
from tests.storage.prepare.examples import blank, built, commands, empty_array, layout, titles

ARRAY, LONE = layout(persist=False), layout(1, persist=False)


def planned(wanted, stack, host, wipe=False):
    return seal(draft_apply(wanted, stack, host), wipe=wipe)


def host_after(steps, time=1):
    notes = {}
    for *words, last in (command.arguments for step in steps for command in step.commands):
        if Path(last).parent == NOTES:
            notes.pop(Path(last), None)
            notes |= {Path(last): time} if words[0] == "install" else {}
    return Host(notes=notes)


@pytest.mark.parametrize("wipe", [False, True])
@pytest.mark.parametrize(
    ("wanted", "before", "damaged"), [(ARRAY, blank(), empty_array()), (LONE, blank(1), blank(1))]
)
def test_a_token_formats_only_once(wanted, before, damaged, wipe):
    first = planned(wanted, before, Host(), wipe)
    again = planned(wanted, damaged, host_after(first.steps), wipe)
    assert not first.erases and again.needs_wipe != wipe
    with pytest.raises(Refused, match="damaged filesystem"):
        check_token(again, first.token)
    third = planned(wanted, damaged, host_after(again.steps, time=2), wipe)
    with pytest.raises(Refused, match="damaged filesystem"):
        check_token(third, again.token)


def test_an_array_of_which_the_machine_knows_nothing_counts_as_data():
    assert planned(ARRAY, empty_array(), Host()).needs_wipe


def test_an_interrupted_apply_goes_on_with_its_token():
    first = planned(ARRAY, blank(), Host())
    host = host_after(first.steps[:2])
    later = planned(ARRAY, empty_array(), host)
    check_token(later, first.token)
    assert titles(later)[0] == "Make the ext4 filesystem" and not later.needs_wipe
    assert titles(planned(ARRAY, built(), host)) == ["Note that the layout has its filesystem"]


def test_a_finished_layout_needs_nothing_and_teardown_forgets_it():
    host = host_after(planned(ARRAY, blank(), Host()).steps)
    assert planned(ARRAY, built(), host).steps == planned(ARRAY, built(), Host()).steps == []
    (note,) = host.notes
    assert f"rm --force {note}" in commands(draft_teardown(ARRAY, built(), host))
