import pytest

from tests.answers.responding import responder_of


@pytest.fixture(scope="module")
def responder(map_):
    """For a file whose own `map_` lasts as long."""
    with responder_of(map_) as responder:
        yield responder
