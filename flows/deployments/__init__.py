"""The flows that Prefect starts, from its UI or on a schedule. Their docstrings label the forms.

Settings come from the environment and ingest.toml of the process that serves them. No parameter
names a database, since Prefect stores and shows parameters.
"""

from flows.deployments.benchmarks import bench_ingest, bench_io
from flows.deployments.fetching import fetch
from flows.deployments.following import follow
from flows.deployments.ingesting import all_logs, one_log, pick_up
from flows.deployments.upkeep import prune, scrub, verify

__all__ = [
    "all_logs",
    "bench_ingest",
    "bench_io",
    "fetch",
    "follow",
    "one_log",
    "pick_up",
    "prune",
    "scrub",
    "verify",
]
