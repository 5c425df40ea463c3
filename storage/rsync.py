"""Speaking to rsync: its command line, its listings and its complaints."""

import errno
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from common.errors import Refused
from common.tether import start_tethered
from common.text import printable
from storage import commands
from storage.stopping import Stopped, never

SOME_FILES_FAILED = (23, 24)  # exit statuses: an error on a file, a file vanished
CHECK_SSH = "Check that `ssh HOST rsync --version` works without a prompt (RSYNC_RSH sets options)."

_POLL_SECONDS = 0.02
_DEFAULT_SHELL = "ssh -o BatchMode=yes -o ConnectTimeout=20 -o ServerAliveInterval=15"
_LOCATION = re.compile(r"((?:[\w.][^/:@\s]*@)?(?:\w[\w.-]*|\[[\w:.%]+\]):)(?!:|//)(.*)", re.DOTALL)
_LISTED = re.compile(r"(\S)\S{9} +(\d+) (.{19}) (.*)")
_FAILED_CALL = re.compile(r"^rsync: (?:\[\w+\] )?(.*) \((\d+)\)$", re.MULTILINE)
_RECEIVING_CALLS = ("write failed on", "close failed on", "mkstemp ", "rename ")
_RECEIVING_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_UNLISTED = re.compile(r'^rsync: [^"]*"(.*)"\)? failed: .* \((\d+)\)$', re.MULTILINE)
_BROKEN_LINK = re.compile(r'symlink has no referent: "(.*)"')


@dataclass(frozen=True)
class RemoteFile:
    path: str  # relative to the folder that was listed
    is_folder: bool
    size: int
    mtime_ns: int  # whole seconds: rsync lists no more


def split(location: str) -> tuple[str, str]:
    """`user@host:` and the path."""
    match = _LOCATION.fullmatch(location)
    if not match:
        raise Refused(
            f"{printable(location)} is not host:path or user@host:path. "
            "Write a local folder with a colon in its name as ./NAME."
        )
    return match[1], match[2]


def inside(location: str, name: str) -> str:
    host, path = split(location)
    return host + (f"{path.rstrip('/')}/{name}" if path else name)


def folder_argument(location: str) -> str:
    """The folder as rsync must be told it, so that it reads no wildcard or option in the path."""
    host, path = split(location)
    if path == "~" or path.startswith("~/"):
        path = path[2:]  # ssh starts in the home folder
    # rsync takes a backslash as an escape only in those parts of a path that have a wildcard.
    path = "/".join(
        re.sub(r"[*?\[\]\\]", r"\\\g<0>", part) if re.search(r"[*?\[]", part) else part
        for part in path.split("/")
    )
    return f"{host}{'' if path.startswith('/') else './'}{path.rstrip('/')}/"


def run(
    arguments: Sequence[str],
    stopped: Callable[[], bool] = never,
    meanwhile: Callable[[], None] = lambda: None,
    spend: Callable[[float], None] = lambda cpu_seconds: None,
) -> subprocess.CompletedProcess[str]:
    """Run rsync to its end, or raise Stopped. It does not outlive this call or this process."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        shell = os.environ.get("RSYNC_RSH") or _DEFAULT_SHELL
        # Its own session leaves it no terminal to prompt on, and gives us one group to end.
        process = start_tethered(
            _command(arguments),
            stdout=stdout,
            stderr=stderr,
            env={**os.environ, "RSYNC_RSH": shell, "TZ": "UTC", "LC_ALL": "C"},
        )
        try:
            # WNOWAIT keeps the process id ours until the group has been signalled.
            while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if stopped():
                    raise Stopped
                meanwhile()
                time.sleep(_POLL_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            spend(usage.ru_utime + usage.ru_stime)
        stdout.seek(0)
        stderr.seek(0)
        printed = os.fsdecode(stdout.read()), os.fsdecode(stderr.read())
    return subprocess.CompletedProcess(process.args, process.returncode, *printed)


def _command(arguments: Sequence[str]) -> list[str]:
    program = shutil.which("rsync", path=commands.search_path())
    if not program:
        raise Refused("A host:path source needs rsync. Install it on both machines.")
    # -s sends names through rsync's protocol, so that no remote shell reads them.
    return [program, "-s", "--copy-links", "--timeout=300", *arguments]


def any_case(word: str) -> str:
    """A filter rule's pattern for the word in small or capital letters."""
    return "".join(f"[{letter.lower()}{letter.upper()}]" for letter in word)


def list_files(
    location: str, rules: Sequence[str], stopped: Callable[[], bool] = never
) -> list[RemoteFile]:
    """What is below a remote folder and passes rsync's filter rules."""
    files, failures = list_readable(location, rules, stopped)
    for path, error in failures:
        if not isinstance(error, FileNotFoundError):
            raise Refused(f"Cannot list {printable(split(location)[0] + path)}: {error.strerror}.")
    return files


def list_readable(
    location: str, rules: Sequence[str], stopped: Callable[[], bool] = never
) -> tuple[list[RemoteFile], list[tuple[str, OSError]]]:
    """As `list_files`. Also gives the whole paths that could not be listed, with the cause."""
    options = ["--list-only", "--recursive", "--no-human-readable"]
    options += [f"--filter={rule}" for rule in rules]
    answer = run([*options, "--", folder_argument(location)], stopped)
    listed = (
        _listed(match) for match in map(_LISTED.fullmatch, answer.stdout.split("\n")) if match
    )
    files = [file for file in listed if file.path != "."]
    failures = _UNLISTED.findall(answer.stderr)
    failed_on_files = answer.returncode in SOME_FILES_FAILED
    understood = len(failures) == answer.stderr.count(" failed: ") and (files or not failures)
    if answer.returncode and not (failed_on_files and answer.stdout and understood):
        advice = "Is the disk mounted there, and readable?" if failed_on_files else CHECK_SSH
        raise Refused(
            f"Cannot list the source {printable(location)}: {complaint(answer.stderr)} {advice}"
        )
    failures += [(link, errno.ENOENT) for link in _BROKEN_LINK.findall(answer.stderr)]
    return files, [(_unescape(path), OSError(int(n), os.strerror(int(n)))) for path, n in failures]


def complaint(stderr: str) -> str:
    """The first things that rsync or ssh said: the last only repeat the exit status."""
    lines = [line.strip() for line in stderr.splitlines() if line.strip()]
    causes = [line for line in lines if not line.startswith("rsync error:")] or lines
    return printable(" ".join(causes[:3]) or "rsync was ended").rstrip(".") + "."


def receiving_error(stderr: str) -> OSError | None:
    """What the receiving disk refused. The exit status does not say which side failed."""
    for call, digits in _FAILED_CALL.findall(stderr):
        if (number := int(digits)) in _RECEIVING_ERRORS or call.startswith(_RECEIVING_CALLS):
            return OSError(number, os.strerror(number))
    return None


def _listed(match: re.Match[str]) -> RemoteFile:
    kind, size, modified, path = match.groups()
    try:
        moment = datetime.strptime(modified, "%Y/%m/%d %H:%M:%S").replace(tzinfo=UTC)
        seconds = int(moment.timestamp())
    except ValueError:
        # rsync cuts short a time whose year has not four digits. What is left still shows a change.
        seconds = 2**34 + zlib.crc32(modified.encode())
    return RemoteFile(_unescape(path), kind == "d", int(size), seconds * 10**9)


def _unescape(name: str) -> str:
    r"""rsync prints a byte that is not plain ASCII as \#ooo."""
    raw = re.sub(rb"\\#([0-3][0-7]{2})", lambda m: bytes([int(m[1], 8)]), os.fsencode(name))
    return os.fsdecode(raw)
