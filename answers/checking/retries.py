"""Asking again where an honest server can fail or lag for a moment."""

import time
from collections.abc import Callable
from typing import TypeVar

from answers.checking.errors import Declined, NoAnswer, OldRoot

T = TypeVar("T")

_SECONDS_BEHIND = 1.0  # a responder's processes take up a new root within this time


def let_responder_catch_up(share: float = 1) -> None:
    time.sleep(share * _SECONDS_BEHIND)


def patiently(attempt: Callable[[], T]) -> T:
    for share in (0.2, 1, 2):
        try:
            return attempt()
        except (NoAnswer, OldRoot):
            pass
        except Declined as error:
            if error.status in (400, 404):
                raise
        let_responder_catch_up(share)
    return attempt()
