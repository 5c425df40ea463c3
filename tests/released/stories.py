"""How each stored map came about, and the map that its last command must end on."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count, islice

from tests.support.logs import FOLDER, PAST, SOON, Model, ca, cert, sha

# All in two shards, which keeps a run short.
NAMES = list(islice((n for i in count() if sha(n := b"n%d.example" % i)[0] >> 3 < 2), 6))
ROOT, OTHER_ROOT, NEW = (ca(name, shards=2) for name in ("Root", "Other Root", "New"))
ISSUER, SHORT_LIVED = ca("Issuer", shards=2), ca("Short-lived", expiry=SOON, shards=2)
LEAVES = [cert(*NAMES[at : at + 2], shards=2) for at in range(5)]
FIRST = [
    (LEAVES[0], ISSUER, ROOT),
    (LEAVES[1], SHORT_LIVED, ROOT),
    (cert(NAMES[5], expiry=SOON, shards=2),),
]
SECOND = [(LEAVES[2], ISSUER, OTHER_ROOT), (LEAVES[1], NEW, ROOT), (cert("x", expiry=PAST),)]
THIRD = [(LEAVES[3], ISSUER, ROOT), (LEAVES[4], SHORT_LIVED)]
CUT = SOON + 1
CLOCK = datetime(2025, 1, 1, tzinfo=UTC)  # "now" while the maps were made
UNIT = "mapserver.service"

WHOLE = Model().run(FIRST, SECOND, THIRD)
OVERWRITTEN = Model().run(FIRST).run(SECOND, THIRD, overwrite=True)
PRUNED = Model().run(FIRST, SECOND, THIRD).prune(CUT)


def log_of(map_):
    return map_.folder / "source" / FOLDER


def run(**options):
    return lambda map_: map_.run(log_of(map_), db_workers=1, **options)


def run_from_store(**options):
    def command(map_):
        source, store = str(map_.folder / "source"), map_.folder / "store"
        store.mkdir(exist_ok=True)
        return map_.run(servers=["tiny"], source=source, store=store, db_workers=1, **options)

    return command


def prune(map_):
    return map_.prune(as_of=CUT, db_workers=1)


def repair(map_):
    return map_.problems(repair=True)


def smt(map_):
    return map_.smt()


def damage(map_):
    map_.sql("DELETE FROM domain_certs ORDER BY domain_id LIMIT 1")
    map_.sql("UPDATE domain_payloads SET cert_ids = NULL ORDER BY domain_id DESC LIMIT 1")
    map_.sql("INSERT INTO tree (key32, value) VALUES (%s, 'stray')", sha(b"stray"))


def run_flawed(map_):
    """A log with a rejected row and an unreadable bundle."""
    return map_.run(map_.folder / "source" / "flawed")


@dataclass(frozen=True)
class Story:
    before: tuple[Callable, ...]  # these ran to their end
    command: Callable
    killed_at: tuple[str, int] | None = None  # the nth write of `command` at such a place
    left: str = ""  # the state's keys that this leaves set
    model: Model = WHOLE
    engine: str = "innodb"


BEGUN = (run(limit_bundles=1),)
OVERWRITE = run(on_duplicate="overwrite", wave_bundles=1)
# A wave's first write, which states its intent.
INTENT = "REPLACE INTO ingest_state tasks.stage:50 flows.wave"
IN_LOAD, AT_ROOT, AFTER_ROOT = ("COMMIT tasks.load", 3), ("INSERT INTO root", 1), ("DELETE tree", 1)

STORIES = {
    "finished": Story((run(), run_flawed), run()),
    "begun": Story(BEGUN, run()),
    "copied": Story((run_from_store(until="copy"),), run_from_store()),
    "until-load": Story((*BEGUN, run(until="load")), smt, left="dirty_is_ours"),
    "until-coalesce": Story((*BEGUN, run(until="coalesce")), run(), left="dirty_is_ours"),
    "pruned": Story((run(), prune), run(), model=Model().run(FIRST, SECOND, THIRD)),
    "killed-in-parse": Story(BEGUN, run(), (INTENT, 1), "job"),
    "killed-in-first-load": Story((), run(), IN_LOAD, "job wave"),
    "killed-in-load": Story(BEGUN, run_from_store(), IN_LOAD, "job wave"),
    "killed-in-coalesce": Story(BEGUN, run(), ("COMMIT tasks.coalesce", 2), "job wave"),
    "killed-in-tree": Story(BEGUN, run(), ("COMMIT tasks.tree", 2), "wave adding_tree_rows"),
    "killed-in-commit": Story(
        BEGUN, run(map_server_unit=UNIT), AT_ROOT, "wave adding_tree_rows stopped_unit"
    ),
    "killed-after-commit": Story(BEGUN, run(), AFTER_ROOT, "job removing_tree_rows"),
    "killed-between-waves": Story((), run(as_of=None, wave_bundles=1), (INTENT, 2), "job"),
    "killed-between-overwriting-waves": Story(BEGUN, OVERWRITE, (INTENT, 2), "job", OVERWRITTEN),
    "killed-in-overwriting-load": Story(BEGUN, OVERWRITE, IN_LOAD, "job wave", OVERWRITTEN),
    "killed-in-prune": Story((run(),), prune, ("DELETE FROM certs", 2), "prune_cut", PRUNED),
    "killed-in-tree-of-prune": Story(
        (run(),), prune, AT_ROOT, "prune_cut adding_tree_rows", PRUNED
    ),
    "killed-in-repair": Story((run(), damage), repair, AT_ROOT, "repairing rebuild_tree"),
    "myisam": Story(BEGUN, run(), left="myisam_certs", engine="myisam"),
    "myisam-killed-in-load": Story(
        BEGUN, run(), IN_LOAD, "wave myisam_server_start", engine="myisam"
    ),
}
