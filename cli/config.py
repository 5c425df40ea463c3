"""`ingest config`."""

from typing import TYPE_CHECKING

from cli import options
from cli.output import print_json, print_table
from common.text import duration_text, size_text

if TYPE_CHECKING:
    from runtime.settings import Settings

_SIZES = ("keep_free", "buffer_pool")
# Those that are only settled when a command runs.
_DEFAULTS = {
    "db": "(a private MySQL)",
    "as_of": "(now)",
    "engine": "(innodb, for a new map)",
    "wave_bundles": "(as many as fit)",
    "copy_streams": "(by the kind of disk)",
    "buffer_pool": "(40% of memory)",
}


@options.takes(*options.OF_THE_MAP, "source", "scratch", "as_of", "workers", "db_workers")
def config(
    settings: "Settings",
    json: options.Json = False,
) -> None:
    """Show each setting and where it came from: a flag, a variable, ingest.toml or the default."""
    values = settings.model_dump(mode="json") | {
        "data_dir": str(settings.data_folder),
        "scratch": str(settings.scratch_folder),
        "stale_after": duration_text(settings.stale_after.total_seconds()),
        "workers": settings.parse_processes,
        "db_workers": settings.db_processes,
    }
    if settings.db:
        from db.target import target_from_url

        values["db"] = str(target_from_url(settings.db.get_secret_value()))
    if settings.storage:
        from storage.prepare.layout import parse_layout

        parse_layout(settings.storage)
    found = {
        name: {"value": value, "origin": settings.origin(name)} for name, value in values.items()
    }
    if json:
        print_json({"settings": found})
    else:
        rows = (
            (*row, each["origin"])
            for name, each in found.items()
            for row in _rows(name, each["value"])
        )
        print_table(("Setting", "Value", "From"), rows)


def _rows(name: str, value: object) -> list[tuple[str, str]]:
    if isinstance(value, dict):
        return [(f"{name}.{key}", _text(each)) for key, each in value.items()]
    if value is None:
        return [(name, _DEFAULTS.get(name, "-"))]
    return [(name, size_text(value) if name in _SIZES and isinstance(value, int) else _text(value))]


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
