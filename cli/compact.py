"""`ingest compact`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli import options
from cli.existing_map import existing_map
from cli.outcome import shown
from cli.output import out, print_json, print_table
from common.text import count_text, size_text

if TYPE_CHECKING:
    from runtime.settings import Settings


@options.takes(*options.OF_THE_WORK, "load")
def compact(
    settings: "Settings",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what each table takes. Change nothing.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Write the map's loose files again, one at a time, while clients are answered."""
    if dry_run:
        from answers.space import space

        with existing_map(settings) as db:
            found = space(db, settings.for_planning)
        (print_json if json else _print_space)({"dry_run": True, **found})
        return
    import flows.compact

    with shown("compact", settings, json) as run:
        run.launch("compact", flows.compact.compact)


def _print_space(found: dict[str, Any]) -> None:
    sizes = "bytes", "full_pages_bytes", "compacted_bytes"
    print_table(
        ("Table", "Size>", "In full pages>", "Compacted>", "Files to rebuild>"),
        (
            (name, *(size_text(each[key]) for key in sizes), each["files_to_rebuild"])
            for name, each in (*found["tables"].items(), ("All", found))
            if each["bytes"] * 200 >= found["bytes"] or each["files_to_rebuild"]
        ),
    )
    side = "within" if found["bytes"] <= found["bound_bytes"] else "above"
    out.print(f"\nThe map is {side} its bound of {size_text(found['bound_bytes'])}.")
    if count := found["files_to_rebuild"]:
        room = size_text(found["room_needed_bytes"])
        out.print(f"Rebuilding {count_text(count, 'file')} in turn needs up to {room} free.")
    for disk in found["disks"]:
        out.print(disk["text"])
    out.print("Nothing was changed.")
