"""Small logs for the tests, and the map that the format's rules give for them."""

import gzip
import random
import re
from base64 import b64encode
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from itertools import count

from synthetic import der as make
from tests.support.fingerprint import fingerprint_of
from tests.support.naive_tree import naive_tree

FOLDER = "https:__ct.example.org_logs_tiny"
NOW = 1_800_000_000  # the tests' as-of time
PAST, SOON, FUTURE = NOW - 10**8, NOW + 10**6, NOW + 10**8


def sha(data):
    return sha256(data).digest()


@dataclass(frozen=True)
class Cert:
    der: bytes
    names: tuple
    expiry: int

    @property
    def id(self):
        return sha(self.der)


def cert(*names, expiry=FUTURE, seed=0, ca=False, shards=32):
    """The same arguments give the same certificate. Its id lies in one of the first `shards`."""
    names = tuple(name.encode() if isinstance(name, str) else name for name in names)
    subject = make.sequence(make.common_name(names[0]))
    extensions = [make.IS_CA] if ca else [make.alternative_names(names)]
    rngs = (random.Random(f"{names} {seed} {attempt}") for attempt in count())
    ders = (make.certificate(rng, subject, subject, expiry, extensions) for rng in rngs)
    return Cert(next(der for der in ders if sha(der)[0] >> 3 < shards), names, expiry)


def ca(name, **options):
    return cert(name, ca=True, **options)


def row_text(index, row):
    leaf, *chain = (b64encode(each.der) for each in row)
    return b"https://ct.example.org/logs/tiny,%d,0,%b,%b,,0,0\n" % (index, leaf, b";".join(chain))


def write_bundle(folder, first, rows):
    """A row is a leaf and then its chain."""
    path = folder / "bundled" / f"{first}-{first + len(rows) - 1}.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    text = b"".join(row_text(index, row) for index, row in enumerate(rows, first))
    path.write_bytes(gzip.compress(text, 1, mtime=0))
    return path


def write_log(source, *bundles, folder=FOLDER):
    (source / folder / "bundled").mkdir(parents=True, exist_ok=True)
    first = 0
    for rows in bundles:
        write_bundle(source / folder, first, rows)
        first += len(rows)
    return source / folder


def tangled_bundles(seed, bundles=4, rows=25):
    """Rows that disagree about parents, with loops, repeats and expired certificates."""
    rng = random.Random(seed)
    issuers = [ca(f"CA {n}", expiry=rng.choice([FUTURE] * 5 + [SOON])) for n in range(8)]
    names = [f"n{number}.example" for number in range(40)]
    leaves = [
        cert(
            *rng.sample(names, rng.randint(1, 3)),
            expiry=rng.choice([PAST, SOON, FUTURE, FUTURE]),
            seed=n,
        )
        for n in range(50)
    ]
    return [
        [
            (rng.choice(leaves + issuers[:3]), *rng.sample(issuers, rng.randint(0, 3)))
            for _ in range(rows)
        ]
        for _ in range(bundles)
    ]


class Model:
    """The rules, row by row, in dictionaries."""

    def __init__(self, link_looked_up=True):
        self.parents, self.links, self._link_looked_up = {}, set(), link_looked_up

    def run(self, *bundles, as_of=NOW, overwrite=False):
        seen = {}
        for row in (row for rows in bundles for row in rows if row[0].expiry >= as_of):
            for member, parent in zip(row, [*row[1:], None], strict=True):
                seen.setdefault(member, parent)
            self.links |= {(name, row[0]) for name in self._names(row[0])}
        self.parents = self.parents | seen if overwrite else seen | self.parents
        return self

    def prune(self, cut):
        kept = set().union(*(self._lineage(each) for each in self.parents if each.expiry >= cut))
        self.parents = {each: parent for each, parent in self.parents.items() if each in kept}
        self.links = {(name, leaf) for name, leaf in self.links if leaf.expiry >= cut}
        return self

    def _names(self, leaf):
        for name in leaf.names:
            yield name
            if self._link_looked_up:
                asked = re.sub(rb"(?s)(?<=.)\.\Z", b"", name.lower())
                yield re.sub(rb"(?s)\A(\*\.(?=.))?(www\.(?=.))?", b"", asked)

    def _lineage(self, member):
        found = set()
        while member in self.parents and member not in found:
            found.add(member)
            member = self.parents[member]
        return found

    def fingerprint(self):
        members = {}
        for name, leaf in self.links:
            members.setdefault(name, set()).update(each.id for each in self._lineage(leaf))
        payloads = {sha(name): b"".join(sorted(ids)) for name, ids in members.items()}
        root, tree = naive_tree({domain: sha(ids) for domain, ids in payloads.items()})
        rows = {
            "certs": [
                (
                    c.id,
                    p and p.id,
                    datetime.fromtimestamp(c.expiry, UTC).replace(tzinfo=None),
                    c.der,
                )
                for c, p in self.parents.items()
            ],
            "domains": [(sha(n), bytes(b if b < 128 else 63 for b in n[:300])) for n in members],
            "domain_certs": [(sha(name), leaf.id) for name, leaf in self.links],
            "domain_payloads": [(key, ids, sha(ids), None, None) for key, ids in payloads.items()],
            "tree": list(tree.items()),
        }
        return fingerprint_of(rows, root)
