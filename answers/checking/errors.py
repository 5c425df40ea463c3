"""Each message goes on from the server's name: "gives a wrong proof"."""

from collections.abc import Iterator
from contextlib import contextmanager

from common.errors import IngestError
from ctmap.map_head import BadHead

UNCHECKED = "unchecked"  # the one kind of problem that says nothing against the map


class ServerError(IngestError):
    kind = UNCHECKED  # in the list of problems


class BadAnswer(ServerError):
    """No honest map server gives this reply."""

    kind = "bad_answer"


class OldRoot(BadAnswer):
    kind = "old_root"


class ChangedHistory(BadAnswer):
    kind = "changed_history"


class NoAnswer(ServerError):
    """The server cannot be reached, or its reply does not arrive within the limits."""


class Declined(ServerError):
    """The server says that it cannot answer, as an honest one may."""

    def __init__(self, text: str, status: int | None = None) -> None:
        super().__init__(text)
        self.status = status


# What reading JSON of the wrong shape can raise.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


@contextmanager
def reading_reply() -> Iterator[None]:
    try:
        yield
    except BadHead as error:
        raise BadAnswer(f"gives a wrong head: {str(error).rstrip('.')}") from None
    except MALFORMED:
        raise BadAnswer("gives a reply that is not a map server's") from None
