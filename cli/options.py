"""Options that several commands share. None means "not given", so that other sources count."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from common.errors import Refused
from common.text import printable

if TYPE_CHECKING:
    from runtime.settings import Settings

_PLACES, _WORK = "Places", "Work"


def _option(panel: str, metavar: str | None, text: str, *names: str) -> Any:
    complete = (lambda: metavar.split("|")) if metavar and "|" in metavar else None
    return typer.Option(
        *names,
        help=text,
        metavar=metavar,
        rich_help_panel=panel,
        show_default=False,
        autocompletion=complete,
    )


Source = Annotated[str | None, _option(_PLACES, "DIR", "Folder of server folders, or host:path.")]
Store = Annotated[Path | None, _option(_PLACES, "DIR", "Folder that receives the copies.")]
Scratch = Annotated[Path | None, _option(_PLACES, "DIR", "Folder for sorted runs.")]
DataDir = Annotated[
    Path | None, _option(_PLACES, "DIR", "Folder for the private MySQL and run records.")
]
Db = Annotated[
    str | None, _option(_PLACES, "URL", "SQLAlchemy URL of the database. Default: a private MySQL.")
]
AsOf = Annotated[
    str | None,
    _option(_WORK, "TIME", "Leave out certificates that expired before this time. Default: now."),
]
PruneAsOf = Annotated[
    str | None,
    _option(
        _WORK,
        "TIME",
        "Delete what expired before this time. Default: the as_of setting, else now. "
        "A time in the future needs --yes.",
    ),
]
Workers = Annotated[int | None, _option(_WORK, "N", "Processes that parse bundles.")]
DbWorkers = Annotated[int | None, _option(_WORK, "N", "Processes that talk to MySQL.")]
Engine = Annotated[str | None, _option(_WORK, "innodb|myisam", "Table engine of a new map.")]
OnDuplicate = Annotated[
    str | None, _option(_WORK, "keep|overwrite", "What happens to a certificate that is stored.")
]
Load = Annotated[
    str | None, _option(_WORK, "auto|sql|import", "Send rows by SQL, or import whole table files.")
]
LimitBundles = Annotated[int | None, _option(_WORK, "N", "Take each log's first N bundles.")]
WaveBundles = Annotated[int | None, _option(_WORK, "N", "Bundles in a wave. Default: what fits.")]
CopyStreams = Annotated[int | None, _option(_WORK, "N", "Parallel copy streams.")]
Dask = Annotated[str | None, _option(_WORK, "ADDRESS", "Do the work on this Dask cluster.")]
Loose = Annotated[
    bool | None, _option(_WORK, None, "Also read loose .csv files.", "--loose/--no-loose")
]
Strict = Annotated[
    bool | None, _option(_WORK, None, "Exit with 3 on a rejected row.", "--strict/--no-strict")
]
DeleteCopies = Annotated[
    bool | None,
    _option(
        _WORK, None, "Delete each copy once it is in the map.", "--delete-copies/--keep-copies"
    ),
]
MapServerStopped = Annotated[
    bool | None,
    _option(_WORK, None, "F-PKI's map server is stopped, or gone.", "--map-server-stopped"),
]
LogList = Annotated[
    str | None, _option(_PLACES, "LIST", "File or URL of the list of logs. Default: Chrome's.")
]
Contact = Annotated[
    str | None, _option(_WORK, "ADDRESS", "Your e-mail address, which is sent to the logs.")
]
MetricsPort = Annotated[
    int | None,
    typer.Option(
        min=0, max=65535, metavar="N", help="Serve Prometheus metrics on this port of loopback."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]

_BY_SETTING = {
    "source": Source,
    "store": Store,
    "scratch": Scratch,
    "db": Db,
    "data_dir": DataDir,
    "as_of": AsOf,
    "workers": Workers,
    "db_workers": DbWorkers,
    "engine": Engine,
    "on_duplicate": OnDuplicate,
    "limit_bundles": LimitBundles,
    "wave_bundles": WaveBundles,
    "copy_streams": CopyStreams,
    "delete_copies": DeleteCopies,
    "loose": Loose,
    "strict": Strict,
    "dask": Dask,
    "load": Load,
    "map_server_stopped": MapServerStopped,
}
ALL = tuple(_BY_SETTING)
OF_THE_MAP = ("db", "data_dir", "store")
OF_THE_WORK = (*OF_THE_MAP, "scratch", "workers", "db_workers", "dask", "map_server_stopped")

Command = Callable[..., None]
Flags = dict[str, Any]


def takes(*names: str, **special: object) -> Callable[[Command], Command]:
    """Give a command the options of these settings. It gets them as `settings`, or as `flags`."""
    options = {name: _BY_SETTING[name] for name in names} | special
    return adding(options, settings=settings_with, flags=dict)


def settings_with(flags: Flags) -> "Settings":
    from flows.settings import load_settings

    return load_settings(flags)


def adding(options: Flags, **makers: Callable[[Flags], object]) -> Callable[[Command], Command]:
    """Typer sees the options in place of the parameters that the `makers` fill from them."""
    kind = inspect.Parameter.KEYWORD_ONLY

    def decorate(command: Command) -> Command:
        own = dict(inspect.signature(command).parameters)
        wanted = {name: make for name, make in makers.items() if own.pop(name, None)}

        def with_options(**given: object) -> None:
            flags = {name: given.pop(name) for name in options}
            command(**given, **{name: make(flags) for name, make in wanted.items()})

        added = (inspect.Parameter(n, kind, default=None, annotation=a) for n, a in options.items())
        parameters = [*(each.replace(kind=kind) for each in own.values()), *added]
        vars(with_options)["__signature__"] = inspect.Signature(parameters)
        with_options.__name__, with_options.__doc__ = command.__name__, command.__doc__
        with_options.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_options

    return decorate


def size_in_bytes(flag: str, size: str) -> int:
    from pydantic import TypeAdapter, ValidationError

    from runtime.setting_types import Size

    try:
        return int(TypeAdapter(Size).validate_python(size))
    except ValidationError:
        raise Refused(
            f"{flag}: '{printable(size)}' is not a size. Write it as 512MB, 4GiB or 8TB."
        ) from None
