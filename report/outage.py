"""How long a run kept the map server from answering."""

from pydantic import BaseModel

from common.text import duration_text


class Outage(BaseModel):
    """Summed over the run's stops. Time that an earlier run left the unit down is not in it."""

    stops: int = 0
    seconds: float = 0  # from the end of a stop until we asked for the start
    stop_seconds: float = 0  # the map server's own
    start_seconds: float = 0  # the map server's own, until it had connected to MySQL
    reason: str | None = None  # why it was down for more than the switch

    def __bool__(self) -> bool:
        return self.stops > 0

    def __str__(self) -> str:
        ours, own = map(duration_text, (self.seconds, self.stop_seconds + self.start_seconds))
        return f"The map server was down for {ours}, and took {own} more to stop and start."
