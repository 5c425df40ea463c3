"""The figures of `ingest status`, for Prometheus."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from common.text import printable

_MEANINGS = {
    "checked_timestamp_seconds": "When these figures were taken.",
    "healthy": "1 if `ingest status --check` finds no problem.",
    "problem": "1 for each kind of problem that there is.",
    "active_runs": "Commands that are at work or wait for their turn.",
    "last_success_timestamp_seconds": "The end of the last run that brought the map up to date.",
    "last_change_timestamp_seconds": "The end of the last run that found new bundles.",
    "last_failure_timestamp_seconds": "The end of the last command that failed or was killed.",
    "last_change_seconds": "How long the last run with new bundles took.",
    "last_change_rows": "The rows that it read.",
    "last_change_outage_seconds": "How long it had the map server stopped.",
    "last_change_stage_seconds": "How long each of its stages took.",
    "map_server_up": "1 if the map server's unit is active.",
    "responder_up": "1 if the responder gives a valid proof under the map's root.",
    "redo_log_enabled": "0 if InnoDB's redo log is off, as the map server leaves it.",
    "map_bytes": "The map's size on disk.",
    "table_rows": "A table's rows. An estimate if there are many.",
    "log_rows": "A log's rows that were read.",
    "log_rejected_rows": "Those of them that were rejected.",
    "log_unreadable_bundles": "A log's bundles that could not be read.",
    "log_covered_entries": "A log's entries in the map, from index 0 without a gap.",
    "log_missing_entries": "The entries in a log's gaps.",
    "log_lag_bundles": "A log's bundles that are in the source and not in the map.",
    "log_lag_entries": "The entries that those promise.",
    "log_head_entries": "The size of the log's latest signed head.",
    "log_unfetched_entries": "The entries of that head beyond the source's last.",
    "log_proved_entries": "The source's entries that are proved against it.",
    "log_head_checked_timestamp_seconds": "When the log last answered.",
    "follow_waves": "The waves that `ingest follow` has committed since its start.",
    "follow_rows_per_second": "The rows that its latest waves took in.",
    "follow_wave_seconds": "The mean time of those waves.",
    "follow_stage_seconds": "The mean time of each of their stages.",
    "follow_lag_entries": "The entries of a log's latest head beyond the map's last.",
    "follow_lag_seconds": "How long ago the log showed the latest head that the map has whole.",
    "follow_log_up": "1 if the log's last fetch succeeded.",
}

Sample = tuple[str, dict[str, str], float]


@dataclass(eq=False)
class Metrics(Collector):
    status: dict[str, Any] = field(default_factory=dict)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families: dict[str, GaugeMetricFamily] = {}
        for name, labels, value in _samples(self.status) if self.status else ():
            new = GaugeMetricFamily(f"ingest_{name}", _MEANINGS[name], labels=list(labels))
            families.setdefault(name, new).add_metric(list(map(printable, labels.values())), value)
        yield from families.values()


def _samples(status: dict[str, Any]) -> Iterator[Sample]:
    """What is not known is left out."""
    yield "checked_timestamp_seconds", {}, _seconds(status["checked"])
    yield "healthy", {}, status["healthy"]
    yield from (("problem", {"kind": each["kind"]}, 1) for each in status["problems"])
    yield "active_runs", {}, len(status["active_runs"])
    for name in ("last_success", "last_change", "last_failure"):
        if run := status[name]:
            yield f"{name}_timestamp_seconds", {}, _seconds(run["ended"])
    if run := status["last_change"]:
        for name in ("seconds", "rows", "outage_seconds"):
            yield f"last_change_{name}", {}, run[name]
        for stage, seconds in run["stages"].items():
            yield "last_change_stage_seconds", {"stage": stage}, seconds
    if following := status.get("following"):
        yield from _of_follower(following)
    if server := status["map_server"]:
        yield "map_server_up", {}, server["state"] == "active"
    for responder in status.get("responders", ()):
        yield "responder_up", {"url": responder["url"]}, not responder["error"]
    if "tables" in status:
        yield "redo_log_enabled", {}, status["redo_log"]
        yield "map_bytes", {}, status["bytes"]
        yield from (("table_rows", {"table": n}, t["rows"]) for n, t in status["tables"].items())
        for log in (*status["servers"], *status["new_servers"]):
            labels = {"log": log["name"], "folder": log["folder"]}  # short names can collide
            yield from ((f"log_{name}", labels, value) for name, value in _of_log(log).items())


def _of_follower(following: dict[str, Any]) -> Iterator[Sample]:
    for name in ("waves", "rows_per_second", "wave_seconds"):
        yield f"follow_{name}", {}, following[name]
    for stage, seconds in following["stage_seconds"].items():
        yield "follow_stage_seconds", {"stage": stage}, seconds
    for log in following["logs"]:
        labels = {"log": log["name"], "folder": log["folder"] or ""}
        yield "follow_lag_entries", labels, log["lag_entries"]
        yield "follow_lag_seconds", labels, log["lag_seconds"]
        yield "follow_log_up", labels, not log["error"]


def _of_log(log: dict[str, Any]) -> dict[str, float]:
    figures = {
        "rows": log["rows"],
        "rejected_rows": log["rejected"],
        "unreadable_bundles": log["unreadable_bundles"],
        "covered_entries": log["covered"],
        "missing_entries": sum(last - first + 1 for first, last in log["gaps"]),
    }
    if lag := log["lag"]:
        figures |= {"lag_bundles": lag["bundles"], "lag_entries": lag["entries"]}
    if proofs := log["proofs"]:
        figures["head_entries"], figures["proved_entries"] = (
            proofs["head"]["size"],
            proofs["proved"],
        )
        figures["unfetched_entries"] = proofs["behind"]
        if proofs["checked"]:
            figures["head_checked_timestamp_seconds"] = _seconds(proofs["checked"])
    return figures


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()
