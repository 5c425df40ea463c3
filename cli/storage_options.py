"""The flags that the commands for disks share, and the layout that they describe."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cli.options import adding, settings_with
from common.errors import Refused

if TYPE_CHECKING:
    from storage.prepare.layout import Layout

Wipe = Annotated[bool, typer.Option("--wipe", help="Allow erasing disks that hold data.")]
Token = Annotated[
    str | None,
    typer.Option("--token", metavar="TOKEN", help="The plan's token, in place of typing consent."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the plan and its token, and stop.")]
Method = Annotated[
    Literal["auto", "fio", "builtin"],
    typer.Option(metavar="auto|fio|builtin", help="auto is fio where it is installed."),
]
DEVICE_HELP = "Each a path, serial:NUMBER or aoe:SHELF.SLOT."


def _flag(names: str, metavar: str | None, text: str) -> Any:
    return typer.Option(
        names, help=text, metavar=metavar, rich_help_panel="Layout", show_default=False
    )


_LAYOUT_FLAGS: dict[str, Any] = {
    "devices": Annotated[
        list[str] | None,
        typer.Argument(metavar="DEVICE", help=DEVICE_HELP, show_default=False),
    ],
    "mount": Annotated[Path | None, _flag("--mount", "DIR", "Where the filesystem is mounted.")],
    "name": Annotated[str | None, _flag("--name", "NAME", "The layout's name. Default: ctdata.")],
    "array": Annotated[
        str | None, _flag("--array", "KIND", "raid0 (default), raid1, raid5, lvm or none.")
    ],
    "chunk": Annotated[str | None, _flag("--chunk", "SIZE", "Chunk of a stripe. Default: 64KiB.")],
    "parity": Annotated[
        str | None, _flag("--parity", "LAYOUT", "RAID5's parity layout. Default: left-symmetric.")
    ],
    "assume_clean": Annotated[
        bool | None, _flag("--assume-clean", None, "Skip the first sync of RAID1 or RAID5.")
    ],
    "encryption": Annotated[str | None, _flag("--encryption", "KIND", "none (default) or luks2.")],
    "key_file": Annotated[
        Path | None, _flag("--key-file", "FILE", "The LUKS key. It is created if missing.")
    ],
    "key_derivation": Annotated[
        str | None, _flag("--key-derivation", "KIND", "default, or quick for a random key.")
    ],
    "filesystem": Annotated[str | None, _flag("--filesystem", "KIND", "ext4 (default) or xfs.")],
    "profile": Annotated[
        str | None, _flag("--profile", "NAME", "safe (default), or fast: unsafe in a power cut.")
    ],
    "mount_options": Annotated[
        list[str] | None, _flag("--mount-option", "OPTION", "One more mount option. Repeatable.")
    ],
    "owner": Annotated[str | None, _flag("--owner", "USER", "Who may write there. Default: you.")],
    "persist": Annotated[
        bool | None, _flag("--persist/--no-persist", None, "Bring it back at boot. Default: yes.")
    ],
}


def _layout(flags: dict[str, Any]) -> "Layout":
    from storage.prepare.layout import parse_layout

    given = {
        name: value.absolute() if isinstance(value, Path) else value
        for name, value in flags.items()
        if value not in (None, [])
    }
    table = {**(settings_with({}).storage or {}), **given}
    if not table:
        raise Refused("No layout is set. Give DEVICE... --mount DIR, or [storage] in ingest.toml.")
    return parse_layout(table)


takes_layout = adding(_LAYOUT_FLAGS, layout=_layout)


def protected_folders(source: str | None) -> list[Path]:
    from runtime import folder_checks  # late, which keeps --help quick

    return folder_checks.protected_folders(settings_with({"source": source}))
