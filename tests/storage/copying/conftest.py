import pytest

from tests.storage.copying.sources import make_log, needs_ssh, running_sshd


@pytest.fixture
def origin(tmp_path):
    """A server folder with three bundles, alone in its source."""
    return make_log(tmp_path / "source")


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store"


@pytest.fixture(scope="session")
def ssh_command(tmp_path_factory):
    with running_sshd(tmp_path_factory.mktemp("sshd")) as command:
        yield command


@pytest.fixture
def host(ssh_command, monkeypatch):
    monkeypatch.setenv("RSYNC_RSH", ssh_command)
    return "127.0.0.1:"


@pytest.fixture(params=["local", pytest.param("ssh", marks=needs_ssh)])
def source(request, origin):
    """The source of `origin`, reached in each of the two ways."""
    prefix = request.getfixturevalue("host") if request.param == "ssh" else ""
    return f"{prefix}{origin.parent}"
