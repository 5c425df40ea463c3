"""MySQL's own mysqldump and mysql, run against the map's database."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from common.errors import IngestError
from common.text import printable
from db.connection import Database
from db.schema import map_tables, own_tables
from db.setup import table_engines
from db.target import Target

# One snapshot, and nothing that needs more than SELECT here, or a run's grants on another server.
_DUMP = (
    *("--single-transaction", "--hex-blob", "--no-tablespaces", "--set-gtid-purged=OFF"),
    *("--skip-add-locks", "--skip-triggers", "--skip-column-statistics"),
)
_JOURNAL, _PIECES = "ingest_state", "ingest_pieces"
_ESCAPES = {b"\\": b"\\\\", b'"': b'\\"', b"\n": b"\\n", b"\r": b"\\r"}


@contextmanager
def dumping(program: Path, db: Database) -> Iterator[IO[bytes]]:
    """The SQL that makes the tables. Pieces stand for scratch files, which no backup has."""
    known = {table.name for table in (*map_tables("innodb"), *own_tables())} - {_JOURNAL, _PIECES}
    names = "--", db.target.database, *sorted(known & table_engines(db).keys())
    with _running(program, db.target, [*_DUMP, *names], stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield process.stdout


@contextmanager
def loading(program: Path, target: Target) -> Iterator[IO[bytes]]:
    """Takes SQL. In binary mode the client obeys no commands of its own, such as `system`."""
    arguments = "--binary-mode", "--skip-reconnect", f"--database={target.database}"
    with (
        _running(program, target, arguments, stdin=subprocess.PIPE) as process,
        suppress(BrokenPipeError),  # its exit status and message say why
    ):
        assert process.stdin
        yield process.stdin


def drop_all_but_journal(db: Database) -> None:
    theirs = {table.name for table in map_tables("innodb")}
    for name in table_engines(db).keys() - {_JOURNAL}:
        if name in theirs or name.startswith("ingest_"):
            db.write(f"DROP TABLE `{name.replace('`', '``')}`")


@contextmanager
def _running(
    program: Path, target: Target, arguments: Sequence[str], **pipes: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    # The password goes through a file in memory: not in arguments, and never on a disk.
    with os.fdopen(os.memfd_create("options"), "wb", 0) as options, TemporaryFile() as messages:
        os.fchmod(options.fileno(), 0o600)
        options.write(_option_file(target))
        process = subprocess.Popen(
            [program, f"--defaults-file=/proc/self/fd/{options.fileno()}", *arguments],
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, **pipes},
            stderr=messages,
            pass_fds=[options.fileno()],
            env=os.environ | {"MYSQL_TEST_LOGIN_FILE": os.devnull},  # or ~/.mylogin.cnf would win
            start_new_session=True,  # so that it asks nothing on the terminal
        )
        try:
            yield process
        except BaseException:
            process.kill()
            raise
        finally:
            process.communicate()
        if process.returncode:
            messages.seek(0)
            said = printable(b" ".join(messages.read().split())[-500:])
            raise IngestError(
                f"{program.name} failed: {said or f'exit status {process.returncode}'}. "
                "Fix the cause, and run the same command again."
            )


def _option_file(target: Target) -> bytes:
    given, tls = target.arguments, target.arguments.get("ssl", {})
    checks = "VERIFY_IDENTITY" if tls.get("check_hostname") else "VERIFY_CA"
    mode = checks if tls.get("verify_mode") else "REQUIRED" if tls else "PREFERRED"
    options = {
        "protocol": "SOCKET" if "unix_socket" in given else "TCP",
        "socket": given.get("unix_socket"),
        "host": "localhost" if "unix_socket" in given else given.get("host", "localhost"),
        "port": given.get("port", 3306),
        "user": given.get("user"),
        "password": given.get("password", ""),
        "bind-address": given.get("bind_address"),
        "loose-init-command": given.get("init_command"),
        "ssl-mode": "DISABLED" if given.get("ssl_disabled") else mode,
        **{f"ssl-{name}": tls.get(name) for name in ("ca", "capath", "cert", "key", "cipher")},
        "get-server-public-key": 1,
        "default-character-set": "utf8mb4",
        "max-allowed-packet": "1G",
    }
    lines = (b'%b="%b"' % (k.encode(), _escaped(v)) for k, v in options.items() if v is not None)
    return b"\n".join([b"[client]", *lines, b""])


def _escaped(value: object) -> bytes:
    text = value if isinstance(value, bytes) else os.fsencode(str(value))
    for plain, escaped in _ESCAPES.items():
        text = text.replace(plain, escaped)
    return text
