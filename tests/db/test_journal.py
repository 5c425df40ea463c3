import pytest

from db.intents import Repair
from db.journal import Journal


def test_only_listed_transitions_are_stored(map_):
    with map_.connect() as db:
        journal = Journal(db)
        with pytest.raises(ValueError, match="No transition"):
            journal.commit_switch(0)
        journal.begin(Repair(), keeps_aside=True, has_certs=False)
    with map_.connect() as db:
        assert Journal(db).state == journal.state
        assert journal.state.unfinished == "a repair"
