"""Small sources to copy from, and an sshd on loopback to reach them through."""

import getpass
import os
import random
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from storage.commands import search_path

FOLDER = "https:__ct.example_logs_xenon2025h1"
needs_ssh = pytest.mark.needs("rsync", "ssh", "ssh-keygen", "sshd")
MTIME_NS = 1_700_000_000_987_654_321


def make_log(source: Path, folder: str = FOLDER, sizes=(3000, 1000, 2000)) -> Path:
    (source / folder / "bundled").mkdir(parents=True)
    for index, size in enumerate(sizes):
        file = source / folder / "bundled" / f"{index * 10}-{index * 10 + 9}.gz"
        file.write_bytes(random.randbytes(size))
        os.utime(file, ns=(MTIME_NS, MTIME_NS))
    return source / folder


def contents(folder: Path) -> dict[str, bytes]:
    """Every file below the folder but the manifest, so also any temporary one."""
    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(f.relative_to(folder)): f.read_bytes() for f in files if f.suffix != ".jsonl"}


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running_sshd(folder: Path) -> Iterator[str]:
    """Yields the value of RSYNC_RSH with which 127.0.0.1 is this server."""
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # as its service would
    key, port, log = folder / "key", free_port(), folder / "log"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (folder / "known").write_text(f"[127.0.0.1]:{port} {key.with_suffix('.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\n"
        f"AllowUsers {getpass.getuser()}\nAuthenticationMethods publickey\nStrictModes no\n"
        f"PidFile none\nPermitUserRC no\nSetEnv HOME={folder}\n"
    )
    (folder / "ssh_config").write_text(
        f"Port {port}\nIdentityFile {key}\nIdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\n"
        f"UserKnownHostsFile {folder / 'known'}\nKexAlgorithms curve25519-sha256\n"
    )
    log.touch()
    sshd = shutil.which("sshd", path=search_path())  # it must be started by its whole path
    server = subprocess.Popen([sshd, "-D", "-f", folder / "sshd_config", "-E", log])
    try:
        wait_for(lambda: "listening" in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        ssh = ["ssh", "-F", str(folder / "ssh_config")]
        if (login := subprocess.run([*ssh, "127.0.0.1", "true"], capture_output=True)).returncode:
            pytest.skip(f"this account cannot log in: {login.stderr or login.stdout!r}")
        yield " ".join(ssh)
    finally:
        server.terminate()
        server.wait()
