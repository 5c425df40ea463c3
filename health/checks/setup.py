"""Checks of the setup: whether a run can work here. Each names its fix, and changes nothing."""

import os
from collections.abc import Iterator
from pathlib import Path

from common.errors import Refused
from common.text import count_text
from db import preflight
from db.grants import read_grants
from db.importing.eligibility import obstacles
from db.journal import read_journal
from db.myisam import myisam_tables
from db.server import process
from db.setup import check_engine, check_schema
from db.updates import is_guarded
from health.facts import Facts, Result, failed, ok, warning
from runtime.database import select_map
from runtime.folder_checks import check_store, refuse_writing_into
from stages.map_server_signs import WAYS_OUT, first_sign
from stages.map_settings import CONVERSION, conversion_is_due, is_sole_writer
from storage import service
from storage.paths import nearest_existing
from storage.source import is_remote, list_logs


def source(facts: Facts) -> Iterator[Result]:
    settings = facts.settings
    if not (place := settings.source):
        return
    refuse_writing_into([place], settings)
    if not settings.fetch:
        yield ok(f"{count_text(len(list_logs(place, settings.loose)), 'log')} in {place}.")
    elif is_remote(place):
        yield failed("The setting fetch needs a source on this machine.")
    elif not Path(place).is_dir():
        yield failed(f"The source {place} does not exist. Mount its disk, or create it.")
    else:
        _check_writable(Path(place))
        yield ok(f"Logs are fetched into {place}.")
        if not settings.contact:
            yield warning("Set contact: some logs slow down clients without one.")


def storage(facts: Facts) -> Iterator[Result]:
    if table := facts.settings.storage:
        from storage.prepare.layout import parse_layout
        from storage.prepare.status import read_status

        faults = [
            Result(check.state, f"{check.name}: {check.detail}. See `ingest storage plan`.")
            for check in read_status(parse_layout(table)).checks
            if check.state != "ok"
        ]
        yield from faults or [ok("The disks are as [storage] describes them.")]


def store(facts: Facts) -> Iterator[Result]:
    if folder := facts.settings.store:
        check_store(facts.settings)
        _check_writable(folder)
        yield ok(str(folder))


def data_folder(facts: Facts) -> Iterator[Result]:
    _check_writable(facts.settings.data_folder)
    yield ok(str(facts.settings.data_folder))


def scratch(facts: Facts) -> Iterator[Result]:
    _check_writable(facts.settings.scratch_folder)
    yield ok(str(facts.settings.scratch_folder))


def mysql(facts: Facts) -> Iterator[Result]:
    settings, db = facts.settings, facts.db
    if facts.db_error:
        yield failed(facts.db_error)
    elif not db:
        yield ok(f"A run makes a private one in {settings.data_folder}.")
    else:
        faults = [
            *map(failed, preflight.server_faults(db, settings.db_processes + 1)),
            *map(warning, preflight.server_advice(db)),
            *map(warning, preflight.tuning_advice(db) if settings.db else ()),
        ]
        yield from faults or [ok(f"Version {db.variable('version')} at {db.target.address}.")]


def grants(facts: Facts) -> Iterator[Result]:
    if not facts.db:
        return
    granted = read_grants(facts.db)
    if needed := preflight.lacking_now(facts.db, granted):
        yield failed(f"A run needs {', '.join(needed)} now.")
    for privilege, purpose in granted.wanted.items():
        if privilege not in needed:
            yield warning(f"{privilege} is needed {purpose}.")
    if not (needed or granted.wanted):
        yield ok("The MySQL user has all that it will need.")


def map_tables(facts: Facts) -> Iterator[Result]:
    settings, db = facts.settings, facts.db
    if not db:
        return
    check_schema(db, settings.engine)
    if not select_map(db):
        check_engine(db, settings.engine)
        yield ok(f"There is none in {db.target} yet. A run makes it.")
        return
    yield ok(f"{db.target}.")
    state = read_journal(db)
    if conversion_is_due(db, state, settings.link_looked_up):
        yield warning(f"The next run converts it: {CONVERSION}")
    # Without EXECUTE, MySQL hides the procedures.
    is_unguarded = not (myisam_tables(db) or read_grants(db).lacking("EXECUTE") or is_guarded(db))
    if is_unguarded and not is_sole_writer(state, settings.sole_writer):
        yield warning(
            "It lacks our procedures, so the map server is down for whole runs. "
            "Run `ingest db procedures`."
        )


def importing(facts: Facts) -> Iterator[Result]:
    settings = facts.settings
    if facts.db and settings.load != "sql":
        result = failed if settings.load == "import" else warning
        faults = [result(str(each)) for each in obstacles(facts.db, settings.mysql_folder)]
        yield from faults or [ok("Nothing keeps a run from importing.")]


def disk_of_mysql(facts: Facts) -> Iterator[Result]:
    settings, db = facts.settings, facts.db
    if facts.db_error:
        return
    if settings.storage:
        from storage.prepare.ensure import mount_point

        array, place = mount_point(settings.storage), "array"
    elif settings.store:
        array, place = settings.store, "store's disk"
    else:
        return
    folder = (settings.mysql_folder or process.data_folder(db)) if db else settings.data_folder
    if not folder:
        yield warning("It cannot be seen from here, so no run checks its space.")
    elif nearest_existing(folder).stat().st_dev == nearest_existing(array).stat().st_dev:
        yield ok(f"{folder} is on the {place}.")
    else:
        fix = "Stop MySQL, move its datadir there" if settings.db else "Set --data-dir there"
        yield warning(
            f"{folder} is not on the {place} ({array}), and the map takes several times "
            f"its bundles. {fix}, unless you meant this."
        )


def map_server_unit(facts: Facts) -> Iterator[Result]:
    if unit := facts.settings.map_server_unit:
        yield ok(f"{unit} is {service.state_of(unit)}.")
    elif facts.db and not facts.settings.map_server_stopped and (sign := first_sign(facts.db)):
        yield failed(f"F-PKI's map server seems to run on this map: {sign}. {WAYS_OUT}")


def receivers(facts: Facts) -> Iterator[Result]:
    if facts.settings.notify:
        from health import alerts  # late, since Apprise is slow to import

        yield ok(f"{count_text(len(alerts.receivers(facts.settings)), 'receiver')}.")


def watchlist(facts: Facts) -> Iterator[Result]:
    if facts.settings.watch:
        count = count_text(len(facts.settings.watch), "domain")
        if facts.settings.notify:
            yield ok(f"{count}.")
        else:
            yield warning(f"{count}, but nobody hears of new certificates. Set notify.")


def metrics_file(facts: Facts) -> Iterator[Result]:
    if file := facts.settings.metrics_file:
        if not file.parent.is_dir():
            raise Refused(f"{file.parent} does not exist. Create it for the metrics_file.")
        _check_writable(file.parent)
        yield ok(str(file))


def _check_writable(folder: Path) -> None:
    existing = nearest_existing(folder)
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise Refused(f"This user cannot write in {existing}. Allow it, or choose another folder.")
