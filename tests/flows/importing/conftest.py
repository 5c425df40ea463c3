import tempfile
from pathlib import Path

import pytest

from tests.support.maps import Maps
from tests.support.mysql import private_mysql, url_of


@pytest.fixture(scope="session")
def maps(mysql):
    """An import needs the server's folder, which a container keeps to itself."""
    if "unix_socket" in mysql:
        yield Maps(mysql)
        return
    with tempfile.TemporaryDirectory(prefix="mysql-") as home, private_mysql(Path(home)) as server:
        yield Maps(url_of(server))
