"""An import into a filled map is killed at each of its steps, and the next command finishes it."""

import pytest

from tests.flows.importing.small import belongings, census_is_true, tangled
from tests.support.logs import Model, write_log
from tests.support.sweeps import sweep

pytestmark = pytest.mark.slow

FIRST, SECOND = tangled(2, bundles=2)


@pytest.mark.parametrize(
    ("on_duplicate", "pieces_from", "every"),
    [
        ("keep", 0, 1),  # as a real wave goes
        ("overwrite", 0, 5),  # parents change, so the links are imported before the payloads
        ("overwrite", "1PB", 11),
    ],
)
def test_same_command_finishes_a_killed_import(map_, tmp_path, on_duplicate, pieces_from, every):
    log = write_log(tmp_path / "source", FIRST, SECOND)
    map_.run(log, limit_bundles=1, load="import")  # the canary flies now, and not in the sweep
    right = Model().run(FIRST).run(SECOND, overwrite=on_duplicate == "overwrite").fingerprint()
    before = belongings(map_)
    map_.defaults |= {"on_duplicate": on_duplicate, "pieces_from": pieces_from, "load": "import"}

    for fault in sweep(map_, lambda: map_.run(log, db_workers=1), every=every, at_least=80):
        map_.run(log)
        assert map_.fingerprint() == right, fault
        assert census_is_true(map_), fault
        assert (belongings(map_), map_.scratch_files()) == (before, []), fault
