import pytest

from common.errors import Refused
from ctmap.logs import read_log
from storage.copying.copier import copy_bundles, missing_copies
from storage.copying.deletion import delete_copies
from storage.copying.scrub import check_copies
from tests.storage.copying.sources import FOLDER, contents


def test_only_the_named_copies_go(origin, store):
    log, before = read_log(origin), contents(origin)
    copy_bundles(log, log.bundles[:2], store)
    (store / FOLDER / "bundled/20-29.gz").write_bytes(b"somebody else's")
    delete_copies(log, log.bundles[1:], store)
    assert sorted(contents(store / FOLDER)) == ["bundled/0-9.gz", "bundled/20-29.gz"]
    assert missing_copies(log, log.bundles, store) == list(log.bundles[1:])
    assert check_copies(store) == []
    assert contents(origin) == before


def test_deleting_beside_a_copy_spares_its_temporary_files(origin, store):
    log = read_log(origin)
    copy_bundles(log, log.bundles[:1], store)
    result = copy_bundles(
        log, log.bundles[1:], store, progress=lambda _: delete_copies(log, log.bundles[:1], store)
    )
    assert result.files == 2
    assert missing_copies(log, log.bundles, store) == [log.bundles[0]]


@pytest.mark.parametrize("action", [copy_bundles, delete_copies])
@pytest.mark.parametrize("how", ["same", "inside", "store", "log", "bundled", "file"])
def test_a_store_that_leads_into_the_source_is_refused(origin, store, action, how):
    if how == "same":
        store = origin.parent
    elif how == "inside":
        store = origin.parent / "copies"
        store.mkdir()
    elif how == "store":
        store.rmdir()
        store.symlink_to(origin.parent)
    elif how == "log":
        (store / FOLDER).symlink_to(origin)
    elif how == "bundled":
        (store / FOLDER).mkdir()
        (store / FOLDER / "bundled").symlink_to(origin / "bundled")
    else:
        (store / FOLDER / "bundled").mkdir(parents=True)
        moved = (origin / "bundled/0-9.gz").rename(store / FOLDER / "bundled/0-9.gz")
        (origin / "bundled/0-9.gz").symlink_to(moved)
    log, before = read_log(origin), (contents(origin), sorted(origin.parent.rglob("*")))
    with pytest.raises(Refused, match="overlap or are linked"):
        action(log, log.bundles, store)
    assert (contents(origin), sorted(origin.parent.rglob("*"))) == before
