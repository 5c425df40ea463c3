import pytest

from tests.released import snapshots
from tests.released.stories import STORIES
from tests.support.maps import Map
from tests.support.systemctl import Unit


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    return snapshots.unpack(tmp_path_factory.mktemp("released"))


@pytest.fixture
def unit(tmp_path, monkeypatch):
    stopped = Unit(tmp_path / "unit", monkeypatch)
    stopped.set("inactive")
    return stopped


@pytest.fixture
def released_map(mysql, saved, tmp_path, unit):
    """Gives the map of a story, as the release left it."""

    def restored(name):
        engine = STORIES[name].engine
        map_ = Map(mysql.format(f"released_{engine}"), tmp_path)
        snapshots.restore(map_, saved / name, engine)
        return map_

    return restored
