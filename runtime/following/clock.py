"""A follower's as-of time. A wrong clock must not empty the map, nor keep certificates out."""

from datetime import datetime, timedelta

from common.errors import Refused
from common.text import time_text
from db.journal import Journal
from db.pruning import expired_share

_SLIGHTLY_BACK, _LONG_PAUSE = timedelta(minutes=10), timedelta(days=10)


def expiry_time(journal: Journal, now: datetime) -> datetime:
    """It never goes back, since a wave may have unlinked what expired before the last one."""
    state = journal.state
    if state.last_prune and state.last_prune > now + _SLIGHTLY_BACK:
        raise Refused(
            f"The map was pruned as of {time_text(state.last_prune)}, and the clock says "
            f"{time_text(now)}. If the clock is right, run `ingest prune` and then "
            "`ingest run --all`, which brings the live certificates back."
        )
    current_at = max(filter(None, (state.last_prune, state.expiry_listed_until)), default=None)
    is_a_leap = not current_at or now > current_at + _LONG_PAUSE
    if is_a_leap and (share := expired_share(journal.db, now)) > 0.5:
        raise Refused(
            f"About {share:.0%} of the map has expired by {time_text(now)}, so the clock is wrong "
            "or the map is as of an earlier time. To keep it so, give --as-of. Otherwise run "
            "`ingest prune --yes` first."
        )
    return max(now, state.last_prune or now)
