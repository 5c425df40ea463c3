"""What releases offered and stored, held against today's code. See docs/compatibility.md."""

from pathlib import Path

RECORDED = Path(__file__).parent  # each release has a folder here, named after its commit
FIRST_RELEASE, LAST_RELEASE = RELEASES = "928f238", "b66a73e"
