"""The tree of as many domains as F-PKI fails on. See docs/performance.md.

    python -m tests.benchmarks.large_tree FOLDER [--domains N] [--pool MIB]

FOLDER needs about 700 bytes for each domain. The map is left as F-PKI's coalescing leaves one:
with payloads, every domain in `dirty`, and no tree.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import time
from bisect import bisect_left
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from hashlib import sha256
from itertools import repeat
from pathlib import Path

import numpy as np

from ctmap.columns import id_column
from ctmap.ids import ID, SHARDS, digests, heads, id_bytes, id_list
from db import importing
from db.connection import Database
from db.loader import load
from db.server.private import PrivateServer, Tuning
from db.setup import analyze_tables, create_missing
from report.record import RunRecord
from tests.support.map_client import MapClient

AT_ONCE, SAMPLE = 100_000, 2000
# Each domain has a leaf of its own, whose id is the domain's backwards, and these two issuers.
LOW_ISSUER, HIGH_ISSUER = bytes(31) + b"\1", b"\xff" * 32


def name_of(number):
    return b"site%d.example.com" % number


def ids_of(domain):
    return LOW_ISSUER + domain[::-1] + HIGH_ISSUER


def write_keys(home, numbers):
    keys = digests([name_of(number) for number in numbers])
    shards = id_bytes(keys)[:, 0] >> 3
    for shard in range(SHARDS):
        with (home / "keys" / f"{shard}.{os.getpid()}").open("ab") as file:
            file.write(keys[shards == shard].tobytes())


def keys_of(home, shard):
    keys = np.concatenate([np.fromfile(each, ID) for each in home.glob(f"keys/{shard}.*")])
    return np.sort(keys[np.argsort(heads(keys))], kind="stable")


def fill_shard(home, target, shard):
    keys = keys_of(home, shard)
    with Database(target) as db:
        with importing.Staging(db, "domain_payloads", shard, home) as table:
            for some in np.split(keys, range(AT_ONCE, len(keys), AT_ONCE)):
                ids = [ids_of(domain) for domain in id_list(some)]
                hashes = id_column(digests(ids))
                table.add({"domain_id": id_column(some), "cert_ids": ids, "cert_ids_id": hashes})
            staged = table.finish()
        importing.exchange(db, staged)
        importing.drop(db, staged.name)
        for some in np.split(keys, range(AT_ONCE, len(keys), AT_ONCE)):
            load(db, "dirty", {"domain_id": id_column(some), "coalesced": [b"1"] * len(some)})
            db.commit()


def plain_hash(keys, low, high, depth):
    """The subtree of keys[low:high], by the format's definition and with hashlib alone."""
    if high - low == 1:
        value = sha256(ids_of(keys[low])).digest()
        return sha256(keys[low] + value + bytes([(256 - depth) % 256])).digest()
    if high == low:
        return b"\0"
    below = 255 - depth
    middle = bisect_left(
        keys, ((int.from_bytes(keys[low]) >> below | 1) << below).to_bytes(32), low, high
    )
    left = plain_hash(keys, low, middle, depth + 1)
    return sha256(left + plain_hash(keys, middle, high, depth + 1)).digest()


def plain_hash_of_shard(home, shard):
    keys = id_list(keys_of(home, shard))
    return plain_hash(keys, 0, len(keys), 5)


def plain_root(pool, home):
    level = list(pool.map(plain_hash_of_shard, repeat(home), range(SHARDS)))
    while len(level) > 1:
        level = [sha256(a + b).digest() for a, b in zip(level[::2], level[1::2], strict=True)]
    return level[0]


def command(*arguments):
    return [sys.executable, "-m", "cli", *map(str, arguments)]


@contextmanager
def responder():
    """Gives its address and its public key."""
    respond, said = command("respond", "--listen", "127.0.0.1:0"), ""
    with subprocess.Popen(
        respond, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            while not (found := re.search(r"(http://\S+).*key: (\S+)", said, re.S)):
                said += next(process.stdout)
            yield found.groups()
        finally:
            process.terminate()


def check_proofs(domains, root):
    """Half of the names are in the map."""
    numbers = random.Random(1).sample(range(2 * domains), SAMPLE)
    with responder() as (url, key), closing(MapClient(url, key)) as client:
        for number in numbers:
            name = name_of(number)
            found = client.prove(name.decode())[name.decode()]
            assert b"".join(found) == (ids_of(sha256(name).digest()) if number < domains else b"")
    assert client.roots == [root]
    return len(numbers)


def check_table(target):
    with Database(target) as db:
        db.write("INSERT INTO tree (key32, value) VALUES (%s, %s)", b"k" * 32, b"v" * 20_000)
        db.commit()
        said = [row[3] for row in db.rows("CHECK TABLE tree")]
        db.write("DELETE FROM tree WHERE key32 = %s", b"k" * 32)
        db.commit()
    assert said == ["OK"], said
    return said[0]


def tell(**figures):
    print(json.dumps({"at": round(time.monotonic() - BEGAN)} | figures), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--domains", type=int, default=83_031_345)
    parser.add_argument("--pool", type=int, default=4096, help="the buffer pool, in MiB")
    given = parser.parse_args()
    home, domains = given.folder.absolute(), given.domains
    (home / "keys").mkdir(parents=True)
    os.environ["INGEST_DATA_DIR"] = str(home)
    mysql = PrivateServer(home / "mysql", Tuning(given.pool << 20, doublewrite=False), print)
    with ProcessPoolExecutor() as pool:
        steps = (range(at, min(domains, at + 10**6)) for at in range(0, domains, 10**6))
        list(pool.map(write_keys, repeat(home), steps))
        try:
            with Database(target := mysql.start(), select=False) as db:
                create_missing(db, "innodb")
                list(pool.map(fill_shard, repeat(home), repeat(target), range(SHARDS)))
                analyze_tables(db, "domain_payloads", "dirty")
            tell(domains=domains)
            run = subprocess.run(command("smt", "--json"), stdout=subprocess.PIPE, check=True)
            record = RunRecord.model_validate_json(run.stdout)
            tell(
                seconds=record.seconds,
                load=record.load,
                stages={each.name: round(each.seconds, 1) for each in record.stages},
                peak_memory=max(each.peak_memory for each in record.stages),
                written=sum(each.disk_written for each in record.stages),
                scratch_peak=record.scratch_peak,
                tree_file=next(home.glob("mysql/data/*/tree.ibd")).stat().st_size,
            )
            root = plain_root(pool, home)
            assert root.hex() == record.root
            tell(root=root.hex())
            mysql.stop()
            mysql.start()
            tell(after_a_restart=check_table(target), proofs=check_proofs(domains, root))
        finally:
            mysql.stop()


BEGAN = time.monotonic()

if __name__ == "__main__":
    main()
