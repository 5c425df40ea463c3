import pytest

from tests.support.fetching import lab  # noqa: F401
from tests.support.following import HOUR, START


@pytest.fixture
def live(map_, lab):  # noqa: F811
    """A map that fetches from the lab's logs, and follows the clock."""
    map_.defaults |= {"source": str(lab.source), "log_list": str(lab.list), "as_of": None}
    return map_


@pytest.fixture
def one_run(new_map, lab, tmp_path):  # noqa: F811
    """Gives the fingerprint of a new map from one run over the source, as of so many hours on."""
    other = new_map()
    other.defaults |= {"data_dir": tmp_path / "other", "pieces_from": 10**8}

    def fingerprint(hours):
        other.clear()
        other.run(all_logs=True, source=str(lab.source), as_of=START + hours * HOUR)
        return other.fingerprint()

    return fingerprint
