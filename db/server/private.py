"""A MySQL server of our own, on a unix socket. It runs for as long as a command uses it."""

import fcntl
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import IO

import psutil
from pymysql import MySQLError

from common.errors import IngestError, Refused
from common.tether import start_shared
from common.text import printable, size_text
from db.connection import Database
from db.errors import means_full_disk
from db.server.install import find_mysqld
from db.target import DEFAULT_DATABASE, Target

_MIB = 1 << 20


@dataclass(frozen=True)
class Tuning:
    buffer_pool: int | None = None
    doublewrite: bool = True

    @property
    def pool(self) -> int:
        return max(32 * _MIB, self.buffer_pool or int(_memory() * 0.4))

    def redo_log(self, free_space: int) -> int:
        """The redo log's size. MySQL allocates all of it at the start, so free space limits it."""
        most = min(int(_memory() * 0.2), 4 * self.pool, free_space // 20, 32 << 30)
        return max(64, most // _MIB) * _MIB

    def options(self, free_space: int) -> dict[str, object]:
        pool = self.pool
        return {
            "innodb-buffer-pool-size": pool,
            "loose-innodb-redo-log-capacity": self.redo_log(free_space),
            "innodb-log-buffer-size": 64 * _MIB,
            "innodb-doublewrite": "ON" if self.doublewrite else "OFF",
            # Safe, since a run flushes the log itself at each commit point.
            "innodb-flush-log-at-trx-commit": 0,
            "loose-innodb-log-writer-threads": "ON" if (os.cpu_count() or 1) >= 32 else "OFF",
            # With this on, MySQL fills each new page with zeros before it writes it.
            "loose-innodb-extend-and-initialize": "OFF",
            # By default, a few splits make InnoDB claim an eighth more than an index holds.
            "loose-innodb-segment-reserve-factor": 1,
            # An import reads its file back a page at a time. This lets the kernel's cache serve it.
            "innodb-flush-method": "fsync",
            "innodb-io-capacity": 10_000,
            "innodb-io-capacity-max": 20_000,
            "innodb-adaptive-hash-index": "OFF",
            "innodb-buffer-pool-dump-at-shutdown": "OFF",
            "innodb-buffer-pool-load-at-startup": "OFF",
            "key-buffer-size": pool // 4,
            "myisam-sort-buffer-size": min(pool // 4, 1024 * _MIB),
            "max-allowed-packet": 1024 * _MIB,
            "max-connections": 300,
            "local-infile": "ON",
            "performance-schema": "OFF",
        }


def _memory() -> int:
    """The machine's memory, or a container's share of it."""
    with suppress(OSError, ValueError):
        return min(
            int(Path("/sys/fs/cgroup/memory.max").read_text()), psutil.virtual_memory().total
        )
    return int(psutil.virtual_memory().total)


class PrivateServer:
    """Uses the server that runs on this folder, or starts one."""

    def __init__(self, folder: Path, tuning: Tuning, say: Callable[[str], None]) -> None:
        self.folder, self._tuning, self._say = folder.resolve(), tuning, say
        self._data, self._log = self.folder / "data", self.folder / "mysqld.log"
        self._users = self.folder / "users.lock"
        self._use: IO[str] | None = None  # our share of that lock
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def exists(self) -> bool:
        return self._data.is_dir()

    @property
    def socket(self) -> Path:
        path = self.folder / "mysqld.sock"
        if len(os.fsencode(path)) <= 100:  # a socket's path has 107 bytes at most
            return path
        short = Path(f"/tmp/ct-ingest-{os.getuid()}")
        short.mkdir(0o700, exist_ok=True)
        if short.lstat().st_uid != os.getuid():
            raise Refused(f"{short} belongs to another user. Choose a shorter --data-dir.")
        return short / f"{sha256(os.fsencode(self.folder)).hexdigest()[:16]}.sock"

    @property
    def target(self) -> Target:
        socket = str(self.socket)
        arguments = {"user": "root", "unix_socket": socket, "ssl_disabled": True}
        return Target(DEFAULT_DATABASE, socket, arguments)

    def start(self) -> Target:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        self.folder.mkdir(0o700, exist_ok=True)  # root has no password: this mode guards the socket
        self._use = self._use or self._users.open("a")
        waiting = _Wait(self._say, "Waiting for the private MySQL to start or stop.")
        while not _try_lock(self._use, fcntl.LOCK_SH):
            waiting.pause()
        if self._answers():
            return self.target
        with (self.folder / "mysqld.lock").open("w") as lock:
            while not _try_lock(lock):
                if self._answers():
                    return self.target
                waiting.pause()
            mysqld = find_mysqld(self._say, self._series())
            if not self.exists:
                self._initialize(mysqld, lock)
            self._say(f"Starting the private MySQL in {self.folder}.")
            self._launch(mysqld, lock, f"--datadir={self._data}", *self._options())
        waiting = _Wait(self._say, "MySQL is still starting; after a crash it replays its log.")
        while not self._answers():
            if not self.process or self.process.poll() is not None:
                raise self._failure("stopped while starting")
            waiting.pause()
        return self.target

    def stop(self, hurry: bool = False) -> None:
        """The server ends with its last user. If that is us and we started it, wait for that."""
        if use := self._use:
            with use:
                self._use = None
                if self.process and _try_lock(use):
                    self._shut_down(self.process, hurry)
                    self.process = None

    def _shut_down(self, process: "subprocess.Popen[bytes]", hurry: bool) -> None:
        """In a hurry, the next start replays the redo log."""
        with suppress(MySQLError), Database(self.target, select=False) as db:
            if hurry and db.status("Innodb_redo_log_enabled") == "ON":
                db.write("SET GLOBAL innodb_fast_shutdown = 2")
        process.terminate()
        waiting = _Wait(self._say, "Waiting for the private MySQL to write its pages.")
        while process.poll() is None:
            waiting.pause()

    def _series(self) -> str | None:
        """The series that wrote the data. An older one cannot read it, and a newer converts it."""
        if not self.exists:
            return None
        history = self._data / "mysql_upgrade_history"  # MySQL keeps it since 8.4
        if not history.exists():
            return "8.0"
        versions = re.findall(r'"version":\s*"(\d+\.\d+)', history.read_text())
        return versions[-1] if versions else None

    def _initialize(self, mysqld: Path, lock: IO[str]) -> None:
        self._say(f"Creating a private MySQL in {self.folder}.")
        unfinished = self._data.with_name("data.new")
        shutil.rmtree(unfinished, ignore_errors=True)
        quick = ("--innodb-doublewrite=OFF", "--innodb-flush-log-at-trx-commit=0")
        if self._launch(
            mysqld, lock, "--initialize-insecure", f"--datadir={unfinished}", *quick
        ).wait():
            raise self._failure("could not be created")
        unfinished.rename(self._data)

    def _options(self) -> list[str]:
        options = {
            **self._tuning.options(shutil.disk_usage(self.folder).free),
            "socket": self.socket,
            "pid-file": self.folder / "mysqld.pid",
            "tmpdir": self.folder,
            "loose-mysqlx": "OFF",
        }
        named = [f"--{name}={value}" for name, value in options.items()]
        return [*named, "--skip-networking", "--skip-log-bin"]

    def _launch(self, mysqld: Path, lock: IO[str], *options: str) -> "subprocess.Popen[bytes]":
        as_root = ["--user=root"] if os.geteuid() == 0 else []
        Path(f"{self.socket}.lock").unlink(missing_ok=True)  # its process id may be in use again
        with self._log.open("ab") as log:
            # mysqld inherits the lock, and so holds it until its process has ended.
            self.process = start_shared(
                [str(mysqld), "--no-defaults", *as_root, *options],
                self._users,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
            )
        return self.process

    def _answers(self) -> bool:
        try:
            Database(self.target, select=False).close()
        except MySQLError:
            return False
        return True

    def _failure(self, what: str) -> IngestError:
        self.process = None
        lines = self._log.read_text(errors="replace").splitlines()[-30:]
        said = printable(" ".join([line for line in lines if "ERROR" in line][-3:] or lines[-2:]))
        free = shutil.disk_usage(self.folder).free
        # A full disk may have had no room for the error's line in the log.
        is_full = means_full_disk(" ".join(lines)) or free < _MIB
        advice = " The disk is full: free some space and run the same command again."
        return IngestError(
            f"The private MySQL {what}: {said} Its log is {self._log}, and its disk has "
            f"{size_text(free)} free.{advice if is_full else ''}"
        )


def _try_lock(file: IO[str], kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class _Wait:
    """Sleeps between polls, and repeats its message when the wait grows long."""

    def __init__(self, say: Callable[[str], None], message: str) -> None:
        self._say, self._message, self._due = say, message, time.monotonic() + 8

    def pause(self) -> None:
        time.sleep(0.05)
        if time.monotonic() > self._due:
            self._say(self._message)
            self._due += 60
