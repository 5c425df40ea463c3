"""Racing F-PKI's own ingest on the same server."""

import os
import subprocess
import time
from pathlib import Path

from common.errors import IngestError, Refused
from common.tether import start_tethered
from common.text import printable
from ctmap.logs import Log
from db.connection import Database
from db.setup import analyze_tables
from db.target import Target

# Both are fixed in F-PKI's source.
SOCKET, TEMPORARY = Path("/var/run/mysqld/mysqld.sock"), Path("/mnt/data/tmp")
_FLAGS = ("-numparsers", "4", "-numdbworkers", "8")  # its best known setting on two cores
_ANALYZE_EVERY = 30


def check_fpki(db: Database, program: Path, schema: Path | None) -> None:
    for flag, path in (("--fpki", program), ("--fpki-schema", schema)):
        if not path or not path.is_file():
            raise Refused(
                f"{flag} must name a file. The race needs F-PKI's ingest program, and its "
                "tools/create_schema.sh, since the stored procedures are part of its time."
            )
    ours = Path(db.variable("socket"))
    if not (SOCKET.exists() and ours.exists() and SOCKET.samefile(ours)):
        raise Refused(f"F-PKI's ingest only uses {SOCKET}. Make that a link to {ours}.")
    if not TEMPORARY.is_dir():
        raise Refused(f"F-PKI's ingest needs the folder {TEMPORARY}. Create it.")
    allowed = db.variable("secure_file_priv")
    if allowed is None or not TEMPORARY.is_relative_to(allowed or "/"):
        raise Refused(
            f"F-PKI's ingest has MySQL read files in {TEMPORARY}. Name a server in --db that "
            f"runs with secure_file_priv = {TEMPORARY}."
        )


def create_schema(target: Target, schema: Path, home: Path) -> None:
    command = ["bash", str(schema.absolute()), target.database]
    done = subprocess.run(
        command, input="y\n", env=_environment(), cwd=home, capture_output=True, text=True
    )
    if done.returncode:
        raise IngestError(f"{schema} failed: {printable(done.stderr[-500:])}")


def seconds_to_ingest(target: Target, program: Path, log: Log, home: Path) -> float:
    output = home / "fpki.log"
    journal = ["-journal", str(home / f"journal-{log.bundles[0].first}.json")]
    command = [str(program.absolute()), "-dbname", target.database, *_FLAGS, *journal, log.location]
    with output.open("w") as file, Database(target) as db:
        began = time.monotonic()
        process = start_tethered(command, stdout=file, stderr=file, env=_environment(), cwd=home)
        try:
            while not _ends_within(process, _ANALYZE_EVERY):
                # With stale statistics its coalescing can stall, which would flatter us.
                analyze_tables(db, "certs", "domain_certs", "dirty")
        finally:
            process.kill()
        seconds = time.monotonic() - began
    if process.wait():
        said = printable(output.read_text(errors="replace")[-500:])
        raise IngestError(f"F-PKI's ingest failed: {said}")
    return seconds


def _ends_within(process: "subprocess.Popen[bytes]", seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def _environment() -> dict[str, str]:
    """Its schema script must reach the same server as the program."""
    kept = {k: v for k, v in os.environ.items() if k not in ("MYSQL_HOST", "MYSQL_PORT")}
    return kept | {"MYSQL_UNIX_PORT": str(SOCKET)}
