"""The one list of checks. To add a check, write a function and give it a line here.

A check takes the `Facts` and yields `Result`s. An `IngestError` that it raises is a failure.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from common.errors import IngestError
from health.checks import following, responders, setup, status
from health.facts import Facts, Result, failed
from runtime.database import explained


class Check(NamedTuple):
    """A failed check with a `kind` is a problem of that kind in `status`, alerts and metrics.

    Such a check is made after each run and every few minutes, so it must be quick. A check
    without a kind asks whether a run can work here, and only `doctor` and a dry run make it.
    """

    name: str  # in `doctor`
    function: Callable[[Facts], Iterable[Result]]
    kind: str | None = None

    def results(self, facts: Facts) -> list[Result]:
        results = []
        try:
            with explained():
                for result in self.function(facts):
                    results.append(result)
        except IngestError as error:
            results.append(failed(str(error)))
        return results


CHECKS = (
    Check("source", setup.source),
    Check("storage", setup.storage),
    Check("store", setup.store),
    Check("data folder", setup.data_folder),
    Check("scratch", setup.scratch),
    Check("MySQL", setup.mysql),
    Check("grants", setup.grants),
    Check("map", setup.map_tables),
    Check("import", setup.importing),
    Check("MySQL's disk", setup.disk_of_mysql),
    Check("map server", setup.map_server_unit),
    Check("notify", setup.receivers),
    Check("watch", setup.watchlist),
    Check("metrics", setup.metrics_file),
    Check("runs", partial(status.last_failed, "run"), "run_failed"),
    Check("runs", status.last_run_incomplete, "run_incomplete"),
    Check("runs", partial(status.last_failed, "fetch"), "fetch_failed"),
    Check("runs", partial(status.last_failed, "prune"), "prune_failed"),
    Check("runs", partial(status.last_failed, "verify"), "verify_failed"),
    Check("runs", following.follower_failed, "follow_failed"),
    Check("runs", status.stale_map, "stale"),
    Check("MySQL", status.database, "database"),
    Check("MySQL", status.redo_log, "redo_log"),
    Check("map", status.unfinished_work, "unfinished"),
    Check("map server", status.map_server, "map_server"),
    Check("map server", status.foreign_root, "foreign_root"),
    Check("responder", responders.answers_rightly, "responder"),
    Check("logs", status.proofs, "proofs"),
    Check("logs", status.old_heads, "old_head"),
    Check("logs", following.failing_logs, "log_behind"),
)


def problems(facts: Facts) -> list[dict[str, str]]:
    """At most one of each kind."""
    found = []
    for check in CHECKS:
        if check.kind and (texts := [r.text for r in check.results(facts) if r.state == "failed"]):
            found.append({"kind": check.kind, "text": " ".join(texts)})
    return found
