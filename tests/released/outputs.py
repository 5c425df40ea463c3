"""Real commands on a stored map: each one's exit status and JSON keys, a line each."""

import json
import shlex
import subprocess
from unittest.mock import ANY

from tests.released.stories import CUT, LEAVES, NAMES, damage
from tests.storage.prepare.examples import make_images
from tests.support.commands import ingest
from tests.support.live_logs import LiveLog
from tests.support.logs import cert
from tests.support.maps import PROGRAM

_LAYOUT = "disk0.img disk1.img --mount {folder}/array --no-persist"
_SOURCE = "--source source --store store"
# In this order. `damage` is done to the map in between.
COMMANDS = [
    "status",
    "config",
    f"servers {_SOURCE}",
    "rejects --warnings",
    f"proof {NAMES[0].decode()}",
    "proof absent.example",
    f"run --all {_SOURCE} --dry-run",
    f"run --all {_SOURCE}",
    "run source/flawed --limit-bundles 1 --force --strict",
    "run --server absent --source source",
    "report",
    "report --list",
    "report latest --compare previous",
    "coalesce",
    "smt",
    "verify",
    damage,
    "verify",
    "verify --repair",
    f"prune --as-of {CUT} --yes",  # a prune at a future time now needs it
    "storage scrub --store store",
    f"storage plan {_LAYOUT}",
    f"storage status {_LAYOUT}",
    f"storage teardown {_LAYOUT} --dry-run",
    "bench io store --size 16MiB --seconds 0.1 --method builtin",
    "bench copy source/flawed --store store --rounds 1",
    "db init",
    "db reset",
    "db reset --yes",
    # These came with the second release.
    "fetch archive --key key.der --source source --last 9",
    "audit --server test2036 --source source --log archive --key key.der",
    "audit source/flawed",
    "run --all --source source --dry-run",
    "run --all --source source",
    "status --source source --check",
    "doctor --source source",
    f"lookup {NAMES[0].decode()} --subdomains --pem",
    "cert stored.der --locate --source source",
    "cert absent.der",
    "db ready",
    "db procedures",
    "db backup backup",
    "db restore backup --yes",
    "db convert --link-looked-up",
    "remove --server test2036 --source source --dry-run",
    "remove --server test2036 --source source --yes",
]
REFUSED = ["run", "--server", "absent", "--source", "source"], ["db", "reset"]


def facts(map_):
    (map_.folder / "store").mkdir()
    make_images(map_.folder, 2)
    with LiveLog("static", 20) as log:
        log.write_folder(map_.folder / "archive")
    files = {"key": log.public_key, "stored": LEAVES[0].der, "absent": cert("absent.example").der}
    for name, content in files.items():
        (map_.folder / f"{name}.der").write_bytes(content)
    for number, command in enumerate(COMMANDS):
        if callable(command):
            command(map_)
            continue
        status, told = _result(map_, [*shlex.split(command.format(folder=map_.folder)), "--json"])
        if command.startswith("run") and status == 2:
            _forget_failed_runs(map_)
        subject = f"{number:02} {command.partition(' -')[0].partition(' disk0')[0]}"
        yield f"{subject}: exits with {status}"
        yield from sorted({f"{subject}: {key}" for key in _keys(told, "")})


def _result(map_, words):
    """In this process, which is quicker. Only the real program turns a refusal into JSON."""
    if words[:-1] not in REFUSED:
        done = ingest(map_, *words, status=ANY)
        return done.exit_code, done.json
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    done = subprocess.run([*PROGRAM, *words], env=map_.environment(), timeout=300, **pipes)
    return done.returncode, json.loads(done.stdout)


def _forget_failed_runs(map_):
    """The release kept no record of a refused run, and the reports must show the same runs."""
    for file in (map_.folder / "data" / "runs").glob("*.json"):
        record = json.loads(file.read_text())
        if record["status"] == "failed" and not record["servers"]:
            file.unlink()


def _keys(value, path):
    if isinstance(value, dict) and not path.endswith(".stages"):  # the stages may change
        for key, each in value.items():
            yield f"{path}.{key}"
            yield from _keys(each, f"{path}.{key}")
    elif isinstance(value, list):
        for each in value:
            yield from _keys(each, f"{path}[]")
