import pytest

from db.journal import Journal, Phase, Repair


def test_only_listed_transitions_are_stored(map_):
    with map_.connect() as db:
        journal = Journal(db)
        with pytest.raises(ValueError, match="No transition"):
            journal.move(Phase.COMMITTED)
        with pytest.raises(ValueError, match="facts"):
            journal.note(phase=Phase.COMMITTED)
        journal.move(Phase.CHANGING_TABLES, intent=Repair())
    with map_.connect() as db:
        assert Journal(db).state == journal.state
        assert journal.state.unfinished == "a repair"
