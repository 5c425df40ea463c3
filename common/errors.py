"""Errors that the user is shown as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class IngestError(Exception):
    """The command failed. The message names the cause and the way out."""

    exit_status = 1


class Refused(IngestError):
    """Wrong usage, or a check that failed before anything was changed."""

    exit_status = 2


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice (with a leading space), or nothing."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]}?" if close else ""
