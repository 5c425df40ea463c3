import pytest

from tests.support.receiver import receiving


@pytest.fixture
def receiver(monkeypatch):
    with receiving(monkeypatch) as server:
        yield server
