"""Checks of operation: whether the map is current, safe and served."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from common.text import count_text, duration_text, time_text
from health.facts import Facts, Result, failed
from report.record import RunRecord

_UNIT_IS_UP = ("active", "reloading", "refreshing")
_MERGE_DELAY = timedelta(hours=24)  # RFC 6962 lets a log serve a head that is this old


def brought_the_map_up_to_date(run: RunRecord) -> bool:
    """A pick-up that gave way to another has looked at no log, and a copy changes no map."""
    has_looked = run.servers and all(log.status != "copied" for log in run.servers)
    return run.command == "run" and run.status in ("done", "incomplete") and bool(has_looked)


def last_failed(command: str, facts: Facts) -> Iterator[Result]:
    """A failure counts until the same command succeeds."""
    if (last := _last_telling(command, facts.runs)) and last.status == "failed":
        yield failed(f"{_run_text(last)} failed: {last.error}")


def last_run_incomplete(facts: Facts) -> Iterator[Result]:
    if (last := _last_telling("run", facts.runs)) and last.status == "incomplete":
        counts = (last.unreadable_bundles, "unreadable bundle"), (last.rejected, "rejected row")
        left = " and ".join(count_text(*each) for each in counts if each[0]) or "a part"
        yield failed(f"{_run_text(last)} left out {left}. See `ingest rejects`.")


def stale_map(facts: Facts) -> Iterator[Result]:
    settings, runs = facts.settings, facts.runs
    if error := facts.status.get("runs_error"):
        yield failed(error)
        return
    if not runs:
        yield failed(f"No run is recorded in {settings.data_folder}. Is that the data folder?")
        return
    success = next(filter(brought_the_map_up_to_date, runs), None)
    times = [run.following.current_at for run in runs if run.following]
    times += [success.ended] if success else []
    since = max(filter(None, times), default=min(run.started for run in runs))
    if (age := datetime.now(UTC) - since) > settings.stale_after:
        busy = " A command is still at work." if facts.status["active_runs"] else ""
        yield failed(
            f"The map is stale: no run has brought it up to date since {time_text(since)}, "
            f"{duration_text(age.total_seconds())} ago.{busy}"
        )


def database(facts: Facts) -> Iterator[Result]:
    if error := facts.status.get("database_error"):
        yield failed(error)
    if (error := facts.status.get("no_map")) and facts.status["last_success"]:
        yield failed(error)


def redo_log(facts: Facts) -> Iterator[Result]:
    if facts.status.get("redo_log") is False:
        yield failed(
            "InnoDB's redo log is off, as F-PKI's map server leaves it, so a crash of MySQL could "
            "lose every database on it. `ingest db redo-log` turns it on: put it into the map "
            "server's unit."
        )


def unfinished_work(facts: Facts) -> Iterator[Result]:
    if (unfinished := facts.status.get("unfinished")) and not _is_running(facts):
        yield failed(f"Unfinished: {unfinished}. Run the same command again.")


def map_server(facts: Facts) -> Iterator[Result]:
    server, we_stopped_it = facts.status["map_server"], facts.status.get("stopped_unit")
    if not server or server["state"] in _UNIT_IS_UP:
        return
    # A run stops and starts the unit, so during a run only a crash counts.
    if _is_running(facts) and (we_stopped_it or server["state"] != "failed"):
        return
    why = " ct-ingest stopped it, and `ingest report` says why." if we_stopped_it else ""
    yield failed(server["error"] or f"The map server {server['unit']} is {server['state']}.{why}")


def foreign_root(facts: Facts) -> Iterator[Result]:
    if facts.status.get("map_server_may_be_stale") and not _is_running(facts):
        yield failed(
            "Another program has changed the root, and F-PKI's map server fails every query "
            "until it is restarted. With map_server_unit, the next run does that."
        )


def proofs(facts: Facts) -> Iterator[Result]:
    for log in _logs(facts):
        if log["proofs_error"]:
            yield failed(log["proofs_error"])
        elif log["proofs"] and (evidence := log["proofs"]["conflict"]):
            yield failed(f"{log['name']} has signed two histories, as {evidence} shows.")


def old_heads(facts: Facts) -> Iterator[Result]:
    """A fetch from a frozen log succeeds, and so do runs after the fetches have stopped."""
    for log in _logs(facts):
        if not (log["proofs"] and log["proofs"]["live"]):
            continue
        signed, checked = log["proofs"]["head"]["time"], log["proofs"]["checked"]
        age = datetime.now(UTC) - datetime.fromisoformat(signed)
        if age > facts.settings.stale_after + _MERGE_DELAY:
            yield failed(
                f"The newest head of {log['name']} was signed at {signed}, and the log last "
                f"answered at {checked}. The map lacks what was logged since. Fetch it again, or "
                "ask its operator. If you no longer follow it, delete its proofs/live.json."
            )


def _last_telling(command: str, runs: Sequence[RunRecord]) -> RunRecord | None:
    """The latest run that says how its command fares when nobody watches."""

    def tells(run: RunRecord) -> bool:
        if run.command == "run" and run.status == "done":
            return brought_the_map_up_to_date(run)
        return run.status not in ("running", "interrupted") and not run.refused_at_terminal

    return next((run for run in runs if run.command == command and tells(run)), None)


def _run_text(run: RunRecord) -> str:
    return f"`ingest {run.command}` of {time_text(run.started)} (run {run.id})"


def _is_running(facts: Facts) -> bool:
    """By the map's lock, or by the records if MySQL was not asked."""
    return bool(facts.status.get("running", facts.status["active_runs"]))


def _logs(facts: Facts) -> list[dict[str, Any]]:
    return [*facts.status.get("servers", ()), *facts.status.get("new_servers", ())]
