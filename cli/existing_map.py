"""Opening the map for a command that only reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cli.output import watcher

if TYPE_CHECKING:
    from db.connection import Database
    from runtime.settings import Settings


@contextmanager
def existing_map(settings: "Settings") -> Iterator["Database"]:
    from runtime.database import map_if_any, no_map

    with map_if_any(settings, watcher()) as db:
        if not db:
            raise no_map(settings)
        yield db
