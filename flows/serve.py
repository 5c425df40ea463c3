"""`ingest serve`: keep the servers up, and run the deployments until we are stopped."""

import fcntl
import re
import socket
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn
from uuid import UUID

from answers.responder.supervisor import Responder, responding
from common.errors import IngestError, Refused
from common.text import printable
from db.map_server import enable_redo_log
from flows.settings import load_settings
from health.monitor import Monitor
from report.progress import Watcher
from runtime.database import Server, explained
from runtime.folder_checks import check_store, refuse_writing_into
from runtime.prefect.client import (
    Api,
    configured_server,
    first_line,
    prefect_settings,
    without_password,
)
from runtime.prefect.schedule import Schedule
from runtime.prefect.served import LOGIN_FILE, announced, new_login
from runtime.prefect.server import PrefectServer
from runtime.settings import Settings

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient
    from prefect.deployments.runner import RunnerDeployment

    from runtime.prefect.dispatch import Dispatcher

_TICK = 1
_OWNER_VARIABLE = "ct_ingest_serve"


def serve(
    settings: Settings,
    flags: Mapping[str, object],
    port: int,
    schedule: Schedule | None,
    watcher: Watcher,
    metrics_port: int | None = None,
    following: Mapping[str, str] | None = None,
) -> None:
    """`flags` are the settings from the command line. The runs get them as variables.

    With the parameters for `following`, a run of that deployment is kept going.
    """
    folder = settings.data_folder
    _check(settings, schedule, following)
    api, own_server = configured_server(watcher.warn), None
    monitor = Monitor(settings, lambda: load_settings(flags), watcher.warn)
    with explained(), ExitStack() as stack:
        with explained(Refused):
            stack.enter_context(_only_one_on(folder))
            if metrics_port is not None:
                address = stack.enter_context(monitor.listening(metrics_port))
                watcher.say(f"Metrics are at {address}.")
            if not api:
                own_server = stack.enter_context(PrefectServer(folder, new_login(), port))
                api = own_server.api
                watcher.say("Starting the Prefect server.")
            stack.enter_context(api.in_use())
            deployments = _deployments(schedule)
            mysql = stack.enter_context(Server(settings, watcher))
            mysql.connect().close()
            responder = None
            if settings.listen:
                responder = stack.enter_context(responding(settings, mysql.start, watcher.warn))
                watcher.say(f"Answering at {responder.url}")
                watcher.say(f"Public key: {responder.public_key}")
        if own_server:
            own_server.wait()
            if reason := api.why_unusable():
                raise api.refusal(reason)
        variables = _variables(flags) | api.variables
        dispatchers = _deploy(api, deployments, variables, folder, watcher, following)
        for each in dispatchers:
            stack.callback(each.stop)
        if own_server:
            stack.enter_context(announced(folder, api))
            watcher.say(f"The UI asks for a login. It is the line in {folder / LOGIN_FILE}.")
        elif not (prefect_settings().api.auth_string or prefect_settings().api.key):
            watcher.warn(
                "The Prefect server that your settings name asks for no login, so whoever reaches "
                "it can change the map. Start it with PREFECT_SERVER_API_AUTH_STRING."
            )
        watcher.say(f"Deployments: {', '.join(each.name for each in deployments)}.")
        if schedule:
            watcher.say(f"New bundles are picked up now, and then {schedule}.")
        monitor.start()
        watcher.say(f"Serving at {without_password(api.url).removesuffix('/api')} until Ctrl-C.")
        _keep_serving(dispatchers, own_server, mysql, responder, monitor, watcher)


def _check(
    settings: Settings, schedule: Schedule | None, following: Mapping[str, str] | None
) -> None:
    if following is not None:
        from runtime.following.follower import Follower, read_period

        with Follower(settings, (), read_period(following["every"] or None)):
            pass  # it refuses what is wrong
    if schedule and not settings.source:
        raise Refused("A schedule needs a source to look in. Give --source DIR.")
    refuse_writing_into([settings.source] if settings.source else [], settings)
    if settings.storage:
        from storage.prepare.ensure import mount_point

        mount = mount_point(settings.storage)
        if settings.data_folder.is_relative_to(mount) and not mount.is_mount():
            raise Refused(
                f"The data folder lies on {printable(str(mount))}, which is not mounted. Run "
                "`ingest storage apply` first, or give a --data-dir on another disk."
            )
    elif not settings.data_dir:
        check_store(settings)  # the data folder lies beside it


@contextmanager
def _only_one_on(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "serve.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused(
                f"`ingest serve` is running on {printable(str(folder))} already. "
                "Stop it, or choose another --data-dir."
            ) from None
        yield


def _variables(flags: Mapping[str, object]) -> dict[str, str]:
    return {f"INGEST_{name.upper()}": str(each) for name, each in flags.items() if each is not None}


def _deployments(schedule: Schedule | None) -> list["RunnerDeployment"]:
    from prefect.deployments.runner import RunnerDeployment
    from prefect.types.entrypoint import EntrypointType

    from flows.deployments.serving import DEPLOYED, SCHEDULED

    times = [schedule.for_prefect()] if schedule else []
    return [
        RunnerDeployment.from_flow(
            flow,
            name,
            schedules=list(times) if name == SCHEDULED else [],
            paused=False,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for name, flow in sorted(DEPLOYED.items())
    ]


def _deploy(
    api: Api,
    deployments: list["RunnerDeployment"],
    variables: dict[str, str],
    folder: Path,
    watcher: Watcher,
    following: Mapping[str, str] | None,
) -> list["Dispatcher"]:
    """A follower never ends, so it has a dispatcher of its own."""
    import httpx
    from prefect.client.orchestration import get_client

    from flows.deployments.serving import FOLLOWING
    from runtime.prefect.dispatch import Dispatcher

    try:
        client = get_client(sync_client=True)
        place_of_follower = [each.name for each in deployments].index(FOLLOWING)
        if not api.home and (first := _first_to_serve(client, us := _our_name(folder))) != us:
            watcher.say(f"{first} serves there too, so our deployments' names end in {us}.")
            for each in deployments:
                each.name += f"-{us}"
        names = {UUID(str(each.apply())): each.name for each in deployments}
        ids = list(names)
        follower = {(kept := ids[place_of_follower]): names.pop(kept)}
        dispatchers = [
            Dispatcher(client, names, variables, folder / "last-served-run.log", watcher),
            Dispatcher(client, follower, variables, folder / "last-follower.log", watcher),
        ]
        for dispatcher in dispatchers:
            dispatcher.close_abandoned()
        for id_, each in zip(ids, deployments, strict=True):
            if each.schedules:
                dispatchers[0].start_soon(id_)
        if following is not None:
            dispatchers[1].keep_going(kept, following)
    except (httpx.HTTPError, RuntimeError) as error:
        raise api.refusal(first_line(error)) from None
    return dispatchers


def _our_name(folder: Path) -> str:
    """It is kept, since a container gets another host name each time."""
    file = folder / "serve-name"
    if not (file.exists() and file.read_text().strip()):
        host = re.sub(r"[^a-z0-9-]", "", socket.gethostname().partition(".")[0].lower())
        file.write_text(f"{host}-{zlib.crc32(bytes(folder)) % 0x10000:04x}\n")
    return file.read_text().strip()


def _first_to_serve(client: "SyncPrefectClient", us: str) -> str:
    """Who has the plain names. Of two that create a variable at once, only one succeeds."""
    from prefect.client.schemas.actions import VariableCreate
    from prefect.exceptions import ObjectAlreadyExists

    with suppress(ObjectAlreadyExists):
        client.create_variable(VariableCreate(name=_OWNER_VARIABLE, value=us))
    found = client.read_variable_by_name(_OWNER_VARIABLE)
    return str(found.value) if found else us


def _keep_serving(
    dispatchers: list["Dispatcher"],
    own_server: PrefectServer | None,
    mysql: Server,
    responder: Responder | None,
    monitor: Monitor,
    watcher: Watcher,
) -> NoReturn:
    import httpx
    from prefect.exceptions import PrefectException

    is_away, mysql_due = False, 0.0
    while True:
        if own_server and not own_server.is_running:
            watcher.warn("The Prefect server has ended. Starting it again.")
            try:
                own_server.start()
                own_server.wait()
            except Refused as error:  # a run may be under way, and needs no server
                watcher.warn(str(error))
                time.sleep(30)
        if responder:
            responder.keep_up()
        if time.monotonic() > mysql_due:
            # The private MySQL may have crashed.
            try:
                with explained(), mysql.connect() as db:
                    if enable_redo_log(db):
                        watcher.say("A map server's start turned the redo log off. It is on again.")
                mysql_due = time.monotonic() + 2
            except IngestError as error:
                watcher.warn(str(error))
                mysql_due = time.monotonic() + 60
        try:
            for dispatcher in dispatchers:
                if dispatcher.step():
                    monitor.look_soon()  # a run that was killed has told nobody
            is_away = False
        except (httpx.HTTPError, PrefectException):
            if not is_away:
                watcher.warn("The Prefect server does not answer. A run that has begun goes on.")
            is_away = True
        time.sleep(_TICK)
