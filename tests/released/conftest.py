import shutil

import pytest

from tests.released import FIRST_RELEASE, LAST_RELEASE, RECORDED, RELEASES, snapshots
from tests.released.stories import STORIES
from tests.support.maps import Map
from tests.support.systemctl import Unit


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The folder of each story, as RELEASE/NAME."""
    folder = tmp_path_factory.mktemp("released")
    for release in RELEASES:
        shutil.unpack_archive(RECORDED / release / "maps.tar.xz", folder / release, filter="data")
    return folder


@pytest.fixture(params=[pytest.param(FIRST_RELEASE, marks=pytest.mark.slow), LAST_RELEASE])
def release(request):
    return request.param


@pytest.fixture
def unit(tmp_path, monkeypatch):
    stopped = Unit(tmp_path / "unit", monkeypatch)
    stopped.set("inactive")
    return stopped


@pytest.fixture
def released_map(mysql, saved, tmp_path, unit):
    """Gives the map of a story, as its release left it."""

    def restored(name):
        engine = STORIES[name].engine
        map_ = Map(mysql.format(f"released_{engine}"), tmp_path)
        snapshots.restore(map_, saved / name, engine)
        return map_

    return restored
