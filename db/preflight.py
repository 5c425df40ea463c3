"""Checks of the server before a run writes. Each refusal says how to fix what is wrong."""

import re
from collections.abc import Iterator

from common.errors import Refused
from common.text import size_text
from db.connection import Database
from db.grants import FOR_A_RUN, Grants, read_grants
from db.map_server import ENABLE_REDO_LOG, REDO_LOG_IS_OFF, REDO_PRIVILEGE, redo_log_is_off
from db.setup import lacks_partitions

MIN_PACKET = 32 << 20  # the largest certificate, written out for INSERT
_SMALL = 256 << 20
_WANTED_SIZES = {
    "innodb_buffer_pool_size": "about half of the machine's memory",
    "innodb_redo_log_capacity": "4 GB or more",
}


def check_version(db: Database) -> None:
    version = str(db.value("SELECT VERSION()"))
    numbers = tuple(int(number) for number in re.findall(r"\d+", version)[:3])
    if "mariadb" in version.lower() or numbers < (8, 0, 21):
        raise Refused(
            f"The server at {db.target.address} is version {version}. The map needs MySQL 8.0.21 "
            "or later. Leave --db out to use a private MySQL 8.4."
        )


def check_server(db: Database, connections: int) -> Iterator[str]:
    """Refuse a server that cannot do the job, with all its faults. Yields advice otherwise."""
    grants = read_grants(db)
    faults, fix = list(server_faults(db, connections)), " ".join(grants.statements)
    if lacking := lacking_now(db, grants):
        faults.insert(0, f"The MySQL user lacks {', '.join(lacking)}. Run {fix}")
    if REDO_PRIVILEGE in lacking:
        faults.insert(
            1, f"{REDO_LOG_IS_OFF} Without that grant, an administrator can run {ENABLE_REDO_LOG}."
        )
    if faults:
        raise Refused("\n".join(faults))
    if grants.lacking(REDO_PRIVILEGE):
        yield f"Once the map server has started, the MySQL user needs {REDO_PRIVILEGE}. Run {fix}"
    yield from server_advice(db)


def lacking_now(db: Database, grants: Grants) -> list[str]:
    """The privileges without which a run cannot begin."""
    needed = list(FOR_A_RUN)
    if db.variable("innodb_flush_log_at_trx_commit") != 1:  # then the run flushes the log itself
        needed.append("RELOAD")
    return grants.lacking(*needed, *[REDO_PRIVILEGE] * redo_log_is_off(db))


def server_faults(db: Database, connections: int) -> Iterator[str]:
    if db.value("SELECT @@super_read_only OR @@read_only OR @@innodb_read_only"):
        yield (f"The server at {db.target.address} is read-only. Turn read_only off.")
    if db.variable("log_bin") and db.rows(
        "SHOW VARIABLES WHERE variable_name = 'binlog_format' AND value = 'STATEMENT'"
    ):
        yield (
            "MySQL's binlog_format is STATEMENT, which cannot log a run's writes. "
            "Run SET PERSIST binlog_format = 'ROW'."
        )
    if db.max_packet < MIN_PACKET:
        yield (
            f"MySQL's max_allowed_packet is {db.max_packet:,}, and a large certificate needs "
            f"{MIN_PACKET:,}. Run SET PERSIST max_allowed_packet = 1073741824."
        )
    if (allowed := db.variable("max_connections")) <= connections:
        yield (
            f"MySQL allows {allowed} connections, and this run needs {connections + 1}. "
            "Lower --db-workers, or raise max_connections."
        )


def server_advice(db: Database) -> Iterator[str]:
    if lacks_partitions(db):
        yield (
            "The map's InnoDB tables have no partitions, which the map server's own updates need. "
            "MySQL makes such tables when MyISAM is asked for and disabled. `ingest db reset` "
            "starts over with the right ones."
        )
    if not db.loads_files:
        yield (
            "MySQL's local_infile is off, so rows go in by the slower INSERT. "
            "For the fast path, run SET PERSIST local_infile = ON."
        )
    if db.variable("log_bin"):
        yield (
            "MySQL's binary log is on. It keeps every row that is written or deleted, and MySQL "
            "waits without an error if that fills its disk. Unless you replicate, start MySQL "
            "with skip-log-bin."
        )


def tuning_advice(db: Database) -> Iterator[str]:
    """MySQL's defaults, about 100 MB each, make a large run several times as slow."""
    for name, value in db.rows("SHOW VARIABLES WHERE variable_name IN %s", list(_WANTED_SIZES)):
        if int(value) < _SMALL:
            yield (
                f"MySQL's {name} is only {size_text(int(value))}, which slows a large run. "
                f"Raise it with SET PERSIST {name} = BYTES, to {_WANTED_SIZES[name]}."
            )
