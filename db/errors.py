"""What MySQL's errors mean for a run: try again, or stop and say how to go on."""

import re

from pymysql import MySQLError

from common.errors import IngestError
from common.text import printable

DUPLICATE_KEY = 1062
DENIED = {1044, 1045, 1142, 1143, 1227, 1370, 1698}
_CONTENTION = {1205, 1213}  # lock wait timeout, deadlock
_CONNECTION = {0, 1040, 1053, 1158, 1159, 1160, 1161, 1317, 2002, 2003, 2006, 2013, 2055, 4031}
_DISK_FULL = {1021, 1114, 1878, 3675}
# Many other errors pass on the system's, as its text or its number.
_NO_SPACE = re.compile(
    r"No space left|quota exceeded|disk is full|\b(?:errno:?|error) (?:28|122)\b", re.I
)
# IMPORT TABLESPACE fills the holes of a file, and reports a write that fails without its cause.
_IMPORT_NOT_WRITTEN = re.compile(r"Cannot reset LSNs .*(I/O error|Out of disk space)")
_NO_ENGINE = {1286, 3161}
_TOO_MANY_LOCKS, _TLS_REQUIRED = 1206, 3159
_CRASHED_TABLE = {126, 144, 145, 1034, 1194, 1195}


class LockLost(IngestError):
    """The run's lock went with its connection, so a worker must not write."""


def code_of(error: BaseException) -> int | None:
    if isinstance(error, MySQLError) and error.args:
        return error.args[0] if isinstance(error.args[0], int) else 0
    return None


def is_contention(error: BaseException) -> bool:
    return code_of(error) in _CONTENTION


def is_passing(error: BaseException) -> bool:
    return isinstance(error, LockLost) or code_of(error) in _CONTENTION | _CONNECTION


def means_full_disk(text: str) -> bool:
    """For an error's text, or lines of MySQL's log."""
    return bool(_NO_SPACE.search(text))


def what_happened(error: MySQLError) -> str:
    text = printable(str(error.args[-1]) if error.args else "")
    return f"MySQL error {code_of(error)}: {text or 'connection lost'}."


def explain(error: MySQLError) -> str:
    code, text = code_of(error), what_happened(error)
    if code in _DISK_FULL or means_full_disk(text):
        advice = (
            "MySQL's disk is full: that of its datadir or tmpdir, or of --data-dir for the private "
            "MySQL. Nothing is lost: free some space and run the same command again."
        )
    elif _IMPORT_NOT_WRITTEN.search(text):
        advice = (
            "MySQL could not write an imported file: the disk of its datadir is full, or is "
            "failing. Nothing is lost: free some space and run the same command again."
        )
    elif code in _NO_ENGINE:
        advice = "This server lacks that engine. Leave --engine out, or enable it in MySQL."
    elif code in _CRASHED_TABLE:
        advice = "Run `ingest verify --repair`."
    elif code == _TOO_MANY_LOCKS:
        advice = "Raise innodb_buffer_pool_size, and run the same command again."
    elif code == _TLS_REQUIRED:
        advice = "Add ?ssl_disabled=false to --db, or use the server's socket."
    elif code in DENIED:
        advice = "Check the user and password in --db, and that user's grants."
    elif code in _CONNECTION:
        advice = "Check that it runs at the address in --db, then run the same command again."
    else:
        advice = "Nothing is lost: fix the cause and run the same command again."
    return f"{text} {advice}"
