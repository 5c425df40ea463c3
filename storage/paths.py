"""Paths that may not exist yet."""

import os
from pathlib import Path


def nearest_existing(path: Path) -> Path:
    """The path, or the nearest folder above it that exists and that this user may look at."""
    path = path.absolute()
    # Path.exists raises below a folder that may not be searched.
    return next(each for each in (path, *path.parents) if os.path.exists(each))  # noqa: PTH110
