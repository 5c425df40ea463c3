from tests.support.fetching import lab  # noqa: F401
