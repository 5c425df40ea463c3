"""The steps of a fetch. They have no retries, since each request has its own."""

from typing import Any

from prefect import task

from runtime.fetching import Fetch
from tasks.policy import ONCE


def _label(parameters: dict[str, Any]) -> str:
    return f"fetch {parameters['fetch'].name_of(parameters['url'])}"


_NAMED_BY_LOG: dict[str, Any] = ONCE | {"task_run_name": _label}


@task(name="choose logs", **ONCE)
def choose_logs(fetch: Fetch) -> None:
    fetch.choose_logs()


@task(name="fetch", **_NAMED_BY_LOG)
def fetch_log(fetch: Fetch, url: str) -> None:
    fetch.take(url)
