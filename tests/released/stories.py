"""How each stored map came about, and the map that its last command must end on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count, islice

from tests.released import FIRST_RELEASE, LAST_RELEASE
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
# The first row with ISSUER ends in a root that expires long before the leaves.
CROSS_SIGNED = ca("Cross-signed", expiry=SOON, shards=2)
BELOW_AN_EXPIRING_ROOT = [
    [(LEAVES[0], ISSUER, CROSS_SIGNED), (cert(NAMES[5], expiry=SOON, shards=2), NEW, ROOT)],
    [(LEAVES[1], ISSUER, ROOT), (LEAVES[2], NEW, ROOT)],
]
SPELLINGS = (
    "Login.MySite.org",
    "*.Wild.example",
    "WWW.shop.example",
    "www.a.example",
    "dot.example.",
)
ODDLY_SPELT = [[(cert(name, shards=2), ISSUER, ROOT) for name in SPELLINGS]]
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


def prune_and_run(map_):
    """The releases' prunes took live certificates, and only their bundles bring those back."""
    prune(map_)
    return run(as_of=CUT)(map_)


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
    phase: str = "idle"  # of the journal, at the kill. The first release had no phases
    has_pieces: bool = False
    bundles: Sequence = (FIRST, SECOND, THIRD)


BEGUN = (run(limit_bundles=1),)
OVERWRITE = run(on_duplicate="overwrite", wave_bundles=1)
# A wave's first write, which states its intent.
INTENT = "REPLACE INTO ingest_state tasks.stage:50 flows.wave"
IN_LOAD, AT_ROOT, AFTER_ROOT = ("COMMIT tasks.load", 3), ("INSERT INTO root", 1), ("DELETE tree", 1)

OF_THE_FIRST = {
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
    "killed-in-prune": Story(
        (run(),), prune_and_run, ("DELETE FROM certs", 2), "prune_cut", PRUNED
    ),
    "killed-in-tree-of-prune": Story(
        (run(),), prune_and_run, AT_ROOT, "prune_cut adding_tree_rows", PRUNED
    ),
    "killed-in-repair": Story((run(), damage), repair, AT_ROOT, "repairing rebuild_tree"),
    "myisam": Story(BEGUN, run(), left="myisam_certs", engine="myisam"),
    "myisam-killed-in-load": Story(
        BEGUN, run(), IN_LOAD, "wave myisam_server_start", engine="myisam"
    ),
}

CHANGING, ADDING = "changing tables", "adding tree rows"
SWITCHING, COMMITTED = "switching", "committed"
BY_SQL, BY_IMPORT = run(load="sql"), run(load="import")
NEW_PIECE, NEW_ROOT = "INSERT INTO ingest_pieces", ("INSERT INTO root", 1)
NEW_STATE = "INSERT INTO ingest_state stages.intent"
BACKED_UP = "linked"


def killed_in(phase, place, command=BY_SQL, before=BEGUN, **more):
    return Story(before, command, place, phase=phase, **more)


def oddly_spelt(**options):
    model = Model().run(*ODDLY_SPELT)
    return Story((run(**options),), run(), model=model, bundles=ODDLY_SPELT)


OF_THE_LAST = {
    "finished": Story((run(), run_flawed), run()),
    "begun": Story(BEGUN, run()),
    "copied": Story((run_from_store(until="copy"),), run_from_store()),
    "until-load": Story((*BEGUN, run(until="load")), smt, left="dirty_is_ours"),
    "unlinked": oddly_spelt(),
    "linked": oddly_spelt(link_looked_up=True),
    "robbed": Story(
        (run(), prune),
        run(as_of=CUT),
        model=Model().run(*BELOW_AN_EXPIRING_ROOT).prune(CUT),
        bundles=BELOW_AN_EXPIRING_ROOT,
    ),
    "killed-in-load": killed_in(CHANGING, ("COMMIT stages.", 3), run_from_store()),
    "killed-in-tree": killed_in(ADDING, ("COMMIT stages.", 2)),
    "killed-in-commit": killed_in(
        SWITCHING, NEW_ROOT, run(map_server_unit=UNIT), left="stopped_unit"
    ),
    "killed-after-commit": killed_in(COMMITTED, ("stages.commit", 1)),
    "killed-between-waves": killed_in(
        "idle", (NEW_STATE, 3), run(as_of=None, wave_bundles=1), (), left="requests last_wave"
    ),
    "killed-in-prune": killed_in(
        CHANGING, ("stages.coalesce", 1), prune_and_run, (run(),), model=PRUNED
    ),
    "killed-after-commit-of-prune": killed_in(
        COMMITTED, ("stages.prune", 1), prune_and_run, (run(),), model=PRUNED, left="cut"
    ),
    "killed-in-repair": killed_in(SWITCHING, NEW_ROOT, repair, (run(), damage)),
    "pieces-in-load": killed_in(CHANGING, (NEW_PIECE, 2), has_pieces=True),
    "pieces-in-tree": killed_in(ADDING, (NEW_PIECE, 2), has_pieces=True),
    "pieces-in-import": killed_in(
        CHANGING, ("ALTER TABLE ingest_import_domain_certs", 2), BY_IMPORT, has_pieces=True
    ),
    "pieces-in-imported-tree": killed_in(
        CHANGING, ("ALTER TABLE domain_certs", 2), BY_IMPORT, has_pieces=True
    ),
    "killed-in-commit-of-import": killed_in(SWITCHING, ("RENAME TABLE", 1), BY_IMPORT),
    "myisam": Story(BEGUN, run(), left="myisam_certs", engine="myisam"),
    "myisam-killed-in-load": killed_in(
        CHANGING, ("LOAD DATA", 3), left="myisam_server_start", engine="myisam"
    ),
    "myisam-killed-in-commit": killed_in(SWITCHING, NEW_ROOT, engine="myisam"),
}

OF_RELEASE = {FIRST_RELEASE: OF_THE_FIRST, LAST_RELEASE: OF_THE_LAST}
STORIES = {
    f"{release}/{name}": story
    for release, stories in OF_RELEASE.items()
    for name, story in stories.items()
}
