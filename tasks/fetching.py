"""The steps of a fetch. They are never repeated, since each request has its own retries."""

from runtime.fetching import Fetch
from tasks.base import task


@task("choose logs")
def choose_logs(fetch: Fetch) -> None:
    fetch.choose_logs()


@task("fetch", label=lambda fetch, url: f"fetch {fetch.name_of(url)}")
def fetch_log(fetch: Fetch, url: str) -> None:
    fetch.take(url)
