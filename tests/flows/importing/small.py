"""Logs that lie in two shards, so that an import builds few partitions."""

import random
from itertools import count, islice
from pathlib import Path

from db.setup import table_engines
from tests.support.logs import FUTURE, PAST, SOON, ca, cert, sha

NAMES = list(islice((n for i in count() if sha(n := b"n%d.example" % i)[0] >> 3 < 2), 40))


def tangled(seed, bundles=3, rows=20):
    """Rows that disagree about parents, with loops, repeats and expired certificates."""
    rng = random.Random(seed)
    issuers = [ca(f"CA {n}", expiry=rng.choice([FUTURE] * 5 + [SOON]), shards=2) for n in range(6)]
    leaves = [
        cert(
            *rng.sample(NAMES, rng.randint(1, 3)),
            expiry=rng.choice([PAST, SOON, FUTURE, FUTURE]),
            seed=n,
            shards=2,
        )
        for n in range(40)
    ]
    return [
        [(rng.choice(leaves), *rng.sample(issuers, rng.randint(0, 3))) for _ in range(rows)]
        for _ in range(bundles)
    ]


def belongings(map_):
    """The tables, triggers and files of the map's database."""
    with map_.connect() as db:
        folder = Path(db.variable("datadir"), map_.target.database)
        triggers = [row[0] for row in db.rows("SHOW TRIGGERS")]
        return sorted(table_engines(db)), triggers, sorted(file.name for file in folder.iterdir())


def census_is_true(map_):
    counts = map_.sql("SELECT certs, witness FROM ingest_census")
    return sum(n for n, _ in counts) == map_.count("certs") and not any(w for _, w in counts)
