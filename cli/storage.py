"""`ingest storage`: look at disks, prepare them, check them and undo it."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from cli import options
from cli.output import err, out, print_json
from cli.storage_options import DEVICE_HELP, DryRun, Token, Wipe, protected_folders, takes_layout
from cli.storage_output import consent, preview, print_disks, print_status, say
from common.errors import Refused

if TYPE_CHECKING:
    from storage.prepare.layout import Layout

app = typer.Typer(no_args_is_help=True, help="Prepare and check the disks that hold the map.")


@app.command("list")
def list_(source: options.Source = None, json: options.Json = False) -> None:
    """Show each disk, and why it can or cannot be used."""
    from storage.prepare.devices import list_disks

    print_disks(list_disks(protected_folders(source)), json)


@app.command()
@takes_layout
def plan(
    layout: "Layout",
    wipe: Wipe = False,
    script: Annotated[bool, typer.Option("--script", help="Print a shell script.")] = False,
    source: options.Source = None,
    json: options.Json = False,
) -> None:
    """Show every command and file change, and what would be erased. Changes nothing."""
    from storage.prepare.planning import plan_apply
    from storage.prepare.script import shell_script

    if script and json:
        raise Refused("--script and --json both want standard output. Give one of them.")
    planned = plan_apply(layout, protected_folders(source), wipe=wipe)
    if script:
        print(shell_script(planned), end="")
    else:
        preview(planned, json)


@app.command()
@takes_layout
def apply(
    layout: "Layout",
    wipe: Wipe = False,
    token: Token = None,
    source: options.Source = None,
    json: options.Json = False,
) -> None:
    """Build what is missing of the layout, after the safety checks and your consent."""
    from storage.prepare.aoe import attach_missing
    from storage.prepare.execution import apply_layout
    from storage.prepare.planning import plan_apply

    protected = protected_folders(source)
    attach_missing(layout.devices)
    token = consent(plan_apply(layout, protected, wipe=wipe), token)
    found = apply_layout(layout, protected, token=token, wipe=wipe, say=say)
    print_status(found, json)
    raise typer.Exit(0 if found.ok else 1)


@app.command()
@takes_layout
def status(layout: "Layout", json: options.Json = False) -> None:
    """Compare the machine with the layout: health, alignment, mount options and space."""
    from storage.prepare.privilege import is_root
    from storage.prepare.status import read_status

    found = read_status(layout, read_superblock=is_root())
    print_status(found, json)
    raise typer.Exit(0 if found.ok else 1)


@app.command()
def scrub(
    recopy: Annotated[
        bool, typer.Option("--recopy", help="Copy damaged bundles again from the source.")
    ] = False,
    repair: Annotated[
        bool, typer.Option("--repair", help="Have md rewrite mirrors or parity that differ.")
    ] = False,
    source: options.Source = None,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Check the array's redundancy, and every copied bundle against its checksum."""
    import storage.scrub

    settings = options.settings_with({"source": source, "store": store})
    result = storage.scrub.scrub(
        settings.storage,
        store=settings.store,
        source=settings.source,
        recopy=recopy,
        repair=repair,
        say=say,
    )
    if json:
        print_json(result.model_dump(mode="json"))
    else:
        out.print("\n".join(result.lines))
    raise typer.Exit(0 if result.ok else 1)


@app.command()
@takes_layout
def teardown(
    layout: "Layout",
    wipe: Wipe = False,
    token: Token = None,
    dry_run: DryRun = False,
    source: options.Source = None,
    json: options.Json = False,
) -> None:
    """Remove the layout from the top layer down. Its data is lost."""
    from storage.prepare.execution import tear_down
    from storage.prepare.teardown import plan_teardown

    protected = protected_folders(source)
    planned = plan_teardown(layout, protected, wipe=wipe)
    if dry_run:
        preview(planned, json)
        return
    tear_down(layout, protected, token=consent(planned, token), wipe=wipe, say=say)
    erased = [device.path for device in planned.erases]
    if json:
        print_json({"erased": erased})
    elif erased:
        out.print(f"Blank now: {' '.join(erased)}")


@app.command()
def attach(
    interface: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Look only on this network interface. Repeatable."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Discover and attach disks that are exported by ATA over Ethernet."""
    from storage.prepare import aoe
    from storage.prepare.devices import examine
    from storage.prepare.guards import AOE_WARNING

    err.print(f"Warning: {AOE_WARNING}", style="yellow")
    print_disks(examine(aoe.attach(interface or ()), protected_folders(None)), json)


@app.command()
def export(
    device: Annotated[str, typer.Argument(metavar="DEVICE", help=DEVICE_HELP)],
    interface: Annotated[str, typer.Option(metavar="NAME", help="Network interface to serve on.")],
    address: Annotated[str, typer.Option(metavar="SHELF.SLOT", help="Its AoE address.")] = "0.0",
    client: Annotated[
        list[str] | None, typer.Option(metavar="MAC", help="Answer only this address. Repeatable.")
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Refuse writes.")] = False,
    allow_data: Annotated[
        bool, typer.Option("--allow-data", help="Let clients write to a disk that holds data.")
    ] = False,
    source: options.Source = None,
) -> None:
    """Serve a disk by ATA over Ethernet, until Ctrl-C. AoE has no authentication."""
    from storage.commands import search_path
    from storage.prepare.aoe import export_command
    from storage.prepare.guards import AOE_WARNING

    disk, command = export_command(
        device,
        protected_folders(source),
        address=address,
        interface=interface,
        clients=client or (),
        read_only=read_only,
        allow_data=allow_data,
    )
    err.print(f"Warning: {AOE_WARNING}", style="yellow")
    say(f"Serving {disk} as aoe:{address} on {interface}.")
    # vblade takes this process's place, so that whatever ends the command ends the export.
    os.execvpe(command[0], command, {**os.environ, "PATH": search_path()})
