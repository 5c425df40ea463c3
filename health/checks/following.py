"""How far `ingest follow` is behind each log."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from common.text import duration_text
from health.facts import Facts, Result, failed
from report.record import RunRecord

_SECONDS_OF_AN_OUTAGE = 3600  # logs fail for a few minutes all the time


def following_status(runs: Iterable[RunRecord]) -> dict[str, Any] | None:
    """Of the follower that is running, if any."""
    run = next((each for each in runs if each.following and each.status == "running"), None)
    if not (run and run.following):
        return None
    now = datetime.now(UTC)
    logs = [
        log.model_dump(mode="json") | {"lag_seconds": round(log.lag_seconds(now, run.started), 1)}
        for log in run.following.logs
    ]
    return run.following.model_dump(mode="json") | {"run": run.id, "logs": logs}


def failing_logs(facts: Facts) -> Iterator[Result]:
    following = facts.status.get("following") or {}
    for log in following.get("logs", ()):
        if log["error"] and log["lag_seconds"] > _SECONDS_OF_AN_OUTAGE + following["period"]:
            behind = duration_text(log["lag_seconds"])
            yield failed(f"The map is {behind} behind {log['name']}: {log['error']}")


def follower_failed(facts: Facts) -> Iterator[Result]:
    """A failure counts until a follower has brought the map up to date again."""
    for run in (each for each in facts.runs if each.command == "follow"):
        if run.status == "failed" and not run.refused_at_terminal:
            yield failed(f"`ingest follow` (run {run.id}) failed: {run.error}")
            return
        if run.following and run.following.current_at:
            return
