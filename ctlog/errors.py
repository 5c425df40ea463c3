"""What goes wrong with a log: for good, or in one reply, which `Web.patiently` asks for again."""

from common.errors import IngestError


class LogError(IngestError):
    """This log cannot be read now. Others may be."""


class NotProved(LogError):
    """What the log serves is not what it signed."""


class Conflict(NotProved):
    """Two signed heads cannot both be true."""


class BadReply(Exception):
    """Asking again may help. Each one uses up `cost` of a request's tries."""

    cost: float = 1


class Missing(BadReply):
    """The server has no such thing."""


class TooMuch(BadReply):
    """A smaller request may get through."""


class Withheld(TooMuch):
    """The server refuses it, or it is past our limit. A storage bucket refuses what it lacks."""


class Throttled(BadReply):
    cost = 1 / 3


class Mismatch(BadReply):
    """The reply has the right form, and fails a signature or a hash."""

    cost = 2.5
