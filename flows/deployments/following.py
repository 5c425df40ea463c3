"""The deployment that keeps the map current until it is cancelled."""

from typing import Any

from prefect import State

import flows.follow
from flows.deployments.serving import FOLLOWING, deployed, served
from flows.settings import load_settings
from runtime.following.follower import Follower, read_period


@deployed(FOLLOWING, "follow")
def follow(logs: str = "", every: str = "") -> State[Any]:
    """Fetch the logs, take in new bundles and remove what expires, until this run is cancelled.

    Args:
        logs: Names, patterns such as xenon*, or all, with commas between. Empty: as configured.
        every: The period, such as 30s or 15m. Empty: 10s, or 1h with map_server_unit.
    """
    settings, names = load_settings(), [name for name in map(str.strip, logs.split(",")) if name]
    with (
        Follower(settings, names, read_period(every.strip() or None)) as follower,
        served("follow", settings, creates=True, wait=True) as run,
    ):
        run.run(flows.follow.follow, follower)
