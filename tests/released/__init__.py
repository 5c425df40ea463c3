"""What releases offered and stored, held against today's code. See docs/compatibility.md."""

from pathlib import Path

RECORDED = Path(__file__).parent / "928f238"
