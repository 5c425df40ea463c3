"""The MySQL server's process and folder, when it runs on this machine."""

import socket
import struct
from contextlib import suppress
from pathlib import Path

import psutil

from db.connection import Database


def is_local(db: Database) -> bool:
    """Whether the server's paths are ours. A socket may lead into a tunnel or a container."""
    folder, uuid, host = db.rows("SELECT @@datadir, @@server_uuid, @@hostname")[0]
    try:
        return uuid.encode() in Path(folder, "auto.cnf").read_bytes()
    except PermissionError:  # a system's MySQL keeps its folder to itself
        return bool(host == socket.gethostname())
    except OSError:
        return False


def server_process(db: Database) -> psutil.Process | None:
    for find_pid in (_pid_at_socket, _pid_in_file):
        with suppress(OSError, ValueError, psutil.Error):
            if (pid := find_pid(db)) and "mysqld" in (process := psutil.Process(pid)).name():
                return process
    return None


def _pid_at_socket(db: Database) -> int:
    if db.socket.family != socket.AF_UNIX:
        return 0
    peer = db.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int(struct.unpack("3i", peer)[0])


def _pid_in_file(db: Database) -> int:
    return int(Path(db.variable("pid_file")).read_text()) if is_local(db) else 0


def data_folder(db: Database) -> Path | None:
    return Path(db.variable("datadir")) if is_local(db) else None
