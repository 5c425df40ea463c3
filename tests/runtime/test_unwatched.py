import psutil
import pytest
from prefect import task

from runtime.prefect.unwatched import unwatched


def test_tasks_are_retried_and_no_server_is_started_or_asked(monkeypatch):
    monkeypatch.setattr("httpx.Client.send", lambda *_, **__: pytest.fail("a request was sent"))
    tries, before = [], set(psutil.Process().children())

    @task(retries=1)
    def flaky():
        tries.append(1)
        return 1 / (len(tries) - 1)

    with unwatched():
        assert flaky.submit().result() == 1
    assert set(psutil.Process().children()) <= before
